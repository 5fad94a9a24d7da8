//! What a loader's connectors leave for the versions that replace them.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::fork::Mutex;

/// Each connector's state, by its name.
type Slot = Arc<Mutex<BTreeMap<String, Vec<u8>>>>;

/// Lies between a loader and its successor.
#[derive(Clone, Default)]
pub(crate) struct HandOver {
    slot: Slot,
    /// What the newest of all these versions reads. A state may come after its own reader has been replaced too.
    newest: Arc<Mutex<Slot>>,
}

impl HandOver {
    /// The one after its reader.
    pub fn next(&self) -> Self {
        Self {
            slot: Slot::default(),
            newest: self.newest.clone(),
        }
    }

    /// Call it before a version that reads it starts.
    pub fn make_newest(&self) {
        *self.newest.locked() = self.slot.clone();
    }

    pub fn leave(&self, connector: &str, state: &[u8]) {
        let newest = self.newest.locked().clone();
        for slot in [&self.slot, &newest] {
            slot.locked().insert(connector.to_owned(), state.to_vec());
        }
    }

    pub fn read(&self, connector: &str) -> Option<Vec<u8>> {
        self.slot.locked().get(connector).cloned()
    }
}
