//! An image's own process id.
//!
//! Libraries take the id to tell them from every other copy of themselves. They name temporary files and shared
//! memory by it and a counter, and LMDB gives each id a byte to lock. So each image that asks is given the id of
//! a thread that sleeps until the sweep. The kernel gives that number to nobody else meanwhile, and takes it for
//! this process in `/proc`, in `kill` and in most other calls. The wrappers translate it for the rest.

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32};
use std::time::{Duration, Instant};

use libc::pid_t;
use rustix::thread::futex;

use crate::fork::{Mutex, generation};
use crate::host::sys::linux::os::tasks::{has_ended, this_process, this_thread};
use crate::host::sys::linux::os::thread_state::{SignalsBlocked, uncancelled};

/// What the thread's word says once it may end. Before that it is zero, and then the thread's id.
const DISMISSED: u32 = u32::MAX;

thread_local! {
    /// The identity of the image whose `fork` this thread is in.
    static FORKER: Cell<*const Identity> = const { Cell::new(std::ptr::null()) };
}

#[derive(Default)]
pub(crate) struct Identity {
    /// One more than the fork generation in which the image has last asked, or zero. A fork leaves the thread behind.
    asked_in: AtomicU32,
    /// `None` if no thread could be started.
    thread: Mutex<Option<libc::pthread_t>>,
    word: AtomicU32,
    /// The process that the thread stands for.
    process: AtomicI32,
    is_alone: AtomicBool,
}

impl Identity {
    /// What `getpid` tells the image. A signal handler may call it, except for the first time.
    pub fn get(&self) -> pid_t {
        if !self.has_asked() && !self.is_alone() {
            // The thread inherits that, so it takes none of the process's signals.
            let _blocked = SignalsBlocked::new();
            let mut thread = self.thread.locked();
            if !self.has_asked() {
                self.word.store(0, SeqCst);
                self.process.store(this_process(), SeqCst);
                *thread = self.start();
                self.asked_in.store(generation() + 1, SeqCst);
            }
        }
        self.peek()
    }

    /// The image's id if it has asked for one, and otherwise the kernel's.
    pub fn peek(&self) -> pid_t {
        match self.given() {
            Some(id) if self.has_asked() => id,
            _ => this_process(),
        }
    }

    /// The id that the kernel has for a process that the image names.
    pub fn to_kernel(&self, id: pid_t) -> pid_t {
        if self.given() == Some(id) {
            self.process.load(SeqCst)
        } else {
            id
        }
    }

    /// The id that the image has for a process that the kernel names.
    pub fn to_image(&self, id: pid_t) -> pid_t {
        match self.given() {
            Some(given) if id == self.process.load(SeqCst) => given,
            _ => id,
        }
    }

    /// Whether this process is a child that the image has forked, and so is the image's own.
    pub fn is_alone(&self) -> bool {
        self.is_alone.load(SeqCst)
    }

    /// Makes the image's `fork`.
    pub fn forking(&self, fork: impl FnOnce() -> pid_t) -> pid_t {
        let outer = FORKER.replace(self);
        let child = fork();
        FORKER.set(outer);
        child
    }

    /// In the child of any `fork`, before the images' handlers.
    pub fn note_child(&self) {
        self.is_alone.store(std::ptr::eq(FORKER.get(), self), SeqCst);
    }

    pub fn has_asked(&self) -> bool {
        self.asked_in.load(SeqCst) == generation() + 1
    }

    fn given(&self) -> Option<pid_t> {
        Some(self.word.load(SeqCst))
            .filter(|word| ![0, DISMISSED].contains(word))
            .map(u32::cast_signed)
    }

    fn start(&self) -> Option<libc::pthread_t> {
        let mut thread = MaybeUninit::uninit();
        // SAFETY: the word outlives the thread, since a ledger is swept before it is dropped, or else leaked.
        let thread = unsafe {
            let word = (&raw const self.word).cast_mut().cast();
            (libc::pthread_create(thread.as_mut_ptr(), std::ptr::null(), stand_in, word) == 0)
                .then(|| thread.assume_init())
        }?;
        wait_while(&self.word, 0);
        Some(thread)
    }

    /// Returns when the kernel has let the id go.
    pub fn sweep(&self) {
        let Some(id) = self.given() else {
            return;
        };
        if !self.has_asked() {
            return;
        }
        let Some(thread) = self.thread.locked().take() else {
            return;
        };
        set(&self.word, DISMISSED);
        // SAFETY: it was started in this process, and nobody else joins it.
        uncancelled(|| unsafe { libc::pthread_join(thread, std::ptr::null_mut()) });
        // A filter on system calls may keep the kernel from saying so.
        let start = Instant::now();
        while !has_ended(id) && start.elapsed() < Duration::from_millis(100) {
            std::thread::yield_now();
        }
    }
}

extern "C" fn stand_in(word: *mut c_void) -> *mut c_void {
    // SAFETY: see `start`.
    let word = unsafe { &*word.cast::<AtomicU32>() };
    let id = this_thread().cast_unsigned();
    _ = rustix::thread::set_name(c"unmoor-pid");
    set(word, id);
    wait_while(word, id);
    std::ptr::null_mut()
}

fn set(word: &AtomicU32, value: u32) {
    word.store(value, SeqCst);
    _ = futex::wake(word, futex::Flags::PRIVATE, i32::MAX as u32);
}

fn wait_while(word: &AtomicU32, value: u32) {
    while word.load(SeqCst) == value {
        _ = futex::wait(word, futex::Flags::PRIVATE, value, None);
    }
}
