//! `unmoor-cluster scheduler`. It loads no connector, and sees no job's options.

use std::sync::Arc;

use anyhow::Context;
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service_with_listener};
use clap::value_parser;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use tokio::net::TcpListener;
use unmoor::shell::terminal;

use super::options::{HEARTBEAT_SECONDS, Listening, USUAL_PORT};
use crate::plan::Codec;

/// How long a client has to fetch a result. Ballista would remember each job for an hour.
const FORGET_SECONDS: u64 = 300;

#[derive(clap::Args)]
pub struct Scheduler {
    #[command(flatten)]
    listening: Listening,
    /// 0 for any that is free
    #[arg(long, default_value_t = USUAL_PORT)]
    port: u16,
    /// Give an executor's tasks to others once it has been silent for this long
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = value_parser!(u64).range(2 * HEARTBEAT_SECONDS..))]
    executor_timeout: u64,
}

impl Scheduler {
    pub async fn run(self) -> anyhow::Result<()> {
        self.listening.tether();
        let (host, port) = (self.listening.bind, self.port);
        let listener =
            TcpListener::bind((host, port)).await.with_context(|| format!("cannot listen on {host}:{port}"))?;
        let address = listener.local_addr()?;
        let config = SchedulerConfig {
            bind_host: host.to_string(),
            external_host: host.to_string(),
            bind_port: address.port(),
            task_distribution: TaskDistributionPolicy::RoundRobin,
            executor_timeout_seconds: self.executor_timeout,
            no_executors_grace_period_seconds: self.executor_timeout,
            expire_dead_executor_interval_seconds: 1,
            finished_job_data_clean_up_interval_seconds: FORGET_SECONDS,
            finished_job_state_clean_up_interval_seconds: FORGET_SECONDS,
            override_physical_codec: Some(Arc::new(Codec::default())),
            ..SchedulerConfig::default()
        };
        config.validate()?;
        let cluster = BallistaCluster::new_from_config(&config).await?;
        let scheduler = create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, config.into()).await?;
        terminal::result(format!("scheduler {} at {address}", std::process::id()));
        Ok(start_grpc_service_with_listener(listener, scheduler).await?)
    }
}
