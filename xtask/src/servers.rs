//! The servers that the environment names, or else ones of our own.

use std::io;

use signal_hook::consts::{SIGINT, SIGTERM};
use unmoor_servers::{HDFS, METASTORE, MONGO, POSTGRES, Realm, Server, WEB};

use crate::jobs::{Jobs, option};

/// Those whose ADBC drivers are tested.
pub const DATABASES: [&str; 3] = ["postgres", "sqlite", "duckdb"];

/// Those that it started stop when it is dropped.
#[derive(Default)]
pub struct Servers {
    started: Vec<Server>,
    postgres: Option<String>,
    pub realm: Option<Realm>,
}

impl Servers {
    pub fn mongo(&mut self) -> io::Result<String> {
        self.named_or(MONGO, || Ok([Server::mongod()?]))
    }

    /// A server for a replica set, which is still to be initiated.
    pub fn replica(&mut self) -> io::Result<String> {
        Ok(self.keep([Server::replica()?]))
    }

    pub fn secure_mongo(&mut self) -> io::Result<String> {
        Ok(self.keep([Server::secure_mongod()?]))
    }

    pub fn postgres(&mut self) -> io::Result<String> {
        let address = match self.postgres.take() {
            Some(address) => address,
            None => self.named_or(POSTGRES, || Ok([Server::postgres()?]))?,
        };
        Ok(self.postgres.insert(address).clone())
    }

    pub fn web(&mut self) -> io::Result<String> {
        self.named_or(WEB, || Ok([Server::web()?]))
    }

    /// The driver of one of the [`DATABASES`], and an address for it.
    pub fn driver_and_address(&mut self, jobs: &Jobs<'_>, database: &str) -> io::Result<[String; 2]> {
        let driver = unmoor_servers::driver(database)?.display().to_string();
        let file = jobs.folder().join(format!("shop.{database}")).display().to_string();
        Ok([driver, if database == "postgres" { self.postgres()? } else { file }])
    }

    /// Gives such a database the table `orders_COUNT`, and returns the options that reach it.
    pub fn database(&mut self, jobs: &Jobs<'_>, database: &str, count: u64) -> anyhow::Result<String> {
        let [driver, address] = self.driver_and_address(jobs, database)?;
        let reach = option("driver", &driver) + &option("uri", &address);
        jobs.fill_table(&reach, count)?;
        Ok(reach)
    }

    pub fn hdfs(&mut self) -> io::Result<String> {
        self.named_or(HDFS, Server::hdfs)
    }

    pub fn metastore(&mut self, hdfs: &str) -> io::Result<String> {
        self.named_or(METASTORE, || Ok([Server::metastore(hdfs)?]))
    }

    /// The options of a sink that logs in to a metastore and an HDFS which encrypt everything.
    pub fn secure_metastore(&mut self) -> io::Result<String> {
        let realm = self.realm.insert(Realm::start()?);
        let metastore = realm.metastore("privacy")?;
        let keytab = realm.file("etl.keytab");
        let metastore = self.keep([metastore]);
        let options = [
            ("metastore", &*metastore),
            ("principal", "etl@UNMOOR.TEST"),
            ("keytab", &keytab.to_string_lossy()),
            ("properties.hive.metastore.sasl.enabled", "true"),
            (
                "properties.hive.metastore.kerberos.principal",
                "hive/localhost@UNMOOR.TEST",
            ),
            ("properties.dfs.data.transfer.protection", "privacy"),
        ];
        Ok(options.map(|(key, value)| option(key, value)).concat())
    }

    /// Each server's variable, and its address or why it could not be had.
    fn all(&mut self) -> [(&'static str, io::Result<String>); 3] {
        eprintln!("starting mongod, HDFS and a Hive metastore; the first time installs them");
        let mongo = self.mongo();
        let hdfs = self.hdfs();
        let metastore = hdfs
            .as_deref()
            .map_err(|_| io::Error::other("it needs HDFS"))
            .and_then(|hdfs| self.metastore(hdfs));
        [(MONGO, mongo), (HDFS, hdfs), (METASTORE, metastore)]
    }

    fn named_or<const N: usize>(
        &mut self,
        variable: &str,
        start: impl FnOnce() -> io::Result<[Server; N]>,
    ) -> io::Result<String> {
        std::env::var(variable).or_else(|_| Ok(self.keep(start()?)))
    }

    /// Returns the address of the first.
    fn keep<const N: usize>(&mut self, servers: [Server; N]) -> String {
        let uri = servers[0].uri();
        self.started.extend(servers);
        uri
    }
}

pub fn serve() -> anyhow::Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    let mut servers = Servers::default();
    for (variable, uri) in servers.all() {
        match uri {
            Ok(uri) => println!("export {variable}='{uri}'"),
            Err(error) => eprintln!("no {variable}: {error}"),
        }
    }
    eprintln!("press Ctrl-C to stop them and delete their data");
    signals.forever().next();
    Ok(())
}
