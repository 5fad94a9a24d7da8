//! Notices that a collection which was made again has the ids of the one before.
//!
//! The roster has only ids and values, so it cannot tell a restored copy from another document under an old `_id`. All
//! loads from the earlier collection are *doubted*. That outlasts the night, since a new collection may be empty at first.

use super::key::Sighting;

/// Counts the documents that are taken for those of a doubted load, by an `_id` that may have been used again.
#[derive(Default)]
pub struct Reuse {
    doubted_load: u32,
    count: usize,
    example: Option<String>,
}

impl Reuse {
    /// Doubts the loads up to `doubted_load`.
    pub fn of(doubted_load: u32) -> Self {
        Self {
            doubted_load,
            ..Self::default()
        }
    }

    /// Notes that `sighting` is taken for a document that `load` has brought.
    pub fn see(&mut self, sighting: &Sighting, load: u32) {
        if load <= self.doubted_load && !sighting.has_made_id() {
            self.count += 1;
            self.example.get_or_insert_with(|| sighting.to_string());
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.example = self.example.take().or_else(|| other.example.clone());
    }

    /// What to ask the user, if anything.
    pub fn problem(&self) -> Option<String> {
        let example = self.example.as_ref()?;
        let count = self.count;
        Some(format!(
            "the collection was made again or copied to another server, and has documents with the `_id` of a loaded one \
             and no higher value: {count}, such as {example}. New documents would need `replace = \"table\"` \
             or a new `mark_name`, since this job takes them for copies of the loaded ones"
        ))
    }
}
