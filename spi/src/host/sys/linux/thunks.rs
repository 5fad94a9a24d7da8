//! The few instructions between an image's import and the ledger.
//!
//! A wrapper has to know which image called it and which function it stands for. Both travel in
//! floating-point registers, which no wrapped function uses, so its other arguments stay put.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

use super::ledger::{Ledger, Treatment, imports};

const SIZE: usize = 48;

/// One copy's thunks, in the order of [`imports`], with the cells that they refer to.
pub(super) struct Thunks {
    code: *mut u8,
    ledger: Box<AtomicPtr<Ledger>>,
    used: Box<[AtomicBool]>,
}

// SAFETY: the code is never written after `new`.
unsafe impl Send for Thunks {}
// SAFETY: as for `Send`.
unsafe impl Sync for Thunks {}

impl Thunks {
    pub fn new() -> io::Result<Self> {
        let code = super::map_pages(imports().len() * SIZE);
        if code.is_null() {
            return Err(io::Error::last_os_error());
        }
        let thunks = Self { code, ledger: Box::default(), used: imports().iter().map(|_| false.into()).collect() };
        for (index, import) in imports().iter().enumerate() {
            let text = match import.treatment {
                Treatment::Wrap(wrapper) => [
                    load_r11(thunks.ledger.as_ptr().expose_provenance()),
                    vec![0x66, 0x49, 0x0f, 0x6e, 0xc3], // movq xmm0, r11
                    load_r11(import.real),
                    vec![0x66, 0x49, 0x0f, 0x6e, 0xcb], // movq xmm1, r11
                    jump(wrapper),
                ]
                .concat(),
                Treatment::Pin(_) => [
                    load_r11(thunks.used[index].as_ptr().expose_provenance()),
                    vec![0x41, 0xc6, 0x03, 0x01], // mov byte [r11], 1
                    jump(import.real),
                ]
                .concat(),
            };
            // SAFETY: the longer form has 43 bytes, which fit in the slot.
            unsafe { code.add(index * SIZE).copy_from_nonoverlapping(text.as_ptr(), text.len()) };
        }
        // SAFETY: these are the pages mapped above.
        match unsafe { libc::mprotect(code.cast(), imports().len() * SIZE, libc::PROT_READ | libc::PROT_EXEC) } {
            0 => Ok(thunks),
            _ => Err(io::Error::last_os_error()),
        }
    }

    pub fn address(&self, import: usize) -> usize {
        self.code.expose_provenance() + import * SIZE
    }

    /// Sends calls to `ledger` from now on. No image of the copy may be mapped.
    pub fn attach(&self, ledger: *const Ledger) {
        self.used.iter().for_each(|used| used.store(false, Ordering::Relaxed));
        self.ledger.store(ledger.cast_mut(), Ordering::Release);
    }

    /// The pinning functions that were called, by their place in [`imports`].
    pub fn used(&self) -> impl Iterator<Item = usize> {
        (0..self.used.len()).filter(|&index| self.used[index].load(Ordering::Acquire))
    }
}

impl Drop for Thunks {
    fn drop(&mut self) {
        // SAFETY: a mapped image keeps its copy, and so these thunks, from being dropped.
        unsafe { libc::munmap(self.code.cast(), self.used.len() * SIZE) };
    }
}

/// `movabs r11, value`. The calling convention leaves r11 free for this.
fn load_r11(value: usize) -> Vec<u8> {
    [&[0x49, 0xbb][..], &value.to_le_bytes()].concat()
}

/// `movabs r11, target; jmp r11`.
fn jump(target: usize) -> Vec<u8> {
    [load_r11(target), vec![0x41, 0xff, 0xe3]].concat()
}
