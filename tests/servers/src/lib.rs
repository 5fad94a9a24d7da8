//! Real servers on loopback, through the `server` script beside this crate.

use std::fs::{self, File};
use std::io;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

/// Names a MongoDB server that tests may write to.
pub const MONGO: &str = "UNMOOR_TEST_MONGO";
/// Names an HDFS that tests may write to, as `hdfs://host:port`.
pub const HDFS: &str = "UNMOOR_TEST_HDFS";
/// Names a metastore whose warehouse is on that HDFS, as `thrift://host:port`.
pub const METASTORE: &str = "UNMOOR_TEST_METASTORE";

/// The script that installs and runs servers, their tools and the independent readers.
pub fn script() -> Command {
    Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("server"))
}

/// Installs `mongod`, `hdfs`, `metastore`, `readers` or `peers`. The error says what is missing.
pub fn install(name: &str) -> io::Result<()> {
    let output = script().args(["install", name]).output()?;
    let errors = String::from_utf8_lossy(&output.stderr);
    if output.status.success() {
        Ok(())
    } else {
        Err(io::Error::other(format!("cannot install {name}: {}", errors.lines().last().unwrap_or_default())))
    }
}

/// A running server. Dropping it kills it and deletes its data.
pub struct Server {
    kind: &'static str,
    /// Its own, or for a DataNode its NameNode's.
    port: u16,
    warehouse: Option<String>,
    process: Option<Child>,
    folder: TempDir,
}

impl Server {
    /// A MongoDB server.
    pub fn mongod() -> io::Result<Self> {
        Self::launch("mongod", "mongod", free_port()?, None)
    }

    /// One that requires TLS and a password. Its first user may be created from this machine.
    pub fn secure_mongod() -> io::Result<Self> {
        Self::launch("mongod", "mongod-tls", free_port()?, None)
    }

    /// A NameNode and its DataNode.
    pub fn hdfs() -> io::Result<[Self; 2]> {
        let port = free_port()?;
        Ok([Self::launch("hdfs", "namenode", port, None)?, Self::launch("hdfs", "datanode", port, None)?])
    }

    /// A Hive metastore with its warehouse on `hdfs`.
    pub fn metastore(hdfs: &str) -> io::Result<Self> {
        Self::launch("metastore", "metastore", free_port()?, Some(format!("{hdfs}/warehouse")))
    }

    fn launch(package: &str, kind: &'static str, port: u16, warehouse: Option<String>) -> io::Result<Self> {
        install(package)?;
        let mut server =
            Self { kind, port, warehouse, process: None, folder: tempfile::Builder::new().prefix(kind).tempdir()? };
        server.start().map(|()| server)
    }

    /// How a job names it.
    pub fn uri(&self) -> String {
        let port = self.port;
        match self.kind {
            "mongod" => format!("mongodb://127.0.0.1:{port}/?directConnection=true"),
            "mongod-tls" => format!(
                "mongodb://127.0.0.1:{port}/?directConnection=true&tls=true&tlsCAFile={}",
                self.data().join("ca.pem").display()
            ),
            "metastore" => format!("thrift://127.0.0.1:{port}"),
            _ => format!("hdfs://127.0.0.1:{port}"),
        }
    }

    /// Its process, while it runs.
    pub fn process(&self) -> Option<&Child> {
        self.process.as_ref()
    }

    /// Starts it with the data that it had, and waits until it serves.
    pub fn start(&mut self) -> io::Result<()> {
        let log_path = self.folder.path().join("log");
        let log = File::create(&log_path)?;
        let mut command = script();
        command.args(["run", self.kind]).arg(self.data()).arg(self.port.to_string()).args(&self.warehouse);
        let process = self.process.insert(command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn()?);

        let logged = || String::from_utf8_lossy(&fs::read(&log_path).unwrap_or_default()).into_owned();
        let is_ready = || match self.kind {
            "datanode" => logged().contains("Successfully sent block report"),
            _ => TcpStream::connect(("127.0.0.1", self.port)).is_ok(),
        };
        let start = Instant::now();
        while !is_ready() {
            if process.try_wait()?.is_some() || start.elapsed() > Duration::from_secs(180) {
                return Err(io::Error::other(format!("{} did not start:\n{}", self.kind, logged())));
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(())
    }

    /// Kills it, as a crash would.
    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            _ = process.kill().and_then(|()| process.wait());
        }
    }

    fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

/// A port that nothing is listening on.
pub fn free_port() -> io::Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}
