//! The few instructions between an image's import and the ledger.
//!
//! A wrapper has to know which image called it and which function it stands for. Both travel in
//! floating-point registers, which no wrapped function uses, so its other arguments stay put.

use std::ffi::CStr;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

use super::arch::{self, THUNK_SIZE};
use super::imports::{Import, Treatment};
use super::pages::map_pages;

/// One copy's thunks, one for each import, with the cells that they refer to.
pub(super) struct Thunks {
    /// Sorted by name.
    pub imports: &'static [Import],
    code: *mut u8,
    ledger: Box<AtomicPtr<()>>,
    used: Box<[AtomicBool]>,
}

// SAFETY: the code is never written after `new`.
unsafe impl Send for Thunks {}
// SAFETY: as for `Send`.
unsafe impl Sync for Thunks {}

impl Thunks {
    pub fn new(imports: &'static [Import]) -> io::Result<Self> {
        let code = map_pages(imports.len() * THUNK_SIZE);
        if code.is_null() {
            return Err(io::Error::last_os_error());
        }
        let thunks =
            Self { imports, code, ledger: Box::default(), used: imports.iter().map(|_| false.into()).collect() };
        for (index, import) in imports.iter().enumerate() {
            let text = match import.treatment {
                Treatment::Wrap(wrapper) => {
                    arch::wrapping_thunk(thunks.ledger.as_ptr().expose_provenance(), import.real, wrapper)
                }
                Treatment::Pin(_) => arch::pinning_thunk(thunks.used[index].as_ptr().expose_provenance(), import.real),
            };
            assert!(text.len() <= THUNK_SIZE);
            // SAFETY: the pages have that much room for each import.
            unsafe { code.add(index * THUNK_SIZE).copy_from_nonoverlapping(text.as_ptr(), text.len()) };
        }
        // SAFETY: these are the pages mapped above.
        match unsafe { libc::mprotect(code.cast(), imports.len() * THUNK_SIZE, libc::PROT_READ | libc::PROT_EXEC) } {
            0 => Ok(thunks),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// The import called `name`, with its thunk's address.
    pub fn find(&self, name: &CStr) -> Option<(&'static Import, usize)> {
        let index = self.imports.binary_search_by(|import| import.name.as_c_str().cmp(name)).ok()?;
        Some((&self.imports[index], self.code.expose_provenance() + index * THUNK_SIZE))
    }

    /// Sends calls to `ledger` from now on. No image of the copy may be mapped.
    ///
    /// # Safety
    ///
    /// It points at a `Ledger` that outlives the copy's next image.
    pub unsafe fn attach(&self, ledger: *const ()) {
        self.used.iter().for_each(|used| used.store(false, Ordering::Relaxed));
        self.ledger.store(ledger.cast_mut(), Ordering::Release);
    }

    /// The pinning functions that were called.
    pub fn used(&self) -> impl Iterator<Item = &'static Import> {
        self.imports.iter().zip(&self.used).filter(|(_, used)| used.load(Ordering::Acquire)).map(|(import, _)| import)
    }
}

impl Drop for Thunks {
    fn drop(&mut self) {
        // SAFETY: a mapped image keeps its copy, and so these thunks, from being dropped.
        unsafe { libc::munmap(self.code.cast(), self.used.len() * THUNK_SIZE) };
    }
}
