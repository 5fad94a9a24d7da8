//! A KDC, and servers that want its tickets.

use std::io;
use std::path::PathBuf;

use crate::free_port;
use crate::server::Server;

/// The realm `UNMOOR.TEST`, with a secured HDFS. Its one user is `etl`.
pub struct Realm {
    hdfs: [Server; 2],
    kdc: Server,
}

impl Realm {
    /// Starts the KDC, a NameNode, and a DataNode that encrypts what it transfers.
    pub fn start() -> io::Result<Self> {
        let kdc = Server::launch("kerberos", "kdc", free_port()?, &[])?;
        let port = free_port()?;
        let node = |kind| {
            Server::launch(
                "hdfs",
                kind,
                port,
                &[&kdc.data().to_string_lossy(), "authentication,integrity,privacy"],
            )
        };
        Ok(Self {
            hdfs: [node("namenode")?, node("datanode")?],
            kdc,
        })
    }

    /// How a job names its HDFS.
    pub fn hdfs(&self) -> String {
        self.hdfs[0].uri()
    }

    /// Starts a metastore with this `hadoop.rpc.protection`. Its principal is `hive/localhost`.
    pub fn metastore(&self, protection: &str) -> io::Result<Server> {
        let warehouse = format!("{}/warehouse", self.hdfs());
        Server::launch(
            "metastore",
            "metastore",
            free_port()?,
            &[&warehouse, &self.kdc.data().to_string_lossy(), protection],
        )
    }

    /// `krb5.conf`, `etl.keytab`, or `stale.keytab`, whose keys have since been changed.
    pub fn file(&self, name: &str) -> PathBuf {
        self.kdc.data().join(name)
    }
}
