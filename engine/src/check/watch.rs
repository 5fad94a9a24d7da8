//! Follows the child process from outside, and reaches the verdict.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use super::child::{EVENTS, Event, LEAKS, REQUEST, VARIABLE};
use super::leaks::{self, Reading};
use super::{Check, CheckError, Findings, Verdict};

/// What the child has said so far.
#[derive(Default)]
struct Account {
    findings: Findings,
    samples: Vec<Reading>,
    doing: Option<String>,
    not_loaded: Option<String>,
    lapse: Option<String>,
    crash: Option<String>,
    is_finished: bool,
}

/// Ends the child however the watch ends.
struct Reaped(Child);

impl Drop for Reaped {
    fn drop(&mut self) {
        if self.0.kill().is_ok() {
            _ = self.0.wait();
        }
    }
}

pub(super) fn watch(
    check: &Check,
    mut command: Command,
    mut on_progress: impl FnMut(u64) -> io::Result<()>,
) -> Result<Findings, CheckError> {
    let folder = tempfile::Builder::new().prefix("unmoor-check-").tempdir()?;
    fs::write(
        folder.path().join(REQUEST),
        serde_json::to_vec(check).map_err(io::Error::from)?,
    )?;
    // Threads that come and go would fill one of glibc's arenas after another, which looks like a leak.
    command.env("MALLOC_ARENA_MAX", "1");
    // So would the free blocks that it caches for each thread, which spread over more and more pages.
    let inherited = env::var_os("GLIBC_TUNABLES").filter(|tunables| !tunables.is_empty());
    let tunables = Vec::from_iter(inherited.into_iter().chain(["glibc.malloc.tcache_count=0".into()]));
    command.env("GLIBC_TUNABLES", tunables.join(OsStr::new(":")));
    // And so would the heap of a library in Go, which grows to 4 MiB before it is first collected.
    command.env("GOGC", "1");
    command
        .env(VARIABLE, folder.path())
        .stdin(Stdio::null())
        .stdout(io::stderr());
    let (account, status) = follow(check, &mut command, folder.path(), &mut on_progress)?;
    let mut findings = account.conclude(status, check)?;
    if findings.verdict == Verdict::Leaks {
        // The verdict stands, whatever the connector does in this run.
        fs::write(folder.path().join(LEAKS), "")?;
        command
            .env("LD_BIND_NOW", "1")
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let (account, _) = follow(check, &mut command, folder.path(), |_| on_progress(findings.cycles))?;
        findings.causes = account.findings.causes;
    }
    Ok(findings)
}

/// The status is `None` for a child that hung.
fn follow(
    check: &Check,
    command: &mut Command,
    folder: &Path,
    mut on_progress: impl FnMut(u64) -> io::Result<()>,
) -> io::Result<(Account, Option<ExitStatus>)> {
    fs::write(folder.join(EVENTS), "")?;
    let mut events = BufReader::new(File::open(folder.join(EVENTS))?);
    let mut child = Reaped(command.spawn()?);
    let mut account = Account::default();
    let mut line = Vec::new();
    let mut last_heard = Instant::now();
    let status = loop {
        // Before the read, so that everything written before the exit is seen.
        let status = child.0.try_wait()?;
        while events.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            account.record(serde_json::from_slice(&std::mem::take(&mut line)).map_err(io::Error::from)?);
            last_heard = Instant::now();
        }
        on_progress(account.findings.cycles)?;
        if status.is_some() || last_heard.elapsed() > check.timeout {
            break status;
        }
        thread::sleep(Duration::from_millis(10));
    };
    Ok((account, status))
}

fn warn(findings: &mut Findings, warning: String) {
    if !findings.warnings.contains(&warning) && findings.warnings.len() < 16 {
        findings.warnings.push(warning);
    }
}

impl Account {
    fn record(&mut self, event: Event) {
        let findings = &mut self.findings;
        match event {
            Event::Doing(what) => self.doing = Some(what),
            Event::Released(report) => {
                findings.cycles += 1;
                let new: Vec<_> = report
                    .effects
                    .into_iter()
                    .filter(|effect| !findings.effects.contains(effect))
                    .collect();
                findings.effects.extend(new);
                findings.hooks = report.hooks;
                findings.resets = report.resets;
                findings.roots = report.roots;
                findings.swept = report.swept;
            }
            Event::Sampled(sample) => self.samples.push(sample),
            Event::NotLoaded(why) => self.not_loaded = Some(why),
            Event::Failed(why) => _ = findings.failure.get_or_insert(why),
            Event::Crashed(crash) => {
                let doing = self.doing.as_deref().unwrap_or_default();
                self.crash.get_or_insert(format!("its process {crash} while {doing}"));
            }
            Event::Dangling(pointer) if pointer.is_in_connector => warn(findings, pointer.to_string()),
            Event::Dangling(pointer) => {
                findings
                    .failure
                    .get_or_insert("a library keeps a pointer into the unloaded image".to_owned());
                findings.dangling.push(pointer);
            }
            Event::Causes(causes) => findings.causes = causes,
            Event::Warning(warning) => warn(findings, warning),
            Event::Lapse(warning) => {
                self.lapse.get_or_insert(warning.clone());
                warn(findings, warning);
            }
            Event::Finished => self.is_finished = true,
        }
    }

    /// `status` is `None` for a child that hung.
    fn conclude(self, status: Option<ExitStatus>, check: &Check) -> Result<Findings, CheckError> {
        let Self {
            mut findings,
            samples,
            doing,
            not_loaded,
            lapse,
            crash,
            is_finished,
        } = self;
        let Some(doing) = doing else {
            return Err(io::Error::other(
                "the child process never began it; pass `run_in_test` the test that calls it",
            )
            .into());
        };
        match not_loaded {
            Some(why) if findings.cycles == 0 => return Err(CheckError::NotLoaded(why)),
            Some(why) => findings.failure = Some(format!("it stopped loading: {why}")),
            None => {}
        }
        let died = match status {
            None => Some(format!("it hung for {:?} while {doing}, and was killed", check.timeout)),
            Some(status) if !status.success() || !is_finished => {
                Some(format!("the process ended with {status} while {doing}"))
            }
            Some(_) => crash,
        };
        findings.leaks = leaks::leaks(&samples);
        for (resource, added) in leaks::pools(&samples) {
            warn(
                &mut findings,
                format!(
                    "the {resource} of a parent or a shared library rose by {added}, as a pool's do while it fills"
                ),
            );
        }
        if is_finished && findings.cycles == check.cycles && !leaks::can_judge_memory(&samples) {
            warn(&mut findings, "the run is too short to judge memory".to_owned());
        }
        let lapse = match lapse {
            Some(lapse) if check.strict => Some(format!("the check is strict, and {lapse}")),
            _ => None,
        };
        let (verdict, failure) = match (died, findings.failure.take()) {
            (Some(died), _) => (Verdict::Crashed, Some(died)),
            (None, Some(failure)) => (Verdict::Failed, Some(failure)),
            _ if !findings.roots.is_empty() => (Verdict::Pinned, None),
            _ if !findings.leaks.is_empty() => (Verdict::Leaks, None),
            _ if lapse.is_some() => (Verdict::Failed, lapse),
            _ => (Verdict::Clean, None),
        };
        Ok(Findings {
            verdict,
            failure,
            ..findings
        })
    }
}
