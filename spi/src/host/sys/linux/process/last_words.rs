//! Says on standard error which connector and job have ended the process.
//!
//! The saying may run in a signal handler, on a heap that is corrupt.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::fork::Mutex;
use crate::host::sys::linux::arch::Context;
use crate::host::sys::linux::os::stack;

const FAULTS: [(c_int, &str); 5] = [
    (libc::SIGSEGV, "crashed with SIGSEGV"),
    (libc::SIGBUS, "crashed with SIGBUS"),
    (libc::SIGILL, "crashed with SIGILL"),
    (libc::SIGFPE, "crashed with SIGFPE"),
    (libc::SIGABRT, "aborted"),
];

/// The index of `SIGABRT` in [`FAULTS`].
const ABORT: usize = 4;

/// A fault this near is in the guard page, since a large frame is probed page by page.
const NEAR_THE_STACK_POINTER: usize = 4096;

/// A stack that has overflowed has many thousands, and the culprit's are among the first.
const MAX_FRAMES: usize = 256;

/// By the number of their ledgers.
static IMAGES: Mutex<BTreeMap<u64, Named>> = Mutex::new(BTreeMap::new());

/// What the host had for each of the faults.
static PREVIOUS: OnceLock<[libc::sigaction; FAULTS.len()]> = OnceLock::new();

/// One fault can lead to another, and only the first is named.
static HAS_SPOKEN: AtomicBool = AtomicBool::new(false);

struct Named {
    addresses: Vec<Range<usize>>,
    /// A child that the image forks may well exit or abort, which ends no job.
    process: u32,
    words: String,
}

/// Names the image with this ledger, until it is [forgotten](forget).
pub(crate) fn remember(ledger: u64, addresses: Vec<Range<usize>>, connector: &str, user: &str) {
    let named = Named {
        addresses,
        process: std::process::id(),
        words: format!("unmoor: connector `{connector}` of {user} "),
    };
    IMAGES.locked().insert(ledger, named);
}

pub(crate) fn forget(ledger: u64) {
    IMAGES.locked().remove(&ledger);
}

/// For an image that is about to end the process, by doing `deed`.
pub(crate) fn say_of(ledger: u64, deed: &str) {
    if let Some(images) = IMAGES.try_locked()
        && let Some(image) = images.get(&ledger)
    {
        image.say(deed);
    }
}

/// Has a fault in a connector of this process end with a line on standard error that names the connector and its job.
///
/// It installs handlers for `SIGSEGV`, `SIGBUS`, `SIGILL`, `SIGFPE` and `SIGABRT`. Each first calls the handler that
/// was there, and does nothing more if that recovers. Only a stack overflow is named first, since Rust's handler
/// never returns from one. A connector's own `abort` or `exit` is named without this.
pub fn name_crashes() {
    // SAFETY: the structures are valid, and the handler is fit for any signal. It finds what it needs before it is set.
    unsafe {
        let mut is_first = false;
        let previous = PREVIOUS.get_or_init(|| {
            is_first = true;
            FAULTS.map(|(signal, _)| action_of(signal))
        });
        for ((signal, _), previous) in FAULTS.into_iter().zip(previous) {
            if is_first && previous.sa_sigaction != libc::SIG_IGN {
                let mut action = *previous;
                action.sa_sigaction = (handle as *const ()).addr();
                action.sa_flags |= libc::SA_SIGINFO | libc::SA_ONSTACK;
                libc::sigaction(signal, &action, null_mut());
            }
        }
    }
}

fn action_of(signal: c_int) -> libc::sigaction {
    let mut action = MaybeUninit::zeroed();
    // SAFETY: it only reads the action, and zeroes are a valid one.
    unsafe {
        libc::sigaction(signal, null_mut(), action.as_mut_ptr());
        action.assume_init()
    }
}

unsafe extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
    let (Some(at), Some(previous)) = (FAULTS.iter().position(|fault| fault.0 == signal), PREVIOUS.get()) else {
        return;
    };
    let deed = FAULTS[at].1;
    // SAFETY: the host gave that handler for this signal, and one that takes fewer arguments ignores the others.
    // The kernel passes the information and the context.
    unsafe {
        let is_fault = (*info).si_code > 0;
        let distance = (*info).si_addr().addr().abs_diff(Context::of(context).stack_pointer());
        let is_overflow = signal == libc::SIGSEGV && is_fault && distance < NEAR_THE_STACK_POINTER;
        let for_aborts = action_of(libc::SIGABRT);
        if is_overflow {
            say_of_this_stack("overflowed its stack");
            // Rust's handler aborts now, on a stack that has no room for a second signal.
            libc::sigaction(libc::SIGABRT, &previous[ABORT], null_mut());
        }
        if previous[at].sa_sigaction != libc::SIG_DFL {
            std::mem::transmute::<usize, Handler>(previous[at].sa_sigaction)(signal, info, context);
            // A handler that gives up, as Rust's does, puts the default back.
            let has_recovered = action_of(signal).sa_sigaction != libc::SIG_DFL;
            if has_recovered && is_overflow {
                // Another thread's overflow may have had it swapped already.
                if for_aborts.sa_sigaction != previous[ABORT].sa_sigaction {
                    libc::sigaction(libc::SIGABRT, &for_aborts, null_mut());
                }
                HAS_SPOKEN.store(false, Ordering::Relaxed);
            }
            if has_recovered {
                return;
            }
        }
        if is_fault || (*info).si_pid() == libc::getpid() {
            say_of_this_stack(deed);
        }
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

/// Names the image that has the innermost frame of any.
fn say_of_this_stack(deed: &str) {
    let Some(images) = IMAGES.try_locked() else { return };
    let mut frames = 0;
    stack::walk(|address, _, _| {
        for image in images.values() {
            if image.addresses.iter().any(|range| range.contains(&address)) {
                image.say(deed);
                return false;
            }
        }
        frames += 1;
        frames < MAX_FRAMES
    });
}

impl Named {
    fn say(&self, deed: &str) {
        if self.process == std::process::id() && !HAS_SPOKEN.swap(true, Ordering::Relaxed) {
            let parts = [&self.words, deed, "\n"].map(|part| std::io::IoSlice::new(part.as_bytes()));
            _ = rustix::io::writev(rustix::stdio::stderr(), &parts);
        }
    }
}
