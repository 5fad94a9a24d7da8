//! What a trait may look like, and that each such call gives what a direct one would. `tests/unloading` has them across images.

#![allow(missing_docs)]

mod arguments;
mod crates;
mod engines;
mod extending;
mod futures;
mod remote;
mod results;
mod spellings;
mod values;
mod versions;
