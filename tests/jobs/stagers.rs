//! Splits and the commit in two steps, as another engine would use them: each part in a loader of its own.

use unmoor_engine::{Config, Engine};
use unmoor_job::conformance::{check_sink, check_source};
use unmoor_records::{
    Commit, Division, Entry, Error, Intake, Intent, Load, Options, Reader, Receipt, Request, Rows, Scan, Setting, Sink,
    Source, Stager, Staging, Supervisor, Ticket, Transaction, Unsupervised,
};
use unmoor_spi::Handle;
use unmoor_tests::build::output;

use crate::splits::{COUNT, export, padded};
use crate::*;

struct Cluster {
    workspace: Workspace,
    engine: Engine,
    source: Options,
    sink: Options,
}

fn supervisor() -> Handle<dyn Supervisor> {
    Handle::new(Unsupervised)
}

fn count_rows(mut reader: Handle<dyn Reader>) -> usize {
    std::iter::from_fn(|| reader.read().unwrap().unwrap())
        .map(|batch| batch.0.num_rows())
        .sum()
}

impl Cluster {
    fn new(sink: &[(&str, &str)]) -> Self {
        let workspace = Workspace::new();
        workspace.write("in.json", export((0..COUNT).map(padded)));
        let entry = |&(key, text): &(&str, &str)| Entry {
            key: key.into(),
            line: 1,
            value: Setting::Text(text.into()),
        };
        let [source, sink] = [&[("path", "in.json")], &[sink, &[("path", "out")]].concat()[..]]
            .map(|entries| Options::new(workspace.path("job.toml"), "table", entries.iter().map(entry).collect()));
        Self {
            workspace,
            engine: Engine::new(Config::default().search_in(output())),
            source,
            sink,
        }
    }

    fn load<I: unmoor_spi::Interface + ?Sized>(&self, connector: &str) -> Handle<I> {
        self.engine
            .acquire(&unique("task"), [connector])
            .unwrap()
            .get()
            .unwrap()
    }

    fn divide(&self, source: &Handle<dyn Source>) -> Division {
        let scan = source.scan(&self.source, supervisor()).unwrap().unwrap().unwrap();
        let plan = scan
            .plan(Request {
                splits: 2,
                ..Request::whole(None)
            })
            .unwrap();
        let Rows::Divided(division) = plan.rows else {
            panic!("it is not divided")
        };
        division
    }

    fn begin(&self, division: &Division) -> (Handle<dyn Staging>, Ticket) {
        let opened = self
            .load::<dyn Sink>("hadoop")
            .begin(&self.sink, Intent::default(), supervisor())
            .unwrap()
            .unwrap();
        let load = Load {
            columns: division.columns.clone(),
            mark: None,
            tasks: 2,
            at_once: 2,
        };
        let Ok(Intake::Tasks(ticket, staging)) = opened.transaction.prepare(load) else {
            panic!("it takes no tasks")
        };
        (staging, ticket)
    }

    fn open(
        &self,
        source: &Handle<dyn Source>,
        division: &Division,
        number: usize,
    ) -> Result<Handle<dyn Reader>, Error> {
        source.open_split(
            &self.source,
            division.columns.clone(),
            division.splits[number].clone(),
            supervisor(),
        )?
    }

    fn stage(&self, division: &Division, ticket: &Ticket, number: usize) -> Result<Receipt, Error> {
        let mut reader = self.open(&self.load("mongo"), division, number)?;
        let sink = self.load::<dyn Sink>("hadoop");
        let mut stager = sink.open_stager(
            &self.sink,
            division.columns.clone(),
            ticket.clone(),
            number as u32,
            supervisor(),
        )??;
        while let Some(batch) = reader.read()?? {
            stager.write(batch)?;
        }
        stager.finish()
    }
}

#[test]
fn only_what_a_receipt_names_is_published_and_only_once() {
    for sink in [&[][..], &[("partition_by", "k")]] {
        let cluster = Cluster::new(sink);
        let out = cluster.workspace.path("out");
        let division = cluster.divide(&cluster.load("mongo"));
        let stage = |ticket: &Ticket, numbers: [usize; 2]| {
            numbers
                .map(|number| cluster.stage(&division, ticket, number).unwrap())
                .to_vec()
        };

        let (staging, ticket) = cluster.begin(&division);
        let twice = stage(&ticket, [1, 1]);
        assert_contains(staging.stage(twice.clone()).unwrap_err(), &["task 1 has two receipts"]);
        // A task that comes after its job has ended leaves nothing either.
        assert!(cluster.stage(&division, &ticket, 0).is_err() && !out.exists());

        for (receipt, problem) in [
            (twice[0].clone(), "not for this job"),
            (Receipt(b"[99,{}]".into()), "damaged"),
        ] {
            assert_contains(cluster.begin(&division).0.stage(vec![receipt]).unwrap_err(), &[problem]);
        }
        let (staging, ticket) = cluster.begin(&division);
        let half = vec![cluster.stage(&division, &ticket, 0).unwrap()];
        assert_contains(staging.stage(half).unwrap_err(), &["2 tasks, and 1 receipts"]);

        let (staging, ticket) = cluster.begin(&division);
        stage(&ticket, [0, 1]);
        let commit = staging.stage(stage(&ticket, [1, 0])).unwrap();
        assert!(data_files(&out).is_empty());
        assert_eq!(commit.commit().unwrap().rows, COUNT as u64);
        assert!(numbers(&out).into_iter().eq(0..COUNT) && !out.join(".unmoor").exists());
    }
}

#[test]
fn a_staged_file_that_is_cut_short_or_gone_fails_the_commit() {
    for (sink, is_deleted) in [
        (&[][..], true),
        (&[], false),
        (&[("sort_by", "k")], true),
        (&[("sort_by", "k")], false),
    ] {
        let cluster = Cluster::new(sink);
        let out = cluster.workspace.path("out");
        let division = cluster.divide(&cluster.load("mongo"));
        let (staging, ticket) = cluster.begin(&division);
        let receipts = [0, 1].map(|number| cluster.stage(&division, &ticket, number).unwrap());
        let staged = &data_files(&out.join(".unmoor"))[1];
        if is_deleted {
            fs::remove_file(staged)
        } else {
            fs::write(staged, &fs::read(staged).unwrap()[..10])
        }
        .unwrap();
        assert!(staging.stage(receipts.into()).and_then(Commit::commit).is_err());
        assert!(!out.exists());
    }
}

#[test]
fn an_export_is_parsed_once_and_a_split_of_a_changed_file_is_refused() {
    if run(Command::new("stat")
        .args(["-f", "--format=%T"])
        .arg(std::env::temp_dir()))
    .trim()
        == "tmpfs"
    {
        return or_skip(Err::<(), _>(std::io::Error::other("nothing is spooled to a tmpfs"))).unwrap_or_default();
    }
    let cluster = Cluster::new(&[]);
    let source = cluster.load::<dyn Source>("mongo");
    let whole = source.open(&cluster.source, None).unwrap().unwrap();
    let division = cluster.divide(&source);
    cluster.workspace.write("in.json", "not JSON");
    assert_eq!(count_rows(whole), COUNT as usize);
    assert_eq!(
        [0, 1]
            .map(|number| count_rows(cluster.open(&source, &division, number).unwrap()))
            .iter()
            .sum::<usize>(),
        COUNT as usize
    );
    assert_contains(
        cluster.open(&source, &division, 1).unwrap_err(),
        &["in.json: it has changed"],
    );
}

#[test]
fn the_simple_core_of_both_connectors_moves_the_rows_too() {
    let cluster = Cluster::new(&[("partition_by", "k")]);
    let mut writer = cluster.load::<dyn Sink>("hadoop").open(&cluster.sink).unwrap().unwrap();
    let mut reader = cluster
        .load::<dyn Source>("mongo")
        .open(&cluster.source, None)
        .unwrap()
        .unwrap();
    writer.begin(reader.columns().unwrap()).unwrap().unwrap();
    let out = cluster.workspace.path("out");
    assert!(!out.exists());
    while let Some(batch) = reader.read().unwrap().unwrap() {
        writer.write(batch).unwrap().unwrap();
    }
    while !writer.stage().unwrap().unwrap() {}
    assert_eq!(writer.commit().unwrap(), Ok(COUNT as u64));
    assert!(numbers(&out).into_iter().eq(0..COUNT));
}

#[test]
fn our_own_connectors_pass_the_conformance_suite() {
    let cluster = Cluster::new(&[]);
    let path = |name| format!("path = '{}'\n", cluster.workspace.path(name).display());
    assert_eq!(
        check_source(cluster.load("mongo"), &path("in.json")),
        Ok(COUNT as usize)
    );

    let mut reader = cluster
        .load::<dyn Source>("mongo")
        .open(&cluster.source, None)
        .unwrap()
        .unwrap();
    let sample = reader.read().unwrap().unwrap().unwrap().0.slice(0, 20);
    for (name, options) in [("plain", ""), ("sorted", "partition_by = ['k']\nsort_by = ['n']")] {
        let count_rows = || numbers(&cluster.workspace.path(name)).len() as u64;
        assert_eq!(
            check_sink(cluster.load("hadoop"), &(path(name) + options), &sample, count_rows),
            Ok(())
        );
    }

    let Some(uri) = server(MONGO) else { return };
    let options = crate::mongo::collection(&uri, numbered(0..50, 3)) + "incremental_field = 'n'\nparallelism = 1";
    assert_eq!(check_source(cluster.load("mongo"), &options), Ok(50));
}
