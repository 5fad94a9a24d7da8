//! Objects that hold a descriptor or a mapping inside glibc, and need their own function to close.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::Mutex;

use super::descriptors::Descriptors;
use crate::host::base::sync::Lock;
use crate::host::sys::linux::imports::{Word, pointer};

pub(crate) const DIRECTORY: u8 = 0;
pub(crate) const FILE: u8 = 1;
pub(crate) const SEMAPHORE: u8 = 2;
pub(crate) const SEGMENT: u8 = 3;

/// By address. A named semaphore has the same one each time that it is opened.
#[derive(Default)]
pub(crate) struct Streams(pub Mutex<BTreeMap<Word, Stream>>);

pub(crate) struct Stream {
    pub kind: u8,
    pub descriptor: Option<c_int>,
    pub opened: usize,
}

impl Streams {
    /// Returns how many descriptors that closed.
    ///
    /// # Safety
    ///
    /// The image is gone.
    pub unsafe fn sweep(&self, descriptors: &Descriptors) -> u64 {
        let mut closed = 0;
        for (address, Stream { kind, descriptor, opened }) in std::mem::take(&mut *self.0.locked()) {
            // If its descriptor was closed behind its back, closing it would close someone else's.
            if descriptor.is_some_and(|descriptor| !descriptors.reclaim(descriptor)) {
                continue;
            }
            closed += u64::from(descriptor.is_some());
            for _ in 0..opened {
                // SAFETY: the image opened it this often as this kind, and will not use it.
                unsafe {
                    match kind {
                        DIRECTORY => libc::closedir(pointer(address)),
                        FILE => libc::fclose(pointer(address)),
                        SEMAPHORE => libc::sem_close(pointer(address)),
                        _ => libc::shmdt(pointer(address)),
                    }
                };
            }
        }
        closed
    }
}
