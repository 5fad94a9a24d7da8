//! One server's process and data.

use std::fs::{self, File};
use std::io;
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::{free_port, install, script};

/// A running server. Dropping it kills it and deletes its data.
pub struct Server {
    kind: &'static str,
    /// Its own, or for a DataNode its NameNode's.
    port: u16,
    /// What the script takes after the port.
    arguments: Vec<String>,
    process: Option<Child>,
    folder: TempDir,
}

impl Server {
    /// A MongoDB server.
    pub fn mongod() -> io::Result<Self> {
        Self::launch("mongod", "mongod", free_port()?, &[])
    }

    /// One that requires TLS and a password. Its first user may be created from this machine.
    pub fn secure_mongod() -> io::Result<Self> {
        Self::launch("mongod", "mongod-tls", free_port()?, &[])
    }

    /// One for the replica set `tests`, which is still to be initiated.
    pub fn replica() -> io::Result<Self> {
        Self::launch("mongod", "mongod-replica", free_port()?, &[])
    }

    /// One for a replica set of a sharded cluster, in the `role` `shardsvr` or `configsvr`.
    pub fn shard(set: &str, role: &str) -> io::Result<Self> {
        Self::launch("mongod", "mongod-shard", free_port()?, &[set, role])
    }

    /// The router of the cluster whose configuration is at `SET/HOST:PORT`.
    pub fn mongos(configuration: &str) -> io::Result<Self> {
        Self::launch("mongod", "mongos", free_port()?, &[configuration])
    }

    /// One more DataNode for this NameNode.
    pub fn datanode(&self) -> io::Result<Self> {
        Self::launch("hdfs", "datanode", self.port, &[])
    }

    /// A NameNode and its DataNode.
    pub fn hdfs() -> io::Result<[Self; 2]> {
        let port = free_port()?;
        Ok([
            Self::launch("hdfs", "namenode", port, &[])?,
            Self::launch("hdfs", "datanode", port, &[])?,
        ])
    }

    /// A Hive metastore with its warehouse on `hdfs`.
    pub fn metastore(hdfs: &str) -> io::Result<Self> {
        Self::launch("metastore", "metastore", free_port()?, &[&format!("{hdfs}/warehouse")])
    }

    /// A PostgreSQL server that asks for no password.
    pub fn postgres() -> io::Result<Self> {
        Self::launch("postgres", "postgres", free_port()?, &[])
    }

    /// A Redis server.
    pub fn redis() -> io::Result<Self> {
        Self::launch("redis", "redis", free_port()?, &[])
    }

    /// A Kafka broker.
    pub fn kafka() -> io::Result<Self> {
        Self::launch("kafka", "kafka", free_port()?, &[&free_port()?.to_string()])
    }

    /// MinIO, as an S3 server.
    pub fn s3() -> io::Result<Self> {
        Self::launch("s3", "s3", free_port()?, &[])
    }

    /// nginx, with HTTP and HTTPS on one port.
    pub fn web() -> io::Result<Self> {
        Self::launch("web", "web", free_port()?, &[])
    }

    /// A Flight SQL server over SQLite, with a small table `intTable`.
    pub fn flight_sql() -> io::Result<Self> {
        Self::launch("flight", "flight", free_port()?, &[])
    }

    pub(crate) fn launch(package: &str, kind: &'static str, port: u16, arguments: &[&str]) -> io::Result<Self> {
        install(package)?;
        let arguments = arguments.iter().map(|&argument| argument.to_owned()).collect();
        let mut server = Self {
            kind,
            port,
            arguments,
            process: None,
            folder: tempfile::Builder::new().prefix(kind).tempdir()?,
        };
        server.start().map(|()| server)
    }

    /// How a job names it.
    pub fn uri(&self) -> String {
        let port = self.port;
        match self.kind {
            "mongod" | "mongod-replica" | "mongod-shard" | "mongos" => {
                format!("mongodb://127.0.0.1:{port}/?directConnection=true")
            }
            "mongod-tls" => format!(
                "mongodb://127.0.0.1:{port}/?directConnection=true&tls=true&tlsCAFile={}",
                self.data().join("ca.pem").display()
            ),
            "metastore" => format!("thrift://127.0.0.1:{port}"),
            "postgres" => format!("postgres://unmoor@127.0.0.1:{port}/postgres"),
            "flight" => format!("grpc://127.0.0.1:{port}"),
            "redis" => format!("redis://127.0.0.1:{port}"),
            "kafka" => format!("127.0.0.1:{port}"),
            "s3" => format!("http://127.0.0.1:{port}"),
            "web" => format!("127.0.0.1:{port},{}", self.data().join("ca.pem").display()),
            _ => format!("hdfs://127.0.0.1:{port}"),
        }
    }

    /// Where it listens.
    pub fn port(&self) -> u16 {
        self.port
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
        command
            .args(["run", self.kind])
            .arg(self.data())
            .arg(self.port.to_string())
            .args(&self.arguments);
        let process = self.process.insert(
            command
                .stdin(Stdio::null())
                .stdout(log.try_clone()?)
                .stderr(log)
                .spawn()?,
        );

        let logged = || String::from_utf8_lossy(&fs::read(&log_path).unwrap_or_default()).into_owned();
        let is_ready = || match self.kind {
            "datanode" => logged().contains("Successfully sent block report"),
            "postgres" => logged().contains("ready to accept connections"),
            "kafka" => logged().contains("Kafka Server started"),
            "s3" => logged().contains("API: http"),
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
            // Only SIGQUIT has PostgreSQL end its children at once and give back its shared memory.
            if self.kind == "postgres" && matches!(process.try_wait(), Ok(None)) {
                let quit = Command::new("bash")
                    .args(["-c", &format!("kill -QUIT {}", process.id())])
                    .status();
                if quit.is_ok_and(|status| status.success()) {
                    _ = process.wait();
                }
            }
            _ = process.kill().and_then(|()| process.wait());
        }
    }

    /// Leaves it running, and has it killed and its data deleted when this process ends, however that is.
    pub(crate) fn keep_until_exit(self) -> io::Result<()> {
        let Some(process) = &self.process else { return Ok(()) };
        // The watcher's input ends when this process does. In a group of its own, it outlives a Ctrl-C.
        let watcher = Command::new("bash")
            .args(["-c", r#"read -r; kill "$3" "$1"; sleep 1; rm -rf "$2""#, "watcher"])
            .arg(process.id().to_string())
            .arg(self.folder.path())
            .arg(if self.kind == "postgres" { "-QUIT" } else { "-KILL" })
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        std::mem::forget((self, watcher));
        Ok(())
    }

    pub(crate) fn data(&self) -> PathBuf {
        self.folder.path().join("data")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}
