//! Groups rows by partition and orders them within each, in bounded memory.
//!
//! With every partition's rows together, one file is open at a time however many there are.

mod keys;
mod merge;
mod record;
mod sorter;

pub use keys::KeyType;
pub use merge::Merge;
pub use record::{Order, Run, failed, write};
pub use sorter::Sorter;
