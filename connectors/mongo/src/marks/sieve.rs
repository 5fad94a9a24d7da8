//! Decides for each document of a sweep what the server's conditions would in a survey.

use std::collections::HashSet;
use std::sync::Arc;

use bson::{RawBsonRef, RawDocument};
use unmoor_records::Error;

use super::key::{Key, Sighting, rank};
use super::ledger::{Line, cannot_keep};
use super::roster::Page;
use super::sweep::{AHEAD, STRAYS, Share, Sifted, Sweep};
use crate::feed::Chunk;
use crate::value::{Fault, Value, Walk};

/// One pass of one reader over its share.
pub struct Sieve {
    sweep: Arc<Sweep>,
    share: Share,
    sifted: Sifted,
    /// The fingerprints of the ids so far, in a short sweep.
    seen: HashSet<u64>,
}

impl Sieve {
    pub fn new(share: Share) -> Result<Self, Error> {
        Ok(Self {
            sweep: Sweep::of(share)?,
            share,
            sifted: Sifted::default(),
            seen: HashSet::new(),
        })
    }

    /// Takes out the documents that are left to a later run, and enters the others.
    pub fn sift(&mut self, chunk: &mut Chunk) -> Result<(), Error> {
        chunk.try_retain(|document| self.admit(document))
    }

    /// Call it once every document of the share has been passed on.
    pub fn finish(self) {
        self.sweep.hand_in(self.share, self.sifted);
    }

    fn admit(&mut self, document: &RawDocument) -> Result<bool, Error> {
        let Sweep {
            scale, last, far_ahead, ..
        } = *self.sweep;
        // Only for messages, which go by the `_id`.
        let sighting = || Sighting(document.to_owned());
        let unreadable = |_| sighting().refuse_key();
        let value = match follow(document, &self.sweep.path).map_err(unreadable)? {
            Some((Value::Bson(value), [])) => value,
            Some((Value::Array(items), rest)) if self.has_comparable(items, rest).map_err(unreadable)? => {
                return Err(sighting().refuse_array());
            }
            _ => RawBsonRef::Null,
        };
        let (point, rank, irregular_page) = match scale.point(value) {
            Some(point) if point <= last => (point, rank(value), None),
            Some(point) if far_ahead.is_some_and(|far| point > far) => (AHEAD, rank(value), Some(Page::Ahead)),
            Some(_) => return Ok(false),
            None => (STRAYS, 0, Some(Page::Strays)),
        };
        let key = Key::of(document, rank).ok_or_else(|| sighting().refuse_id())?;
        if self.sweep.is_short && !self.seen.insert(key.id) {
            return Ok(false);
        }
        if let Some(page) = irregular_page {
            self.sifted.findings.count(page, 1, || sighting().to_string());
        }
        let hash = if point == STRAYS { None } else { scale.hash(value) };
        let line = Line { point, key, hash };
        self.sifted.ledger.enter(line).map_err(cannot_keep)?;
        Ok(true)
    }

    /// Whether a condition on the field would find a value of the mark's type, at `path` in any of these `items`.
    fn has_comparable(&self, items: &RawDocument, path: &[String]) -> Result<bool, Fault> {
        let is_comparable = |value| self.sweep.scale.point(value).is_some();
        for element in Walk::new(items) {
            let has_one = match element?.1 {
                Ok(Value::Bson(value)) if path.is_empty() => is_comparable(value),
                Ok(Value::Bson(RawBsonRef::Document(item))) => match follow(item, path)? {
                    Some((Value::Bson(value), [])) => is_comparable(value),
                    Some((Value::Array(inner), rest)) => self.has_comparable(inner, rest)?,
                    _ => false,
                },
                _ => false,
            };
            if has_one {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Follows `path` as far as it leads through documents. Returns the value there, and the rest of the path.
fn follow<'a, 'p>(document: &'a RawDocument, path: &'p [String]) -> Result<Option<(Value<'a>, &'p [String])>, Fault> {
    let Some((first, rest)) = path.split_first() else {
        return Ok(None);
    };
    match find(document, first)? {
        Some(Value::Bson(RawBsonRef::Document(inner))) if !rest.is_empty() => follow(inner, rest),
        value => Ok(value.map(|value| (value, rest))),
    }
}

/// The first value under `key`, if it can be read. It fails where it cannot get past another element.
fn find<'a>(document: &'a RawDocument, key: &str) -> Result<Option<Value<'a>>, Fault> {
    let mut walk = Walk::new(document);
    while let Some(own) = walk.key() {
        let is_wanted = own == key.as_bytes();
        match walk.plain(own.len()) {
            Some(value) if is_wanted => return Ok(Some(value.into())),
            Some(_) => {}
            None => match walk.next().transpose()? {
                Some((_, value)) if is_wanted => return Ok(value.ok()),
                Some(_) => {}
                None => break,
            },
        }
    }
    Ok(None)
}
