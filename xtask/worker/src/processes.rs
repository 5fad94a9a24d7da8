//! What a process of its own costs a loader, and what any process costs.

use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::ensure;
use unmoor_fixtures::interfaces::Adder;
use unmoor_spi::host::{Host, Limits, Outcome, Plan};

use crate::timing::time;

const ROUND_TRIPS: u32 = 50_000;

#[derive(clap::Subcommand)]
pub enum Processes {
    /// Load, call and release the trivial connector, isolated
    Cycle,
    /// Start a program, and wait for its end
    Start { program: PathBuf },
    /// Call the trivial connector, isolated
    Call,
    /// Send a byte to another process on a socket pair, and get it back
    RoundTrip,
}

impl Processes {
    pub fn time(self, trivial: &Path) -> anyhow::Result<f64> {
        let host = Host::default();
        let load = || {
            anyhow::Ok(
                host.load(
                    Plan::new("bench")
                        .with(host.trust(trivial)?)
                        .isolated(Limits::default()),
                )?,
            )
        };
        match self {
            Self::Cycle => time(500, || {
                let lease = load()?;
                ensure!(lease.get::<dyn Adder>()?.add(40, 2)? == 42);
                let report = lease.release();
                ensure!(
                    report.outcome == Outcome::Unloaded && report.crash.is_none(),
                    "{report}"
                );
                Ok(())
            }),
            Self::Start { program } => time(500, || {
                ensure!(Command::new(&program).status()?.success());
                Ok(())
            }),
            Self::Call => {
                let adder = load()?.get::<dyn Adder>()?;
                time(ROUND_TRIPS, || Ok(adder.add(40, 2).map(drop)?))
            }
            Self::RoundTrip => {
                let (mut ours, theirs) = UnixStream::pair()?;
                let [input, output] = [theirs.try_clone()?, theirs].map(OwnedFd::from);
                let mut echo = Command::new("cat").stdin(input).stdout(output).spawn()?;
                let seconds = time(ROUND_TRIPS, || {
                    Ok(ours.write_all(&[1]).and_then(|()| ours.read_exact(&mut [0]))?)
                });
                drop(ours);
                echo.wait()?;
                seconds
            }
        }
    }
}
