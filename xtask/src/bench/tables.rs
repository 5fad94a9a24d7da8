//! The comparisons that move documents.

use std::path::Path;
use std::process::Command;

use super::comparison::{Comparison, Unit};
use crate::build::{Built, output, root};
use crate::jobs::{COLUMNS, Jobs, option};
use crate::servers::{DATABASES, Servers};

/// Each shape of document, and how many make a job.
const SHAPES: [(&str, u64); 3] = [("flat", 2_000_000), ("nested", 1_000_000), ("wide", 40_000)];

const FOLDER: &str = "path = \"out\"\nmode = \"overwrite\"";

/// The options of the manual's nightly job that cost time.
const NIGHTLY_SOURCE: &str =
    "incremental_field = \"n\"\non_bad_value = \"null\"\nmax_bad_documents = \"0.1%\"\nbad_values_file = \"bad.jsonl\"";
const NIGHTLY_SINK: &str =
    "constants = { dt = \"2024-03-01\" }\npartition_by = [\"dt\"]\nadd_columns = true\nsuccess_file = true";

type Comparisons = anyhow::Result<Vec<Comparison>>;

pub struct Tables<'a> {
    pub built: &'a Built,
    pub jobs: Jobs<'a>,
    pub servers: Servers,
}

impl Tables<'_> {
    pub fn small_job(&mut self) -> Comparisons {
        let uri = self.servers.mongo()?;
        self.jobs.server_source(&uri, 1000)?;
        let by = |way| self.built.measure(&["read", &uri, "orders_1000", way]);
        let compare = |title, way, goal| {
            let peers = vec![
                ("a process for each job", by("process"), goal),
                ("cache mode", by("cache"), None),
            ];
            Comparison::new(title, by(way), peers)
        };
        Ok(vec![
            compare("a fresh loader reads 1,000 documents", "fresh", None),
            compare("the same with reset", "reset", Some(0.6)),
        ])
    }

    pub fn drivers(&mut self) -> Comparisons {
        let mut comparisons = Vec::new();
        for database in DATABASES {
            self.servers.database(&self.jobs, database, 1000)?;
            let [driver, address] = self.servers.driver_and_address(&self.jobs, database)?;
            let by = |way| {
                self.built
                    .measure(&["read", &address, "orders_1000", way, "--driver", &driver])
            };
            let peers = vec![
                ("a process for each job", by("process"), None),
                ("cache mode", by("cache"), None),
            ];
            comparisons.push(Comparison::new(
                format!("a fresh loader reads 1,000 rows of {database}"),
                by("fresh"),
                peers,
            ));
        }
        Ok(comparisons)
    }

    pub fn drivers_memory(&mut self) -> Comparisons {
        let mut comparisons = Vec::new();
        for database in DATABASES {
            let mut peak = |count: u64| {
                let reach = self.servers.database(&self.jobs, database, count)?;
                let source = reach.clone() + &option("table", &format!("orders_{count}"));
                let sink = reach + &option("table", "copy") + &option("mode", "recreate");
                let job = self.jobs.write_adbc(&format!("{database}-{count}"), &source, &sink)?;
                anyhow::Ok(self.on(Unit::Bytes, &job))
            };
            let title = format!("peak memory: a copy of 3,000,000 rows within {database}");
            let comparison = Comparison::new(title, peak(3_000_000)?, vec![("a tenth", peak(300_000)?, None)]);
            comparisons.push(comparison.of(&[Unit::Bytes]));
        }
        Ok(comparisons)
    }

    /// DuckDB always reads the export.
    pub fn against_duckdb(&self, what: &str, ending: &str, goal: f64) -> Comparisons {
        let compare = |(shape, count)| {
            let mut duckdb = python("duckdb_job.py")?;
            duckdb.args(
                [&self.jobs.file(shape, count, "json")?, "peer.parquet"].map(|name| self.jobs.folder().join(name)),
            );
            let ours = self.on(Unit::Seconds, &self.file_job(shape, count, ending)?);
            let comparison = Comparison::new(
                format!("{shape} {what} to Parquet"),
                ours,
                vec![("DuckDB", duckdb, Some(goal))],
            );
            Ok(comparison.of(&[Unit::Seconds, Unit::Cpu]))
        };
        SHAPES.into_iter().map(compare).collect()
    }

    pub fn threads(&self) -> Comparisons {
        let compare = |(shape, count)| {
            let job = self.file_job(shape, count, "json")?;
            let [two, one] = ["2", "1"].map(|threads| with(self.on(Unit::Seconds, &job), &["--threads", threads]));
            Ok(Comparison::new(
                format!("{shape} export on two threads"),
                two,
                vec![("one", one, Some(0.6))],
            ))
        };
        SHAPES.into_iter().map(compare).collect()
    }

    pub fn isolated(&self) -> Comparisons {
        let compare = |(shape, count)| {
            let job = self.file_job(shape, count, "bson")?;
            let ours = with(self.on(Unit::Seconds, &job), &["--isolate"]);
            let peers = vec![("in process", self.on(Unit::Seconds, &job), Some(1.25))];
            Ok(Comparison::new(format!("{shape} dump, isolated"), ours, peers))
        };
        SHAPES.into_iter().map(compare).collect()
    }

    pub fn tenfold(&self) -> Comparisons {
        let mut all = Vec::new();
        for (shape, count) in SHAPES {
            let many = self.file_job(shape, 5 * count, "bson")?;
            let few = self.file_job(shape, count / 2, "bson")?;
            let compare = |title: String, unit, goal| {
                Comparison::new(
                    title,
                    self.on(unit, &many),
                    vec![("a tenth", self.on(unit, &few), Some(goal))],
                )
            };
            all.push(compare(
                format!("{shape} dump of ten times the documents"),
                Unit::Seconds,
                11.0,
            ));
            all.push(compare("peak memory: the same".to_owned(), Unit::Bytes, 1.3).of(&[Unit::Bytes]));
        }
        Ok(all)
    }

    pub fn server(&mut self) -> Comparisons {
        let uri = self.servers.mongo()?;
        let compare = |(shape, count): (&str, u64)| {
            let job = self
                .jobs
                .write(shape, &self.jobs.collection(&uri, shape, shape, count / 2)?, FOLDER)?;
            let mut dump = self.built.measure(&["program"]);
            dump.arg(unmoor_servers::script().get_program());
            dump.args([
                "tool",
                "mongodump",
                "--quiet",
                "--uri",
                &uri,
                "--db=unmoor_soak",
                "--collection",
                shape,
                "--out",
            ]);
            dump.arg(self.jobs.folder().join("dump"));
            let drain = self.built.measure(&["drain", &uri, shape]);
            let peers = vec![
                ("only draining a cursor", drain, Some(1.2)),
                ("`mongodump`", dump, Some(1.5)),
            ];
            Ok(Comparison::new(
                format!("{shape} documents from mongod to Parquet"),
                self.on(Unit::Seconds, &job),
                peers,
            ))
        };
        SHAPES.into_iter().map(compare).collect()
    }

    pub fn big_job(&mut self) -> Comparisons {
        let uri = self.servers.mongo()?;
        let job = self
            .jobs
            .write("big", &(self.jobs.server_source(&uri, 500_000)? + COLUMNS), FOLDER)?;
        let mut peer = with(python("pymongoarrow_job.py")?, &[&uri, "unmoor_soak", "orders_500000"]);
        peer.arg(self.jobs.folder().join("peer.parquet"));
        let peers = vec![("PyMongoArrow and pyarrow", peer, Some(0.85))];
        Ok(vec![Comparison::new(
            "500,000 documents with declared columns",
            self.on(Unit::Seconds, &job),
            peers,
        )])
    }

    pub fn server_threads(&mut self) -> Comparisons {
        let uri = self.servers.mongo()?;
        let compare = |&(shape, count): &(&str, u64)| {
            let source = self.jobs.collection(&uri, shape, shape, count / 2)?;
            let job = self.jobs.write(shape, &source, FOLDER)?;
            let one = with(self.on(Unit::Seconds, &job), &["--threads=1"]);
            Ok(Comparison::new(
                format!("{shape} documents from mongod, on the default threads"),
                self.on(Unit::Seconds, &job),
                vec![("one", one, Some(1.0))],
            ))
        };
        SHAPES[..2].iter().map(compare).collect()
    }

    pub fn first_night(&mut self) -> Comparisons {
        let standalone = self.servers.mongo()?;
        let replicated = self.replica_set()?;
        Ok(vec![
            self.first_load("standalone", &standalone, 1_000_000)?,
            // So many are read in the order of `_id`.
            self.first_load("standalone", &standalone, 2_000_000)?,
            self.first_load("replicated", &replicated, 1_000_000)?,
        ])
    }

    /// Compares the nightly job's first load with a plain job, on a server of this `kind`.
    fn first_load(&self, kind: &str, uri: &str, count: u64) -> anyhow::Result<Comparison> {
        let name = format!("first_{kind}_{count}");
        let source = self.jobs.collection(uri, &name, "flat", count)?;
        output(self.built.worker().args(["add", uri, &name, "0"]))?;
        let afresh = format!("{NIGHTLY_SINK}\npath = \"{name}\"\nmode = \"overwrite\"\nreplace = \"table\"");
        let first = self.jobs.write(&name, &(source.clone() + NIGHTLY_SOURCE), &afresh)?;
        let plain = self.jobs.write(&format!("plain_{name}"), &source, FOLDER)?;
        Ok(Comparison::new(
            format!(
                "the nightly job's first load of {} documents, {kind}",
                indicatif::HumanCount(count)
            ),
            self.on(Unit::Seconds, &first),
            vec![("a plain job", self.on(Unit::Seconds, &plain), Some(1.3))],
        ))
    }

    fn replica_set(&mut self) -> anyhow::Result<String> {
        let uri = self.servers.replica()?;
        output(self.built.worker().args(["initiate", &uri]))?;
        Ok(uri)
    }

    pub fn later_night(&mut self) -> Comparisons {
        let uri = self.replica_set()?;
        Ok(vec![self.nights("replicated", &uri)?])
    }

    pub fn standalone_night(&mut self) -> Comparisons {
        let uri = self.servers.mongo()?;
        Ok(vec![self.nights("standalone", &uri)?])
    }

    /// Compares a night on a large collection with one on a small collection, on a server of this `kind`.
    fn nights(&self, kind: &str, uri: &str) -> anyhow::Result<Comparison> {
        let night = |count: u64| {
            let name = format!("{kind}_{count}");
            let source = self.jobs.collection(uri, &name, "flat", count)? + NIGHTLY_SOURCE;
            let sink = format!("{NIGHTLY_SINK}\npath = \"{name}\"");
            let job = self.jobs.write(&name, &source, &sink)?;
            let mut night = self.built.measure(&["night", uri, &name]);
            // The first is the first load.
            output(night.arg(job))?;
            anyhow::Ok(night)
        };
        Ok(Comparison::new(
            format!("a night with 1,000 new documents of 5,000,000, {kind}"),
            night(5_000_000)?,
            vec![("of 50,000", night(50_000)?, Some(3.0))],
        ))
    }

    pub fn memory(&self) -> Comparisons {
        let sink = "path = \"sorted\"\nmode = \"overwrite\"\npartition_by = [\"day\"]\nsort_by = [\"name\", \"price\"]";
        let peak = |count: u64| {
            let job = self
                .jobs
                .write(&count.to_string(), &(self.jobs.file_source(count)? + COLUMNS), sink)?;
            anyhow::Ok(self.on(Unit::Bytes, &job))
        };
        let title = "peak memory: 5,000,000 documents, sorted, in 3,000 partitions";
        let peers = vec![
            ("1,000,000 documents", peak(1_000_000)?, None),
            ("eight threads", with(peak(5_000_000)?, &["--threads=8"]), None),
        ];
        Ok(vec![Comparison::new(title, peak(5_000_000)?, peers).of(&[Unit::Bytes])])
    }

    pub fn many_files(&mut self) -> Comparisons {
        let hdfs = self.servers.hdfs()?;
        let source = self.jobs.sparse_source(200, 3)?;
        let job = |name, path: &str| {
            self.jobs
                .write(name, &source, &(option("path", path) + "partition_by = [\"part\"]"))
        };
        // The peer puts the very files that the job makes.
        output(self.built.program("unmoor").arg("run").arg(job("local", "parts")?))?;
        let mut put = self.built.measure(&["put"]);
        put.arg(unmoor_servers::script().get_program())
            .arg(self.jobs.folder().join("parts"));
        put.arg(format!("{hdfs}/unmoor_bench_put"));
        let ours = self.on(Unit::Seconds, &job("hdfs", &format!("{hdfs}/unmoor_bench_parts"))?);
        Ok(vec![Comparison::new(
            "200 one-row partitions on HDFS",
            ours,
            vec![("`hdfs dfs -put`", put, Some(0.33))],
        )])
    }

    pub fn sparse(&self, title: &str, unit: Unit) -> Comparisons {
        let job = |keys: u64| {
            let file = self.jobs.write(
                &format!("sparse_{keys}"),
                &self.jobs.sparse_source(100_000, keys)?,
                FOLDER,
            )?;
            anyhow::Ok(self.on(unit, &file))
        };
        let comparison = Comparison::new(title, job(1900)?, vec![("the same values in 3 keys", job(3)?, None)]);
        Ok(vec![if unit == Unit::Bytes {
            comparison.of(&[Unit::Bytes])
        } else {
            comparison
        }])
    }

    /// Its columns are inferred, from every document.
    fn file_job(&self, shape: &str, count: u64, ending: &str) -> anyhow::Result<std::path::PathBuf> {
        let source = option("path", &self.jobs.file(shape, count, ending)?);
        self.jobs.write(&format!("{shape}_{count}_{ending}"), &source, FOLDER)
    }

    /// Runs a job, for its time or its peak memory.
    fn on(&self, unit: Unit, job: &Path) -> Command {
        let mut worker = with(
            self.built.worker(),
            if unit == Unit::Bytes {
                &["measure", "peak"]
            } else {
                &["time"]
            },
        );
        worker.arg(job);
        worker
    }
}

fn with(mut command: Command, arguments: &[&str]) -> Command {
    command.args(arguments);
    command
}

fn python(script: &str) -> anyhow::Result<Command> {
    unmoor_servers::install("peers")?;
    let mut python = with(unmoor_servers::script(), &["python", "peers"]);
    python.arg(root().join("xtask/peers").join(script));
    Ok(python)
}
