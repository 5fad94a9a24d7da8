//! Raw documents, from a server or from files.

mod access;
mod archive;
mod catalogue;
mod chunk;
mod cursors;
pub mod cuts;
mod delivery;
mod dump;
mod export;
mod file;
mod ids;
mod input;
mod looking;
mod read_view;
mod resuming;
mod section;
mod server;
mod spool;
mod trial;
mod unwanted;
mod uuids;

pub use archive::{Member, Selection, is_internal};
pub use chunk::Chunk;
pub use delivery::{Deliveries, Delivery, IdSum};
pub use ids::{Ids, needs_its_own_index};
pub use input::{Feed, Input, Next};
pub use read_view::{Kind, ReadView};
pub use resuming::keeps_id;
pub use section::{Format, Section, read_range};
pub use server::{Bounds, Collection, Part};
pub use spool::Spool;
pub use unwanted::Wanted;
