//! `unmoor check`.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;
use std::{env, io};

use anyhow::ensure;
use clap::value_parser;
use unmoor::shell::{Exit, Loading, Values, refuse_address, signals, terminal};
use unmoor_engine::check::{self, Verdict};
use unmoor_engine::{ConnectorSpec, Lease};
use unmoor_job::{Mode, Progress, RunOptions};

use super::plain::Plain;

#[derive(clap::Args)]
pub struct Check {
    /// A connector or any other shared library, or a connector's name, or a job file
    #[arg(value_name = "LIB.so|JOB.toml")]
    library: PathBuf,
    /// Load it this many times [default: 1100]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    cycles: Option<u64>,
    /// Keep up to this many loaders alive at once [default: 16]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=1000))]
    overlap: Option<u64>,
    /// Fail a connector that has no exercise, or a hook that does not end well
    #[arg(long)]
    strict: bool,
    /// Call it a hang when one step takes this long [default: 60]
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u64).range(1..=86_400))]
    timeout: Option<u64>,
    /// Skip the release hooks, to see the roots that they remove
    #[arg(long)]
    no_hooks: bool,
    /// Let a job commit, in every cycle
    #[arg(long)]
    commit: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    values: Values,
    #[command(flatten)]
    loading: Loading,
    #[command(flatten)]
    plain: Plain,
}

impl Check {
    pub fn run(self) -> anyhow::Result<Exit> {
        refuse_address(&self.library)?;
        let mut check = self.serve_if_child()?;
        check.cycles = self.cycles.unwrap_or(check.cycles);
        check.overlap = self.overlap.unwrap_or(check.overlap);
        check.strict = self.strict;
        check.timeout = self.timeout.map_or(check.timeout, Duration::from_secs);
        check.run_hooks = !self.no_hooks;
        check.search_path = self.loading.config().search_path;
        check.allow_writable = self.loading.allow_writable;
        check.isolate = self.loading.isolate;
        check.reset = self.loading.reset;

        let bar = terminal::progress(check.cycles, "cycles");
        let mut child = Command::new(env::current_exe()?);
        child.args(env::args_os().skip(1));
        // Ending at once would leave the child and its folder behind.
        let progress = Arc::new(Progress::default());
        signals::cancel_through(progress.clone())?;
        let findings = check.run(child, |cycles| {
            bar.set_position(cycles);
            if progress.is_cancelled() {
                return Err(io::Error::other("it was cancelled"));
            }
            Ok(())
        });
        bar.finish_and_clear();
        let findings = findings?;
        terminal::result(if self.json {
            serde_json::to_string(&findings)?
        } else {
            findings.to_string()
        });
        Ok(if findings.verdict == Verdict::Clean {
            Exit::Success
        } else {
            Exit::Failure
        })
    }

    /// The child process is this same command, and ends here. Its parent gets a check of the right connectors.
    fn serve_if_child(&self) -> anyhow::Result<check::Check> {
        if self
            .library
            .extension()
            .is_none_or(|ending| !ending.eq_ignore_ascii_case("toml"))
        {
            ensure!(!self.commit, "`--commit` applies only to a job file");
            check::serve_if_child();
            return Ok(check::Check::new(self.plain.describe(&self.library)));
        }
        ensure!(
            self.plain == Plain::default(),
            "`--call`, `--hook` and the other flags that describe a library do not apply to a job file"
        );
        let job = self.values.read(&self.library)?;
        let connectors: Vec<_> = job.connectors().map(ConnectorSpec::from).collect();
        let mut request = check::Check::new(&connectors[0]);
        request.companions.extend_from_slice(&connectors[1..]);
        let options = RunOptions::default().mode(if self.commit { Mode::Commit } else { Mode::NoCommit });
        let work = move |lease: &Lease| job.run_in(lease, &options).map(drop).map_err(|error| error.to_string());
        check::serve_if_child_with(Box::leak(Box::new(work)));
        Ok(request)
    }
}
