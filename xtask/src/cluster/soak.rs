//! Whether executors grow with Unmoor's jobs, beyond what Ballista's own do to them.

use std::path::Path;
use std::time::Duration;
use std::{fs, io, thread};

use anyhow::ensure;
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

pub fn run(rig: &Rig, count: u64) -> anyhow::Result<()> {
    let (jobs, mut servers) = (Jobs::new(&rig.built)?, Servers::default());
    let sink = option("path", &format!("{}/unmoor_soak_{}", servers.hdfs()?, std::process::id()))
        + &option("mode", "overwrite");
    let ours = jobs.write("job", &(jobs.server_source(&servers.mongo()?, ROWS)? + "parallelism = 2"), &sink)?;
    // Two tasks as well, in which an executor loads nothing.
    let (own, half) = (jobs.folder().join("own.toml"), format!("SELECT value AS n FROM range({})", ROWS / 2));
    fs::write(&own, option("sql", &format!("{half} UNION ALL {half}")) + "[sink]\nconnector = \"print\"\nrows = 0")?;

    let after = |job: &Path, count: u64| -> anyhow::Result<Vec<Footprint>> {
        build::run(rig.submit(job).args(["--quiet", "--concurrency=2", &format!("--repeat={count}")]))?;
        thread::sleep(REST);
        Ok(rig.cluster.executors.into_iter().map(Footprint::settled).collect::<io::Result<_>>()?)
    };
    let _warm_up = after(&ours, count / 2)?;
    let readings = [after(&own, count / 2)?, after(&ours, count)?, after(&own, count)?];

    println!(
        "| Executor | After {count} jobs | Threads | Descriptors | Images | Resident bytes for each job |\n|---|---|---|---|---|---|"
    );
    let mut is_flat = true;
    for (executor, process) in rig.cluster.executors.iter().enumerate() {
        let [ours, own] = [("from mongod to HDFS", 0), ("of a built-in source", 1)].map(|(what, at)| {
            let rise = |read: fn(&Footprint) -> u64| {
                read(&readings[at + 1][executor]) as i64 - read(&readings[at][executor]) as i64
            };
            let counts = [rise(|it| it.threads), rise(|it| it.descriptors), rise(|it| it.images)];
            let ([threads, descriptors, images], bytes) = (counts, rise(|it| it.resident_bytes));
            println!("| {process} | {what} | {threads:+} | {descriptors:+} | {images:+} | {} |", bytes / count as i64);
            (counts, bytes)
        });
        is_flat &= ours.0.iter().all(|rise| *rise <= 0) && ours.1 <= own.1.max(0) + NOISE_BYTES;
    }
    ensure!(is_flat, "an executor grew");
    Ok(())
}
