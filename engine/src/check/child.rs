//! The process that loads the connector, and may not survive it.
//!
//! It is as unkind as a busy engine. Loaders overlap and end in no fixed order, several are exercised
//! at once, calls come from threads that end before or after a release, and it forks now and then.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs, process, thread};

use serde::{Deserialize, Serialize};
use unmoor_spi::host::{
    DanglingPointer, Quarantine, UnmappedRanges, fork_and_wait, free_thread_keys, has_go_runtime, trim_heap,
};

use super::caller::{Caller, Work};
use super::leaks::{Reading, is_sampled, warm_up};
use super::{Check, causes};
use crate::footprint::resident_beside_heap;
use crate::{
    Config, ConnectorKind, Crash, Engine, Error, Footprint, HookResult, Lease, LoadError, Loader, LoaderState, Outcome,
    Report,
};

/// Names a folder with the [`REQUEST`], where the child appends [`EVENTS`] as lines of JSON.
/// Standard output would not do, since the connector may print.
pub(super) const VARIABLE: &str = "UNMOOR_CHECK_FOLDER";
pub(super) const REQUEST: &str = "request.json";
/// If this is there too, the child only looks for the causes of leaks.
pub(super) const LEAKS: &str = "leaks";
pub(super) const EVENTS: &str = "events.jsonl";

/// At most so many of the latest images have their addresses kept inaccessible.
const QUARANTINED: u64 = 128;

/// The most exercises that run at the same time.
const AT_ONCE: usize = 4;

/// How long a loader may stay pinned, so that a busy machine does not fail a connector whose threads do end.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
pub(super) enum Event {
    /// What the child is about to do, which is where a crash would be.
    Doing(String),
    Released(Box<Report>),
    Sampled(Reading),
    NotLoaded(String),
    Failed(String),
    /// The process of an isolated loader has.
    Crashed(Crash),
    Dangling(DanglingPointer),
    Causes(Vec<String>),
    Warning(String),
    /// A warning that fails a strict check.
    Lapse(String),
    Finished,
}

/// In a check's child process, does the work and exits. Elsewhere, returns at once.
pub fn serve_if_child() {
    serve(None);
}

/// Serves a check as [`serve_if_child`] does, with `work` in place of the connectors' own exercises.
pub fn serve_if_child_with(work: Work) {
    serve(Some(work));
}

fn serve(work: Option<Work>) {
    let Some(folder) = env::var_os(VARIABLE).map(PathBuf::from) else {
        return;
    };
    let task = if folder.join(LEAKS).exists() {
        Run::find_causes
    } else {
        Run::serve
    };
    if let Err(error) = Run::new(&folder, work).and_then(task) {
        eprintln!("the check's child process failed: {error}");
        process::exit(1);
    }
    process::exit(0);
}

struct Run {
    check: Check,
    events: File,
    engine: Engine,
    work: Option<Work>,
    /// It outlives every image, as an engine's worker would.
    worker: Caller,
    live: VecDeque<Job>,
    gone: VecDeque<(UnmappedRanges, Option<Quarantine>)>,
    /// Whether the connector vouches for a library, which stays loaded between the cycles.
    has_lasting_code: bool,
    /// Whether the verdict is settled, so that further cycles would add nothing.
    is_over: bool,
}

struct Job {
    cycle: u64,
    lease: Lease,
    is_exercised: bool,
    /// A thread that has called it, and ends after its release.
    caller: Option<Caller>,
}

impl Run {
    fn new(folder: &Path, work: Option<Work>) -> io::Result<Self> {
        let check: Check = serde_json::from_slice(&fs::read(folder.join(REQUEST))?)?;
        let events = File::options().append(true).open(folder.join(EVENTS))?;
        let mut config = Config {
            search_path: check.search_path.clone(),
            isolate: check.isolate,
            ..Config::default()
        };
        config.settings.reset = check.reset;
        config.settings.run_hooks = check.run_hooks;
        config.settings.allow_writable = check.allow_writable;
        let engine = Engine::new(config);
        let worker = caller(work)?;
        Ok(Self {
            check,
            events,
            engine,
            work,
            worker,
            live: VecDeque::new(),
            gone: VecDeque::new(),
            has_lasting_code: false,
            is_over: false,
        })
    }

    fn serve(mut self) -> io::Result<()> {
        let warm_up = warm_up(self.check.cycles, self.check.overlap);
        let most = self.check.overlap.saturating_sub(1);
        for cycle in 1..=self.check.cycles {
            self.load(cycle)?;
            let is_sampled = is_sampled(cycle, self.check.cycles, warm_up);
            let staying = match cycle {
                // The first is alone, so that a root is reported at once.
                _ if cycle == 1 || is_sampled || most == 0 => 0,
                _ if cycle < warm_up => most,
                // From then on the number climbs again and again.
                _ => 1 + cycle / 2 % most,
            };
            while self.live.len() as u64 > staying && !self.is_over {
                let at = if cycle % 5 == 0 { self.live.len() / 2 } else { 0 };
                self.release(at)?;
            }
            if self.is_over {
                break;
            }
            if cycle % 16 == 1 || cycle == self.check.cycles {
                self.fork()?;
            }
            if is_sampled {
                self.sample(cycle)?;
            }
            // A sample unmaps the images that were reset, and in a short run every cycle follows one.
            if is_sampled && self.check.reset && cycle < self.check.cycles {
                self.doing("running a job for the next one to follow")?;
                // A job that cannot be loaded is left for the next cycle to tell of.
                _ = self.run_unjudged(&self.worker);
            }
        }

        self.doing("ending the threads that exercised it")?;
        self.live.clear();
        self.worker.end();
        self.doing("exiting")?;
        self.engine.shutdown(self.check.timeout / 2);
        self.tell(Event::Finished)?;
        // Libraries' own cleanup is still to come, and may follow a dangling pointer too.
        std::mem::forget(self.gone);
        Ok(())
    }

    fn find_causes(self) -> io::Result<()> {
        let cycle = || {
            self.doing("tracing")?;
            self.run_unjudged(&caller(self.work)?)
        };
        self.tell(Event::Causes(causes::find(cycle)?))
    }

    fn run_unjudged(&self, caller: &Caller) -> io::Result<()> {
        let lease = self.acquire(0).map_err(io::Error::other)?;
        _ = caller.exercise(&lease)?;
        self.engine.release(lease);
        Ok(())
    }

    fn acquire(&self, cycle: u64) -> Result<Lease, Error> {
        self.engine.acquire(
            &cycle.to_string(),
            self.check.library.iter().chain(&self.check.companions),
        )
    }

    fn load(&mut self, cycle: u64) -> io::Result<()> {
        self.doing("loading")?;
        let lease = match self.acquire(cycle) {
            Ok(lease) => lease,
            Err(error) => return self.end_without_load(&error),
        };
        if cycle == 1 {
            self.inspect(&lease)?;
        }
        // Half are exercised late, when images that were loaded beside them have gone.
        self.live.push_back(Job {
            cycle,
            lease,
            is_exercised: false,
            caller: None,
        });
        if cycle % 2 == 1 {
            self.exercise(&[self.live.len() - 1])
        } else {
            Ok(())
        }
    }

    /// Exercises the live jobs at these places, all at once.
    fn exercise(&mut self, places: &[usize]) -> io::Result<()> {
        self.doing("exercising")?;
        for &at in places {
            let job = &mut self.live[at];
            job.is_exercised = true;
            job.caller = (job.cycle % 3 != 1).then(|| caller(self.work)).transpose()?;
        }
        let jobs = || {
            places
                .iter()
                .map(|&at| (self.live[at].caller.as_ref().unwrap_or(&self.worker), &self.live[at]))
        };
        for (caller, job) in jobs() {
            caller.begin(&job.lease)?;
        }
        let results = jobs()
            .map(|(caller, _)| caller.finish())
            .collect::<io::Result<Vec<_>>>()?;
        for &at in places {
            let job = &mut self.live[at];
            job.caller.take_if(|_| job.cycle.is_multiple_of(3));
        }

        let Some(message) = results.into_iter().find_map(Result::err) else {
            return Ok(());
        };
        if let Some(crash) = self.live.iter().find_map(|job| job.lease.loader().crash()) {
            return self.end_with(Event::Crashed(crash));
        }
        let what = if self.work.is_some() { "job" } else { "exercise" };
        let when = if places.len() > 1 {
            " while others ran at the same time"
        } else {
            ""
        };
        self.end_with(Event::Failed(format!("the {what} failed{when}: {message}")))
    }

    fn release(&mut self, at: usize) -> io::Result<()> {
        if !self.live[at].is_exercised {
            let others = (0..self.live.len()).filter(|&other| other != at && !self.live[other].is_exercised);
            self.exercise(&Vec::from_iter([at].into_iter().chain(others).take(AT_ONCE)))?;
        }
        let job = self.live.remove(at).expect("it is live");
        self.doing("releasing")?;
        let loader = job.lease.loader();
        let mut report = self.engine.release(job.lease);
        for hook in report.hooks.iter().filter(|hook| hook.result != HookResult::Ok) {
            self.tell(Event::Lapse(format!("hook `{}` did not end well", hook.name)))?;
        }
        if report.outcome == Outcome::Pinned && unloads_soon(&loader) {
            self.tell(Event::Warning(
                "it was pinned for a moment, past the grace that engines give by default".to_owned(),
            ))?;
            report.outcome = Outcome::Unloaded;
            report.roots = Vec::new();
        }
        if report.needs_sweep_all {
            self.tell(Event::Warning(
                "it leaves memory or streams to the sweep. In a host that calls its symbols, those are swept only \
                 with `PlainLibrary::sweep_all` or `UNMOOR_SWEEP_ALL()`"
                    .to_owned(),
            ))?;
        }
        if let Some(crash) = &report.crash {
            self.end_with(Event::Crashed(crash.clone()))?;
        }
        self.is_over |= report.outcome != Outcome::Unloaded;
        self.tell(Event::Released(report.into()))?;
        for unmapped in loader.unmapped_ranges() {
            self.bury(unmapped, job.cycle)?;
        }
        self.doing("ending a thread that had called it")
    }

    fn bury(&mut self, unmapped: UnmappedRanges, cycle: u64) -> io::Result<()> {
        let quarantine = unmapped.quarantine();
        if cycle <= 16 || cycle.is_multiple_of(31) {
            for pointer in unmapped.dangling_pointers() {
                self.is_over |= !pointer.is_in_connector;
                self.tell(Event::Dangling(pointer))?;
            }
        }
        // Their records take memory, so their number must not rise between the samples.
        if self.gone.len() as u64 == QUARANTINED.min(warm_up(self.check.cycles, self.check.overlap)) {
            self.gone.pop_front();
        }
        self.gone.push_back((unmapped, Some(quarantine)));
        Ok(())
    }

    fn fork(&self) -> io::Result<()> {
        self.doing("forking")?;
        let status = fork_and_wait()?;
        status
            .success()
            .then_some(())
            .ok_or_else(|| io::Error::other(format!("its forked child ended with {status}")))
    }

    /// With nothing loaded, and without what is kept on purpose.
    fn sample(&mut self, cycle: u64) -> io::Result<()> {
        for (_, quarantine) in &mut self.gone {
            *quarantine = None;
        }
        self.engine.host().set_max_kept_bytes(0);
        drop_cached_stacks()?;
        let allocated = trim_heap();
        let mut footprint = Footprint::settled(process::id())?;
        // The blocks that stay spread over more and more pages of the heap, so its pages would show a leak where there is none.
        footprint.resident_bytes = resident_beside_heap()? + allocated;
        let free_keys = free_thread_keys().unwrap_or(0) as u64;
        let has_lasting_code = self.has_lasting_code || footprint.images > 0;
        self.engine.host().set_max_kept_bytes(u64::MAX);
        for (unmapped, quarantine) in &mut self.gone {
            *quarantine = Some(unmapped.quarantine());
        }
        let sample = crate::growth::Sample {
            cycle,
            footprint,
            free_keys,
        };
        self.tell(Event::Sampled(Reading {
            sample,
            has_lasting_code,
            has_go: has_go_runtime(),
        }))
    }

    /// Tells what the manifests alone show.
    fn inspect(&mut self, lease: &Lease) -> io::Result<()> {
        for connector in lease.connectors() {
            let is_here = !lease.loader().is_isolated();
            self.has_lasting_code |= is_here && !connector.manifest.vouched.is_empty();
            if connector.exercises == 0 && self.work.is_none() {
                let lack = match connector.manifest.kind {
                    ConnectorKind::Rust => "it has no `exercise!`",
                    ConnectorKind::C => "it has no `UNMOOR_EXERCISE`",
                    _ => "it is a plain library, and no `--call` names a function of it",
                };
                self.tell(Event::Lapse(format!("{lack}, so it was only loaded and released")))?;
            }
            if let Some(why) = connector.static_tls
                && is_here
                && self.check.overlap > 1
            {
                self.end_with(Event::Failed(format!("it will stop loading when jobs overlap: {why}")))?;
            }
        }
        Ok(())
    }

    fn end_without_load(&mut self, error: &Error) -> io::Result<()> {
        if let Error::Load(LoadError::Failed { report, .. }) = error
            && let Some(crash) = &report.crash
        {
            // The crash may only have followed the cause.
            self.tell(Event::Warning(error.to_string()))?;
            return self.end_with(Event::Crashed(crash.clone()));
        }
        self.end_with(Event::NotLoaded(error.to_string()))
    }

    /// Tells an event that ends the check.
    fn end_with(&mut self, event: Event) -> io::Result<()> {
        self.is_over = true;
        self.tell(event)
    }

    fn doing(&self, what: &str) -> io::Result<()> {
        self.tell(Event::Doing(what.to_owned()))
    }

    fn tell(&self, event: Event) -> io::Result<()> {
        (&self.events).write_all(&[serde_json::to_vec(&event)?, vec![b'\n']].concat())
    }
}

/// glibc caches 40 MiB of ended threads' stacks. Each stays resident as deep as any thread has used it, up to
/// 128 KiB on Arm, so they fill slowly, like a leak. A stack that is larger than the cache pushes all out.
fn drop_cached_stacks() -> io::Result<()> {
    _ = thread::Builder::new().stack_size(41 << 20).spawn(|| {})?.join();
    Ok(())
}

fn caller(work: Option<Work>) -> io::Result<Caller> {
    Caller::start(work.unwrap_or(&|lease| lease.exercise()))
}

fn unloads_soon(loader: &Loader) -> bool {
    let start = Instant::now();
    while loader.status().state != LoaderState::Unloaded && start.elapsed() < PATIENCE {
        thread::sleep(Duration::from_millis(10));
    }
    loader.status().state == LoaderState::Unloaded
}
