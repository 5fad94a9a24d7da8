//! Reads a type's name.

use std::str::FromStr;

use crate::{HiveType, MAX_DEPTH, SIMPLE};

/// Why some text is not the name of a type.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ParseError(String);

type Parsed<T> = Result<T, ParseError>;

impl FromStr for HiveType {
    type Err = ParseError;

    fn from_str(text: &str) -> Parsed<Self> {
        let mut parser = Parser(text);
        let kind = parser.kind(0)?;
        if parser.0.trim().is_empty() { Ok(kind) } else { parser.expected("the end") }
    }
}

/// The text that is left.
struct Parser<'a>(&'a str);

impl<'a> Parser<'a> {
    fn kind(&mut self, depth: usize) -> Parsed<HiveType> {
        if depth > MAX_DEPTH {
            return Err(ParseError(format!("it nests more than {MAX_DEPTH} levels deep")));
        }
        Ok(match self.word()?.to_lowercase().as_str() {
            "integer" => HiveType::Int,
            "decimal" | "numeric" if self.take('(') => {
                let precision = self.number("a precision from 1 to 38", |precision| (1..=38).contains(precision))?;
                let scale = if self.take(',') { self.number("a scale no larger than the precision", |scale| *scale <= precision)? } else { 0 };
                self.need(')').map(|()| HiveType::Decimal { precision, scale })?
            }
            "decimal" | "numeric" => HiveType::Decimal { precision: 10, scale: 0 },
            "varchar" => HiveType::Varchar(self.within('(', ')', |this| this.number("a length from 1 to 65535", |length| *length > 0))?),
            "char" => HiveType::Char(self.within('(', ')', |this| this.number("a length from 1 to 255", |length| *length > 0))?),
            "array" => HiveType::Array(self.within('<', '>', |this| this.kind(depth + 1))?.into()),
            "map" => self.within('<', '>', |this| this.map(depth + 1))?,
            "struct" => self.within('<', '>', |this| this.fields(depth + 1))?,
            word => SIMPLE.into_iter().find(|(name, _)| *name == word).map(|(_, kind)| kind).ok_or_else(|| {
                let names = SIMPLE.map(|(name, _)| name).join(", ");
                ParseError(format!("`{word}` is not a type; the types are {names}, decimal(p,s), varchar(n), char(n), array<>, map<> and struct<>"))
            })?,
        })
    }

    fn map(&mut self, depth: usize) -> Parsed<HiveType> {
        let key = self.kind(depth)?;
        if key.is_nested() {
            return Err(ParseError(format!("a map's key cannot be {key}")));
        }
        self.need(',')?;
        Ok(HiveType::Map(key.into(), self.kind(depth)?.into()))
    }

    fn fields(&mut self, depth: usize) -> Parsed<HiveType> {
        let mut fields: Vec<(String, HiveType)> = Vec::new();
        while fields.is_empty() || self.take(',') {
            let name = self.name()?;
            if fields.iter().any(|(other, _)| other.to_lowercase() == name.to_lowercase()) {
                return Err(ParseError(format!("a struct has the field `{name}` twice")));
            }
            self.need(':')?;
            fields.push((name, self.kind(depth)?));
        }
        Ok(HiveType::Struct(fields))
    }

    /// A word, or anything between backticks, within which a backtick is doubled.
    fn name(&mut self) -> Parsed<String> {
        if !self.take('`') {
            return self.word().map(str::to_owned);
        }
        let mut name = String::new();
        loop {
            let Some((part, rest)) = self.0.split_once('`') else { return self.expected("a closing backtick") };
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
            text.find(|letter: char| !letter.is_alphanumeric() && !"_$".contains(letter)).unwrap_or(text.len()),
        );
        self.0 = rest;
        if word.is_empty() { self.expected("a name") } else { Ok(word) }
    }

    fn number<T: FromStr>(&mut self, what: &str, is_valid: impl FnOnce(&T) -> bool) -> Parsed<T> {
        let before = Parser(self.0);
        self.word().ok().and_then(|word| word.parse().ok()).filter(is_valid).map_or_else(|| before.expected(what), Ok)
    }

    fn within<T>(&mut self, open: char, close: char, inner: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.need(open)?;
        let value = inner(self)?;
        self.need(close).map(|()| value)
    }

    fn take(&mut self, sign: char) -> bool {
        self.0.trim_start().strip_prefix(sign).map(|rest| self.0 = rest).is_some()
    }

    fn need(&mut self, sign: char) -> Parsed<()> {
        if self.take(sign) { Ok(()) } else { self.expected(&format!("`{sign}`")) }
    }

    fn expected<T>(&self, what: &str) -> Parsed<T> {
        Err(ParseError(match self.0.trim() {
            "" => format!("expected {what} at the end"),
            rest => format!("expected {what} at `{rest:.20}`"),
        }))
    }
}
