//! What keeps an image from being reset. It is then unloaded, which is right whatever it has done.

use super::Snapshot;
use crate::host::sys::linux::arch;
use crate::host::sys::linux::family::Source;
use crate::host::sys::linux::ledger::Ledger;
use crate::host::sys::linux::linker::objects::LinkMap;
use crate::host::sys::linux::linker::tls_descriptors::relocations;

/// The end of the sentence "It was not reset, because".
pub(crate) type Obstacle = &'static str;

/// Each reset reads it all, so past this an unloading is as cheap.
const MAX_DATA_BYTES: usize = 8 << 20;

/// Looks at an image that has just been linked. `files` are its members, each with the linker's record.
pub(super) fn before_use(ledger: &Ledger, files: &[(&Source, &LinkMap)]) -> Result<(), Obstacle> {
    let any = |test: &dyn Fn(&Source) -> bool| files.iter().any(|(file, _)| test(file));
    let data = files.iter().flat_map(|(file, map)| file.facts.writable(map.base));
    if data.map(|range| range.len()).sum::<usize>() > MAX_DATA_BYTES {
        return Err("it has more than 8 MiB of static data");
    }
    if any(&|file| file.facts.has_writable_code()) {
        return Err("its code is writable");
    }
    if any(&|file| file.raw_calls.get().is_none_or(|calls| calls.may_protect_pages)) {
        return Err("it may change the protection of its pages by a raw system call");
    }
    if files.iter().any(|(_, map)| reaches_thread_locals_unseen(map)) {
        return Err("it has `initial-exec` thread-locals, or reaches some through descriptors");
    }
    // Such a library may reach them in those ways.
    if any(&|file| file.facts.exports_thread_locals) && ledger.members.import(c"dlopen") {
        return Err("it exports thread-locals, and may open other libraries");
    }
    // The data may refer to that, and it will be swept.
    if ledger.usage() != Default::default() || ledger.identity.has_asked() || ledger.members.generations().count() > 1 {
        return Err("a function that the linker has called has taken something from the process");
    }
    Ok(())
}

/// Looks at an image whose finalisers have run, and whose own handles have been closed.
pub(crate) fn after_use(ledger: &Ledger, snapshot: &Snapshot) -> Result<(), Obstacle> {
    if snapshot.is_held() {
        return Err("something else has opened it");
    }
    // The linker may have bound such a library to the image, and only an unloading shows that.
    if ledger.uses_shared_libraries || !ledger.linker.0.locked().reached.is_empty() {
        return Err("it uses a library that the process shares");
    }
    let pages = ledger.mappings.locked_if_used();
    if pages.is_some_and(|pages| ledger.members.mapped().any(|(_, file)| pages.has_altered(file))) {
        return Err("it has changed the mapping of its own code or data");
    }
    Ok(())
}

fn reaches_thread_locals_unseen(file: &LinkMap) -> bool {
    let unseen = [arch::STATIC_TLS_RELOCATION, arch::TLS_DESCRIPTOR_RELOCATION];
    relocations(file).any(|relocation| unseen.contains(&relocation.r_type(object::LittleEndian, false)))
}
