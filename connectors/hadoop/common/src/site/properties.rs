//! Properties by name: which of several declarations counts, and the variables in their values.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::ops::Range;

/// Hadoop's own limit on the substitutions in one value.
const MAX_SUBSTITUTIONS: usize = 20;

/// Older names that Hadoop still takes, for the properties that matter here.
const RENAMED: [(&str, &str); 3] = [
    ("fs.default.name", "fs.defaultFS"),
    ("dfs.block.size", "dfs.blocksize"),
    ("dfs.socket.timeout", "dfs.client.socket-timeout"),
];

#[derive(Default)]
pub struct Properties {
    values: BTreeMap<String, String>,
    finals: BTreeSet<String>,
}

fn current(name: &str) -> &str {
    let name = name.trim();
    RENAMED
        .iter()
        .find(|(old, _)| *old == name)
        .map_or(name, |(_, new)| new)
}

impl Properties {
    /// Sets a property from a file. No later file can change a final one.
    pub fn declare(&mut self, name: &str, value: Option<String>, is_final: bool) {
        let name = current(name).to_owned();
        if let Some(value) = value
            && !self.finals.contains(&name)
        {
            self.values.insert(name.clone(), value);
        }
        if is_final {
            self.finals.insert(name);
        }
    }

    /// Sets a property from the job, which like a program's own settings outranks even a final one.
    pub fn set(&mut self, name: &str, value: &str) {
        self.values.insert(current(name).to_owned(), value.to_owned());
    }

    /// A property's value, expanded and trimmed. One that is then empty counts as not set.
    pub fn get(&self, name: &str) -> Option<String> {
        Some(self.expand(self.values.get(name)?).trim().to_owned()).filter(|value| !value.is_empty())
    }

    pub fn all(&self) -> BTreeMap<String, String> {
        self.values
            .keys()
            .filter_map(|name| Some((name.clone(), self.get(name)?)))
            .collect()
    }

    /// Replaces the variables in `value`, and stops at the first that has no value.
    fn expand(&self, value: &str) -> String {
        let mut text = value.to_owned();
        for _ in 0..MAX_SUBSTITUTIONS {
            let Some(name) = first_variable(&text) else { break };
            let Some(replacement) = self.variable(&text[name.clone()]) else {
                break;
            };
            let reference = name.start - 2..name.end + 1;
            if replacement.contains(&text[reference.clone()]) {
                return value.to_owned();
            }
            text.replace_range(reference, &replacement);
        }
        text
    }

    fn variable(&self, name: &str) -> Option<String> {
        let outside = match name {
            // Java's system properties, of which site files use these.
            "user.name" => env::var("USER").or_else(|_| env::var("LOGNAME")).ok(),
            "user.home" => env::var("HOME").ok(),
            _ => name.strip_prefix("env.").and_then(environment),
        };
        outside.or_else(|| self.values.get(current(name)).cloned())
    }
}

/// Looks up `NAME` in the environment. `NAME-default` has a default for an unset one, `NAME:-default` also for an empty
/// one.
fn environment(expression: &str) -> Option<String> {
    let Some((name, default)) = expression.split_once('-') else {
        return env::var(expression).ok();
    };
    let value = match name.strip_suffix(':') {
        Some(name) => env::var(name).ok().filter(|value| !value.is_empty()),
        None => env::var(name).ok(),
    };
    Some(value.unwrap_or_else(|| default.to_owned()))
}

/// The name in the first `${name}` that has no other within it.
fn first_variable(text: &str) -> Option<Range<usize>> {
    text.match_indices("${").find_map(|(open, _)| {
        let start = open + 2;
        let end = start + text[start..].find(['}', '$', ' '])?;
        (end > start && text[end..].starts_with('}')).then_some(start..end)
    })
}
