//! Turns a job file's bytes into [`Options`] that know their lines.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::UTF_8;
use toml::de::{DeTable, DeValue};
use unmoor_records::{Entry, Error, Options, Setting};

const MAX_BYTES: u64 = 4 << 20;
const NO_JOB_FILE: &str = "so it is not a job file; `unmoor init FILE` writes one for a file of data";

/// Reads the text of the file at `path`, or of the standard input if that is `-`.
pub fn read_text(path: &Path) -> Result<String, Error> {
    let bytes = read_start(path).map_err(|error| Error::Invalid(format!("{}: {error}", path.display())))?;
    decode(path, &bytes)
}

pub fn decode(path: &Path, bytes: &[u8]) -> Result<String, Error> {
    let invalid = |problem: &str| Error::Invalid(format!("{}: {problem}", path.display()));
    if bytes.len() as u64 > MAX_BYTES {
        return Err(invalid(&format!("is larger than 4 MiB, {NO_JOB_FILE}")));
    }
    // A byte-order mark overrides the encoding: Windows tools write UTF-16 with one.
    let (text, _, is_malformed) = UTF_8.decode(bytes);
    if is_malformed && bytes.contains(&0) {
        return Err(invalid(&format!("is not text, {NO_JOB_FILE}")));
    }
    if is_malformed {
        return Err(invalid("is not UTF-8; save the file as UTF-8"));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

fn read_start(path: &Path) -> io::Result<Vec<u8>> {
    let input: Box<dyn Read> = if path == "-" {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path)?)
    };
    let mut bytes = Vec::new();
    input.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Parses `text` as the top of the file at `path`.
pub fn options(path: &Path, text: &str) -> Result<Options, Error> {
    let lines = Lines::of(text);
    // The parser's own rendering quotes the line, which may hold a password.
    let table = DeTable::parse(text).map_err(|error| {
        let line = error.span().map_or(1, |span| lines.at(span.start));
        let mut problem = format!("{}:{line}: is not valid TOML: {}", path.display(), error.message());
        if text
            .lines()
            .nth(line as usize - 1)
            .is_some_and(|line| line.contains('\\'))
        {
            problem += "; in single quotes, a backslash is only a backslash";
        }
        Error::Invalid(problem)
    })?;
    Ok(Options::new(path, "", entries(table.get_ref(), &lines)))
}

/// Where each line of a text ends.
struct Lines(Vec<usize>);

impl Lines {
    fn of(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(offset, _)| offset).collect())
    }

    /// The number of the line that has this offset.
    fn at(&self, offset: usize) -> u32 {
        1 + self.0.partition_point(|&end| end < offset) as u32
    }
}

fn entries(table: &DeTable<'_>, lines: &Lines) -> Vec<Entry> {
    let mut sorted: Vec<_> = table.iter().collect();
    sorted.sort_by_key(|(key, _)| key.span().start);
    let entry = |(key, value): (&toml::Spanned<toml::de::DeString<'_>>, &toml::Spanned<DeValue<'_>>)| Entry {
        key: key.get_ref().to_string(),
        line: lines.at(key.span().start),
        value: setting(value.get_ref(), lines),
    };
    sorted.into_iter().map(entry).collect()
}

fn setting(value: &DeValue<'_>, lines: &Lines) -> Setting {
    match value {
        DeValue::String(string) => Setting::Text(string.to_string()),
        DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix()).map_or_else(
            |_| Setting::Float(number.as_str().parse().unwrap_or(f64::NAN)),
            Setting::Integer,
        ),
        DeValue::Float(number) => Setting::Float(number.as_str().parse().unwrap_or(f64::NAN)),
        DeValue::Boolean(flag) => Setting::Boolean(*flag),
        DeValue::Datetime(moment) => Setting::Text(moment.to_string()),
        DeValue::Array(items) => Setting::List(items.iter().map(|item| setting(item.get_ref(), lines)).collect()),
        DeValue::Table(table) => Setting::Table(entries(table, lines)),
    }
}
