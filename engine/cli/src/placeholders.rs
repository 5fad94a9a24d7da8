//! Finds what was meant for a shell or a scheduler to fill in, and reached the job file unfilled.

use unmoor_records::{Options, Setting};

/// How each kind opens and closes. `$NAME` is not one, since queries spell their operators so.
const BRACKETS: [(&str, &str); 3] = [("${", "}"), ("{{", "}}"), ("$(", ")")];

/// A warning for each value that has one, in `options` and the tables within it.
pub fn warnings(options: &Options) -> Vec<String> {
    let mut found = Vec::new();
    for entry in options.entries() {
        if let Ok(Some(table)) = options.table(&entry.key) {
            found.extend(warnings(&table));
        } else if let Some((text, placeholder)) = first_in(&entry.value) {
            let subject =
                if may_be_secret(&entry.key, text) { "a placeholder".to_owned() } else { format!("`{placeholder}`") };
            let problem = format!("has {subject}, which is taken literally: job files have no variables");
            found.push(options.invalid(&entry.key, problem).to_string());
        }
    }
    found
}

/// A text within `value`, and its placeholder.
fn first_in(value: &Setting) -> Option<(&str, &str)> {
    match value {
        Setting::Text(text) => Some((text, placeholder(text)?)),
        Setting::List(items) => items.iter().find_map(first_in),
        _ => None,
    }
}

fn placeholder(text: &str) -> Option<&str> {
    const MAX_LENGTH: usize = 80;
    let at = |start: usize, open: &str, close: &str| {
        let window = &text[start..text.floor_char_boundary(start + MAX_LENGTH)];
        let (inside, _) = window[open.len()..].split_once(close)?;
        let has_name = inside.trim_start().starts_with(|letter: char| letter.is_ascii_alphabetic() || letter == '_');
        has_name.then(|| &window[..open.len() + inside.len() + close.len()])
    };
    BRACKETS.iter().find_map(|(open, close)| text.match_indices(open).find_map(|(start, _)| at(start, open, close)))
}

/// A password may have brackets of its own.
fn may_be_secret(key: &str, text: &str) -> bool {
    let both = format!("{key} {text}").to_lowercase();
    let has_user = text.contains("://") && text.contains('@');
    has_user || ["pass", "secret", "token", "key", "credential"].iter().any(|word| both.contains(word))
}

#[cfg(test)]
mod tests {
    use super::placeholder;

    #[test]
    fn placeholders_are_told_from_queries_and_patterns() {
        for (text, expected) in [
            ("out/dt=${DAY}/x", Some("${DAY}")),
            ("{ day: '${DAY:-1}' }", Some("${DAY:-1}")),
            ("out/{{ ds }}", Some("{{ ds }}")),
            ("out/$(date +%F)", Some("$(date +%F)")),
            ("{ a: { $gt: 1 }, b: /x$/, c: '$', d: { e: {} }}", None),
            ("^a$(?i) ${1} ${", None),
        ] {
            assert_eq!(placeholder(text), expected, "{text}");
        }
    }
}
