//! `unmoor-cluster local`.

use std::ffi::OsString;
use std::process::Stdio;

use anyhow::{Context, bail};
use clap::value_parser;
use futures::future::{join_all, select_all};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};
use unmoor::shell::{Loading, terminal};
use unmoor_job::RunOptions;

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
        let endings = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].map(signal);
        let mut endings = endings.into_iter().collect::<Result<Vec<_>, _>>()?;
        // The executors' files go with it, however they end.
        let folder = scratch::folder("unmoor-cluster-")?;
        let keys = self.keys.path()?;
        let server = |role| -> anyhow::Result<_> {
            let mut command = Command::new(std::env::current_exe()?);
            command
                .args([role, "--tethered", "--keys"])
                .arg(&keys)
                .env("TMPDIR", folder.path())
                // The terminal's signals then reach only this process, which ends the others in their order.
                .process_group(0)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped());
            Ok(command)
        };
        let (scheduler, address) = start(
            server("scheduler")?
                .arg(format!("--port={}", self.port))
                .arg("--executor-timeout=10"),
        )
        .await?;
        let mut children = vec![scheduler];
        let memory = (self.memory.bytes() / u64::from(self.executors)).max(scratch::MIN_BYTES);
        let slots = RunOptions::threads_for(self.executors).min(scratch::tasks_in(memory));
        for _ in 0..self.executors {
            let mut executor = server("executor")?;
            executor.args([
                format!("--scheduler={address}"),
                format!("--slots={slots}"),
                format!("--memory={memory}"),
            ]);
            executor.args(
                self.loading
                    .connectors
                    .iter()
                    .flat_map(|folder| [OsString::from("--connectors"), folder.into()]),
            );
            executor.args(self.loading.allow_writable.then_some("--allow-writable"));
            executor.args(self.loading.isolate.then_some("--isolate"));
            executor.args(self.loading.reset.then_some("--reset"));
            children.push(start(&mut executor).await?.0);
        }
        terminal::note(format!(
            "run a job with `unmoor-cluster submit --scheduler {address} JOB.toml`; Ctrl-C ends the cluster"
        ));
        let tethers: Vec<_> = children.iter_mut().map(|child| child.stdin.take()).collect();
        tokio::select! {
            _ = select_all(endings.iter_mut().map(|signal| Box::pin(signal.recv()))) => {}
            _ = join_all(children.iter_mut().map(Child::wait)) => bail!("the cluster's servers have ended"),
        }
        // The scheduler goes last.
        for (child, tether) in children.iter_mut().zip(tethers).rev() {
            drop(tether);
            child.wait().await?;
        }
        Ok(())
    }
}

/// Waits until it serves, passes on the line that says so, and returns the address in that.
async fn start(server: &mut Command) -> anyhow::Result<(Child, String)> {
    let mut child = server.spawn()?;
    let line = BufReader::new(child.stdout.take().expect("it is piped"))
        .lines()
        .next_line()
        .await?;
    let line = line.context("a server did not start")?;
    terminal::result(&line);
    Ok((child, line.rsplit(' ').next().unwrap_or_default().to_owned()))
}
