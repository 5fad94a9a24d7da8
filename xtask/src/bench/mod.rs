//! `cargo xtask bench`. The contestants of a comparison run in turn, and medians are compared.

mod comparison;
mod tables;

use std::path::{Path, PathBuf};
use std::process::Command;

pub use comparison::Comparison;
use comparison::Unit;
use tables::Tables;

use crate::build::{Built, cargo, root, run, target};
use crate::jobs::Jobs;
use crate::servers::Servers;

#[derive(clap::Args)]
pub struct Bench {
    /// Run only these [default: all]
    #[arg(value_enum)]
    only: Vec<Work>,
    /// How often each contestant runs
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Work {
    Cycle,
    ResetCycle,
    Libraries,
    LibrariesMemory,
    SmallJob,
    Drivers,
    DriversMemory,
    Churn,
    Call,
    AsyncCall,
    RuntimeCall,
    Slice,
    Borrowed,
    Bytes,
    IsolatedCycle,
    IsolatedCall,
    IsolatedJob,
    Export,
    Dump,
    Threads,
    Tenfold,
    Server,
    ServerThreads,
    BigJob,
    FirstNight,
    LaterNight,
    StandaloneNight,
    Crowd,
    SlowHook,
    Memory,
    ManyFiles,
    Sparse,
    SparseMemory,
}

impl Bench {
    pub fn run(self) -> anyhow::Result<()> {
        let built = Built::new(false)?;
        let servers = Servers::default();
        let mut tables = Tables {
            built: &built,
            jobs: Jobs::new(&built)?,
            servers,
        };
        println!("| Work | Unmoor | Against | Its figure | Ratio | Goal |\n|---|---|---|---|---|---|");
        for &work in <Work as clap::ValueEnum>::value_variants() {
            if self.only.is_empty() || self.only.contains(&work) {
                for comparison in work.prepare(&mut tables)? {
                    comparison.run(self.rounds)?;
                }
            }
        }
        Ok(())
    }
}

impl Work {
    fn prepare(self, tables: &mut Tables<'_>) -> anyhow::Result<Vec<Comparison>> {
        let built = tables.built;
        let measure = |arguments: &[&str]| built.measure(arguments);
        let on_file = |what, file: PathBuf| measure(&[what, &file.to_string_lossy()]);
        let passing = |what| measure(&["pass", what]);
        let against_async_trait = || vec![("`async_trait`", passing("async-trait"), Some(3.0))];
        let against_nothing = || ("an empty call", passing("nothing"), Some(2.0));
        let (title, ours, peers) = match self {
            Self::Cycle => {
                let peers = vec![
                    ("relib", relib("cycle", "2000")?, Some(1.0)),
                    ("bare `dlopen` and `dlclose`", measure(&["bare-cycle"]), None),
                ];
                ("load, call and verified release", measure(&["cycle"]), peers)
            }
            Self::ResetCycle => {
                let peers = vec![
                    ("relib", relib("cycle", "2000")?, Some(0.15)),
                    ("a fresh loader", measure(&["cycle"]), None),
                ];
                (
                    "load, call and release, with reset",
                    measure(&["cycle", "--reset"]),
                    peers,
                )
            }
            Self::Libraries | Self::LibrariesMemory => {
                let examples = ["--package=unmoor-linked", "--features=openssl", "--examples"];
                run(cargo()
                    .args(["build", "--quiet", "--locked", "--release"])
                    .args(examples))?;
                let with = |what, name| on_file(what, built.0.join(format!("examples/lib{name}.so")));
                if self == Self::LibrariesMemory {
                    let peers = vec![("vouched for", with("copy-bytes", "vouched"), None)];
                    let ours = with("copy-bytes", "private");
                    return Ok(vec![
                        Comparison::new("the copies of one such loader", ours, peers).of(&[Unit::Bytes]),
                    ]);
                }
                let mut cold = with("exercise", "private");
                cold.arg("--cold");
                let peers = vec![
                    ("vouched for", with("exercise", "vouched"), None),
                    ("copied for each load", cold, None),
                ];
                (
                    "a cycle that makes a TLS context, with a private OpenSSL",
                    with("exercise", "private"),
                    peers,
                )
            }
            Self::Churn => {
                let peers = vec![
                    ("glibc's malloc", measure(&["bare-churn", "10000000"]), Some(1.0)),
                    ("relib", relib("churn", "1000000")?, None),
                ];
                (
                    "an allocation and a free, on two threads",
                    measure(&["churn", "10000000"]),
                    peers,
                )
            }
            Self::Call => (
                "a call through a handle",
                measure(&["call"]),
                vec![("an `extern \"C\"` pointer", measure(&["bare-call"]), Some(3.0))],
            ),
            Self::AsyncCall => ("an async call that is ready", passing("ready"), against_async_trait()),
            Self::RuntimeCall => (
                "the same within a connector's tokio runtime",
                measure(&["pass", "ready", "--in-runtime"]),
                against_async_trait(),
            ),
            Self::Slice => (
                "a call that lends 1 MiB as `&[u8]`",
                passing("slice"),
                vec![against_nothing()],
            ),
            Self::Borrowed => (
                "a call that lends 1 MiB in a struct",
                passing("account"),
                vec![against_nothing()],
            ),
            Self::Bytes => {
                let peers = vec![
                    against_nothing(),
                    ("empty `Bytes`", passing("no-bytes"), None),
                    ("a `Vec`", passing("vec"), None),
                ];
                ("a call that gives 1 MiB as `Bytes`", passing("bytes"), peers)
            }
            Self::Crowd => (
                "a release among 500 loaders and 500 threads",
                measure(&["release", "500"]),
                vec![("an idle host", measure(&["release", "0"]), Some(2.0))],
            ),
            Self::SlowHook => (
                "a cycle while four hooks are stuck",
                measure(&["cycle", "--beside-slow-hooks"]),
                vec![("none stuck", measure(&["cycle"]), None)],
            ),
            Self::IsolatedCycle => {
                let empty = empty_program(tables.jobs.folder())?;
                let start = measure(&["processes", "start", &empty.to_string_lossy()]);
                let ours = measure(&["processes", "cycle"]);
                (
                    "an isolated load, call and release",
                    ours,
                    vec![("an empty program in Rust", start, Some(2.0))],
                )
            }
            Self::IsolatedCall => {
                let peers = vec![(
                    "a round trip on a socket pair",
                    measure(&["processes", "round-trip"]),
                    Some(2.0),
                )];
                ("an isolated call", measure(&["processes", "call"]), peers)
            }
            Self::IsolatedJob => return tables.isolated(),
            Self::SmallJob => return tables.small_job(),
            Self::Drivers => return tables.drivers(),
            Self::DriversMemory => return tables.drivers_memory(),
            Self::Export => return tables.against_duckdb("export", "json", 0.75),
            Self::Dump => return tables.against_duckdb("dump", "bson", 0.5),
            Self::Threads => return tables.threads(),
            Self::Tenfold => return tables.tenfold(),
            Self::Server => return tables.server(),
            Self::BigJob => return tables.big_job(),
            Self::ServerThreads => return tables.server_threads(),
            Self::FirstNight => return tables.first_night(),
            Self::LaterNight => return tables.later_night(),
            Self::StandaloneNight => return tables.standalone_night(),
            Self::Memory => return tables.memory(),
            Self::ManyFiles => return tables.many_files(),
            Self::Sparse => return tables.sparse("100,000 documents over 1,900 sparse keys", Unit::Seconds),
            Self::SparseMemory => return tables.sparse("peak memory: the same", Unit::Bytes),
        };
        Ok(vec![Comparison::new(title, ours, peers)])
    }
}

fn empty_program(folder: &Path) -> anyhow::Result<PathBuf> {
    let source = folder.join("empty.rs");
    std::fs::write(&source, "fn main() {}")?;
    run(Command::new("rustc")
        .arg("-O")
        .arg(&source)
        .arg("--out-dir")
        .arg(folder))?;
    Ok(source.with_extension(""))
}

/// Builds the relib peer, which is a workspace of its own.
fn relib(work: &str, count: &str) -> anyhow::Result<Command> {
    let folder = target()?.join("outside");
    let manifest = root().join("tests/fixtures/relib/Cargo.toml");
    run(cargo()
        .args([
            "build",
            "--quiet",
            "--locked",
            "--release",
            "--workspace",
            "--manifest-path",
        ])
        .arg(manifest)
        .arg("--target-dir")
        .arg(&folder))?;
    let mut peer = Command::new(folder.join("release/relib-peer"));
    peer.arg(work)
        .arg(folder.join("release/librelib_peer_module.so"))
        .arg(count);
    Ok(peer)
}
