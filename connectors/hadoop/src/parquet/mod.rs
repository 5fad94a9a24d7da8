//! Parquet that Hive 2 to 4 and Spark all read.
//!
//! Older Hive needs INT96 timestamps and fixed-length decimals, which `ArrowWriter` cannot write.
//! So rows are taken apart and encoded here, and the crate makes files of their pages.

mod bulk;
mod container;
mod encoding;
mod file;
mod found;
mod piece;
mod portable;
mod remote;
mod schema;
mod stored;
mod upload;

pub use bulk::Slice;
pub use container::{Closing, explain};
pub use file::{Outliers, ParquetFile};
pub use found::Found;
pub use remote::Remote;
pub use schema::{Format, Timestamps};
pub use stored::Stored;
pub use upload::Upload;
