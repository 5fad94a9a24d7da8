//! Whether anybody else has opened an image's files.
//!
//! Such a holder may still call the image. An unloading shows it, since the image then stays mapped. A reset has to ask
//! the linker, which counts the handles in a private field of its record. That field's place differs between versions,
//! so it is found by opening a file once more, and seeing which number rises.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

use crate::host::sys::linux::family::Source;
use crate::host::sys::linux::intercept::imports::pointer;
use crate::host::sys::linux::linker::libraries;
use crate::host::sys::linux::linker::objects::LinkMap;

/// Every glibc's record is longer than this, and has the count within it.
const NUMBERS: usize = 256;

/// The linker's count of the handles to one file.
pub(super) struct HandleCount {
    address: usize,
    at_first: u32,
}

impl HandleCount {
    /// `None` if the count cannot be found. Nobody else may know of `file` yet.
    pub fn of(file: &Source, record: &LinkMap) -> Option<Self> {
        static POSITION: OnceLock<usize> = OnceLock::new();
        let start = std::ptr::from_ref(record).expose_provenance();
        let position = match POSITION.get() {
            Some(known) => *known,
            // Outside the lock of `POSITION`, since it waits for the linker's.
            None => find_position(file, start)?,
        };
        _ = POSITION.set(position);
        let address = start + position * size_of::<u32>();
        // SAFETY: it is within the record.
        let at_first = unsafe { read(address) };
        Some(Self { address, at_first })
    }

    /// # Safety
    ///
    /// The file is still loaded.
    pub unsafe fn has_changed(&self) -> bool {
        // SAFETY: the caller's promise.
        unsafe { read(self.address) != self.at_first }
    }
}

fn find_position(file: &Source, record: usize) -> Option<usize> {
    // SAFETY: they are within the record.
    let numbers = || std::array::from_fn::<_, NUMBERS, _>(|at| unsafe { read(record + at * size_of::<u32>()) });
    let before = numbers();
    let meanwhile = libraries::with_handle(OsStr::from_bytes(file.copy_name.to_bytes()).as_ref(), |_| numbers())?;
    let after = numbers();
    let is_count = |&at: &usize| meanwhile[at] == before[at].wrapping_add(1) && after[at] == before[at];
    match Vec::from_iter((0..NUMBERS).filter(is_count))[..] {
        [only] => Some(only),
        _ => None,
    }
}

/// # Safety
///
/// It is a number within a record of the linker's, which may be writing it.
unsafe fn read(address: usize) -> u32 {
    // SAFETY: the caller's promise.
    unsafe { pointer::<u32>(address).read_volatile() }
}
