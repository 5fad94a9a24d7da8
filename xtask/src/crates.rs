//! `cargo xtask crates`.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::{fs, io};

use anyhow::{Context, ensure};
use serde_json::Value;
use unmoor_servers::{KAFKA, POSTGRES, REDIS, S3, Server, WEB};

use crate::build::{Built, cargo, output, root, run, target};

type Start = fn() -> io::Result<Server>;

/// What a connector's source has in it if it needs a server, that server's variable, and how to start it.
const SERVERS: [(&str, &str, Start); 5] = [
    (POSTGRES, POSTGRES, Server::postgres),
    (REDIS, REDIS, Server::redis),
    (KAFKA, KAFKA, Server::kafka),
    (S3, S3, Server::s3),
    ("Web::find", WEB, Server::web),
];

#[derive(clap::Args)]
pub struct Crates {
    /// Only those that compile fast, and need no server but a web server
    #[arg(long, conflicts_with = "names")]
    quick: bool,
    /// The loads of each connector
    #[arg(long, default_value_t = 1100)]
    cycles: u32,
    /// Reset the images in place between the cycles
    #[arg(long)]
    reset: bool,
    /// Crates of tests/crates/connectors [default: all]
    names: Vec<String>,
}

impl Crates {
    pub fn run(self) -> anyhow::Result<()> {
        // Some libraries allocate so often as they start that a debug host takes ten times as long.
        let built = if self.quick {
            Built::new(true)
        } else {
            Built::release(&["unmoor"])
        }?;
        let chosen = self.choose()?;
        let folder = target()?.join("crates");
        let mut build = cargo_there("build");
        for Tried { name, .. } in &chosen {
            build.args(["--example", name, "--features", name]);
        }
        run(build.arg("--target-dir").arg(&folder))?;

        let mut servers = Vec::new();
        let mut variables = Vec::new();
        for (sign, variable, start) in SERVERS {
            if std::env::var_os(variable).is_none() && chosen.iter().any(|tried| tried.source.contains(sign)) {
                eprintln!("starting a server for {variable}; the first time installs it");
                let server = start()?;
                variables.push((variable, server.uri()));
                servers.push(server);
            }
        }
        let shared = tempfile::tempdir()?;
        variables.push(("UNMOOR_TEST_FOLDER", shared.path().display().to_string()));
        // A proxy could not reach them.
        variables.extend(["no_proxy", "NO_PROXY"].map(|variable| (variable, "127.0.0.1".to_owned())));
        // Each load of OpenSSL would parse the system's certificates, which takes a debug host over a second.
        variables.extend(self.quick.then(|| ("SSL_CERT_FILE", "/dev/null".to_owned())));

        let mut rows = Vec::new();
        let mut unclean = Vec::new();
        for (number, tried) in (1..).zip(&chosen) {
            let Tried { name, version, .. } = tried;
            eprintln!("checking {name} ({number} of {})", chosen.len());
            let mut check = built.program("unmoor");
            check.args(["check", "--json", "--strict", &format!("--cycles={}", self.cycles)]);
            check.args(self.reset.then_some("--reset"));
            check.arg(folder.join(format!("debug/examples/lib{}.so", name.replace('-', "_"))));
            let verdict = verdict(check.envs(variables.iter().cloned()))?;
            rows.push(format!("| `{name}` | {version} | {} | {verdict} |", tried.needs()));
            if verdict != "clean" {
                unclean.push(name.as_str());
            }
        }
        println!(
            "| Crate | Version | Needs | Verdict |\n|---|---|---|---|\n{}",
            rows.join("\n")
        );
        ensure!(unclean.is_empty(), "not clean: {}", unclean.join(", "));
        Ok(())
    }

    fn choose(&self) -> anyhow::Result<Vec<Tried>> {
        let metadata = output(cargo_there("metadata").args(["--no-deps", "--format-version=1"]))?;
        let metadata: Value = serde_json::from_str(&metadata)?;
        let features: BTreeMap<String, Vec<String>> =
            serde_json::from_value(metadata["packages"][0]["features"].clone())?;
        let all: Vec<_> = features
            .keys()
            .filter(|name| !["all", "quick"].contains(&name.as_str()))
            .cloned()
            .collect();
        let names = match (self.quick, self.names.is_empty()) {
            (true, _) => &features["quick"],
            (false, true) => &all,
            (false, false) => &self.names,
        };
        let tree = output(cargo_there("tree").args(["--all-features", "--depth=1", "--prefix=none"]))?;
        let describe = |name: &String| {
            ensure!(
                all.contains(name),
                "there is no connector for `{name}`; there are {}",
                all.join(", ")
            );
            let version = tree
                .lines()
                .find_map(|line| line.strip_prefix(&format!("{name} v"))?.split(' ').next());
            let own_features = features[name]
                .iter()
                .filter_map(|entry| entry.strip_prefix(&format!("{name}/")));
            Ok(Tried {
                name: name.clone(),
                version: version
                    .with_context(|| format!("`{name}` is not a dependency"))?
                    .to_owned(),
                source: fs::read_to_string(root().join(format!("tests/crates/connectors/{name}.rs")))?,
                features: own_features.map(str::to_owned).collect(),
            })
        };
        names.iter().map(describe).collect()
    }
}

/// A crate and its connector.
struct Tried {
    name: String,
    version: String,
    source: String,
    /// Those of the crate's features that are on for Unmoor's sake.
    features: Vec<String>,
}

impl Tried {
    fn needs(&self) -> String {
        let lines = ["lazy!", "RetireIdleThreads", "allocator = own", "logs = own"].into_iter();
        let lines = lines
            .filter(|line| self.source.contains(line))
            .map(|line| format!("`{line}`"));
        let needs: Vec<_> = lines
            .chain(self.features.iter().map(|name| format!("the feature `{name}`")))
            .collect();
        if needs.is_empty() {
            "nothing".to_owned()
        } else {
            needs.join(" and ")
        }
    }
}

fn cargo_there(command: &str) -> Command {
    let mut cargo = cargo();
    cargo.args([command, "--locked", "--manifest-path=tests/crates/Cargo.toml"]);
    cargo
}

/// Runs a check, and shows its findings unless it passed.
pub fn verdict(check: &mut Command) -> anyhow::Result<String> {
    let output = check.stderr(Stdio::inherit()).output().context("cannot run unmoor")?;
    let findings: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    for reset in findings["resets"].as_array().into_iter().flatten() {
        match reset["obstacle"].as_str() {
            Some(obstacle) => eprintln!("  it was not reset, because {obstacle}"),
            None => eprintln!("  it was reset"),
        }
    }
    if output.status.success() {
        return Ok("clean".to_owned());
    }
    eprint!("{}", String::from_utf8_lossy(&output.stdout));
    Ok(findings["verdict"].as_str().unwrap_or("refused").to_owned())
}
