//! The calls of `malloc` and its kind.

use std::ffi::c_int;

use super::call::{Call, Functions, wrap};
use crate::host::sys::linux::arch::page_size;
use crate::host::sys::linux::intercept::imports::{Word, int, pointer};
use crate::host::sys::linux::os::wiping::wipe;

/// From this size on `malloc` gives a block a mapping of its own, which moves without leaving a copy.
const ALWAYS_MAPPED: usize = 32 << 20;

pub(super) fn functions() -> Functions {
    wrap! {
        "malloc calloc aligned_alloc memalign valloc pvalloc strdup __strdup strndup __strndup wcsdup
         __libc_malloc __libc_calloc __libc_memalign __libc_valloc __libc_pvalloc" => allocate,
        "posix_memalign" => allocate_into,
        "realloc __libc_realloc" => resize::<false>,
        "reallocarray" => resize::<true>,
        "getline getdelim __getdelim" => read_line,
        "free __libc_free cfree free_sized@43 free_aligned_sized@43" => free,
    }
}

impl Call {
    /// # Safety
    ///
    /// `block` is null or a live block.
    pub(super) unsafe fn own_block(self, block: Word) -> Word {
        // SAFETY: the caller's promise.
        self.note_made(|ledger| unsafe { ledger.blocks.own(block) });
        block
    }

    /// Comes before the call that frees it, since another thread may get the address at once.
    pub(super) fn disown_block(self, block: Word) {
        self.note(|ledger| ledger.blocks.disown(block));
    }

    /// Disowns it too.
    ///
    /// # Safety
    ///
    /// `block` is null, or a live block that is about to be freed.
    unsafe fn wipe_block(self, block: Word) {
        // SAFETY: the caller's promise.
        self.note(|ledger| unsafe {
            let size = ledger
                .blocks
                .disown(block)
                .unwrap_or_else(|| libc::malloc_usable_size(pointer(block)));
            if size < page_size() || !ledger.has_altered(block..block + size) {
                wipe(block..block + size);
            }
        });
    }
}

unsafe extern "C" fn allocate(call: Call, a: Word, b: Word) -> Word {
    // SAFETY: these are the image's arguments, and the result is a block or null.
    unsafe { call.own_block(call.forward([a, b])) }
}

unsafe extern "C" fn allocate_into(call: Call, place: Word, align: Word, size: Word) -> c_int {
    // SAFETY: these are the image's arguments, and on success `place` holds a block.
    unsafe {
        let error = int(call.forward([place, align, size]));
        if error == 0 {
            call.own_block(pointer::<Word>(place).read());
        }
        error
    }
}

/// `realloc` would leave the old bytes behind, so a block is moved here.
unsafe extern "C" fn resize<const IS_ARRAY: bool>(call: Call, block: Word, size: Word, count: Word) -> Word {
    let wanted = if IS_ARRAY { size.saturating_mul(count) } else { size };
    // SAFETY: these are the image's arguments, so `block` is null or live. A failure leaves it as it is.
    unsafe {
        let room = libc::malloc_usable_size(pointer(block));
        if block == 0 || room.min(wanted) >= ALWAYS_MAPPED {
            call.disown_block(block);
            let moved = call.forward([block, size, count]);
            call.own_block(if moved == 0 { block } else { moved });
            return moved;
        }
        if wanted == 0 {
            call.wipe_block(block);
            return call.own_block(call.forward([block, size, count]));
        }
        if (room / 2..=room).contains(&wanted) {
            return call.own_block(block);
        }
        // A block that grows byte by byte is not copied each time.
        let ample = if wanted > room {
            wanted.max(room + room / 4)
        } else {
            wanted
        };
        let moved = libc::malloc(ample);
        if !moved.is_null() {
            moved.copy_from_nonoverlapping(pointer(block), room.min(wanted));
            call.wipe_block(block);
            libc::free(pointer(block));
        }
        call.own_block(moved.expose_provenance())
    }
}

unsafe extern "C-unwind" fn read_line(call: Call, line: Word, b: Word, c: Word, d: Word) -> Word {
    // SAFETY: these are the image's arguments, and `line` holds a block or null before and after.
    unsafe {
        let buffer = || pointer::<Word>(line).as_ref().copied().unwrap_or(0);
        call.disown_block(buffer());
        let length = call.forward([line, b, c, d]);
        // After a failure it could be anything that the image passed.
        if length.cast_signed() >= 0 {
            call.own_block(buffer());
        }
        length
    }
}

unsafe extern "C" fn free(call: Call, block: Word, b: Word, c: Word) {
    // SAFETY: these are the image's arguments.
    unsafe {
        call.wipe_block(block);
        call.forward([block, b, c]);
    }
}
