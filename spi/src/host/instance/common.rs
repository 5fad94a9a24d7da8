//! What the images of one loader have in common.

use std::sync::Arc;

use super::Connectors;
use super::hand_over::HandOver;
use super::symbols::LoaderSymbols;
use crate::LoaderId;
use crate::fork::Mutex;
use crate::host::base::counter::Counter;
use crate::host::base::gate::Gate;

pub(crate) struct Common {
    pub id: LoaderId,
    pub counter: Arc<Counter>,
    pub gate: Arc<Gate>,
    /// The parents' connectors, and then those of each parent's ancestors.
    pub ancestors: Vec<Arc<Connectors>>,
    /// The hooks of `lazy!` statics that have yet to run, the next one last. Each is a content's id and an index.
    pub scheduled_hooks: Mutex<Vec<(u64, usize)>>,
    pub symbols: LoaderSymbols,
    pub from_predecessor: HandOver,
    pub for_successor: HandOver,
}
