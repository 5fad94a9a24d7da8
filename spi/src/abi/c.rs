//! The host's side of `include/unmoor.h`.

use std::ffi::{CStr, c_char, c_int, c_longlong};

use super::InstanceRef;

/// What the manifest of a connector in C requires, so that a host from before the header refuses it by name.
pub(crate) const SERVICE: &str = "c-header";

pub(crate) const ENTRY_POINT: &CStr = c"unmoor_c_connector";

/// Stores its arguments, and returns the entries that the image's constructors have added so far.
pub(crate) type EntryPoint = unsafe extern "C" fn(&'static HostTable, InstanceRef) -> *const Entry;

/// A function of the author's. One in C++ may throw.
pub(crate) type Function = unsafe extern "C-unwind" fn() -> c_int;

/// `struct unmoor_host`. It grows at its end, as [`Additions`](super::Additions) does.
#[repr(C)]
pub(crate) struct HostTable {
    pub size: usize,
    pub max_level: extern "C" fn() -> c_int,
    pub log: unsafe extern "C" fn(InstanceRef, level: c_int, file: *const c_char, line: c_int, message: *const c_char),
    pub fail: unsafe extern "C" fn(message: *const c_char),
    pub time_left_ms: extern "C" fn() -> c_longlong,
}

/// `struct unmoor_entry`: what one macro has declared.
#[repr(C)]
pub(crate) struct Entry {
    pub next: *const Entry,
    pub kind: c_int,
    pub order: c_int,
    /// The function's name.
    pub text: *const c_char,
    pub run: Option<Function>,
}

impl Entry {
    pub const INIT: c_int = 1;
    pub const EXERCISE: c_int = 2;
    pub const HOOK: c_int = 3;
    pub const RETIRE_THREADS: c_int = 4;
}
