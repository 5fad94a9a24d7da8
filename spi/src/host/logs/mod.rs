//! Replays an image's events and spans on the host's subscriber.

mod sites;

use std::collections::HashMap;

use abi_stable::std_types::RSlice;
use tracing::field::{self, ValueSet};
use tracing::level_filters::LevelFilter;
use tracing::subscriber::NoSubscriber;
use tracing::{Dispatch, Event, Metadata, Span, Value, dispatcher};

use super::party::Party;
use super::sync::{Lock, Mutex};
use crate::abi::{LogSite, LogTable, LogValue, PartyRef};
use crate::panic::contain;

pub(super) const LOGS: LogTable = LogTable { max_level, enabled, event, open_span, record, close_span };

/// Where one image's output goes.
pub(super) struct Journal {
    /// The subscriber at the load, which the image's own threads could not otherwise find.
    dispatch: Dispatch,
    /// The job's span; `None` for a shared loader.
    job: Mutex<Option<Span>>,
    spans: Mutex<HashMap<u64, Span>>,
}

impl Journal {
    pub fn new(label: &str, is_shared: bool) -> Self {
        // At the highest level, so that it is there for any event that a filter lets through.
        let job = (!is_shared).then(|| tracing::error_span!("job", job = label));
        Self { dispatch: dispatcher::get_default(Dispatch::clone), job: Mutex::new(job), spans: Mutex::default() }
    }

    pub fn for_image(&self) -> Self {
        Self { dispatch: self.dispatch.clone(), job: Mutex::new(self.job.locked().clone()), spans: Mutex::default() }
    }

    /// Closes the spans that the image left open, and lets go of the job's.
    pub fn close(&self) {
        let left = (std::mem::take(&mut *self.spans.locked()), self.job.locked().take());
        self.with_subscriber(|| drop(left));
    }

    fn with_subscriber<T: Default>(&self, work: impl FnOnce() -> T) -> T {
        // A subscriber's panic must not unwind into the image.
        contain(|| {
            if self.dispatch.is::<NoSubscriber>() { work() } else { dispatcher::with_default(&self.dispatch, work) }
        })
        .unwrap_or_default()
    }

    fn parent(&self, span: u64) -> Span {
        let own = self.spans.locked().get(&span).cloned();
        own.or_else(|| self.job.locked().clone().filter(|job| !job.is_disabled())).unwrap_or_else(Span::current)
    }
}

/// # Safety
///
/// `party` is the calling image's own.
unsafe fn with_journal<T: Default>(party: PartyRef, work: impl FnOnce(&Journal) -> T) -> T {
    // SAFETY: the calling image is mapped.
    unsafe { Party::behind(party) }
        .map_or_else(T::default, |party| party.journal.with_subscriber(|| work(&party.journal)))
}

fn with_values<T>(
    metadata: &'static Metadata<'static>,
    values: &[LogValue],
    work: impl FnOnce(&ValueSet<'_>) -> T,
) -> T {
    fn boxed(value: &LogValue) -> Option<Box<dyn Value + '_>> {
        Some(match value {
            LogValue::Absent => return None,
            LogValue::Bool(value) => Box::new(value),
            LogValue::Signed(value) => Box::new(value),
            LogValue::Unsigned(value) => Box::new(value),
            LogValue::Float(value) => Box::new(value),
            LogValue::Text(value) => Box::new(value.as_str()),
            LogValue::Formatted(value) => Box::new(field::display(value)),
        })
    }
    let fields = metadata.fields();
    let boxes: Vec<_> = (0..fields.len()).map(|index| values.get(index).and_then(boxed)).collect();
    work(&fields.value_set_all(&boxes.iter().map(Option::as_deref).collect::<Vec<_>>()))
}

extern "C" fn max_level() -> u8 {
    let current = LevelFilter::current();
    sites::LEVELS.iter().take_while(|&&level| level <= current).count() as u8
}

unsafe extern "C" fn enabled(party: PartyRef, site: &LogSite<'_>) -> bool {
    // SAFETY: an image passes its own party.
    unsafe { with_journal(party, |_| sites::enabled(site).is_some()) }
}

unsafe extern "C" fn event(party: PartyRef, site: &LogSite<'_>, parent: u64, values: RSlice<'_, LogValue>) {
    let emit = |journal: &Journal| {
        let parent = journal.parent(parent);
        sites::enabled(site)
            .map(|metadata| with_values(metadata, &values, |values| Event::child_of(parent.id(), metadata, values)))
    };
    // SAFETY: an image passes its own party.
    unsafe { with_journal(party, emit) };
}

unsafe extern "C" fn open_span(
    party: PartyRef,
    site: &LogSite<'_>,
    parent: u64,
    values: RSlice<'_, LogValue>,
    id: u64,
) {
    let open = |journal: &Journal| {
        let parent = journal.parent(parent);
        let metadata = sites::enabled(site)?;
        let span = with_values(metadata, &values, |values| Span::child_of(parent.id(), metadata, values));
        journal.spans.locked().insert(id, span)
    };
    // SAFETY: an image passes its own party.
    unsafe { with_journal(party, open) };
}

unsafe extern "C" fn record(party: PartyRef, id: u64, values: RSlice<'_, LogValue>) {
    let record = |journal: &Journal| {
        let span = journal.spans.locked().get(&id).cloned()?;
        with_values(span.metadata()?, &values, |values| _ = span.record_all(values));
        Some(())
    };
    // SAFETY: an image passes its own party.
    unsafe { with_journal(party, record) };
}

unsafe extern "C" fn close_span(party: PartyRef, id: u64) {
    let close = |journal: &Journal| {
        let _closed_after_the_lock = journal.spans.locked().remove(&id);
    };
    // SAFETY: an image passes its own party.
    unsafe { with_journal(party, close) }
}
