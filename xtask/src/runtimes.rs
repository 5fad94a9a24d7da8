//! `cargo xtask runtimes`: the runtimes that can never unload, each as isolated jobs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, ensure};
use unmoor_servers::Server;

use crate::build::{Built, output, root, run};
use crate::crates::verdict;
use crate::jobs::{Jobs, option};

#[derive(clap::Args)]
pub struct Runtimes {
    /// The jobs of each runtime
    #[arg(long, default_value_t = 1000)]
    jobs: u32,
    /// Use an unoptimised build
    #[arg(long)]
    debug: bool,
    /// Only these [default: all]
    #[arg(value_enum)]
    only: Vec<Runtime>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Runtime {
    /// The ADBC driver for Flight SQL, against a server
    Go,
    /// The JDK that has the `javac` on the path
    Jvm,
    /// The system's Python and its numpy
    Numpy,
}

impl Runtimes {
    pub fn run(self) -> anyhow::Result<()> {
        let built = Built::new(self.debug)?;
        let jobs = Jobs::new(&built)?;
        let mut are_clean = true;
        println!("| Runtime | Jobs | Seconds | Verdict |\n|---|---|---|---|");
        for (runtime, name) in [(Runtime::Go, "Go"), (Runtime::Jvm, "JVM"), (Runtime::Numpy, "numpy")] {
            if !self.only.is_empty() && !self.only.contains(&runtime) {
                continue;
            }
            let (subject, _server) = runtime.prepare(&jobs)?;
            let mut check = built.program("unmoor");
            check.args(["check", "--json", "--strict", "--isolate"]).arg(subject);
            let start = Instant::now();
            let verdict = verdict(check.arg(format!("--cycles={}", self.jobs)))?;
            println!(
                "| {name} | {} | {:.0} | {verdict} |",
                self.jobs,
                start.elapsed().as_secs_f64()
            );
            are_clean &= verdict == "clean";
        }
        ensure!(are_clean, "not all are clean");
        Ok(())
    }
}

impl Runtime {
    /// A library or a job file to check, and the server that it needs.
    fn prepare(self, jobs: &Jobs<'_>) -> anyhow::Result<(PathBuf, Option<Server>)> {
        match self {
            Self::Go => {
                let server = Server::flight_sql()?;
                let driver = unmoor_servers::driver("flight")?;
                let source = option("driver", &driver.to_string_lossy())
                    + &option("uri", &server.uri())
                    + &option("query", "SELECT * FROM intTable");
                let job = jobs.write_between("go", ("adbc", &source), ("hadoop", "path = \"out\""))?;
                Ok((job, Some(server)))
            }
            Self::Jvm => {
                let javac = output(Command::new("sh").args(["-c", "command -v javac"])).context("it needs a JDK")?;
                let javac = fs::canonicalize(javac.trim_end())?;
                let home = javac.ancestors().nth(2).context("`javac` is in no JDK")?.display();
                let flags = [
                    format!("-isystem{home}/include"),
                    format!("-isystem{home}/include/linux"),
                    format!("-L{home}/lib/server"),
                    format!("-Wl,-rpath,{home}/lib/server"),
                    "-ljvm".to_owned(),
                ];
                Ok((compile("jvm", &flags, jobs.folder())?, None))
            }
            Self::Numpy => {
                let ask = |flags: &[&str]| output(Command::new("pkg-config").args(flags).arg("python3-embed"));
                let flags = ask(&["--cflags", "--libs"])?.replace("-I/", "-isystem/");
                let mut flags: Vec<_> = flags.split_whitespace().map(str::to_owned).collect();
                flags.push(format!("-DPREFIX=\"{}\"", ask(&["--variable=prefix"])?.trim()));
                Ok((compile("numpy", &flags, jobs.folder())?, None))
            }
        }
    }
}

fn compile(name: &str, flags: &[String], folder: &Path) -> anyhow::Result<PathBuf> {
    let library = folder.join(format!("{name}.so"));
    run(Command::new("cc")
        .args(["-shared", "-fPIC", "-g", "-Wall", "-Wextra", "-Werror"])
        .arg(format!("-I{}", root().join("spi/include").display()))
        .arg(root().join(format!("tests/runtimes/{name}.c")))
        .args(flags)
        .arg("-o")
        .arg(&library))?;
    Ok(library)
}
