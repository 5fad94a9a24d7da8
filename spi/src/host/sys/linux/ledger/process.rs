//! Every open ledger, and what the process's forks and its exit do with them.
//!
//! glibc has the host's handlers, which call the images' through their gates. They hold no lock
//! across a `fork`: see [`crate::fork`].

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::sync::{Arc, Once};

use super::handlers::{AtFork, Lists, Next};
use super::{Ledger, locks};
use crate::fork::{Mutex, generation};
use crate::host::base::gate::Gate;
use crate::host::sys::linux::os::thread_state::keeping_errno;

/// An image's fork handlers, with the gate that was entered for them.
type Entered = (Arc<Gate>, Vec<AtFork>);

/// By age.
static OPEN: Mutex<BTreeMap<u64, Arc<Ledger>>> = Mutex::new(BTreeMap::new());

unsafe extern "C" {
    fn __cxa_atexit(function: extern "C" fn(*mut c_void), argument: *mut c_void, owner: *const c_void) -> c_int;
    fn __cxa_at_quick_exit(function: extern "C" fn(*mut c_void), owner: *const c_void) -> c_int;
    fn __cxa_finalize(owner: *const c_void);
}

thread_local! {
    /// Oldest first. Without a destructor, since a thread's own destructors may fork.
    static PREPARED: ManuallyDrop<RefCell<Vec<Entered>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
    /// How many registrations of `prepare` have run in this `fork`, and not yet finished.
    static PREPARATIONS: Cell<usize> = const { Cell::new(0) };
    static IS_MOVING_EXIT: Cell<bool> = const { Cell::new(false) };
}

/// Call it before the first lock is taken.
pub(crate) fn follow_forks() {
    static REGISTER: Once = Once::new();
    // SAFETY: these are the host's functions, which stay.
    REGISTER.call_once(|| unsafe {
        libc::pthread_atfork(
            Some(generation::before_fork),
            Some(generation::in_parent),
            Some(in_child),
        );
    });
}

pub(crate) fn add(ledger: Arc<Ledger>) {
    static REGISTER: Once = Once::new();
    REGISTER.call_once(run_first_at_exit);
    OPEN.locked().insert(ledger.number, ledger);
}

/// From now on no call reaches it.
pub(crate) fn remove(ledger: &Ledger) {
    ledger.thunks.ledger_slot.detach();
    let _dropped_after_the_lock = OPEN.locked().remove(&ledger.number);
}

pub(crate) fn open_ledgers() -> Vec<Arc<Ledger>> {
    OPEN.locked().values().cloned().collect()
}

/// Puts the images' exit functions ahead of all that glibc has so far, such as a library's cleanup.
pub(crate) fn run_first_at_exit() {
    static OWNER: u8 = 0;
    let owner = (&raw const OWNER).cast();
    IS_MOVING_EXIT.set(true);
    // SAFETY: only `at_exit` has this owner. Finalising calls it, and frees its slot.
    unsafe {
        __cxa_finalize(owner);
        __cxa_atexit(at_exit, std::ptr::null_mut(), owner);
    }
    IS_MOVING_EXIT.set(false);
}

/// Only on request, since `quick_exit` may be called from a signal handler and this handler allocates.
pub(crate) fn run_at_quick_exit() {
    static REGISTER: Once = Once::new();
    // SAFETY: it is the host's function, which stays.
    REGISTER.call_once(|| unsafe { _ = __cxa_at_quick_exit(at_quick_exit, std::ptr::null()) });
}

/// Puts the images' fork handlers around those that these libraries have so far, since they may call them.
///
/// A registration cannot be taken back while another thread may fork, so there is one for each new library.
pub(crate) fn run_around_forks(libraries: Vec<String>) {
    static KNOWN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let mut known = KNOWN.locked();
    let count = known.len();
    known.extend(libraries.into_iter().chain(["libc".to_owned()]));
    if known.len() > count {
        // SAFETY: these are the host's functions, which stay.
        unsafe { libc::pthread_atfork(Some(prepare), Some(finish::<false>), Some(finish::<true>)) };
    }
}

extern "C" fn at_exit(_: *mut c_void) {
    if !IS_MOVING_EXIT.get() {
        run_all(Lists::next_at_exit);
    }
}

extern "C" fn at_quick_exit(_: *mut c_void) {
    run_all(|lists| lists.at_quick_exit.pop());
}

fn run_all(next: Next) {
    for ledger in open_ledgers().iter().rev() {
        // SAFETY: the gate keeps the image mapped, or skips the call.
        ledger.gate.pass(|| unsafe { ledger.handlers.run(next) });
    }
}

/// Of its registrations the newest runs first, and does the work.
extern "C" fn prepare() {
    if PREPARATIONS.replace(PREPARATIONS.get() + 1) > 0 {
        return;
    }
    let enter = |ledger: Arc<Ledger>| {
        let handlers = ledger.handlers.0.locked().at_fork.clone();
        (!handlers.is_empty() && ledger.gate.enter()).then(|| (ledger.gate.clone(), handlers))
    };
    let entered: Vec<_> = open_ledgers().into_iter().filter_map(enter).collect();
    for function in entered
        .iter()
        .flat_map(|(_, handlers)| handlers)
        .rev()
        .filter_map(|handler| handler.prepare)
    {
        // SAFETY: the image registered it, and this thread is inside its gate.
        unsafe { function(0) };
    }
    PREPARED.with(|prepared| prepared.replace(entered));
}

/// The newest runs last, and does the work.
extern "C" fn finish<const IS_CHILD: bool>() {
    if PREPARATIONS.replace(PREPARATIONS.get().saturating_sub(1)) != 1 {
        return;
    }
    keeping_errno(|| {
        for (gate, handlers) in PREPARED.with(|prepared| prepared.take()) {
            for function in handlers
                .iter()
                .filter_map(|handler| if IS_CHILD { handler.child } else { handler.parent })
            {
                // SAFETY: the image registered it, and this thread is still inside its gate.
                unsafe { function(0) };
            }
            gate.leave();
        }
    });
}

extern "C" fn in_child() {
    generation::in_child();
    keeping_errno(|| {
        locks::forget_the_parents();
        for ledger in open_ledgers() {
            ledger.forget_the_parents();
        }
    });
}
