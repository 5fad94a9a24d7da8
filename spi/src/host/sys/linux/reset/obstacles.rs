//! What keeps an image from being reset, however it is used. It is then unloaded, which is always right.

use std::sync::atomic::Ordering;

use crate::host::sys::linux::arch;
use crate::host::sys::linux::family::Source;
use crate::host::sys::linux::ledger::Ledger;
use crate::host::sys::linux::linker::objects::LinkMap;
use crate::host::sys::linux::linker::tls_descriptors::relocations;

/// The end of the sentence "It was not reset, because".
pub(crate) type Obstacle = String;

/// Each reset reads it all, so past this an unloading is as cheap.
const MAX_DATA_BYTES: usize = 8 << 20;

/// Looks at an image that has just been linked. `files` are its members, each with the linker's record.
pub(super) fn before_use(ledger: &Ledger, files: &[(&Source, &LinkMap)]) -> Result<(), Obstacle> {
    let data = files.iter().flat_map(|(file, map)| file.facts.writable(map.base));
    if data.map(|range| range.len()).sum::<usize>() > MAX_DATA_BYTES {
        return Err("it has more than 8 MiB of static data".to_owned());
    }
    for &(file, map) in files {
        let what = if file.facts.has_writable_code() {
            "has writable code"
        } else if file.raw_calls.get().is_none_or(|calls| calls.protects_pages) {
            "calls `mprotect` by a raw system call"
        } else if reaches_thread_locals_unseen(map) {
            "has `initial-exec` thread-locals, or reaches some through descriptors"
        } else if file.facts.exports_thread_locals && ledger.members.import(c"dlopen") {
            // Such a library may reach them in those ways.
            "exports thread-locals, and the image may open other libraries"
        } else {
            continue;
        };
        return Err(format!("{} {what}", file.path().display()));
    }
    // The linker would not call it again. Nor can the ledger tell yet which calls are the image's, so any call counts.
    if ledger.was_called_early.load(Ordering::Relaxed) || ledger.thunks.used().next().is_some() {
        return Err("a function that the linker has called may have taken something from the process".to_owned());
    }
    Ok(())
}

fn reaches_thread_locals_unseen(file: &LinkMap) -> bool {
    let unseen = [arch::STATIC_TLS_RELOCATION, arch::TLS_DESCRIPTOR_RELOCATION];
    relocations(file).any(|relocation| unseen.contains(&relocation.r_type(object::LittleEndian, false)))
}
