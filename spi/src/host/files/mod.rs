//! Connector files: their manifests, their validation, and the copies kept of them.

mod cache;
mod content;
mod kept;
mod manifest;
mod trusted;

pub(super) use cache::FileCache;
pub(super) use content::Content;
#[cfg(unmoor_isolates)]
pub(super) use content::Reading;
pub use content::Revision;
pub use kept::KeptFile;
pub use trusted::Trusted;
