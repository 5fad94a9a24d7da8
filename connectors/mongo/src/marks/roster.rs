//! The record of every document that a table has, on the sink's shelf. Every later release must read it.
//!
//! It is cut into pages by the field's values, so that a job fetches only those whose documents have changed.
//! `contents` lists the pages, in BSON. Each page is its entries in order, as little-endian numbers.

use std::ops::Range;

use bson::{Bson, Document, doc};
use serde::{Deserialize, Serialize};
use unmoor_records::{Error, Shelf};
use unmoor_spi::Handle;

use super::index::Digest;
use super::key::Key;
use super::oplog::Checkpoint;
use super::origin::SourceIdentity;

const VERSION: u32 = 1;
const CONTENTS: &str = "contents";
const ENTRY_BYTES: usize = Key::BYTES + size_of::<u32>();

pub struct Roster {
    shelf: Handle<dyn Shelf>,
    pub contents: Contents,
}

#[derive(Serialize, Deserialize)]
pub struct Contents {
    version: u32,
    pub field: String,
    pub origin: SourceIdentity,
    /// The number of the last load. The first is 1.
    pub loads: u32,
    /// The checksums of the marks of version 1, which stand for the first loads.
    pub adopted: Vec<i64>,
    /// For some spans of adopted loads (first, last): how many of their rows had no document left to enter.
    pub gone: Vec<((u32, u32), i64)>,
    /// The pages of ranges, each with its highest value. A range starts above the highest value of the one before.
    ranges: Vec<(Bson, Summary)>,
    strays: Summary,
    ahead: Summary,
    /// The highest `_id` that the collection had.
    pub last_id: Option<Bson>,
    /// The loads up to this one came from an earlier collection, whose ids may stand for other documents in this one.
    #[serde(default)]
    pub doubted_load: u32,
    /// When the survey of the last load began.
    #[serde(default)]
    pub checkpoint: Option<Checkpoint>,
    /// The last load whose survey has taken a digest's word for a page of ranges, or 0 if none has.
    #[serde(default)]
    pub trusting_load: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Page {
    Range(usize),
    /// The documents that have no value of the mark's type.
    Strays,
    /// The documents whose time was far ahead when they were loaded.
    Ahead,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Summary {
    pub entries: i64,
    /// The lowest and the highest load number among the page's entries.
    pub loads: (u32, u32),
    /// The digest of the page's documents on the server, when all of those were last seen to be loaded.
    pub digest: Option<Digest>,
}

/// A document that the table has. It stays when the document is deleted, which may yet be undone.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Entry {
    pub key: Key,
    pub load: u32,
}

impl Contents {
    pub fn new(field: String, origin: SourceIdentity) -> Self {
        let (adopted, gone, ranges, strays, ahead) = Default::default();
        Self {
            version: VERSION,
            field,
            origin,
            loads: 0,
            adopted,
            gone,
            ranges,
            strays,
            ahead,
            last_id: None,
            doubted_load: 0,
            checkpoint: None,
            trusting_load: 0,
        }
    }

    /// Reads the roster's contents from `shelf`. Returns `None` if the shelf has no roster.
    pub fn read(shelf: &Handle<dyn Shelf>) -> Result<Option<Self>, Error> {
        let parse = |bytes: Vec<u8>| {
            bson::deserialize_from_slice(&bytes)
                .ok()
                .filter(|own: &Self| own.version == VERSION)
        };
        shelf
            .get(CONTENTS)?
            .map(|bytes| parse(bytes).ok_or_else(damage))
            .transpose()
    }
}

impl Roster {
    pub fn new(shelf: Handle<dyn Shelf>, contents: Contents) -> Self {
        Self { shelf, contents }
    }

    pub fn save(&self) -> Result<(), Error> {
        self.shelf.put(
            CONTENTS,
            &bson::serialize_to_vec(&self.contents).map_err(Error::failed)?,
        )
    }

    /// The highest value of the roster's ranges.
    pub fn top(&self) -> Option<&Bson> {
        self.contents.ranges.last().map(|(top, _)| top)
    }

    pub fn ranges(&self) -> impl DoubleEndedIterator<Item = Page> + ExactSizeIterator + use<> {
        (0..self.contents.ranges.len()).map(Page::Range)
    }

    pub fn pages(&self) -> impl Iterator<Item = Page> + use<> {
        self.ranges().chain([Page::Strays, Page::Ahead])
    }

    /// The condition for the documents of the ranges at these `positions`, of which there must be one at least.
    pub fn span(&self, positions: Range<usize>) -> Document {
        let ranges = &self.contents.ranges;
        let low = positions.start.checked_sub(1).map(|before| &ranges[before].0);
        between(&self.contents.field, low, &ranges[positions.end - 1].0)
    }

    /// Takes in the values up to `top`: on the last page if that has fewer entries than `capacity`, or else on a new one.
    pub fn extend(&mut self, top: Bson, capacity: i64) -> Page {
        match self.contents.ranges.last_mut() {
            Some((old_top, summary)) if summary.entries < capacity => *old_top = top,
            _ => return self.add_range(top),
        }
        Page::Range(self.contents.ranges.len() - 1)
    }

    /// Adds an empty page for the values up to `top`.
    pub fn add_range(&mut self, top: Bson) -> Page {
        let summary = Summary {
            digest: Some(Digest::default()),
            ..Summary::default()
        };
        self.contents.ranges.push((top, summary));
        Page::Range(self.contents.ranges.len() - 1)
    }

    pub fn len(&self) -> i64 {
        self.pages().map(|page| self.summary(page).entries).sum()
    }

    pub fn summary(&self, page: Page) -> Summary {
        match page {
            Page::Range(at) => self.contents.ranges[at].1,
            Page::Strays => self.contents.strays,
            Page::Ahead => self.contents.ahead,
        }
    }

    /// Doubts all loads so far, since they came from another collection. Its digests say nothing of this one.
    pub fn doubt(&mut self) {
        self.contents.doubted_load = self.contents.loads;
        for page in Vec::from_iter(self.pages()) {
            self.summary_mut(page).digest = None;
        }
    }

    pub fn summary_mut(&mut self, page: Page) -> &mut Summary {
        match page {
            Page::Range(at) => &mut self.contents.ranges[at].1,
            Page::Strays => &mut self.contents.strays,
            Page::Ahead => &mut self.contents.ahead,
        }
    }

    /// The entries of `page`, in order.
    pub fn entries(&self, page: Page) -> Result<Vec<Entry>, Error> {
        let expected = self.summary(page).entries as usize;
        if expected == 0 {
            return Ok(Vec::new());
        }
        let bytes = self
            .shelf
            .get(&page.name())?
            .filter(|bytes| bytes.len() == expected * ENTRY_BYTES);
        Ok(bytes
            .ok_or_else(damage)?
            .as_chunks()
            .0
            .iter()
            .map(Entry::from_bytes)
            .collect())
    }

    pub fn set_entries(&mut self, page: Page, mut entries: Vec<Entry>) -> Result<(), Error> {
        entries.sort_unstable();
        let loads = || entries.iter().map(|entry| entry.load);
        let summary = self.summary_mut(page);
        summary.entries = entries.len() as i64;
        summary.loads = (loads().min().unwrap_or(0), loads().max().unwrap_or(0));
        let bytes: Vec<_> = entries.into_iter().map(Entry::to_bytes).collect();
        self.shelf.put(&page.name(), bytes.as_flattened())
    }

    pub fn add(&mut self, page: Page, mut more: Vec<Entry>) -> Result<(), Error> {
        if more.is_empty() {
            return Ok(());
        }
        more.extend(self.entries(page)?);
        self.set_entries(page, more)
    }
}

impl Page {
    fn name(self) -> String {
        match self {
            Self::Range(at) => format!("range-{at}"),
            Self::Strays => "strays".to_owned(),
            Self::Ahead => "ahead".to_owned(),
        }
    }
}

impl Entry {
    fn to_bytes(self) -> [u8; ENTRY_BYTES] {
        let mut bytes = [0; ENTRY_BYTES];
        bytes[..Key::BYTES].copy_from_slice(&self.key.to_bytes());
        bytes[Key::BYTES..].copy_from_slice(&self.load.to_le_bytes());
        bytes
    }

    fn from_bytes(bytes: &[u8; ENTRY_BYTES]) -> Self {
        let [key @ .., a, b, c, d] = bytes;
        Self {
            key: Key::from_bytes(key),
            load: u32::from_le_bytes([*a, *b, *c, *d]),
        }
    }
}

/// The condition for the values above `low` and up to `high`. It takes only those of their type.
pub fn between(field: &str, low: Option<&Bson>, high: &Bson) -> Document {
    match low {
        Some(low) => doc! { field: { "$gt": low, "$lte": high } },
        None => doc! { field: { "$lte": high } },
    }
}

/// The condition for values that cannot be compared with this one. Unlike `$type`, it has bounds in an index.
pub fn unlike(field: &str, value: &Bson) -> Document {
    let sides = ["$lte", "$gt"].map(|side| doc! { field: { "$not": { side: value } } });
    doc! { "$and": sides.to_vec() }
}

pub fn damage() -> Error {
    Error::failed("the table's roster of loaded documents is damaged, or from another source or a newer release")
}
