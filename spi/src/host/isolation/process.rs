//! Starts a warden, ends its guest on time, and finds out how that has ended.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::Shutdown;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::program;
use super::protocol::{Briefing, Obituary};
use crate::fork::{Condvar, Mutex};
use crate::host::base::{Crash, Limits};
use crate::interface::bridge::Socket;

/// How late a watchdog may be.
const TICK: Duration = Duration::from_secs(1);

/// A guest's sockets close just before its end can be seen.
pub const TIME_TO_DIE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Process {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// From its start to its end.
    leash: Option<Arc<Socket>>,
    limits: Limits,
    time_limit: Option<Alarm>,
    watchdog: Option<Alarm>,
    /// Why the host has had it ended, if it has.
    cause: Option<Crash>,
    /// Its release is done, so it is expected to exit.
    is_dismissed: bool,
    ending: Option<Ending>,
}

struct Alarm {
    due: Instant,
    cause: Crash,
}

/// How a process has ended.
#[derive(Clone)]
pub struct Ending {
    /// Whether its warden has lived to end all that it started, as far as its user may.
    pub is_confirmed: bool,
    pub crash: Option<Crash>,
    pub peak_bytes: u64,
    pub cpu_seconds: Option<f64>,
}

impl Alarm {
    /// `None` if that is never.
    fn after(time: Duration, cause: Crash) -> Option<Self> {
        let due = Instant::now().checked_add(time)?;
        Some(Self { due, cause })
    }
}

impl Ending {
    fn new(obituary: Option<Obituary>, wardens_status: ExitStatus, state: &State) -> Self {
        let Some(obituary) = obituary else {
            return Self {
                is_confirmed: false,
                crash: state.crash_of(wardens_status),
                peak_bytes: 0,
                cpu_seconds: None,
            };
        };
        let crash = if obituary.has_passed_limit {
            state.limits.memory.map(Crash::MemoryLimit)
        } else {
            state.crash_of(ExitStatus::from_raw(obituary.status))
        };
        Self {
            is_confirmed: true,
            crash,
            peak_bytes: obituary.peak_bytes,
            cpu_seconds: Some(obituary.cpu_seconds),
        }
    }
}

impl State {
    fn crash_of(&self, status: ExitStatus) -> Option<Crash> {
        match (status.signal(), status.code().unwrap_or_default()) {
            (Some(libc::SIGKILL), _) if self.cause.is_some() => self.cause.clone(),
            (Some(signal), _) => Some(Crash::Signal(signal)),
            (None, 0) if self.is_dismissed => None,
            (None, code) => Some(Crash::Exit(code)),
        }
    }
}

impl Process {
    /// Gives `control` to a new guest. `at_end` is called once that is gone.
    pub fn start(
        self: &Arc<Self>,
        label: &str,
        limits: Limits,
        control: Socket,
        at_end: impl FnOnce() + Send + 'static,
    ) -> io::Result<()> {
        let (command, leash) = prepare(label, limits, control)?;
        let leash = Arc::new(leash);
        let mut state = self.state.locked();
        state.leash = Some(leash.clone());
        state.limits = limits;
        drop(state);
        self.restart_time_limit();

        let (sender, started) = mpsc::sync_channel(1);
        let process = self.clone();
        // The kernel tells the warden when the thread that has started it ends. This one outlives the warden.
        let monitor = move || match spawn(command) {
            Err(error) => _ = sender.send(Err(error)),
            Ok(warden) => {
                _ = sender.send(Ok(()));
                process.monitor(warden, leash);
                at_end();
            }
        };
        thread::Builder::new()
            .name("unmoor-monitor".to_owned())
            .spawn(monitor)?;
        started.recv().map_err(io::Error::other)?
    }

    /// Has it ended, unless that is under way. This does not wait.
    pub fn end(&self, cause: Crash) {
        let mut state = self.state.locked();
        state.cause.get_or_insert(cause);
        if let Some(leash) = &state.leash {
            _ = rustix::net::shutdown(leash, Shutdown::Write);
        }
    }

    /// Ends it after `time`, unless this is called again or [`Self::stop_watchdog`] first.
    pub fn set_watchdog(&self, time: Duration, misdeed: &str) {
        self.state.locked().watchdog = Alarm::after(time, Crash::Broken(misdeed.to_owned()));
    }

    pub fn stop_watchdog(&self) {
        self.state.locked().watchdog = None;
    }

    pub fn restart_time_limit(&self) {
        let mut state = self.state.locked();
        if let Some(time) = state.limits.time {
            state.time_limit = Alarm::after(time, Crash::TimeLimit(time.as_secs_f64()));
        }
    }

    /// From now on, that it closes its sockets and exits is no crash.
    pub fn dismiss(&self) {
        self.state.locked().is_dismissed = true;
        self.changed.notify_all();
    }

    /// Whether it has ended, or is about to.
    pub fn is_over(&self) -> bool {
        let state = self.state.locked();
        state.ending.is_some() || state.cause.is_some()
    }

    /// `None` while it runs.
    pub fn ending(&self) -> Option<Ending> {
        self.state.locked().ending.clone()
    }

    /// Why it has ended early, or is being ended.
    pub fn crash(&self) -> Option<Crash> {
        let state = self.state.locked();
        state
            .ending
            .as_ref()
            .map_or_else(|| state.cause.clone(), |ending| ending.crash.clone())
    }

    /// Why it has closed a socket. `None` if it has been dismissed.
    pub fn explain_closing(&self) -> Option<Crash> {
        let is_running = |state: &State| state.ending.is_none() && !state.is_dismissed;
        let state = self.changed.wait_while(self.state.locked(), TIME_TO_DIE, is_running);
        if state.is_dismissed {
            return None;
        }
        drop(state);
        self.end_for("it closed its connection to the host")
    }

    /// Returns once it is gone, with the cause. That is another if it had already ended.
    pub fn end_for(&self, misdeed: &str) -> Option<Crash> {
        self.end(Crash::Broken(misdeed.to_owned()));
        self.wait().crash
    }

    pub fn wait(&self) -> Ending {
        let state = self.state.locked();
        let state = self
            .changed
            .wait_while(state, Duration::MAX, |state| state.ending.is_none());
        state.ending.clone().expect("it has been waited for")
    }

    fn monitor(&self, mut warden: Child, leash: Arc<Socket>) {
        let id = Pid::from_child(&warden);
        loop {
            let pause = self.ring_alarms().try_into().expect("it is short");
            if poll(&mut [PollFd::new(&leash, PollFlags::IN)], Some(&pause)) == Ok(1) {
                break;
            }
            // A warden that somebody has stopped would never obey.
            if self.is_over() {
                _ = kill_process(id, Signal::CONT);
            }
        }
        let packet = leash.receive().ok();
        drop(leash);
        let obituary = packet.and_then(|packet| rmp_serde::from_slice::<Obituary>(&packet.bytes).ok());
        if obituary.is_none() {
            _ = kill_process_group(id, Signal::KILL);
        }
        // The host may reap children that are not its own.
        let wardens_status = warden.wait().unwrap_or(ExitStatus::from_raw(libc::SIGKILL));

        let mut state = self.state.locked();
        state.leash = None;
        state.ending = Some(Ending::new(obituary, wardens_status, &state));
        drop(state);
        self.changed.notify_all();
    }

    /// Ends the process if an alarm is due. Returns the time until the next look.
    fn ring_alarms(&self) -> Duration {
        let state = self.state.locked();
        let alarms = state.time_limit.iter().chain(&state.watchdog);
        let Some(Alarm { due, cause }) = alarms.min_by_key(|alarm| alarm.due) else {
            return TICK;
        };
        let left = due.saturating_duration_since(Instant::now());
        if !left.is_zero() {
            return left.min(TICK);
        }
        let cause = cause.clone();
        drop(state);
        self.end(cause);
        TICK
    }
}

/// The warden's command, and the host's end of its leash.
///
/// The leash is the warden's standard input, since `Command` can pass no other descriptor without a `fork`.
fn prepare(label: &str, limits: Limits, control: Socket) -> io::Result<(Command, Socket)> {
    let mut command = program::command(label)?;
    let input = io::stdin().as_fd().try_clone_to_owned();
    let input = input.or_else(|_| File::open("/dev/null").map(File::into))?;
    let (leash, wardens_end) = Socket::pair()?;
    let briefing = Briefing {
        host: std::process::id(),
        memory_limit: limits.memory,
    };
    let briefing = rmp_serde::to_vec(&briefing).map_err(io::Error::other)?;
    leash.send(&briefing, &[control.as_fd(), input.as_fd()])?;
    command.stdin(wardens_end.0);
    Ok((command, leash))
}

/// Drops the command, whose copy of the warden's end would keep the leash open when the warden is gone.
fn spawn(mut command: Command) -> io::Result<Child> {
    command.spawn()
}
