//! The options that say which database a job uses. The source and the sink have the same.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use unmoor_records::{Error, Filled, Options, Template};

use crate::sql::{self, TableName};

const KEYS: [&str; 7] = ["driver", "entrypoint", "uri", "options", "dialect", "table", "schema"];

/// All but what RFC 3986 leaves unreserved.
const URI_SYNTAX: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The settings of this image's sinks, for as long as those live.
static WRITERS: Mutex<Vec<Weak<Settings>>> = Mutex::new(Vec::new());

/// It is not `Debug`, since it has passwords.
#[derive(Clone)]
pub struct Settings {
    /// A path, or a name for the driver manager to look for.
    pub driver: PathBuf,
    pub entrypoint: Option<String>,
    /// Whether the job file has chosen the entry point.
    pub has_own_entrypoint: bool,
    /// The database's options, in the driver's own terms. The first is its address.
    pub options: Vec<(String, String)>,
    /// The database's file, if it is one.
    pub file: Option<PathBuf>,
    /// Whether to use only ADBC's own calls, whatever the database says that it is.
    pub is_generic: bool,
    is_duckdb: bool,
    /// The longest first.
    secrets: Vec<String>,
}

impl Settings {
    /// `more` are the keys that the caller reads.
    pub fn parse(options: &Options, more: &[&str]) -> Result<Self, Error> {
        options.allow(&[&KEYS, more].concat())?;
        let driver = options.required("driver")?;
        let is_name = !driver.contains(['/', '.']);
        let file_name = Path::new(driver).file_name().unwrap_or_default().to_string_lossy();
        // DuckDB is its own driver, and keeps neither ADBC's name for the entry point nor that for the address.
        let is_duckdb = file_name.contains("duckdb");

        let uri = options.required("uri")?;
        let has_scheme = uri
            .split_once(':')
            .is_some_and(|(scheme, _)| scheme.chars().all(|letter| letter.is_ascii_alphabetic()));
        let is_file = (is_duckdb || file_name.contains("sqlite")) && !has_scheme;
        let file = is_file.then(|| options.resolve(uri));
        let address = file.as_ref().map_or(uri.to_owned(), |file| file.display().to_string());

        let mut pairs = vec![(if is_duckdb { "path" } else { "uri" }.to_owned(), address)];
        let mut secrets = secrets_in(uri);
        if let Some(table) = options.table("options")? {
            for entry in table.entries() {
                let problem = "must be a string, a number or a boolean: put a key that has dots in quotes";
                let value = entry
                    .value
                    .spelling()
                    .ok_or_else(|| table.invalid(&entry.key, problem))?;
                secrets.extend(is_secret(&entry.key).then(|| value.clone()));
                pairs.push((entry.key.clone(), value));
            }
        }
        secrets.retain(|secret| !secret.is_empty());
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));

        let entrypoint = options.text("entrypoint")?.or(is_duckdb.then_some("duckdb_adbc_init"));
        Ok(Self {
            driver: if is_name {
                driver.into()
            } else {
                options.resolve(driver)
            },
            entrypoint: entrypoint.map(str::to_owned),
            has_own_entrypoint: options.get("entrypoint").is_some(),
            options: pairs,
            file,
            is_generic: options.choice("dialect", &[("auto", false), ("generic", true)])?,
            is_duckdb,
            secrets,
        })
    }

    /// The settings of a sink, of which sources then know.
    pub fn for_writing(self) -> Arc<Self> {
        let settings = Arc::new(self);
        let mut writers = WRITERS.lock().unwrap_or_else(PoisonError::into_inner);
        writers.retain(|writer| writer.strong_count() > 0);
        writers.push(Arc::downgrade(&settings));
        settings
    }

    /// The settings of a source. DuckDB would take the lock of a writer, which keeps out every other reader.
    pub fn for_reading(&self) -> Self {
        let real_file = |settings: &Self| settings.file.as_ref()?.canonicalize().ok();
        let file = real_file(self);
        // An image cannot have one file open in two modes.
        let writers = WRITERS.lock().unwrap_or_else(PoisonError::into_inner);
        let is_written = writers
            .iter()
            .filter_map(Weak::upgrade)
            .any(|writer| real_file(&writer) == file);
        let mut settings = self.clone();
        if self.is_duckdb && file.is_some() && !is_written && !self.has_option("access_mode") {
            settings
                .options
                .push(("access_mode".to_owned(), "read_only".to_owned()));
        }
        settings
    }

    /// Whether the job file gives the database this option.
    pub fn has_option(&self, key: &str) -> bool {
        self.options.iter().any(|(given, _)| given == key)
    }

    /// Has a database whose file is missing be made in memory, where it is just as empty.
    pub fn spare_missing_file(&mut self) {
        if self.file.as_ref().is_some_and(|file| !file.exists()) {
            self.options[0].1 = ":memory:".to_owned();
        }
    }

    /// Its options, without those that only say how to reach the database.
    pub fn whereabouts(&self) -> BTreeSet<String> {
        let (_, address) = &self.options[0];
        let (place, parameters) = match address.split_once('?') {
            Some(parts) => parts,
            None if address.contains("://") => (address.as_str(), ""),
            None => ("", address.as_str()),
        };
        let parameters = Vec::from_iter(parameters.split('=').map(str::trim)).join("=");
        let given = parameters
            .split(['&', ';', ' '])
            .map(|part| part.split_once('=').unwrap_or(("", part)));
        let options = self.options[1..]
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str()));
        let place = place.split_once("://").map_or(place, |(_, rest)| rest);
        let (login, place) = place.rsplit_once('@').unwrap_or(("", place));
        let user = login.split(':').next().unwrap_or(login);
        let all = given.chain(options).chain([("", place), ("user", user)]);
        let mut pairs: Vec<_> = all.map(|(key, value)| (key.to_lowercase(), value)).collect();
        pairs.retain(|(key, value)| !value.is_empty() && !is_about_connecting(key));

        // Where no database is named, the user's name stands for it.
        let has_path = place.split_once('/').is_some_and(|(_, database)| !database.is_empty());
        if has_path
            || pairs
                .iter()
                .any(|(key, _)| ["dbname", "database"].contains(&key.as_str()))
        {
            pairs.retain(|(key, _)| !["user", "username", "uid"].contains(&key.as_str()));
        }
        pairs.iter().map(|(key, value)| format!("{key}={value}")).collect()
    }

    /// What messages call the driver.
    pub fn driver_name(&self) -> String {
        self.driver.file_name().unwrap_or_default().display().to_string()
    }

    /// A driver may quote the address that it could not parse, or any part of it.
    pub fn without_secrets(&self, message: &str) -> String {
        self.secrets.iter().fold(message.trim().to_owned(), |message, secret| {
            message.replace(secret, "***")
        })
    }
}

pub fn table_name(options: &Options) -> Result<TableName, Error> {
    Ok(TableName {
        schema: options.text("schema")?.map(str::to_owned),
        name: options.required("table")?.to_owned(),
    })
}

/// Fills in an option's variables, in the language of that option.
pub fn fill(template: &Template) -> Filled {
    let is_written = |mark: &str| {
        template
            .parts
            .iter()
            .any(|part| part.variable.is_none() && part.text.contains(mark))
    };
    match template.keys[0].as_str() {
        "query" => sql::fill(template),
        "uri" if is_written("://") => template.fill(|value| Ok(utf8_percent_encode(value, URI_SYNTAX).to_string())),
        "uri" if is_written("=") || is_written("?") => template.as_words(),
        "uri" | "driver" => template.as_path(),
        _ => template.as_text(),
    }
}

fn is_secret(key: &str) -> bool {
    let key = key.to_lowercase();
    ["pass", "pwd", "secret", "token", "key", "auth", "credential"]
        .iter()
        .any(|word| key.contains(word))
}

fn is_about_connecting(key: &str) -> bool {
    let words = ["ssl", "tls", "timeout", "keepalive", "application"];
    let secrets = ["password", "pwd", "secret", "token", "key"];
    words.iter().any(|word| key.contains(word)) || secrets.iter().any(|ending| key.ends_with(ending))
}

/// The passwords in an address, and the pieces into which a parser may cut one that is not escaped.
fn secrets_in(uri: &str) -> Vec<String> {
    let user = uri
        .rsplit_once('@')
        .map(|(user, _)| user.split_once("://").map_or(user, |(_, user)| user));
    let mut passwords = Vec::from_iter(user.and_then(|user| Some(user.split_once(':')?.1)));
    for (at, _) in uri.match_indices('=') {
        let key = uri[..at]
            .trim_end()
            .rsplit(['?', '&', ';', ' '])
            .next()
            .unwrap_or_default();
        let rest = uri[at + 1..].trim_start();
        // A parser takes the words after an unquoted blank for the next key, and quotes them.
        let end = rest.find('=').and_then(|next| rest[..next].rfind(['&', ';', ' ']));
        passwords.extend(is_secret(key).then(|| rest[..end.unwrap_or(rest.len())].trim_matches('\'')));
    }
    let mut secrets = Vec::new();
    for password in passwords {
        secrets.push(password.to_owned());
        secrets.push(percent_decode_str(password).decode_utf8_lossy().into_owned());
        let pieces = password.split(['@', '/', ':', '?', '#', '&', ',', '=', ' ']);
        secrets.extend(pieces.filter(|piece| piece.len() > 2).map(str::to_owned));
    }
    secrets
}

#[cfg(test)]
mod tests {
    use unmoor_records::{Entry, Setting};

    use super::*;

    #[test]
    fn two_addresses_are_one_database_unless_more_than_the_way_there_differs() {
        let whereabouts = |uri: &str| {
            let entry = |(key, text): (&str, &str)| Entry {
                key: key.to_owned(),
                line: 1,
                value: Setting::Text(text.to_owned()),
            };
            let entries = [("driver", "any"), ("uri", uri)].map(entry);
            let settings = Settings::parse(&Options::new("job", "sink", entries.into()), &[]);
            settings.ok().map(|settings| settings.whereabouts())
        };
        for (one, other, is_same) in [
            (
                "postgres://a:x@h/d",
                "postgresql://b@h/d?sslmode=require&application_name=n",
                true,
            ),
            ("host=h dbname=d", "dbname = d password=x host = h", true),
            ("host = a dbname = d", "host = b dbname = d", false),
            ("Server=a;Database=d", "Server=b;Database=d", false),
            ("host=h dbname=d user=a", "host=h dbname=d user=b", true),
            ("db://a@/?host=h", "db://b@/?host=h", false),
            ("file:/keys/a.db", "file:/keys/b.db", false),
            ("db://h/d?keyspace=a", "db://h/d?keyspace=b", false),
            ("postgres://a@h", "postgres://b@h", false),
            (
                "db://h/d?options=-csearch_path%3Da",
                "db://h/d?options=-csearch_path%3Db",
                false,
            ),
        ] {
            assert_eq!(whereabouts(one) == whereabouts(other), is_same, "{one}, {other}");
        }
    }
}
