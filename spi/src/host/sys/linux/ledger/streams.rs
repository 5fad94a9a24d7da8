//! Objects that hold a descriptor or a mapping inside glibc, and need their own function to close.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::Mutex;

use super::descriptors::{Descriptors, disown};
use super::pins::Effect;
use super::{Call, Functions, Word, int, pointer, wrap};
use crate::host::sync::Lock;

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

const DIRECTORY: u8 = 0;
const FILE: u8 = 1;
const SEMAPHORE: u8 = 2;
const SEGMENT: u8 = 3;

/// By address. A named semaphore has the same one each time that it is opened.
#[derive(Default)]
pub(super) struct Streams(Mutex<BTreeMap<Word, Stream>>);

struct Stream {
    kind: u8,
    descriptor: Option<c_int>,
    opened: usize,
}

impl Streams {
    /// Returns how many descriptors that closed.
    ///
    /// # Safety
    ///
    /// The image is gone.
    pub unsafe fn sweep(&self, descriptors: &Descriptors) -> u64 {
        let mut closed = 0;
        for (address, Stream { kind, descriptor, opened }) in std::mem::take(&mut *self.0.locked()) {
            // If its descriptor was closed behind its back, closing it would close someone else's.
            if descriptor.is_some_and(|descriptor| !descriptors.reclaim(descriptor)) {
                continue;
            }
            closed += u64::from(descriptor.is_some());
            for _ in 0..opened {
                // SAFETY: the image opened it this often as this kind, and will not use it.
                unsafe {
                    match kind {
                        DIRECTORY => libc::closedir(pointer(address)),
                        FILE => libc::fclose(pointer(address)),
                        SEMAPHORE => libc::sem_close(pointer(address)),
                        _ => libc::shmdt(pointer(address)),
                    }
                };
            }
        }
        closed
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
    let Some(ledger) = call.books().filter(|_| address != 0 && address != Word::MAX) else { return address };
    // A stream over a descriptor of the host's, such as standard output, is not ours to close.
    // Nor is one that another library may have closed and freed unseen.
    if ledger.has_company || (ADOPTS && !ledger.descriptors.is_listed(int(a))) {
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
    if call.books().is_some() && streams.locked().remove(&stream).is_some() {
        // SAFETY: these are the image's arguments, and the result is a `FILE`.
        return unsafe { open::<FILE, false>(call, path, mode, stream, 0) };
    }
    if !call.books().is_some_and(|ledger| ledger.kept.has(stream)) {
        call.keep_for_good(Effect::Process);
    }
    // SAFETY: these are the image's arguments.
    unsafe { call.forward([path, mode, stream]) }
}

unsafe extern "C-unwind" fn close(call: Call, address: Word) -> c_int {
    if let Some(ledger) = call.books() {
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
