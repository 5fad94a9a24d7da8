//! The async runtime that a side's code expects around it, whichever side's thread runs that code.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::HookError;
use crate::panic::{contain, refuse};

type Enter = dyn Fn(&mut dyn FnMut()) + Send + Sync;

static ENTER: OnceLock<Box<Enter>> = OnceLock::new();
static IS_ENDING: AtomicBool = AtomicBool::new(false);

thread_local!(static IS_ONLY_TRYING: Cell<bool> = const { Cell::new(false) });

/// Names the runtime that this side's objects and futures need, when another side calls, polls or drops them.
///
/// `enter` has to call its argument once, within that runtime. A connector says `runtime = ` in
/// [`connector!`](crate::connector) instead. Only the first call counts, and only that returns `true`.
///
/// ```
/// # struct Runtime;
/// # impl Runtime { fn enter(&self) -> impl Sized {} }
/// # let runtime = Runtime;
/// // With tokio, `runtime` is `Handle::current()`.
/// unmoor_spi::set_runtime(move |work| {
///     let _entered = runtime.enter();
///     work();
/// });
/// ```
pub fn set_runtime(enter: impl Fn(&mut dyn FnMut()) + Send + Sync + 'static) -> bool {
    ENTER.set(Box::new(enter)).is_ok()
}

/// For `connector!`, whose expression may have a `?`.
pub fn set_fallible_runtime(enter: fn(&mut dyn FnMut()) -> Result<(), HookError>) {
    set_runtime(move |work| {
        enter(work).unwrap_or_else(|error| refuse(format_args!("its runtime did not start: {error}")))
    });
}

/// From now on the runtime is entered only if it is still there. Entering makes no static.
pub(crate) fn begin_ending() {
    IS_ENDING.store(true, Ordering::SeqCst);
}

/// For a static that has no value. If it is asked for only to enter the runtime, the work goes on without that.
pub(crate) fn give_up_if_ending() {
    if IS_ONLY_TRYING.get() {
        resume_unwind(Box::new(()));
    }
}

/// Runs `work` within this side's runtime, if it has one.
#[inline(always)]
pub fn within<T>(work: impl FnOnce() -> T) -> T {
    let Some(enter) = ENTER.get() else { return work() };
    let mut work = Some(work);
    let mut result = None;
    let mut run = || result = work.take().map(|work| work());
    if IS_ENDING.load(Ordering::SeqCst) {
        enter_if_there(enter, &mut run);
    } else {
        enter(&mut run);
    }
    result.expect("the function of `set_runtime` calls its argument once")
}

#[cold]
fn enter_if_there(enter: &Enter, run: &mut dyn FnMut()) {
    let outer = IS_ONLY_TRYING.replace(true);
    let mut has_entered = false;
    let tried = catch_unwind(AssertUnwindSafe(|| {
        enter(&mut || {
            IS_ONLY_TRYING.set(false);
            has_entered = true;
            run();
        });
    }));
    IS_ONLY_TRYING.set(outer);
    match tried {
        Err(panic) if has_entered => resume_unwind(panic),
        Err(_) => run(),
        Ok(()) => {}
    }
}

/// Drops `value` within the runtime, or without it if that cannot be entered. An error is a panic's message.
pub(crate) fn drop_within<T>(value: T) -> Result<(), String> {
    // Not moved into the closure: there, a `Drop` that needs the runtime would panic during another panic.
    let mut value = Some(value);
    let entered = contain(|| within(|| drop(value.take())));
    entered.and(contain(|| drop(value)))
}

/// Runs `future` on this thread, and drops it if it has not finished within `limit`.
pub(crate) fn block_on<T>(future: impl Future<Output = T>, limit: Duration) -> Option<T> {
    struct Unpark(Thread);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let start = Instant::now();
    within(|| {
        let mut future = pin!(future);
        loop {
            match future.as_mut().poll(&mut Context::from_waker(&waker)) {
                Poll::Ready(output) => return Some(output),
                Poll::Pending => thread::park_timeout(limit.checked_sub(start.elapsed())?),
            }
        }
    })
}
