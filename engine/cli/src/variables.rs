//! The variables that a job file declares, and their way into its options.

use std::collections::BTreeMap;
use std::env::{self, VarError};

use unmoor_records::{Entry, Error, Filled, Options, Part, Setting, Template};

/// Values from the command line, by name.
pub type Given = BTreeMap<String, String>;

/// Has a connector, or a stand-in, turn a template into text.
pub type Filler<'a> = &'a dyn Fn(&Template) -> Result<Filled, Error>;

/// Each one's value. It is not `Debug`, since that may be secret.
#[derive(Default)]
pub struct Variables(BTreeMap<String, String>);

impl Variables {
    /// Those of `[variables]`. Each has the value that is given, or the environment's, or its default.
    pub fn declared(root: &Options, given: &Given) -> Result<Self, Error> {
        let Some(table) = root.table("variables")? else { return Ok(Self::default()) };
        let declare = |Entry { key: name, value, .. }: &Entry| {
            let default = match value {
                _ if !is_name(name) => return Err(table.invalid(name, "is no name: use letters, digits and `_`")),
                Setting::Table(entries) if entries.is_empty() => None,
                _ => Some(value.spelling().ok_or_else(|| table.invalid(name, "must be its default, or {} for none"))?),
            };
            let missing = || table.invalid(name, format!("has no value: give `--set {name}=VALUE`, or export it"));
            let value = match given.get(name).cloned().map_or_else(|| env::var(name), Ok) {
                // What a shell makes of a variable that it does not have.
                Ok(value) if value.is_empty() && default.is_none() => return Err(missing()),
                Ok(value) => value,
                Err(VarError::NotPresent) => default.ok_or_else(missing)?,
                Err(VarError::NotUnicode(_)) => return Err(table.invalid(name, "is not UTF-8 in the environment")),
            };
            Ok((name.clone(), value))
        };
        table.entries().iter().map(declare).collect::<Result<_, _>>().map(Self)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// `options` with every `${NAME}` replaced. A file that declares no variable has none.
    pub fn fill(&self, options: &Options, filler: Filler<'_>) -> Result<Options, Error> {
        if self.0.is_empty() {
            return Ok(options.clone());
        }
        let fill = |entry: &Entry| {
            let invalid = |problem| options.invalid(&entry.key, problem);
            let value = self.fill_setting(&entry.value, vec![entry.key.clone()], filler)?.map_err(invalid)?;
            Ok(Entry { value, ..entry.clone() })
        };
        Ok(options.with_entries(options.entries().iter().map(fill).collect::<Result<_, Error>>()?))
    }

    fn fill_setting(
        &self,
        value: &Setting,
        keys: Vec<String>,
        filler: Filler<'_>,
    ) -> Result<Result<Setting, String>, Error> {
        Ok(match value {
            Setting::Text(text) => match self.parts(text) {
                Ok(parts) if parts.iter().any(|part| part.variable.is_some()) => filler(&Template { keys, parts })?,
                parts => parts.map(|parts| parts.into_iter().map(|part| part.text).collect()),
            }
            .map(Setting::Text),
            Setting::List(items) => {
                let items = items.iter().map(|item| self.fill_setting(item, keys.clone(), filler));
                items.collect::<Result<Result<_, _>, _>>()?.map(Setting::List)
            }
            Setting::Table(entries) => {
                let fill = |entry: &Entry| {
                    let keys = keys.iter().chain([&entry.key]).cloned().collect();
                    Ok(self.fill_setting(&entry.value, keys, filler)?.map(|value| Entry { value, ..entry.clone() }))
                };
                entries.iter().map(fill).collect::<Result<Result<_, _>, Error>>()?.map(Setting::Table)
            }
            other => Ok(other.clone()),
        })
    }

    /// `$${` stands for `${`. What is no name, such as a library's own `${a.b}`, stays as it is.
    fn parts(&self, mut text: &str) -> Result<Vec<Part>, String> {
        let (mut parts, mut written) = (Vec::new(), String::new());
        while let Some((before, rest)) = text.split_once("${") {
            let (escaped, named) = (before.strip_suffix('$'), rest.split_once('}').filter(|(name, _)| is_name(name)));
            written += escaped.unwrap_or(before);
            let (None, Some((name, after))) = (escaped, named) else {
                (written, text) = (written + "${", rest);
                continue;
            };
            let undeclared =
                || format!("has `${{{name}}}`, which is not in [variables]: declare it, or write `$${{` for `${{`");
            parts.push(Part { text: std::mem::take(&mut written), variable: None });
            parts
                .push(Part { text: self.0.get(name).ok_or_else(undeclared)?.clone(), variable: Some(name.to_owned()) });
            text = after;
        }
        parts.push(Part { text: written + text, variable: None });
        parts.retain(|part| part.variable.is_some() || !part.text.is_empty());
        Ok(parts)
    }
}

impl std::fmt::Debug for Variables {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
}
