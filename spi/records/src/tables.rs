//! The tables that a source has, for a job file that loads many.

use unmoor_spi::Value;

/// A source's answer to [`Source::tables`](crate::Source::tables).
#[derive(Clone, Debug, PartialEq, Eq, Value)]
#[cross(grows)]
pub struct Tables {
    /// The option in which a job file has its patterns, such as `tables`. The job matches them, and takes that option out.
    pub pattern_key: String,
    /// Every table, whether or not a pattern matches it.
    pub all: Vec<Table>,
}

/// One of a source's [`Tables`].
#[derive(Clone, Debug, PartialEq, Eq, Value)]
#[cross(grows)]
pub struct Table {
    /// What patterns are matched against. No other table has it.
    pub name: String,
    /// The options that make the source read this table, each with its text. They replace the job file's.
    pub options: Vec<(String, String)>,
    /// Whether only its exact name selects it, as for a view or a table of the system's.
    pub is_hidden: bool,
}

/// A place that a job would write to, as [`Sink::claims`](crate::Sink::claims) names it.
#[derive(Clone, Debug, PartialEq, Eq, Value)]
#[cross(grows)]
pub struct Claim {
    /// The name of a table or a folder. A name that goes on after a `/` is within it.
    pub place: String,
    /// The partition keys that have one value for the whole job, and those values.
    pub keys: Vec<(String, String)>,
    /// Whether the job removes the rows that are there.
    pub removes_rows: bool,
}

impl Claim {
    /// Whether one of the two jobs would remove the other's rows.
    pub fn clashes_with(&self, other: &Self) -> bool {
        let overlaps = if self.place == other.place {
            !self.is_in_another_partition(other)
        } else {
            self.contains(other) || other.contains(self)
        };
        overlaps && (self.removes_rows || other.removes_rows)
    }

    fn is_in_another_partition(&self, other: &Self) -> bool {
        let differs =
            |(key, value): &(String, String)| other.keys.iter().any(|theirs| theirs.0 == *key && theirs.1 != *value);
        self.keys.iter().any(differs)
    }

    fn contains(&self, other: &Self) -> bool {
        let rest = other.place.strip_prefix(&self.place);
        rest.is_some_and(|rest| rest.starts_with('/'))
    }
}

/// The options that `unmoor init` writes for a connector.
#[derive(Clone, Debug, Default, PartialEq, Eq, Value)]
#[cross(grows)]
pub struct Suggestion {
    /// Each key, with its text.
    pub options: Vec<(String, String)>,
    /// The keys that are `true`.
    pub flags: Vec<String>,
    /// Whether a source's options select several tables.
    pub has_tables: bool,
}

impl Suggestion {
    /// These options, for one table.
    pub fn of<const N: usize>(options: [(&str, &str); N]) -> Self {
        Self {
            options: options.map(|(key, text)| (key.to_owned(), text.to_owned())).into(),
            ..Self::default()
        }
    }

    /// The same options for every table, by a pattern under this `key`.
    pub fn for_all(mut self, key: &str) -> Self {
        self.options.push((key.to_owned(), "*".to_owned()));
        self.has_tables = true;
        self
    }
}

/// The few of the `known` names that `name` may be a misspelling of, the likeliest first.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    const MIN_LIKENESS: f64 = 0.8;
    const MAX_NAMES: usize = 3;
    let name = name.to_lowercase();
    let score = |other: &'a str| (strsim::jaro_winkler(&name, &other.to_lowercase()), other);
    let mut scored: Vec<_> = known.into_iter().map(score).collect();
    scored.retain(|(likeness, _)| *likeness > MIN_LIKENESS);
    scored.sort_by(|one, other| other.0.total_cmp(&one.0));
    scored.into_iter().take(MAX_NAMES).map(|(_, other)| other).collect()
}

/// The end of a message that suggests the [`nearest`] names. It is empty if there are none.
pub fn did_you_mean<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let names: Vec<_> = nearest(name, known).iter().map(|name| format!("`{name}`")).collect();
    if names.is_empty() {
        return String::new();
    }
    format!("; did you mean {}?", names.join(" or "))
}
