//! `unmoor-cluster scheduler`. It loads no connector, and sees no job's options.

use std::sync::Arc;

use anyhow::Context;
use ballista_core::config::TaskSchedulingPolicy;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpcServer;
use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::{SchedulerConfig, TaskDistributionPolicy};
use ballista_scheduler::scheduler_process::create_scheduler;
use clap::value_parser;
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use tokio::net::TcpListener;
use tonic::transport::server::TcpIncoming;
use unmoor::shell::terminal;

use super::options::{Listening, USUAL_PORT};
use crate::plan::Codec;

/// How long a client has to fetch a result. Ballista would remember each job for an hour.
const FORGET_SECONDS: u64 = 300;

/// An executor whose slots are all busy is heard every 5 s.
const MIN_TIMEOUT_SECONDS: u64 = 10;

#[derive(clap::Args)]
pub struct Scheduler {
    #[command(flatten)]
    listening: Listening,
    /// 0 for any that is free
    #[arg(long, default_value_t = USUAL_PORT)]
    port: u16,
    /// Give an executor's tasks to others once it has been silent for this long, and for at least 10 s
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = value_parser!(u64).range(1..))]
    executor_timeout: u64,
}

impl Scheduler {
    pub async fn run(self) -> anyhow::Result<()> {
        self.listening.tether();
        let keys = self.listening.keys.read_or_make()?;
        let timeout = self.executor_timeout.max(MIN_TIMEOUT_SECONDS);
        let host = self.listening.bind;
        let port = self.port;
        let listener = TcpListener::bind((host, port))
            .await
            .with_context(|| format!("cannot listen on {host}:{port}"))?;
        let address = listener.local_addr()?;
        let config = SchedulerConfig {
            bind_host: host.to_string(),
            external_host: host.to_string(),
            bind_port: address.port(),
            // The port on which an executor would be sent its tasks cannot have TLS.
            scheduling_policy: TaskSchedulingPolicy::PullStaged,
            override_create_grpc_client_endpoint: Some(keys.endpoints()),
            task_distribution: TaskDistributionPolicy::RoundRobin,
            executor_timeout_seconds: timeout,
            no_executors_grace_period_seconds: timeout,
            expire_dead_executor_interval_seconds: 1,
            finished_job_data_clean_up_interval_seconds: FORGET_SECONDS,
            finished_job_state_clean_up_interval_seconds: FORGET_SECONDS,
            override_physical_codec: Some(Arc::new(Codec::default())),
            ..SchedulerConfig::default()
        };
        config.validate()?;
        let message_bytes = config.grpc_server_max_decoding_message_size as usize;
        let cluster = BallistaCluster::new_from_config(&config).await?;
        let scheduler = create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, config.into()).await?;
        let service = SchedulerGrpcServer::new(scheduler).max_decoding_message_size(message_bytes);
        let server = keys.server(&Default::default())?.add_service(service);
        terminal::result(format!("scheduler {} at {address}", std::process::id()));
        Ok(server
            .serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true)))
            .await?)
    }
}
