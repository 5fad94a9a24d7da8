//! Keeps pinned loaders, looks at them again, and limits their number.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use super::record::{HostState, LoaderRecord, State};
use super::resources::Resources;
use super::unload::unload;
use crate::host::base::sync::Lock;
use crate::host::base::{LoadError, Outcome};
use crate::host::files::Content;
use crate::panic::note;

pub(super) fn add(loader: &Arc<LoaderRecord>, resources: Resources) {
    put_back(loader, resources);
    let mut pinned = loader.host.pinned.locked();
    pinned.loaders.push(loader.clone());
    pinned.pause = Duration::from_millis(10);
    if !pinned.has_watcher {
        let host = loader.host.clone();
        // Without a thread, the next pinned loader or refused load looks again.
        pinned.has_watcher =
            thread::Builder::new().name("unmoor-pinned".to_owned()).spawn(move || watch(&host)).is_ok();
    }
}

pub(crate) fn revisit(host: &HostState) {
    let loaders = host.pinned.locked().loaders.clone();
    for loader in loaders {
        let Some(mut resources) = loader.state.locked().pinned_resources().and_then(Option::take) else { continue };
        let report = unload(&loader, &mut resources, Duration::ZERO);
        if report.outcome == Outcome::Unloaded {
            host.pinned.locked().loaders.retain(|other| other.id != loader.id);
            note!(INFO, "host::pinned", loader = loader.label, "a pinned loader lost its last root and was unloaded");
            host.announce(&report);
        } else {
            put_back(&loader, resources);
        }
    }
}

fn put_back(loader: &LoaderRecord, resources: Resources) {
    *loader.state.locked().pinned_resources().expect("only the holder of its resources moves it on") = Some(resources);
}

/// Refuses a file that has roots in too many pinned loaders, even after another look.
///
/// A sibling of the connector at fault still loads, and so does a new version of its file.
pub(super) fn admit(host: &HostState, file: &Content) -> Result<(), LoadError> {
    let connector = &file.manifest.name;
    let root_in = |loader: &Arc<LoaderRecord>| {
        loader.connectors.all().iter().find(|loaded| loaded.content.id == file.id)?;
        let State::Pinned { roots, .. } = &*loader.state.locked() else { return None };
        roots.iter().find(|root| root.connector.split(", ").any(|name| name == connector)).cloned()
    };
    let check = || match &host.pinned.locked().loaders.iter().filter_map(root_in).collect::<Vec<_>>()[..] {
        roots @ [.., latest] if roots.len() >= host.settings.max_pinned => {
            Err(LoadError::TooManyPinned { connector: connector.clone(), count: roots.len(), root: latest.to_string() })
        }
        _ => Ok(()),
    };
    check().or_else(|_| {
        revisit(host);
        check()
    })
}

/// Runs while some pinned loader could still come free.
fn watch(host: &HostState) {
    let is_pinned_for_good = |loader: &Arc<LoaderRecord>| matches!(&*loader.state.locked(), State::Pinned { resources: Some(resources), .. } if resources.is_pinned_for_good());
    loop {
        let mut pinned = host.pinned.locked();
        pinned.has_watcher = !pinned.loaders.iter().all(is_pinned_for_good);
        if !pinned.has_watcher {
            return;
        }
        let pause = pinned.pause;
        pinned.pause = (pause * 2).min(Duration::from_secs(1));
        drop(pinned);
        thread::sleep(pause);
        revisit(host);
    }
}
