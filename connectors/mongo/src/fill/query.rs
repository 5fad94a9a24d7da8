//! Values within a filter, a projection or a pipeline.

use unmoor_records::{Filled, Template};

/// The operators whose values are run as JavaScript.
const CODE: [&str; 4] = ["$where", "$function", "$accumulator", "$code"];

pub fn fill(option: &str, template: &Template) -> Filled {
    let mut place = Place::default();
    let mut parts = template.parts.iter();
    template.fill(|value| {
        for part in parts.by_ref().take_while(|part| part.variable.is_none()) {
            place.pass(&part.text);
        }
        let quoted = place.quote(option, value)?;
        place.pass(&quoted);
        Ok(quoted)
    })
}

/// Where in a query its text has got to.
#[derive(Default)]
struct Place {
    /// The levels that are open, from the outermost.
    levels: Vec<Level>,
    /// The last word, string or pattern, or as much as there is of it.
    word: String,
    /// What will close the string or the pattern.
    closer: Option<char>,
    is_escaped: bool,
    is_in_class: bool,
}

/// A document, an array or a constructor's arguments.
struct Level {
    is_document: bool,
    /// The key or the constructor that a value here belongs to. `None` where a key is due.
    owner: Option<String>,
}

impl Place {
    fn pass(&mut self, text: &str) {
        for letter in text.chars() {
            match self.closer {
                Some(closer) => self.pass_quoted(letter, closer),
                None => self.pass_bare(letter),
            }
        }
    }

    fn pass_quoted(&mut self, letter: char, closer: char) {
        match letter {
            _ if std::mem::take(&mut self.is_escaped) => {}
            '\\' => self.is_escaped = true,
            '[' | ']' if closer == '/' => self.is_in_class = letter == '[',
            _ if letter == closer && !self.is_in_class => return self.closer = None,
            _ => {}
        }
        self.word.push(letter);
    }

    fn pass_bare(&mut self, letter: char) {
        match (letter, self.levels.last_mut()) {
            ('"' | '\'' | '/', _) => self.closer = Some(letter),
            ('{', _) => self.levels.push(Level {
                is_document: true,
                owner: None,
            }),
            ('[' | '(', _) => {
                let name = self.word.strip_prefix("new").unwrap_or(&self.word);
                self.levels.push(Level {
                    is_document: false,
                    owner: Some(name.to_owned()),
                });
            }
            ('}' | ']' | ')', _) => _ = self.levels.pop(),
            (':', Some(level)) => level.owner = Some(self.word.clone()),
            (',', Some(level)) => _ = level.owner.take_if(|_| level.is_document),
            _ if letter.is_whitespace() => return,
            _ => return self.word.push(letter),
        }
        self.word.clear();
    }

    fn quote(&self, option: &str, value: &str) -> Result<String, &'static str> {
        let owners: Option<Vec<_>> = self.levels.iter().map(|level| level.owner.as_deref()).collect();
        let Some(owners @ [_, ..]) = owners.as_deref() else {
            return Err("be a key or a whole query, and a variable is only ever a value");
        };
        let is_expression = match option {
            "pipeline" if owners.get(1) != Some(&"$match") => true,
            _ => option == "projection" || owners.contains(&"$expr"),
        };
        match self.closer {
            _ if owners.iter().any(|owner| CODE.contains(owner)) => Err("be run as code, which no variable's is"),
            _ if self.is_escaped => Err("not follow a backslash"),
            None if value.parse::<serde_json::Number>().is_ok() || value.parse::<bool>().is_ok() => {
                Ok(value.to_owned())
            }
            None => Err("be a number, `true` or `false`: put text in quotes"),
            Some('/') => Ok(as_pattern(value)),
            Some(_) if holds_a_pattern(owners) => Ok(as_string(&as_pattern(value))),
            Some(_)
                if is_expression && self.word.is_empty() && value.starts_with('$') && !owners.contains(&"$literal") =>
            {
                Err("not start with `$`, which names a field there: use $literal")
            }
            Some(_) => Ok(as_string(value)),
        }
    }
}

fn holds_a_pattern(owners: &[&str]) -> bool {
    match owners {
        [.., "$regex" | "RegExp"] | [.., "$regularExpression", "pattern"] => true,
        [.., "$regexMatch" | "$regexFind" | "$regexFindAll", "regex"] => true,
        [outer @ .., "pattern"] => outer.contains(&"$jsonSchema"),
        _ => false,
    }
}

fn as_string(value: &str) -> String {
    let spell = |letter: char| match letter {
        '"' | '\'' | '\\' | '\0'..' ' => format!("\\u{:04x}", u32::from(letter)),
        _ => letter.to_string(),
    };
    value.chars().map(spell).collect()
}

fn as_pattern(value: &str) -> String {
    let spell = |letter: char| match letter {
        '\0'..=' ' => format!("\\x{:02x}", u32::from(letter)),
        _ if letter.is_ascii_punctuation() => format!("\\{letter}"),
        _ => letter.to_string(),
    };
    value.chars().map(spell).collect()
}

#[cfg(test)]
mod tests {
    use bson::{Document, doc};
    use proptest::prelude::*;

    use crate::query::parse;
    use crate::testing::{seeded, template};

    fn filled(option: &str, text: &str, value: &str) -> Result<String, String> {
        super::fill(option, &template(option, text, value))
    }

    fn filter(text: &str, value: &str) -> Document {
        parse(&filled("filter", text, value).unwrap()).unwrap().content
    }

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn any_value_stays_the_text_that_it_is(value in r#"([\\"'/{}\[\]:,$ é\n\x00]|\$ne|u0022){0,8}"#) {
            let found = filter(r#"{ r: /['"/]\//, "a:'": "<>", b: { $in: ['x\'<>', "<><>"] } }"#, &value);
            prop_assert_eq!(found.get_str("a:'").unwrap(), &value);
            prop_assert_eq!(found.get_document("b").unwrap(), &doc! { "$in": [format!("x'{value}"), value.repeat(2)] });
            prop_assert_eq!(found.len(), 3);
        }
    }

    #[test]
    fn numbers_dates_and_patterns_take_values() {
        assert_eq!(filter("{ n: { $gt: <> } }", "-1.5"), doc! { "n": { "$gt": -1.5 } });
        let day = bson::DateTime::from_millis(86_400_000);
        assert_eq!(
            filter("{ d: ISODate('<>T00:00:00Z') }", "1970-01-02"),
            doc! { "d": day }
        );
        for text in ["{ s: /^<>$/ }", "{ s: new RegExp('^<>$') }"] {
            assert_eq!(
                filter(text, "a.* |").get("s").unwrap().to_string(),
                r"/^a\.\*\x20\|$/",
                "{text}"
            );
        }
        assert_eq!(
            filled("filter", "{ s: { $regex: '<>' } }", ".").unwrap(),
            r"{ s: { $regex: '\u005c.' } }"
        );
        assert_eq!(filter("{ pattern: '<>' }", "$5-dot"), doc! { "pattern": "$5-dot" });
        assert!(
            filled(
                "pipeline",
                "[{ $match: { a: '<>' } }, { $set: { b: { $literal: '<>' } } }]",
                "$5"
            )
            .is_ok()
        );
    }

    #[test]
    fn no_value_becomes_an_operator_a_field_or_code() {
        for (option, text, value, rule) in [
            ("filter", "<>", "{}", "only ever a value"),
            ("filter", "{ a: { '<>': 1 } }", "$ne", "only ever a value"),
            ("filter", "{ a: 1, <>: 1 }", "1", "only ever a value"),
            ("filter", "{ a: <> }", "{ $ne: 1 }", "put text in quotes"),
            ("filter", "{ a: <> }", "1, b: 2", "put text in quotes"),
            ("filter", r"{ a: '\<>' }", "n", "backslash"),
            ("filter", "{ $where: 'this.a == <>' }", "1", "code"),
            ("filter", "{ $expr: { $eq: ['$a', '<>'] } }", "$a", "names a field"),
            ("projection", "{ a: '<>' }", "$secret", "names a field"),
            (
                "pipeline",
                "[{ $match: {} }, { $set: { a: '<>' } }]",
                "$$ROOT",
                "names a field",
            ),
        ] {
            assert!(filled(option, text, value).unwrap_err().contains(rule), "{text}");
        }
    }
}
