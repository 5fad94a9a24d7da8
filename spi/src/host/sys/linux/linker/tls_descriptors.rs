//! Keeps what the host loads clear of glibc's bug 29039, which 2.39 has fixed, and so have some older builds.
//!
//! Each thread has a vector of its blocks of thread-locals, by module number. A descriptor of a thread-local
//! says how recent that vector has to be, as a generation. When a file gets the number of one that was unloaded,
//! the linker writes the generation of that unloading. A thread that is newer than that, and older than the
//! load, then takes its entry for valid: it is null, or the block of the file that is gone.
//!
//! So the host corrects the generation before it runs a file's constructors. Those of a library that
//! stays shared are run by the linker, so it is corrected only after them.

use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use object::{LittleEndian as Le, elf};

use super::libraries;
use super::objects::{self, LinkMap};
use crate::host::sys::linux::arch::{TLS_DESCRIPTOR_RELOCATION, TLS_DESCRIPTORS};
use crate::host::sys::linux::intercept::imports::{Word, pointer};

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
    pub(crate) fn __tls_get_addr(module_and_offset: &[usize; 2]) -> Word;
}

fn may_be_stale() -> bool {
    TLS_DESCRIPTORS.is_some() && libraries::glibc_minor_version() < 39
}

/// Corrects the descriptors of one file.
///
/// # Safety
///
/// It is relocated, and so are those that it needs.
pub(crate) unsafe fn correct(file: &LinkMap) {
    let Some(processor) = TLS_DESCRIPTORS else {
        return;
    };
    if !may_be_stale() {
        return;
    }
    let module = file.tls_module();
    // SAFETY: the caller's promise. The layouts are those of each glibc with the bug.
    unsafe {
        // `__tls_get_addr` is always right, and brings this thread's vector up to the module that it is asked for.
        if module != 0 {
            __tls_get_addr(&[module, 0]);
        }
        for relocation in
            relocations(file).filter(|relocation| relocation.r_type(Le, false) == TLS_DESCRIPTOR_RELOCATION)
        {
            let descriptor = &*pointer::<Descriptor>(file.base + relocation.r_offset.get(Le) as usize);
            if descriptor.argument != 0 && (descriptor.resolve)(descriptor) != descriptor.argument {
                let dynamic = &*pointer::<Dynamic>(descriptor.argument);
                __tls_get_addr(&dynamic.module_and_offset);
                // One that is too high only costs time. Other threads learn of the file after this, by other means.
                dynamic.generation.fetch_max((processor.generation)(), Relaxed);
            }
        }
    }
}

/// Runs `open`, which says whether it has loaded the shared library `name` for good, and corrects the files that came.
pub(crate) fn correcting(name: &Path, open: impl FnOnce() -> bool) -> bool {
    if !may_be_stale() {
        return open();
    }
    let mut known = Vec::new();
    objects::find_map::<()>(|object| {
        known.push(object.name().to_owned());
        None
    });
    // After a failure, the caller has yet to ask `dlerror`.
    open().then(|| correct_with_needs(name, &mut known)).is_some()
}

/// `known` has names and not paths, since that of a private copy differs from its file's only in spelling.
fn correct_with_needs(name: &Path, known: &mut Vec<CString>) {
    libraries::with_loaded(name, |file| {
        if known.iter().any(|known| **known == *file.file()) {
            return;
        }
        known.push(file.file().to_owned());
        let strings = file.address(elf::DT_STRTAB).unwrap_or_default();
        // SAFETY: it is open, and the linker has read the same names.
        unsafe {
            for need in file
                .values(elf::DT_NEEDED)
                .map(|offset| CStr::from_ptr(pointer(strings + offset)))
            {
                correct_with_needs(OsStr::from_bytes(need.to_bytes()).as_ref(), known);
            }
            correct(file);
        }
    });
}

/// Without those that only add the base, which are most and come first.
pub(crate) fn relocations(file: &LinkMap) -> impl Iterator<Item = &elf::Rela64<Le>> {
    let value = |tag| file.values(tag).next().unwrap_or(0);
    let table = |start, size| {
        let count = value(size) / size_of::<elf::Rela64<Le>>();
        // SAFETY: the linker has read the same table, which stays mapped.
        file.address(start).map_or(&[][..], |start| unsafe {
            std::slice::from_raw_parts(pointer(start), count)
        })
    };
    table(elf::DT_RELA, elf::DT_RELASZ)
        .iter()
        .skip(value(elf::DT_RELACOUNT))
        .chain(table(elf::DT_JMPREL, elf::DT_PLTRELSZ))
}
