//! The way from a callee's waker to its caller's.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::sync::{Arc, OnceLock};
use std::task::{Context, RawWaker, RawWakerVTable, Wake, Waker};

use crate::abi::{Poller, WeakHold, WeakWaker};
use crate::fork::Mutex;
use crate::panic::contain;

/// The caller's end. It is empty from a wake until the next poll.
type Slot = Mutex<Option<Waker>>;

#[derive(Default)]
pub(crate) struct CallersEnd(OnceLock<Arc<Slot>>);

impl CallersEnd {
    /// Gives `poll` a way to reach `waker`. `hold` makes a weak hold on this side.
    #[inline]
    pub fn lend<H: Fn() -> WeakHold, T>(&self, waker: &Waker, hold: H, poll: impl FnOnce(&Poller) -> T) -> T {
        unsafe extern "C" fn link<H: Fn() -> WeakHold>(context: *const c_void) -> WeakWaker {
            // SAFETY: it is the context below, and that poll is under way.
            let (end, waker, hold) = unsafe { &*context.cast::<(&CallersEnd, &Waker, H)>() };
            let slot = end
                .0
                .get_or_init(|| Arc::new(Mutex::new(contain(|| Waker::clone(waker)).ok())));
            WeakWaker {
                hold: hold(),
                slot: Arc::into_raw(slot.clone()).cast(),
                wake,
                release,
            }
        }

        let slot = self.0.get();
        // Dropping a waker runs its executor's code, so that waits until the lock is free.
        let _stale = slot.and_then(|slot| {
            let mut latest = slot.locked();
            latest
                .as_ref()
                .is_none_or(|latest| !latest.will_wake(waker))
                .then(|| latest.replace(waker.clone()))
        });
        let context = (self, waker, hold);
        poll(&Poller {
            is_linked: slot.is_some(),
            context: (&raw const context).cast(),
            link: link::<H>,
        })
    }
}

/// A stream that is passed on stays linked to this end until its next poll.
impl Drop for CallersEnd {
    #[inline]
    fn drop(&mut self) {
        let _dropped_after_the_lock = self.0.get().and_then(|slot| slot.locked().take());
    }
}

unsafe extern "C" fn wake(slot: *const c_void) {
    // SAFETY: the `WeakWaker` has a count of it.
    let waker = unsafe { &*slot.cast::<Slot>() }.locked().take();
    _ = contain(|| waker.map(Waker::wake));
}

unsafe extern "C" fn release(slot: *const c_void) {
    // SAFETY: the `WeakWaker` gives up its count.
    _ = contain(|| unsafe { Arc::decrement_strong_count(slot.cast::<Slot>()) });
}

// SAFETY: a slot and a gate are thread-safe.
unsafe impl Send for WeakWaker {}
// SAFETY: as for `Send`.
unsafe impl Sync for WeakWaker {}

impl Drop for WeakWaker {
    fn drop(&mut self) {
        // SAFETY: it owns both, and uses neither again. The slot of a side that is gone went with its heap.
        unsafe {
            (self.hold.pass)(self.hold.side, self.release, self.slot);
            (self.hold.release)(self.hold.side);
        }
    }
}

/// The waker that the callee's future gets.
struct Relay(Mutex<Option<Arc<WeakWaker>>>);

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let caller = self.0.locked().clone();
        if let Some(caller) = &caller {
            // SAFETY: the clone keeps both counts, and the hold lets the call through only to code that is mapped.
            unsafe { (caller.hold.pass)(caller.hold.side, caller.wake, caller.slot) };
        }
    }
}

struct Linked(Arc<Relay>, Waker);

impl Drop for Linked {
    fn drop(&mut self) {
        let _dropped_after_the_lock = self.0.0.locked().take();
    }
}

#[derive(Default)]
pub(crate) struct CalleesEnd(OnceLock<Linked>);

/// What a waker that is only lent points to, until a future keeps or uses it.
struct Unlinked<'a>(&'a CalleesEnd, &'a Poller);

impl CalleesEnd {
    #[inline]
    pub fn with_context<T>(&mut self, poller: &Poller, poll: impl FnOnce(&mut Context<'_>) -> T) -> T {
        // A stream may have been passed on to another caller.
        if !poller.is_linked {
            self.0.take();
        }
        let unlinked = Unlinked(self, poller);
        // SAFETY: it is only lent, so it does not outlive `unlinked`, which any thread may use during the poll.
        let lent = ManuallyDrop::new(unsafe { Waker::new((&raw const unlinked).cast(), &UNLINKED) });
        poll(&mut Context::from_waker(self.0.get().map_or(&lent, |linked| &linked.1)))
    }
}

static UNLINKED: RawWakerVTable = {
    /// # Safety
    ///
    /// `data` is that of the waker in `with_context`.
    unsafe fn linked<'a>(data: *const ()) -> &'a Waker {
        // SAFETY: the caller's promise.
        let Unlinked(end, poller) = unsafe { &*data.cast::<Unlinked<'a>>() };
        let link = || {
            // SAFETY: that poll is under way.
            let relay = Arc::new(Relay(Mutex::new(Some(Arc::new(unsafe {
                (poller.link)(poller.context)
            })))));
            Linked(relay.clone(), relay.into())
        };
        &end.0.get_or_init(link).1
    }

    unsafe fn clone(data: *const ()) -> RawWaker {
        // SAFETY: only that waker has this table.
        let waker = ManuallyDrop::new(unsafe { linked(data) }.clone());
        RawWaker::new(waker.data(), waker.vtable())
    }

    unsafe fn wake(data: *const ()) {
        // SAFETY: as in `clone`.
        unsafe { linked(data) }.wake_by_ref();
    }

    RawWakerVTable::new(clone, wake, wake, |_| ())
};
