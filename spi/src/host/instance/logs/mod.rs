//! Replays an image's events and spans on the host's subscriber.

mod budget;
mod sink;
mod sites;

pub(crate) use budget::SpanBudget;
pub(crate) use sink::{LogSink, Logs};
pub(crate) use sites::max_level;
