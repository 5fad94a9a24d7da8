//! Finds what was meant for a shell or a scheduler to fill in, and reached the job file unfilled.

use unmoor_records::{Options, Setting};

/// How each kind opens and closes.
const BRACKETS: [(&str, &str); 3] = [("${", "}"), ("{{", "}}"), ("$(", ")")];

/// A message for each value that has one, in `options` and the tables within it.
pub fn in_options(options: &Options) -> Vec<String> {
    problems_at(options, 0)
}

/// A message if the value of a variable has one. That value may be any text, so a shell's placeholder counts only as the whole of it.
pub fn in_value(name: &str, value: &str) -> Option<String> {
    let has_a_schedulers = value
        .match_indices("{{")
        .any(|(start, _)| bracketed(&value[start..]).is_some());
    let is_unfilled =
        (has_a_schedulers || placeholder(value.trim()) == Some(value.trim())) && !may_be_secret(name, value);
    is_unfilled.then(|| format!("the value of `{name}` is a placeholder that no shell or scheduler has filled in"))
}

fn problems_at(options: &Options, depth: usize) -> Vec<String> {
    let mut found = Vec::new();
    for entry in options.entries() {
        if let Ok(Some(table)) = options.table(&entry.key) {
            found.extend(problems_at(&table, depth + 1));
        // In a table of a library's own properties, `${a.b}` names another, for that library to expand.
        } else if let Some((text, placeholder)) =
            first_in(&entry.value).filter(|(_, name)| depth == 0 || !(name.starts_with("${") && name.contains('.')))
        {
            let subject = if may_be_secret(&entry.key, text) || entry.key.to_lowercase().contains("key") {
                "a placeholder".to_owned()
            } else {
                format!("`{placeholder}`")
            };
            let problem = format!(
                "has {subject}, which would be taken literally: declare variables in [variables], and write `${{NAME}}`"
            );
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
    text.match_indices(['$', '{'])
        .find_map(|(start, _)| bracketed(&text[start..]).or_else(|| bare(text, start)))
}

fn bracketed(text: &str) -> Option<&str> {
    const MAX_LENGTH: usize = 200;
    let (open, close) = BRACKETS.iter().find(|(open, _)| text.starts_with(open))?;
    let (inside, _) = text[open.len()..text.floor_char_boundary(MAX_LENGTH)].split_once(close)?;
    let has_name = inside
        .trim_start()
        .starts_with(|letter: char| letter.is_ascii_alphabetic() || letter == '_');
    has_name.then(|| &text[..open.len() + inside.len() + close.len()])
}

/// `$NAME`. A query may spell a field so, so it counts only within a path.
fn bare(text: &str, start: usize) -> Option<&str> {
    let before = &text[..start];
    let rest = text[start..].strip_prefix('$')?;
    let name = rest
        .split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')
        .next()?;
    let is_shouted = name.starts_with(|letter: char| letter.is_ascii_uppercase()) && name == name.to_uppercase();
    let is_in_a_path = before.is_empty() || before.ends_with(['/', '=', '_', '-']);
    (is_shouted && is_in_a_path).then(|| &text[start..=start + name.len()])
}

/// A password may have brackets of its own.
fn may_be_secret(key: &str, text: &str) -> bool {
    let both = format!("{key} {text}").to_lowercase();
    let has_user = text.contains("://") && text.contains('@');
    has_user
        || ["pass", "secret", "token", "credential"]
            .iter()
            .any(|word| both.contains(word))
}

#[cfg(test)]
mod tests {
    use super::{in_value, placeholder};

    #[test]
    fn a_schedulers_placeholder_is_found_in_any_value_but_a_password() {
        assert!(in_value("PARTITION_KEY", "{{ ds }}").is_some());
        assert!(in_value("DB_PASSWORD", "a{{b}}c").is_none());
    }

    #[test]
    fn placeholders_are_told_from_queries_and_patterns() {
        for (text, expected) in [
            ("out/dt=${DAY}/x", Some("${DAY}")),
            ("{ day: '${DAY:-1}' }", Some("${DAY:-1}")),
            ("out/{{ ds }}", Some("{{ ds }}")),
            ("out/$(date +%F)", Some("$(date +%F)")),
            ("{ a: { $gt: 1 }, b: /x$/, c: '$', d: { e: {} }}", None),
            ("out/dt=$DAY/x", Some("$DAY")),
            ("{ user: '$PATH' }", None),
            ("{ $expr: { $lt: ['$UNIT_PRICE', '$$PATH'] } }", None),
            ("^a$(?i) ${1} ${", None),
        ] {
            assert_eq!(placeholder(text), expected, "{text}");
        }
    }
}
