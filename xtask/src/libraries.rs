//! `cargo xtask libraries`.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, ensure};
use unmoor_servers::{POSTGRES, WEB};

use crate::build::{Built, output, root, run};
use crate::crates::verdict;
use crate::jobs::{Jobs, option};
use crate::servers::{DATABASES, Servers};

#[derive(clap::Args)]
pub struct Libraries {
    /// The loads of each library
    #[arg(long, default_value_t = 1100)]
    cycles: u32,
    /// Use an unoptimised build
    #[arg(long)]
    debug: bool,
    /// Reset the images in place between the cycles
    #[arg(long)]
    reset: bool,
    /// Only these rows of the table [default: all]
    names: Vec<String>,
}

/// One row of the table, and the check that gives its verdict.
struct Tried {
    name: String,
    version: String,
    work: String,
    needs: &'static str,
    check: Command,
}

impl Libraries {
    pub fn run(self) -> anyhow::Result<()> {
        let built = Built::new(self.debug)?;
        let jobs = Jobs::new(&built)?;
        let mut servers = Servers::default();
        let variables = [(POSTGRES, servers.postgres()?), (WEB, servers.web()?)];

        let mut all = vec![extension(&built)?];
        for database in DATABASES {
            all.push(driver(&built, &jobs, &mut servers, database)?);
        }
        for entry in fs::read_dir(root().join("tests/libraries"))? {
            let source = entry?.path();
            if source
                .extension()
                .is_some_and(|ending| ending == "c" || ending == "cpp")
            {
                all.push(linked(&built, &source, jobs.folder())?);
            }
        }
        all.retain(|tried| self.names.is_empty() || self.names.contains(&tried.name));
        all.sort_by_key(|tried| tried.name.clone());
        ensure!(
            all.len() >= self.names.len(),
            "the table has no row for one of those names"
        );

        let mut rows = Vec::new();
        let mut unclean = Vec::new();
        for mut tried in all {
            eprintln!("checking {}", tried.name);
            let verdict = verdict(
                tried
                    .check
                    .arg(format!("--cycles={}", self.cycles))
                    .args(self.reset.then_some("--reset"))
                    .envs(variables.clone()),
            )?;
            rows.push(format!(
                "| `{}` | {} | {} | {} | {verdict} |",
                tried.name, tried.version, tried.work, tried.needs
            ));
            if verdict != "clean" {
                unclean.push(tried.name);
            }
        }
        println!(
            "| Library | Version | Work | Needs | Verdict |\n|---|---|---|---|---|\n{}",
            rows.join("\n")
        );
        ensure!(unclean.is_empty(), "not clean: {}", unclean.join(", "));
        Ok(())
    }
}

/// Compiles a connector that links one of the system's libraries. Its first comment names that library, and its work.
fn linked(built: &Built, source: &Path, folder: &Path) -> anyhow::Result<Tried> {
    let name = source.file_stem().unwrap_or_default().display().to_string();
    let text = fs::read_to_string(source)?;
    let field = |label: &str| {
        let line = text.lines().find_map(|line| line.split_once(label));
        line.map(|(_, value)| value.trim_end_matches(" */"))
            .with_context(|| format!("{name} has no `{label}`"))
    };
    let module = field("pkg-config: ")?;
    let ask = |flag: &str| {
        let answer = output(Command::new("pkg-config").args([flag, module]));
        answer.with_context(|| format!("{module} is missing: install the packages in tests/libraries/packages.txt"))
    };

    let library = folder.join(format!("{name}.so"));
    let is_c = source.extension().is_some_and(|ending| ending == "c");
    run(Command::new(if is_c { "cc" } else { "c++" })
        .args(["-shared", "-fPIC", "-g", "-Wall", "-Wextra", "-Werror"])
        .arg(format!("-I{}", root().join("spi/include").display()))
        .arg(format!("-DPREFIX=\"{}\"", ask("--variable=prefix")?.trim()))
        .args(ask("--cflags")?.replace("-I/", "-isystem/").split_whitespace())
        .arg(source)
        .args(ask("--libs")?.split_whitespace())
        .arg("-o")
        .arg(&library))?;

    let needs = match (
        text.contains("UNMOOR_RELEASE_HOOK"),
        text.contains("UNMOOR_RETIRE_IDLE_THREADS"),
    ) {
        (false, false) => "nothing",
        (true, false) => "a hook",
        (false, true) => "retired threads",
        (true, true) => "a hook, and retired threads",
    };
    Ok(Tried {
        version: ask("--modversion")?.trim().to_owned(),
        work: field("Work: ")?.to_owned(),
        needs,
        check: check(built, &library),
        name,
    })
}

/// A job of the `adbc` connector.
fn driver(built: &Built, jobs: &Jobs<'_>, servers: &mut Servers, database: &str) -> anyhow::Result<Tried> {
    let reach = servers.database(jobs, database, 100)?;
    let mut work = "a job that reads a table and stages its rows for another";
    let sink = if database == "duckdb" {
        // Only one process at a time can write to its file, so the jobs only read that.
        work = "a job that reads a table and stages its rows for a database in memory";
        option("driver", &unmoor_servers::driver(database)?.to_string_lossy()) + &option("uri", ":memory:")
    } else {
        reach.clone()
    };
    let job = jobs.write_adbc(
        database,
        &(reach + &option("table", "orders_100")),
        &(sink + &option("table", "copy")),
    )?;
    let package = match database {
        "duckdb" => "duckdb",
        "postgres" => "adbc-driver-postgresql",
        _ => "adbc-driver-sqlite",
    };
    Ok(Tried {
        name: package.to_owned(),
        version: pinned_version(package)?,
        work: work.to_owned(),
        needs: "nothing",
        check: check(built, &job),
    })
}

/// The file as its makers ship it, as a plain library.
fn extension(built: &Built) -> anyhow::Result<Tried> {
    let mut check = built.worker();
    check
        .arg("check-extension")
        .arg(unmoor_servers::drivers_folder()?.join("vec0.so"));
    Ok(Tried {
        name: "sqlite-vec".to_owned(),
        version: pinned_version("sqlite-vec")?,
        work: "a search and a bad vector, in the host's own SQLite".to_owned(),
        needs: "nothing",
        check,
    })
}

fn check(built: &Built, subject: &Path) -> Command {
    let mut check = built.program("unmoor");
    check.args(["check", "--json", "--strict"]).arg(subject);
    check
}

fn pinned_version(package: &str) -> anyhow::Result<String> {
    let pins = fs::read_to_string(root().join("tests/servers/drivers/requirements.txt"))?;
    let version = pins
        .lines()
        .find_map(|line| line.strip_prefix(package)?.strip_prefix("=="));
    Ok(version
        .with_context(|| format!("{package} has no pinned version"))?
        .to_owned())
}
