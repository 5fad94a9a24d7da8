//! The `[source]` table.

use std::time::Duration;

use bson::Document;
use jiff::tz::TimeZone;
use unmoor_columns::HiveType;
use unmoor_records::{Entry, Error, Options, Setting};

use crate::decode::{ColumnSpec, OnBadValue};
use crate::feed::{Collection, Input, Login};
use crate::query;

const SERVER_ONLY: [&str; 8] =
    ["uri", "database", "collection", "filter", "projection", "password_env", "parallelism", "timeout_seconds"];
const ANY_INPUT: [&str; 5] = ["path", "columns", "sample_size", "on_bad_value", "time_zone"];

pub struct Settings {
    pub input: Input,
    pub columns: Option<Vec<ColumnSpec>>,
    pub sample: Sample,
    pub on_bad_value: OnBadValue,
    pub zone: Option<TimeZone>,
}

/// The documents that columns are inferred from.
#[derive(Clone, Copy)]
pub enum Sample {
    First(u64),
    /// In a pass of its own.
    All,
}

impl Settings {
    pub fn parse(options: &Options) -> Result<Self, Error> {
        options.allow(&[&SERVER_ONLY[..], &ANY_INPUT].concat())?;
        // It would be quoted as a missing file, password and all.
        if options.text("path")?.is_some_and(|path| path.contains("://")) {
            return Err(options.invalid("path", "must be a local file; a server goes in `uri`"));
        }
        let input = match options.path("path")? {
            Some(path) => options
                .forbid(&SERVER_ONLY, "cannot apply to a file: remove it, or remove `path`")
                .map(|()| Input::File(path))?,
            None => Input::Server(collection(options)?.into()),
        };
        let columns = options.table("columns")?.map(|table| columns(&table)).transpose()?;
        match &columns {
            Some(columns) if columns.is_empty() => {
                return Err(options.invalid("columns", "is empty: list some, or remove it to infer them"));
            }
            Some(_) => options.forbid(&["sample_size"], "cannot apply when columns are declared")?,
            None => {}
        }

        // A pipe cannot be read twice.
        let is_stream = matches!(&input, Input::File(path) if path.metadata().is_ok_and(|file| !file.is_file()));
        let sample = match (options.get("sample_size"), &input) {
            (Some(Setting::Text(all)), _) if all.eq_ignore_ascii_case("all") && !is_stream => Sample::All,
            (Some(Setting::Text(_)), _) => {
                return Err(
                    options.invalid("sample_size", "must be a number, or \"all\" for an input that can be read twice")
                );
            }
            (None, Input::File(_)) if !is_stream => Sample::All,
            _ => Sample::First(options.number("sample_size", 1..=10_000_000)?.unwrap_or(10_000)),
        };
        let zone = |name| {
            TimeZone::get(name)
                .map_err(|_| options.invalid("time_zone", "is not a known zone, such as \"Europe/Paris\""))
        };
        Ok(Self {
            input,
            columns,
            sample,
            on_bad_value: options.choice(
                "on_bad_value",
                &[("fail", OnBadValue::Fail), ("null", OnBadValue::Null), ("skip", OnBadValue::Skip)],
            )?,
            zone: options.text("time_zone")?.filter(|&name| name != "UTC").map(zone).transpose()?,
        })
    }
}

fn collection(options: &Options) -> Result<Collection, Error> {
    if options.get("uri").is_none() {
        return Err(options.invalid("uri", "is missing: give a server's `uri`, or a file's `path`"));
    }
    let login = Login::parse(options)?;
    let database = match options.get("database") {
        None if let Some(database) = login.default_database() => database,
        _ => options.required("database")?.to_owned(),
    };
    let document = |key| -> Result<Option<Document>, Error> {
        let text = options.text(key)?.filter(|text| !text.trim().is_empty());
        text.map(|text| query::parse(text).map_err(|problem| options.invalid(key, format!("is not valid: {problem}"))))
            .transpose()
    };
    Ok(Collection {
        login,
        database,
        name: options.required("collection")?.to_owned(),
        filter: document("filter")?.unwrap_or_default(),
        projection: document("projection")?,
        parallelism: options.number("parallelism", 1..=16)?.unwrap_or(1) as usize,
        timeout: Duration::from_secs(options.number("timeout_seconds", 1..=86_400)?.unwrap_or(300)),
    })
}

fn columns(table: &Options) -> Result<Vec<ColumnSpec>, Error> {
    let mut found = Vec::new();
    gather(table, &[], &mut found)?;
    // TOML groups `a.x` and `a.y` under `a`, wherever they stand.
    found.sort_by_key(|(line, _)| *line);
    let columns: Vec<ColumnSpec> = found.into_iter().map(|(_, column)| column).collect();
    let is_repeated =
        |at: &usize| columns[..*at].iter().any(|other| other.name.to_lowercase() == columns[*at].name.to_lowercase());
    match (0..columns.len()).find(is_repeated) {
        Some(at) => Err(table.invalid(&columns[at].name, "names a column twice; case makes no difference")),
        None => Ok(columns),
    }
}

/// Reads `name = "type"`, `a.b = "type"` (quoted or not), and `name = { type = "...", path = "..." }`.
fn gather(table: &Options, above: &[&str], found: &mut Vec<(u32, ColumnSpec)>) -> Result<(), Error> {
    let kind = |table: &Options, key| {
        table
            .required(key)?
            .parse::<HiveType>()
            .map_err(|error| table.invalid(key, format!("has no valid type: {error}")))
    };
    for Entry { key, line, value } in table.entries() {
        let keys = [above, &[key]].concat();
        let (kind, path) = match value {
            Setting::Table(_) => match table.table(key)?.into_iter().next() {
                Some(inner) if inner.get("type").is_some() && inner.get("path").is_some() => {
                    inner.allow(&["type", "path"])?;
                    (kind(&inner, "type")?, inner.required("path")?.to_owned())
                }
                // TOML reads `a.type = "string"` and `a = { type = "string" }` alike.
                Some(inner) if inner.get("type").is_some() && inner.entries().len() == 1 => {
                    let meanings = format!(
                        "write `{key} = \"TYPE\"`, add a `path`, or for a field called `type` write `\"{key}.type\" = \"TYPE\"`"
                    );
                    return Err(table.invalid(key, format!("is ambiguous: {meanings}")));
                }
                inner => {
                    inner.iter().try_for_each(|inner| gather(inner, &keys, found))?;
                    continue;
                }
            },
            _ => (kind(table, key)?, keys.join(".")),
        };
        let path: Vec<_> = if path == "$" { Vec::new() } else { path.split('.').map(str::to_owned).collect() };
        if path.iter().any(String::is_empty) {
            return Err(table.invalid(key, "has an empty part in its path"));
        }
        found.push((*line, ColumnSpec::declared(keys.join("_").replace('.', "_"), path, kind)));
    }
    Ok(())
}
