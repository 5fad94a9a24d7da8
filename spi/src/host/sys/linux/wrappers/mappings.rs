//! The calls that map, unmap and alter memory.
//!
//! The lock is held across each that maps or unmaps, so the ledger changes in the order that the kernel does.

use std::ffi::c_int;
use std::ops::Range;

use super::call::{Call, Functions, wrap};
use crate::host::sys::linux::arch::page_size;
use crate::host::sys::linux::intercept::imports::{Word, int};
use crate::host::sys::linux::ledger::Ledger;
use crate::host::sys::linux::ledger::mappings::Pages;
use crate::host::sys::linux::os::pages::page_of;
use crate::host::sys::linux::os::thread_state::{errno, set_errno};

pub(super) fn functions() -> Functions {
    wrap! {
        "mmap mmap64" => mmap,
        "munmap" => munmap,
        "mremap" => mremap,
        "mprotect pkey_mprotect mlock mlock2" => alter::<false>,
        "madvise" => alter::<true>,
    }
}

const FAILED: Word = Word::MAX;

/// The whole pages that a call concerns. Empty if it is bound to fail.
fn pages(address: Word, length: Word) -> Range<usize> {
    let end = address
        .checked_add(length)
        .and_then(|end| end.checked_next_multiple_of(page_size()));
    end.map_or(0..0, |end| page_of(address)..end)
}

/// Lets `work` make the call and write the ledger. It is told whether a new mapping is the image's.
fn recording(
    call: Call,
    make: impl Fn() -> Word,
    work: impl FnOnce(&mut Pages, &dyn Fn() -> Word, bool) -> Word,
) -> Word {
    let error = std::cell::Cell::new(errno());
    let make_and_keep_errno = || {
        set_errno(error.get());
        let result = make();
        error.set(errno());
        result
    };
    let record = |ledger: &Ledger| {
        let is_own = call.is_from(ledger);
        work(&mut ledger.mappings.locked(), &make_and_keep_errno, is_own)
    };
    let Some(result) = call.note(record) else {
        return make();
    };
    set_errno(error.get());
    result
}

pub(super) fn map(call: Call, [address, length, _, flags, ..]: [Word; 6], make: impl Fn() -> Word) -> Word {
    let replaces = int(flags) & (libc::MAP_FIXED | libc::MAP_FIXED_NOREPLACE) == libc::MAP_FIXED;
    recording(call, make, |held, make, is_own| {
        if replaces {
            held.claim(if address.is_multiple_of(page_size()) && is_own {
                pages(address, length)
            } else {
                0..0
            });
            return make();
        }
        let result = make();
        if result != FAILED && is_own {
            held.make_room();
            held.own.insert(pages(result, length));
        }
        result
    })
}

pub(super) fn unmap(call: Call, [address, length, ..]: [Word; 6], make: impl Fn() -> Word) -> Word {
    recording(call, make, |held, make, _| {
        held.make_room();
        let is_others = held.is_others(&pages(address, length));
        let result = make();
        if result != FAILED {
            held.note_unmapped(pages(address, length), is_others);
        }
        result
    })
}

pub(super) fn remap(call: Call, [old, old_length, length, flags, new, _]: [Word; 6], make: impl Fn() -> Word) -> Word {
    let from = pages(old, old_length);
    let is_fixed = int(flags) & libc::MREMAP_FIXED != 0;
    let keeps_old = int(flags) & libc::MREMAP_DONTUNMAP != 0;
    recording(call, make, |held, make, _| {
        // With no length it duplicates a shared mapping, and the duplicate is the caller's.
        let is_own = from.is_empty() || held.own.overlaps(from.clone());
        if is_fixed && is_own && new.is_multiple_of(page_size()) {
            held.claim(pages(new, length));
        }
        held.make_room();
        let result = make();
        if result == FAILED {
            return result;
        }
        let to = pages(result, length);
        if is_own {
            if !keeps_old {
                held.own.remove(from);
            }
            held.own.insert(if is_fixed { 0..0 } else { to });
            return result;
        }
        if keeps_old {
            held.note_altered(from);
        } else {
            let hole = if result == old {
                to.end.min(from.end)
            } else {
                from.start
            };
            held.note_unmapped(hole..from.end, true);
        }
        if is_fixed {
            held.note_altered(to);
        }
        result
    })
}

/// `advice` is `madvise`'s.
pub(super) fn note_altered(call: Call, address: Word, length: Word, advice: Option<Word>) {
    // These leave nothing behind, and allocators give them all the time.
    if advice.is_none_or(|advice| ![libc::MADV_DONTNEED, libc::MADV_FREE, libc::MADV_WILLNEED].contains(&int(advice))) {
        call.note(|ledger| ledger.mappings.locked().note_altered(pages(address, length)));
    }
}

unsafe extern "C" fn mmap(call: Call, a: Word, b: Word, c: Word, d: Word, e: Word, f: Word) -> Word {
    // SAFETY: these are the image's arguments.
    map(call, [a, b, c, d, e, f], || unsafe { call.forward([a, b, c, d, e, f]) })
}

unsafe extern "C" fn munmap(call: Call, a: Word, b: Word) -> c_int {
    int(unmap(call, [a, b, 0, 0, 0, 0], || {
        // SAFETY: these are the image's arguments. The cast widens an `int`'s -1.
        int(unsafe { call.forward([a, b]) }) as Word
    }))
}

unsafe extern "C" fn mremap(call: Call, a: Word, b: Word, c: Word, d: Word, e: Word) -> Word {
    // SAFETY: these are the image's arguments.
    remap(call, [a, b, c, d, e, 0], || unsafe { call.forward([a, b, c, d, e]) })
}

/// It is noted even if it fails, since it may have changed some of the pages.
unsafe extern "C" fn alter<const IS_ADVICE: bool>(call: Call, address: Word, length: Word, c: Word, d: Word) -> c_int {
    note_altered(call, address, length, IS_ADVICE.then_some(c));
    // SAFETY: these are the image's arguments.
    int(unsafe { call.forward([address, length, c, d]) })
}
