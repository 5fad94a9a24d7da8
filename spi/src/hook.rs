//! The cleanup that a connector owns.

use std::fmt;
use std::time::{Duration, Instant};

use crate::{Handle, Interface, LoaderId, LookupError};

/// Cleanup that the host runs exactly once, when the last lease on the connector's loader ends.
///
/// Register one with [`release_hook!`](crate::release_hook). Each runs on a thread of its own,
/// under a deadline. One that fails, panics or overruns is reported, and the others still run.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a release hook",
    note = "write `impl unmoor_spi::ReleaseHook for {Self}`"
)]
pub trait ReleaseHook {
    /// Stops what this image started, and takes back what it lent.
    ///
    /// It also runs after a failed load, so it must cope with things that never started.
    fn release(&self, context: &ReleaseContext) -> Result<(), HookError>;

    /// Its `order`, unless `release_hook!` gives one.
    #[doc(hidden)]
    fn __default_order() -> i32
    where
        Self: Sized,
    {
        0
    }
}

/// The hook for threads that a dependency has parked and offers no way to stop, such as rayon's global pool.
///
/// ```
/// unmoor_spi::release_hook!(unmoor_spi::RetireIdleThreads);
/// ```
///
/// It is your word that, once the other hooks have run, a thread of this connector that is waiting has no work
/// left. When all of them wait, and nothing else holds the loader, the host ends them where they are. Nothing on
/// their stacks is dropped. A thread that is running, or is within a call to the host or a parent, is never
/// ended, and then the loader is pinned with all its threads.
#[derive(Clone, Copy, Debug)]
pub struct RetireIdleThreads;

impl ReleaseHook for RetireIdleThreads {
    fn release(&self, _: &ReleaseContext) -> Result<(), HookError> {
        let is_allowed = crate::image::additions::allow_retiring_threads();
        is_allowed
            .then_some(())
            .ok_or_else(|| "this host lacks the service `retire-threads`".into())
    }

    fn __default_order() -> i32 {
        i32::MAX
    }
}

/// What a [`ReleaseHook`] may know about the release that it is part of.
#[derive(Debug)]
pub struct ReleaseContext {
    started: Instant,
    budget: Duration,
}

impl ReleaseContext {
    /// A context with `time_left` on the clock, for calling a hook from a unit test.
    pub fn new(time_left: Duration) -> Self {
        Self {
            started: Instant::now(),
            budget: time_left,
        }
    }

    /// The loader that is being released. In shared state, remove only its entries.
    pub fn loader(&self) -> LoaderId {
        crate::loader()
    }

    /// How long this hook may still take before it is reported as timed out.
    pub fn time_left(&self) -> Duration {
        self.budget.saturating_sub(self.started.elapsed())
    }

    /// A service of a parent loader, or `None` if no parent offers it: see [`shared`](crate::shared).
    pub fn shared<I: Interface + ?Sized>(&self) -> Result<Option<Handle<I>>, LookupError> {
        crate::shared()
    }
}

/// Why a hook failed. `?` makes one from any error, with its chain of sources.
pub struct HookError(String);

impl HookError {
    /// An error that says `message`.
    pub fn new(message: impl fmt::Display) -> Self {
        Self(message.to_string())
    }
}

impl<E: Into<Box<dyn std::error::Error>>> From<E> for HookError {
    fn from(error: E) -> Self {
        let error = error.into();
        let chain = std::iter::successors(Some(&*error), |error| error.source());
        Self(chain.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}

impl fmt::Display for HookError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for HookError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}
