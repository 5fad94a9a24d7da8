//! What a soak's jobs do.

use std::ffi::OsString;

use clap::ValueEnum;

use crate::build::{Built, run};
use crate::jobs::{Jobs, option};
use crate::servers::Servers;

const ROWS: u64 = 1000;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Scenario {
    /// A connector with a thread, a thread-local, a key, a descriptor and a leak
    Fixtures,
    /// A connector on tokio, with calls that are awaited both ways or cancelled, and a stream
    Async,
    /// mongod to a local folder
    Mongo,
    /// mongod to a folder on HDFS
    Hdfs,
    /// mongod to a partitioned Hive table on HDFS
    Hive,
    /// mongod to a Hive table on HDFS with Kerberos, from a keytab
    Kerberos,
    /// mongod with TLS and a password to a local folder
    Tls,
    /// mongod to a local folder, in cache mode
    Cache,
    /// Jobs that write to SQLite files in both journal modes, beside the worker's own connections
    Sqlite,
    /// PostgreSQL over TLS to one SQLite file, through their ADBC drivers
    Adbc,
    /// Jobs that fail, panic or are cancelled, hooks that fail or panic, upgrades, forks, SQLite, and overlapping troubles
    Chaos,
    /// Isolated jobs from a dump to local tables, half of which are killed, crash or hang at a random moment
    Crashes,
    /// Jobs from a dump through `unmoor serve`, from as many clients as the concurrency. A fifth are interrupted or killed
    Serve,
}

impl Scenario {
    pub fn name(self) -> String {
        self.to_possible_value().expect("none is hidden").get_name().to_owned()
    }

    /// How much the worker may grow.
    pub fn bytes_per_job(self) -> f64 {
        if matches!(self, Self::Fixtures | Self::Async) {
            16.0
        } else {
            100.0
        }
    }

    /// Starts and fills the servers, and returns the worker's arguments.
    pub fn prepare(self, built: &Built, jobs: &Jobs<'_>, servers: &mut Servers) -> anyhow::Result<Vec<OsString>> {
        let source = match self {
            Self::Fixtures | Self::Serve => return Ok(Vec::new()),
            Self::Async => return Ok(vec!["--feed".into()]),
            Self::Sqlite => return Ok(vec!["--databases".into(), jobs.folder().into()]),
            Self::Adbc => {
                let table = option("table", &format!("orders_{ROWS}"));
                let source = servers.database(jobs, "postgres", ROWS)? + &table;
                let sink = servers.database(jobs, "sqlite", ROWS)? + &table + &option("mode", "replace");
                let job = jobs.write_adbc("job", &source, &sink)?;
                return Ok(vec!["--job".into(), job.into(), format!("--rows={ROWS}").into()]);
            }
            Self::Crashes => {
                let source = jobs.file_source(ROWS)? + "columns = { n = \"bigint\", active = \"boolean\" }";
                let sink = "path = \"${table}\"\npartition_by = \"active\"\n[variables]\ntable = {}";
                let job = jobs.write("job", &source, sink)?;
                return Ok(vec!["--crashes".into(), job.into(), format!("--rows={ROWS}").into()]);
            }
            Self::Chaos => jobs.streamed_source(ROWS)?,
            Self::Tls => {
                let uri = servers.secure_mongo()?;
                run(built.worker().args(["create-user", &uri, "soak", "not-a-secret"]))?;
                jobs.server_source(&uri.replace("://", "://soak:not-a-secret@"), ROWS)?
            }
            _ => jobs.server_source(&servers.mongo()?, ROWS)?,
        };
        let name = format!("unmoor_soak_{}", std::process::id());
        let table = option("table", &name) + &option("partition_by", "active");
        let target = match self {
            Self::Hdfs => option("path", &format!("{}/{name}", servers.hdfs()?)),
            Self::Hive => option("metastore", &servers.hdfs().and_then(|hdfs| servers.metastore(&hdfs))?) + &table,
            Self::Kerberos => servers.secure_metastore()? + &table,
            _ => option("path", "orders"),
        };
        let sink = target + &option("sort_by", "price");

        let mut arguments = vec![
            "--job".into(),
            jobs.write("job", &source, &sink)?.into(),
            format!("--rows={ROWS}").into(),
        ];
        match self {
            Self::Cache => arguments.push("--cache".into()),
            Self::Chaos => arguments.extend([
                "--databases".into(),
                jobs.folder().into(),
                "--chaos".into(),
                jobs.write(
                    "failing",
                    &(source + "columns = { n = \"tinyint\" }"),
                    "path = \"never\"",
                )?
                .into(),
            ]),
            _ => {}
        }
        Ok(arguments)
    }
}
