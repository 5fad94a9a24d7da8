//! Keeps an image clear of glibc's bug 29039, which 2.39 has fixed, and so have some older builds.
//!
//! Each thread has a vector of its blocks of thread-locals, by module number. A descriptor of a thread-local
//! says how recent that vector has to be, as a generation. When a file gets the number of one that was unloaded,
//! the linker writes the generation of that unloading. A thread that is newer than that, and older than the
//! load, then takes its entry for valid: it is null, or the block of the file that is gone.
//!
//! So the host corrects the generation before a file's constructors, by way of the profiler's hook
//! that C's start-up code calls, and once more after them for a file that has no such code.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::arch::TLS_DESCRIPTORS;
use super::elf::Facts;
use super::imports::{Word, pointer};
use super::{libraries, objects};

#[repr(C)]
struct Descriptor {
    /// Gives the variable's distance from the thread pointer.
    resolve: unsafe extern "C" fn(&Descriptor) -> Word,
    /// That distance if it is the same in all threads, zero if the variable is missing, or else a [`Dynamic`].
    argument: Word,
}

#[repr(C)]
struct Dynamic {
    module_and_offset: [usize; 2],
    generation: AtomicUsize,
}

unsafe extern "C" {
    fn __tls_get_addr(module_and_offset: &[usize; 2]) -> Word;
}

pub(super) fn may_be_stale() -> bool {
    TLS_DESCRIPTORS.is_some() && libraries::glibc_minor_version() < 39
}

/// Corrects the descriptors of the file that has `address`. Call it first for the files that it needs.
///
/// # Safety
///
/// `facts` are of that file, which is relocated and stays loaded meanwhile.
pub(super) unsafe fn correct(address: Word, facts: &Facts) {
    let Some(processor) = TLS_DESCRIPTORS.filter(|_| may_be_stale()) else { return };
    let file = objects::find_map(|object| object.has(address, 0).then(|| (object.base(), object.tls_module())));
    let Some((base, module)) = file else { return };
    // SAFETY: the caller's promise, and the layouts are those of every glibc that has the bug.
    unsafe {
        // This way is always right. It brings this thread's vector up to date, which the descriptors rely on.
        if module != 0 {
            __tls_get_addr(&[module, 0]);
        }
        for &offset in &facts.tls_descriptors {
            let descriptor = &*pointer::<Descriptor>(base + offset as usize);
            if descriptor.argument != 0 && (descriptor.resolve)(descriptor) != descriptor.argument {
                // One that is too high only costs time. Other threads learn of the file after this, by other means.
                (*pointer::<Dynamic>(descriptor.argument)).generation.fetch_max((processor.generation)(), Relaxed);
            }
        }
    }
}
