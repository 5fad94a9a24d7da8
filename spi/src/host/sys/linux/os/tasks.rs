//! What the kernel says of a thread or a process, whose id may since have gone to another.

use std::sync::atomic::{Ordering::Acquire, fence};

use libc::pid_t;

use super::thread_state::{errno, uncancelled};

/// The unit of the start times in `/proc`.
pub(crate) const TICKS_PER_SECOND: u64 = 100;

/// Now, in that unit.
pub(crate) fn ticks() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is writable. Not rustix's, which may open a file or panic, inside a wrapper.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut now) };
    now.tv_sec as u64 * TICKS_PER_SECOND + now.tv_nsec as u64 * TICKS_PER_SECOND / 1_000_000_000
}

pub(crate) fn this_process() -> pid_t {
    std::process::id().cast_signed()
}

pub(crate) fn this_thread() -> pid_t {
    rustix::thread::gettid().as_raw_pid()
}

/// Whether this process has no thread with that id. If so, the caller sees all that it wrote.
pub(crate) fn has_ended(thread: pid_t) -> bool {
    // SAFETY: signal 0 only asks. glibc has a function for it from 2.30 on.
    let is_refused = unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), thread, 0) } != 0;
    let has_ended = is_refused && (errno() == libc::ESRCH || is_unlisted(thread));
    // The kernel looked without a lock, and a system call is no barrier.
    fence(Acquire);
    has_ended
}

/// For when a filter on system calls has refused the question.
fn is_unlisted(thread: pid_t) -> bool {
    let exists = |path: &str| std::fs::exists(path).ok();
    exists(&format!("/proc/self/task/{thread}")) == Some(false) && exists("/proc/self/task") == Some(true)
}

pub(crate) fn all_threads() -> Option<Vec<pid_t>> {
    let entries = uncancelled(|| std::fs::read_dir("/proc/self/task")?.collect::<Result<Vec<_>, _>>()).ok()?;
    Some(
        entries
            .iter()
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
            .collect(),
    )
}

/// Whether the task with this `stat` file is younger than `since`, if the file can be read.
pub(crate) fn started_after(stat: &str, since: u64) -> Option<bool> {
    let started: u64 = read(stat)?
        .rsplit_once(')')?
        .1
        .split_ascii_whitespace()
        .nth(19)?
        .parse()
        .ok()?;
    Some(started > since + 1)
}

/// The name in a `comm` file.
pub(crate) fn name_in(comm: &str) -> Option<String> {
    read(comm).map(|name| name.trim_end_matches('\n').to_owned())
}

/// The process that a pidfd stands for.
pub(crate) fn process_of(descriptor: libc::c_int) -> Option<pid_t> {
    let information = read(&format!("/proc/self/fdinfo/{descriptor}"))?;
    information
        .lines()
        .find_map(|line| line.strip_prefix("Pid:")?.trim().parse().ok())
        .filter(|&id| id > 0)
}

/// The signals that a thread blocks, with the first in the lowest bit.
pub(crate) fn blocked_signals(thread: pid_t) -> Option<u64> {
    let status = read(&format!("/proc/self/task/{thread}/status"))?;
    u64::from_str_radix(status.lines().find_map(|line| line.strip_prefix("SigBlk:"))?.trim(), 16).ok()
}

/// Whether one of the process's three interval timers may send a signal.
pub(crate) fn is_a_timer_set() -> bool {
    [libc::ITIMER_REAL, libc::ITIMER_VIRTUAL, libc::ITIMER_PROF]
        .into_iter()
        .any(|which| {
            // SAFETY: zero is a valid `itimerval`, which the call fills in.
            unsafe {
                let mut timer: libc::itimerval = std::mem::zeroed();
                let has_answer = libc::syscall(libc::SYS_getitimer, which, &raw mut timer) == 0;
                !has_answer || (timer.it_value.tv_sec, timer.it_value.tv_usec) != (0, 0)
            }
        })
}

pub(crate) fn has_debugger() -> bool {
    read("/proc/self/status").is_some_and(|status| !status.contains("\nTracerPid:\t0\n"))
}

pub(crate) fn read(path: &str) -> Option<String> {
    uncancelled(|| std::fs::read(path))
        .ok()
        .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}
