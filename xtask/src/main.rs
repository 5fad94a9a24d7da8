//! `cargo xtask`: everything that the project automates.

mod arm;
mod bench;
mod build;
mod cluster;
mod crates;
mod demo;
mod dist;
mod jobs;
mod libraries;
mod runtimes;
mod servers;
mod soak;
mod test;

use clap::Parser;

#[derive(Parser)]
#[command(name = "cargo xtask")]
enum Task {
    /// Run a few hundred jobs and show the process staying flat. Needs no server
    Demo(demo::Demo),
    /// Run the tests, which start the servers that they need
    Test(test::Test),
    /// Start mongod, HDFS and a Hive metastore on loopback, until interrupted
    Servers,
    /// Play many random nights against the model of what a table must hold
    Model(test::Model),
    /// Run jobs in one worker for a long time, and fail if it grows
    Soak(soak::Soak),
    /// Check everyday crates as connectors, against real servers
    Crates(crates::Crates),
    /// Check real C and C++ libraries as connectors
    Libraries(libraries::Libraries),
    /// Check a driver in Go, a JVM and numpy as isolated jobs
    Runtimes(runtimes::Runtimes),
    /// Time Unmoor and its alternatives in turn
    Bench(bench::Bench),
    /// Build the Ballista adapter, and test, soak or time it
    Cluster(cluster::Cluster),
    /// Test unloading on 64-bit Arm, under a real kernel in an emulator
    Arm(arm::Arm),
    /// Test the back end that other platforms get. It builds our own crates again
    Portable,
    /// Write target/dist/unmoor/ and an archive of it
    Dist(dist::Dist),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Demo(task) => task.run(),
        Task::Test(task) => task.run(),
        Task::Servers => servers::serve(),
        Task::Model(task) => task.run(),
        Task::Soak(task) => task.run(),
        Task::Crates(task) => task.run(),
        Task::Libraries(task) => task.run(),
        Task::Runtimes(task) => task.run(),
        Task::Bench(task) => task.run(),
        Task::Cluster(task) => task.run(),
        Task::Arm(task) => task.run(),
        Task::Portable => test::portable(),
        Task::Dist(task) => task.run(),
    }
}
