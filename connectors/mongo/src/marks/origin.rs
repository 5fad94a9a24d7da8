//! Tells a job's own mark from that of another job which has come by the same name.

use bson::Binary;
use serde::{Deserialize, Serialize};

use crate::feed::{Collection, ReadView};

/// What was read. It has only checksums of what may be secret.
#[derive(Clone, Serialize, Deserialize)]
pub struct SourceIdentity {
    /// The checksum of the filter or the pipeline.
    selection: i64,
    hosts: Vec<i64>,
    /// The collection's name, as `database.collection`.
    name: String,
    /// The collection's UUID.
    collection: Option<Binary>,
}

impl SourceIdentity {
    pub fn of(collection: &Collection, read_view: &ReadView, selection: &str) -> Self {
        Self {
            selection: checksum(selection),
            hosts: collection.login.hosts().iter().map(|host| checksum(host)).collect(),
            name: collection.namespace(),
            collection: read_view.identity.clone(),
        }
    }

    /// Becomes `later`. If that shows no UUID, as a view does not, the last one that was seen stays.
    pub fn update(&mut self, later: &Self) {
        let collection = later.collection.clone().or(self.collection.take());
        *self = Self {
            collection,
            ..later.clone()
        };
    }

    /// Whether this is known to be another collection than `other`, whatever its name.
    pub fn has_another_identity(&self, other: &Self) -> bool {
        self.collection
            .as_ref()
            .zip(other.collection.as_ref())
            .is_some_and(|(own, other)| own != other)
    }

    /// Whether the two may have a document in common, whatever their filters.
    pub fn may_overlap(&self, other: &Self) -> bool {
        self.difference(&Self {
            selection: self.selection,
            ..other.clone()
        })
        .is_none()
    }

    /// What makes `other` another source, if anything does. A collection may be restored, and it or its server may get
    /// another name. Both at once is another source.
    pub fn difference(&self, other: &Self) -> Option<&'static str> {
        let is_same_server = self.hosts.iter().any(|host| other.hosts.contains(host));
        let is_same_collection = self.collection.is_some() && self.collection == other.collection;
        match (self.selection == other.selection, is_same_collection) {
            (false, _) => Some("filter or pipeline"),
            (_, false) if !is_same_server => Some("server's collection"),
            (_, false) if self.name != other.name => Some("collection"),
            _ => None,
        }
    }
}

pub fn checksum(text: &str) -> i64 {
    let mut crc = flate2::Crc::new();
    crc.update(text.as_bytes());
    crc.sum().into()
}
