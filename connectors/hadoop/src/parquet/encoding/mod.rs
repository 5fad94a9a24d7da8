//! From a column's values to its pages, in version 1 of the format.
//!
//! The `parquet` crate's column writers want each string as an object with a count of references, and spend a third of
//! a job on those. So the pages are made here, from the values as they lie. The crate still writes the headers, the
//! indexes and the footer, and the tests hold these pages against its reader.

mod bounds;
mod chunk;
mod dictionary;
mod hybrid;
mod leaf;
#[cfg(test)]
mod tests;
mod values;

pub use leaf::Leaf;
