//! Arrow, through its C data interface.

mod batch;
mod borrowed;
mod errors;
mod schema;
