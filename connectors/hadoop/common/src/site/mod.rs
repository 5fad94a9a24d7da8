//! Hadoop's configuration, read as Hadoop's own `Configuration` reads it.
//!
//! The driver's reader knows no variables, includes or final values, and trims nothing. So the files
//! are read here, and the driver is given the result.

mod cluster;
mod job;
mod new_files;
mod properties;
mod security;
#[cfg(test)]
mod tests;
mod xml;

pub use cluster::Cluster;
pub use job::Site;
pub use new_files::NewFiles;
pub use security::{Protection, Security, login, login_failure};
