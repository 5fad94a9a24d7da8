//! Holds some documents on the server against the roster's entries for them.

use unmoor_records::Error;

use super::key::{Key, Sighting};
use super::reuse::Reuse;
use super::roster::{Entry, Page};
use super::selection::List;
use crate::feed::{Kind, ReadView};

/// The loads whose rows a job replaces, and whose documents it reads again.
#[derive(Clone, Copy)]
pub struct Redone {
    pub first: u32,
    /// The last load that is redone, or `None` if the job also brings what is new.
    pub last: Option<u32>,
}

impl Redone {
    /// No load is redone: the job only brings what is new.
    pub const NONE: Self = Self {
        first: u32::MAX,
        last: None,
    };

    pub fn is_open_ended(self) -> bool {
        self.last.is_none()
    }

    pub fn contains(self, load: u32) -> bool {
        self.overlaps((load, load))
    }

    pub fn overlaps(self, (first, last): (u32, u32)) -> bool {
        last >= self.first && self.last.is_none_or(|own| first <= own)
    }
}

pub struct Review<'a> {
    read_view: &'a ReadView,
    redone: Redone,
    are_strays: bool,
    /// The roster's entries in order, each with whether its document has been seen.
    entries: Vec<(Entry, bool)>,
    /// The documents of the redone loads.
    pub again: List,
    /// The documents that the table does not have.
    pub unloaded: List,
    /// The keys of the `unloaded` documents, each with whether no other document can have it.
    new_keys: Vec<(Key, bool)>,
    /// How many of the documents are in the table and stay there.
    pub kept: usize,
    pub reuse: Reuse,
}

impl<'a> Review<'a> {
    pub fn new(read_view: &'a ReadView, redone: Redone, page: Page) -> Self {
        let (entries, again, unloaded, new_keys) = Default::default();
        Self {
            read_view,
            redone,
            are_strays: page == Page::Strays,
            entries,
            again,
            unloaded,
            new_keys,
            kept: 0,
            reuse: Reuse::default(),
        }
    }

    /// Counts the ids that may have been used again since `doubted_load`.
    pub fn doubting(mut self, doubted_load: u32) -> Self {
        self.reuse = Reuse::of(doubted_load);
        self
    }

    /// Sets the entries to compare with, which must be in order. Call it before the first document.
    pub fn expect(&mut self, entries: Vec<Entry>) {
        self.entries = entries.into_iter().map(|entry| (entry, false)).collect();
    }

    pub fn see(&mut self, sighting: Sighting) -> Result<(), Error> {
        let key = if self.are_strays {
            sighting.stray_key()?
        } else {
            sighting.key()?
        };
        let is_unique = has_unique_id(self.read_view, &sighting);
        let first = self.entries.partition_point(|(entry, _)| entry.key < key);
        let count = self.entries[first..]
            .iter()
            .take_while(|(entry, _)| entry.key == key)
            .count();
        let equal = &mut self.entries[first..first + count];
        let are_all_redone = equal.iter().all(|(entry, _)| self.redone.contains(entry.load));
        match equal.iter_mut().find(|(_, is_seen)| !is_seen) {
            Some((entry, is_seen)) => {
                *is_seen = true;
                self.reuse.see(&sighting, entry.load);
                if self.redone.contains(entry.load) {
                    self.again.push(key, sighting)
                } else {
                    self.kept += 1
                }
            }
            // The cursor has met it twice.
            None if count > 0 && is_unique => {}
            None if count == 0 || (are_all_redone && self.redone.is_open_ended()) => {
                self.unloaded.push(key, sighting);
                self.new_keys.push((key, is_unique));
            }
            None => {
                return Err(Error::failed(format!(
                    "a new document has the same {sighting} and the same value as one that the table has, so no query tells \
                     them apart: load that one's partition again, with all later ones, or the table with `replace = \"table\"`"
                )));
            }
        }
        Ok(())
    }

    /// An entry of `load` for each document that the table does not have.
    pub fn new_entries(&mut self, load: u32) -> Vec<Entry> {
        self.new_keys.sort_unstable();
        self.new_keys.dedup_by(|later, earlier| later == earlier && later.1);
        self.new_keys.iter().map(|&(key, _)| Entry { key, load }).collect()
    }

    /// The entries of the redone loads whose documents were not seen.
    pub fn missing(&self) -> impl Iterator<Item = Entry> {
        let is_missing = |(entry, is_seen): &&(Entry, bool)| !is_seen && self.redone.contains(entry.load);
        self.entries.iter().filter(is_missing).map(|(entry, _)| *entry)
    }

    /// The entries whose documents were seen.
    pub fn found(&self) -> impl Iterator<Item = Entry> {
        self.entries
            .iter()
            .filter(|(_, is_seen)| *is_seen)
            .map(|(entry, _)| *entry)
    }
}

/// Whether no other document has this sighting's `_id`.
pub fn has_unique_id(read_view: &ReadView, sighting: &Sighting) -> bool {
    read_view.has_unique_ids() || (sighting.has_made_id() && read_view.kind == Kind::Unknown && !read_view.is_sharded)
}
