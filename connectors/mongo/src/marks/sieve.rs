//! Decides for each document of a sweep what the server's conditions would in a survey.

use std::collections::HashSet;
use std::sync::Arc;

use bson::spec::ElementType;
use bson::{RawBsonRef, RawDocument};
use unmoor_records::Error;

use super::key::{Key, Sighting, rank};
use super::ledger::{Line, cannot_keep};
use super::path::Element;
use super::roster::Page;
use super::sweep::{AHEAD, STRAYS, Share, Sifted, Sweep};
use crate::feed::Chunk;

/// One pass of one reader over its share.
pub struct Sieve {
    sweep: Arc<Sweep>,
    share: Share,
    sifted: Sifted,
    /// The fingerprints of the ids so far, if the cursor could meet one again.
    seen: Option<HashSet<u64, ahash::RandomState>>,
}

impl Sieve {
    pub fn new(share: Share) -> Result<Self, Error> {
        let sweep = Sweep::of(share)?;
        let with_room = |ids| HashSet::with_capacity_and_hasher(ids as usize, Default::default());
        Ok(Self {
            seen: sweep.ids_to_remember().map(with_room),
            sweep,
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
        let value = match Element::document(document.as_bytes()).follow(&self.sweep.path) {
            Some((array, rest)) if array.kind == ElementType::Array => {
                let points = self.points_in(array, rest);
                if points.iter().any(|&point| self.is_due(point)) {
                    return Err(sighting().refuse_array());
                }
                if !points.is_empty() {
                    return Ok(false);
                }
                RawBsonRef::Null
            }
            Some((element, [])) => element.scalar().unwrap_or(RawBsonRef::Null),
            _ => RawBsonRef::Null,
        };
        let (point, rank, irregular_page) = match scale.point(value) {
            Some(point) if !self.is_due(point) => return Ok(false),
            Some(point) if point <= self.sweep.last => (point, rank(value), None),
            Some(_) => (AHEAD, rank(value), Some(Page::Ahead)),
            None => (STRAYS, 0, Some(Page::Strays)),
        };
        let key = Key::of(document, rank).ok_or_else(|| sighting().refuse_id())?;
        if self.seen.as_mut().is_some_and(|seen| !seen.insert(key.id)) {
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

    /// Whether a value at `point` is old enough, or else too far ahead to be waited for.
    fn is_due(&self, point: i128) -> bool {
        point <= self.sweep.last || self.sweep.far_ahead.is_some_and(|far| point > far)
    }

    /// The values of the mark's type that a condition on the field would find, at `path` in the items of `array`.
    fn points_in(&self, array: Element<'_>, path: &[String]) -> Vec<i128> {
        let mut points = Vec::new();
        for (_, item) in array.children() {
            match item.follow(path) {
                // The server does not look into an array that lies right within another.
                _ if item.kind == ElementType::Array => {}
                Some((inner, rest)) if inner.kind == ElementType::Array => points.extend(self.points_in(inner, rest)),
                Some((element, [])) => points.extend(element.scalar().and_then(|value| self.sweep.scale.point(value))),
                _ => {}
            }
        }
        points
    }
}
