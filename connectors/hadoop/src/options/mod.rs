//! The job file's `[sink]` table.

pub mod constants;
pub mod location;
pub mod replace;
pub mod settings;
