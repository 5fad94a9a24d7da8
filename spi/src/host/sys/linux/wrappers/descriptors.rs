//! The calls that open, pass or close a descriptor.

use std::ffi::c_int;

use super::call::{Call, Functions, wrap};
use crate::host::sys::linux::effect::Effect;
use crate::host::sys::linux::imports::{Word, int, pointer};
use crate::host::sys::linux::ledger::descriptors::disown;

const F_SETOWN_EX: c_int = 15;

pub(super) fn functions() -> Functions {
    wrap! {
        "open open64 __open __open64 __open_2 __open64_2 openat openat64 __openat_2 __openat64_2 creat creat64
         open_by_handle_at open_tree fsopen fsmount fspick shm_open memfd_create mq_open __mq_open_2
         mkstemp mkstemp64 mkstemps mkstemps64 mkostemp mkostemp64 mkostemps mkostemps64 posix_openpt getpt
         socket accept accept4 rresvport rresvport_af dup epoll_create epoll_create1 eventfd timerfd_create
         inotify_init inotify_init1 fanotify_init pidfd_open pidfd_getfd" => open,
        "signalfd" => signalfd,
        "pipe __pipe pipe2" => pipe,
        "socketpair" => socketpair,
        "openpty" => openpty,
        "pidfd_spawn pidfd_spawnp" => spawn,
        "dup2 __dup2 dup3" => dup2,
        "fcntl __fcntl fcntl64" => fcntl,
        "recvmsg" => recvmsg,
        "recvmmsg" => recvmmsg,
        "close __close mq_close" => close,
    }
}

unsafe extern "C-unwind" fn open(call: Call, a: Word, b: Word, c: Word, d: Word) -> c_int {
    // SAFETY: these are the image's arguments.
    call.ledger().descriptors.own(int(unsafe { call.forward([a, b, c, d]) }))
}

unsafe extern "C" fn signalfd(call: Call, existing: Word, b: Word, c: Word) -> c_int {
    // SAFETY: these are the image's arguments.
    let descriptor = int(unsafe { call.forward([existing, b, c]) });
    if int(existing) == -1 { call.ledger().descriptors.own(descriptor) } else { descriptor }
}

unsafe extern "C" fn pipe(call: Call, pair: Word, flags: Word) -> c_int {
    // SAFETY: these are the image's arguments, and the call writes two descriptors.
    unsafe { call.ledger().descriptors.own_written(call.forward([pair, flags]), pair, 2) }
}

unsafe extern "C" fn socketpair(call: Call, a: Word, b: Word, c: Word, pair: Word) -> c_int {
    // SAFETY: these are the image's arguments, and the call writes two descriptors.
    unsafe { call.ledger().descriptors.own_written(call.forward([a, b, c, pair]), pair, 2) }
}

unsafe extern "C-unwind" fn openpty(call: Call, first: Word, second: Word, c: Word, d: Word, e: Word) -> c_int {
    let descriptors = &call.ledger().descriptors;
    // SAFETY: these are the image's arguments, and the call writes a descriptor to each place.
    unsafe {
        let result = call.forward([first, second, c, d, e]);
        descriptors.own_written(result, first, 1);
        descriptors.own_written(result, second, 1)
    }
}

unsafe extern "C" fn spawn(call: Call, process: Word, b: Word, c: Word, d: Word, e: Word, f: Word) -> c_int {
    // SAFETY: these are the image's arguments, and the call writes one descriptor unless told not to.
    unsafe {
        call.ledger().descriptors.own_written(
            call.forward([process, b, c, d, e, f]),
            process,
            usize::from(process != 0),
        )
    }
}

unsafe extern "C" fn dup2(call: Call, from: Word, to: Word, flags: Word) -> c_int {
    let descriptors = &call.ledger().descriptors;
    // SAFETY: the first only reads flags, and the second has the image's arguments.
    let (was_open, result) =
        unsafe { (libc::fcntl(int(to), libc::F_GETFD) != -1, int(call.forward([from, to, flags]))) };
    if result == -1 || int(from) == int(to) {
        return result;
    }
    if !was_open || descriptors.is_listed(result) {
        return descriptors.own(result);
    }
    // It has redirected something of the host's, such as standard output.
    call.keep_for_good(Effect::Process);
    result
}

unsafe extern "C-unwind" fn fcntl(call: Call, descriptor: Word, command: Word, argument: Word) -> c_int {
    // SAFETY: these are the image's arguments.
    let result = int(unsafe { call.forward([descriptor, command, argument]) });
    match int(command) {
        libc::F_DUPFD | libc::F_DUPFD_CLOEXEC => call.ledger().descriptors.own(result),
        // These have the kernel send signals, whose handler goes before the descriptor does.
        libc::F_SETOWN | F_SETOWN_EX | libc::F_SETLEASE | libc::F_NOTIFY if result != -1 => {
            call.keep_for_good_as("fcntl(F_SETOWN or its like)", Effect::Process);
            result
        }
        _ => result,
    }
}

unsafe extern "C-unwind" fn recvmsg(call: Call, socket: Word, message: Word, flags: Word) -> isize {
    // SAFETY: these are the image's arguments, and the message is read only if it was filled in.
    unsafe {
        let length = call.forward([socket, message, flags]).cast_signed();
        if length >= 0 {
            call.ledger().descriptors.own_received(pointer(message));
        }
        length
    }
}

unsafe extern "C-unwind" fn recvmmsg(call: Call, socket: Word, messages: Word, c: Word, d: Word, e: Word) -> c_int {
    // SAFETY: these are the image's arguments, and only messages that were filled in are read.
    unsafe {
        let count = int(call.forward([socket, messages, c, d, e]));
        for index in 0..count.max(0) as usize {
            call.ledger().descriptors.own_received(&raw const (*pointer::<libc::mmsghdr>(messages).add(index)).msg_hdr);
        }
        count
    }
}

unsafe extern "C-unwind" fn close(call: Call, descriptor: Word) -> c_int {
    // Before the call, since the number is free for another thread as soon as it returns.
    disown(int(descriptor));
    // SAFETY: it is the image's argument.
    int(unsafe { call.forward([descriptor]) })
}
