//! `unmoor-cluster executor`.

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use ballista_core::utils::default_config_producer;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use clap::value_parser;
use unmoor::shell::{Loading, terminal};
use unmoor_engine::{Engine, Outcome};

use super::options::{HEARTBEAT_SECONDS, Listening, USUAL_ADDRESS};
use crate::plan::{Codec, Numbering};
use crate::tasks::Jobs;

#[derive(clap::Args)]
pub struct Executor {
    /// The scheduler
    #[arg(long, value_name = "HOST:PORT", default_value = USUAL_ADDRESS)]
    scheduler: String,
    #[command(flatten)]
    listening: Listening,
    /// The port for rows. Tasks come to the next one [default: any two that are free]
    #[arg(long, value_parser = value_parser!(u16).range(1..65535))]
    port: Option<u16>,
    /// Run this many tasks at once [default: one for each core]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    slots: Option<u16>,
    #[command(flatten)]
    loading: Loading,
}

impl Executor {
    pub async fn run(self) -> anyhow::Result<()> {
        self.listening.tether();
        let scheduler =
            self.scheduler.rsplit_once(':').and_then(|(host, port)| Some((host.to_owned(), port.parse().ok()?)));
        let (scheduler_host, scheduler_port) = scheduler.context("`--scheduler` takes HOST:PORT")?;
        let (host, [port, grpc_port]) = (self.listening.bind, self.ports()?);
        let (engine, shuffles) =
            (Engine::new(self.loading.config()), tempfile::Builder::new().prefix("unmoor-executor-").tempdir()?);
        engine.on_release(|report| match report.outcome {
            Outcome::Unloaded => tracing::info!("{} is {report}", report.label),
            _ => tracing::warn!("{} is {report}", report.label),
        });
        let jobs = Arc::new(Jobs::of_executor(engine.clone(), format!("{host}:{port}")));
        let config = ExecutorProcessConfig {
            bind_host: host.to_string(),
            external_host: Some(host.to_string()),
            port,
            grpc_port,
            scheduler_host,
            scheduler_port,
            vcores: self.slots.unwrap_or(0).into(),
            work_dir: Some(shuffles.path().display().to_string()),
            executor_heartbeat_interval_seconds: HEARTBEAT_SECONDS,
            override_config_producer: Some(Arc::new(move || default_config_producer().with_extension(jobs.clone()))),
            override_execution_engine: Some(Arc::new(Numbering::default())),
            override_physical_codec: Some(Arc::new(Codec::default())),
            ..ExecutorProcessConfig::default()
        };
        let health = config.health.clone();
        tokio::spawn(async move {
            while !health.is_ready() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            terminal::result(format!("executor {} at {host}:{port}", std::process::id()));
        });
        let served = start_executor_process(config.into()).await;
        engine.shutdown(Duration::from_secs(5));
        served.with_context(|| format!("cannot work for the scheduler at {}", self.scheduler))
    }

    /// Ballista binds them itself, and tells its scheduler the numbers that it was given.
    fn ports(&self) -> anyhow::Result<[u16; 2]> {
        let host = self.listening.bind;
        let bind = |port| TcpListener::bind((host, port)).with_context(|| format!("cannot listen on {host}:{port}"));
        let (first, second) = (bind(self.port.unwrap_or(0))?, bind(self.port.map_or(0, |port| port + 1))?);
        Ok([first.local_addr()?.port(), second.local_addr()?.port()])
    }
}
