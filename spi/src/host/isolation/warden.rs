//! The process between a host and its guest.

use std::fs::{self, File};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, OwnedFd};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions};

use super::protocol::{Briefing, Obituary};
use crate::interface::bridge::Socket;

/// Between two looks at the guest's memory.
const TICK: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 10_000_000,
};

struct Warden {
    leash: Socket,
    guest: Pid,
    briefing: Briefing,
    /// The guest's, once it has ended.
    status: Option<i32>,
}

/// Forks, and returns the control in the guest. The warden never returns.
///
/// # Safety
///
/// The host has just started this process, and only the constructors of its libraries have run.
pub unsafe fn become_guest() -> io::Result<Socket> {
    // SAFETY: the caller's promise.
    unsafe { close_inherited()? };
    let leash = Socket(rustix::io::fcntl_dupfd_cloexec(rustix::stdio::stdin(), 3)?);
    let packet = leash.receive()?;
    let briefing: Briefing = rmp_serde::from_slice(&packet.bytes).map_err(io::Error::other)?;
    let [control, input] = <[OwnedFd; 2]>::try_from(packet.descriptors).map_err(|_| Errno::MFILE)?;
    rustix::stdio::dup2_stdin(input)?;

    // A terminal's Ctrl-C is for the host, which decides what becomes of its jobs.
    process::setsid()?;
    let warden = process::getpid();
    process::set_child_subreaper(Some(warden))?;
    mask_signals(libc::SIG_BLOCK);
    // SAFETY: the default needs no handler. Where the host ignores its children, the kernel would keep no status.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    process::set_parent_process_death_signal(Some(Signal::HUP))?;

    // SAFETY: a library whose constructor has started threads expects forks, as any program may make one.
    let guest = unsafe { libc::fork() };
    if guest < 0 {
        return Err(io::Error::last_os_error());
    }
    if let Some(guest) = Pid::from_raw(guest) {
        drop(control);
        let status = None;
        Warden {
            leash,
            guest,
            briefing,
            status,
        }
        .run();
    }

    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    if process::getppid() != Some(warden) {
        return Err(io::Error::other("its warden is gone"));
    }
    _ = rustix::thread::set_name(c"unmoor-guest");
    leave_signals_to_the_host();
    mask_signals(libc::SIG_UNBLOCK);
    Ok(Socket(control))
}

/// A service manager asks all of a service's processes to stop at once. The host may want a commit to finish first.
fn leave_signals_to_the_host() {
    // Had they been ignored, they would be so in every process that the guest starts.
    static GUEST: AtomicU32 = AtomicU32::new(0);
    extern "C" fn handle(signal: libc::c_int) {
        // A child that a connector forks has this handler too, and has to obey.
        if std::process::id() != GUEST.load(Ordering::Relaxed) {
            // SAFETY: a handler may call both.
            unsafe {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
        }
    }
    GUEST.store(std::process::id(), Ordering::Relaxed);
    // SAFETY: that handler is fit for any signal. Every Rust program ignores `SIGPIPE` before its `main`.
    unsafe {
        libc::signal(libc::SIGTERM, (handle as *const ()).addr());
        libc::signal(libc::SIGINT, (handle as *const ()).addr());
        libc::signal(libc::SIGPIPE, libc::SIG_IGN);
    }
}

/// Closes what the host has opened without `O_CLOEXEC`. A descriptor with that flag is some library's of this process.
///
/// # Safety
///
/// Nothing uses the others.
unsafe fn close_inherited() -> io::Result<()> {
    for descriptor in numbers_in("/proc/self/fd")?.into_iter().filter(|&number| number > 2) {
        // SAFETY: the caller's promise.
        unsafe {
            if libc::fcntl(descriptor, libc::F_GETFD) == 0 {
                libc::close(descriptor);
            }
        }
    }
    Ok(())
}

fn numbers_in(folder: &str) -> io::Result<Vec<i32>> {
    let number = |entry: fs::DirEntry| entry.file_name().to_str()?.parse().ok();
    Ok(fs::read_dir(folder)?.flatten().filter_map(number).collect())
}

fn all_signals() -> libc::sigset_t {
    let mut all = MaybeUninit::uninit();
    // SAFETY: it fills the set.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        all.assume_init()
    }
}

fn mask_signals(how: i32) {
    // SAFETY: the set is valid.
    unsafe { libc::sigprocmask(how, &all_signals(), null_mut()) };
}

/// The number after `key` in a process's status.
fn status_of(process: i32, key: &str) -> Option<u64> {
    // The process chooses its name, which need not be text.
    let status = fs::read(format!("/proc/{process}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let line = status.lines().find_map(|line| line.strip_prefix(key))?;
    line.split_whitespace().next()?.parse().ok()
}

/// The most resident memory that a running process has had.
pub fn peak_bytes(process: i32) -> u64 {
    status_of(process, "VmHWM:").unwrap_or(0) * 1024
}

impl Warden {
    fn run(mut self) -> ! {
        _ = rustix::thread::set_name(c"unmoor-warden");
        let has_passed_limit = self.watch().unwrap_or(false);
        self.end_all();

        let mut usage = MaybeUninit::uninit();
        // SAFETY: it fills the structure, and cannot fail.
        let usage = unsafe {
            libc::getrusage(libc::RUSAGE_CHILDREN, usage.as_mut_ptr());
            usage.assume_init()
        };
        let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
        let obituary = Obituary {
            status: self.status.unwrap_or(libc::SIGKILL),
            has_passed_limit,
            peak_bytes: usage.ru_maxrss as u64 * 1024,
            cpu_seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime),
        };
        _ = self.leash.send(&rmp_serde::to_vec(&obituary).unwrap_or_default(), &[]);
        // SAFETY: the host's exit handlers are not this process's to run.
        unsafe { libc::_exit(0) }
    }

    /// Returns when the guest has ended or has to, and says whether that is for its memory.
    fn watch(&mut self) -> io::Result<bool> {
        // SAFETY: the set is valid, and the descriptor is new.
        let mut signals = match unsafe { libc::signalfd(-1, &all_signals(), libc::SFD_CLOEXEC) } {
            -1 => return Err(io::Error::last_os_error()),
            // SAFETY: as above.
            descriptor => unsafe { File::from_raw_fd(descriptor) },
        };
        let limit = self.briefing.memory_limit;
        loop {
            while self.reap(WaitOptions::NOHANG) == Ok(true) {}
            // A child that the host has forked keeps the leash open, so its end alone would not tell.
            let is_host_gone = Pid::as_raw(process::getppid()).unsigned_abs() != self.briefing.host;
            if self.status.is_some() || is_host_gone {
                return Ok(false);
            }
            if limit.is_some_and(|limit| peak_bytes(self.guest.as_raw_pid()) > limit) {
                return Ok(true);
            }

            let mut sources = [
                PollFd::new(&self.leash, PollFlags::IN),
                PollFd::new(&signals, PollFlags::IN),
            ];
            rustix::io::retry_on_intr(|| poll(&mut sources, limit.and(Some(&TICK))))?;
            let [is_let_go, has_signal] = sources.map(|source| !source.revents().is_empty());
            if is_let_go {
                return Ok(false);
            }
            if has_signal {
                io::Read::read_exact(&mut signals, &mut [0; size_of::<libc::signalfd_siginfo>()])?;
            }
        }
    }

    /// Each process that loses its parent becomes a child of this one, however it has tried to get away.
    fn end_all(&mut self) {
        if self.status.is_none() {
            _ = process::kill_process(self.guest, Signal::KILL);
            while self.status.is_none() && self.reap(WaitOptions::empty()).is_ok() {}
        }
        let own = u64::from(std::process::id());
        while let Ok(has_reaped) = self.reap(WaitOptions::NOHANG) {
            if has_reaped {
                continue;
            }
            let mut children = numbers_in("/proc").unwrap_or_default();
            children.retain(|&process| status_of(process, "PPid:") == Some(own));
            let mut count = 0;
            for child in children.into_iter().filter_map(Pid::from_raw) {
                // One that has become another user's cannot be ended, and must not hold up the release.
                if process::kill_process(child, Signal::KILL).is_ok() {
                    count += 1;
                }
            }
            if count == 0 {
                return;
            }
            for _ in 0..count {
                _ = self.reap(WaitOptions::empty());
            }
        }
    }

    /// Whether a child had ended. It is an error if there is none.
    fn reap(&mut self, options: WaitOptions) -> Result<bool, Errno> {
        let Some((child, status)) = rustix::io::retry_on_intr(|| process::wait(options))? else {
            return Ok(false);
        };
        if child == self.guest && self.status.is_none() {
            self.status = Some(status.as_raw());
        }
        Ok(true)
    }
}
