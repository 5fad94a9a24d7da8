//! The job file's `[sink]` table.

pub mod claims;
pub mod constants;
pub mod location;
pub mod replace;
pub mod settings;
