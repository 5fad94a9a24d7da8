//! Where executors reach a job's client.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use unmoor_records::Error;

use super::ledger::Ledger;
use crate::brief::{Brief, JobKey};
use crate::keys::Keys;
use crate::wire::{self, HEARTBEAT, PATIENCE, Request};

/// A receipt names each of its partitions.
const MAX_REQUEST_BYTES: u64 = 1 << 30;

pub struct Desk {
    listener: TcpListener,
    address: SocketAddr,
    acceptor: TlsAcceptor,
}

impl Desk {
    pub async fn open(scheduler: &str, bind: Ipv4Addr, keys: &Keys) -> Result<Self, Error> {
        let own = keys.greet(scheduler).map_err(Error::Failed)?.ip();
        if bind.is_loopback() && !own.is_loopback() {
            return Err(Error::Invalid(format!(
                "executors on other machines have to reach this one: give `--bind {own}`"
            )));
        }
        let acceptor = keys.acceptor();
        let listening = TcpListener::bind((bind, 0)).await;
        let desk = listening.and_then(|listener| Ok(Self { address: listener.local_addr()?, listener, acceptor }));
        desk.map_err(|error| Error::Invalid(format!("cannot listen on {bind}: {error}")))
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Goes on until its runtime ends.
    pub fn serve(
        self,
        job: JobKey,
        brief: &Brief,
        ledger: Arc<Ledger>,
    ) -> Result<impl Future<Output = ()> + use<>, Error> {
        let brief: Arc<[u8]> = wire::encode(brief).map_err(Error::failed)?.into();
        Ok(async move {
            loop {
                match self.listener.accept().await {
                    Ok((caller, _)) => {
                        tokio::spawn(answer(caller, self.acceptor.clone(), job, brief.clone(), ledger.clone()));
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
    brief: Arc<[u8]>,
    ledger: Arc<Ledger>,
) -> io::Result<()> {
    caller.set_nodelay(true)?;
    let mut executor = timeout(PATIENCE, acceptor.accept(caller)).await??;
    let mut line = Vec::new();
    timeout(PATIENCE, BufReader::new((&mut executor).take(MAX_REQUEST_BYTES)).read_until(b'\n', &mut line)).await??;
    match wire::decode::<(u64, Request)>(&line)? {
        (id, _) if id != job.id => {}
        (_, Request::Report(report)) => executor.write_all(&wire::encode(&ledger.hear(report))?).await?,
        (_, Request::Join) => {
            executor.write_all(&brief).await?;
            loop {
                executor.flush().await?;
                sleep(HEARTBEAT).await;
                executor.write_all(b"\n").await?;
            }
        }
    }
    executor.shutdown().await
}
