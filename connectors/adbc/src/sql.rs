//! The text of SQL, and the values that stay out of it.

use unmoor_records::{Error, Filled, Template};

/// No SQL has this character. In a filled query it stands on both sides of each value, which is in hexadecimal.
const AROUND_VALUE: char = '\0';

/// It starts a value that had quotes around it.
const QUOTED: &str = "q";

/// The words that give the literal after them a type. They do not take a parameter.
const TYPE_WORDS: [&str; 5] = ["date", "interval", "time", "timestamp", "timestamptz"];

/// A statement, with the text for each of its placeholders.
#[derive(Clone)]
pub struct Sql {
    pub text: String,
    pub values: Vec<String>,
}

/// A job's query, before a dialect has chosen its placeholders.
pub struct Query {
    /// One more than there are values.
    pieces: Vec<String>,
    pub values: Vec<String>,
    /// For each value, whether its variable had quotes around it.
    are_quoted: Vec<bool>,
}

/// What a database makes of a literal such as `1.5`.
#[derive(Clone, Copy, PartialEq)]
pub enum Fractions {
    Decimal,
    Floating,
}

/// A table, as a job file names it.
#[derive(Clone)]
pub struct TableName {
    pub schema: Option<String>,
    pub name: String,
}

impl Sql {
    pub fn new(text: impl Into<String>) -> Self {
        Self::with(text, [])
    }

    pub fn with<const N: usize>(text: impl Into<String>, values: [&str; N]) -> Self {
        Self {
            text: text.into(),
            values: values.map(str::to_owned).into(),
        }
    }

    /// The statement `before FROM (this query) after`.
    pub fn within(&self, before: &str, after: &str) -> Self {
        Self {
            // The query may end in a comment.
            text: format!("{before} FROM (\n{}\n) AS unmoor_query {after}", self.text),
            values: self.values.clone(),
        }
    }
}

impl Query {
    /// Reads what [`fill`] has made. `None` if the job file itself has the marking character.
    pub fn parse(filled: &str) -> Option<Self> {
        let mut parts = without_last_semicolon(filled)
            .split(AROUND_VALUE)
            .map(str::to_owned)
            .collect::<Vec<_>>()
            .into_iter();
        let mut query = Self {
            pieces: Vec::from_iter(parts.next()),
            values: Vec::new(),
            are_quoted: Vec::new(),
        };
        while let Some(part) = parts.next() {
            let value = String::from_utf8(hex::decode(part.trim_start_matches(QUOTED)).ok()?).ok()?;
            query.are_quoted.push(part.starts_with(QUOTED));
            query.values.push(value);
            query.pieces.push(parts.next()?);
        }
        Some(query)
    }

    pub fn whole(table: &TableName) -> Self {
        Self {
            pieces: vec![format!("SELECT * FROM {}", table.quoted())],
            values: Vec::new(),
            are_quoted: Vec::new(),
        }
    }

    /// The statement with a question mark for each value. Compared as text, a number would select other rows.
    pub fn with_question_marks(&self, fractions: Fractions) -> Result<Sql, Error> {
        let mut placeholders = Vec::new();
        for (value, &is_quoted) in self.values.iter().zip(&self.are_quoted) {
            placeholders.push(if is_quoted || !value.parse::<f64>().is_ok_and(f64::is_finite) {
                "?".to_owned()
            } else {
                // In SQLite a bare cast, unlike a literal, would also convert what it is compared with.
                format!("(+CAST(? AS {}))", number_type(value, fractions)?)
            });
        }
        Ok(Sql {
            text: self.text(|index| placeholders[index].clone()),
            values: self.values.clone(),
        })
    }

    /// Its text, with what `placeholder` gives for each value's index.
    pub fn text(&self, placeholder: impl Fn(usize) -> String) -> String {
        let mut text = self.pieces[0].clone();
        for (index, piece) in self.pieces[1..].iter().enumerate() {
            text += &placeholder(index);
            text += piece;
        }
        text
    }
}

impl TableName {
    pub fn quoted(&self) -> String {
        let parts: Vec<_> = self.schema.iter().chain([&self.name]).map(|part| quote(part)).collect();
        parts.join(".")
    }
}

/// The type that SQL gives to this number as a literal.
fn number_type(text: &str, fractions: Fractions) -> Result<String, Error> {
    if matches!(text.as_bytes(), [b'+', ..] | [b'0', b'0'..=b'9', ..]) {
        let message = "a variable of the query starts with `0` or `+`, so it could be a number or a text: write it as \
                       '${NAME}' for a text, or as CAST('${NAME}' AS INTEGER) for a number";
        return Err(Error::Invalid(message.to_owned()));
    }
    let digits = |part: &str| part.bytes().filter(u8::is_ascii_digit).count();
    let scale = text.split_once('.').map_or(0, |(_, fraction)| digits(fraction));
    Ok(if text.parse::<i32>().is_ok() {
        "INTEGER".to_owned()
    } else if text.parse::<i64>().is_ok() {
        "BIGINT".to_owned()
    } else if fractions == Fractions::Floating || text.contains(['e', 'E']) || digits(text) > 38 {
        "DOUBLE PRECISION".to_owned()
    } else {
        format!("DECIMAL({},{scale})", digits(text))
    })
}

/// `name` as an identifier.
pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Marks each variable of a query as a parameter. Only within a quoted identifier does a value become a part of the text.
pub fn fill(template: &Template) -> Filled {
    if template.is_one_value() {
        return template.as_text();
    }
    let mut filled = String::new();
    let mut skips_quote = false;
    for (index, part) in template.parts.iter().enumerate() {
        let Some(name) = &part.variable else {
            filled += &part.text[usize::from(std::mem::take(&mut skips_quote))..];
            continue;
        };
        let next = template.parts.get(index + 1).filter(|next| next.variable.is_none());
        let ends_literal = next.is_some_and(|next| next.text.starts_with('\'') && !next.text.starts_with("''"));
        let starts_literal = filled
            .strip_suffix('\'')
            .is_some_and(|before| !before.ends_with('\'') && place_after(before) == Place::Code);
        skips_quote = starts_literal && ends_literal;
        if skips_quote {
            filled.pop();
            let word = filled
                .trim_end()
                .rsplit([' ', '\n', '\t', '(', ',', '=', '<', '>'])
                .next();
            if let Some(word) = word.filter(|word| TYPE_WORDS.contains(&&*word.to_lowercase())) {
                return Err(format!(
                    "has `{word} '${{{name}}}'`, where it cannot be a parameter: write CAST('${{{name}}}' AS {word})"
                ));
            }
        }
        match place_after(&filled) {
            Place::Code => {
                let quoted = if skips_quote { QUOTED } else { "" };
                filled += &format!("{AROUND_VALUE}{quoted}{}{AROUND_VALUE}", hex::encode(&part.text));
            }
            Place::LineComment | Place::BlockComment => {}
            // A dialect's own kinds of literal could mislead `place_after`, so the value has to be harmless anywhere.
            Place::Identifier
                if part
                    .text
                    .chars()
                    .all(|letter| letter.is_alphanumeric() || letter == '_') =>
            {
                filled += &part.text;
            }
            Place::Identifier => {
                return Err(format!(
                    "has `${{{name}}}` in a name, where its value must have only letters, digits and `_`"
                ));
            }
            Place::Literal => {
                return Err(format!(
                    "has `${{{name}}}` within a longer string, where it cannot be a parameter: write it as in \
                     'before' || ${{{name}}} || 'after'"
                ));
            }
        }
    }
    Ok(filled)
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Code,
    Literal,
    Identifier,
    LineComment,
    BlockComment,
}

/// Each character of `text` with its offset, and the place that it leads to. A doubled quote leaves and enters again.
fn places(text: &str) -> impl Iterator<Item = (usize, char, Place)> {
    let mut place = Place::Code;
    text.char_indices().map(move |(at, letter)| {
        let rest = &text[at..];
        place = match (place, letter) {
            (Place::Code, '\'') => Place::Literal,
            (Place::Code, '"') => Place::Identifier,
            (Place::Code, _) if rest.starts_with("--") => Place::LineComment,
            (Place::Code, _) if rest.starts_with("/*") => Place::BlockComment,
            (Place::Literal, '\'') | (Place::Identifier, '"') | (Place::LineComment, '\n') => Place::Code,
            (Place::BlockComment, '/') if text[..at].ends_with('*') => Place::Code,
            _ => place,
        };
        (at, letter, place)
    })
}

fn place_after(text: &str) -> Place {
    places(text).last().map_or(Place::Code, |(.., place)| place)
}

/// A query is put within others, where the semicolon that people end it with would be an error.
fn without_last_semicolon(text: &str) -> &str {
    let ends_comment = |at: usize| text[..=at].ends_with("*/");
    let code = places(text).filter(|&(at, letter, place)| {
        place == Place::Code && !letter.is_whitespace() && !(letter == '/' && ends_comment(at))
    });
    match code.last() {
        Some((at, ';', _)) => &text[..at],
        _ => text,
    }
}

#[cfg(test)]
mod tests {
    use unmoor_records::Part;

    use super::*;

    /// The query and its values, if each `@` is a variable with this value.
    fn bound(text: &str, value: &str) -> Result<(String, Vec<String>), String> {
        let part = |text: &str, variable: Option<&str>| Part {
            text: text.to_owned(),
            variable: variable.map(str::to_owned),
        };
        let mut parts: Vec<_> = text
            .split('@')
            .flat_map(|text| [part(value, Some("X")), part(text, None)])
            .skip(1)
            .collect();
        parts.retain(|part| !part.text.is_empty());
        let query = Query::parse(&fill(&Template {
            keys: Vec::new(),
            parts,
        })?)
        .unwrap();
        Ok((query.text(|_| "?".to_owned()), query.values))
    }

    #[test]
    fn a_value_is_a_parameter_with_quotes_around_it_or_without() {
        let value = "x'; DROP TABLE t; --\0";
        for (text, expected, count) in [
            ("a = @ AND b = '@';", "a = ? AND b = ?", 2),
            ("'it''s' = @ -- not @\n", "'it''s' = ? -- not \n", 1),
            (
                "/* it's @ */ \"it's\" = '@' ; /* end */ -- é",
                "/* it's  */ \"it's\" = ? ",
                1,
            ),
            ("a = ';'", "a = ';'", 0),
        ] {
            assert_eq!(
                bound(text, value),
                Ok((expected.to_owned(), vec![value.to_owned(); count]))
            );
        }
    }

    #[test]
    fn a_value_is_never_a_part_of_a_literal_and_only_a_word_of_a_name() {
        for text in ["a LIKE '%@%'", "a = '@-01'", "a = 'it''@'", "a = '@''s'", "a = '@@'"] {
            assert!(
                bound(text, "x").unwrap_err().contains("within a longer string"),
                "{text}"
            );
        }
        assert!(
            bound("a >= DATE '@'", "x")
                .unwrap_err()
                .contains("CAST('${X}' AS DATE)")
        );
        assert_eq!(bound("FROM \"orders_@\"", "2024").unwrap().0, "FROM \"orders_2024\"");
        assert!(bound("FROM \"orders_@\"", "a\" b").is_err());
    }
}
