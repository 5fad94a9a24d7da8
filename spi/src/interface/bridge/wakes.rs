//! Wakes, which cross on the control socket as the numbers of their tasks.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::thread;

use super::socket::{MAX_PACKET, Socket};
use crate::fork::Mutex;
use crate::panic::contain;

const MAX_IN_PACKET: usize = MAX_PACKET / size_of::<u64>();

/// The wakes of this side's tasks, on their way out. Whoever wakes never waits for the other side.
pub struct Outbox {
    control: Arc<Socket>,
    /// What did not fit in the socket. While there is a set, a thread is sending it.
    backlog: Mutex<Option<BTreeSet<u64>>>,
}

struct TaskWaker {
    outbox: Arc<Outbox>,
    task: u64,
}

/// Who is waiting for each of the other side's tasks.
#[derive(Default)]
pub struct Waiting(Mutex<BTreeMap<u64, Waker>>);

impl Outbox {
    pub fn new(control: Arc<Socket>) -> Arc<Self> {
        let backlog = Mutex::default();
        Arc::new(Self { control, backlog })
    }

    pub fn waker(self: &Arc<Self>, task: u64) -> Waker {
        let outbox = self.clone();
        Arc::new(TaskWaker { outbox, task }).into()
    }

    fn send(self: &Arc<Self>, task: u64) {
        let mut backlog = self.backlog.locked();
        if let Some(backlog) = &mut *backlog {
            backlog.insert(task);
            return;
        }
        let sent = self.control.try_send(&task.to_ne_bytes());
        if sent.is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
            *backlog = Some(BTreeSet::from([task]));
            drop(backlog);
            let outbox = self.clone();
            let sender = thread::Builder::new().name("unmoor-wakes".to_owned());
            if sender.spawn(move || outbox.drain()).is_err() {
                self.drain();
            }
        }
    }

    fn drain(&self) {
        loop {
            let mut backlog = self.backlog.locked();
            let tasks = std::iter::from_fn(|| backlog.as_mut()?.pop_first()).take(MAX_IN_PACKET);
            let packet: Vec<_> = tasks.flat_map(u64::to_ne_bytes).collect();
            if packet.is_empty() {
                *backlog = None;
                return;
            }
            drop(backlog);
            _ = self.control.send(&packet, &[]);
        }
    }
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.outbox.send(self.task);
    }
}

impl Waiting {
    pub fn set(&self, task: u64, waker: Waker) {
        let _dropped_after_the_lock = self.0.locked().insert(task, waker);
    }

    pub fn remove(&self, task: u64) -> Option<Waker> {
        self.0.locked().remove(&task)
    }

    /// Wakes the tasks that a packet names. Some may have ended since.
    pub fn wake(&self, packet: &[u8]) {
        for task in packet.as_chunks().0 {
            let waker = self.remove(u64::from_ne_bytes(*task));
            _ = contain(|| waker.map(Waker::wake));
        }
    }

    pub fn wake_all(&self) {
        let all = std::mem::take(&mut *self.0.locked());
        for waker in all.into_values() {
            _ = contain(|| waker.wake());
        }
    }
}
