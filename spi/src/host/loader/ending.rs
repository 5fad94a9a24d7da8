//! The loaders that are between their last lease and their report, and the threads that release them.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use crate::LoaderId;
use crate::fork::{Condvar, Mutex, generation};
use crate::host::base::spawn::spawn;

type Release = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(super) struct Ending {
    loaders: Mutex<Vec<(LoaderId, PluginSet)>>,
    has_fewer: Condvar,
    /// One for each plugin set, so that one connector's slow hooks delay no other's.
    pools: Arc<Mutex<HashMap<PluginSet, Pool>>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct PluginSet {
    /// The ids of its files' contents.
    contents: Vec<u64>,
    /// The child of a `fork` must not wait for releases whose threads it lacks.
    generation: u32,
}

#[derive(Default)]
struct Pool {
    waiting: VecDeque<Release>,
    threads: usize,
}

impl Ending {
    pub fn add(&self, loader: LoaderId, contents: Vec<u64>) {
        self.loaders.locked().push((
            loader,
            PluginSet {
                contents,
                generation: generation(),
            },
        ));
    }

    pub fn remove(&self, loader: LoaderId) {
        self.loaders.locked().retain(|(other, _)| *other != loader);
        self.has_fewer.notify_all();
    }

    /// Waits while at least `count` have this content. Returns how many do, once that has changed
    /// or at the deadline, or `None` if it did not have to wait.
    pub fn wait_while(&self, content: u64, count: usize, deadline: Instant) -> Option<usize> {
        let has_content = |set: &PluginSet| set.generation == generation() && set.contents.contains(&content);
        let tally = |loaders: &[(_, PluginSet)]| loaders.iter().filter(|(_, set)| has_content(set)).count();
        let loaders = self.loaders.locked();
        let before = tally(&loaders);
        if before < count {
            return None;
        }
        let timeout = deadline.saturating_duration_since(Instant::now());
        Some(tally(
            &self
                .has_fewer
                .wait_while(loaders, timeout, |loaders| tally(loaders) == before),
        ))
    }

    /// Runs `release` on one of at most `max_threads` threads for these contents, which end when none is waiting.
    pub fn run_in_background(&self, contents: Vec<u64>, max_threads: usize, release: impl FnOnce() + Send + 'static) {
        let set = PluginSet {
            contents,
            generation: generation(),
        };
        let mut pools = self.pools.locked();
        let pool = pools.entry(set.clone()).or_default();
        pool.waiting.push_back(Box::new(release));
        if pool.threads >= max_threads.max(1) {
            return;
        }
        pool.threads += 1;
        drop(pools);

        let pools = self.pools.clone();
        let next = move || {
            let mut pools = pools.locked();
            let pool = pools.get_mut(&set)?;
            let next = pool.waiting.pop_front();
            pool.threads -= usize::from(next.is_none());
            if pool.threads == 0 {
                pools.remove(&set);
            }
            next
        };
        spawn("unmoor-release", move || {
            while let Some(release) = next() {
                release();
            }
        });
    }
}
