//! Whether executors grow with Unmoor's jobs, beyond what Ballista's own do to them.

use std::path::Path;
use std::time::Duration;
use std::{array, fs, thread};

use anyhow::ensure;
use procfs_core::FromRead;
use procfs_core::process::SmapsRollup;
use unmoor_engine::Footprint;

use super::rig::Rig;
use crate::build;
use crate::jobs::{Jobs, option};
use crate::servers::Servers;

const ROWS: u64 = 1000;
/// Tokio ends a spare thread after ten seconds.
const REST: Duration = Duration::from_secs(12);
/// For each executor. The HDFS client and glibc's arenas grow by steps of a mebibyte.
const NOISE_BYTES: i64 = 2 << 20;
/// Ballista deletes old jobs' files on spare threads.
const NOISE_THREADS: i64 = 4;

pub fn run(rig: &Rig, count: u64) -> anyhow::Result<()> {
    let jobs = Jobs::new(&rig.built)?;
    let mut servers = Servers::default();
    let sink = option(
        "path",
        &format!("{}/unmoor_soak_{}", servers.hdfs()?, std::process::id()),
    ) + &option("mode", "overwrite");
    let ours = jobs.write(
        "job",
        &(jobs.server_source(&servers.mongo()?, ROWS)? + "parallelism = 2"),
        &sink,
    )?;
    // Two tasks as well, in which an executor loads nothing.
    let own = jobs.folder().join("own.toml");
    let half = format!("SELECT value AS n FROM range({})", ROWS / 2);
    fs::write(
        &own,
        option("sql", &format!("{half} UNION ALL {half}")) + "[sink]\nconnector = \"print\"\nrows = 0",
    )?;

    let after = |job: &Path, count: u64| -> anyhow::Result<Vec<_>> {
        build::run(
            rig.submit(job)
                .args(["--quiet", "--concurrency=2", &format!("--repeat={count}")]),
        )?;
        thread::sleep(REST);
        rig.cluster.executors.into_iter().map(measure).collect()
    };
    let _warm_up = after(&ours, count / 4)?;
    let readings = [after(&own, count / 4)?, after(&ours, count)?, after(&own, count)?];

    println!(
        "| Executor | {count} jobs | Threads | Descriptors | Images | Bytes for each job |\n|---|---|---|---|---|---|"
    );
    let mut is_flat = true;
    for (executor, process) in rig.cluster.executors.iter().enumerate() {
        let [ours, own] = [("from mongod to HDFS", 0), ("of a built-in source", 1)].map(|(what, at)| {
            let rises = array::from_fn(|figure| readings[at + 1][executor][figure] - readings[at][executor][figure]);
            let [threads, descriptors, images, bytes] = rises;
            println!(
                "| {process} | {what} | {threads:+} | {descriptors:+} | {images:+} | {} |",
                bytes / count as i64
            );
            rises
        });
        is_flat &= ours
            .into_iter()
            .zip([NOISE_THREADS, 0, 0, own[3].max(0) + NOISE_BYTES])
            .all(|(rise, limit)| rise <= limit);
    }
    ensure!(is_flat, "an executor grew");
    Ok(())
}

/// Threads, descriptors, images and anonymous memory. The pages of so large a program come and go by tens of mebibytes.
fn measure(process: u32) -> anyhow::Result<[i64; 4]> {
    let footprint = Footprint::settled(process)?;
    let rollup = SmapsRollup::from_file(format!("/proc/{process}/smaps_rollup"))?;
    let sums = rollup.memory_map_rollup.iter();
    let anonymous = sums.filter_map(|sum| sum.extension.map.get("Anonymous")).sum();
    Ok([footprint.threads, footprint.descriptors, footprint.images, anonymous].map(u64::cast_signed))
}
