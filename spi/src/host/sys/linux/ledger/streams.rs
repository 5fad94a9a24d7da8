//! Objects that hold a descriptor or a mapping inside glibc, and need their own function to close.

use std::collections::BTreeMap;
use std::ffi::c_int;

use super::descriptors::Descriptors;
use crate::fork::Mutex;
use crate::host::sys::linux::intercept::imports::{Word, pointer};
use crate::host::sys::linux::os::thread_state::without_write_signals;
use crate::host::sys::linux::os::wiping::wipe;
use crate::panic::note;

pub(crate) const DIRECTORY: u8 = 0;
pub(crate) const FILE: u8 = 1;
pub(crate) const SEMAPHORE: u8 = 2;
pub(crate) const SEGMENT: u8 = 3;

unsafe extern "C" {
    fn ftrylockfile(stream: *mut libc::FILE) -> c_int;
    fn funlockfile(stream: *mut libc::FILE);
    fn __fpending(stream: *mut libc::FILE) -> usize;
    fn __fsetlocking(stream: *mut libc::FILE, kind: c_int) -> c_int;
}

/// The part of `FILE` that old macros have made glibc's ABI.
#[repr(C)]
struct FileHead {
    flags: c_int,
    positions: [Word; 6],
    buffer_start: Word,
    buffer_end: Word,
    links: [Word; 5],
    descriptor: c_int,
}

/// By address. A named semaphore has the same one each time that it is opened.
#[derive(Default)]
pub(crate) struct Streams(pub Mutex<BTreeMap<Word, Stream>>);

pub(crate) struct Stream {
    pub kind: u8,
    pub descriptor: Option<c_int>,
    pub opened: usize,
    /// Whether it would be swept, though a caller of the image's symbols could have been given it to close.
    pub is_lendable: bool,
}

pub(crate) const CLOSE_OR_SWEEP_IT: &str = "have a hook close it, or if the library's callers close nothing of its, say \
                                            so with `PlainLibrary::sweep_all` or `UNMOOR_SWEEP_ALL()`";

impl Streams {
    pub fn has_lendable(&self) -> bool {
        self.0.locked().values().any(|stream| stream.is_lendable)
    }

    /// Frees each object. Its descriptor, which may be someone else's by now, is left to that sweep.
    ///
    /// # Safety
    ///
    /// The image is gone.
    pub unsafe fn sweep(&self, descriptors: &Descriptors, connector: &str) {
        let left = std::mem::take(&mut *self.0.locked());
        for (address, stream) in left {
            // SAFETY: the image opened it this often as this kind, and will not use it.
            unsafe {
                match (stream.kind, stream.descriptor) {
                    (FILE, Some(descriptor)) => close_file(pointer(address), descriptor, descriptors, connector),
                    // A `DIR` starts with its descriptor.
                    (DIRECTORY, Some(descriptor)) if disconnect(pointer(address), descriptor) => {
                        libc::closedir(pointer(address));
                    }
                    (SEMAPHORE, _) => {
                        for _ in 0..stream.opened {
                            libc::sem_close(pointer(address));
                        }
                    }
                    (SEGMENT, _) => _ = libc::shmdt(pointer(address)),
                    _ => {}
                }
            }
        }
    }
}

/// Writes what the stream has buffered, if that cannot block, and frees it.
///
/// # Safety
///
/// It is an open stream that nothing will use again.
unsafe fn close_file(stream: *mut libc::FILE, descriptor: c_int, descriptors: &Descriptors, connector: &str) {
    const FSETLOCKING_BYCALLER: c_int = 2;
    // SAFETY: the caller's promise.
    unsafe {
        // If the image left it locked, its owner will never unlock it.
        let is_locked = ftrylockfile(stream) == 0;
        if !is_locked {
            __fsetlocking(stream, FSETLOCKING_BYCALLER);
        }
        let pending = __fpending(stream);
        // A pipe or socket that is writable takes a page, which is all that glibc buffers for one.
        let mut poll = libc::pollfd {
            fd: descriptor,
            events: libc::POLLOUT,
            revents: 0,
        };
        let is_written = pending == 0
            || (descriptors.is_own(descriptor)
                && libc::poll(&mut poll, 1, 0) == 1
                && without_write_signals(|| libc::fflush(stream)) == 0);
        wipe_buffer(stream);
        let is_disconnected = disconnect_file(stream, descriptor);
        if is_locked {
            funlockfile(stream);
        }
        if is_disconnected {
            libc::fclose(stream);
        }
        if !is_written {
            note!(
                WARN,
                "host::sweep",
                connector,
                "{pending} bytes left in a `FILE` could not be written: flush it in a hook"
            );
        }
    }
}

/// # Safety
///
/// It is an open stream.
pub(crate) unsafe fn has_output(stream: *mut libc::FILE) -> bool {
    // SAFETY: the caller's promise.
    unsafe { __fpending(stream) > 0 }
}

/// Wipes the buffer that glibc made for it, unless output is waiting there.
///
/// # Safety
///
/// It is a stream that is about to be closed.
pub(crate) unsafe fn wipe_buffer(stream: *mut libc::FILE) {
    /// The buffer is the caller's, or a mapping of the file.
    const IS_FOREIGN_BUFFER: c_int = 1;
    // SAFETY: the caller's promise.
    unsafe {
        let head = &*stream.cast::<FileHead>();
        if head.flags & IS_FOREIGN_BUFFER == 0 && head.buffer_start != 0 && !has_output(stream) {
            wipe(head.buffer_start..head.buffer_end);
        }
    }
}

/// Keeps `fclose` from closing the stream's descriptor, and returns whether it could.
///
/// # Safety
///
/// It is a stream that nothing else is using.
pub(crate) unsafe fn disconnect_file(stream: *mut libc::FILE, descriptor: c_int) -> bool {
    // SAFETY: the caller's promise.
    unsafe { disconnect(&raw mut (*stream.cast::<FileHead>()).descriptor, descriptor) }
}

/// Gives an object a number that no descriptor can have, if `field` is where it keeps its own.
///
/// # Safety
///
/// `field` is within an object that nothing else is using.
unsafe fn disconnect(field: *mut c_int, descriptor: c_int) -> bool {
    // SAFETY: the caller's promise.
    let field = unsafe { &mut *field };
    let is_field = *field == descriptor;
    if is_field {
        *field = c_int::MAX;
    }
    is_field
}
