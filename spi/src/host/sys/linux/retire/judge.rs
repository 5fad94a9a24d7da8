//! Whether a thread's stack lets it be retired. The thread asks that of itself, in a signal handler.

use std::ffi::CString;
use std::ops::Range;
use std::sync::OnceLock;

use super::sleep::Sleep;
use crate::host::sys::linux::arch;
use crate::host::sys::linux::intercept::imports::{Import, Treatment};
use crate::host::sys::linux::linker::{libraries, objects};
use crate::host::sys::linux::os::ranges::Ranges;
use crate::host::sys::linux::os::stack::walk;

/// glibc's functions that do nothing but wait, and keep nothing meanwhile.
const WAITS: &str = "syscall epoll_wait epoll_pwait epoll_pwait2 poll ppoll select pselect nanosleep clock_nanosleep
    sleep usleep thrd_sleep pause sigsuspend sigwait sigwaitinfo sigtimedwait read eventfd_read recv recvfrom recvmsg
    accept accept4";

/// What is a loader's own. It is gathered beforehand, since a handler can take no lock.
pub(crate) struct Bounds {
    images: Vec<Range<usize>>,
    memory: Ranges,
    platform: &'static Platform,
}

struct Platform {
    /// Where each of `WAITS` starts, its wrapper, and the function that takes its place on the stack.
    waits: Vec<usize>,
    glibc: Vec<Range<usize>>,
}

impl Bounds {
    pub fn new(images: Vec<Range<usize>>, memory: Vec<Range<usize>>, imports: fn() -> &'static [Import]) -> Self {
        static PLATFORM: OnceLock<Platform> = OnceLock::new();
        let mut own = Ranges::default();
        let mut sorted = [&images[..], &memory].concat();
        sorted.sort_unstable_by_key(|range| range.start);
        for range in sorted {
            own.insert(range);
        }
        Self {
            images,
            memory: own,
            platform: PLATFORM.get_or_init(|| Platform::find(imports())),
        }
    }

    /// `interrupted_at` is where the signal found this thread, and `way_out` where its start routine returns to.
    pub(super) fn admit_this_thread(&self, sleep: &Sleep, interrupted_at: usize, way_out: usize) -> bool {
        let mut is_past_handler = false;
        let mut is_in_images = false;
        let mut is_whole = false;
        // Of the frames above the images': the function that an image called, and whether all are glibc's.
        let mut called = None;
        let mut is_all_glibcs = true;
        walk(|address, function, was_interrupted| {
            // Someone's signal handler is running on top of it.
            if is_past_handler && was_interrupted {
                return false;
            }
            is_past_handler |= address == interrupted_at;
            if !is_past_handler {
                return true;
            }
            if self.images.iter().any(|image| image.contains(&address)) {
                is_in_images = true;
            } else if is_in_images {
                // Anything but the thread's start is the host, a parent, or glibc calling back.
                is_whole = address == way_out;
                return false;
            } else {
                called = Some(function);
                is_all_glibcs &= self.platform.glibc.iter().any(|code| code.contains(&address));
            }
            true
        });
        // A condition, mutex or semaphore counts its waiters in itself, so it has to go with the loader.
        let waits_on_its_own = sleep.futex().is_some_and(|word| self.memory.overlaps(word..word + 1));
        is_whole
            && (called.is_none_or(|called| self.platform.waits.contains(&called))
                || (is_all_glibcs && waits_on_its_own))
    }
}

impl Platform {
    fn find(imports: &[Import]) -> Self {
        let names = || {
            WAITS
                .split_ascii_whitespace()
                .filter_map(|name| CString::new(name).ok())
        };
        let functions = names().flat_map(|name| {
            libraries::glibc()
                .iter()
                .filter_map(move |&part| libraries::look_up(part, &name))
        });
        // SAFETY: glibc stays loaded.
        let functions = functions
            .flat_map(|function| [Some(function), unsafe { arch::tail_callee(function) }])
            .flatten();
        let wrappers = imports.iter().filter_map(|import| match import.treatment {
            Treatment::Wrap(wrapper) if names().any(|name| name == import.name) => Some(wrapper),
            _ => None,
        });
        let mut glibc = Vec::new();
        objects::find_map::<()>(|object| {
            if libraries::is_known(object.path()) {
                glibc.extend(object.segments(libc::PF_X));
            }
            None
        });
        Self {
            waits: functions.chain(wrappers).collect(),
            glibc,
        }
    }
}
