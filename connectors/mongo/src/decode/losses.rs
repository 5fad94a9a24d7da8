//! What the columns did not hold as it was, gathered once every document has been read.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use unmoor_records::{Error, Supervisor};
use unmoor_spi::Handle;

use super::family::{self, Families};

/// How many fields of one kind are named. Keys that are data would never end.
pub const MAX_NAMED: usize = 20;

#[derive(Default, Serialize, Deserialize)]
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
    /// The paths that some document has. They are no losses, but another split may lack them.
    pub filled: BTreeMap<String, Filled>,
}

#[derive(Serialize, Deserialize)]
pub struct Filled {
    /// The first key that filled the path.
    pub key: Option<String>,
    /// Whether the path is only that key's plain name, which another key may have too.
    pub is_plain: bool,
}

/// Values that went into a table's column of another type.
#[derive(Serialize, Deserialize)]
pub struct Converted {
    pub path: String,
    pub from: Families,
    pub to: String,
    pub count: u64,
}

impl Losses {
    pub fn counts(&self) -> [(&'static str, u64); 2] {
        [
            ("dropped_values", self.dropped.iter().map(|(_, count)| count).sum()),
            (
                "converted_values",
                self.converted.iter().map(|converted| converted.count).sum(),
            ),
        ]
    }

    /// Adds the losses of a later split.
    pub fn merge(&mut self, later: Self) {
        for (path, count) in later.dropped {
            match self.dropped.iter_mut().find(|(other, _)| *other == path) {
                Some((_, sum)) => *sum += count,
                None => self.dropped.push((path, count)),
            }
        }
        for converted in later.converted {
            match self.converted.iter_mut().find(|other| other.path == converted.path) {
                Some(sum) => (sum.from, sum.count) = (sum.from | converted.from, sum.count + converted.count),
                None => self.converted.push(converted),
            }
        }
        let mut merged = later.merged;
        for (path, second) in later.filled {
            match (self.filled.get(&path), &second.key) {
                (None, _) => _ = self.filled.insert(path, second),
                (
                    Some(Filled {
                        key: Some(first),
                        is_plain,
                    }),
                    Some(key),
                ) if (*is_plain || second.is_plain) && !first.eq_ignore_ascii_case(key) => {
                    merged.push([path, first.clone(), key.clone()]);
                }
                _ => {}
            }
        }
        for keys in merged {
            if self.merged.iter().all(|[path, ..]| *path != keys[0]) {
                self.merged.push(keys);
            }
        }
        for (paths, more) in [(&mut self.unmatched, later.unmatched), (&mut self.absent, later.absent)] {
            let new: Vec<_> = more.into_iter().filter(|path| !paths.contains(path)).collect();
            paths.extend(new);
            paths.retain(|path| !self.filled.contains_key(path));
        }
    }

    /// Reports the notes, warnings and losses to the supervisor. Fails unless the job allows each loss.
    pub fn report(&self, supervisor: &Handle<dyn Supervisor>) -> Result<(), Error> {
        for (level, message) in self.messages() {
            match level {
                Level::Note => supervisor.note(&message),
                Level::Warning => supervisor.warn(&message),
                Level::Loss(name) => supervisor.ask_to_lose(name, &message)?,
            }
        }
        Ok(())
    }

    pub fn messages(&self) -> Vec<(Level, String)> {
        let all_null = |path: &String| format!("no document has the field `{path}`, so it is NULL in this run's rows");
        let (cut_short, converted): (Vec<_>, Vec<_>) =
            self.converted.iter().partition(|converted| converted.to == "date");
        let converted = converted.into_iter().map(|Converted { path, from, to, count }| {
            format!(
                "`{path}` is {to} in the table, so {count} of its values are converted from {}",
                family::names(*from)
            )
        });
        let mut messages = Vec::new();
        let mut add = |level, texts: Vec<String>| messages.extend(texts.into_iter().map(|text| (level, text)));
        add(Level::Warning, shortened(self.unmatched.iter().map(all_null)));
        // A table's column cannot be misspelt, and an optional field may stay away for a night.
        add(Level::Note, shortened(self.absent.iter().map(all_null)));
        add(Level::Note, shortened(converted));

        let mut lose = |name, problem: &str, cases: BTreeSet<String>, cure: &str| {
            let text = format!("{problem} {}: {cure}", shortened(cases.iter().cloned()).join(", "));
            add(Level::Loss(name), Vec::from_iter((!cases.is_empty()).then_some(text)));
        };
        let counted =
            |path: &String, count: &u64| format!("`{path}` ({count} value{})", if *count == 1 { "" } else { "s" });
        lose(
            "dropped_fields",
            "the table has no column for",
            self.dropped.iter().map(|(path, count)| counted(path, count)).collect(),
            "put `add_columns = true` in [sink], or declare the columns that you want",
        );
        lose(
            "times_of_day",
            "the table has only a date for the times in",
            cut_short
                .iter()
                .map(|Converted { path, count, .. }| counted(path, count))
                .collect(),
            "put `add_columns = true` in [sink], or declare the columns",
        );
        lose(
            "merged_fields",
            "two fields would share a column:",
            self.merged
                .iter()
                .map(|[path, first, second]| format!("`{first}` and `{second}` in `{path}`"))
                .collect(),
            "declare the columns to keep them apart",
        );
        messages
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Note,
    Warning,
    /// A loss, with the name by which a job allows it.
    Loss(&'static str),
}

/// The first few `warnings`, the last of which says how many more there are.
pub fn shortened(mut warnings: impl Iterator<Item = String>) -> Vec<String> {
    let mut first: Vec<_> = warnings.by_ref().take(MAX_NAMED).collect();
    if let (Some(last), rest @ 1..) = (first.last_mut(), warnings.count()) {
        last.push_str(&format!(" (and likewise for {rest} more)"));
    }
    first
}

pub fn join(path: &str, key: &str) -> String {
    if path.is_empty() {
        key.to_owned()
    } else {
        format!("{path}.{key}")
    }
}
