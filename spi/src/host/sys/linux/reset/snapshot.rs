//! An image's writable data, as it was before any of its code ran.

use super::handles::HandleCount;
use super::obstacles::{self, Obstacle};
use super::protections::Protections;
use super::thread_locals::Module;
use crate::host::sys::linux::family::Source;
use crate::host::sys::linux::intercept::imports::pointer;
use crate::host::sys::linux::ledger::Ledger;

/// Data is compared and put back in pieces of this size.
const PIECE: usize = 1024;

pub(crate) struct Snapshot {
    /// Each with its address.
    data: Vec<(usize, Box<[u8]>)>,
    thread_locals: Vec<Module>,
    handles: Vec<HandleCount>,
    /// If it makes raw system calls that could be any.
    protections: Option<Protections>,
    /// Of the pages that the linker has relocated, and then made read-only.
    relocated_bytes: usize,
}

impl Snapshot {
    /// # Safety
    ///
    /// The image has just been opened, and none of its code has run. It is closed only after the result is dropped.
    pub unsafe fn take(ledger: &Ledger) -> Result<Self, Obstacle> {
        // SAFETY: the caller's promise.
        let files: Vec<_> = unsafe { ledger.members.link_maps() }.collect();
        obstacles::before_use(ledger, &files)?;
        let may_protect = |(file, _): &(&Source, _)| file.raw_calls.get().is_some_and(|calls| calls.may_protect_pages);
        let protections = || Protections::of(ledger).ok_or("`/proc` does not show how its pages are protected");
        let mut snapshot = Self {
            protections: files.iter().any(may_protect).then(protections).transpose()?,
            data: Vec::new(),
            thread_locals: Vec::new(),
            handles: Vec::new(),
            relocated_bytes: 0,
        };
        for (file, map) in files {
            for range in file.facts.writable(map.base) {
                // SAFETY: it is a part of a segment, which no thread writes to yet.
                let bytes = unsafe { std::slice::from_raw_parts(pointer::<u8>(range.start), range.len()) };
                snapshot.data.push((range.start, bytes.into()));
            }
            // SAFETY: the caller's promise.
            let module = unsafe { Module::register(&file.facts, map) }?;
            snapshot.thread_locals.extend(module);
            let handles = HandleCount::of(file, map).ok_or("this C library does not show who has opened a file")?;
            snapshot.handles.push(handles);
            snapshot.relocated_bytes += file.facts.relocated(map.base).len();
        }
        Ok(snapshot)
    }

    /// Whether no raw system call has changed how its pages are mapped.
    pub(super) fn is_protected_as_before(&self, ledger: &Ledger) -> bool {
        self.protections.is_none() || Protections::of(ledger) == self.protections
    }

    /// Whether somebody has a handle to one of its files that was not there at first.
    pub(super) fn is_held(&self) -> bool {
        // SAFETY: its files are closed only after it is dropped.
        self.handles.iter().any(|count| unsafe { count.has_changed() })
    }

    /// # Safety
    ///
    /// Nothing runs or uses the image, and its pages are protected as they were.
    pub(super) unsafe fn restore(&self) {
        for (address, saved) in &self.data {
            // SAFETY: the caller's promise.
            let current = unsafe { std::slice::from_raw_parts_mut(pointer::<u8>(*address), saved.len()) };
            for (current, saved) in current.chunks_mut(PIECE).zip(saved.chunks(PIECE)) {
                // A page that no job writes to stays shared with the copy.
                if current != saved {
                    current.copy_from_slice(saved);
                }
            }
        }
        for module in &self.thread_locals {
            module.outdate();
        }
    }

    /// Its own memory, and the most that the image's pages can take beside their copy.
    pub(super) fn bytes(&self) -> u64 {
        let saved: usize = self.data.iter().map(|(_, bytes)| bytes.len()).sum();
        (2 * saved + self.relocated_bytes) as u64
    }
}

/// Looks for an obstacle in an image whose finalisers have run, and whose own handles have been closed.
pub(crate) fn after_use(ledger: &Ledger, snapshot: &Snapshot) -> Result<(), Obstacle> {
    if snapshot.is_held() {
        return Err("something else has opened it".to_owned());
    }
    // The linker may have bound such a library to the image, and only an unloading shows that.
    if ledger.uses_shared_libraries || !ledger.linker.0.locked().reached.is_empty() {
        return Err("it uses a library that the process shares".to_owned());
    }
    let pages = ledger.mappings.locked_if_used();
    let is_altered = pages.is_some_and(|pages| ledger.members.linked().any(|file| pages.has_altered(file)));
    if is_altered || !snapshot.is_protected_as_before(ledger) {
        return Err("it has changed the mapping of its own code or data".to_owned());
    }
    Ok(())
}
