//! Arrow's values, whatever their database: conversions that change nothing, or fail.

mod checksum;
mod exact;
mod json;
mod types;

pub use checksum::Checksum;
pub use exact::convert;
pub use json::to_json;
pub use types::{any_within, type_name, usual_type};

use unmoor_records::Error;

/// Makes a problem with some values the error of their column.
pub fn in_column(name: &str) -> impl Fn(String) -> Error {
    move |problem| Error::Invalid(format!("column `{name}`: {problem}"))
}
