//! Decides for each document of a sweep what the server's conditions would in a survey.

use std::sync::Arc;

use bson::{RawBsonRef, RawDocument};
use unmoor_records::Error;

use super::key::{Key, Sighting, rank};
use super::ledger::cannot_keep;
use super::roster::Page;
use super::sweep::{Share, Sifted, Sweep};
use crate::feed::Chunk;
use crate::value::{Value, Walk};

/// One pass of one reader over its share.
pub struct Sieve {
    sweep: Arc<Sweep>,
    share: Share,
    sifted: Sifted,
}

impl Sieve {
    pub fn new(share: Share) -> Result<Self, Error> {
        Ok(Self {
            sweep: Sweep::of(share)?,
            share,
            sifted: Sifted::default(),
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
        let scale = self.sweep.scale;
        // Only for messages, which go by the `_id`.
        let sighting = || Sighting(document.to_owned());
        let value = match follow(document, &self.sweep.path) {
            Some((Value::Bson(value), [])) => value,
            Some((Value::Array(items), rest)) if self.has_comparable(items, rest) => {
                return Err(sighting().refuse_array());
            }
            _ => RawBsonRef::Null,
        };
        let (page, rank, hash) = match scale.point(value).map(|point| self.sweep.page(point)) {
            Some(Some(page)) => (page, rank(value), scale.hash(value)),
            Some(None) => return Ok(false),
            None => (Page::Strays, 0, None),
        };
        let Some(key) = Key::of(document, rank) else {
            return Err(sighting().refuse_id());
        };
        if !matches!(page, Page::Range(_)) {
            self.sifted.findings.count(page, 1, || sighting().to_string());
        }
        self.sifted.ledger.enter(page, key, hash).map_err(cannot_keep)?;
        Ok(true)
    }

    /// Whether a condition on the field would find a value of the mark's type, at `path` in any of these `items`.
    fn has_comparable(&self, items: &RawDocument, path: &[String]) -> bool {
        let is_comparable = |value| self.sweep.scale.point(value).is_some();
        let mut values = Walk::new(items).flatten().filter_map(|(_, item)| item.ok());
        values.any(|item| match item {
            Value::Bson(value) if path.is_empty() => is_comparable(value),
            Value::Bson(RawBsonRef::Document(item)) => match follow(item, path) {
                Some((Value::Bson(value), [])) => is_comparable(value),
                Some((Value::Array(inner), rest)) => self.has_comparable(inner, rest),
                _ => false,
            },
            _ => false,
        })
    }
}

/// Follows `path` as far as it leads through documents. Returns the value there, and the rest of the path.
fn follow<'a, 'p>(document: &'a RawDocument, path: &'p [String]) -> Option<(Value<'a>, &'p [String])> {
    let (first, rest) = path.split_first()?;
    let (_, value) = Walk::new(document).flatten().find(|(key, _)| key == first)?;
    match value.ok()? {
        Value::Bson(RawBsonRef::Document(inner)) if !rest.is_empty() => follow(inner, rest),
        value => Some((value, rest)),
    }
}
