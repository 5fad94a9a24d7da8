//! Unmoor's nodes in a DataFusion plan, and how Ballista carries them.

mod codec;
mod engine;
mod node;
mod stoppable;

pub use codec::Codec;
pub use engine::Stages;
pub use node::{Label, Node, Role};
pub use stoppable::stoppable;
