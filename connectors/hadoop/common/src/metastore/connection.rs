//! Reaching one of several metastore servers.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::SocketAddr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use hive_metastore::{ThriftHiveMetastoreClient as Client, ThriftHiveMetastoreClientBuilder};
use unmoor_records::Error;
use volo_thrift::codec::default::DefaultMakeCodec;
use volo_thrift::{ClientError, MaybeException};

use super::sasl::Sasl;
use crate::lock::lock;
use crate::runtime;
use crate::site::{Security, Site, login_failure};

unmoor_spi::lazy! {
    static METASTORE_CLIENTS: Mutex<BTreeMap<Route, Client>> = Mutex::default();
}

/// Jobs share a client only if they log in alike.
type Route = (SocketAddr, Option<Security>);

type Answer<T, E> = Result<MaybeException<T, E>, ClientError>;

pub struct Thrift {
    addresses: Vec<String>,
    /// The one that last answered, and is asked first.
    preferred: AtomicUsize,
    security: Option<Security>,
    timeout: Duration,
}

impl Thrift {
    pub fn open(addresses: &[String], site: &Site) -> Result<Self, Error> {
        let security = site.security().map_err(Error::Invalid)?;
        Ok(Self { addresses: addresses.to_vec(), preferred: AtomicUsize::new(0), security, timeout: site.timeout })
    }

    /// Who owns a table that this job creates. Under Kerberos, that is the principal's first part.
    pub(super) fn user(&self) -> Result<Option<String>, Error> {
        let Some(Security { login, .. }) = &self.security else {
            return Ok(std::env::var("HADOOP_USER_NAME").or_else(|_| std::env::var("USER")).ok());
        };
        let own = login.clone();
        let asking = async { tokio::task::spawn_blocking(move || own.name()).await? };
        let principal =
            runtime::wait(self.timeout, asking).map_err(|cause| Error::failed(login_failure(login, cause)))?;
        Ok(principal.split(['/', '@']).next().map(str::to_owned))
    }

    /// The first answer from any server, which may be an exception.
    pub(super) fn ask<T, E>(&self, request: impl AsyncFn(&Client) -> Answer<T, E>) -> Result<Result<T, E>, Error> {
        let (first, mut problems) = (self.preferred.load(Ordering::Relaxed), Vec::new());
        for at in (first..self.addresses.len()).chain(0..first) {
            match runtime::wait(self.timeout, self.ask_one(&self.addresses[at], &request)) {
                Ok(answer) => {
                    self.preferred.store(at, Ordering::Relaxed);
                    return Ok(answer);
                }
                Err(problem) => problems.push(format!("thrift://{}: {problem}", self.addresses[at])),
            }
        }
        // A server that wants SASL just hangs up on a plain request.
        let is_refused = problems.iter().all(|problem| problem.contains("refused"));
        let hint = match is_refused || self.security.is_some() {
            true => "",
            false => " (if it uses Kerberos, set hive.metastore.sasl.enabled, or give a `conf_dir` that does)",
        };
        Err(Error::failed(format!("no metastore answered{hint}: {}", problems.join("; "))))
    }

    /// Makes a change, trying again after an exception: two jobs' transactions can collide.
    pub(super) fn insist<T, E: Debug>(
        &self,
        action: &str,
        request: impl AsyncFn(&Client) -> Answer<T, E>,
    ) -> Result<(), Error> {
        let mut answer = self.ask(&request)?;
        for pause in [50, 200, 800] {
            if answer.is_err() {
                std::thread::sleep(Duration::from_millis(pause));
                answer = self.ask(&request)?;
            }
        }
        super::accepted(action, answer).map(drop)
    }

    async fn ask_one<T, E>(
        &self,
        address: &str,
        request: &impl AsyncFn(&Client) -> Answer<T, E>,
    ) -> Result<Result<T, E>, String> {
        let mut problems = Vec::new();
        for socket in tokio::net::lookup_host(address).await.map_err(|error| error.to_string())? {
            let route = (socket, self.security.as_ref().map(|security| security.at(address)));
            // A pooled connection may date from before the server's restart, or from an older ticket.
            let pooled = lock(&METASTORE_CLIENTS.get()).get(&route).cloned();
            for client in pooled.into_iter().chain(std::iter::once_with(|| connect(&route))) {
                let answer = match request(&client).await {
                    Ok(MaybeException::Ok(value)) => Ok(value),
                    Ok(MaybeException::Exception(exception)) => Err(exception),
                    Err(error) => {
                        lock(&METASTORE_CLIENTS.get()).remove(&route);
                        problems.push(cause(error));
                        continue;
                    }
                };
                lock(&METASTORE_CLIENTS.get()).insert(route.clone(), client);
                return Ok(answer);
            }
        }
        // Of a name's addresses, the one where something listens has more to say.
        let telling = problems.into_iter().max_by_key(|problem| !problem.contains("refused"));
        Err(telling.unwrap_or_else(|| "the name has no address".to_owned()))
    }
}

fn cause(error: ClientError) -> String {
    match error {
        ClientError::Transport(error) => error.io_error().to_string(),
        other => other.to_string(),
    }
}

fn connect((socket, security): &Route) -> Client {
    // The caller's own time limit applies. The client's default is one second.
    let builder = ThriftHiveMetastoreClientBuilder::new("metastore").rpc_timeout(Some(Duration::from_secs(86_400)));
    let builder = builder.address(*socket).make_codec(DefaultMakeCodec::buffered());
    match security {
        Some(security) => builder.make_transport(Sasl(security.clone())).build(),
        None => builder.build(),
    }
}
