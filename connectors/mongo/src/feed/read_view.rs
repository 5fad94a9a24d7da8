//! Which collection a read sees, where, and at what time.
//!
//! A job looks once, and every cursor of every split then goes by that. So it cannot mix two collections of one name,
//! read from a member that lags behind the one that it began with, or read a write that may yet be rolled back.

use bson::{Binary, Document, Timestamp};
use mongodb::{ClientSession, ClusterTime};
use serde::{Deserialize, Serialize};

/// The collection, the member and the time that all reads of a job share.
#[derive(Clone, Serialize, Deserialize)]
pub struct ReadView {
    pub kind: Kind,
    /// A collection's UUID. One that is dropped and made again has another.
    pub identity: Option<Binary>,
    pub is_sharded: bool,
    /// Whether a `find` may be told to sort on disk.
    pub can_spill: bool,
    /// The time that later reads must see. `None` on a server that has no replicas.
    pub clock: Option<Clock>,
    /// The replica set member that is asked as long as it answers, if the job may choose one.
    pub(super) member: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Plain,
    /// Its documents lie in the order of their ids, with no index beside them.
    Clustered,
    Capped,
    View,
    TimeSeries,
    /// The user may not list the collection.
    Unknown,
}

/// A time that a majority has reached.
#[derive(Clone, Serialize, Deserialize)]
pub struct Clock {
    pub(super) operation: Timestamp,
    /// The cluster time. Without it, a member that lags takes the operation time for a mistake.
    pub(super) cluster: ClusterTime,
}

impl ReadView {
    /// Whether no two documents share an `_id`. MongoDB ensures that only within one shard of a real collection.
    pub fn has_unique_ids(&self) -> bool {
        self.identity.is_some() && !self.is_sharded
    }

    /// Moves the clock to a session's. Call it with each session that has read something which later reads must see.
    pub(super) fn advance(&mut self, session: &ClientSession) {
        // Sessions that run side by side end in any order.
        if let (Some(own), Some(other)) = (&mut self.clock, Clock::of(session))
            && other.operation >= own.operation
        {
            *own = other;
        }
    }
}

impl Clock {
    pub fn time(&self) -> Timestamp {
        self.operation
    }

    pub(super) fn of(session: &ClientSession) -> Option<Self> {
        Some(Self {
            operation: session.operation_time()?,
            cluster: session.cluster_time()?.clone(),
        })
    }

    pub(super) fn of_reply(reply: &Document) -> Option<Self> {
        let cluster = bson::deserialize_from_bson(reply.get("$clusterTime")?.clone()).ok()?;
        Some(Self {
            operation: reply.get_timestamp("operationTime").ok()?,
            cluster,
        })
    }
}
