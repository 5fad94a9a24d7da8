//! Unmoor's nodes in a DataFusion plan, and how Ballista carries them.

mod codec;
mod engine;
mod node;

pub use codec::Codec;
pub use engine::Numbering;
pub use node::{Label, Node, Role};
