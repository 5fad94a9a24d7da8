//! x86-64, with the System V calling convention.

use libc::c_long;

pub(crate) const PAGE: usize = 4096;

/// The dynamic linker's name, up to its first dot.
pub(crate) const LINKER: &str = "ld-linux-x86-64";

/// The unit of the start times in `/proc`.
pub(crate) const TICKS_PER_SECOND: u64 = 100;

/// The longer thunk has 43 bytes.
pub(crate) const THUNK_SIZE: usize = 48;

/// Jumps to `wrapper`, with two addresses as its first two floating-point arguments.
pub(crate) fn wrapping_thunk(first: usize, second: usize, wrapper: usize) -> Vec<u8> {
    [
        load_r11(first),
        vec![0x66, 0x49, 0x0f, 0x6e, 0xc3], // movq xmm0, r11
        load_r11(second),
        vec![0x66, 0x49, 0x0f, 0x6e, 0xcb], // movq xmm1, r11
        jump(wrapper),
    ]
    .concat()
}

/// Sets the byte at `flag`, and jumps to `real`.
pub(crate) fn pinning_thunk(flag: usize, real: usize) -> Vec<u8> {
    [
        load_r11(flag),
        vec![0x41, 0xc6, 0x03, 0x01], // mov byte [r11], 1
        jump(real),
    ]
    .concat()
}

/// `movabs r11, value`. The calling convention leaves r11 free for this.
fn load_r11(value: usize) -> Vec<u8> {
    [&[0x49, 0xbb][..], &value.to_le_bytes()].concat()
}

/// `movabs r11, target; jmp r11`.
fn jump(target: usize) -> Vec<u8> {
    [load_r11(target), vec![0x41, 0xff, 0xe3]].concat()
}

/// For a system call that newer processors lack, the one that the ledger treats alike.
pub(crate) fn newer_system_call(number: c_long) -> c_long {
    match number {
        libc::SYS_open | libc::SYS_creat => libc::SYS_openat,
        libc::SYS_epoll_create => libc::SYS_epoll_create1,
        libc::SYS_eventfd => libc::SYS_eventfd2,
        libc::SYS_inotify_init => libc::SYS_inotify_init1,
        libc::SYS_signalfd => libc::SYS_signalfd4,
        libc::SYS_pipe => libc::SYS_pipe2,
        _ => number,
    }
}
