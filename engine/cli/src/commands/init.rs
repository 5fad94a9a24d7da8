//! `unmoor init`. The installed connectors say which options suit an address, so this knows no database.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use unmoor::shell::{Exit, Loading, refuse_address, terminal};
use unmoor_engine::{Engine, Lease};
use unmoor_job::without_passwords;
use unmoor_records::{Sink, Source, Suggestion};

use super::secrets::Public;

#[derive(clap::Args)]
pub struct Init {
    /// What to read: a connection string, or a file or folder
    #[arg(value_name = "SOURCE")]
    address: String,
    /// The job file to write
    #[arg(value_name = "JOB.toml", default_value = "job.toml")]
    file: PathBuf,
    /// The folder that gets a table for each of the source's
    #[arg(long, value_name = "FOLDER", default_value = "lake")]
    to: String,
    #[command(flatten)]
    loading: Loading,
}

/// A connector's name, and its options.
type Side = (String, Suggestion);

impl Init {
    pub fn run(self) -> anyhow::Result<Exit> {
        refuse_address(&self.file)?;
        ensure!(
            without_passwords(&self.to) == self.to,
            "`--to` takes a folder, and that is a connection string"
        );
        let public = Public::of(&self.address)?;
        let engine = Engine::new(self.loading.config());
        let source = self.source(&engine)?;
        let sink = self.sink(&engine, source.1.has_tables)?;

        let mut text = String::new();
        if !public.variables.is_empty() {
            text += "[variables]\n";
            for name in &public.variables {
                text += &format!("{name} = {{}}  # from the environment\n");
            }
            text += "\n";
        }
        for (table, (connector, suggestion)) in [("source", source), ("sink", sink)] {
            text += &format!("[{table}]\nconnector = {}\n", toml::Value::from(connector));
            for (key, value) in suggestion.options {
                let value = value.replace(&self.address, &public.address);
                text += &format!("{key} = {}\n", toml::Value::from(value));
            }
            for key in suggestion.flags {
                text += &format!("{key} = true\n");
            }
            text += "\n";
        }
        let name = self.file.display();
        let mut file = File::create_new(&self.file).with_context(|| format!("cannot write a new {name}"))?;
        writeln!(file, "{}", text.trim_end())?;

        terminal::result(text.trim_end());
        terminal::note(format!("\nwrote {name}; run it with `unmoor run {name}`"));
        for name in &public.variables {
            terminal::note(format!(
                "a secret is left out: first put it in the environment variable {name}"
            ));
        }
        Ok(Exit::Success)
    }

    fn source(&self, engine: &Engine) -> anyhow::Result<Side> {
        let mut address = self.address.clone();
        let is_local = !address.contains("://");
        if is_local {
            let path = Path::new(&address);
            // It may be a connection string of another form, and so is not quoted.
            ensure!(
                path.is_file() || path.is_dir(),
                "SOURCE is neither a file, a folder, nor a connection string with `://`"
            );
        }
        if is_local && self.is_elsewhere() {
            address = absolute(&address)?;
        }
        let suggest = |lease: &Lease| match lease.get::<dyn Source>().map(|source| source.suggest(&address)) {
            Ok(Ok(suggestion)) => Ok(suggestion?),
            _ => Ok(None),
        };
        first_to_answer(engine, suggest)?.with_context(|| {
            format!(
                "none of the installed connectors reads that: {}",
                engine.installed().join(", ")
            )
        })
    }

    fn sink(&self, engine: &Engine, has_tables: bool) -> anyhow::Result<Side> {
        let is_relative = !self.to.contains("://") && self.is_elsewhere();
        let folder = if is_relative {
            absolute(&self.to)?
        } else {
            self.to.clone()
        };
        let name = Path::new(self.address.trim_end_matches(".gz")).file_stem();
        let name = name.unwrap_or_default().to_string_lossy();
        // Readers skip a folder that starts so.
        let stem = name.trim_start_matches(['.', '_']);
        let table = if has_tables { "${source.table}" } else { stem };
        let folder = format!("{}/{table}", folder.trim_end_matches('/'));
        let suggest = |lease: &Lease| {
            Ok(lease
                .get::<dyn Sink>()
                .ok()
                .and_then(|sink| sink.suggest(&folder).ok()?))
        };
        first_to_answer(engine, suggest)?.context("none of the installed connectors writes to a folder")
    }

    /// Whether the job file is in another folder, from which a relative path would lead to another place.
    fn is_elsewhere(&self) -> bool {
        self.file.parent().is_some_and(|folder| folder != "" && folder != ".")
    }
}

fn absolute(path: &str) -> anyhow::Result<String> {
    let path = std::path::absolute(path)?.into_os_string();
    path.into_string().ok().context("this folder's path is not UTF-8")
}

/// Asks each installed connector in turn. One that does not load has no answer.
fn first_to_answer(
    engine: &Engine,
    ask: impl Fn(&Lease) -> anyhow::Result<Option<Suggestion>>,
) -> anyhow::Result<Option<Side>> {
    for name in engine.installed() {
        let Ok(lease) = engine.acquire("init", [&name]) else {
            continue;
        };
        let answer = ask(&lease);
        engine.release(lease);
        if let Some(suggestion) = answer? {
            return Ok(Some((name, suggestion)));
        }
    }
    Ok(None)
}
