//! `unmoor init`. The installed connectors say which options suit an address, so this knows no database.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use unmoor::shell::{Exit, Loading, refuse_address, terminal};
use unmoor_engine::{Engine, Lease};
use unmoor_records::{Sink, Source, Suggestion};

const PASSWORD: &str = "DB_PASSWORD";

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
        let password = password_in(&self.address);
        let engine = Engine::new(self.loading.config());
        let source = self.source(&engine)?;
        let sink = self.sink(&engine, source.1.has_tables)?;

        let mut text = String::new();
        if password.is_some() {
            text += &format!("[variables]\n{PASSWORD} = {{}}  # from the environment\n\n");
        }
        for (table, (connector, suggestion)) in [("source", source), ("sink", sink)] {
            text += &format!("[{table}]\nconnector = {}\n", toml::Value::from(connector));
            for (key, mut value) in suggestion.options {
                if let Some(range) = password.clone().filter(|_| value == self.address) {
                    value.replace_range(range, &format!("${{{PASSWORD}}}"));
                }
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
        if password.is_some() {
            terminal::note(format!(
                "the file has no password: first put that in the environment variable {PASSWORD}"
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
        let file_name = Path::new(&self.address)
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        let stem = file_name
            .trim_start_matches(['.', '_'])
            .split('.')
            .next()
            .unwrap_or_default();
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

/// Where a connection string has a password: after its user, or as a parameter.
fn password_in(address: &str) -> Option<Range<usize>> {
    let start = address.find("://")? + "://".len();
    // People leave `@` and `/` in a password as they are, so the last `@` ends it.
    if let Some(end) = address.rfind('@')
        && let Some(colon) = address.get(start..end)?.find(':')
        && !address[start..start + colon].contains(['/', '?'])
    {
        return Some(start + colon + 1..end);
    }
    let start = address.to_ascii_lowercase().find("password=")? + "password=".len();
    Some(
        start
            ..address[start..]
                .find('&')
                .map_or(address.len(), |length| start + length),
    )
}

#[cfg(test)]
mod tests {
    use super::password_in;

    #[test]
    fn a_password_is_found_however_it_is_written() {
        for (address, password) in [
            ("db://user:p@ss/w:rd@host:1/shop", Some("p@ss/w:rd")),
            ("db://user@host:1/shop?sslPassword=two&x=1", Some("two")),
            ("db://host:1/shop", None),
            ("a:b@c.json", None),
        ] {
            assert_eq!(password_in(address).map(|range| &address[range]), password, "{address}");
        }
    }
}
