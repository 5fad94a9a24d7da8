//! The host's stand-in for the images of an isolated loader.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::order::Order;
use super::process::{Process, TIME_TO_DIE};
use super::protocol::{Guest, LoadFailure, Predecessor};
use super::request::{LentCopies, request};
use super::usage::UsageCache;
use super::{program, warden};
use crate::abi::{InstanceRef, Object};
use crate::fork::Mutex;
use crate::host::base::{ConnectorInfo, Crash, Report, Settings, Usage};
use crate::host::files::{FileCache, Trusted};
use crate::host::instance::{Instance, LogSink, max_log_level};
use crate::interface::bridge::{Kind, OtherSide, Peer, Socket, Ticket, connect};
use crate::interface::error::{CRASHED, REVOKED};
use crate::panic::note;
use crate::{CallError, Handle, Interface, LookupError, Serde};

/// Each of the guest's threads that calls the host or logs costs the host a thread and a descriptor.
const MAX_THREADS: usize = 256;

/// What a guest gets for its own work, beyond the deadlines that it keeps for its connectors.
const LEEWAY: Duration = Duration::from_secs(30);

/// The least that a guest gets for its exit handlers.
const TIME_TO_EXIT: Duration = Duration::from_secs(1);

pub struct Isolated {
    /// Of its own connectors, for messages.
    names: String,
    process: Arc<Process>,
    /// Until its release.
    link: Mutex<Option<Link>>,
    loaded: OnceLock<(u32, Vec<ConnectorInfo>)>,
    copies: Mutex<LentCopies>,
    ancestors: usize,
    usage: Arc<UsageCache>,
}

struct Link {
    peer: Arc<Peer>,
    guest: Handle<dyn Guest>,
    listener: JoinHandle<()>,
}

/// The guest, as the bridge needs it.
struct GuestProcess {
    names: String,
    process: Arc<Process>,
    /// It has no image. It makes the proxies leases, and what the guest holds loans.
    instance: Arc<Instance>,
}

impl OtherSide for GuestProcess {
    fn maker(&self) -> InstanceRef {
        self.instance.reference()
    }

    fn holder(&self) -> InstanceRef {
        self.instance.reference()
    }

    fn max_threads(&self) -> usize {
        MAX_THREADS
    }

    fn log_level(&self) -> u8 {
        max_log_level()
    }

    fn set_log_level(&self, _: u8) {}

    fn time_to_die(&self) -> Duration {
        TIME_TO_DIE
    }

    fn has_closed(&self) -> String {
        self.message_for(self.process.explain_closing())
    }

    fn end_for(&self, misdeed: &str) -> String {
        self.message_for(self.process.end_for(misdeed))
    }
}

impl GuestProcess {
    fn message_for(&self, crash: Option<Crash>) -> String {
        match crash {
            Some(crash) => format!("{CRASHED}{}: {crash}", self.names),
            None => REVOKED.to_owned(),
        }
    }
}

struct MakeWay<'a, F> {
    make_way: Option<F>,
    process: &'a Process,
    patience: Duration,
}

impl<F: FnOnce()> Predecessor for MakeWay<'_, F> {
    /// The predecessor's hooks have deadlines of their own.
    fn make_way(&mut self) {
        if let Some(make_way) = self.make_way.take() {
            self.process.stop_watchdog();
            make_way();
            self.process.set_watchdog(self.patience, OVERDUE_LOAD);
        }
    }
}

const OVERDUE_LOAD: &str = "its load went on long after its deadline";

impl Isolated {
    /// Starts a process that has nothing loaded yet. It has to be [released](Self::release).
    pub fn start(order: &Order<'_>) -> io::Result<Self> {
        let first = order
            .files
            .first()
            .ok_or_else(|| io::Error::other("it has no connector"))?;
        let names: Vec<_> = order.files.iter().map(|file| &*file.manifest().name).collect();
        let names = names.join(", ");
        let process = Arc::new(Process::default());
        let other = GuestProcess {
            names: names.clone(),
            process: process.clone(),
            instance: Instance::new(first.content.clone(), order.loader.clone(), LogSink::new("", true)),
        };

        let (control, guests_end) = Socket::pair()?;
        let peer = connect(control, other);
        let closing = Arc::downgrade(&peer);
        let close = move || {
            if let Some(peer) = closing.upgrade() {
                peer.close();
            }
        };
        process.start(order.label, order.limits, guests_end, close)?;
        let listening = peer.clone();
        let listener = thread::Builder::new().name("unmoor-listener".to_owned());
        let listener = match listener.spawn(move || listening.listen()) {
            Ok(listener) => listener,
            Err(error) => {
                process.end(Crash::Killed);
                return Err(error);
            }
        };

        let bridge = <dyn Guest>::BRIDGE;
        // It is never received, so that it is no lease.
        let guest = Handle::from_object(peer.import(Ticket::first(bridge), Kind::handle(bridge)));
        Ok(Self {
            names,
            process,
            link: Mutex::new(Some(Link { peer, guest, listener })),
            loaded: OnceLock::new(),
            copies: Mutex::default(),
            ancestors: order.ancestors.len(),
            usage: Arc::default(),
        })
    }

    /// An error has the path of the connector at fault, if that is known.
    pub fn load(&self, order: Order<'_>, make_way: Option<impl FnOnce()>) -> Result<(), (PathBuf, String)> {
        let unknown = |message: String| (PathBuf::new(), message);
        let files = order.files;
        // Each has constructors, and an `init`.
        let steps = 2 * (files.len() + order.ancestors.len());
        let patience = patience(order.settings.init_timeout, steps);
        let (request, copies) = request(order).map_err(|error| unknown(error.to_string()))?;
        *self.copies.locked() = copies;

        self.process.set_watchdog(patience, OVERDUE_LOAD);
        let mut predecessor = MakeWay {
            make_way,
            process: &self.process,
            patience,
        };
        let answer = self.guest().load(request, &mut predecessor);
        self.process.stop_watchdog();
        let loaded = answer
            .map_err(|error| unknown(in_brief(error)))?
            .map_err(|LoadFailure { path, message }| (path, message))?;

        let info = |(info, file): (ConnectorInfo, &Trusted)| ConnectorInfo {
            manifest: file.manifest().clone(),
            path: file.path().to_owned(),
            ..info
        };
        let connectors = loaded.connectors.0.into_iter().zip(files).map(info).collect();
        self.loaded.get_or_init(|| (loaded.process, connectors));
        Ok(())
    }

    pub fn names(&self) -> &str {
        &self.names
    }

    pub fn connectors(&self) -> &[ConnectorInfo] {
        self.loaded.get().map_or(&[], |(_, connectors)| connectors)
    }

    /// The guest's id, while it runs.
    pub fn process_id(&self) -> Option<u32> {
        let (id, _) = self.loaded.get()?;
        (!self.has_ended()).then_some(*id)
    }

    pub fn has_ended(&self) -> bool {
        self.is_inherited() || self.process.is_over()
    }

    /// Whether the process belongs to the one that this one was forked from.
    pub fn is_inherited(&self) -> bool {
        self.link.locked().as_ref().is_some_and(|link| link.peer.is_inherited())
    }

    pub fn crash(&self) -> Option<Crash> {
        self.process.crash()
    }

    pub fn restart_time_limit(&self) {
        self.process.restart_time_limit();
    }

    pub fn kill(&self) {
        if !self.is_inherited() {
            self.process.end(Crash::Killed);
        }
    }

    /// A new object of `I`, which nobody has received yet. Call it with a lease.
    pub fn make<I: Interface + ?Sized>(&self, connector: Option<&str>) -> Result<Object, LookupError> {
        let refusal = |why: String| LookupError::Isolated {
            name: I::NAME.to_owned(),
            connector: self.names.clone(),
            why,
        };
        let offset = program::offset_of(I::BRIDGE);
        let offset = offset.ok_or_else(|| refusal("the caller and `unmoor-spi` are in different files".to_owned()))?;
        let ticket = match self.guest().make(connector, offset) {
            Ok(made) => made.map_err(|Serde(error)| error)?,
            Err(CallError::Crashed { connector, cause, .. }) => {
                let interface = I::NAME.to_owned();
                return Err(LookupError::Crashed {
                    interface,
                    connector,
                    cause,
                });
            }
            Err(error) => return Err(refusal(in_brief(error))),
        };
        Ok(self.with_link(|link| link.peer.import(ticket, Kind::handle(I::BRIDGE))))
    }

    /// Call it with a lease.
    pub fn exercise(&self) -> Result<(), String> {
        self.guest().exercise().map_err(in_brief)?
    }

    /// What its images hold, and the memory of their copies.
    pub fn usage(&self) -> (Usage, u64) {
        let guest = self.link.locked().as_ref().map(|link| link.guest.clone());
        match guest {
            Some(guest) if !self.has_ended() => self.usage.ask(guest),
            _ => Default::default(),
        }
    }

    /// The most resident memory that the guest has had so far.
    pub fn peak_bytes(&self) -> u64 {
        match self.process.ending() {
            Some(ending) => ending.peak_bytes,
            None => self.process_id().map_or(0, |guest| warden::peak_bytes(guest as i32)),
        }
    }

    /// Has the guest run the hooks, and returns when every process is gone. `blank` is the report of a loader with none.
    pub fn release(&self, settings: &Settings, cache: &FileCache, blank: Report) -> Report {
        self.process.restart_time_limit();
        let overdue = "its release went on long after its deadline";
        self.process.set_watchdog(self.time_for_release(settings), overdue);
        let link = self.link.locked().take();
        let Link { peer, guest, listener } = link.expect("a loader is released once");
        let released = ask_for_release(&guest, settings.hook_timeout);
        match &released {
            Ok(_) => {
                let time = settings.hook_timeout.max(TIME_TO_EXIT);
                self.process.set_watchdog(time, "its exit did not end");
                self.process.dismiss();
            }
            Err(why) => self.process.end(Crash::Broken(format!("its release failed: {why}"))),
        }
        peer.close();
        let ending = self.process.wait();
        // It drops what the guest has left of the host's, and one of those may have had the last lease.
        if listener.thread().id() != thread::current().id() {
            _ = listener.join();
        }

        let copies = std::mem::take(&mut *self.copies.locked());
        if ending.is_confirmed {
            for (content, copy) in copies {
                cache.put_for_guests(content, copy);
            }
        } else if !matches!(ending.crash, Some(Crash::Exit(_))) {
            let names = &self.names;
            note!(
                WARN,
                "host::release",
                "the warden of `{names}` was killed, so a daemon that its guest started may still run"
            );
        }

        let guests = released.unwrap_or_else(|_| blank.clone());
        Report {
            hooks: guests.hooks,
            retired: guests.retired,
            swept: guests.swept,
            crash: ending.crash,
            peak_bytes: ending.peak_bytes,
            cpu_seconds: ending.cpu_seconds,
            ..blank
        }
    }

    /// Well beyond the deadlines that the guest keeps by itself.
    fn time_for_release(&self, settings: &Settings) -> Duration {
        // The guest has not said how many hooks the parents have.
        const HOOKS_OF_A_PARENT: usize = 16;
        // For loans, for threads, for the threads of finalisers, and for rings.
        const GRACES_OF_A_LOADER: u32 = 4;
        let hooks: usize = self.connectors().iter().map(|connector| connector.hooks.len()).sum();
        // A static's hook may run twice, and the finalisers have that time too.
        let steps = 2 * (hooks + 1) + self.ancestors * HOOKS_OF_A_PARENT;
        let graces = settings
            .grace
            .saturating_mul(GRACES_OF_A_LOADER * (1 + self.ancestors as u32));
        patience(settings.hook_timeout, steps).saturating_add(graces)
    }

    fn guest(&self) -> Handle<dyn Guest> {
        self.with_link(|link| link.guest.clone())
    }

    fn with_link<T>(&self, work: impl FnOnce(&Link) -> T) -> T {
        work(self.link.locked().as_ref().expect("it has not been released"))
    }
}

/// The call is refused while the host has no descriptor to spare, and the hooks are worth waiting for.
fn ask_for_release(guest: &Handle<dyn Guest>, patience: Duration) -> Result<Report, String> {
    let start = Instant::now();
    loop {
        match guest.release() {
            Ok(Serde(report)) => return Ok(report),
            Err(CallError::Refused { .. }) if start.elapsed() < patience => thread::sleep(Duration::from_millis(10)),
            Err(error) => return Err(in_brief(error)),
        }
    }
}

/// For so many steps that each have this deadline.
fn patience(deadline: Duration, steps: usize) -> Duration {
    let steps = steps.try_into().unwrap_or(u32::MAX);
    deadline.saturating_mul(steps).saturating_add(LEEWAY)
}

/// Without the guest's method, which is nothing that a user has called.
fn in_brief(error: CallError) -> String {
    match error {
        CallError::Crashed { cause, .. } => format!("it {cause}"),
        CallError::Refused { message, .. } | CallError::Panicked { message, .. } => message,
        CallError::Revoked { .. } => "its process belongs to the one that this was forked from".to_owned(),
        other => other.to_string(),
    }
}
