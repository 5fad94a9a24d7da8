//! The documents that a job is to read, and the conditions that select just those.
//!
//! A document that arrives between the survey and the read must not be read, since the roster does not have it. So
//! documents are listed by their ids. Only a large range that is wanted whole is read as a range.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use bson::{Document, RawArrayBuf, RawDocumentBuf, doc, rawdoc};
use mongodb::options::Hint;
use unmoor_records::Error;

use super::index::{Digest, Index};
use super::key::{Key, Sighting};
use super::roster::Page;
use crate::feed::{Collection, IdSum, Kind, Part, ReadView};
use crate::value::fingerprint;

/// The most bytes in all lists together. That is over a million documents with an ObjectId and a date.
const MAX_LISTED_BYTES: usize = 48 << 20;
/// The most bytes in the lists of a pipeline, which gets them all in one command of at most 16 MiB.
const MAX_PIPED_BYTES: usize = 6 << 20;

/// The most documents in one cursor's list.
const PART_DOCUMENTS: usize = 20_000;
const PART_BYTES: usize = 4 << 20;

/// The most documents in a list where ids may repeat, since the server then compares each with the whole list.
const PAIRED_DOCUMENTS: usize = 1000;

type Listed = (Page, Key, Sighting);

pub struct Selection {
    listed: Vec<Listed>,
    /// How many more bytes of sightings the selection takes.
    room: usize,
    pub ranges: Vec<WholeRange>,
}

/// Sightings, until there are too many to keep.
#[derive(Default)]
pub struct List {
    sightings: Vec<(Key, Sighting)>,
    bytes: usize,
    pub ids: IdSum,
}

pub struct WholeRange {
    pub page: Page,
    pub condition: Document,
    pub digest: Option<Digest>,
    /// The range's documents are the page's entries of these loads, but for any that are listed.
    pub loads: RangeInclusive<u32>,
    pub ids: IdSum,
}

/// What a survey has found for one part of the read.
pub enum Expected {
    Range(WholeRange),
    Listed(Vec<(Page, Key)>),
}

impl Expected {
    pub fn listed(&self) -> &[(Page, Key)] {
        if let Self::Listed(places) = self { places } else { &[] }
    }
}

impl List {
    pub fn push(&mut self, key: Key, sighting: Sighting) {
        self.ids = self.ids.and(key.id);
        self.bytes += sighting.0.as_bytes().len();
        if self.is_whole() {
            self.sightings.push((key, sighting));
        }
    }

    pub fn len(&self) -> usize {
        self.ids.count as usize
    }

    pub fn example(&self) -> Option<&Sighting> {
        self.sightings.first().map(|(_, sighting)| sighting)
    }

    fn is_whole(&self) -> bool {
        self.bytes <= MAX_LISTED_BYTES
    }

    pub fn into_sightings(self) -> Result<Vec<(Key, Sighting)>, Error> {
        if self.is_whole() {
            Ok(self.sightings)
        } else {
            Err(too_many())
        }
    }
}

impl Selection {
    pub fn new(collection: &Collection) -> Self {
        let room = if collection.pipeline.is_some() {
            MAX_PIPED_BYTES
        } else {
            MAX_LISTED_BYTES
        };
        Self {
            listed: Vec::new(),
            room,
            ranges: Vec::new(),
        }
    }

    pub fn check_room<'a>(lists: impl Iterator<Item = &'a List>) -> Result<(), Error> {
        if lists.map(|list| list.bytes).sum::<usize>() <= MAX_LISTED_BYTES {
            Ok(())
        } else {
            Err(too_many())
        }
    }

    pub fn has_room_for(&self, list: &List) -> bool {
        list.bytes <= self.room
    }

    pub fn list(&mut self, page: Page, list: List) -> Result<(), Error> {
        self.room = self.room.checked_sub(list.bytes).ok_or_else(too_many)?;
        self.listed
            .extend(list.sightings.into_iter().map(|(key, sighting)| (page, key, sighting)));
        Ok(())
    }

    /// Takes the whole selection out, as the parts of a read. `strays` is the condition for documents with no value of
    /// the mark's type.
    pub fn take_parts(
        &mut self,
        index: &Index,
        read_view: &ReadView,
        strays: &Document,
    ) -> Result<Vec<(Part, Expected)>, Error> {
        let has_own_order = read_view.identity.is_some() || read_view.kind == Kind::Unknown;
        let along = |hint: Hint| has_own_order.then_some(hint);
        let range_order = index
            .name
            .clone()
            .map_or(Hint::Keys(doc! { "$natural": 1 }), Hint::Name);
        let mut parts = Vec::new();
        for range in self.ranges.drain(..) {
            let condition = RawDocumentBuf::try_from(&range.condition).map_err(Error::failed)?;
            let number = parts.len();
            parts.push((
                Part {
                    number,
                    condition,
                    ids: range.ids,
                    index: along(range_order.clone()),
                },
                Expected::Range(range),
            ));
        }

        for (.., sighting) in &self.listed {
            sighting.check_id()?;
        }
        let strays = RawDocumentBuf::try_from(strays).map_err(Error::failed)?;
        let most = if read_view.has_unique_ids() {
            PART_DOCUMENTS
        } else {
            PAIRED_DOCUMENTS
        };
        let (listed_strays, others): (Vec<_>, Vec<_>) =
            self.listed.drain(..).partition(|(page, ..)| *page == Page::Strays);
        for (mut listed, are_strays) in [(others, false), (listed_strays, true)] {
            // Two documents with one key come with one condition. A number may lose digits in its key.
            let mut seen = HashSet::new();
            listed
                .retain(|(_, key, sighting)| seen.insert((*key, (!are_strays).then(|| fingerprint(sighting.value())))));
            let share = listed
                .len()
                .div_ceil(index.collection.parallelism.unwrap_or(1))
                .clamp(1, most);
            for some in pieces(&listed, share) {
                let condition = if are_strays {
                    rawdoc! { "_id": { "$in": array(some, Sighting::id) }, "$and": [strays.clone()] }
                } else {
                    by_id_and_value(some, &index.field, read_view)?
                };
                let ids = IdSum::of(some.iter().map(|(_, key, _)| key.id));
                let places = some.iter().map(|&(page, key, _)| (page, key)).collect();
                parts.push((
                    Part {
                        number: parts.len(),
                        condition,
                        ids,
                        index: along(Hint::Keys(doc! { "_id": 1 })),
                    },
                    Expected::Listed(places),
                ));
            }
        }
        Ok(parts)
    }
}

/// Cuts `sightings` into pieces, each of which has at most `count` and fits in a command.
fn pieces(mut sightings: &[Listed], count: usize) -> impl Iterator<Item = &[Listed]> {
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let has_room = |(.., sighting): &&Listed| {
            let before = bytes;
            bytes += sighting.0.as_bytes().len();
            before < PART_BYTES
        };
        let length = sightings.iter().take(count).take_while(has_room).count();
        sightings.split_off(..length).filter(|piece| !piece.is_empty())
    })
}

/// The condition for these documents' ids and values. The values leave one that was updated since to the next run.
fn by_id_and_value(sightings: &[Listed], field: &str, read_view: &ReadView) -> Result<RawDocumentBuf, Error> {
    let mut condition = rawdoc! { "_id": { "$in": array(sightings, Sighting::id) } };
    if field == "_id" {
        return Ok(condition);
    }
    let key = bson::raw::CString::try_from(field).map_err(Error::failed)?;
    condition.append(key, rawdoc! { "$in": array(sightings, Sighting::value) });
    if !read_view.has_unique_ids() {
        let pair = |(.., sighting): &Listed| RawArrayBuf::from_iter([sighting.id(), sighting.value()]);
        let pairs: RawArrayBuf = sightings.iter().map(pair).collect();
        condition.append(
            bson::cstr!("$expr"),
            rawdoc! { "$in": [["$_id", format!("${field}")], { "$literal": pairs }] },
        );
    }
    Ok(condition)
}

fn array(sightings: &[Listed], part: fn(&Sighting) -> bson::RawBsonRef<'_>) -> RawArrayBuf {
    sightings.iter().map(|(.., sighting)| part(sighting)).collect()
}

fn too_many() -> Error {
    Error::failed(
        "so many new documents lie among those that the table has that their ids and values take over 48 MiB, or 6 MiB \
         with a `pipeline`, which is the limit: load the table afresh, with `mode = \"overwrite\"` and `replace = \"table\"`",
    )
}
