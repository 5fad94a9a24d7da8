//! Servers that the tests of one process share. Each starts when a test first asks for it.

use std::io;
use std::sync::LazyLock;

use crate::{HDFS, METASTORE, MONGO, POSTGRES, Server};

/// A server's address, or why it could not be had.
type Shared = LazyLock<Result<String, String>>;

static OWN_MONGO: Shared = LazyLock::new(|| keep(Server::mongod().map(|server| [server])));
static OWN_POSTGRES: Shared = LazyLock::new(|| keep(Server::postgres().map(|server| [server])));
static OWN_HDFS: Shared = LazyLock::new(|| keep(Server::hdfs()));
static OWN_METASTORE: Shared = LazyLock::new(|| keep(Server::metastore(&shared(HDFS)?).map(|server| [server])));

/// The address of the server that `variable` names, or else of one that ends with this process.
pub fn shared(variable: &str) -> Result<String, String> {
    std::env::var(variable).or_else(|_| match variable {
        MONGO => OWN_MONGO.clone(),
        POSTGRES => OWN_POSTGRES.clone(),
        HDFS => OWN_HDFS.clone(),
        METASTORE => OWN_METASTORE.clone(),
        _ => Err(format!("{variable} is not set")),
    })
}

/// Returns the address of the first of the `servers`.
fn keep<const N: usize>(servers: io::Result<[Server; N]>) -> Result<String, String> {
    let servers = servers.map_err(|error| error.to_string())?;
    let address = servers[0].uri();
    for server in servers {
        server.keep_until_exit().map_err(|error| error.to_string())?;
    }
    Ok(address)
}
