//! `unmoor-cluster local`.

use std::ffi::OsString;
use std::process::Stdio;

use anyhow::Context;
use clap::value_parser;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};
use unmoor::Watch;
use unmoor::shell::{Loading, terminal};

use super::options::USUAL_PORT;
use crate::keys::KeyFolder;
use crate::scratch::{self, Memory};

#[derive(clap::Args)]
pub struct Local {
    /// How many executors share the cores
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = value_parser!(u32).range(1..=64))]
    executors: u32,
    /// The scheduler's, on 127.0.0.1. 0 for any that is free
    #[arg(long, default_value_t = USUAL_PORT)]
    port: u16,
    #[command(flatten)]
    keys: KeyFolder,
    #[command(flatten)]
    memory: Memory,
    #[command(flatten)]
    loading: Loading,
}

impl Local {
    pub async fn run(self) -> anyhow::Result<()> {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        // The executors' files go with it, however they end.
        let folder = scratch::folder("unmoor-cluster-")?;
        let keys = self.keys.path()?;
        let server = |role| -> anyhow::Result<_> {
            let mut command = Command::new(std::env::current_exe()?);
            command
                .args([role, "--tethered", "--keys"])
                .arg(&keys)
                .env("TMPDIR", folder.path())
                .stdin(Stdio::piped())
                .stdout(Stdio::piped());
            Ok(command)
        };
        let (scheduler, address) =
            start(server("scheduler")?.arg(format!("--port={}", self.port)).arg("--executor-timeout=10")).await?;
        let mut children = vec![scheduler];
        for _ in 0..self.executors {
            let mut executor = server("executor")?;
            executor.args([
                format!("--scheduler={address}"),
                format!("--slots={}", Watch::default_threads(self.executors)),
                format!("--memory={}", (self.memory.bytes() / u64::from(self.executors)).max(scratch::MIN_BYTES)),
            ]);
            executor.args(
                self.loading.connectors.iter().flat_map(|folder| [OsString::from("--connectors"), folder.into()]),
            );
            children.push(start(executor.args(self.loading.allow_writable.then_some("--allow-writable"))).await?.0);
        }
        terminal::note(format!(
            "run a job with `unmoor-cluster submit --scheduler {address} JOB.toml`; Ctrl-C ends the cluster"
        ));
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        // Waiting closes a child's input, which ends it. The scheduler goes last.
        for child in children.iter_mut().rev() {
            child.wait().await?;
        }
        Ok(())
    }
}

/// Waits until it serves, passes on the line that says so, and returns the address in that.
async fn start(server: &mut Command) -> anyhow::Result<(Child, String)> {
    let mut child = server.spawn()?;
    let line = BufReader::new(child.stdout.take().expect("it is piped")).lines().next_line().await?;
    let line = line.context("a server did not start")?;
    terminal::result(&line);
    Ok((child, line.rsplit(' ').next().unwrap_or_default().to_owned()))
}
