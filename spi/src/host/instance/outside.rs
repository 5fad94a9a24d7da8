//! The services that a connector in a process of its own gets from the real host: its logs, and its hand-overs.

#![cfg_attr(not(unmoor_isolates), allow(dead_code, reason = "only Linux has guests"))]

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, Ordering};

use super::LogSink;
use super::hand_over::HandOver;
use super::logs::{self, Logs, SpanBudget};
use crate::abi::{LogSite, LogValue, Place};
use crate::fork::Mutex;
use crate::panic::note;
use crate::{Handle, Value, interface};

/// A call site is kept for ever. No real connector comes near these.
const MAX_SITE_BYTES: usize = 4096;
const MAX_FIELDS: usize = 64;
const MAX_HANDED_OVER: usize = 1 << 30;

static HOST: OnceLock<Handle<dyn HostServices>> = OnceLock::new();

/// The host's, as of its latest request.
pub(crate) static MAX_LEVEL: AtomicU8 = AtomicU8::new(0);

#[interface(name = "unmoor.Host")]
pub(crate) trait HostServices {
    fn is_enabled(&self, site: Site) -> bool;
    fn event(&self, site: Site, parent: u64, fields: Vec<Field>);
    fn open_span(&self, site: Site, parent: u64, fields: Vec<Field>, id: u64);
    fn record(&self, id: u64, fields: Vec<Field>);
    fn close_span(&self, id: u64);
    fn hand_over(&self, connector: &str, state: &[u8]);
    fn handed_over(&self, connector: &str) -> Option<Vec<u8>>;
}

#[derive(Value)]
pub(crate) struct Site {
    level: u8,
    is_span: bool,
    name: String,
    target: String,
    module: String,
    file: String,
    line: u32,
    fields: Vec<String>,
}

/// What a [`LogValue`] crosses as.
#[derive(Value)]
pub(crate) enum Field {
    Absent,
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Text(String),
    Formatted(String),
}

/// The host's end.
pub(crate) struct Serving {
    pub logs: LogSink,
    pub spans: Mutex<SpanBudget>,
    pub from_predecessor: HandOver,
    pub for_successor: HandOver,
    /// Those of the connectors in the process.
    pub names: Vec<String>,
}

/// The guest's end, for the logs of the image with this number.
pub(super) struct Forwarded(pub &'static Handle<dyn HostServices>, pub u64);

/// Makes this process a guest of `host`.
pub(crate) fn connect(host: Handle<dyn HostServices>) {
    HOST.get_or_init(|| host);
}

/// `None` in the real host.
pub(super) fn host() -> Option<&'static Handle<dyn HostServices>> {
    HOST.get()
}

/// The most verbose level that the real host wants.
pub(super) fn max_level() -> u8 {
    match host() {
        Some(_) => MAX_LEVEL.load(Ordering::Relaxed),
        None => logs::max_level(),
    }
}

impl Forwarded {
    /// Each image counts its spans from one, and the host has them all in one table.
    fn span(&self, id: u64) -> u64 {
        if id == 0 { 0 } else { id ^ (self.1 << 48) }
    }
}

/// A host that is gone wants no logs.
impl Logs for Forwarded {
    fn is_enabled(&self, site: &LogSite<'_>) -> bool {
        self.0.is_enabled(site.into()) == Ok(true)
    }

    fn event(&self, site: &LogSite<'_>, parent: u64, values: &[LogValue]) {
        _ = self.0.event(site.into(), self.span(parent), fields(values));
    }

    fn open_span(&self, site: &LogSite<'_>, parent: u64, values: &[LogValue], id: u64) {
        _ = self
            .0
            .open_span(site.into(), self.span(parent), fields(values), self.span(id));
    }

    fn record(&self, id: u64, values: &[LogValue]) {
        _ = self.0.record(self.span(id), fields(values));
    }

    fn close_span(&self, id: u64) {
        _ = self.0.close_span(self.span(id));
    }
}

impl HostServices for Serving {
    fn is_enabled(&self, site: Site) -> bool {
        site.checked().is_some_and(|site| self.logs.is_enabled(&site))
    }

    fn event(&self, site: Site, parent: u64, fields: Vec<Field>) {
        if let Some(site) = site.checked() {
            self.logs.event(&site, parent, &values(fields));
        }
    }

    fn open_span(&self, site: Site, parent: u64, fields: Vec<Field>, id: u64) {
        let Some(site) = site.checked() else { return };
        let name_bytes = site.fields.iter().map(|name| name.len()).max().unwrap_or(0);
        let is_allowed = self.spans.locked().open(id, parent, name_bytes, &sizes(&fields));
        if !is_allowed {
            return self.warn_of_spans();
        }
        self.logs.open_span(&site, parent, &values(fields), id);
    }

    fn record(&self, id: u64, fields: Vec<Field>) {
        let is_allowed = self.spans.locked().record(id, &sizes(&fields));
        if !is_allowed {
            return self.warn_of_spans();
        }
        self.logs.record(id, &values(fields));
    }

    fn close_span(&self, id: u64) {
        self.spans.locked().close(id);
        self.logs.close_span(id);
    }

    fn hand_over(&self, connector: &str, state: &[u8]) {
        if self.names.iter().any(|name| name == connector) && state.len() <= MAX_HANDED_OVER {
            self.for_successor.leave(connector, state);
        }
    }

    fn handed_over(&self, connector: &str) -> Option<Vec<u8>> {
        self.from_predecessor.read(connector)
    }
}

impl Serving {
    fn warn_of_spans(&self) {
        let is_first = self.spans.locked().note_refusal();
        if is_first {
            let names = self.names.join(", ");
            note!(
                WARN,
                "host::logs",
                "the spans of `{names}` are too large or too deep, so some spans or values are left out"
            );
        }
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.logs.close();
    }
}

impl Site {
    fn checked(&self) -> Option<LogSite<'_>> {
        let texts = [&self.name, &self.target, &self.module, &self.file];
        let bytes: usize = texts.into_iter().chain(&self.fields).map(String::len).sum();
        let is_sound = (1..=5).contains(&self.level) && bytes <= MAX_SITE_BYTES && self.fields.len() <= MAX_FIELDS;
        is_sound.then(|| LogSite {
            level: self.level,
            is_span: self.is_span,
            name: self.name.as_str().into(),
            target: self.target.as_str().into(),
            module: self.module.as_str().into(),
            place: Place {
                file: self.file.as_str().into(),
                line: self.line,
            },
            fields: self.fields.iter().map(|field| field.as_str().into()).collect(),
        })
    }
}

impl From<&LogSite<'_>> for Site {
    fn from(site: &LogSite<'_>) -> Self {
        Self {
            level: site.level,
            is_span: site.is_span,
            name: site.name.into(),
            target: site.target.into(),
            module: site.module.into(),
            file: site.place.file.into(),
            line: site.place.line,
            fields: site.fields.iter().map(|&field| field.into()).collect(),
        }
    }
}

/// About what a subscriber takes to keep each value that is there.
fn sizes(fields: &[Field]) -> Vec<usize> {
    const NUMBER: usize = 24;
    let size = |field: &Field| match field {
        Field::Absent => None,
        Field::Text(text) | Field::Formatted(text) => Some(NUMBER + text.len()),
        _ => Some(NUMBER),
    };
    fields.iter().filter_map(size).collect()
}

fn fields(values: &[LogValue]) -> Vec<Field> {
    let field = |value: &LogValue| match value {
        LogValue::Absent => Field::Absent,
        LogValue::Bool(value) => Field::Bool(*value),
        LogValue::Signed(value) => Field::Signed(*value),
        LogValue::Unsigned(value) => Field::Unsigned(*value),
        LogValue::Float(value) => Field::Float(*value),
        LogValue::Text(value) => Field::Text(value.to_string()),
        LogValue::Formatted(value) => Field::Formatted(value.to_string()),
    };
    values.iter().map(field).collect()
}

fn values(fields: Vec<Field>) -> Vec<LogValue> {
    let value = |field| match field {
        Field::Absent => LogValue::Absent,
        Field::Bool(value) => LogValue::Bool(value),
        Field::Signed(value) => LogValue::Signed(value),
        Field::Unsigned(value) => LogValue::Unsigned(value),
        Field::Float(value) => LogValue::Float(value),
        Field::Text(value) => LogValue::Text(value.into()),
        Field::Formatted(value) => LogValue::Formatted(value.into()),
    };
    fields.into_iter().map(value).collect()
}
