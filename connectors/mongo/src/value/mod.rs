//! Single values: reading them from documents, and their spellings as numbers, instants and text.

mod byte_order;
mod decimal;
mod element;
mod fingerprint;
pub mod text;
pub mod time;
mod walk;

pub use byte_order::ByteOrder;
pub use decimal::Decimal;
pub use element::{Fault, Literal, Value, faithful};
pub use fingerprint::fingerprint;
pub use walk::{Head, Plain, Walk, elements};
