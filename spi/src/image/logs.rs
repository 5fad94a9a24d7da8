//! Sends an image's `tracing` and `log` output to the host.
//!
//! Nothing is cached here, so the host may change its filter at any time. A disabled level costs
//! one call that reads one atomic.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::atomic::{AtomicU64, Ordering};

use abi_stable::std_types::RSlice;
use tracing_core::field::{Field, Visit};
use tracing_core::span::{Attributes, Current, Id, Record};
use tracing_core::{Dispatch, Event, Interest, Level, Metadata, Subscriber};

use crate::abi::{InstanceRef, LogSite, LogTable, LogValue, Place};
use crate::fork::Mutex;

/// Installs the forwarders, unless a constructor of the author's has installed its own.
pub(super) fn forward_to_host() {
    _ = tracing_core::dispatcher::set_global_default(Dispatch::new(Forwarder));
    if log::set_logger(&Forwarder).is_ok() {
        log::set_max_level(log::LevelFilter::Trace);
    }
}

struct Forwarder;

/// Open spans, each with its number of handles.
static SPANS: Mutex<BTreeMap<u64, (&'static Metadata<'static>, usize)>> = Mutex::new(BTreeMap::new());

thread_local! {
    static ENTERED: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) };
}

fn innermost() -> u64 {
    ENTERED
        .try_with(|entered| entered.borrow().last().copied())
        .ok()
        .flatten()
        .unwrap_or(0)
}

fn parent(explicit: Option<&Id>, is_contextual: bool) -> u64 {
    if is_contextual {
        innermost()
    } else {
        explicit.map_or(0, Id::into_u64)
    }
}

/// Every call below passes this instance back to this table, which is all that the table asks.
fn host() -> (&'static LogTable, InstanceRef) {
    let link = super::link::link().expect("forwarders are installed after the `HostLink`");
    (&link.services.logs, link.instance)
}

fn number(level: Level) -> u8 {
    match level {
        Level::ERROR => 1,
        Level::WARN => 2,
        Level::INFO => 3,
        Level::DEBUG => 4,
        Level::TRACE => 5,
    }
}

fn site<'a>(metadata: &Metadata<'a>) -> LogSite<'a> {
    LogSite {
        level: number(*metadata.level()),
        is_span: metadata.is_span(),
        name: metadata.name().into(),
        target: metadata.target().into(),
        module: metadata.module_path().unwrap_or_default().into(),
        place: Place {
            file: metadata.file().unwrap_or_default().into(),
            line: metadata.line().unwrap_or(0),
        },
        fields: metadata.fields().iter().map(|field| field.name().into()).collect(),
    }
}

impl Subscriber for Forwarder {
    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        Interest::sometimes()
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        let (logs, instance) = host();
        // SAFETY: see `host`.
        number(*metadata.level()) <= (logs.max_level)() && unsafe { (logs.enabled)(instance, &site(metadata)) }
    }

    fn event(&self, event: &Event<'_>) {
        let (logs, instance) = host();
        let values = Values::of(event.metadata(), |values| event.record(values));
        let parent = parent(event.parent(), event.is_contextual());
        // SAFETY: see `host`.
        unsafe { (logs.event)(instance, &site(event.metadata()), parent, values.as_slice()) }
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let (logs, instance) = host();
        let id = NEXT.fetch_add(1, Ordering::Relaxed);
        let values = Values::of(span.metadata(), |values| span.record(values));
        let parent = parent(span.parent(), span.is_contextual());
        // SAFETY: see `host`.
        unsafe { (logs.open_span)(instance, &site(span.metadata()), parent, values.as_slice(), id) };
        SPANS.locked().insert(id, (span.metadata(), 1));
        Id::from_u64(id)
    }

    fn record(&self, span: &Id, record: &Record<'_>) {
        let Some(&(metadata, _)) = SPANS.locked().get(&span.into_u64()) else {
            return;
        };
        let (logs, instance) = host();
        let values = Values::of(metadata, |values| record.record(values));
        // SAFETY: see `host`.
        unsafe { (logs.record)(instance, span.into_u64(), values.as_slice()) }
    }

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, span: &Id) {
        _ = ENTERED.try_with(|entered| entered.borrow_mut().push(span.into_u64()));
    }

    fn exit(&self, span: &Id) {
        _ = ENTERED.try_with(|entered| {
            let mut entered = entered.borrow_mut();
            entered
                .iter()
                .rposition(|&id| id == span.into_u64())
                .map(|at| entered.remove(at))
        });
    }

    fn current_span(&self) -> Current {
        let id = innermost();
        SPANS
            .locked()
            .get(&id)
            .map_or_else(Current::none, |&(metadata, _)| Current::new(Id::from_u64(id), metadata))
    }

    fn clone_span(&self, span: &Id) -> Id {
        SPANS
            .locked()
            .entry(span.into_u64())
            .and_modify(|(_, handles)| *handles += 1);
        span.clone()
    }

    fn try_close(&self, span: Id) -> bool {
        let id = span.into_u64();
        let last = |_: &u64, (_, handles): &mut (_, usize)| {
            *handles -= 1;
            *handles == 0
        };
        let closed = SPANS.locked().extract_if(id..=id, last).next().is_some();
        if closed {
            let (logs, instance) = host();
            // SAFETY: see `host`.
            unsafe { (logs.close_span)(instance, id) }
        }
        closed
    }
}

impl log::Log for Forwarder {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.level() as u8 <= (host().0.max_level)()
    }

    fn log(&self, record: &log::Record<'_>) {
        if !log::Log::enabled(self, record.metadata()) {
            return;
        }
        let (logs, instance) = host();
        let site = LogSite {
            level: record.level() as u8,
            is_span: false,
            name: "log event".into(),
            target: record.target().into(),
            module: record.module_path().unwrap_or_default().into(),
            place: Place {
                file: record.file().unwrap_or_default().into(),
                line: record.line().unwrap_or(0),
            },
            fields: vec!["message".into()].into(),
        };
        // SAFETY: see `host`.
        unsafe {
            if (logs.enabled)(instance, &site) {
                let message = [LogValue::Formatted(record.args().to_string().into())];
                (logs.event)(instance, &site, innermost(), message[..].into());
            }
        }
    }

    fn flush(&self) {}
}

struct Values(Vec<LogValue>);

impl Values {
    fn of(metadata: &Metadata<'_>, visit: impl FnOnce(&mut Self)) -> Self {
        let mut values = Self(vec![LogValue::Absent; metadata.fields().len()]);
        visit(&mut values);
        values
    }

    fn as_slice(&self) -> RSlice<'_, LogValue> {
        self.0[..].into()
    }
}

impl Visit for Values {
    fn record_bool(&mut self, field: &Field, value: bool) {
        self.0[field.index()] = LogValue::Bool(value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.0[field.index()] = LogValue::Signed(value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0[field.index()] = LogValue::Unsigned(value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.0[field.index()] = LogValue::Float(value);
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0[field.index()] = LogValue::Text(value.into());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.0[field.index()] = LogValue::Formatted(format!("{value:?}").into());
    }
}
