//! The system calls that a file makes by instructions of its own, which no wrapper sees.

use std::ffi::c_long;

use crate::host::sys::linux::arch::system_calls_in;
use crate::host::sys::linux::intercept::imports::{Word, pointer};

unsafe extern "C" {
    /// It takes a return address, and so looks at the byte before.
    fn _Unwind_FindEnclosingFunction(address: Word) -> Word;
}

/// What those calls could leave that uses the image. A call whose number is a variable could be any.
#[derive(Clone, Copy, Default)]
pub(crate) struct RawCalls {
    /// Of io_uring or of the kernel's AIO.
    pub may_make_rings: bool,
    /// Whether it makes such rings by a call that can be nothing else.
    pub makes_rings: bool,
    pub may_start_threads: bool,
    pub may_handle_signals: bool,
    pub may_protect_pages: bool,
    /// Whether it does that by a call that can be nothing else.
    pub protects_pages: bool,
}

impl RawCalls {
    /// # Safety
    ///
    /// These are the readable code segments of a loaded file.
    pub unsafe fn find(segments: impl Iterator<Item = std::ops::Range<usize>>) -> Self {
        let in_segment = |segment: std::ops::Range<usize>| {
            // SAFETY: the caller's promise. The unwinder takes any address.
            unsafe {
                let function_of = |at| _Unwind_FindEnclosingFunction(segment.start + at + 1).checked_sub(segment.start);
                system_calls_in(
                    std::slice::from_raw_parts(pointer(segment.start), segment.len()),
                    function_of,
                )
            }
        };
        let numbers: Vec<_> = segments.flat_map(in_segment).collect();
        let has = |wanted: &[c_long]| wanted.iter().any(|&number| numbers.contains(&Some(number)));
        let may_have = |wanted: &[c_long]| has(wanted) || numbers.contains(&None);
        let rings = [libc::SYS_io_uring_setup, libc::SYS_io_setup];
        let protecting = [libc::SYS_mprotect, libc::SYS_pkey_mprotect];
        Self {
            may_make_rings: may_have(&rings),
            makes_rings: has(&rings),
            may_start_threads: may_have(&[libc::SYS_clone, libc::SYS_clone3]),
            may_handle_signals: may_have(&[libc::SYS_rt_sigaction]),
            may_protect_pages: may_have(&protecting),
            protects_pages: has(&protecting),
        }
    }
}
