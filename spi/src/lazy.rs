//! Statics that are made at their first use, and dropped at the release.
//!
//! Each has a hook. It tells the host when it is made, and the host runs the hooks of a whole loader in the
//! reverse of that order. It tells the host again if it is used after its drop, so that the report says so.

use std::convert::Infallible;
use std::error::Error;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use crate::fork::Mutex;
use crate::image::additions::{is_thread_ending, schedule_hook};
use crate::image::registry::hooks;
use crate::runtime::{self, drop_within};
use crate::{HookError, ReleaseContext};

/// The statics that have a value, oldest first.
static MADE: Mutex<Vec<&'static dyn Droppable>> = Mutex::new(Vec::new());

/// Until the constructors have run, the list of hooks is incomplete.
static ARE_HOOKS_LISTED: AtomicBool = AtomicBool::new(false);

const USED_LATE: &str = "this `lazy!` static was used after the release had dropped it: stop its user in a release \
                         hook, or use it first in the expression of the static that needs it";

/// A static of [`lazy!`](crate::lazy). `E` is the error of one that is declared with `try`.
pub struct Lazy<T, E = Infallible> {
    make: fn() -> Result<T, E>,
    /// Held while the value is made.
    making: std::sync::Mutex<()>,
    state: Mutex<State<T>>,
    /// How its drop went, until its own hook asks.
    ending: Mutex<Option<Ending>>,
    was_used_late: AtomicBool,
}

/// It only moves forward. A second value could undo the work of the first, as by truncating its file.
#[derive(Default)]
enum State<T> {
    #[default]
    Unmade,
    Made(Arc<T>),
    Dropped,
}

enum Ending {
    Dropped,
    StillHeld,
    Panicked(String),
}

/// Why there is no value.
enum Lack<E> {
    Failed(E),
    Dropped,
}

/// Why a static that is declared with `try` could not be made. It reads as the error that it wraps.
// Not the box itself, which `?` turns into neither a `HookError` nor anyhow's.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct LazyError(pub Box<dyn Error + Send + Sync>);

impl From<LazyError> for std::io::Error {
    fn from(error: LazyError) -> Self {
        error.0.downcast().map_or_else(Self::other, |error| *error)
    }
}

trait Droppable: Sync {
    fn drop_value(&self, deadline: Instant);
}

/// Tells the host of those that constructors have made.
pub(crate) fn schedule_early_statics() {
    ARE_HOOKS_LISTED.store(true, SeqCst);
    let made = MADE.locked().clone();
    for early in made {
        schedule(early);
    }
}

fn schedule(lazy: &dyn Droppable) {
    let address = std::ptr::from_ref(lazy).addr();
    if ARE_HOOKS_LISTED.load(SeqCst)
        && let Some(index) = hooks()
            .iter()
            .position(|hook| hook.subject.is_some_and(|subject| subject() == address))
    {
        schedule_hook(index);
    }
}

/// Ends a use that came too late, and has no way to return an error.
#[track_caller]
fn stop_late_user() -> ! {
    // A panic would abort the process there. Only the loader's own threads get this far, and waiting pins it.
    while is_thread_ending() || std::thread::panicking() {
        std::thread::park();
    }
    panic!("{USED_LATE}")
}

impl<T: Send + Sync> Lazy<T> {
    /// The value, which the first call makes.
    ///
    /// Keep the result only as long as you use it, since the release waits for it.
    ///
    /// # Panics
    ///
    /// If the release has dropped the value. The static's hook is then reported as failed.
    #[track_caller]
    pub fn get(&'static self) -> Arc<T> {
        match self.get_or_make() {
            Ok(value) => value,
            Err(Lack::Dropped) => stop_late_user(),
        }
    }
}

impl<T: Send + Sync> Lazy<T, LazyError> {
    /// The value, which the first call to succeed makes.
    ///
    /// Keep the result only as long as you use it, since the release waits for it. Once the release has dropped
    /// the value, this is an error, and the static's hook is reported as failed.
    pub fn get(&'static self) -> Result<Arc<T>, LazyError> {
        self.get_or_make().map_err(|lack| match lack {
            Lack::Failed(error) => error,
            Lack::Dropped => LazyError(USED_LATE.into()),
        })
    }
}

impl<T: Send + Sync, E> Lazy<T, E> {
    #[doc(hidden)]
    pub const fn new(make: fn() -> Result<T, E>) -> Self {
        Self {
            make,
            making: std::sync::Mutex::new(()),
            state: Mutex::new(State::Unmade),
            ending: Mutex::new(None),
            was_used_late: AtomicBool::new(false),
        }
    }

    fn get_or_make(&'static self) -> Result<Arc<T>, Lack<E>> {
        if let State::Made(value) = &*self.state.locked() {
            return Ok(value.clone());
        }
        runtime::give_up_if_ending();
        let _alone = self.making.lock().unwrap_or_else(PoisonError::into_inner);
        let is_dropped = match &*self.state.locked() {
            State::Made(value) => return Ok(value.clone()),
            State::Unmade => false,
            State::Dropped => true,
        };
        if is_dropped {
            if !self.was_used_late.swap(true, SeqCst) {
                schedule(self);
            }
            return Err(Lack::Dropped);
        }
        let value = Arc::new((self.make)().map_err(Lack::Failed)?);
        *self.state.locked() = State::Made(value.clone());
        MADE.locked().push(self);
        schedule(self);
        Ok(value)
    }

    /// Its hook. It also drops any statics that were made after its own, or that those drops make.
    #[doc(hidden)]
    pub fn release(&'static self, context: &ReleaseContext) -> Result<(), HookError> {
        runtime::begin_ending();
        let deadline = Instant::now() + (context.time_left() / 2).min(Duration::from_secs(3600));
        let own = MADE
            .locked()
            .iter()
            .position(|other| std::ptr::addr_eq(*other, self))
            .unwrap_or(usize::MAX);
        let newest_from_own = || {
            let mut made = MADE.locked();
            (made.len() > own).then(|| made.pop()).flatten()
        };
        while let Some(newest) = newest_from_own() {
            newest.drop_value(deadline);
        }
        let ending = self.ending.locked().take();
        match ending {
            Some(Ending::Panicked(message)) => std::panic::resume_unwind(Box::new(message)),
            Some(Ending::StillHeld) => Err("it was not dropped, since a result of its `get` is still held".into()),
            _ if self.was_used_late.load(SeqCst) => Err(USED_LATE.into()),
            Some(Ending::Dropped) | None => Ok(()),
        }
    }
}

impl<T: Send + Sync, E> Droppable for Lazy<T, E> {
    fn drop_value(&self, deadline: Instant) {
        let state = std::mem::replace(&mut *self.state.locked(), State::Dropped);
        let State::Made(mut value) = state else { return };
        // The drop belongs on this thread: a runtime, for one, cannot be dropped by its own task.
        let ending = loop {
            match Arc::try_unwrap(value) {
                Ok(value) => break drop_within(value).map_or_else(Ending::Panicked, |()| Ending::Dropped),
                Err(_) if Instant::now() >= deadline => break Ending::StillHeld,
                Err(shared) => value = shared,
            }
            std::thread::sleep(Duration::from_millis(1));
        };
        *self.ending.locked() = Some(ending);
    }
}

impl<T, E> fmt::Debug for Lazy<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lazy").finish_non_exhaustive()
    }
}
