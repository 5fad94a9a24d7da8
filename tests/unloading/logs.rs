//! A connector's output on the host's subscriber.

use std::fs::{self, File};
use std::sync::atomic::{AtomicUsize, Ordering};

use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::Interest;
use tracing::{Metadata, Subscriber};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, Registry, fmt, reload};
use unmoor_fixtures::open_latch;
use unmoor_tests::build::{fixture, variant};
use unmoor_tests::process::scratch;
use unmoor_tests::{assert_contains, eventually, in_both_modes, in_both_placements};

use crate::*;

static CALL_SITES: AtomicUsize = AtomicUsize::new(0);

struct CountCallSites;

impl<S: Subscriber> Layer<S> for CountCallSites {
    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        CALL_SITES.fetch_add(1, Ordering::SeqCst);
        Interest::always()
    }
}

in_both_placements! {
    fn events_arrive_with_level_target_fields_and_the_jobs_span() {
        let path = scratch().join("output");
        let printer = fmt::layer().without_time().with_ansi(false).with_span_events(FmtSpan::CLOSE).with_writer(File::create(&path).unwrap());
        tracing_subscriber::registry().with(printer).with(LevelFilter::INFO).init();
        let engine = engine();
        let lease = engine.acquire("nightly", ["logs"]).unwrap();
        probe(&lease, "");
        assert_unloaded(&engine.release(lease));
        let expected = [
            r#" WARN job{job="nightly"}:query{table="orders" rows=3}: shop::db: slow query attempt=2 ratio=0.5 is_last=false name="a literal""#,
            r#" INFO job{job="nightly"}: legacy: from a thread"#,
            r#" INFO job{job="nightly"}:query{table="orders" rows=3}: logs: close"#,
            r#" INFO job{job="nightly"}:never_closed: logs: close"#,
            r#"ERROR job{job="nightly"}: unmoor_spi::host::logs: close"#,
        ];
        assert_eq!(fs::read_to_string(path).unwrap().lines().collect::<Vec<_>>(), expected);
    }

    fn a_subscriber_that_panics_stops_neither_a_call_nor_a_release() {
        tracing_subscriber::fmt().with_writer(|| -> File { panic!("the pipe is closed") }).init();
        assert_unloaded(&cycle(&engine(), "logs", ""));
        let report = cycle(&engine(), "bad-hooks", "fail");
        assert_unloaded(&report);
        assert_eq!(report.hooks.len(), 3);
    }

    fn a_disabled_level_is_not_formatted_and_loads_add_no_call_sites() {
        let (filter, level) = reload::Layer::new(LevelFilter::INFO);
        tracing_subscriber::registry().with(CountCallSites).with(filter).init();
        let engine = engine();
        let lease = engine.acquire("job", ["logs"]).unwrap();
        assert_eq!(probe(&lease, ""), "0");
        level.reload(LevelFilter::TRACE).unwrap();
        assert_eq!(probe(&lease, ""), "1");
        engine.release(lease);

        let known = CALL_SITES.load(Ordering::SeqCst);
        (0..20).for_each(|_| assert_eq!(cycle(&engine, "logs", "").outcome, Outcome::Unloaded));
        assert_eq!(CALL_SITES.load(Ordering::SeqCst), known);
        // This visits every call site, and would crash on one that is in an image.
        level.reload(LevelFilter::WARN).unwrap();
    }
}

in_both_modes! {
    fn the_hosts_own_events_keep_the_targets_that_filters_name() {
        let path = scratch().join("output");
        tracing_subscriber::fmt().without_time().with_ansi(false).with_level(false).with_writer(File::create(&path).unwrap()).init();
        let engine = hasty(|config| config.settings.hook_timeout = Duration::from_secs(3));
        engine.on_release(|report| assert_eq!(report.outcome, Outcome::Unloaded));
        assert_pinned(&cycle(&engine, "bad-hooks", "hang"), RootKind::Hook, &[]);
        open_latch();
        let targets = || -> Vec<_> {
            let text = fs::read_to_string(&path).unwrap();
            text.lines().filter_map(|line| Some(line.strip_prefix("unmoor_spi::")?.split_once(": ")?.0.to_owned())).collect()
        };
        eventually(|| targets().len() == 4);
        assert_eq!(targets(), ["host::hooks", "host::release", "host", "host::pinned"]);
    }

    fn a_record_from_a_thread_locals_drop_arrives() {
        let path = scratch().join("output");
        tracing_subscriber::fmt().without_time().with_ansi(false).with_writer(File::create(&path).unwrap()).init();
        let engine = engine();
        let lease = trouble(&engine, "nightly", "farewell");
        std::thread::scope(|scope| scope.spawn(|| probe(&lease, "farewell here")).join().unwrap());
        let expected = ["hello", "farewell"].map(|word| format!(" INFO job{{job=\"nightly\"}}: unmoor_troubles: {word}\n"));
        assert_eq!(fs::read_to_string(path).unwrap(), expected.concat().repeat(2));
    }
}

in_both_modes! {
    fn a_guest_cannot_fill_the_subscriber_with_spans() {
        static RECORDS: AtomicUsize = AtomicUsize::new(0);
        static DEEPEST: AtomicUsize = AtomicUsize::new(0);
        struct Measure;
        impl Layer<Registry> for Measure {
            fn on_new_span(&self, _: &Attributes<'_>, id: &Id, context: Context<'_, Registry>) {
                DEEPEST.fetch_max(context.span_scope(id).unwrap().take(1000).count(), Ordering::SeqCst);
            }

            fn on_record(&self, _: &Id, _: &Record<'_>, _: Context<'_, Registry>) {
                RECORDS.fetch_add(1, Ordering::SeqCst);
            }
        }
        tracing_subscriber::registry().with(Measure).init();
        let engine = engine().isolated(Default::default());
        let lease = engine.acquire("job", ["logs"]).unwrap();
        probe(&lease, "flood");
        assert_unloaded(&engine.release(lease));
        // Of a mebibyte each, and one small one after them. The job's span is the outermost.
        assert_eq!((RECORDS.load(Ordering::SeqCst), DEEPEST.load(Ordering::SeqCst)), (3 + 1, 100 + 1));
    }
}

#[test]
fn a_second_logger_fails_with_advice_that_works() {
    let folder = tempfile::tempdir().unwrap();
    let own = variant("loggers", folder.path(), &["--cfg=own_logs"]);
    for how in ["log", "log error", "tracing", "tracing error"] {
        let job = |library: &Path| {
            bare_host()
                .arg(library)
                .args(["a", "b"])
                .env("UNMOOR_FIXTURE_FAULT", how)
                .output()
                .unwrap()
        };
        assert_contains(
            String::from_utf8_lossy(&job(&fixture("loggers")).stderr),
            &["add `logs = own` to `connector!`"],
        );
        let printed = String::from_utf8(job(&own).stdout).unwrap();
        assert_eq!(
            (printed.matches("unloaded").count(), printed.contains("logged b")),
            (2, how.starts_with("log")),
            "{printed}"
        );
    }
}
