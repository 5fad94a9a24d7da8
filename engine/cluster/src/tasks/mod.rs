//! What runs where the rows are: on an executor, or with no cluster in the client itself.

mod jobs;
mod reading;
mod staging;
mod work;

pub use jobs::Jobs;
pub use reading::read;
pub use staging::{for_sink, stage};
pub use work::{Connectors, Work, ended};
