//! Spells a variable's value so that it stays text, in each option's own language.

mod query;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use unmoor_records::{Filled, Template};

pub fn fill(template: &Template) -> Filled {
    match template.keys.first().map_or("", String::as_str) {
        key @ ("filter" | "projection" | "pipeline") => query::fill(key, template),
        "uri" => uri(template),
        "path" | "bad_values_file" => template.as_path(),
        _ => template.as_text(),
    }
}

/// Fills in a URI's variables. A value at the start is the connection string itself, and a later one is one part of it.
fn uri(template: &Template) -> Filled {
    let parts = &template.parts;
    let mut places = (0..parts.len()).filter(|&at| parts[at].variable.is_some());
    template.fill(|value| {
        let (before, after) = parts.split_at(places.next().unwrap_or_default());
        let before: String = before.iter().map(|part| part.text.as_str()).collect();
        let is_in_login = after
            .iter()
            .any(|part| part.variable.is_none() && part.text.contains('@'));
        let is_past_hosts = before
            .split_once("://")
            .is_some_and(|(_, rest)| rest.contains(['/', '?']));
        if before.is_empty() {
            Ok(value.to_owned())
        } else if is_in_login || is_past_hosts {
            Ok(utf8_percent_encode(value, NON_ALPHANUMERIC).to_string())
        } else if value
            .chars()
            .all(|letter| letter.is_alphanumeric() || ".-_:,[]".contains(letter))
        {
            Ok(value.to_owned())
        } else {
            Err("be hosts and their ports".to_owned())
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::template;

    #[test]
    fn a_value_is_a_whole_connection_string_or_one_part_of_it() {
        let uri = |text, value| fill(&template("uri", text, value));
        assert_eq!(uri("<>", "mongodb://u:p@h/?w=1").unwrap(), "mongodb://u:p@h/?w=1");
        assert_eq!(
            uri("mongodb://u:<>@h", "p@/%:é").unwrap(),
            "mongodb://u:p%40%2F%25%3A%C3%A9@h"
        );
        assert_eq!(
            uri("mongodb://u:p@<>/d", "a:1,[::1]:2").unwrap(),
            "mongodb://u:p@a:1,[::1]:2/d"
        );
        assert_eq!(
            uri("mongodb://h/?appName=<>", "a&tls=false").unwrap(),
            "mongodb://h/?appName=a%26tls%3Dfalse"
        );
        assert!(uri("mongodb://<>", "h/?tls=false").unwrap_err().contains("hosts"));
    }
}
