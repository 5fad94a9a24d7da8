//! A loader's life: its load, its hooks, its release, and its time as a pinned one.

mod ending;
mod hooks;
mod isolated;
mod load;
pub(super) mod pinned;
mod record;
mod release;
mod report_slot;
mod resources;
mod unload;

pub(super) use isolated::load_isolated;
pub(super) use load::{Request, load_here};
pub(super) use record::{HostState, LoaderRecord};
