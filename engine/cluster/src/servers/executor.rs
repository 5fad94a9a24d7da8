//! `unmoor-cluster executor`.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use anyhow::{Context, anyhow};
use arrow_flight::flight_service_server::FlightServiceServer;
use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::extension::SessionConfigExt;
use ballista_core::utils::default_config_producer;
use ballista_executor::ArrowFlightServerProvider;
use ballista_executor::executor_process::{ExecutorProcessConfig, start_executor_process};
use ballista_executor::flight_service::BallistaFlightService;
use ballista_executor::health::ExecutorHealth;
use clap::value_parser;
use tokio::net::TcpListener;
use tonic::transport::server::TcpIncoming;
use unmoor::shell::{Loading, terminal};
use unmoor_engine::{Engine, Outcome};

use super::options::{Listening, USUAL_ADDRESS};
use crate::keys::{Keys, PATIENCE};
use crate::plan::{Codec, Stages};
use crate::scratch::{self, Memory};
use crate::tasks::Jobs;

const TICK: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct Executor {
    /// The scheduler
    #[arg(long, value_name = "HOST:PORT", default_value = USUAL_ADDRESS)]
    scheduler: String,
    #[command(flatten)]
    listening: Listening,
    /// The port from which others fetch its rows. 0 for any that is free
    #[arg(long, default_value_t = 0)]
    port: u16,
    /// Run this many tasks at once [default: one for each core, and for each 128MiB of memory]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..))]
    slots: Option<u16>,
    #[command(flatten)]
    memory: Memory,
    #[command(flatten)]
    loading: Loading,
}

impl Executor {
    pub async fn run(self) -> anyhow::Result<()> {
        self.listening.tether();
        let (scheduler_host, scheduler_port) =
            host_and_port(&self.scheduler).context("`--scheduler` takes HOST:PORT")?;
        let keys = self.listening.keys.read()?;
        keys.greet(&self.scheduler).map_err(anyhow::Error::msg)?;
        let host = self.listening.bind;
        let listening = TcpListener::bind((host, self.port)).await;
        let listener = listening.with_context(|| format!("cannot listen on {host}:{}", self.port))?;
        let address = listener.local_addr()?;

        let engine = Engine::new(self.loading.config());
        engine.on_release(|report| match report.outcome {
            Outcome::Unloaded => tracing::info!("{} is {report}", report.label),
            _ => tracing::warn!("{} is {report}", report.label),
        });
        let jobs = Arc::new(Jobs::of_executor(engine.clone(), address.to_string(), keys.clone()));
        let session = default_config_producer()
            .with_extension(jobs)
            .with_ballista_override_create_grpc_client_endpoint(keys.endpoints());
        let shuffles = scratch::folder("unmoor-executor-")?;
        let memory = self.memory.bytes();
        let usual_slots = thread::available_parallelism()?
            .get()
            .min(scratch::tasks_in(memory) as usize);
        let config = ExecutorProcessConfig {
            bind_host: host.to_string(),
            external_host: Some(host.to_string()),
            port: address.port(),
            grpc_port: address.port(),
            scheduler_host,
            scheduler_port,
            task_scheduling_policy: TaskSchedulingPolicy::PullStaged,
            vcores: self.slots.map_or(usual_slots, usize::from),
            memory_pool_size: Some(memory),
            work_dir: Some(shuffles.path().display().to_string()),
            override_config_producer: Some(Arc::new(move || session.clone())),
            override_execution_engine: Some(Arc::new(Stages::default())),
            override_physical_codec: Some(Arc::new(Codec::default())),
            override_create_grpc_client_endpoint: Some(keys.endpoints()),
            override_arrow_flight_service: Some(serve_rows(listener, keys)),
            ..ExecutorProcessConfig::default()
        };
        let greeting = format!("executor {} at {address}", std::process::id());
        let served = tokio::select! {
            () = lose_scheduler(config.health.clone(), greeting) => Err(anyhow!("it has not answered for {PATIENCE:?}")),
            served = start_executor_process(config.into()) => served.map_err(Into::into),
        };
        engine.shutdown(Duration::from_secs(5));
        served.with_context(|| format!("cannot work for the scheduler at {}", self.scheduler))
    }
}

fn host_and_port(address: &str) -> Option<(String, u16)> {
    let (host, port) = address.rsplit_once(':')?;
    Some((host.to_owned(), port.parse().ok()?))
}

/// Ballista's own service, behind TLS.
fn serve_rows(listener: TcpListener, keys: Keys) -> Arc<ArrowFlightServerProvider> {
    let listener = Mutex::new(Some(listener));
    Arc::new(move |work_folder, _, mut shutdown, config| {
        let listener = listener
            .lock()
            .ok()
            .and_then(|mut listener| listener.take())
            .expect("it is started once");
        let callers = TcpIncoming::from(listener).with_nodelay(Some(true));
        let service = FlightServiceServer::new(BallistaFlightService::new(work_folder));
        let server = keys.server(&config);
        tokio::spawn(async move {
            Ok(server?
                .add_service(service)
                .serve_with_incoming_shutdown(callers, shutdown.recv())
                .await?)
        })
    })
}

/// Prints the `greeting` when the scheduler first answers, and returns once that has long been silent.
async fn lose_scheduler(health: ExecutorHealth, greeting: String) {
    let mut greeting = Some(greeting);
    // Not by the clock, which also runs while this process is suspended.
    let mut silence = Duration::ZERO;
    while silence < PATIENCE {
        if health.is_ready() {
            if let Some(greeting) = greeting.take() {
                terminal::result(greeting);
            }
            silence = Duration::ZERO;
        }
        tokio::time::sleep(TICK).await;
        silence += TICK;
    }
}
