//! Where executors reach a job's client.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use unmoor_records::Error;

use super::reports::TaskReports;
use crate::keys::{Keys, PATIENCE};
use crate::spec::{JobKey, JobSpec};
use crate::wire::{self, HEARTBEAT, Request};

/// A receipt names each of its partitions.
const MAX_REQUEST_BYTES: u64 = 1 << 30;

pub struct CoordinatorServer {
    listener: TcpListener,
    address: SocketAddr,
    acceptor: TlsAcceptor,
}

impl CoordinatorServer {
    pub async fn open(bind: Ipv4Addr, keys: &Keys) -> Result<Self, Error> {
        let acceptor = keys.acceptor();
        let listening = TcpListener::bind((bind, 0)).await;
        let server = listening.and_then(|listener| {
            Ok(Self {
                address: listener.local_addr()?,
                listener,
                acceptor,
            })
        });
        server.map_err(|error| Error::Invalid(format!("cannot listen on {bind}: {error}")))
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Goes on until its runtime ends.
    pub fn serve(
        self,
        job: JobKey,
        spec: &JobSpec,
        reports: Arc<TaskReports>,
    ) -> Result<impl Future<Output = ()> + use<>, Error> {
        let spec: Arc<[u8]> = wire::encode(spec).map_err(Error::failed)?.into();
        Ok(async move {
            loop {
                match self.listener.accept().await {
                    Ok((caller, _)) => {
                        tokio::spawn(answer(
                            caller,
                            self.acceptor.clone(),
                            job,
                            spec.clone(),
                            reports.clone(),
                        ));
                    }
                    // Out of descriptors, most likely, which passes as requests end.
                    Err(_) => sleep(HEARTBEAT).await,
                }
            }
        })
    }
}

async fn answer(
    caller: TcpStream,
    acceptor: TlsAcceptor,
    job: JobKey,
    spec: Arc<[u8]>,
    reports: Arc<TaskReports>,
) -> io::Result<()> {
    caller.set_nodelay(true)?;
    let mut executor = timeout(PATIENCE, acceptor.accept(caller)).await??;
    let mut line = Vec::new();
    timeout(
        PATIENCE,
        BufReader::new((&mut executor).take(MAX_REQUEST_BYTES)).read_until(b'\n', &mut line),
    )
    .await??;
    match wire::decode::<(u64, Request)>(&line)? {
        (id, _) if id != job.id => {}
        (_, Request::Report(report)) => executor.write_all(&wire::encode(&reports.record(report))?).await?,
        (_, Request::Join) => {
            executor.write_all(&spec).await?;
            loop {
                executor.flush().await?;
                sleep(HEARTBEAT).await;
                executor.write_all(b"\n").await?;
            }
        }
    }
    executor.shutdown().await
}
