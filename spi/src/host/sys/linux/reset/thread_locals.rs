//! Fresh thread-locals on every thread, after a reset.
//!
//! glibc gives each thread a block for each file, and no thread can safely write another's. So a thread renews its own.
//! The copy of a file has one more word at the end of its block, the *stamp*, which counts the resets that this block
//! has seen. And the copy's calls of `__tls_get_addr`, which precede each use of a thread-local, lead to [`Renewing`].

use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::host::sys::linux::arch::TlsLookup;
use crate::host::sys::linux::elf::Facts;
use crate::host::sys::linux::intercept::imports::{Word, pointer};
use crate::host::sys::linux::linker::objects::LinkMap;
use crate::host::sys::linux::linker::tls_descriptors::__tls_get_addr;
use crate::host::sys::linux::os::thread_state::SignalsBlocked;

/// By the linker's number for a file's thread-locals. It gives out the lowest that is free.
///
/// No entry is ever freed, since a thread that lists the linker's files may read one while its image closes.
/// Entries are boxed, since `unmoor check` takes a static that points into an image for a fault.
static MODULES: [OnceLock<Box<Blocks>>; 4096] = [const { OnceLock::new() }; _];

/// What all threads' blocks for one file have in common.
#[derive(Default)]
struct Blocks {
    /// Whatever hands the image to a thread orders this.
    resets: AtomicUsize,
    /// An address in the file's mapping, or 0 while the entry is unused. It is written last, and publishes the rest.
    first_values: AtomicUsize,
    first_values_length: AtomicUsize,
    /// Where in a block the stamp is. The thread-locals end there.
    stamp_at: AtomicUsize,
}

/// One file's entry in [`MODULES`], which it gives up when it is dropped.
pub(super) struct Module(&'static Blocks);

impl Module {
    /// `None` if the file has no thread-locals.
    ///
    /// # Safety
    ///
    /// The file is loaded until the result is dropped.
    pub unsafe fn register(facts: &Facts, file: &LinkMap) -> Result<Option<Self>, String> {
        let number = file.tls_module();
        let Some((first_values, _)) = facts.thread_locals(file.base).filter(|_| number != 0) else {
            return Ok(None);
        };
        let stamp_at = facts.stamp_at.ok_or("its thread-locals have no room for a stamp")?;
        let blocks = MODULES
            .get(number)
            .ok_or("the process has thousands of files with thread-locals")?
            .get_or_init(Box::default);
        blocks.resets.store(0, Relaxed);
        blocks.first_values_length.store(first_values.len(), Relaxed);
        blocks.stamp_at.store(stamp_at, Relaxed);
        blocks.first_values.store(first_values.start, Release);
        Ok(Some(Self(blocks)))
    }

    /// Has each thread renew its block when it next uses that.
    pub fn outdate(&self) {
        self.0.resets.fetch_add(1, Relaxed);
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        self.0.first_values.store(0, Release);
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
/// It is this thread's block for the file with the number `module`, and that file stays loaded meanwhile.
#[inline]
pub(crate) unsafe fn renew(module: usize, block: *mut u8) {
    let Some(blocks) = MODULES.get(module).and_then(OnceLock::get) else {
        return;
    };
    let first_values = blocks.first_values.load(Acquire);
    // SAFETY: no other file can have the number meanwhile, and a file with an entry has a stamp in each block.
    unsafe {
        if first_values != 0 && !blocks.is_current(block) {
            blocks.renew(block, pointer(first_values));
        }
    }
}

impl Blocks {
    /// # Safety
    ///
    /// It is this thread's block for the file.
    unsafe fn is_current(&self, block: *mut u8) -> bool {
        let stamp_at = self.stamp_at.load(Relaxed);
        // SAFETY: the caller's promise.
        unsafe { block.add(stamp_at).cast::<usize>().read_unaligned() == self.resets.load(Relaxed) }
    }

    /// # Safety
    ///
    /// It is this thread's block for the file, which has these `first_values` and stays loaded meanwhile.
    #[cold]
    #[inline(never)]
    unsafe fn renew(&self, block: *mut u8, first_values: *const u8) {
        // A signal handler may use the block too. What it writes there must stay.
        let _blocked = SignalsBlocked::new();
        let stamp_at = self.stamp_at.load(Relaxed);
        let length = self.first_values_length.load(Relaxed).min(stamp_at);
        // SAFETY: the caller's promise, and the first values are in the file's mapping.
        unsafe {
            if self.is_current(block) {
                return;
            }
            block.write_bytes(0, stamp_at);
            block.copy_from_nonoverlapping(first_values, length);
            let stamp = block.add(stamp_at).cast::<usize>();
            stamp.write_unaligned(self.resets.load(Relaxed));
        }
    }
}
