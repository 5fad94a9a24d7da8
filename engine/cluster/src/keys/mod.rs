//! Mutual TLS, on every port of a cluster. Whoever has its keys is a member, and nobody else gets an answer.

mod folder;
mod tls;

pub use folder::KeyFolder;
pub use tls::{Keys, PATIENCE};
