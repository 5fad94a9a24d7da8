//! A job file for many tables: which ones it means, what each is called, and the settings that some have of their own.

use std::collections::BTreeMap;

use unmoor_records::{Entry, Error, Options, Setting, Table, Tables, did_you_mean, nearest};
use wildmatch::WildMatch;

/// A metastore takes 128, and a sink may put something before it.
const MAX_NAME_LENGTH: usize = 100;

/// The entries of `[tables]`, by the names that the tables have at their source.
#[derive(Clone, Debug, Default)]
pub struct Overrides(BTreeMap<String, Override>);

/// One table's own settings.
#[derive(Clone, Debug)]
pub struct Override {
    pub name: Option<String>,
    pub source: Option<Options>,
    pub sink: Option<Options>,
    pub allowed: Vec<String>,
}

/// One of a file's tables.
#[derive(Clone, Debug)]
pub struct Selected {
    /// Its name at its source.
    pub name: String,
    /// The value of `${source.table}`.
    pub safe_name: String,
    pub own_settings: Option<Override>,
    /// Why its job fails without running.
    pub refusal: Option<Error>,
    pattern_key: String,
    options: Vec<(String, String)>,
}

impl Overrides {
    pub fn parse(root: &Options) -> Result<Self, Error> {
        let mut all = BTreeMap::new();
        let Some(tables) = root.table("tables")? else {
            return Ok(Self(all));
        };
        for Entry { key, .. } in tables.entries() {
            let own = tables.table(key)?.expect("it is one of the entries");
            own.allow(&["name", "source", "sink", "allow"])?;
            let name = own.text("name")?;
            if name.is_some_and(|name| !is_safe(name)) {
                let rule = "must have only small letters, digits and `_`, and not start with `_`";
                return Err(own.invalid("name", rule));
            }
            let own_settings = Override {
                name: name.map(str::to_owned),
                source: own.table("source")?,
                sink: own.table("sink")?,
                allowed: own.texts("allow")?.into_iter().map(str::to_owned).collect(),
            };
            for side in own_settings.source.iter().chain(&own_settings.sink) {
                side.forbid(&["connector"], "is the same for every table")?;
            }
            all.insert(key.clone(), own_settings);
        }
        Ok(Self(all))
    }

    /// The options that the tables have for their sources and sinks.
    pub fn options(&self) -> impl Iterator<Item = &Options> {
        self.0.values().flat_map(|own| own.source.iter().chain(&own.sink))
    }

    /// The tables that the patterns in `source` mean, in the order of their names.
    ///
    /// A table that the file names and the source lacks is among them, and fails.
    pub fn select(&self, source: &Options, listed: &Tables) -> Result<Vec<Selected>, Error> {
        let key = &listed.pattern_key;
        let patterns = source.texts(key)?;
        if patterns.is_empty() {
            return Err(source.invalid(
                key,
                "is missing: `${source.table}` needs a pattern there, such as \"*\"",
            ));
        }
        let mut selected = BTreeMap::new();
        for table in listed.all.iter().filter(|table| is_meant(table, &patterns)) {
            let mut chosen = self.selected(key, &table.name, table.options.clone());
            chosen.refusal = chosen.check_own_source().err();
            if selected.contains_key(table.name.as_str()) {
                let problem = format!("the source has several tables called `{}`", table.name);
                chosen.refusal = Some(Error::Failed(problem));
            }
            selected.insert(table.name.as_str(), chosen);
        }

        let names = || listed.all.iter().map(|table| table.name.as_str());
        let exact = patterns
            .iter()
            .copied()
            .filter(|pattern| !pattern.contains(['*', '?']) && !pattern.starts_with('!'));
        let mut missing: Vec<_> = exact.chain(self.0.keys().map(String::as_str)).collect();
        missing.retain(|name| names().all(|other| other != *name));
        for name in missing {
            self.hold_back_namesake(name, &mut selected);
            let problem = format!("the job file names the table `{name}`, which its source lacks");
            let mut lacking = self.selected(key, name, Vec::new());
            lacking.refusal = Some(Error::Failed(problem + &did_you_mean(name, names())));
            selected.insert(name, lacking);
        }
        for unused in self.0.keys().filter(|name| !selected.contains_key(name.as_str())) {
            tracing::warn!(
                "`{unused}` has settings in [tables], and is not loaded, since no pattern in `{key}` selects it"
            );
        }
        if selected.is_empty() {
            let count = listed.all.len();
            return Err(Error::failed(
                source.invalid(key, format!("matches no table, of the {count} that the source has")),
            ));
        }
        let mut selected: Vec<_> = selected.into_values().collect();
        refuse_shared_names(&mut selected);
        Ok(selected)
    }

    fn selected(&self, pattern_key: &str, name: &str, options: Vec<(String, String)>) -> Selected {
        let own_settings = self.0.get(name).cloned();
        let chosen = own_settings.as_ref().and_then(|own| own.name.clone());
        Selected {
            name: name.to_owned(),
            safe_name: chosen.unwrap_or_else(|| safe_name(name)),
            own_settings,
            refusal: None,
            pattern_key: pattern_key.to_owned(),
            options,
        }
    }

    /// Without the settings under a misspelt name, a table that is read bit by bit could be appended whole.
    fn hold_back_namesake(&self, missing: &str, selected: &mut BTreeMap<&str, Selected>) {
        let usual = selected.keys().copied().filter(|name| !self.0.contains_key(*name));
        if self.0.contains_key(missing)
            && let Some(&meant) = nearest(missing, usual).first()
            && let Some(table) = selected.get_mut(meant)
        {
            let problem =
                format!("`{meant}` is not loaded, since the settings of `{missing}` in [tables] may be meant for it");
            table.refusal.get_or_insert(Error::Failed(problem));
        }
    }
}

impl Selected {
    /// Its own settings cannot choose another table.
    fn check_own_source(&self) -> Result<(), Error> {
        let Some(Override { source: Some(own), .. }) = &self.own_settings else {
            return Ok(());
        };
        let choosing = self.options.iter().map(|(key, _)| key).chain([&self.pattern_key]);
        own.forbid(
            &Vec::from_iter(choosing.map(String::as_str)),
            "follows from the table's name",
        )
    }

    /// Narrows a source's options to this table. Its name is text, so this comes after the variables are filled in.
    pub fn narrow(&self, source: &Options) -> Options {
        let line = source
            .entries()
            .iter()
            .find(|entry| entry.key == self.pattern_key)
            .map_or(0, |entry| entry.line);
        let entry = |(key, text): &(String, String)| Entry {
            key: key.clone(),
            line,
            value: Setting::Text(text.clone()),
        };
        let mut narrowed = overridden(source, &Vec::from_iter(self.options.iter().map(entry)));
        narrowed.remove(&self.pattern_key);
        narrowed
    }
}

/// `options` with these `entries` in place of those with the same keys. An empty table takes its key out.
pub fn overridden(options: &Options, entries: &[Entry]) -> Options {
    let is_kept = |usual: &&Entry| entries.iter().all(|own| own.key != usual.key);
    let has_value = |own: &&Entry| !matches!(&own.value, Setting::Table(inner) if inner.is_empty());
    let all = options
        .entries()
        .iter()
        .filter(is_kept)
        .chain(entries.iter().filter(has_value));
    options.with_entries(all.cloned().collect())
}

/// The last pattern that matches decides, and one that starts with `!` leaves out.
fn is_meant(table: &Table, patterns: &[&str]) -> bool {
    let verdict = |&pattern: &&str| match pattern.strip_prefix('!') {
        _ if pattern == table.name => Some(true),
        Some(unwanted) => WildMatch::new(unwanted).matches(&table.name).then_some(false),
        None => (!table.is_hidden && WildMatch::new(pattern).matches(&table.name)).then_some(true),
    };
    patterns.iter().rev().find_map(verdict).unwrap_or(false)
}

fn refuse_shared_names(tables: &mut [Selected]) {
    let mut counts = BTreeMap::<String, u32>::new();
    for table in tables.iter() {
        *counts.entry(table.safe_name.clone()).or_default() += 1;
    }
    for table in tables.iter_mut().filter(|table| counts[&table.safe_name] > 1) {
        let problem = format!(
            "another table would be called `{}` too: give one a `name` in [tables]",
            table.safe_name
        );
        table.refusal.get_or_insert(Error::Invalid(problem));
    }
}

/// Readers skip a folder that starts with `_`, and a catalogue takes capitals for small letters.
fn is_safe(name: &str) -> bool {
    let is_plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || letter == '_';
    (1..=MAX_NAME_LENGTH).contains(&name.len()) && name.chars().all(is_plain) && !name.starts_with('_')
}

/// Users' tables have these names, so they must never change. Each depends on no other table, since tables come and go.
fn safe_name(name: &str) -> String {
    if is_safe(name) {
        return name.to_owned();
    }
    let letters = deunicode::deunicode(name).to_lowercase();
    let words = letters.split(|letter: char| !letter.is_ascii_alphanumeric());
    let mut words = Vec::from_iter(words.filter(|word| !word.is_empty())).join("_");
    let checksum = format!("_{:08x}", crc32fast::hash(name.as_bytes()));
    words.truncate(MAX_NAME_LENGTH - checksum.len());
    if words.is_empty() {
        words.push_str("table");
    }
    words + &checksum
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_become_those_that_stored_tables_have() {
        // The checksums are those of zlib's `crc32`.
        for (name, safe) in [
            ("order_items", "order_items"),
            ("log_20240101", "log_20240101"),
            ("orderItems", "orderitems_300b8c45"),
            ("fs.files", "fs_files_53976fe1"),
            ("_jobs", "jobs_f5b61dde"),
            ("../..", "table_1cfebb4b"),
            ("Größe", "grosse_946e9015"),
        ] {
            assert_eq!(safe_name(name), safe);
        }
        assert!(is_safe(&safe_name(&"é".repeat(300))));
    }

    #[test]
    fn the_last_pattern_that_matches_decides_and_a_hidden_table_needs_its_name() {
        let is = |name: &str, is_hidden, patterns: &[&str]| {
            let table = Table {
                name: name.to_owned(),
                options: Vec::new(),
                is_hidden,
            };
            is_meant(&table, patterns)
        };
        assert!(is("tmp_1", false, &["*", "!tmp_*", "tmp_?"]) && !is("tmp_12", false, &["*", "!tmp_*", "tmp_?"]));
        assert!(is("view", true, &["*", "view"]) && !is("view", true, &["v*"]));
        assert!(!is("a", false, &["b"]));
    }
}
