//! Tells a job's own mark from that of another job which has come by the same name.

use bson::Binary;
use serde::{Deserialize, Serialize};

use crate::feed::Collection;

/// What was read. It has only checksums of what may be secret.
#[derive(Clone, Serialize, Deserialize)]
pub struct Origin {
    /// Of the filter or the pipeline.
    selection: i64,
    hosts: Vec<i64>,
    /// As `database.collection`.
    name: String,
    /// The collection's UUID.
    collection: Option<Binary>,
}

impl Origin {
    pub async fn of(collection: &Collection, selection: &str) -> Self {
        Self {
            selection: checksum(selection),
            hosts: collection.login.hosts().iter().map(|host| checksum(host)).collect(),
            name: collection.namespace(),
            collection: collection.identity().await.ok().flatten(),
        }
    }

    /// A collection may be restored, and it or its server may get another name. Both at once is another source.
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

fn checksum(text: &str) -> i64 {
    let mut crc = flate2::Crc::new();
    crc.update(text.as_bytes());
    crc.sum().into()
}
