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
    /// The collection's UUID.
    collection: Option<Binary>,
}

impl Origin {
    pub async fn of(collection: &Collection, selection: &str) -> Self {
        Self {
            selection: checksum(selection),
            hosts: collection.login.hosts().iter().map(|host| checksum(host)).collect(),
            collection: collection.identity().await.ok().flatten(),
        }
    }

    /// A collection may be restored, and a server may move. Both at once is another source.
    pub fn difference(&self, other: &Self) -> Option<&'static str> {
        let is_same_server = self.hosts.iter().any(|host| other.hosts.contains(host));
        let is_same_collection = self.collection.is_some() && self.collection == other.collection;
        match (self.selection == other.selection, is_same_server || is_same_collection) {
            (true, true) => None,
            (false, _) => Some("filter or pipeline"),
            (_, false) => Some("server's collection"),
        }
    }
}

fn checksum(text: &str) -> i64 {
    let mut crc = flate2::Crc::new();
    crc.update(text.as_bytes());
    crc.sum().into()
}
