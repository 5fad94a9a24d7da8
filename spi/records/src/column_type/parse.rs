//! Reads a type's name.

use std::str::FromStr;

use super::{ColumnType, SIMPLE};

/// Why some text is not the name of a type.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ParseTypeError(String);

type Parsed<T> = Result<T, ParseTypeError>;

impl FromStr for ColumnType {
    type Err = ParseTypeError;

    fn from_str(text: &str) -> Parsed<Self> {
        let mut parser = Parser(text);
        let kind = parser.kind(0)?;
        if parser.0.trim().is_empty() {
            Ok(kind)
        } else {
            parser.expected("the end")
        }
    }
}

/// The text that is left.
struct Parser<'a>(&'a str);

impl<'a> Parser<'a> {
    fn kind(&mut self, depth: usize) -> Parsed<ColumnType> {
        if depth > ColumnType::MAX_DEPTH {
            return Err(ParseTypeError(format!(
                "it nests more than {} levels deep",
                ColumnType::MAX_DEPTH
            )));
        }
        Ok(match self.word()?.to_lowercase().as_str() {
            "integer" => ColumnType::Int,
            "decimal" | "numeric" if self.take('(') => {
                let precision = self.number("a precision from 1 to 38", |precision| (1..=38).contains(precision))?;
                let scale = if self.take(',') { self.number("a scale no larger than the precision", |scale| *scale <= precision)? } else { 0 };
                self.need(')')?; ColumnType::Decimal { precision, scale }
            }
            "decimal" | "numeric" => ColumnType::Decimal { precision: 10, scale: 0 },
            "varchar" => ColumnType::Varchar(self.within('(', ')', |this| this.number("a length from 1 to 65535", |length| *length > 0))?),
            "char" => ColumnType::Char(self.within('(', ')', |this| this.number("a length from 1 to 255", |length| *length > 0))?),
            "array" => ColumnType::Array(self.within('<', '>', |this| this.kind(depth + 1))?.into()),
            "map" => self.within('<', '>', |this| this.map(depth + 1))?,
            "struct" => self.within('<', '>', |this| this.fields(depth + 1))?,
            word => SIMPLE.into_iter().find(|(name, _)| *name == word).map(|(_, kind)| kind).ok_or_else(|| {
                let names = SIMPLE.map(|(name, _)| name).join(", ");
                ParseTypeError(format!("`{word}` is not a type; the types are {names}, decimal(p,s), varchar(n), char(n), array<>, map<> and struct<>"))
            })?,
        })
    }

    fn map(&mut self, depth: usize) -> Parsed<ColumnType> {
        let key = self.kind(depth)?;
        if key.is_nested() {
            return Err(ParseTypeError(format!("a map's key cannot be {key}")));
        }
        self.need(',')?;
        Ok(ColumnType::Map(key.into(), self.kind(depth)?.into()))
    }

    fn fields(&mut self, depth: usize) -> Parsed<ColumnType> {
        let mut fields: Vec<(String, ColumnType)> = Vec::new();
        while fields.is_empty() || self.take(',') {
            let name = self.name()?;
            if fields
                .iter()
                .any(|(other, _)| other.to_lowercase() == name.to_lowercase())
            {
                return Err(ParseTypeError(format!("a struct has the field `{name}` twice")));
            }
            self.need(':')?;
            fields.push((name, self.kind(depth)?));
        }
        Ok(ColumnType::Struct(fields))
    }

    /// A word, or anything between backticks, within which a backtick is doubled.
    fn name(&mut self) -> Parsed<String> {
        if !self.take('`') {
            return self.word().map(str::to_owned);
        }
        let mut name = String::new();
        loop {
            let Some((part, rest)) = self.0.split_once('`') else {
                return self.expected("a closing backtick");
            };
            name.push_str(part);
            self.0 = rest.strip_prefix('`').unwrap_or(rest);
            if self.0.len() == rest.len() {
                return Ok(name);
            }
            name.push('`');
        }
    }

    fn word(&mut self) -> Parsed<&'a str> {
        let text = self.0.trim_start();
        let (word, rest) = text.split_at(
            text.find(|letter: char| !letter.is_alphanumeric() && !"_$".contains(letter))
                .unwrap_or(text.len()),
        );
        self.0 = rest;
        if word.is_empty() {
            self.expected("a name")
        } else {
            Ok(word)
        }
    }

    fn number<T: FromStr>(&mut self, what: &str, is_valid: impl FnOnce(&T) -> bool) -> Parsed<T> {
        let before = Parser(self.0);
        self.word()
            .ok()
            .and_then(|word| word.parse().ok())
            .filter(is_valid)
            .map_or_else(|| before.expected(what), Ok)
    }

    fn within<T>(&mut self, open: char, close: char, inner: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.need(open)?;
        let value = inner(self)?;
        self.need(close)?;
        Ok(value)
    }

    fn take(&mut self, sign: char) -> bool {
        self.0
            .trim_start()
            .strip_prefix(sign)
            .map(|rest| self.0 = rest)
            .is_some()
    }

    fn need(&mut self, sign: char) -> Parsed<()> {
        if self.take(sign) {
            Ok(())
        } else {
            self.expected(&format!("`{sign}`"))
        }
    }

    fn expected<T>(&self, what: &str) -> Parsed<T> {
        Err(ParseTypeError(match self.0.trim() {
            "" => format!("expected {what} at the end"),
            rest => format!("expected {what} at `{rest:.20}`"),
        }))
    }
}
