//! Runs a connector's constructors, `init`, hooks and finalisers, each on a thread that can be left behind.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::abi::{Ending, LAZY_ORDER};
use crate::host::base::spawn::{spawn, spawn_with_stack};
use crate::host::base::{ConnectorKind, HookReport, HookResult, Root, RootKind};
use crate::host::instance::{Common, Connector, Connectors};
use crate::host::sys;
use crate::panic::note;

/// As much as a main thread has, since that is where many hosts load and release.
const AMPLE_STACK: usize = 8 << 20;

const DESTRUCTORS_GRACE: Duration = Duration::from_millis(100);

/// Its owner keeps the images mapped while it has a root.
#[derive(Default)]
pub(super) struct Hooks {
    threads: Vec<HookThread>,
    reports: BTreeMap<HookId, HookReport>,
}

struct HookThread {
    thread: JoinHandle<()>,
    /// If it overran.
    root: Option<Root>,
}

/// In the order of a report. Connectors are in the order of loading, and each lists its hooks in its own order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct HookId {
    order: i32,
    /// A connector in Rust may use such a library until its own hooks have run.
    is_library: bool,
    connector: usize,
    index: usize,
}

/// The loader whose hooks run.
pub(super) struct Subject<'a> {
    pub label: &'a str,
    pub common: &'a Common,
    pub connectors: &'a Arc<Connectors>,
    pub timeout: Duration,
}

impl Hooks {
    /// One for each that overran and has still not returned.
    pub fn roots(&self) -> impl Iterator<Item = &Root> {
        self.threads
            .iter()
            .filter(|it| !it.thread.is_finished())
            .filter_map(|it| it.root.as_ref())
    }

    /// Those of the hooks that have run since this was last called.
    pub fn take_reports(&mut self) -> Vec<HookReport> {
        std::mem::take(&mut self.reports).into_values().collect()
    }

    /// Call it once the gate is shut. Until then a destructor of the image could hang a thread.
    pub fn join(&mut self) {
        for hook in self.threads.drain(..) {
            _ = hook.thread.join();
        }
    }

    pub fn construct(&mut self, connector: &str, image: &sys::Image, timeout: Duration) -> Result<(), String> {
        // SAFETY: the image stays mapped until this result is received or this thread has finished.
        let work = unsafe { image.constructor() };
        if image.starts_at_once() {
            return work();
        }
        let root = Root::new(
            RootKind::Hook,
            connector,
            "a constructor has not returned",
            "bound its waits",
        );
        self.within(timeout, "unmoor-init", work, root).unwrap_or_else(|| {
            Err(format!(
                "a constructor has not returned after {timeout:?}, which is the host's `init_timeout`"
            ))
        })
    }

    pub fn init(&mut self, connector: &Connector, timeout: Duration) -> Result<(), String> {
        let Some(init) = connector.init()? else { return Ok(()) };
        let span = tracing::Span::current();
        // SAFETY: the image stays mapped until this result is received or this thread has finished.
        let work = move || span.in_scope(|| unsafe { init.run() });
        let root = Root::new(
            RootKind::Hook,
            connector.name(),
            "its `init` has not returned",
            "bound its waits",
        );
        self.within(timeout, "unmoor-init", work, root).unwrap_or_else(|| {
            Err(format!(
                "its `init` has not returned after {timeout:?}, which is the host's `init_timeout`"
            ))
        })
    }

    /// The result of `work`, unless it overruns. Then its thread is `root` until it ends.
    pub fn within<T: Send + 'static>(
        &mut self,
        timeout: Duration,
        name: &str,
        work: impl FnOnce() -> T + Send + 'static,
        root: Root,
    ) -> Option<T> {
        let (sender, receiver) = mpsc::sync_channel(1);
        let thread = spawn_with_stack(name, Some(AMPLE_STACK), move || {
            sys::dedicate_thread();
            _ = sender.send(work());
        });
        let result = receiver.recv_timeout(timeout).ok();
        // A thread that has answered is detached, since a forked host could not join it.
        if let (None, Some(thread)) = (&result, thread) {
            self.threads.push(HookThread {
                thread,
                root: Some(root),
            });
        }
        result
    }

    /// Runs every hook once.
    pub fn run_all(&mut self, subject: &Subject<'_>) {
        let mut queue = Vec::new();
        for (connector, loaded) in subject.connectors.all().iter().enumerate() {
            queue.extend(loaded.hooks().iter().enumerate().map(|(index, hook)| HookId {
                order: hook.order,
                is_library: !loaded.content.manifest.is_rust(),
                connector,
                index,
            }));
        }
        queue.sort_unstable();
        for hook in queue {
            if hook.order >= LAZY_ORDER {
                self.run_scheduled(subject);
            }
            if !self.reports.contains_key(&hook) {
                self.run(subject, hook);
            }
        }
        self.run_scheduled(subject);
    }

    /// Drops the statics that have been made, the newest first, and those that this makes too.
    pub fn run_scheduled(&mut self, subject: &Subject<'_>) {
        let next = || subject.common.scheduled_hooks.locked().pop();
        let mut has_waited = false;
        while let Some((content, index)) = next() {
            // A destructor that is running on a thread of the host's may be about to use one.
            let start = Instant::now();
            while !has_waited && !subject.common.gate.note_statics_going() && start.elapsed() < DESTRUCTORS_GRACE {
                std::thread::yield_now();
            }
            has_waited = true;
            let connectors = subject.connectors.all();
            let is_its = |connector: &Connector| connector.content.id == content && index < connector.hooks().len();
            if let Some(connector) = connectors.iter().position(is_its) {
                self.run(
                    subject,
                    HookId {
                        order: LAZY_ORDER,
                        is_library: false,
                        connector,
                        index,
                    },
                );
            }
        }
    }

    fn run(&mut self, subject: &Subject<'_>, id: HookId) {
        let (sender, receiver) = mpsc::sync_channel(1);
        let connectors = subject.connectors.clone();
        let timeout = subject.timeout;
        let thread = spawn("unmoor-hook", move || {
            sys::dedicate_thread();
            // SAFETY: the images stay mapped until this result is received or this thread has finished.
            let ending = unsafe { connectors.all()[id.connector].run_hook(id.index, timeout) };
            _ = sender.send(match ending {
                Ending::Ok => (HookResult::Ok, None),
                Ending::Failed(message) => (HookResult::Failed, Some(message.into())),
                Ending::Panicked(message) => (HookResult::Panicked, Some(message.into())),
            });
        });
        let (result, message) = receiver.recv_timeout(timeout).unwrap_or((HookResult::TimedOut, None));

        let connector = &subject.connectors.all()[id.connector];
        let name = connector.hooks()[id.index].name.clone();
        let root = (result == HookResult::TimedOut).then(|| {
            let advice = match connector.content.manifest.kind {
                ConnectorKind::Rust => "bound its waits by `ReleaseContext::time_left`",
                ConnectorKind::C => "bound its waits by `unmoor_time_left_ms`",
                ConnectorKind::Plain => "first end the work that it waits for, or raise `hook_timeout`",
            };
            Root::new(
                RootKind::Hook,
                connector.name(),
                format!("hook `{name}` has not returned"),
                advice,
            )
        });
        self.threads.extend(thread.map(|thread| HookThread { thread, root }));

        // A static's hook runs again if the static was made or used late. Its first failure is the one to tell.
        if self
            .reports
            .get(&id)
            .is_none_or(|earlier| earlier.result == HookResult::Ok)
        {
            let report = HookReport {
                connector: connector.name().to_owned(),
                name,
                result,
                message,
            };
            if result != HookResult::Ok {
                note!(WARN, "host::hooks", loader = subject.label, "{report}");
            }
            self.reports.insert(id, report);
        }
    }
}
