//! What an embedder holds.

mod host;
mod lease;
mod released;
mod tied;

pub use host::{Host, Plan};
pub use lease::{Lease, Loader};
pub use released::Released;
pub use tied::Tied;
