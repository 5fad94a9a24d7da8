//! What a sleeping thread is waiting in, as `/proc` shows it.

use std::fs::File;
use std::os::unix::fs::FileExt;

use libc::pid_t;

use crate::host::sys::linux::arch::{SystemCall, newer_system_call};
use crate::host::sys::linux::intercept::imports::int;
use crate::host::sys::linux::os::tasks::read;

#[derive(Clone, Copy)]
pub(crate) struct Sleep {
    thread: pid_t,
    pub call: SystemCall,
    /// How often it has gone to sleep, this time included.
    pub count: i64,
}

impl Sleep {
    /// `None` unless it waits for something to happen. One that waits to write, say, has work to do.
    pub fn of(thread: pid_t) -> Option<Self> {
        // The count first. If it sleeps again in between, it will find that count outdated.
        let count = status(thread, "voluntary_ctxt_switches:")?.parse().ok()?;
        let text = read(&format!("/proc/self/task/{thread}/syscall"))?;
        let (number, words) = text.split_once(' ')?;
        let word = |word: &str| usize::from_str_radix(word.strip_prefix("0x")?, 16).ok();
        let words: Vec<_> = words.split_ascii_whitespace().map(word).collect::<Option<_>>()?;
        let (&arguments, &[stack, resumes_at]) = words.split_first_chunk()? else {
            return None;
        };
        let call = SystemCall {
            number: number.parse().ok()?,
            arguments,
            stack,
            resumes_at,
        };
        is_a_wait(&call).then_some(Self { thread, call, count })
    }

    /// The word that it waits on, if it is in a `futex` call.
    pub fn futex(&self) -> Option<usize> {
        (self.call.number == libc::SYS_futex).then_some(self.call.arguments[0])
    }

    /// Whether the call, if made again, would still have to wait. `memory` is this process's.
    #[allow(non_upper_case_globals)]
    pub fn would_go_on(&self, memory: &File) -> Option<bool> {
        use libc::*;
        let read = |address: usize, length: usize| {
            let mut bytes = vec![0; if address == 0 { 0 } else { length }];
            memory.read_exact_at(&mut bytes, address as u64).ok()?;
            Some(bytes)
        };
        let watch = |fd, events| pollfd { fd, events, revents: 0 };
        let [first, second, third, fourth, ..] = self.call.arguments;
        let mut watched = match newer_system_call(self.call.number) {
            SYS_futex => return Some(read(first, size_of::<c_int>())? == int(third).to_ne_bytes()),
            SYS_nanosleep | SYS_clock_nanosleep => return Some(true),
            SYS_rt_sigsuspend | SYS_rt_sigtimedwait => {
                return Some(u64::from_str_radix(&status(self.thread, "SigPnd:")?, 16) == Ok(0));
            }
            SYS_ppoll => {
                let entries = read(first, second as u32 as usize * size_of::<pollfd>())?;
                let parse = |&[a, b, c, d, e, f, ..]: &[u8; 8]| {
                    watch(c_int::from_ne_bytes([a, b, c, d]), c_short::from_ne_bytes([e, f]))
                };
                entries.as_chunks().0.iter().map(parse).collect()
            }
            SYS_pselect6 => {
                let mut watched = Vec::new();
                for (set, events) in [(second, POLLIN), (third, POLLOUT), (fourth, POLLPRI)] {
                    let bits = read(set, (first as u32 as usize).div_ceil(8))?;
                    let is_set = |fd: &c_int| bits.get(*fd as usize / 8).is_some_and(|byte| byte >> (fd % 8) & 1 == 1);
                    watched.extend((0..int(first)).filter(is_set).map(|fd| watch(fd, events)));
                }
                watched
            }
            _ => vec![watch(int(first), POLLIN)],
        };
        // SAFETY: it is given the entries that there are.
        Some(unsafe { poll(watched.as_mut_ptr(), watched.len() as nfds_t, 0) } == 0)
    }
}

fn status(thread: pid_t, key: &str) -> Option<String> {
    let status = read(&format!("/proc/self/task/{thread}/status"))?;
    status
        .lines()
        .find_map(|line| Some(line.strip_prefix(key)?.trim().to_owned()))
}

#[allow(non_upper_case_globals)]
fn is_a_wait(call: &SystemCall) -> bool {
    use libc::*;
    let [_, second, third, fourth, ..] = call.arguments.map(int);
    match newer_system_call(call.number) {
        SYS_futex => [FUTEX_WAIT, FUTEX_WAIT_BITSET].contains(&(second & FUTEX_CMD_MASK)),
        SYS_epoll_pwait | SYS_epoll_pwait2 | SYS_ppoll | SYS_pselect6 => true,
        SYS_nanosleep | SYS_clock_nanosleep | SYS_rt_sigsuspend | SYS_rt_sigtimedwait => true,
        SYS_read | SYS_accept | SYS_accept4 => true,
        // With this flag it may have half a message, and a signal would cut that short.
        SYS_recvfrom => fourth & MSG_WAITALL == 0,
        SYS_recvmsg => third & MSG_WAITALL == 0,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::fd::AsRawFd;
    use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

    use rustix::thread::{futex, gettid};

    use super::*;
    use crate::host::sys::linux::os::tasks::this_thread;
    use crate::host::sys::linux::os::thread_state::SignalsBlocked;

    /// `wait` must not use up what `end` gives it.
    fn assert_ended_by(wait: impl FnOnce() + Send, end: impl FnOnce()) {
        let memory = File::open("/proc/self/mem").unwrap();
        let id = AtomicU32::new(0);
        let (sleep, before) = std::thread::scope(|scope| {
            scope.spawn(|| (id.store(gettid().as_raw_nonzero().get() as u32, SeqCst), wait()));
            let sleep = std::iter::repeat_with(|| Sleep::of(id.load(SeqCst) as pid_t))
                .flatten()
                .next()
                .unwrap();
            (sleep, (sleep.would_go_on(&memory), end()).0)
        });
        assert_eq!([before, sleep.would_go_on(&memory)], [Some(true), Some(false)]);
    }

    #[test]
    fn a_wait_would_not_go_on_once_what_it_waits_for_has_come() {
        let word = AtomicU32::new(7);
        let flags = futex::Flags::PRIVATE;
        let wake = || _ = (word.store(8, SeqCst), futex::wake(&word, flags, 1));
        assert_ended_by(|| _ = futex::wait(&word, flags, 7, None), wake);

        // A frozen thread has every signal blocked, as this one has.
        let _blocked = SignalsBlocked::new();
        let call = SystemCall {
            number: libc::SYS_rt_sigtimedwait,
            ..SystemCall::default()
        };
        let sleep = Sleep {
            thread: this_thread(),
            call,
            count: 0,
        };
        let goes_on = || sleep.would_go_on(&File::open("/proc/self/mem").unwrap());
        let before = goes_on();
        // SAFETY: the signal is ignored once it is unblocked.
        unsafe { libc::raise(libc::SIGURG) };
        assert_eq!([before, goes_on()], [Some(true), Some(false)]);

        for kind in ["poll", "select", "recv"] {
            let (reader, mut writer) = std::os::unix::net::UnixStream::pair().unwrap();
            let fd = reader.as_raw_fd();
            let mut entry = libc::pollfd {
                fd,
                events: libc::POLLIN,
                revents: 0,
            };
            let mut set = [0u64; 16];
            set[fd as usize / 64] = 1 << (fd % 64);
            // SAFETY: each call is given what it takes.
            let wait = || unsafe {
                let none = std::ptr::null_mut();
                match kind {
                    "poll" => _ = libc::poll(&mut entry, 1, -1),
                    "select" => _ = libc::select(fd + 1, set.as_mut_ptr().cast(), none, none, none.cast()),
                    _ => _ = libc::recv(fd, set.as_mut_ptr().cast(), 1, libc::MSG_PEEK),
                }
            };
            assert_ended_by(wait, || writer.write_all(b"x").unwrap());
        }
    }
}
