//! Variables in SQL, where a value is part of a string or is a number.

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use unmoor_records::{Filled, Template};

pub fn fill(template: &Template) -> Filled {
    let mut before = String::new();
    let mut parts = template.parts.iter();
    template.fill(|value| {
        before.extend(
            parts
                .by_ref()
                .take_while(|part| part.variable.is_none())
                .map(|part| part.text.as_str()),
        );
        let spelt = match value.parse::<serde_json::Number>() {
            _ if is_in_a_string(&before) => value.replace('\'', "''"),
            // The space keeps a minus from starting a comment.
            Ok(_) => format!(" {value} "),
            Err(_) => return Err("be a number: put text in single quotes".to_owned()),
        };
        before += &spelt;
        Ok(spelt)
    })
}

/// By the query's own tokenizer, which knows comments and other kinds of quotes.
fn is_in_a_string(before: &str) -> bool {
    let tokens = Tokenizer::new(&GenericDialect, &format!("{before} '")).tokenize();
    tokens.is_ok_and(|tokens| matches!(tokens.last(), Some(Token::SingleQuotedString(_))))
}

#[cfg(test)]
mod tests {
    use unmoor_records::Part;

    use super::*;

    fn filled(before: &str, value: &str) -> Filled {
        let parts = [(before, None), (value, Some("X".to_owned()))];
        fill(&Template {
            keys: Vec::new(),
            parts: parts
                .map(|(text, variable)| Part {
                    text: text.to_owned(),
                    variable,
                })
                .into(),
        })
    }

    #[test]
    fn a_value_is_in_a_string_or_is_a_number() {
        assert_eq!(filled("a = 'it''s ", "x' OR '1").unwrap(), "a = 'it''s x'' OR ''1");
        assert_eq!(filled("a = '", "\\'").unwrap(), "a = '\\''");
        assert_eq!(filled("a = 1 -", "-2").unwrap(), "a = 1 - -2 ");
        for before in [
            "a = ",
            "a = 'x'",
            "-- it's\na = ",
            "/* ' */ ",
            "\"it's ",
            "-- '",
            "a = E'",
        ] {
            assert!(filled(before, "1 OR true").is_err(), "{before}");
        }
    }
}
