use unmoor_records::{Error, Intent, Loaded, Opened, Options, Sink, Source, Supervisor, Window, Writer};
use unmoor_spi::{Handle, Interface};

use super::fakes::{ROWS, World};
use crate::clients::{Client, ConnectorConfig};
use crate::coordinator::{self, Outcome};
use crate::executor::{Context, Reporter};
use crate::threads::Threads;
use crate::{Given, Job, Mode, Reported, RunOptions};

/// Every call of a job that commits, in their order.
const STEPS: [&str; 11] = [
    "scan", "begin", "plan", "prepare", "read", "write", "finish", "add_pass", "confirm", "stage", "commit",
];

/// The fake sink, with only the simple core.
struct SimpleSink(World);

impl Sink for SimpleSink {
    fn open(&self, options: &Options) -> Result<Handle<dyn Writer>, Error> {
        Sink::open(&self.0, options)
    }
}

/// The simple sink, which claims to keep marks.
struct ForgetfulSink(SimpleSink);

impl Sink for ForgetfulSink {
    fn open(&self, options: &Options) -> Result<Handle<dyn Writer>, Error> {
        self.0.open(options)
    }

    fn begin(&self, options: &Options, intent: Intent, supervisor: Handle<dyn Supervisor>) -> Result<Opened, Error> {
        let mut opened = self.0.begin(options, intent, supervisor)?;
        opened.loaded = Some(Loaded {
            window: Window::default(),
            shelf: None,
        });
        Ok(opened)
    }
}

fn client<I: Interface + ?Sized>(export: Handle<I>, config: &ConnectorConfig, reporter: &Reporter) -> Client<I> {
    Client {
        export,
        config: config.clone(),
        name: config.table.clone(),
        reporter: reporter.clone(),
    }
}

fn run_into(
    world: &World,
    sink: Handle<dyn Sink>,
    only_new: bool,
    options: &RunOptions,
) -> (Result<Outcome, Error>, Reported) {
    let text = format!("strict = true\n[source]\nconnector = 'a'\nonly_new = {only_new}\n[sink]\nconnector = 'b'");
    let job = Job::parse("job.toml", &text, &Given::new()).unwrap();
    let reporter = job.reporter(options);
    let source = client(Handle::<dyn Source>::new(world.clone()), &job.sources[0], &reporter);
    let sink = client(sink, &job.sink, &reporter);
    let outcome = coordinator::run(
        &Threads,
        &[source],
        &sink,
        &Context {
            job: &job,
            options,
            reporter: &reporter,
        },
    );
    (outcome, reporter.take())
}

fn run(world: &World, options: &RunOptions) -> Result<Outcome, Error> {
    run_into(world, Handle::new(world.clone()), true, options).0
}

fn threads(count: u32) -> RunOptions {
    RunOptions::default().threads(count)
}

/// Each call, where it first came.
fn first_calls(world: &World) -> Vec<&'static str> {
    let mut calls = world.state().calls.clone();
    let mut seen = std::collections::HashSet::new();
    calls.retain(|call| seen.insert(*call));
    calls
}

fn all_rows() -> Vec<u8> {
    (0..ROWS).collect()
}

#[test]
fn a_job_takes_its_steps_in_one_order_and_the_next_goes_on_from_its_mark() {
    for count in [1, 3] {
        let world = World::default();
        let outcome = run(&world, &threads(count)).unwrap();
        assert_eq!(
            (outcome.committed.rows, outcome.mark.unwrap().text),
            (6, "6".to_owned())
        );
        assert_eq!(first_calls(&world), STEPS);
        assert_eq!(run(&world, &threads(count)).unwrap().committed.rows, 0);
        assert_eq!(world.state().published, all_rows());
    }
}

#[test]
fn a_failure_at_any_step_has_its_connectors_name_and_publishes_nothing() {
    for (step, count) in STEPS.into_iter().flat_map(|step| [(step, 1), (step, 3)]) {
        let world = World::default();
        world.state().faults.push((step, Error::Invalid("no".to_owned())));
        let side = if ["scan", "plan", "read", "add_pass", "confirm"].contains(&step) {
            "source"
        } else {
            "sink"
        };
        assert_eq!(
            run(&world, &threads(count)).unwrap_err(),
            Error::Invalid(format!("{side}: no")),
            "{step}"
        );
        assert!(world.state().published.is_empty(), "{step}");
    }
}

#[test]
fn a_warning_at_any_step_before_the_commit_stops_a_strict_job() {
    for (&step, count) in STEPS[..STEPS.len() - 1].iter().flat_map(|step| [(step, 1), (step, 3)]) {
        let world = World::default();
        world.state().warning = Some(step);
        assert_eq!(
            run(&world, &threads(count)).unwrap_err(),
            Error::failed(format!("the job is strict, and: {step}"))
        );
        assert!(!first_calls(&world).contains(&"commit"), "{step}");
    }
}

#[test]
fn a_dry_run_a_rehearsal_and_a_cancelled_job_stop_where_they_should() {
    let world = World::default();
    assert_eq!(
        run(&world, &threads(3).mode(Mode::DryRun))
            .unwrap()
            .target
            .unwrap()
            .description,
        "keep"
    );
    assert_eq!(first_calls(&world), ["scan", "begin", "plan", "describe"]);

    let world = World::default();
    assert_eq!(run(&world, &threads(3).mode(Mode::NoCommit)).unwrap().committed.rows, 0);
    assert_eq!(first_calls(&world), STEPS[..STEPS.len() - 1]);

    let world = World::default();
    let options = threads(3);
    options.progress.cancel();
    assert_eq!(run(&world, &options).unwrap_err(), Error::failed("cancelled"));
    assert_eq!(first_calls(&world), ["scan", "begin"]);
}

#[test]
fn a_split_that_fails_is_tried_again_and_counts_once() {
    let world = World::default();
    world.state().faults.push(("finish", Error::failed("a blip")));
    let options = threads(2);
    let (outcome, reported) = run_into(&world, Handle::new(world.clone()), false, &options);
    assert_eq!(outcome.unwrap().committed.rows, 6);
    assert_eq!(world.state().published, all_rows());
    assert_eq!(
        [
            reported.counts["numbers"],
            reported.counts["retried_splits"],
            options.progress.rows()
        ],
        [6, 1, 6]
    );
}

#[test]
fn an_error_that_comes_twice_is_not_tried_a_third_time_and_one_stream_is_not_tried_again() {
    for (count, attempts) in [(2, 2..=4), (1, 1..=1)] {
        let world = World::default();
        world.state().faults = vec![("finish", Error::failed("for good")); 9];
        assert_eq!(
            run(&world, &threads(count)).unwrap_err(),
            Error::failed("sink: for good")
        );
        assert!(attempts.contains(&(9 - world.state().faults.len())));
    }
}

#[test]
fn a_simple_sink_gets_the_splits_in_order_and_no_source_that_needs_marks() {
    let world = World::default();
    let sink = || Handle::new(SimpleSink(world.clone()));
    assert_eq!(
        run_into(&world, sink(), false, &threads(3)).0.unwrap().committed.rows,
        6
    );
    assert_eq!(world.state().published, all_rows());
    assert!(
        run_into(&world, sink(), true, &threads(3))
            .0
            .unwrap_err()
            .to_string()
            .starts_with("sink: this sink keeps no marks")
    );
}

#[test]
fn a_writer_refuses_a_mark_that_it_would_forget() {
    let world = World::default();
    let sink = Handle::new(ForgetfulSink(SimpleSink(world.clone())));
    let error = run_into(&world, sink, true, &threads(1)).0.unwrap_err();
    assert!(error.to_string().contains("cannot store a mark"), "{error}");
    assert!(world.state().published.is_empty());
}
