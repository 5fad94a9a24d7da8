//! Steps through a document. It reads the common types itself, and leaves the rest, and all damage, to the `bson` crate.

use bson::raw::RawIter;
use bson::{DateTime, RawBsonRef, RawDocument, oid};

use super::element::{Fault, Value};
use crate::shortcuts;

pub struct Walk<'a> {
    document: &'a RawDocument,
    /// The bytes from the next element through the document's last NUL.
    rest: &'a [u8],
    general: RawIter<'a>,
    /// How many elements `general` is behind.
    passed: usize,
}

/// A sound value of a common type.
#[derive(Clone, Copy)]
pub enum Plain<'a> {
    Null,
    Boolean(bool),
    Int32(i32),
    Int64(i64),
    Double(f64),
    /// Milliseconds since 1970.
    Date(i64),
    ObjectId(&'a [u8; 12]),
    /// A string's bytes, which may not be UTF-8.
    String(&'a [u8]),
    Document(&'a RawDocument),
    Array(&'a RawDocument),
}

/// A key, and its value if that can be read. A bad value matters only to a column that wants it.
pub type Element<'a> = (&'a str, Result<Value<'a>, Fault>);

/// A short key and its NUL, to be compared in one step.
pub struct Head {
    bytes: u128,
    mask: u128,
}

impl Head {
    pub fn of(key: &str) -> Self {
        let bytes = key.bytes().rev().fold(0, |head, byte| head << 8 | u128::from(byte));
        Self {
            bytes,
            mask: u128::MAX >> (8 * 15_usize.saturating_sub(key.len())),
        }
    }
}

impl<'a> Walk<'a> {
    #[inline]
    pub fn new(document: &'a RawDocument) -> Self {
        Self {
            document,
            rest: &document.as_bytes()[4..],
            general: document.iter_elements(),
            passed: 0,
        }
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.rest.len() == 1
    }

    /// Whether the next element has `key`. `head` is that key's [`Head`].
    #[inline(always)]
    pub fn is_at(&self, key: &str, head: &Head) -> bool {
        match self.rest.get(1..).and_then(<[u8]>::first_chunk) {
            Some(bytes) if key.len() < bytes.len() => u128::from_le_bytes(*bytes) & head.mask == head.bytes,
            _ => self.rest.get(1 + key.len()) == Some(&0) && key.bytes().zip(&self.rest[1..]).all(|(a, b)| a == *b),
        }
    }

    /// The next element's key.
    #[inline]
    pub fn key(&self) -> Option<&'a [u8]> {
        let onward = self.rest.get(1..)?;
        Some(&onward[..onward.iter().position(|&byte| byte == 0)?])
    }

    /// Takes the next element, whose key has this length, if its value is plain.
    #[inline(always)]
    pub fn plain(&mut self, key_length: usize) -> Option<Plain<'a>> {
        if !shortcuts::are_on() {
            return None;
        }
        let bytes = self.rest.get(key_length + 2..)?;
        let length = || bytes.first_chunk().map(|length| u32::from_le_bytes(*length) as usize);
        let word = || bytes.first_chunk().copied().map(i64::from_le_bytes);
        let document = || RawDocument::from_bytes(bytes.get(..length()?)?).ok();
        let (value, size) = match self.rest[0] {
            0x01 => (Plain::Double(f64::from_bits(word()?.cast_unsigned())), 8),
            0x02 => match bytes.get(4..length()?.checked_add(4)?)? {
                [text @ .., 0] => (Plain::String(text), text.len() + 5),
                _ => return None,
            },
            0x03 => (Plain::Document(document()?), length()?),
            0x04 => (Plain::Array(document()?), length()?),
            0x07 => (Plain::ObjectId(bytes.first_chunk()?), 12),
            0x08 => (Plain::Boolean(*bytes.first().filter(|flag| **flag <= 1)? == 1), 1),
            0x09 => (Plain::Date(word()?), 8),
            0x0a => (Plain::Null, 0),
            0x10 => (Plain::Int32(i32::from_le_bytes(*bytes.first_chunk()?)), 4),
            0x12 => (Plain::Int64(word()?), 8),
            _ => return None,
        };
        self.rest = &bytes[size..];
        self.passed += 1;
        Some(value)
    }

    /// Takes an array's next item, if its value is plain. The item's key is of no interest.
    #[inline(always)]
    pub fn plain_item(&mut self) -> Option<Plain<'a>> {
        self.plain(self.key().filter(|key| key.is_ascii())?.len())
    }

    fn next_in_general(&mut self) -> Option<Result<Element<'a>, Fault>> {
        let element = self.general.nth(std::mem::take(&mut self.passed));
        let Some(Ok(element)) = element else {
            self.rest = &[0];
            return element?.err().map(|error| Err(error.into()));
        };
        let key = element.key().as_str();
        self.rest = self.rest.get(key.len() + 2 + element.size()..).unwrap_or_default();
        Some(Ok((key, Value::of(&element, self.document))))
    }
}

/// The keys and values of a document.
pub fn elements(document: &RawDocument) -> impl Iterator<Item = Result<(&str, Value<'_>), Fault>> {
    Walk::new(document).map(|element| element.and_then(|(key, value)| Ok((key, value?))))
}

impl<'a> Iterator for Walk<'a> {
    type Item = Result<Element<'a>, Fault>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.is_done() {
            return None;
        }
        if let Some(Ok(key)) = self.key().map(str::from_utf8)
            && let Some(value) = self.plain(key.len())
        {
            return Some(Ok((key, Ok(value.into()))));
        }
        self.next_in_general()
    }
}

impl<'a> From<Plain<'a>> for Value<'a> {
    #[inline]
    fn from(plain: Plain<'a>) -> Self {
        Self::Bson(match plain {
            Plain::Null => RawBsonRef::Null,
            Plain::Boolean(flag) => RawBsonRef::Boolean(flag),
            Plain::Int32(number) => RawBsonRef::Int32(number),
            Plain::Int64(number) => RawBsonRef::Int64(number),
            Plain::Double(number) => RawBsonRef::Double(number),
            Plain::Date(millis) => RawBsonRef::DateTime(DateTime::from_millis(millis)),
            Plain::ObjectId(bytes) => RawBsonRef::ObjectId(oid::ObjectId::from_bytes(*bytes)),
            Plain::String(bytes) => match str::from_utf8(bytes) {
                Ok(text) => RawBsonRef::String(text),
                Err(_) => return Self::Garbled(bytes),
            },
            Plain::Document(document) => RawBsonRef::Document(document),
            Plain::Array(items) => return Self::Array(items),
        })
    }
}
