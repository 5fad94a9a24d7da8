//! The calls that open, pass or close a descriptor.

use std::ffi::{CStr, c_int};
use std::os::fd::AsRawFd;

use super::call::{Call, Functions, wrap};
use crate::host::sys::linux::intercept::imports::{Word, int, pointer};
use crate::host::sys::linux::intercept::side_effects::{LastingCall, SideEffect};
use crate::host::sys::linux::ledger::descriptors::{F_GETSIG, disown};
use crate::host::sys::linux::ledger::{Ledger, locks};
use crate::host::sys::linux::os::thread_state::{keeping_errno, set_errno, uncancelled};

const F_SETOWN_EX: c_int = 15;

pub(super) fn functions() -> Functions {
    wrap! {
        "open open64" => open_path,
        "__open __open64 __open_2 __open64_2" => open_here,
        "openat openat64 __openat_2 __openat64_2" => open_at,
        "openat2@43 creat creat64
         open_by_handle_at open_tree@36 fsopen@36 fsmount@36 fspick@36 shm_open memfd_create mq_open __mq_open_2
         mkstemp mkstemp64 mkstemps mkstemps64 mkostemp mkostemp64 mkostemps mkostemps64 posix_openpt getpt
         socket accept accept4 rresvport rresvport_af epoll_create epoll_create1 eventfd timerfd_create
         inotify_init inotify_init1 fanotify_init pidfd_getfd@36" => open,
        "signalfd" => signalfd,
        "pipe __pipe pipe2" => pipe,
        "socketpair" => socketpair,
        "openpty" => openpty,
        "dup" => dup,
        "dup2 __dup2 dup3" => dup2,
        "fcntl __fcntl fcntl64" => fcntl,
        "recvmsg" => recvmsg,
        "recvmmsg" => recvmmsg,
        "close __close" => close::<true>,
        "mq_close" => close::<false>,
    }
}

/// Each takes what a call returned, and returns it.
impl Call {
    pub(super) fn own_descriptor(self, result: Word) -> c_int {
        self.note_made(|ledger| ledger.descriptors.own(int(result)));
        int(result)
    }

    pub(super) fn own_duplicate(self, result: Word, original: Word) -> c_int {
        self.note_made(|ledger| ledger.descriptors.own_duplicate(int(result), int(original)));
        int(result)
    }

    /// # Safety
    ///
    /// If `result` is zero, the call wrote `count` descriptors at `place`.
    pub(super) unsafe fn own_written(self, result: Word, place: Word, count: usize) -> c_int {
        if int(result) == 0 {
            // SAFETY: the caller's promise.
            self.note_made(|ledger| unsafe { ledger.descriptors.own_written(place, count) });
        }
        int(result)
    }
}

unsafe extern "C-unwind" fn open(call: Call, a: Word, b: Word, c: Word, d: Word) -> c_int {
    // SAFETY: these are the image's arguments.
    call.own_descriptor(unsafe { call.forward([a, b, c, d]) })
}

unsafe extern "C-unwind" fn open_here(call: Call, path: Word, flags: Word, mode: Word) -> c_int {
    // SAFETY: these are the image's arguments.
    call.own_descriptor(unsafe { open_or_reopen(call, libc::AT_FDCWD, path, flags, [path, flags, mode, 0]) })
}

unsafe extern "C-unwind" fn open_at(call: Call, folder: Word, path: Word, flags: Word, mode: Word) -> c_int {
    // SAFETY: these are the image's arguments.
    call.own_descriptor(unsafe { open_or_reopen(call, int(folder), path, flags, [folder, path, flags, mode]) })
}

/// # Safety
///
/// The call's own `arguments` say what the others do.
unsafe fn open_or_reopen(call: Call, folder: c_int, path: Word, flags: Word, arguments: [Word; 4]) -> Word {
    // SAFETY: the caller's promise.
    unsafe {
        call.reopen_parked(folder, path, int(flags))
            .map_or_else(|| call.forward(arguments), |parked| parked as Word)
    }
}

/// An image opens its own file to print a backtrace. It gets the version that it was loaded from, or none.
unsafe extern "C-unwind" fn open_path(call: Call, path: Word, flags: Word, mode: Word) -> c_int {
    // SAFETY: these are the image's arguments, and a path that opened is a C string.
    unsafe {
        let opened = int(open_or_reopen(
            call,
            libc::AT_FDCWD,
            path,
            flags,
            [path, flags, mode, 0],
        ));
        let is_reading = opened >= 0 && int(flags) & (libc::O_ACCMODE | libc::O_PATH) == libc::O_RDONLY;
        let replace = |ledger: &Ledger| {
            let is_own = is_reading && ledger.source.is_file_name(CStr::from_ptr(pointer(path)));
            let put_in_place =
                |whole: &std::fs::File| libc::dup3(whole.as_raw_fd(), opened, int(flags) & libc::O_CLOEXEC) >= 0;
            !is_own || uncancelled(|| ledger.source.snapshot().as_deref().is_some_and(put_in_place))
        };
        if call.note(replace) == Some(false) {
            uncancelled(|| libc::close(opened));
            set_errno(libc::ESTALE);
            return -1;
        }
        call.own_descriptor(opened as Word)
    }
}

unsafe extern "C" fn signalfd(call: Call, existing: Word, b: Word, c: Word) -> c_int {
    // SAFETY: these are the image's arguments.
    let result = unsafe { call.forward([existing, b, c]) };
    if int(existing) == -1 {
        call.own_descriptor(result)
    } else {
        int(result)
    }
}

unsafe extern "C" fn pipe(call: Call, pair: Word, flags: Word) -> c_int {
    // SAFETY: these are the image's arguments, and the call writes two descriptors.
    unsafe { call.own_written(call.forward([pair, flags]), pair, 2) }
}

unsafe extern "C" fn socketpair(call: Call, a: Word, b: Word, c: Word, pair: Word) -> c_int {
    // SAFETY: these are the image's arguments, and the call writes two descriptors.
    unsafe { call.own_written(call.forward([a, b, c, pair]), pair, 2) }
}

unsafe extern "C-unwind" fn openpty(call: Call, first: Word, second: Word, c: Word, d: Word, e: Word) -> c_int {
    // SAFETY: these are the image's arguments, and the call writes a descriptor to each place.
    unsafe {
        let result = call.forward([first, second, c, d, e]);
        call.own_written(result, first, 1);
        call.own_written(result, second, 1)
    }
}

unsafe extern "C" fn dup(call: Call, original: Word) -> c_int {
    // SAFETY: it is the image's argument.
    duplicate(call, original, 0, false, || unsafe { call.forward([original]) })
}

/// `make` calls the real function, unless a parked descriptor can stand for the one that it would make.
pub(super) fn duplicate(
    call: Call,
    original: Word,
    lowest: c_int,
    closes_on_exec: bool,
    make: impl FnOnce() -> Word,
) -> c_int {
    let parked = keeping_errno(|| locks::duplicate(int(original), lowest, closes_on_exec));
    call.own_duplicate(parked.map_or_else(make, |parked| parked as Word), original)
}

unsafe extern "C" fn dup2(call: Call, from: Word, to: Word, flags: Word) -> c_int {
    // SAFETY: these are the image's arguments.
    duplicate_onto(call, from, to, || unsafe { call.forward([from, to, flags]) })
}

pub(super) fn duplicate_onto(call: Call, from: Word, to: Word, make: impl FnOnce() -> Word) -> c_int {
    // SAFETY: this only reads flags.
    let is_open = || unsafe { libc::fcntl(int(to), libc::F_GETFD) } != -1;
    let is_hosts = call.note(|ledger| is_open() && !ledger.descriptors.is_listed(int(to))) == Some(true);
    // SAFETY: as above.
    if int(from) != int(to) && keeping_errno(|| unsafe { libc::fcntl(int(from), libc::F_GETFD) }) != -1 {
        call.release_locks(int(to));
    }
    match make() {
        result if int(result) == -1 || int(from) == int(to) => int(result),
        result if is_hosts => {
            // It has redirected something such as standard output.
            call.record_lasting(&LastingCall("dup2", SideEffect::Process));
            int(result)
        }
        result => call.own_duplicate(result, from),
    }
}

unsafe extern "C-unwind" fn fcntl(call: Call, descriptor: Word, command: Word, argument: Word) -> c_int {
    // SAFETY: these are the image's arguments.
    unsafe {
        control(call, [descriptor, command, argument], |argument| {
            call.forward([descriptor, command, argument])
        })
    }
}

/// `make` calls the real function with another last argument.
///
/// # Safety
///
/// These are the arguments of a call of `fcntl`.
pub(super) unsafe fn control(
    call: Call,
    [descriptor, command, argument]: [Word; 3],
    make: impl Fn(Word) -> Word,
) -> c_int {
    // SAFETY: the caller's promise.
    if let Some(result) = unsafe { super::locks::control(call, descriptor, command, argument) } {
        return result;
    }
    if let libc::F_DUPFD | libc::F_DUPFD_CLOEXEC = int(command) {
        return duplicate(
            call,
            descriptor,
            int(argument),
            int(command) == libc::F_DUPFD_CLOEXEC,
            || make(argument),
        );
    }
    let result = make(if int(command) == libc::F_SETOWN {
        call.kernels_id(argument)
    } else {
        argument
    });
    let is_listed = || call.note(|ledger| ledger.descriptors.is_listed(int(descriptor))) == Some(true);
    match int(command) {
        // That is the ledger's tag.
        F_GETSIG if int(result) == libc::SIGIO && is_listed() => return 0,
        // These have the kernel send signals, whose handler goes before the descriptor does.
        libc::F_SETOWN | F_SETOWN_EX | libc::F_SETLEASE | libc::F_NOTIFY if int(result) != -1 => {
            call.record_lasting(&LastingCall("fcntl(F_SETOWN or its like)", SideEffect::Signals));
        }
        _ => {}
    }
    int(result)
}

unsafe extern "C-unwind" fn recvmsg(call: Call, socket: Word, message: Word, flags: Word) -> isize {
    // SAFETY: these are the image's arguments, and the message is read only if it was filled in.
    unsafe {
        let length = call.forward([socket, message, flags]).cast_signed();
        if length >= 0 {
            call.note_made(|ledger| ledger.descriptors.own_received(pointer(message)));
        }
        length
    }
}

unsafe extern "C-unwind" fn recvmmsg(call: Call, socket: Word, messages: Word, c: Word, d: Word, e: Word) -> c_int {
    // SAFETY: these are the image's arguments, and only messages that were filled in are read.
    unsafe {
        let count = int(call.forward([socket, messages, c, d, e]));
        for index in 0..count.max(0) as usize {
            let message = &raw const (*pointer::<libc::mmsghdr>(messages).add(index)).msg_hdr;
            call.note_made(|ledger| ledger.descriptors.own_received(message));
        }
        count
    }
}

unsafe extern "C-unwind" fn close<const IS_CANCELLABLE: bool>(call: Call, descriptor: Word) -> c_int {
    unsafe extern "C-unwind" {
        fn pthread_testcancel();
    }
    // SAFETY: it is the image's argument, and this frame has nothing to drop.
    unsafe {
        // A cancelled `close` leaves it open, so it has to stay listed.
        if IS_CANCELLABLE {
            pthread_testcancel();
        }
        give_up(call, int(descriptor), || int(call.forward([descriptor])))
    }
}

/// `close` calls the real function.
///
/// # Safety
///
/// The image has asked for the descriptor to be closed.
pub(super) unsafe fn give_up(call: Call, descriptor: c_int, close: impl FnOnce() -> c_int) -> c_int {
    if call.is_lock_at_stake(descriptor) {
        // SAFETY: the caller's promise.
        return super::locks::status(
            call.note(|ledger| unsafe { ledger.close_locked(descriptor) })
                .unwrap_or(Ok(())),
        );
    }
    // Before the call, since the number is free for another thread as soon as it returns.
    keeping_errno(|| disown(descriptor));
    close()
}
