//! Real servers on loopback, through the `server` script beside this crate.

mod ballista;
mod kerberos;
mod server;
mod shared;

use std::io;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

pub use ballista::Ballista;
pub use kerberos::Realm;
pub use server::Server;
pub use shared::shared;

/// Names a MongoDB server that tests may write to.
pub const MONGO: &str = "UNMOOR_TEST_MONGO";
/// Names an HDFS that tests may write to, as `hdfs://host:port`.
pub const HDFS: &str = "UNMOOR_TEST_HDFS";
/// Names a metastore whose warehouse is on that HDFS, as `thrift://host:port`.
pub const METASTORE: &str = "UNMOOR_TEST_METASTORE";
/// Names a PostgreSQL database that tests may write to, as `postgres://user@host:port/database`.
pub const POSTGRES: &str = "UNMOOR_TEST_POSTGRES";
/// Names a Redis server that tests may write to, as `redis://host:port`.
pub const REDIS: &str = "UNMOOR_TEST_REDIS";
/// Names a Kafka broker that creates topics on demand, as `host:port`.
pub const KAFKA: &str = "UNMOOR_TEST_KAFKA";
/// Names an S3 server with the bucket and the keys that the script gives its own, as `http://host:port`.
pub const S3: &str = "UNMOOR_TEST_S3";
/// Names a web server that is set up as in `web/nginx.conf`, and its authority, as `host:port,ca.pem`.
pub const WEB: &str = "UNMOOR_TEST_WEB";

/// Names the program `unmoor-cluster`.
pub const CLUSTER: &str = "UNMOOR_TEST_CLUSTER";

/// The script that installs and runs servers, their tools and the independent readers.
pub fn script() -> Command {
    Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("server"))
}

/// Installs a server, `readers` or `peers`. The error says what is missing.
pub fn install(name: &str) -> io::Result<()> {
    let output = script().args(["install", name]).output()?;
    let errors = String::from_utf8_lossy(&output.stderr);
    if output.status.success() {
        Ok(())
    } else {
        Err(io::Error::other(format!(
            "cannot install {name}: {}",
            errors.lines().last().unwrap_or_default()
        )))
    }
}

/// The file of the ADBC driver for `postgres`, `sqlite` or `duckdb`. The first call installs the drivers.
/// That for `flight` comes with its server.
pub fn driver(database: &str) -> io::Result<PathBuf> {
    let file = match database {
        "postgres" => "libadbc_driver_postgresql.so",
        "sqlite" => "libadbc_driver_sqlite.so",
        "flight" => "../../flight/libadbc_driver_flightsql.so",
        _ => "duckdb/libduckdb.so",
    };
    Ok(drivers_folder()?.join(file))
}

/// The folder with the drivers, and with sqlite-vec's `vec0.so`.
pub fn drivers_folder() -> io::Result<PathBuf> {
    install("drivers")?;
    let printed = script().arg("drivers").output()?.stdout;
    Ok(String::from_utf8_lossy(&printed).trim_end().into())
}

/// A port that nothing is listening on.
pub fn free_port() -> io::Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}
