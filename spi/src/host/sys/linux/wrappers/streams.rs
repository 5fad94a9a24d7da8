//! The calls that open or close a stream, a directory, a semaphore or a segment.

use std::ffi::{CStr, c_int};

use super::call::{Call, Functions, wrap};
use super::kept::CLOSE_IT;
use crate::host::sys::linux::intercept::imports::{Word, int, pointer};
use crate::host::sys::linux::intercept::side_effects::{LastingCall, SideEffect};
use crate::host::sys::linux::ledger::Ledger;
use crate::host::sys::linux::ledger::descriptors::disown;
use crate::host::sys::linux::ledger::kept::Subject;
use crate::host::sys::linux::ledger::streams::{self, CLOSE_OR_SWEEP_IT, DIRECTORY, FILE, SEGMENT, SEMAPHORE, Stream};
use crate::host::sys::linux::os::thread_state::{errno, keeping_errno, set_errno};

unsafe extern "C-unwind" {
    /// A thread can be cancelled within it, which the `libc` crate's declaration does not allow for.
    fn fflush(stream: *mut libc::FILE) -> c_int;
}

pub(super) fn functions() -> Functions {
    wrap! {
        "opendir" => open::<DIRECTORY, false>,
        "fdopendir" => open::<DIRECTORY, true>,
        "fopen fopen64 _IO_fopen" => open_file,
        "tmpfile tmpfile64 setmntent __setmntent" => open::<FILE, false>,
        "fdopen _IO_fdopen" => open::<FILE, true>,
        "sem_open" => open::<SEMAPHORE, false>,
        "shmat" => attach,
        "freopen freopen64" => reopen,
        "fclose _IO_fclose" => close_file,
        "closedir endmntent __endmntent pclose sem_close shmdt" => close,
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
    unsafe { own::<KIND>(call, call.forward([a, b, c, d]), ADOPTS.then_some(int(a))) }
}

unsafe extern "C-unwind" fn open_file(call: Call, path: Word, mode: Word) -> Word {
    // SAFETY: these are the image's arguments, and so C strings. A parked descriptor is ours to give.
    unsafe {
        let flags = (mode != 0).then(|| open_flags(CStr::from_ptr(pointer(mode)))).flatten();
        let stream = match flags.and_then(|flags| call.reopen_parked(libc::AT_FDCWD, path, flags)) {
            Some(parked) => {
                // `fopen` starts there, and `fdopen` only if it has to set the flag.
                if flags.is_some_and(|flags| flags & (libc::O_APPEND | libc::O_RDWR) == libc::O_APPEND) {
                    libc::lseek(parked, 0, libc::SEEK_END);
                }
                libc::fdopen(call.own_descriptor(parked as Word), pointer(mode)).expose_provenance()
            }
            None => call.forward([path, mode]),
        };
        own::<FILE>(call, stream, None)
    }
}

/// What `fopen` passes to `open`, for a mode that `fdopen` reads alike.
fn open_flags(mode: &CStr) -> Option<c_int> {
    let (first, rest) = mode.to_bytes().split_first()?;
    let flags = match first {
        b'r' => libc::O_RDONLY,
        b'w' => libc::O_WRONLY | libc::O_TRUNC,
        b'a' => libc::O_WRONLY | libc::O_APPEND,
        _ => return None,
    };
    rest.iter().try_fold(flags, |flags, letter| match letter {
        b'+' => Some(flags & !libc::O_ACCMODE | libc::O_RDWR),
        b'e' => Some(flags | libc::O_CLOEXEC),
        b'b' | b't' => Some(flags),
        _ => None,
    })
}

/// Takes what a call returned, and returns it. `adopted` is the descriptor that the call was given.
///
/// # Safety
///
/// Unless the call failed, it has just opened an object of this kind.
unsafe fn own<const KIND: u8>(call: Call, address: Word, adopted: Option<c_int>) -> Word {
    if address == 0 || address == Word::MAX {
        return address;
    }
    call.note_made(|ledger| {
        // A stream over a descriptor of the host's, such as standard output, is not ours to close.
        // Nor is one that another library may have closed and freed unseen.
        let is_kept = ledger.may_lose_objects() || adopted.is_some_and(|given| !ledger.descriptors.is_own(given));
        if is_kept {
            let is_lent = ledger.blocks.is_lending() && !ledger.uses_shared_libraries;
            call.keep(
                Subject::Object(address),
                if is_lent { CLOSE_OR_SWEEP_IT } else { CLOSE_IT },
            );
        }
        // SAFETY: it was just opened as this kind.
        let descriptor = unsafe {
            match KIND {
                DIRECTORY => Some(libc::dirfd(pointer(address))),
                FILE => Some(libc::fileno(pointer(address))),
                _ => None,
            }
        };
        if let Some(descriptor) = descriptor
            && adopted.is_none()
            && !is_kept
        {
            ledger.descriptors.own(descriptor);
        }
        let mut streams = ledger.streams.0.locked();
        let earlier = match streams.get(&address) {
            Some(stream) if KIND == SEMAPHORE => stream.opened,
            _ => 0,
        };
        streams.insert(
            address,
            Stream {
                kind: KIND,
                descriptor,
                opened: earlier + 1,
                is_lendable: !is_kept && !ledger.blocks.is_constructing(),
            },
        );
    });
    address
}

unsafe extern "C-unwind" fn attach(call: Call, segment: Word, address: Word, flags: Word) -> Word {
    // Over another mapping, the same pages would have two owners.
    if int(flags) & libc::SHM_REMAP != 0 {
        call.record_lasting(&LastingCall("shmat(SHM_REMAP)", SideEffect::Unseen));
    }
    // SAFETY: these are the image's arguments.
    unsafe { open::<SEGMENT, false>(call, segment, address, flags, 0) }
}

unsafe extern "C-unwind" fn reopen(call: Call, path: Word, mode: Word, stream: Word) -> Word {
    // SAFETY: it is the image's argument, and so an open stream.
    call.release_locks(keeping_errno(|| unsafe { libc::fileno(pointer(stream)) }));
    let is_kept = call.note(|ledger| ledger.kept.has(Subject::Object(stream))) == Some(true);
    if !is_kept && call.note(|ledger| forget(ledger, stream)) == Some(true) {
        // SAFETY: these are the image's arguments, and the result is a `FILE`.
        return unsafe { open::<FILE, false>(call, path, mode, stream, 0) };
    }
    if !is_kept {
        call.record_lasting(&LastingCall("freopen", SideEffect::Process));
    }
    // SAFETY: these are the image's arguments.
    unsafe { call.forward([path, mode, stream]) }
}

/// glibc would close the descriptor where no wrapper sees it, and free the buffer as it is.
unsafe extern "C-unwind" fn close_file(call: Call, stream: Word) -> c_int {
    let listed = |ledger: &Ledger| ledger.streams.0.locked().get(&stream)?.descriptor;
    // SAFETY: it is the image's argument, and a `FILE` of its own if it is listed.
    unsafe {
        let Some(descriptor) = call.note(listed).flatten() else {
            return close(call, stream);
        };
        let flushed = if streams::has_output(pointer(stream)) {
            fflush(pointer(stream))
        } else {
            0
        };
        let error = errno();
        streams::wipe_buffer(pointer(stream));
        let closed = if call.is_lock_at_stake(descriptor) && streams::disconnect_file(pointer(stream), descriptor) {
            let closed = call.note(|ledger| {
                ledger.streams.0.locked().remove(&stream);
                ledger.close_locked(descriptor)
            });
            keeping_errno(|| close(call, stream));
            super::locks::status(closed.unwrap_or(Ok(())))
        } else {
            close(call, stream)
        };
        if flushed != 0 {
            set_errno(error);
        }
        flushed | closed
    }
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
    let Some((_, stream)) = closed else {
        return false;
    };
    if let Some(descriptor) = stream.descriptor {
        disown(descriptor);
    }
    true
}
