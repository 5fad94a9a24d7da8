//! The calls that open or close a stream, a directory, a semaphore or a segment.

use std::ffi::c_int;

use super::call::{Call, Functions, wrap};
use super::kept::CLOSE_IT;
use crate::host::sys::linux::imports::{Word, int, pointer};
use crate::host::sys::linux::ledger::Ledger;
use crate::host::sys::linux::ledger::descriptors::disown;
use crate::host::sys::linux::ledger::kept::Subject;
use crate::host::sys::linux::ledger::streams::{DIRECTORY, FILE, SEGMENT, SEMAPHORE, Stream};
use crate::host::sys::linux::residue::{Mark, Residue};

pub(super) fn functions() -> Functions {
    wrap! {
        "opendir" => open::<DIRECTORY, false>,
        "fdopendir" => open::<DIRECTORY, true>,
        "fopen fopen64 _IO_fopen tmpfile tmpfile64 setmntent __setmntent" => open::<FILE, false>,
        "fdopen _IO_fdopen" => open::<FILE, true>,
        "sem_open" => open::<SEMAPHORE, false>,
        "shmat" => attach,
        "freopen freopen64" => reopen,
        "closedir fclose _IO_fclose endmntent __endmntent pclose sem_close shmdt" => close,
    }
}

unsafe extern "C-unwind" fn open<const KIND: u8, const ADOPTS: bool>(
    call: Call,
    a: Word,
    b: Word,
    c: Word,
    d: Word,
) -> Word {
    // SAFETY: these are the image's arguments.
    let address = unsafe { call.forward([a, b, c, d]) };
    if address == 0 || address == Word::MAX {
        return address;
    }
    call.note_made(|ledger| {
        // A stream over a descriptor of the host's, such as standard output, is not ours to close.
        // Nor is one that another library may have closed and freed unseen.
        let is_kept = ledger.uses_shared_libraries || (ADOPTS && !ledger.descriptors.is_own(int(a)));
        if is_kept {
            call.keep(Subject::Object(address), CLOSE_IT);
        }
        // SAFETY: it was just opened as this kind.
        let descriptor = unsafe {
            match KIND {
                DIRECTORY => Some(libc::dirfd(pointer(address))),
                FILE => Some(libc::fileno(pointer(address))),
                _ => None,
            }
        };
        descriptor
            .filter(|_| !ADOPTS && !is_kept)
            .into_iter()
            .for_each(|descriptor| ledger.descriptors.own(descriptor));
        let mut streams = ledger.streams.0.locked();
        let earlier = streams.get(&address).filter(|_| KIND == SEMAPHORE).map_or(0, |stream| stream.opened);
        streams.insert(address, Stream { kind: KIND, descriptor, opened: earlier + 1 });
    });
    address
}

unsafe extern "C-unwind" fn attach(call: Call, segment: Word, address: Word, flags: Word) -> Word {
    // Over another mapping, the same pages would have two owners.
    if int(flags) & libc::SHM_REMAP != 0 {
        call.mark(&Mark("shmat(SHM_REMAP)", Residue::Unseen));
    }
    // SAFETY: these are the image's arguments.
    unsafe { open::<SEGMENT, false>(call, segment, address, flags, 0) }
}

unsafe extern "C-unwind" fn reopen(call: Call, path: Word, mode: Word, stream: Word) -> Word {
    let is_kept = call.note(|ledger| ledger.kept.has(Subject::Object(stream))) == Some(true);
    if !is_kept && call.note(|ledger| forget(ledger, stream)) == Some(true) {
        // SAFETY: these are the image's arguments, and the result is a `FILE`.
        return unsafe { open::<FILE, false>(call, path, mode, stream, 0) };
    }
    if !is_kept {
        call.mark(&Mark("freopen", Residue::Process));
    }
    // SAFETY: these are the image's arguments.
    unsafe { call.forward([path, mode, stream]) }
}

unsafe extern "C-unwind" fn close(call: Call, address: Word) -> c_int {
    call.note(|ledger| forget(ledger, address));
    call.undo(Subject::Object(address));
    // SAFETY: it is the image's argument.
    int(unsafe { call.forward([address]) })
}

/// Notes that an object is about to be closed once, and returns whether that takes it off the list.
fn forget(ledger: &Ledger, address: Word) -> bool {
    let last = |_: &Word, stream: &mut Stream| {
        stream.opened -= 1;
        stream.opened == 0
    };
    let closed = ledger.streams.0.locked().extract_if(address..=address, last).next();
    closed.inspect(|(_, stream)| stream.descriptor.into_iter().for_each(disown)).is_some()
}
