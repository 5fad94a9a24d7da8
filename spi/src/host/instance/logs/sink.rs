//! The subscriber and the open spans of one image.

use std::collections::HashMap;
use std::thread;

use tracing::field::{self, ValueSet};
use tracing::subscriber::NoSubscriber;
use tracing::{Dispatch, Event, Metadata, Span, Value, dispatcher};

use super::sites;
use crate::abi::{LogSite, LogValue};
use crate::fork::Mutex;
use crate::host::sys;
use crate::panic::contain;

/// What an image's subscriber asks of its host. Span 0 is none.
pub(crate) trait Logs {
    fn is_enabled(&self, site: &LogSite<'_>) -> bool;
    fn event(&self, site: &LogSite<'_>, parent: u64, values: &[LogValue]);
    fn open_span(&self, site: &LogSite<'_>, parent: u64, values: &[LogValue], id: u64);
    fn record(&self, id: u64, values: &[LogValue]);
    fn close_span(&self, id: u64);
}

/// Where one image's output goes.
pub(crate) struct LogSink {
    /// The subscriber at the load, which the image's own threads could not otherwise find.
    dispatch: Dispatch,
    /// The job's span; `None` for a shared loader.
    job: Mutex<Option<Span>>,
    spans: Mutex<HashMap<u64, Span>>,
}

impl LogSink {
    pub fn new(label: &str, is_shared: bool) -> Self {
        // At the highest level, so that it is there for any event that a filter lets through.
        let job = (!is_shared).then(|| tracing::error_span!(target: "unmoor_spi::host::logs", "job", job = label));
        Self {
            dispatch: dispatcher::get_default(Dispatch::clone),
            job: Mutex::new(job),
            spans: Mutex::default(),
        }
    }

    pub fn for_image(&self) -> Self {
        Self {
            dispatch: self.dispatch.clone(),
            job: Mutex::new(self.job.locked().clone()),
            spans: Mutex::default(),
        }
    }

    /// Closes the spans that the image left open, and lets go of the job's.
    pub fn close(&self) {
        let left = (std::mem::take(&mut *self.spans.locked()), self.job.locked().take());
        self.with_subscriber(|| drop(left));
    }

    fn with_subscriber<T: Default + Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let run = || {
            if self.dispatch.is::<NoSubscriber>() {
                work()
            } else {
                dispatcher::with_default(&self.dispatch, work)
            }
        };
        // A subscriber's panic must not unwind into the image.
        contain(|| {
            if sys::is_thread_ending() {
                // `tracing` and its subscribers need thread-locals, and this thread's are gone.
                thread::scope(|scope| scope.spawn(run).join().unwrap_or_default())
            } else {
                run()
            }
        })
        .unwrap_or_default()
    }

    fn parent(&self, span: u64) -> Span {
        let own = self.spans.locked().get(&span).cloned();
        own.or_else(|| self.job.locked().clone().filter(|job| !job.is_disabled()))
            .unwrap_or_else(Span::current)
    }
}

impl Logs for LogSink {
    fn is_enabled(&self, site: &LogSite<'_>) -> bool {
        self.with_subscriber(|| sites::enabled(site).is_some())
    }

    fn event(&self, site: &LogSite<'_>, parent: u64, values: &[LogValue]) {
        self.with_subscriber(|| {
            let parent = self.parent(parent);
            let metadata = sites::enabled(site)?;
            with_values(metadata, values, |values| {
                Event::child_of(parent.id(), metadata, values)
            });
            Some(())
        });
    }

    fn open_span(&self, site: &LogSite<'_>, parent: u64, values: &[LogValue], id: u64) {
        self.with_subscriber(|| {
            let parent = self.parent(parent);
            let metadata = sites::enabled(site)?;
            let span = with_values(metadata, values, |values| Span::child_of(parent.id(), metadata, values));
            self.spans.locked().insert(id, span)
        });
    }

    fn record(&self, id: u64, values: &[LogValue]) {
        self.with_subscriber(|| {
            let span = self.spans.locked().get(&id).cloned()?;
            with_values(span.metadata()?, values, |values| _ = span.record_all(values));
            Some(())
        });
    }

    fn close_span(&self, id: u64) {
        self.with_subscriber(|| {
            let _closed_after_the_lock = self.spans.locked().remove(&id);
        });
    }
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
    let boxes: Vec<_> = (0..fields.len())
        .map(|index| values.get(index).and_then(boxed))
        .collect();
    work(&fields.value_set_all(&boxes.iter().map(Option::as_deref).collect::<Vec<_>>()))
}
