//! What an embedder holds.

mod host;
mod lease;
mod released;

pub use host::{Host, Plan};
pub use lease::{Lease, Loader};
pub use released::Released;
