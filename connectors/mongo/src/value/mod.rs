//! Single values: reading them from documents, and their spellings as numbers, instants and text.

mod decimal;
mod element;
pub mod text;
pub mod time;

pub use decimal::Decimal;
pub use element::{Fault, Literal, Value, elements, items};
