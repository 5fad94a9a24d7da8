//! The documents that a job is to read, and the conditions that select just those.
//!
//! A document that arrives between the survey and the read must not be read, since the roster does not have it. So
//! documents are listed by their ids. Only a large range that is wanted whole is read as a range, and looked at again.

use std::collections::HashSet;

use bson::{Document, RawArrayBuf, RawDocumentBuf, doc, rawdoc};
use mongodb::options::Hint;
use unmoor_records::Error;

use super::index::Index;
use super::key::{Key, Sighting};
use super::roster::{Digest, Page};
use crate::feed::{Kind, Part, Sight};
use crate::value::fingerprint;

/// All lists together. That is over a million documents with an ObjectId and a date.
const MAX_LISTED_BYTES: usize = 48 << 20;

/// One cursor's list.
const PART_DOCUMENTS: usize = 20_000;
const PART_BYTES: usize = 4 << 20;

/// Where ids may repeat, the server compares each document with the whole list.
const PAIRED_DOCUMENTS: usize = 1000;

#[derive(Default)]
pub struct Selection {
    listed: List,
    listed_strays: List,
    pub ranges: Vec<WholeRange>,
}

/// Sightings, until there are too many to keep.
#[derive(Default)]
pub struct List {
    sightings: Vec<(Key, Sighting)>,
    bytes: usize,
    count: usize,
}

pub struct WholeRange {
    pub page: Page,
    pub condition: Document,
    pub digest: Option<Digest>,
    pub documents: usize,
}

impl List {
    pub fn push(&mut self, key: Key, sighting: Sighting) {
        self.count += 1;
        self.bytes += sighting.0.as_bytes().len();
        if self.is_whole() {
            self.sightings.push((key, sighting));
        }
    }

    pub fn len(&self) -> usize {
        self.count
    }

    pub fn example(&self) -> Option<&Sighting> {
        self.sightings.first().map(|(_, sighting)| sighting)
    }

    fn is_whole(&self) -> bool {
        self.bytes <= MAX_LISTED_BYTES
    }

    pub fn into_sightings(self) -> Result<Vec<(Key, Sighting)>, Error> {
        if self.is_whole() { Ok(self.sightings) } else { Err(too_many()) }
    }
}

impl Selection {
    pub fn check_room<'a>(lists: impl Iterator<Item = &'a List>) -> Result<(), Error> {
        if lists.map(|list| list.bytes).sum::<usize>() <= MAX_LISTED_BYTES { Ok(()) } else { Err(too_many()) }
    }

    pub fn has_room_for(&self, list: &List) -> bool {
        self.listed.bytes + self.listed_strays.bytes + list.bytes <= MAX_LISTED_BYTES
    }

    pub fn list(&mut self, page: Page, list: List) -> Result<(), Error> {
        if !self.has_room_for(&list) {
            return Err(too_many());
        }
        let all = if page == Page::Strays { &mut self.listed_strays } else { &mut self.listed };
        list.sightings.into_iter().for_each(|(key, sighting)| all.push(key, sighting));
        Ok(())
    }

    /// Takes out the lists. `strays` is the condition for documents with no value of the mark's type.
    pub fn take_parts(&mut self, index: &Index, sight: &Sight, strays: &Document) -> Result<Vec<Part>, Error> {
        let has_own_order = sight.identity.is_some() || sight.kind == Kind::Unknown;
        let along = |hint: Hint| has_own_order.then_some(hint);
        let range_order = index.name.clone().map_or(Hint::Keys(doc! { "$natural": 1 }), Hint::Name);
        let mut parts = Vec::new();
        for WholeRange { condition, documents, .. } in &self.ranges {
            let condition = RawDocumentBuf::try_from(condition).map_err(Error::failed)?;
            parts.push(Part { condition, documents: *documents as i64, index: along(range_order.clone()) });
        }

        let strays = RawDocumentBuf::try_from(strays).map_err(Error::failed)?;
        let most = if sight.has_unique_ids() { PART_DOCUMENTS } else { PAIRED_DOCUMENTS };
        for (list, are_strays) in [(&mut self.listed, false), (&mut self.listed_strays, true)] {
            let mut sightings = std::mem::take(list).sightings;
            // Two documents with one key come with one condition. A number may lose digits in its key.
            let mut seen = HashSet::new();
            sightings
                .retain(|(key, sighting)| seen.insert((*key, (!are_strays).then(|| fingerprint(sighting.value())))));
            let share = sightings.len().div_ceil(index.collection.parallelism.unwrap_or(1)).clamp(1, most);
            for some in pieces(&sightings, share) {
                let condition = match are_strays {
                    true => rawdoc! { "_id": { "$in": array(some, Sighting::id) }, "$and": [strays.clone()] },
                    false => by_id_and_value(some, &index.field, sight)?,
                };
                parts.push(Part {
                    condition,
                    documents: some.len() as i64,
                    index: along(Hint::Keys(doc! { "_id": 1 })),
                });
            }
        }
        Ok(parts)
    }
}

/// Each has at most `count` sightings, and fits in a command.
fn pieces(mut sightings: &[(Key, Sighting)], count: usize) -> impl Iterator<Item = &[(Key, Sighting)]> {
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let has_room = |(_, sighting): &&(Key, Sighting)| {
            let before = bytes;
            bytes += sighting.0.as_bytes().len();
            before < PART_BYTES
        };
        let length = sightings.iter().take(count).take_while(has_room).count();
        sightings.split_off(..length).filter(|piece| !piece.is_empty())
    })
}

/// With the values, a document that has been updated since is left to the next run.
fn by_id_and_value(sightings: &[(Key, Sighting)], field: &str, sight: &Sight) -> Result<RawDocumentBuf, Error> {
    let mut condition = rawdoc! { "_id": { "$in": array(sightings, Sighting::id) } };
    if field == "_id" {
        return Ok(condition);
    }
    let key = bson::raw::CString::try_from(field).map_err(Error::failed)?;
    condition.append(key, rawdoc! { "$in": array(sightings, Sighting::value) });
    if !sight.has_unique_ids() {
        let pair = |(_, sighting): &(Key, Sighting)| RawArrayBuf::from_iter([sighting.id(), sighting.value()]);
        let pairs: RawArrayBuf = sightings.iter().map(pair).collect();
        condition
            .append(bson::cstr!("$expr"), rawdoc! { "$in": [["$_id", format!("${field}")], { "$literal": pairs }] });
    }
    Ok(condition)
}

fn array(sightings: &[(Key, Sighting)], part: fn(&Sighting) -> bson::RawBsonRef<'_>) -> RawArrayBuf {
    sightings.iter().map(|(_, sighting)| part(sighting)).collect()
}

fn too_many() -> Error {
    Error::failed(
        "over a million documents lie among those that the table has already, which is more than one run can pick out: \
         load the table afresh, with `mode = \"overwrite\"` and `replace = \"table\"`",
    )
}
