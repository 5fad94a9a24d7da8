//! What the columns did not hold as it was, gathered once every document has been read.

use unmoor_columns::HiveType;

use super::family::{self, Families};

/// How many fields of one kind are named. Keys that are data would never end.
pub const MAX_NAMED: usize = 20;

#[derive(Default)]
pub struct Losses {
    /// Declared paths that no document has.
    pub unmatched: Vec<String>,
    /// Columns of the table that no document has.
    pub absent: Vec<String>,
    /// Fields that the table has no column for, with their numbers of values.
    pub dropped: Vec<(String, u64)>,
    pub converted: Vec<Converted>,
    /// Each column that two keys have filled, and those keys.
    pub merged: Vec<[String; 3]>,
}

/// Values that went into a table's column of another type.
pub struct Converted {
    pub path: String,
    pub from: Families,
    pub to: HiveType,
    pub count: u64,
}

impl Losses {
    pub fn counts(&self) -> [(&'static str, u64); 2] {
        [
            ("dropped_values", self.dropped.iter().map(|(_, count)| count).sum()),
            ("converted_values", self.converted.iter().map(|converted| converted.count).sum()),
        ]
    }

    pub fn warnings(&self) -> Vec<String> {
        let dropped = self.dropped.iter().map(|(path, count)| {
            format!(
                "the table has no column for `{path}`, so {count} of its values are dropped: \
                 add it to the table, or declare the columns that you want"
            )
        });
        let converted = self.converted.iter().map(|Converted { path, from, to, count }| {
            format!(
                "`{path}` is {to} in the table, so {count} of its values are converted from {}: \
                 change the table, or declare the columns if that is meant",
                family::names(*from)
            )
        });
        let merged = self.merged.iter().map(|[path, first, second]| {
            format!("`{path}` has the values of both `{first}` and `{second}`: declare the columns to keep them apart")
        });
        [all_null(&self.unmatched), shortened(dropped), shortened(converted), shortened(merged)].concat()
    }
}

pub fn all_null(paths: &[String]) -> Vec<String> {
    shortened(paths.iter().map(|path| format!("no document has the field `{path}`, so its column is all NULL")))
}

/// The first few, the last of which says how many more there are.
pub fn shortened(mut warnings: impl Iterator<Item = String>) -> Vec<String> {
    let mut first: Vec<_> = warnings.by_ref().take(MAX_NAMED).collect();
    if let (Some(last), rest @ 1..) = (first.last_mut(), warnings.count()) {
        last.push_str(&format!(" (and likewise for {rest} more)"));
    }
    first
}

pub fn join(path: &str, key: &str) -> String {
    if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") }
}
