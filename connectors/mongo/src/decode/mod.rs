//! From BSON documents to Arrow batches. The column's type decides each conversion.

mod arrays;
mod column;
mod conversion;
mod convert;
mod decoder;
mod family;
mod fields;
mod growth;
mod infer;
mod keys;
mod losses;
#[cfg(test)]
mod oracle;
mod route;
mod rules;
mod spec;
mod stored;
#[cfg(test)]
mod tests;
mod variant;

pub use conversion::Conversion;
pub use decoder::{Decoder, schema};
pub use infer::Inference;
pub use losses::Losses;
pub use rules::OnBadValue;
pub use spec::{ColumnOrigin, ColumnSpec};
