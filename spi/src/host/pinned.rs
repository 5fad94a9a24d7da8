//! Keeps pinned loaders, looks at them again, and limits their number.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use super::file::Content;
use super::loader::Core;
use super::release::Remains;
use super::sync::{Lock, Mutex};
use super::{Host, LoadError, Outcome};
use crate::panic::note;

#[derive(Default)]
pub(super) struct Watch(Mutex<State>);

#[derive(Default)]
struct State {
    /// Each has its remains back in `Core::remains`, except during a look.
    loaders: Vec<Arc<Core>>,
    has_thread: bool,
    /// Doubles while nothing new is pinned.
    pause: Duration,
}

impl Watch {
    pub fn add(&self, core: Arc<Core>, remains: Remains) {
        let host = core.host.clone();
        *core.remains.locked() = Some(remains);
        let mut state = self.0.locked();
        state.loaders.push(core);
        state.pause = Duration::from_millis(10);
        if !state.has_thread {
            // Without a thread, the next pinned loader or refused load looks again.
            state.has_thread = thread::Builder::new().name("unmoor-pinned".to_owned()).spawn(|| watch(host)).is_ok();
        }
    }

    pub fn revisit(&self) {
        let loaders = self.0.locked().loaders.clone();
        for core in loaders {
            let Some(mut remains) = core.remains.locked().take() else { continue };
            let report = remains.unload(&core, Duration::ZERO);
            if report.outcome == Outcome::Unloaded {
                self.0.locked().loaders.retain(|other| other.id != core.id);
                note!(INFO, loader = core.label, "a pinned loader lost its last root and was unloaded");
                core.host.announce(&report);
            } else {
                *core.remains.locked() = Some(remains);
            }
        }
    }

    /// Refuses a file that has roots in `limit` pinned loaders, even after another look.
    ///
    /// A sibling of the connector at fault still loads, and so does a new version of its file.
    pub fn admit(&self, file: &Content, limit: usize) -> Result<(), LoadError> {
        let connector = &file.manifest.name;
        let root_in = |core: &Arc<Core>| {
            core.connectors().iter().find(|loaded| loaded.content.id == file.id)?;
            core.outbox.standing()?.into_iter().find(|root| root.connector.split(", ").any(|name| name == connector))
        };
        let check = || match &self.0.locked().loaders.iter().filter_map(root_in).collect::<Vec<_>>()[..] {
            roots @ [.., latest] if roots.len() >= limit => Err(LoadError::TooManyPinned {
                connector: connector.clone(),
                count: roots.len(),
                root: latest.to_string(),
            }),
            _ => Ok(()),
        };
        check().or_else(|_| {
            self.revisit();
            check()
        })
    }
}

/// Runs while some pinned loader could still come free.
fn watch(host: Host) {
    let watch = &host.0.pinned;
    loop {
        let mut state = watch.0.locked();
        state.has_thread =
            !state.loaders.iter().all(|core| core.remains.locked().as_ref().is_some_and(Remains::is_hopeless));
        if !state.has_thread {
            return;
        }
        let pause = state.pause;
        state.pause = (pause * 2).min(Duration::from_secs(1));
        drop(state);
        thread::sleep(pause);
        watch.revisit();
    }
}
