//! `syscall()`, through which code reaches calls that are newer than its C library.

use libc::*;

use super::call::{Call, Functions, wrap};
use super::{children, descriptors, identity, kept, mappings, signals, waits};
use crate::host::sys::linux::arch::{FORK, newer_system_call};
use crate::host::sys::linux::intercept::imports::{Word, int};
use crate::host::sys::linux::intercept::side_effects::{LastingCall, SideEffect};
use crate::host::sys::linux::os::pages::peek;
use crate::host::sys::linux::os::thread_state::uncancelled;
use crate::host::sys::linux::process::impatience::before_waiting;

/// A flag, in the second word of a ring's parameters.
const REGISTERED_FD_ONLY: Word = 1 << 15;

pub(crate) fn functions() -> Functions {
    wrap! { "syscall" => system_call }
}

#[allow(non_upper_case_globals, clippy::too_many_arguments)]
unsafe extern "C-unwind" fn system_call(
    call: Call,
    number: c_long,
    a: Word,
    b: Word,
    c: Word,
    d: Word,
    e: Word,
    f: Word,
) -> Word {
    let arguments = [a, b, c, d, e, f];
    // SAFETY: these are the image's arguments.
    let make = || unsafe { call.forward([number as Word, a, b, c, d, e, f]) };
    // SAFETY: as above.
    let with_kernels_id = || unsafe { call.forward([number as Word, call.kernels_id(a), b, c, d]) };
    let own = |result| call.own_descriptor(result) as Word;
    // SAFETY: both calls that use this write two descriptors there.
    let own_pair = |pair| unsafe { call.own_written(make(), pair, 2) as Word };
    let recording = |lasting| {
        call.record_lasting(lasting);
        make()
    };
    match newer_system_call(number) {
        _ if number == SYS_openat => {
            // SAFETY: these are the image's arguments.
            own(unsafe { call.reopen_parked(int(a), b, int(c)) }.map_or_else(make, |parked| parked as Word))
        }
        SYS_openat
        | SYS_openat2
        | SYS_open_by_handle_at
        | SYS_open_tree
        | SYS_fsopen
        | SYS_fsmount
        | SYS_fspick
        | SYS_memfd_create
        | SYS_memfd_secret
        | SYS_mq_open
        | SYS_socket
        | SYS_accept
        | SYS_accept4
        | SYS_epoll_create1
        | SYS_eventfd2
        | SYS_timerfd_create
        | SYS_inotify_init1
        | SYS_fanotify_init
        | SYS_pidfd_getfd
        | SYS_perf_event_open
        | SYS_userfaultfd => own(make()),
        SYS_signalfd4 if int(a) == -1 => own(make()),
        SYS_dup => descriptors::duplicate(call, a, 0, false, make) as Word,
        SYS_dup3 => descriptors::duplicate_onto(call, a, b, make) as Word,
        SYS_fcntl => {
            // SAFETY: these are the image's arguments.
            unsafe { descriptors::control(call, [a, b, c], |c| call.forward([number as Word, a, b, c])) as Word }
        }
        SYS_pipe2 => own_pair(a),
        SYS_socketpair => own_pair(d),
        // SAFETY: the image has asked for that.
        SYS_close => (unsafe { descriptors::give_up(call, int(a), || int(make())) }) as Word,
        SYS_futex if [FUTEX_WAIT, FUTEX_WAIT_BITSET].contains(&(int(b) & FUTEX_CMD_MASK)) => {
            before_waiting();
            make()
        }
        SYS_wait4 => {
            // SAFETY: these are the image's arguments.
            let wait_for =
                |id, options| int(unsafe { call.forward([number as Word, id as Word, b, options as Word, d]) });
            waits::wait_by_id(call, int(a), int(c), wait_for) as Word
        }
        // SAFETY: these are the image's arguments.
        SYS_waitid => unsafe {
            let make = |[a, b, c, d]: [Word; 4]| int(call.forward([number as Word, a, b, c, d, e]));
            waits::wait_by_kind(call, a as idtype_t, int(b), c, int(d), make) as Word
        },
        SYS_getpid => identity::own_id(call) as Word,
        SYS_getppid => identity::parents_id(call) as Word,
        SYS_tgkill | SYS_rt_tgsigqueueinfo => with_kernels_id(),
        SYS_pidfd_open => own(with_kernels_id()),
        SYS_mmap => mappings::map(call, arguments, make),
        SYS_munmap => mappings::unmap(call, arguments, make),
        SYS_mremap => mappings::remap(call, arguments, make),
        SYS_mprotect | SYS_pkey_mprotect | SYS_mlock | SYS_mlock2 | SYS_madvise => {
            mappings::note_altered(call, a, b, (number == SYS_madvise).then_some(c));
            make()
        }
        SYS_sigaltstack => signals::set_stack(call, a, make),
        // Such a `clone` shares nothing, and is the only fork that newer processors have.
        _ if FORK == Some(number) || (number == SYS_clone && [a, b] == [SIGCHLD as Word, 0]) => {
            children::without_handlers(call, || int(make())) as Word
        }
        SYS_mseal => recording(&LastingCall("syscall(mseal)", SideEffect::Unseen)),
        // Such a ring has neither a descriptor nor a mapping to show for it.
        SYS_io_uring_setup
            if peek(b, &mut [0; 2])
                .get(1)
                .is_some_and(|flags| flags & REGISTERED_FD_ONLY != 0) =>
        {
            recording(&LastingCall(
                "syscall(io_uring_setup) with IORING_SETUP_REGISTERED_FD_ONLY",
                SideEffect::Unseen,
            ))
        }
        SYS_io_uring_setup | SYS_io_setup => {
            call.note(|ledger| uncancelled(|| ledger.rings.watch(ledger.library_at(call.caller()), true)));
            make()
        }
        SYS_timer_create => recording(&LastingCall("syscall(timer_create)", SideEffect::Unseen)),
        SYS_clone | SYS_clone3 => recording(&LastingCall("syscall(clone)", SideEffect::Thread)),
        SYS_rt_sigaction if b != 0 => recording(&LastingCall("syscall(rt_sigaction)", SideEffect::Callback)),
        SYS_rseq | SYS_set_robust_list | SYS_set_tid_address => {
            recording(&LastingCall("syscall(rseq or its like)", SideEffect::Pointer))
        }
        SYS_seccomp | SYS_landlock_restrict_self | SYS_unshare | SYS_setns => {
            recording(&LastingCall("syscall(seccomp or its like)", SideEffect::Process))
        }
        SYS_prctl if kept::is_process_wide(a) => recording(&LastingCall("syscall(prctl)", SideEffect::Process)),
        _ => make(),
    }
}
