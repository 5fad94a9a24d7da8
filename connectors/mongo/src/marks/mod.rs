//! Reading only what is new: the documents between two [`Position`]s in a field that grows.

mod bounds;
mod origin;
mod position;
mod survey;

pub use bounds::{pack, unpack};
pub use survey::Incremental;
