//! `cargo xtask soak`.

mod plot;
mod scenario;
mod served;
mod verdict;
mod watched;

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::ensure;
use clap::value_parser;
use indicatif::{ProgressBar, ProgressStyle};
use scenario::Scenario;
use served::Served;
use verdict::{Verdict, jobs_to_show};
pub use watched::{Sample, Subject, Watched};

use crate::build::{Built, target};
use crate::jobs::Jobs;
use crate::servers::Servers;

/// Without hooks each job keeps tens of megabytes, so such a run stops here.
const MAX_RESIDENT_BYTES: u64 = 2 << 30;

#[derive(clap::Args)]
pub struct Soak {
    #[arg(value_enum, default_value = "fixtures")]
    scenario: Scenario,
    /// Stop after this many jobs [default: enough to show the limit, unless --seconds is given]
    #[arg(long, value_parser = value_parser!(u64).range(10..))]
    jobs: Option<u64>,
    /// Stop after this long
    #[arg(long, value_parser = value_parser!(u64).range(1..))]
    seconds: Option<u64>,
    /// The limit on the growth of memory. A higher one takes fewer jobs to show [default: the scenario's]
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    bytes_per_job: Option<u32>,
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u16).range(1..))]
    concurrency: u16,
    /// Decides each job's fate in the chaos scenario
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Reset the images in place between jobs
    #[arg(long)]
    reset: bool,
    /// Skip the release hooks, which has to fail
    #[arg(long)]
    no_hooks: bool,
    /// Leak `descriptor`, `thread` or this many bytes, at job FROM and every EVERY jobs after it
    #[arg(long, num_args = 3, value_names = ["WHAT", "FROM", "EVERY"])]
    leak: Vec<String>,
    /// Also plot a short run without hooks
    #[arg(long, conflicts_with = "no_hooks")]
    compare: bool,
    /// Use an unoptimised build
    #[arg(long)]
    debug: bool,
    /// Where to write SCENARIO.json and SCENARIO.svg [default: soak/ in cargo's build folder]
    #[arg(long, value_name = "FOLDER")]
    output: Option<PathBuf>,
}

impl Soak {
    pub fn run(self) -> anyhow::Result<()> {
        let built = Built::new(self.debug)?;
        let mut servers = Servers::default();
        let jobs = Jobs::new(&built)?;
        let arguments = self.scenario.prepare(&built, &jobs, &mut servers)?;
        let worker = |no_hooks: bool| -> anyhow::Result<Box<dyn Subject>> {
            if self.scenario == Scenario::Serve {
                ensure!(
                    !no_hooks && self.leak.is_empty(),
                    "`unmoor serve` cannot be made to leak"
                );
                ensure!(!self.reset, "this scenario takes no `--reset`");
                return Ok(Box::new(Served::start(&built, &jobs, self.concurrency)?));
            }
            let mut worker = built.worker();
            worker.arg("soak").args(&arguments).args([
                format!("--concurrency={}", self.concurrency),
                format!("--seed={}", self.seed),
            ]);
            worker.envs(
                servers
                    .realm
                    .as_ref()
                    .map(|realm| ("KRB5_CONFIG", realm.file("krb5.conf"))),
            );
            worker.args(self.reset.then_some("--reset"));
            worker.args(no_hooks.then_some("--no-hooks"));
            worker.args(
                ["--leak", "--leak-from", "--leak-every"]
                    .iter()
                    .zip(&self.leak)
                    .map(|(flag, value)| format!("{flag}={value}")),
            );
            Ok(Box::new(Watched::start(&mut worker)?))
        };

        let start = Instant::now();
        let mut samples = Vec::new();
        let bytes_per_job = self.bytes_per_job.map_or(self.scenario.bytes_per_job(), f64::from);
        let limit = self.jobs.unwrap_or(if self.seconds.is_some() {
            u64::MAX
        } else {
            jobs_to_show(bytes_per_job)
        });
        let fault = self
            .drive(worker(self.no_hooks)?, limit, &mut samples)
            .err()
            .map(|error| format!("{error:#}"));
        let verdict = Verdict::new(&samples, fault, bytes_per_job, self.concurrency.into());
        let seconds = start.elapsed().as_secs_f64();
        let mut contrast = Vec::new();
        if self.compare {
            // That it fails is the point.
            _ = self.drive(worker(true)?, limit.min(200), &mut contrast);
        }

        let name = self.scenario.name();
        let folder = self
            .output
            .map_or_else(|| target().map(|target| target.join("soak")), Ok)?;
        fs::create_dir_all(&folder)?;
        let record = serde_json::json!({
            "scenario": name, "concurrency": self.concurrency, "seed": self.seed, "hooks": !self.no_hooks,
            "bytes_per_job": bytes_per_job, "seconds": seconds, "verdict": verdict, "samples": samples,
        });
        fs::write(folder.join(format!("{name}.json")), format!("{record:#}\n"))?;
        let (with_hooks, without) = if self.no_hooks {
            (&contrast, &samples)
        } else {
            (&samples, &contrast)
        };
        plot::draw(&folder.join(format!("{name}.svg")), with_hooks, without)?;
        println!(
            "{name}: {verdict} in {seconds:.0} s; see {}",
            folder.join(format!("{name}.json")).display()
        );
        ensure!(
            verdict.failures.is_empty(),
            "the soak failed:\n  {}",
            verdict.failures.join("\n  ")
        );
        ensure!(
            verdict.doubts.is_empty(),
            "the soak is inconclusive:\n  {}",
            verdict.doubts.join("\n  ")
        );
        Ok(())
    }

    fn drive(&self, mut worker: Box<dyn Subject>, limit: u64, samples: &mut Vec<Sample>) -> anyhow::Result<()> {
        let start = Instant::now();
        let duration = self.seconds.map_or(Duration::MAX, Duration::from_secs);
        let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template(
            "{spinner} {elapsed} {human_pos} jobs, {per_sec} {msg}",
        )?);
        let mut done = 0;
        while done < limit && start.elapsed() < duration {
            // Batches grow, so that the start is seen in detail and a long run has a few hundred samples.
            let batch = (done / 4)
                .clamp(1, (limit / 100).clamp(1, 10_000))
                .max(self.concurrency.into());
            let sample = worker.run(batch.min(limit - done))?;
            samples.push(sample);
            done = sample.jobs;
            bar.set_position(done);
            bar.set_message(format!(
                "{} resident",
                indicatif::HumanBytes(sample.footprint.resident_bytes)
            ));
            ensure!(
                sample.footprint.resident_bytes < MAX_RESIDENT_BYTES && sample.footprint.images < 400,
                "the worker outgrew its room after {done} jobs"
            );
        }
        bar.finish_and_clear();
        worker.finish()
    }
}
