//! Roots that no wrapper sees being made, and that the kernel is asked about instead.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use libc::pid_t;

use super::relays;
use crate::fork::Mutex;
use crate::host::base::{Root, RootKind};
use crate::host::sys::linux::intercept::imports::Word;
use crate::host::sys::linux::os::pages::peek;
use crate::host::sys::linux::os::tasks::{all_threads, has_ended, name_in, this_thread};

/// The threads that glibc had not started, from when the image could first start one of those itself.
#[derive(Default)]
pub(crate) struct RawThreads(Mutex<Option<BTreeSet<pid_t>>>);

impl RawThreads {
    pub fn watch(&self) {
        self.0.locked().get_or_insert_with(|| raw_threads().unwrap_or_default());
    }

    pub fn root(&self, connector: &str) -> Option<Root> {
        let others = self.0.locked().clone()?;
        let Some(mut threads) = raw_threads() else {
            return Some(blind(connector, "system calls of its own"));
        };
        threads.retain(|thread| !others.contains(thread));
        // One of glibc's looks the same while it starts, and while it ends.
        for _ in 0..50 {
            threads.first()?;
            std::thread::sleep(Duration::from_millis(2));
            threads.retain(|&thread| is_raw(thread));
        }
        let detail = format!(
            "it has system calls of its own, and thread {} was not started by glibc",
            threads.first()?
        );
        Some(Root::new(
            RootKind::Thread,
            connector,
            detail,
            "stop it in a release hook",
        ))
    }
}

fn raw_threads() -> Option<BTreeSet<pid_t>> {
    Some(
        visible_threads()?
            .into_iter()
            .filter(|&thread| is_raw(thread))
            .collect(),
    )
}

/// `None` if the kernel will not show the threads, or their lists of robust mutexes.
fn visible_threads() -> Option<Vec<pid_t>> {
    let head = robust_list(this_thread())?;
    peek(head, &mut [0]).first()?;
    all_threads()
}

fn blind(connector: &str, what: &str) -> Root {
    let detail = format!("it has {what}, and the process's threads cannot be looked at");
    Root::new(
        RootKind::Call,
        connector,
        detail,
        "let the process call `get_robust_list`, and read `/proc/self`",
    )
}

/// glibc gives each of its threads a list of robust mutexes. io_uring's workers run only in the kernel.
fn is_raw(thread: pid_t) -> bool {
    let is_worker = || name_in(&format!("/proc/self/task/{thread}/comm")).is_none_or(|name| name.starts_with("iou-"));
    robust_list(thread).is_none() && !has_ended(thread) && !is_worker()
}

fn robust_list(thread: pid_t) -> Option<Word> {
    let mut head: Word = 0;
    let mut size = 0_usize;
    // SAFETY: the call writes a word to each place.
    unsafe { libc::syscall(libc::SYS_get_robust_list, thread, &raw mut head, &raw mut size) };
    (head != 0).then_some(head)
}

/// A root if the kernel would call a function at these addresses for a signal, and not a relay.
pub(super) fn raw_handler(connector: &str, image: &[Range<usize>]) -> Option<Root> {
    let leads_in = |action: relays::Action| image.iter().any(|file| file.contains(&action.sa_sigaction));
    let signal = (1..=64).find(|&signal| relays::current(signal).is_some_and(leads_in))?;
    let detail =
        format!("it has made one of its functions the handler of signal {signal}, by a system call of its own");
    Some(Root::new(
        RootKind::Callback,
        connector,
        detail,
        "put the earlier handler back in a release hook",
    ))
}

/// A root if a thread has a robust mutex locked in this memory.
///
/// The mutex is a link in that thread's list, which glibc writes to. And others are waiting to hear of its owner's death.
pub(super) fn locked_mutex(connector: &str, memory: &[Range<usize>]) -> Option<Root> {
    /// As far as the kernel follows a list.
    const LONGEST: usize = 2048;
    let holds_one = |&thread: &pid_t| {
        let Some(head) = robust_list(thread) else { return false };
        let next = |&link: &Word| {
            peek(link, &mut [0])
                .first()
                .map(|next| next & !1)
                .filter(|&next| next != head)
        };
        let mut links = std::iter::successors(Some(head), next).skip(1).take(LONGEST);
        links.any(|link| memory.iter().any(|range| range.contains(&link)))
    };
    let Some(threads) = visible_threads() else {
        return Some(blind(connector, "robust mutexes"));
    };
    let thread = threads.into_iter().find(holds_one)?;
    let detail = format!("it has left a robust mutex locked by thread {thread}");
    Some(Root::new(
        RootKind::Call,
        connector,
        detail,
        "unlock it before the call that locked it returns",
    ))
}
