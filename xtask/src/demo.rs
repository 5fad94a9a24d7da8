//! `cargo xtask demo`.

use anyhow::ensure;

use crate::build::Built;
use crate::jobs::Jobs;
use crate::soak::{Sample, Subject, Watched};

#[derive(clap::Args)]
pub struct Demo {
    /// How many jobs to run with their hooks, rounded up to a multiple of six
    #[arg(long, default_value_t = 300, value_parser = clap::value_parser!(u64).range(1..))]
    jobs: u64,
}

impl Demo {
    pub fn run(self) -> anyhow::Result<()> {
        let built = Built::new(true)?;
        let jobs = Jobs::new(&built)?;
        let job = jobs.write(
            "demo",
            &jobs.streamed_source(1000)?,
            "path = \"orders\"\nsort_by = [\"price\"]",
        )?;
        let show = |flags: &[&str], batches, size| {
            let mut worker = Watched::start(
                built
                    .worker()
                    .args(["soak", "--rows=1000", "--concurrency=1", "--seed=0"])
                    .args(flags)
                    .arg("--job")
                    .arg(&job),
            )?;
            println!(
                "{:>6} {:>8} {:>12} {:>7} {:>13}",
                "jobs", "threads", "descriptors", "images", "resident MiB"
            );
            for _ in 0..batches {
                let Sample {
                    jobs, footprint: it, ..
                } = worker.run(size)?;
                println!(
                    "{jobs:>6} {:>8} {:>12} {:>7} {:>13.1}",
                    it.threads,
                    it.descriptors,
                    it.images,
                    it.resident_bytes as f64 / f64::from(1 << 20)
                );
            }
            anyhow::Ok(worker)
        };

        println!("\nEach job loads the mongo and hadoop connectors, writes 1,000 documents from a dump to sorted");
        println!("Parquet, and unloads both. This is what /proc says of the worker. One image stays: their parent.\n");
        show(&[], 6, self.jobs.div_ceil(6))?.finish()?;

        println!("\nThe same jobs without their release hooks:\n");
        show(&["--no-hooks"], 4, 1)?;

        println!("\nAnd what `unmoor run --no-hooks` says of one:\n");
        let report = built.program("unmoor").args(["run", "--no-hooks"]).arg(&job).output()?;
        ensure!(report.status.success(), "{}", String::from_utf8_lossy(&report.stderr));
        print!("{}", String::from_utf8_lossy(&report.stdout));
        Ok(())
    }
}
