//! What a loader's connectors leave for the versions that replace them.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::fork::Mutex;

/// Lies between a loader and its successor.
#[derive(Clone, Default)]
pub(crate) struct HandOver(Arc<Mutex<Slot>>);

#[derive(Default)]
struct Slot {
    /// By the connector's name.
    states: BTreeMap<String, Vec<u8>>,
    /// Where a state goes that comes after its reader has been replaced too.
    onward: Option<HandOver>,
}

impl HandOver {
    pub fn leave(&self, connector: &str, state: &[u8]) {
        let mut latest = self.clone();
        while let Some(onward) = latest.onward() {
            latest = onward;
        }
        latest.0.locked().states.insert(connector.to_owned(), state.to_vec());
    }

    pub fn read(&self, connector: &str) -> Option<Vec<u8>> {
        self.0.locked().states.get(connector).cloned()
    }

    pub fn forward_to(&self, onward: &Self) {
        self.0.locked().onward = Some(onward.clone());
    }

    fn onward(&self) -> Option<Self> {
        self.0.locked().onward.clone()
    }
}
