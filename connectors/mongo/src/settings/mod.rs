//! The `[source]` table.

mod columns;
mod server;

use std::collections::HashSet;
use std::path::PathBuf;

pub use columns::declaration;
use jiff::tz::TimeZone;
pub use server::database;
use unmoor_records::{Error, Options, Setting, Supervisor};

use crate::bad_values::Budget;
use crate::columns::{Declared, OtherFields};
use crate::decode::OnBadValue;
use crate::feed::{Collection, Input, Section, Selection, Wanted};
use crate::marks::Incremental;
use crate::sample::Sample;
use crate::value::ByteOrder;

/// The option that makes a job of each collection.
pub const PATTERN_KEY: &str = "collections";

const ANY_INPUT: [&str; 9] = [
    "path",
    "columns",
    "other_fields",
    "sample_size",
    "on_bad_value",
    "max_bad_documents",
    "bad_values_file",
    "time_zone",
    "legacy_uuid",
];

pub struct Settings {
    pub input: Input,
    pub columns: Option<Declared>,
    pub sample: Option<Sample>,
    pub handling: Handling,
    pub incremental: Option<Incremental>,
    /// Doubts about the options themselves.
    pub warnings: Vec<String>,
}

/// What becomes of values.
#[derive(Default)]
pub struct Handling {
    pub on_bad_value: OnBadValue,
    pub budget: Budget,
    pub record: Option<PathBuf>,
    pub zone: Option<TimeZone>,
    pub legacy_uuid: Option<ByteOrder>,
}

impl Settings {
    pub fn parse(options: &Options, supervisor: &impl Supervisor) -> Result<Self, Error> {
        options.forbid_patterns(PATTERN_KEY)?;
        let paths = paths(options)?;
        let handling = Handling::parse(options, &paths)?;
        let mut warnings = Vec::new();
        let columns = options
            .table("columns")
            .and_then(|table| table.as_ref().map(columns::parse).transpose());
        let input = if options.get("path").is_some() {
            let for_servers = server::KEYS
                .into_iter()
                .filter(|key| !server::ARCHIVE_KEYS.contains(key));
            options.forbid(
                &Vec::from_iter(for_servers),
                "cannot apply to a file: remove it, or remove `path`",
            )?;
            Input::Files(files(options, &paths)?)
        } else {
            let wanted = columns.iter().flatten().next().and_then(|columns| Wanted::by(columns));
            let collection = server::collection(options, handling.zone.as_ref(), supervisor)?;
            Input::Server(Collection { wanted, ..collection }.into(), None)
        };
        if paths
            .iter()
            .any(|path| path.trim_end_matches(".gz").ends_with(".metadata.json"))
        {
            let problem = "names a dump's list of indexes: its documents are in the .bson file";
            warnings.push(options.invalid("path", problem).to_string());
        }
        let columns = columns?;
        let policies = [("ignore", OtherFields::Ignore), ("infer", OtherFields::Infer)];
        let other_fields = options
            .get("other_fields")
            .map(|_| options.choice("other_fields", &policies))
            .transpose()?;
        match &columns {
            Some(columns) if columns.is_empty() => {
                return Err(options.invalid("columns", "is empty: list some, or remove it to infer them"));
            }
            Some(_) if other_fields == Some(OtherFields::Infer) => {}
            Some(_) => options.forbid(&["sample_size"], "cannot apply when columns are declared")?,
            None => options.forbid(&["other_fields"], "applies only beside declared columns")?,
        }
        let columns = columns.map(|columns| Declared { columns, other_fields });

        let sample = match options.get("sample_size") {
            Some(Setting::Text(all)) if all.eq_ignore_ascii_case("all") && !input.is_pipe() => Some(Sample::All),
            Some(Setting::Text(_)) => {
                return Err(options.invalid(
                    "sample_size",
                    "must be a number, or \"all\" for an input that can be read twice",
                ));
            }
            _ => options.number("sample_size", 1..=10_000_000)?.map(Sample::First),
        };
        let incremental = match &input {
            Input::Server(collection, _) => server::incremental(options, collection)?,
            Input::Files(_) => None,
        };
        Ok(Self {
            input,
            columns,
            sample,
            handling,
            incremental,
            warnings,
        })
    }
}

impl Handling {
    fn parse(options: &Options, inputs: &[&str]) -> Result<Self, Error> {
        let zone = |name| {
            TimeZone::get(name)
                .map_err(|_| options.invalid("time_zone", "is not a known zone, such as \"Europe/Paris\""))
        };
        let policies = [
            ("fail", OnBadValue::Fail),
            ("null", OnBadValue::Null),
            ("skip", OnBadValue::Skip),
        ];
        let on_bad_value = options.choice("on_bad_value", &policies)?;
        if on_bad_value == OnBadValue::Fail {
            let reason =
                "cannot apply while the first bad value fails the job: set `on_bad_value` to \"null\" or \"skip\"";
            options.forbid(&["max_bad_documents", "bad_values_file"], reason)?;
        }
        let budget = |limit: &Setting| {
            let forms = "must be a whole number, or a share such as \"0.5%\"";
            limit
                .spelling()
                .and_then(|text| Budget::parse(&text))
                .ok_or_else(|| options.invalid("max_bad_documents", forms))
        };
        let record = options.path("bad_values_file")?;
        let real = record.as_ref().and_then(|record| record.canonicalize().ok());
        if real.is_some()
            && inputs
                .iter()
                .any(|input| options.resolve(input).canonicalize().ok() == real)
        {
            return Err(options.invalid("bad_values_file", "is a file that the job reads"));
        }
        Ok(Self {
            on_bad_value,
            budget: options
                .get("max_bad_documents")
                .map(budget)
                .transpose()?
                .unwrap_or(Budget::usual(on_bad_value)),
            record,
            zone: options
                .text("time_zone")?
                .filter(|&name| name != "UTC")
                .map(zone)
                .transpose()?,
            legacy_uuid: options
                .get("legacy_uuid")
                .map(|_| options.choice("legacy_uuid", &ByteOrder::NAMES))
                .transpose()?,
        })
    }
}

/// Refuses unknown options, and returns the option `path`.
pub fn paths(options: &Options) -> Result<Vec<&str>, Error> {
    options.allow(&[&server::KEYS[..], &ANY_INPUT, &[PATTERN_KEY]].concat())?;
    let paths = options.texts("path")?;
    // It would be quoted as a missing file, password and all.
    if paths.iter().any(|path| path.contains("://")) {
        return Err(options.invalid("path", "must be a local file; a server goes in `uri`"));
    }
    Ok(paths)
}

fn files(options: &Options, paths: &[&str]) -> Result<Vec<Section>, Error> {
    let selection = Selection {
        database: options.text("database")?.map(str::to_owned),
        collection: options.text("collection")?.map(str::to_owned),
    };
    let section = |path: &&str| Section {
        selection: selection.clone(),
        ..Section::whole(options.resolve(path))
    };
    let mut seen = HashSet::new();
    let files: Vec<_> = paths.iter().map(section).collect();
    match files.iter().find(|file| !seen.insert(&file.path)) {
        Some(file) => Err(options.invalid("path", format!("names {} twice", file.path.display()))),
        None if files.is_empty() => Err(options.invalid("path", "is empty: list some files")),
        None => Ok(files),
    }
}
