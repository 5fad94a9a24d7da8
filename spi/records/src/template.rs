//! An option whose text has variables in it.

use unmoor_spi::Value;

/// The text of one option, in parts. It is not `Debug`, since a value may be secret.
///
/// Only its connector knows what language the text is in, and so how a value stays text there.
#[derive(Clone, Value)]
pub struct Template {
    /// The option's key, after those of the tables that it is in below the connector's own.
    pub keys: Vec<String>,
    /// The parts of the text, in order.
    pub parts: Vec<Part>,
}

/// Some of a [`Template`].
#[derive(Clone, Value)]
pub struct Part {
    /// What the job file says, or the variable's value.
    pub text: String,
    /// The variable's name, or `None` for what the job file says.
    pub variable: Option<String>,
}

/// The option's text, or else what is wrong, in words that follow its name and quote no value.
pub type Filled = Result<String, String>;

impl Template {
    /// Whether the text is one variable and nothing else.
    pub fn is_one_value(&self) -> bool {
        matches!(self.parts[..], [Part { variable: Some(_), .. }])
    }

    /// Returns the text with its values filled in. `quote` spells each value, or says what it "must" be.
    pub fn fill(&self, mut quote: impl FnMut(&str) -> Result<String, String>) -> Filled {
        let spell = |part: &Part| match &part.variable {
            Some(name) => quote(&part.text).map_err(|rule| format!("has `${{{name}}}` where its value must {rule}")),
            None => Ok(part.text.clone()),
        };
        self.parts.iter().map(spell).collect()
    }

    /// Fills in a text in which no character is special.
    pub fn as_text(&self) -> Filled {
        self.fill(|value| Ok(value.to_owned()))
    }

    /// Fills in a path. No value may be empty or add `..` to it, since both name a folder further up.
    pub fn as_path(&self) -> Filled {
        let path = self.fill(|value| {
            if (self.is_one_value() || value.contains(|letter| !"./".contains(letter))) && !value.is_empty() {
                Ok(value.to_owned())
            } else {
                Err("name something, and not be empty, `.` or `..`".to_owned())
            }
        })?;
        let climbs = |path: &str| path.split('/').filter(|name| *name == "..").count();
        if climbs(&path) > climbs(&self.fill(|_| Ok("x".to_owned()))?) {
            Err("has a variable whose value adds `..` to the path".to_owned())
        } else {
            Ok(path)
        }
    }

    /// Fills in a text in an unknown language. Within a longer text, a value may have only what no language takes for
    /// syntax.
    pub fn as_words(&self) -> Filled {
        let is_inert = |letter: char| letter.is_alphanumeric() || "_-.:/".contains(letter);
        self.fill(|value| {
            if self.is_one_value() || (value.chars().all(is_inert) && !value.contains("--")) {
                Ok(String::new())
            } else {
                Err("have only letters, digits, `_`, `.`, `:`, `/` and single `-`".to_owned())
            }
        })?;
        self.as_path()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn around(before: &str, value: &str, after: &str) -> Template {
        let part = |(text, variable): (&str, Option<&str>)| Part {
            text: text.into(),
            variable: variable.map(Into::into),
        };
        let parts = [(before, None), (value, Some("X")), (after, None)].map(part);
        let is_something = |part: &Part| !part.text.is_empty() || part.variable.is_some();
        Template {
            keys: Vec::new(),
            parts: parts.into_iter().filter(is_something).collect(),
        }
    }

    #[test]
    fn a_value_cannot_lead_a_path_upwards() {
        for (before, value, after) in [
            ("a/", "..", ""),
            ("", "../b", ""),
            ("a/dt=", "1/..", "/c"),
            ("a/.", ".", "/c"),
            ("a/", "", ""),
            ("a/", ".", ""),
        ] {
            assert!(
                around(before, value, after).as_path().is_err(),
                "{before} {value} {after}"
            );
        }
        assert_eq!(around("../", "a..b c", "/..").as_path().unwrap(), "../a..b c/..");
        assert_eq!(around("", "./in", "/a").as_path().unwrap(), "./in/a");
    }

    #[test]
    fn an_unknown_language_gets_no_syntax() {
        for value in ["x' or '1", "1 or true", "1--", "a;b", "\\", "$gt", "../x"] {
            assert!(around("where a = /", value, "").as_words().is_err(), "{value}");
        }
        assert_eq!(
            around("day = '", "2024-01-02T03:04:05.6Z", "'").as_words().unwrap(),
            "day = '2024-01-02T03:04:05.6Z'"
        );
        assert_eq!(around("", "p@ss 'word'", "").as_words().unwrap(), "p@ss 'word'");
    }
}
