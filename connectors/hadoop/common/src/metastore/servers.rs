//! Reaching one of several metastore servers.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use unmoor_records::Error;

use super::connection::{Call, Connection, Exception};
use super::value::Value;
use crate::lock::lock;
use crate::runtime;
use crate::site::{Security, Site, login_failure};

unmoor_spi::lazy! {
    /// The pooled connections that no job is using.
    static METASTORE_CLIENTS: Mutex<BTreeMap<Route, Vec<Connection>>> = Mutex::default();
}

/// The most idle connections that are pooled for one route. Each takes one of a server's threads.
const MAX_IDLE_CONNECTIONS: usize = 8;

/// A server and a login. Jobs share a connection only if they log in alike.
type Route = (SocketAddr, Option<Security>);

type Answer = Result<Value, Exception>;

pub struct Thrift {
    addresses: Vec<String>,
    /// The position of the server that last answered, which is asked first.
    preferred: AtomicUsize,
    security: Option<Security>,
    /// The catalog, or `None` for the server's own default.
    pub(super) catalog: Option<String>,
    timeout: Duration,
}

impl Thrift {
    pub fn open(addresses: &[String], site: &Site) -> Result<Self, Error> {
        let properties = site.metastore_properties().map_err(Error::Invalid)?;
        Ok(Self {
            addresses: addresses.to_vec(),
            preferred: AtomicUsize::new(0),
            security: Security::of(&properties).map_err(Error::Invalid)?,
            catalog: properties
                .get("metastore.catalog.default")
                .filter(|name| !name.is_empty()),
            timeout: site.timeout,
        })
    }

    /// Who owns a table that this job creates. Under Kerberos, that is the principal's first part.
    pub(super) fn user(&self) -> Result<Option<String>, Error> {
        let Some(Security { login, .. }) = &self.security else {
            return Ok(std::env::var("HADOOP_USER_NAME")
                .or_else(|_| std::env::var("USER"))
                .ok());
        };
        let own = login.clone();
        let asking = async { tokio::task::spawn_blocking(move || own.name()).await? };
        let principal =
            runtime::wait(self.timeout, asking).map_err(|cause| Error::failed(login_failure(login, cause)))?;
        Ok(principal.split(['/', '@']).next().map(str::to_owned))
    }

    /// Makes the calls on one connection to any server, and returns the answer to the last, which may be an exception.
    pub(super) fn ask(&self, calls: &[Call]) -> Result<Answer, Error> {
        let first = self.preferred.load(Ordering::Relaxed);
        let mut problems = Vec::new();
        for at in (first..self.addresses.len()).chain(0..first) {
            match self.ask_one(&self.addresses[at], calls) {
                Ok(answer) => {
                    self.preferred.store(at, Ordering::Relaxed);
                    return Ok(answer);
                }
                Err(problem) => problems.push(format!("thrift://{}: {problem}", self.addresses[at])),
            }
        }
        // A server that wants SASL just hangs up on a plain request.
        let is_refused = problems.iter().all(|problem| problem.contains("refused"));
        let hint = if is_refused || self.security.is_some() {
            ""
        } else {
            " (if it uses Kerberos, set hive.metastore.sasl.enabled, or give a `conf_dir` that does)"
        };
        Err(Error::failed(format!(
            "no metastore answered{hint}: {}",
            problems.join("; ")
        )))
    }

    /// Makes a change, trying again after an exception: two jobs' transactions can collide.
    pub(super) fn retry(&self, action: &str, calls: &[Call]) -> Result<(), Error> {
        let mut answer = self.ask(calls)?;
        for pause in [50, 200, 800] {
            if answer.is_err() {
                std::thread::sleep(Duration::from_millis(pause));
                answer = self.ask(calls)?;
            }
        }
        answer.map(drop).map_err(|exception| exception.refusal_to(action))
    }

    fn ask_one(&self, address: &str, calls: &[Call]) -> Result<Answer, String> {
        let deadline = Instant::now() + self.timeout;
        let mut problems = Vec::new();
        for socket in runtime::wait(self.timeout, tokio::net::lookup_host(address))? {
            let route = (socket, self.security.as_ref().map(|security| security.at(address)));
            // A pooled connection may date from before the server's restart, or from an older ticket.
            let pooled = lock(&METASTORE_CLIENTS.get()).get_mut(&route).and_then(Vec::pop);
            let fresh = std::iter::once_with(|| Connection::open(socket, route.1.as_ref(), deadline));
            for connection in pooled.map(Ok).into_iter().chain(fresh) {
                match connection.and_then(|connection| call_all(connection, calls, deadline)) {
                    Ok((connection, answer)) => {
                        keep(route.clone(), connection);
                        return Ok(answer);
                    }
                    Err(error) => problems.push(error.to_string()),
                }
                lock(&METASTORE_CLIENTS.get()).remove(&route);
                if Instant::now() >= deadline {
                    return Err(runtime::silence(self.timeout));
                }
            }
        }
        // Of a name's addresses, the one where something listens has more to say.
        let telling = problems.into_iter().max_by_key(|problem| !problem.contains("refused"));
        Err(telling.unwrap_or_else(|| "the name has no address".to_owned()))
    }
}

fn call_all(mut connection: Connection, calls: &[Call], deadline: Instant) -> std::io::Result<(Connection, Answer)> {
    let (last, earlier) = calls.split_last().expect("there is a call to make");
    for call in earlier.iter() {
        connection.call(call, deadline).map(drop)?;
    }
    connection.call(last, deadline).map(|answer| (connection, answer))
}

fn keep(route: Route, connection: Connection) {
    let pool = METASTORE_CLIENTS.get();
    let mut pool = lock(&pool);
    let idle = pool.entry(route).or_default();
    if idle.len() < MAX_IDLE_CONNECTIONS {
        idle.push(connection);
    }
}
