//! What `/proc` says of a thread or a process, whose id may since have gone to another.

use super::arch::TICKS_PER_SECOND;

/// Now, in the unit of `/proc`'s start times.
pub(super) fn ticks() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is writable. Not rustix's, which may open a file or panic, inside a wrapper.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut now) };
    now.tv_sec as u64 * TICKS_PER_SECOND + now.tv_nsec as u64 * TICKS_PER_SECOND / 1_000_000_000
}

/// Whether the task with this `stat` file is certainly not one that existed at `since`.
pub(super) fn started_after(stat: &str, since: u64) -> bool {
    let started = || read(stat)?.rsplit_once(')')?.1.split_ascii_whitespace().nth(19)?.parse::<u64>().ok();
    started().is_some_and(|started| started > since + 1)
}

/// The name in a `comm` file.
pub(super) fn name_in(comm: &str) -> String {
    read(comm).map_or("unnamed".to_owned(), |name| name.trim_end().to_owned())
}

fn read(path: &str) -> Option<String> {
    std::fs::read(path).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}
