//! The process that loads the connector, and may not survive it.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;
use std::{env, fs, process, thread};

use serde::{Deserialize, Serialize};
use unmoor_spi::host::free_thread_keys;

use super::Check;
use super::growth::{Sample, is_sampled};
use crate::{Config, Engine, Footprint, Lease, Outcome, Report};

/// Names a folder with the [`REQUEST`], where the child appends [`EVENTS`] as lines of JSON.
/// Standard output would not do, since the connector may print.
pub(super) const VARIABLE: &str = "UNMOOR_CHECK_FOLDER";
pub(super) const REQUEST: &str = "request.json";
pub(super) const EVENTS: &str = "events.jsonl";

#[derive(Serialize, Deserialize)]
pub(super) enum Event {
    /// What the child is about to do, which is where a crash would be.
    Doing(String),
    Released(Report),
    Sampled(Sample),
    NotLoaded(String),
    ExerciseFailed(String),
    Finished,
}

/// In a check's child process, does the work and exits. Elsewhere, returns at once.
pub fn serve_if_child() {
    let Some(folder) = env::var_os(VARIABLE) else { return };
    if let Err(error) = serve(Path::new(&folder)) {
        eprintln!("the check's child process failed: {error}");
        process::exit(1);
    }
    process::exit(0);
}

fn serve(folder: &Path) -> io::Result<()> {
    let check: Check = serde_json::from_slice(&fs::read(folder.join(REQUEST))?)?;
    let events = File::options().append(true).open(folder.join(EVENTS))?;
    let tell = |event: Event| (&events).write_all(&[serde_json::to_vec(&event)?, vec![b'\n']].concat());
    let doing = |what: &str| tell(Event::Doing(what.to_owned()));

    let mut config = Config { search_path: check.search_path, ..Config::default() };
    config.settings.run_hooks = check.run_hooks;
    config.settings.allow_writable = check.allow_writable;
    // Longer than an engine's, so that a busy machine does not fail a connector whose threads do end.
    config.settings.grace = Duration::from_secs(2);
    let engine = Engine::new(config);

    // One thread exercises every image and outlives them all, as an engine's worker would.
    let ((leases, next_lease), (results, next_result)) = (mpsc::channel::<Lease>(), mpsc::channel());
    let worker = thread::Builder::new().name("exercise".to_owned());
    let worker =
        worker.spawn(move || next_lease.iter().try_for_each(|lease| results.send((lease.exercise(), lease))))?;

    for cycle in 1..=check.cycles {
        doing("loading")?;
        let lease = match engine.acquire(&cycle.to_string(), &check.library) {
            Ok(lease) => lease,
            Err(error) => return tell(Event::NotLoaded(error.to_string())),
        };
        doing("exercising")?;
        leases.send(lease).map_err(io::Error::other)?;
        let (exercised, lease) = next_result.recv().map_err(io::Error::other)?;
        doing("releasing")?;
        let report = engine.release(lease);
        let goes_on = report.outcome == Outcome::Unloaded && exercised.is_ok();
        tell(Event::Released(report))?;
        exercised.or_else(|message| tell(Event::ExerciseFailed(message)))?;
        if !goes_on {
            break;
        }
        if is_sampled(cycle, check.cycles) {
            let (footprint, free_keys) = (Footprint::settled(process::id())?, free_thread_keys().unwrap_or(0) as u64);
            tell(Event::Sampled(Sample { cycle, footprint, free_keys }))?;
        }
    }

    doing("ending the thread that exercised it")?;
    drop(leases);
    _ = worker.join();
    doing("exiting")?;
    engine.shutdown(check.timeout / 2);
    tell(Event::Finished)
}
