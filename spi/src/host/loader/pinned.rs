//! Keeps pinned loaders, looks at them again, and limits their number.

use std::collections::HashSet;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::record::{HostState, LoaderRecord, State};
use super::resources::Resources;
use super::unload::{Patience, after, unload};
use crate::LoaderId;
use crate::fork::generation;
use crate::host::base::counter::Note;
use crate::host::base::{LoadError, Outcome, Report};
use crate::host::files::Content;
use crate::panic::note;

/// Counts it against the limit. Nobody looks at it again until it has its resources.
pub(super) fn list(loader: &Arc<LoaderRecord>) {
    loader.host.pinned.locked().loaders.push(loader.clone());
}

pub(super) fn watch_over(loader: &LoaderRecord, resources: Resources) {
    put_back(loader, resources);
    let mut pinned = loader.host.pinned.locked();
    pinned.pause = Duration::from_millis(10);
    if pinned.watched_in != Some(generation()) {
        let host = loader.host.clone();
        // Without a thread, the next pinned loader or refused load looks again.
        let watcher = thread::Builder::new()
            .name("unmoor-pinned".to_owned())
            .spawn(move || watch(&host));
        pinned.watched_in = watcher.is_ok().then(generation);
    }
}

pub(crate) fn revisit(host: &HostState) {
    let loaders = host.pinned.locked().loaders.clone();
    look_at(host, loaders);
}

fn look_at(host: &HostState, loaders: Vec<Arc<LoaderRecord>>) {
    for loader in loaders {
        let Some(mut resources) = loader.state.locked().pinned_resources().and_then(Option::take) else {
            continue;
        };
        let report = unload(&loader, &mut resources, Patience::BRIEF);
        if report.outcome == Outcome::Unloaded {
            host.pinned.locked().loaders.retain(|other| other.id != loader.id);
            let report = Report {
                hooks: resources.hooks.take_reports(),
                ..report
            };
            note!(
                INFO,
                "host::pinned",
                loader = loader.label,
                "a pinned loader lost its last root and was unloaded"
            );
            host.announce(&report);
        } else {
            put_back(&loader, resources);
        }
    }
}

fn put_back(loader: &LoaderRecord, resources: Resources) {
    *loader
        .state
        .locked()
        .pinned_resources()
        .expect("only the holder of its resources moves it on") = Some(resources);
}

/// Refuses a file that has roots in too many pinned loaders, even after another look.
///
/// Releases under way may all end pinned, so while they could reach the limit this waits for them.
/// A sibling of the connector at fault still loads, and so does a new version of its file.
pub(super) fn admit(host: &HostState, file: &Content) -> Result<(), LoadError> {
    let connector = &file.manifest.name;
    let root_in = |loader: &Arc<LoaderRecord>| {
        if !loader.has_image_of(file.id) {
            return None;
        }
        let State::Pinned { roots, .. } = &*loader.state.locked() else {
            return None;
        };
        roots
            .iter()
            .find(|root| root.connector.split(", ").any(|name| name == connector))
            .cloned()
    };
    let roots = || {
        host.pinned
            .locked()
            .loaders
            .iter()
            .filter_map(root_in)
            .collect::<Vec<_>>()
    };
    let refuse = |count, root| {
        Err(LoadError::TooManyPinned {
            connector: connector.clone(),
            count,
            root,
        })
    };

    let settings = &host.settings;
    let limit = host.settings.max_pinned.max(1);
    let deadline = after(settings.hook_timeout.saturating_add(settings.grace).saturating_mul(2));
    loop {
        let mut pinned = roots();
        if pinned.len() >= limit {
            revisit(host);
            pinned = roots();
        }
        if let [.., latest] = &pinned[..]
            && pinned.len() >= limit
        {
            return refuse(pinned.len(), latest.to_string());
        }
        match host.ending.wait_while(file.id, limit - pinned.len(), deadline) {
            None => return Ok(()),
            Some(ending) if Instant::now() >= deadline => {
                return refuse(
                    pinned.len() + ending,
                    "a release has not ended, long after its hooks' deadline".to_owned(),
                );
            }
            Some(_) => {}
        }
    }
}

/// Runs while some pinned loader could still come free.
fn watch(host: &HostState) {
    loop {
        let mut pinned = host.pinned.locked();
        let hopeful = hopeful(&pinned.loaders);
        if hopeful.is_empty() {
            pinned.watched_in = None;
            return;
        }
        let pause = pinned.pause;
        pinned.pause = (pause * 2).min(Duration::from_secs(1));
        drop(pinned);
        thread::sleep(pause);
        look_at(host, hopeful);
    }
}

/// Those that are not stuck. One is stuck if its root is for good, if only its own code could
/// remove that and none will run, or if it is held by a stuck one that will not let go.
fn hopeful(loaders: &[Arc<LoaderRecord>]) -> Vec<Arc<LoaderRecord>> {
    let those = |test: fn(&Resources) -> bool| -> HashSet<_> {
        let passes = |loader: &&Arc<LoaderRecord>| matches!(&*loader.state.locked(), State::Pinned { resources: Some(resources), .. } if test(resources));
        loaders.iter().filter(passes).map(|loader| loader.id).collect()
    };
    let holder = |note: &Note| match note {
        Note::Object { holder, .. } => Some(holder.as_ref().map_or(LoaderId::HOST, |image| image.loader)),
        _ => None,
    };
    let holders = |loader: &LoaderRecord| loader.counter.holds.loans(holder).into_iter().flatten();
    // Both start from all that might be, since loaders can hold each other.
    let narrow = |mut set: HashSet<LoaderId>, stays: &dyn Fn(&LoaderRecord, &HashSet<LoaderId>) -> bool| {
        while let Some(leaving) = loaders
            .iter()
            .find(|loader| set.contains(&loader.id) && !stays(loader, &set))
        {
            set.remove(&leaving.id);
        }
        set
    };

    let silent = narrow(those(Resources::is_idle), &|loader, silent| {
        holders(loader).all(|holder| silent.contains(&holder))
    });
    let for_good = those(Resources::is_pinned_for_good);
    let left_open = those(Resources::has_left_something_open);
    let stuck = narrow(those(|_| true), &|loader, stuck| {
        let is_stuck_child = |child: &Arc<LoaderRecord>| {
            stuck.contains(&child.id) && child.parents.iter().any(|parent| parent.id == loader.id)
        };
        for_good.contains(&loader.id)
            || (left_open.contains(&loader.id) && silent.contains(&loader.id))
            || holders(loader).any(|holder| stuck.contains(&holder) && silent.contains(&holder))
            || loaders.iter().any(is_stuck_child)
    });
    loaders
        .iter()
        .filter(|loader| !stuck.contains(&loader.id))
        .cloned()
        .collect()
}
