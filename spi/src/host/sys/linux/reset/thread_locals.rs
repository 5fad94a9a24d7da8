//! Fresh thread-locals on every thread, after a reset.
//!
//! glibc gives each thread a block for each file, and no thread can safely write another's. So a thread renews its own.
//! The copy of a file has one more word at the end of its block, the *stamp*, which counts the resets that this block
//! has seen. And the copy's calls of `__tls_get_addr`, which precede each use of a thread-local, lead to [`Renewing`].

use std::ops::Range;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use crate::host::sys::linux::arch::TlsLookup;
use crate::host::sys::linux::elf::Facts;
use crate::host::sys::linux::intercept::imports::{Word, pointer};
use crate::host::sys::linux::linker::objects::LinkMap;
use crate::host::sys::linux::linker::tls_descriptors::__tls_get_addr;
use crate::host::sys::linux::os::thread_state::SignalsBlocked;

/// By the linker's number for a file's thread-locals. It gives out the lowest that is free.
static MODULES: [AtomicPtr<Blocks>; 4096] = [const { AtomicPtr::new(null_mut()) }; _];

/// What all threads' blocks for one file have in common.
struct Blocks {
    /// Whatever hands the image to a thread orders this.
    resets: AtomicUsize,
    first_values: Range<usize>,
    /// Where in a block the stamp is. The thread-locals end there.
    stamp_at: usize,
}

/// One file's entry in [`MODULES`], which it removes when it is dropped.
pub(super) struct Module {
    number: usize,
    blocks: NonNull<Blocks>,
}

// SAFETY: it owns its `Blocks`, which any thread may use.
unsafe impl Send for Module {}

impl Module {
    /// `None` if the file has no thread-locals.
    ///
    /// # Safety
    ///
    /// The file is loaded until the result is dropped, and none of its code runs at that time.
    pub unsafe fn register(facts: &Facts, file: &LinkMap) -> Result<Option<Self>, String> {
        let number = file.tls_module();
        let Some((first_values, _)) = facts.thread_locals(file.base).filter(|_| number != 0) else {
            return Ok(None);
        };
        let stamp_at = facts.stamp_at.ok_or("its thread-locals have no room for a stamp")?;
        let entry = MODULES
            .get(number)
            .ok_or("the process has thousands of files with thread-locals")?;
        let blocks = NonNull::from(Box::leak(Box::new(Blocks {
            resets: 0.into(),
            first_values,
            stamp_at,
        })));
        entry.store(blocks.as_ptr(), Release);
        Ok(Some(Self { number, blocks }))
    }

    /// Has each thread renew its block when it next uses that.
    pub fn outdate(&self) {
        // SAFETY: it lives until `drop`.
        unsafe { self.blocks.as_ref() }.resets.fetch_add(1, Relaxed);
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        MODULES[self.number].store(null_mut(), Release);
        // SAFETY: it came from a box, and only the file's code, of which none runs, finds it in the table.
        drop(unsafe { Box::from_raw(self.blocks.as_ptr()) });
    }
}

/// What a copy calls in place of `__tls_get_addr`.
pub(crate) struct Renewing;

impl TlsLookup for Renewing {
    unsafe extern "C" fn address_of(variable: &[usize; 2]) -> Word {
        let [module, offset] = *variable;
        // SAFETY: the caller's promise.
        unsafe {
            let address = __tls_get_addr(variable);
            renew(module, pointer(address.wrapping_sub(offset)));
            address
        }
    }
}

/// Renews `block` if its file has been reset since this thread last used it.
///
/// # Safety
///
/// It is this thread's block for the file with the number `module`, and that file is in use.
#[inline]
pub(crate) unsafe fn renew(module: usize, block: *mut u8) {
    // SAFETY: a file that is in use keeps its entry, and a file with an entry has a stamp in each block.
    unsafe {
        if let Some(blocks) = MODULES.get(module).and_then(|entry| entry.load(Acquire).as_ref())
            && !blocks.is_current(block)
        {
            blocks.renew(block);
        }
    }
}

impl Blocks {
    /// # Safety
    ///
    /// It is this thread's block for the file.
    unsafe fn is_current(&self, block: *mut u8) -> bool {
        // SAFETY: the caller's promise.
        unsafe { block.add(self.stamp_at).cast::<usize>().read_unaligned() == self.resets.load(Relaxed) }
    }

    /// # Safety
    ///
    /// It is this thread's block for the file.
    #[cold]
    #[inline(never)]
    unsafe fn renew(&self, block: *mut u8) {
        // A signal handler may use the block too. What it writes there must stay.
        let _blocked = SignalsBlocked::new();
        // SAFETY: the caller's promise, and the first values are in the file's mapping.
        unsafe {
            if self.is_current(block) {
                return;
            }
            block.write_bytes(0, self.stamp_at);
            let length = self.first_values.len().min(self.stamp_at);
            block.copy_from_nonoverlapping(pointer(self.first_values.start), length);
            let stamp = block.add(self.stamp_at).cast::<usize>();
            stamp.write_unaligned(self.resets.load(Relaxed));
        }
    }
}
