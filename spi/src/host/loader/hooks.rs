//! Runs a loader's hooks, each on a thread that can be left behind.

use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::abi::Ending;
use crate::host::base::spawn::spawn;
use crate::host::base::{HookReport, HookResult, Root, RootKind};
use crate::host::instance::Connectors;
use crate::panic::note;

/// The thread of a hook that was started.
pub(super) struct HookThread {
    thread: JoinHandle<()>,
    hook: HookReport,
}

impl HookThread {
    /// A root while a hook that overran has still not returned.
    pub fn root(&self) -> Option<Root> {
        (self.hook.result == HookResult::TimedOut && !self.thread.is_finished()).then(|| {
            let detail = format!("hook `{}` has not returned", self.hook.name);
            Root::new(RootKind::Hook, &self.hook.connector, detail, "bound its waits by `ReleaseContext::time_left`")
        })
    }

    /// Call it once the gate is shut. Until then a destructor of the image could hang the thread.
    pub fn join(self) {
        _ = self.thread.join();
    }
}

/// Runs every hook once. The caller keeps the images mapped while any of `threads` is a root.
pub(super) fn run(
    label: &str,
    connectors: &Arc<Connectors>,
    timeout: Duration,
    threads: &mut Vec<HookThread>,
) -> Vec<HookReport> {
    // Connectors are sorted by name, and each lists its hooks in its own order.
    let mut queue = Vec::new();
    for (at, connector) in connectors.all().iter().enumerate() {
        queue.extend(connector.hooks.iter().enumerate().map(|(index, (order, _))| (*order, at, index)));
    }
    queue.sort_unstable();
    let run = |(_, connector, index)| {
        let (hook, thread) = run_one(connectors, connector, index, timeout);
        if hook.result != HookResult::Ok {
            note!(WARN, "host::hooks", loader = label, "{hook}");
        }
        threads.extend(thread.map(|thread| HookThread { thread, hook: hook.clone() }));
        hook
    };
    queue.into_iter().map(run).collect()
}

fn run_one(
    connectors: &Arc<Connectors>,
    connector: usize,
    index: usize,
    timeout: Duration,
) -> (HookReport, Option<JoinHandle<()>>) {
    let (sender, receiver) = mpsc::sync_channel(1);
    let shared = connectors.clone();
    let thread = spawn("unmoor-hook", move || {
        // SAFETY: the images stay mapped until this result is received or this thread has finished.
        _ = sender.send(match unsafe { shared.all()[connector].run_hook(index, timeout) } {
            Ending::Ok => (HookResult::Ok, None),
            Ending::Failed(message) => (HookResult::Failed, Some(message.into())),
            Ending::Panicked(message) => (HookResult::Panicked, Some(message.into())),
        });
    });
    let (result, message) = receiver.recv_timeout(timeout).unwrap_or((HookResult::TimedOut, None));

    let connector = &connectors.all()[connector];
    let hook =
        HookReport { connector: connector.name().to_owned(), name: connector.hooks[index].1.clone(), result, message };
    (hook, thread)
}
