//! How many documents may have bad values, and the file that lists those.

mod budget;
mod record;

pub use budget::{Budget, Spending};
pub use record::{Record, Run};
