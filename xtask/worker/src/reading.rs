//! The small job: 1,000 orders from a server to Arrow batches.

use std::time::Instant;
use std::{env, process};

use adbc_core::options::AdbcVersion;
use adbc_core::{Connection, Database, Driver, Statement};
use adbc_driver_manager::ManagedDriver;
use anyhow::ensure;
use unmoor_engine::{Config, Engine, Outcome};
use unmoor_records::{Entry, Options, Setting, Source};

use crate::measure::is_complete;

const JOBS: u32 = 100;

/// Read a collection of 1,000 orders
#[derive(clap::Args)]
pub struct Reading {
    uri: String,
    collection: String,
    by: Way,
    /// Read a table through this ADBC driver instead
    #[arg(long)]
    driver: Option<String>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Way {
    Fresh,
    Reset,
    Cache,
    /// A process that only drains the cursor
    Process,
}

impl Reading {
    /// The mean, after one job that fills the caches.
    pub fn time(&self, config: Config) -> anyhow::Result<f64> {
        let engine = Engine::new(config.cache(self.by == Way::Cache).reset(self.by == Way::Reset));
        let job = || {
            if self.by == Way::Process {
                self.in_process()
            } else {
                self.in_loader(&engine)
            }
        };
        job()?;
        let start = Instant::now();
        for _ in 0..JOBS {
            job()?;
        }
        Ok((start.elapsed() / JOBS).as_secs_f64())
    }

    fn in_process(&self) -> anyhow::Result<()> {
        let output = process::Command::new(env::current_exe()?)
            .args(["drain", &self.uri, &self.collection])
            .args(&self.driver)
            .output()?;
        ensure!(output.status.success() && output.stdout == b"1000\n");
        Ok(())
    }

    fn in_loader(&self, engine: &Engine) -> anyhow::Result<()> {
        let lease = engine.acquire("bench", [if self.driver.is_some() { "adbc" } else { "mongo" }])?;
        let mut reader = lease.get::<dyn Source>()?.open(&self.options(), None)??;
        let mut rows = 0;
        while let Some(batch) = reader.read()?? {
            rows += batch.0.num_rows();
        }
        drop(reader);
        let report = engine.release(lease);
        ensure!(
            rows == 1000 && (is_complete(&report) || report.outcome == Outcome::Cached),
            "{rows} rows, {report}"
        );
        Ok(())
    }

    fn options(&self) -> Options {
        let table = |entries: &[(&str, &str)]| -> Vec<_> {
            entries
                .iter()
                .map(|&(key, text)| Entry {
                    key: key.to_owned(),
                    line: 1,
                    value: Setting::Text(text.to_owned()),
                })
                .collect()
        };
        if let Some(driver) = &self.driver {
            let entries = table(&[("driver", driver), ("uri", &self.uri), ("table", &self.collection)]);
            return Options::new("bench", "source", entries);
        }
        let mut entries = table(&[
            ("uri", &self.uri),
            ("database", "unmoor_soak"),
            ("collection", &self.collection),
        ]);
        let columns = table(&[
            ("_id", "string"),
            ("n", "bigint"),
            ("price", "double"),
            ("name", "string"),
            ("day", "timestamp"),
            ("active", "boolean"),
        ]);
        entries.push(Entry {
            key: "columns".to_owned(),
            line: 1,
            value: Setting::Table(columns),
        });
        Options::new("bench", "source", entries)
    }
}

/// Reads a table with its ADBC driver alone, and returns the number of rows.
pub fn drain_table(driver: &str, uri: &str, table: &str) -> anyhow::Result<usize> {
    let (entrypoint, key) = if driver.contains("libduckdb") {
        (Some(&b"duckdb_adbc_init"[..]), "path")
    } else {
        (None, "uri")
    };
    let mut driver = ManagedDriver::load_dynamic_from_filename(driver, entrypoint, AdbcVersion::V110)?;
    let mut connection = driver
        .new_database_with_opts([(key.into(), uri.into())])?
        .new_connection()?;
    let mut statement = connection.new_statement()?;
    statement.set_sql_query(format!("SELECT * FROM {table}"))?;
    statement.execute()?.map(|batch| Ok(batch?.num_rows())).sum()
}
