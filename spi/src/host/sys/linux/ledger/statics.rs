//! An image's own copy of what some of glibc's oldest functions keep between calls.

use std::cell::UnsafeCell;
use std::ffi::{c_char, c_int, c_uint};
use std::sync::OnceLock;

use crate::fork::{Mutex, MutexGuard};
use crate::host::sys::linux::intercept::imports::Word;

unsafe extern "C" {
    pub(crate) fn initstate_r(seed: c_uint, table: *mut c_char, size: usize, generator: *mut Generator) -> c_int;
}

/// Made at the first use.
#[derive(Default)]
pub(crate) struct Statics(OnceLock<Box<Slots>>);

/// The image may keep a pointer to any of these, and a race on one is its own, as it is on glibc's.
pub(crate) struct Slots {
    /// glibc has a lock for this one.
    random: Mutex<()>,
    generator: UnsafeCell<Generator>,
    table: UnsafeCell<[i32; 32]>,
    /// A `drand48_data`.
    pub congruence: UnsafeCell<[u64; 3]>,
    pub token: UnsafeCell<Word>,
    pub time: UnsafeCell<libc::tm>,
    pub time_text: UnsafeCell<[c_char; 26]>,
    /// One for each function that looks up a user or a group.
    pub entries: [Mutex<Vec<Word>>; 4],
}

/// glibc's `random_data`.
#[repr(C)]
pub(crate) struct Generator {
    cursors: [*mut i32; 2],
    /// One word into the table.
    pub state: *mut i32,
    shape: [c_int; 3],
    end: *mut i32,
}

// SAFETY: the host touches the cells only on the image's behalf, with the locking that glibc would use.
unsafe impl Send for Slots {}
// SAFETY: as above.
unsafe impl Sync for Slots {}

impl Statics {
    pub fn slots(&self) -> &Slots {
        self.0.get_or_init(|| {
            // SAFETY: zero is valid for each, and is how glibc's own start. The box keeps the table in its place.
            unsafe {
                let slots = Box::new(Slots {
                    random: Mutex::new(()),
                    generator: std::mem::zeroed(),
                    table: std::mem::zeroed(),
                    congruence: std::mem::zeroed(),
                    token: std::mem::zeroed(),
                    time: std::mem::zeroed(),
                    time_text: std::mem::zeroed(),
                    entries: Default::default(),
                });
                initstate_r(
                    1,
                    slots.table.get().cast(),
                    size_of_val(&slots.table),
                    slots.generator.get(),
                );
                slots
            }
        })
    }
}

impl Slots {
    /// The generator may be used while the guard lives.
    pub fn generator(&self) -> (*mut Generator, MutexGuard<'_, ()>) {
        (self.generator.get(), self.random.locked())
    }
}
