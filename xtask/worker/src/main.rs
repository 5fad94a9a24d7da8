//! The process that `cargo xtask soak` watches and `cargo xtask bench` times. Not for use by hand.

mod awaiting;
mod calls;
mod crashes;
mod databases;
mod documents;
mod extension;
mod leak;
mod measure;
mod mongo;
mod processes;
mod reading;
mod soak;
mod timing;

use std::path::PathBuf;

use clap::Parser;
use documents::Shape;
use unmoor_engine::Config;

#[derive(Parser)]
enum Command {
    /// For each number on standard input, run that many jobs and print a line of JSON
    Soak(soak::Soak),
    /// Print one figure
    #[command(subcommand)]
    Measure(measure::Measure),
    /// Run a job, and print its seconds on the clock and on the processors
    Time {
        file: PathBuf,
        #[arg(long)]
        threads: Option<u32>,
        #[arg(long)]
        isolate: bool,
    },
    /// Replace a collection by this many generated documents
    Seed {
        uri: String,
        collection: String,
        count: u64,
        shape: Shape,
    },
    /// Add this many flat documents to a collection, and index their field `n`
    Add {
        uri: String,
        collection: String,
        count: u64,
    },
    /// Write this many generated documents to a .bson or .json file
    Write { path: PathBuf, count: u64, shape: Shape },
    /// Write this many documents as mongodump would, each with three of this many keys
    Sparse { path: PathBuf, count: u64, keys: u64 },
    /// Make a replica set of one server
    Initiate { uri: String },
    /// Create a secured server's first user
    CreateUser {
        uri: String,
        user: String,
        password: String,
    },
    /// Read a collection with the driver alone, as a process per job would
    Drain {
        uri: String,
        collection: String,
        /// Read a table through this ADBC driver instead
        driver: Option<String>,
    },
    /// Check sqlite-vec for leaks, as an extension of this process's own SQLite
    CheckExtension {
        library: PathBuf,
        #[arg(long)]
        cycles: u64,
        #[arg(long)]
        reset: bool,
    },
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Soak(soak) => soak.serve(),
        Command::Measure(measure) => measure.take().map(|figure| println!("{figure}")),
        Command::Time { file, threads, isolate } => {
            measure::time_job(&file, threads, isolate).map(|figures| println!("{figures}"))
        }
        Command::Seed {
            uri,
            collection,
            count,
            shape,
        } => mongo::seed(&uri, &collection, count, shape),
        Command::Add { uri, collection, count } => mongo::add(&uri, &collection, count),
        Command::Write { path, count, shape } => documents::write(&path, (0..count).map(|n| shape.document(n))),
        Command::Sparse { path, count, keys } => {
            documents::write(&path, (0..count).map(|n| documents::sparse(n, keys)))
        }
        Command::Initiate { uri } => mongo::initiate(&uri),
        Command::CreateUser { uri, user, password } => mongo::create_user(&uri, &user, &password),
        Command::Drain {
            uri,
            collection,
            driver,
        } => {
            let count = match driver {
                Some(driver) => reading::drain_table(&driver, &uri, &collection)?,
                None => mongo::drain(&uri, &collection)?,
            };
            println!("{count}");
            Ok(())
        }
        Command::CheckExtension { library, cycles, reset } => extension::check(library, cycles, reset),
    }
}

/// Finds the connectors that were built with this program.
fn config() -> anyhow::Result<Config> {
    Ok(Config::default().search_in(std::env::current_exe()?.with_file_name("")))
}
