//! Asks a guest what it holds. A status must not hang with a guest that has stopped.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use super::protocol::Guest;
use crate::fork::Mutex;
use crate::host::base::Usage;
use crate::{Handle, Serde};

const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct UsageCache {
    /// What its images hold, and the memory of their copies.
    latest: Mutex<(Usage, u64)>,
    /// A guest that never answers costs only one thread.
    is_asking: AtomicBool,
}

impl UsageCache {
    /// The guest's answer, or else its latest one.
    pub fn ask(self: &Arc<Self>, guest: Handle<dyn Guest>) -> (Usage, u64) {
        if !self.is_asking.swap(true, Ordering::Relaxed) {
            self.refresh(guest);
        }
        *self.latest.locked()
    }

    fn refresh(self: &Arc<Self>, guest: Handle<dyn Guest>) {
        let (sender, done) = mpsc::sync_channel(1);
        let cache = self.clone();
        let ask = move || {
            if let Ok((Serde(usage), copy_bytes)) = guest.usage() {
                *cache.latest.locked() = (usage, copy_bytes);
            }
            cache.is_asking.store(false, Ordering::Relaxed);
            _ = sender.send(());
        };
        match thread::Builder::new().name("unmoor-status".to_owned()).spawn(ask) {
            Ok(_) => _ = done.recv_timeout(PATIENCE),
            Err(_) => self.is_asking.store(false, Ordering::Relaxed),
        }
    }
}
