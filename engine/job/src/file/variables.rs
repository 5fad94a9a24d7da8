//! The variables that a job file declares, and their way into its options.

use std::collections::BTreeMap;
use std::env::{self, VarError};

use unmoor_records::{Entry, Error, Filled, Options, Part, Setting, Template};

/// Values for a job file's variables, by name.
pub type Given = BTreeMap<String, String>;

/// Has a connector, or a stand-in, turn a template into text.
pub type Filler<'a> = &'a dyn Fn(&Template) -> Result<Filled, Error>;

/// Where a variable that is not given is looked for.
pub enum Environment<'a> {
    /// In this process's environment.
    Own,
    /// There too, but it may be missing.
    Partial,
    Only(&'a BTreeMap<String, String>),
}

/// The one variable that needs no declaration.
const TABLE: &str = "source.table";

type Rewriter<'a> = &'a dyn Fn(Vec<String>, &str) -> Result<Filled, Error>;

/// The value of each variable. It is not `Debug`, since that may be secret.
#[derive(Clone, Default)]
pub struct Variables(BTreeMap<String, String>);

impl Variables {
    /// Reads `[variables]`. Each variable has the value that is given, or the environment's, or its default.
    pub fn declared(root: &Options, given: &Given, environment: &Environment<'_>) -> Result<Self, Error> {
        let Some(table) = root.table("variables")? else {
            return Ok(Self::default());
        };
        let mut values = BTreeMap::new();
        for entry in table.entries() {
            let value = value_of(entry, given, environment).map_err(|problem| table.invalid(&entry.key, problem))?;
            values.insert(entry.key.clone(), value);
        }
        Ok(Self(values))
    }

    pub fn has(&self, name: &str) -> bool {
        self.declared_names().any(|own| own == name)
    }

    pub fn declared_names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str).filter(|&name| name != TABLE)
    }

    /// Gives `${source.table}` its value.
    pub fn set_table(&mut self, name: &str) {
        self.0.insert(TABLE.to_owned(), name.to_owned());
    }

    /// Each name, and its value.
    pub fn values(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter()
    }

    /// `options` with every `${NAME}` replaced.
    pub fn fill(&self, options: &Options, filler: Filler<'_>) -> Result<Options, Error> {
        self.rewrite(options, &|keys, text| match self.parts(text) {
            Ok(parts) if parts.iter().any(|part| part.variable.is_some()) => filler(&Template { keys, parts }),
            parts => Ok(parts.map(|parts| parts.into_iter().map(|part| part.text).collect())),
        })
    }

    /// `options` without the variables and the escapes: what is left of that kind may be a mistake.
    pub fn blank(&self, options: &Options) -> Result<Options, Error> {
        self.rewrite(options, &|keys, text| {
            let parts = self.parts(&text.replace("$${", "0"));
            Ok(parts.and_then(|parts| Template { keys, parts }.fill(|_| Ok("0".to_owned()))))
        })
    }

    /// In a file that declares no variable, no text is special.
    fn rewrite(&self, options: &Options, rewriter: Rewriter<'_>) -> Result<Options, Error> {
        if self.0.is_empty() {
            return Ok(options.clone());
        }
        let mut entries = options.entries().to_vec();
        for Entry { key, value, .. } in &mut entries {
            for (keys, text) in texts(value, vec![key.clone()]) {
                *text = rewriter(keys, text)?.map_err(|problem| options.invalid(key, problem))?;
            }
        }
        Ok(options.with_entries(entries))
    }

    /// `$${` stands for `${`. What is no name, such as a library's own `${a.b}`, stays as it is.
    fn parts(&self, mut text: &str) -> Result<Vec<Part>, String> {
        let mut parts = Vec::new();
        let mut written = String::new();
        while let Some((before, rest)) = text.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                written = written + before + "${";
                text = rest;
                continue;
            }
            written += before;
            let Some((name, after)) = rest
                .split_once('}')
                .filter(|(name, _)| is_name(name) || self.0.contains_key(*name))
            else {
                written += "${";
                text = rest;
                continue;
            };
            let undeclared =
                || format!("has `${{{name}}}`, which is not in [variables]: declare it, or write `$${{` for `${{`");
            parts.push(Part {
                text: std::mem::take(&mut written),
                variable: None,
            });
            let value = self.0.get(name).ok_or_else(undeclared)?;
            parts.push(Part {
                text: value.clone(),
                variable: Some(name.to_owned()),
            });
            text = after;
        }
        parts.push(Part {
            text: written + text,
            variable: None,
        });
        parts.retain(|part| part.variable.is_some() || !part.text.is_empty());
        Ok(parts)
    }
}

impl std::fmt::Debug for Variables {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// Whether any text in `options` has `${source.table}`.
pub fn mentions_the_table(options: &Options) -> bool {
    let mention = format!("${{{TABLE}}}");
    let mut all = Setting::Table(options.entries().to_vec());
    let all = texts(&mut all, Vec::new());
    all.iter().any(|(_, text)| text.replace("$${", "").contains(&mention))
}

/// The value of the variable that `entry` declares, or what is wrong with it.
fn value_of(
    Entry { key: name, value, .. }: &Entry,
    given: &Given,
    environment: &Environment<'_>,
) -> Result<String, String> {
    if !is_name(name) {
        return Err("is no name: use letters, digits and `_`".to_owned());
    }
    let default = match value {
        Setting::Table(entries) if entries.is_empty() => None,
        _ => Some(value.spelling().ok_or("must be its default, or {} for none")?),
    };
    let found = match (given.get(name), environment) {
        (Some(value), _) => Ok(value.clone()),
        (None, Environment::Own | Environment::Partial) => env::var(name),
        (None, Environment::Only(variables)) => variables.get(name).cloned().ok_or(VarError::NotPresent),
    };
    match found {
        // What a shell makes of a variable that it does not have.
        Ok(value) if value.is_empty() && default.as_deref() != Some("") => {
            Err("is given an empty value, which only a default of \"\" allows".to_owned())
        }
        Ok(value) => Ok(value),
        Err(VarError::NotPresent) if matches!(environment, Environment::Partial) => Ok(default.unwrap_or_default()),
        Err(VarError::NotPresent) => default.ok_or(format!("has no value: give `--set {name}=VALUE`, or export it")),
        Err(VarError::NotUnicode(_)) => Err("is not UTF-8 in the environment".to_owned()),
    }
}

/// Each text within `value`, and the keys that lead to it.
fn texts(value: &mut Setting, keys: Vec<String>) -> Vec<(Vec<String>, &mut String)> {
    match value {
        Setting::Text(text) => vec![(keys, text)],
        Setting::List(items) => items.iter_mut().flat_map(|item| texts(item, keys.clone())).collect(),
        Setting::Table(entries) => {
            let below = |key: &String| keys.iter().chain([key]).cloned().collect();
            entries
                .iter_mut()
                .flat_map(|Entry { key, value, .. }| texts(value, below(key)))
                .collect()
        }
        _ => Vec::new(),
    }
}

fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
}
