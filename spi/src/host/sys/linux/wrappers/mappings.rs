//! The calls that map and unmap memory.
//!
//! The lock is held across each, so the ledger changes in the order that the kernel does.

use std::ffi::c_int;
use std::ops::Range;

use super::call::{Call, Functions, wrap};
use crate::host::base::sync::Lock;
use crate::host::sys::linux::arch::PAGE;
use crate::host::sys::linux::imports::{Word, int};
use crate::host::sys::linux::ranges::Ranges;

pub(super) fn functions() -> Functions {
    wrap! {
        "mmap mmap64" => mmap,
        "munmap" => munmap,
        "mremap" => mremap,
    }
}

const FAILED: Word = Word::MAX;

fn pages(address: Word, length: Word) -> Range<usize> {
    address..address + length.next_multiple_of(PAGE)
}

/// Makes the call, and then lets `note` update the ledger if it succeeded.
fn recording(call: Call, make: impl FnOnce() -> Word, note: impl FnOnce(&mut Ranges, Word)) -> Word {
    let Some(ledger) = call.lockable_ledger() else { return make() };
    let mut ranges = ledger.mappings.0.locked();
    let result = make();
    if result != FAILED {
        note(&mut ranges, result);
    }
    result
}

pub(super) fn map(call: Call, [_, length, _, flags, ..]: [Word; 6], make: impl FnOnce() -> Word) -> Word {
    // A fixed mapping replaces part of another, and belongs to whoever owns that.
    let replaces = int(flags) & (libc::MAP_FIXED | libc::MAP_FIXED_NOREPLACE) == libc::MAP_FIXED;
    recording(call, make, |ranges, address| ranges.insert(pages(address, if replaces { 0 } else { length })))
}

pub(super) fn unmap(call: Call, [address, length, ..]: [Word; 6], make: impl FnOnce() -> Word) -> Word {
    recording(call, make, |ranges, _| _ = ranges.remove(pages(address, length)))
}

pub(super) fn remap(call: Call, [old, old_length, length, flags, ..]: [Word; 6], make: impl FnOnce() -> Word) -> Word {
    recording(call, make, |ranges, address| {
        // With no length it duplicates a shared mapping, and the duplicate is the caller's.
        let owned = ranges.remove(pages(old, old_length));
        if int(flags) & libc::MREMAP_FIXED == 0 && (old_length == 0 || !owned.is_empty()) {
            ranges.insert(pages(address, length));
        }
        if int(flags) & libc::MREMAP_DONTUNMAP != 0 {
            owned.into_iter().for_each(|range| ranges.insert(range));
        }
    })
}

unsafe extern "C" fn mmap(call: Call, a: Word, b: Word, c: Word, d: Word, e: Word, f: Word) -> Word {
    // SAFETY: these are the image's arguments.
    map(call, [a, b, c, d, e, f], || unsafe { call.forward([a, b, c, d, e, f]) })
}

unsafe extern "C" fn munmap(call: Call, a: Word, b: Word) -> c_int {
    // SAFETY: these are the image's arguments. The cast widens an `int`'s -1.
    int(unmap(call, [a, b, 0, 0, 0, 0], || int(unsafe { call.forward([a, b]) }) as Word))
}

unsafe extern "C" fn mremap(call: Call, a: Word, b: Word, c: Word, d: Word, e: Word) -> Word {
    // SAFETY: these are the image's arguments.
    remap(call, [a, b, c, d, e, 0], || unsafe { call.forward([a, b, c, d, e]) })
}
