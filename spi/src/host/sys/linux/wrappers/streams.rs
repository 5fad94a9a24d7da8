//! The calls that open or close a stream, a directory, a semaphore or a segment.

use std::ffi::c_int;

use super::call::{Call, Functions, wrap};
use crate::host::base::sync::Lock;
use crate::host::sys::linux::effect::Effect;
use crate::host::sys::linux::imports::{Word, int, pointer};
use crate::host::sys::linux::ledger::descriptors::disown;
use crate::host::sys::linux::ledger::streams::{DIRECTORY, FILE, SEGMENT, SEMAPHORE, Stream};

pub(super) fn functions() -> Functions {
    wrap! {
        "opendir" => open::<DIRECTORY, false>,
        "fdopendir" => open::<DIRECTORY, true>,
        "fopen fopen64 tmpfile tmpfile64 setmntent __setmntent" => open::<FILE, false>,
        "fdopen" => open::<FILE, true>,
        "sem_open" => open::<SEMAPHORE, false>,
        "shmat" => open::<SEGMENT, false>,
        "freopen freopen64" => reopen,
        "closedir fclose endmntent __endmntent pclose sem_close shmdt" => close,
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
    let Some(ledger) = call.lockable_ledger().filter(|_| address != 0 && address != Word::MAX) else { return address };
    // A stream over a descriptor of the host's, such as standard output, is not ours to close.
    // Nor is one that another library may have closed and freed unseen.
    if ledger.uses_other_libraries || (ADOPTS && !ledger.descriptors.is_listed(int(a))) {
        call.keep(address, Effect::Until("close it"));
        return address;
    }
    // SAFETY: it was just opened as this kind.
    let descriptor = unsafe {
        match KIND {
            DIRECTORY => Some(libc::dirfd(pointer(address))),
            FILE => Some(libc::fileno(pointer(address))),
            _ => None,
        }
    };
    let mut streams = ledger.streams.0.locked();
    let earlier = streams.get(&address).filter(|_| KIND == SEMAPHORE).map_or(0, |stream| stream.opened);
    let descriptor = descriptor.map(|descriptor| ledger.descriptors.own(descriptor));
    streams.insert(address, Stream { kind: KIND, descriptor, opened: earlier + 1 });
    address
}

unsafe extern "C-unwind" fn reopen(call: Call, path: Word, mode: Word, stream: Word) -> Word {
    let streams = &call.ledger().streams.0;
    if call.lockable_ledger().is_some() && streams.locked().remove(&stream).is_some() {
        // SAFETY: these are the image's arguments, and the result is a `FILE`.
        return unsafe { open::<FILE, false>(call, path, mode, stream, 0) };
    }
    if !call.lockable_ledger().is_some_and(|ledger| ledger.kept.has(stream)) {
        call.keep_for_good(Effect::Process);
    }
    // SAFETY: these are the image's arguments.
    unsafe { call.forward([path, mode, stream]) }
}

unsafe extern "C-unwind" fn close(call: Call, address: Word) -> c_int {
    if let Some(ledger) = call.lockable_ledger() {
        let last = |_: &Word, stream: &mut Stream| {
            stream.opened -= 1;
            stream.opened == 0
        };
        let closed = ledger.streams.0.locked().extract_if(address..=address, last).next();
        closed.and_then(|(_, stream)| stream.descriptor).into_iter().for_each(disown);
        ledger.kept.forget(address);
    }
    // SAFETY: it is the image's argument.
    int(unsafe { call.forward([address]) })
}
