//! Who takes part in a transfer.

use unmoor_records::{Options, Sink, Source};
use unmoor_spi::Handle;

use crate::blame::Blame;
use crate::notes::Notes;
use crate::watch::Watch;

pub struct Transfer<'a> {
    pub source: Reading<'a>,
    pub sink: Writing<'a>,
    pub watch: &'a Watch,
    pub notes: &'a Notes,
}

pub struct Reading<'a> {
    pub source: Handle<dyn Source>,
    pub options: Options,
    pub blame: Blame<'a>,
}

pub struct Writing<'a> {
    pub sink: Handle<dyn Sink>,
    pub options: Options,
    pub blame: Blame<'a>,
}

impl Transfer<'_> {
    pub(super) fn threads(&self) -> u32 {
        self.watch.threads.unwrap_or_else(|| Watch::default_threads(1))
    }
}
