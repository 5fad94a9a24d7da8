//! Reads a job file. The engine takes `connector` from each table, and passes the rest on unread.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::UTF_8;
use toml::de::{DeTable, DeValue};
use unmoor_records::{Entry, Error, Options, Setting};

use crate::notes::Policy;
use crate::sides::Side;
use crate::variables::{Given, Variables};

const MAX_BYTES: u64 = 4 << 20;

/// A source and a sink, or a query over any sources and a sink.
#[derive(Debug)]
pub struct Job {
    pub(crate) sources: Vec<Side>,
    pub(crate) sink: Side,
    /// The top of the file, with only its `sql`, if it has that.
    pub(crate) query: Option<Options>,
    pub(crate) variables: Variables,
    /// What fails it.
    pub policy: Policy,
}

impl Job {
    /// Reads the job file at `path`.
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::read_with(path, &Given::new())
    }

    /// The same with values for its variables. `-` is the standard input.
    pub fn read_with(path: &Path, given: &Given) -> Result<Self, Error> {
        let invalid = |problem: &dyn std::fmt::Display| Error::Invalid(format!("{}: {problem}", path.display()));
        let mut bytes = Vec::new();
        let mut read = |input: &mut dyn Read| input.take(MAX_BYTES + 1).read_to_end(&mut bytes);
        let read =
            if path == "-" { read(&mut io::stdin()) } else { File::open(path).and_then(|mut file| read(&mut file)) };
        read.map_err(|error| invalid(&error))?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(invalid(&"is larger than 4 MiB, so it is not a job file"));
        }
        // A byte-order mark overrides the encoding: Windows tools write UTF-16 with one.
        let (text, _, is_malformed) = UTF_8.decode(&bytes);
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        if let Some(at) = text.find(char::REPLACEMENT_CHARACTER).filter(|_| is_malformed) {
            return Err(Error::Invalid(format!(
                "{}:{}: is not UTF-8; save the file as UTF-8",
                path.display(),
                line_at(&text, at)
            )));
        }
        Self::parse(path, &text, given)
    }

    /// Whether it has a variable of this name.
    pub fn declares(&self, name: &str) -> bool {
        self.variables.has(name)
    }

    fn parse(path: &Path, text: &str, given: &Given) -> Result<Self, Error> {
        // The parser's own rendering quotes the line, which may hold a password.
        let table = DeTable::parse(text).map_err(|error| {
            let line = error.span().map_or(1, |span| line_at(text, span.start));
            Error::Invalid(format!("{}:{line}: is not valid TOML: {}", path.display(), error.message()))
        })?;
        let root = Options::new(path, "", entries(table.get_ref(), text));
        root.allow(&["source", "sink", "strict", "allow", "variables", "sql", "sources"])?;
        let query = root.get("sql").map(|_| root.required("sql")).transpose()?;
        let query = query
            .map(|_| root.with_entries(root.entries().iter().filter(|entry| entry.key == "sql").cloned().collect()));
        let mut sources = Vec::new();
        if query.is_none() {
            root.forbid(&["sources"], "needs `sql` above it, to say what becomes of them")?;
        }
        if query.is_none() || root.get("source").is_some() {
            sources.push(side(&root, "source")?);
        }
        if let Some(named) = root.table("sources")? {
            sources
                .extend(named.entries().iter().map(|entry| side(&named, &entry.key)).collect::<Result<Vec<_>, _>>()?);
        }
        Ok(Self {
            sources,
            sink: side(&root, "sink")?,
            query,
            variables: Variables::declared(&root, given)?,
            policy: Policy {
                is_strict: root.flag("strict")?.unwrap_or(false),
                allowed: root.texts("allow")?.into_iter().map(str::to_owned).collect(),
            },
        })
    }
}

fn side(parent: &Options, name: &str) -> Result<Side, Error> {
    let mut options =
        parent.table(name)?.ok_or_else(|| parent.invalid(name, format!("is missing: add a [{name}] table")))?;
    let connector = options.required("connector")?;
    let connector = if connector.contains(['/', '.']) { options.resolve(connector) } else { connector.into() };
    options.remove("connector");
    Ok(Side { name: name.to_owned(), connector, options })
}

fn line_at(text: &str, offset: usize) -> u32 {
    1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count() as u32
}

fn entries(table: &DeTable<'_>, text: &str) -> Vec<Entry> {
    let mut sorted: Vec<_> = table.iter().collect();
    sorted.sort_by_key(|(key, _)| key.span().start);
    let entry = |(key, value): (&toml::Spanned<toml::de::DeString<'_>>, &toml::Spanned<DeValue<'_>>)| Entry {
        key: key.get_ref().to_string(),
        line: line_at(text, key.span().start),
        value: setting(value.get_ref(), text),
    };
    sorted.into_iter().map(entry).collect()
}

fn setting(value: &DeValue<'_>, text: &str) -> Setting {
    match value {
        DeValue::String(string) => Setting::Text(string.to_string()),
        DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
            .map_or_else(|_| Setting::Float(number.as_str().parse().unwrap_or(f64::NAN)), Setting::Integer),
        DeValue::Float(number) => Setting::Float(number.as_str().parse().unwrap_or(f64::NAN)),
        DeValue::Boolean(flag) => Setting::Boolean(*flag),
        DeValue::Datetime(moment) => Setting::Text(moment.to_string()),
        DeValue::Array(items) => Setting::List(items.iter().map(|item| setting(item.get_ref(), text)).collect()),
        DeValue::Table(table) => Setting::Table(entries(table, text)),
    }
}
