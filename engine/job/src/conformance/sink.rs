//! The rules for a sink.

use unmoor_records::arrow_array::RecordBatch;
use unmoor_records::{
    Batch, Columns, Commit, Error, Intake, Intent, Load, Loaded, Mark, Needs, Opened, Shelf, Sink, Staging, Stream,
    Transaction,
};
use unmoor_spi::Handle;

use super::{client, require, with_unknown_option};
use crate::clients::SinkClient;
use crate::tasks::StageTask;

/// Each job brings the sample once in each of its tasks.
const TASKS: u32 = 2;

const SHELVED: &str = "conformance";

/// Runs jobs against `sink` that stop at each step, and one that commits. After each, it asks what readers see.
///
/// `options` is the TOML of a `[sink]` table, without its heading and its `connector`. They have to name a target that
/// is empty. `sample` has some rows that the sink takes. `count_rows` counts the target's rows as its readers would.
pub fn check_sink(
    sink: Handle<dyn Sink>,
    options: &str,
    sample: &RecordBatch,
    count_rows: impl Fn() -> u64,
) -> Result<(), Error> {
    let jobs = Jobs {
        sink: client(sink, "sink", options)?,
        sample,
    };
    require(
        sample.num_rows() > 0 && count_rows() == 0,
        "a conformance test has some rows, and an empty target",
    )?;
    let refusal = with_unknown_option(&jobs.sink).begin(Intent::default()).err();
    require(
        matches!(refusal, Some(Error::Invalid(_))),
        "an unknown option is an `Error::Invalid`",
    )?;

    let mut dry_run = jobs.sink.begin(Intent {
        is_dry_run: true,
        ..Intent::default()
    })?;
    jobs.sink
        .attribute(dry_run.transaction.describe(Columns(sample.schema())))?;
    drop(dry_run);
    require(count_rows() == 0, "a dry run publishes nothing")?;

    let staged = jobs.stage(jobs.begin()?)?;
    require(count_rows() == 0, "nobody sees rows before their commit")?;
    drop(staged);
    require(
        count_rows() == 0,
        "a job that is dropped before its commit publishes nothing",
    )?;

    let opened = jobs.begin()?;
    let rival = jobs.begin()?;
    if let Some(loaded) = &opened.loaded {
        require(
            stored(loaded)? == (None, None),
            "a job that is dropped stores no mark, and nothing on its shelf",
        )?;
    }
    let rows = u64::from(TASKS) * sample.num_rows() as u64;
    let committed = jobs.sink.attribute(jobs.stage(opened)?.commit())?;
    require(committed.rows == rows, "a commit returns the number of its rows")?;
    require(
        count_rows() == rows,
        "a commit publishes each task's rows once, however often that task ran",
    )?;

    if let Some(loaded) = jobs.begin()?.loaded {
        let shelved = loaded.shelf.as_ref().map(|_| SHELVED.as_bytes().to_vec());
        require(
            stored(&loaded)? == (Some(mark()), shelved),
            "a commit stores its mark, and what is on its shelf",
        )?;
        let is_refused = jobs.stage(rival).and_then(Commit::commit).is_err();
        require(
            is_refused && count_rows() == rows,
            "of two jobs that start from one mark, the second commits nothing",
        )?;
    }
    Ok(())
}

struct Jobs<'a> {
    sink: SinkClient,
    sample: &'a RecordBatch,
}

impl Jobs<'_> {
    /// Begins a job that would like marks, and does without them.
    fn begin(&self) -> Result<Opened, Error> {
        let needs = Needs {
            mark_name: Some("conformance".to_owned()),
            adds_columns: false,
        };
        self.sink.begin(Intent {
            needs,
            is_dry_run: false,
        })
    }

    /// Takes a job up to its commit. Each of its tasks runs twice.
    fn stage(
        &self,
        Opened {
            loaded, transaction, ..
        }: Opened,
    ) -> Result<Handle<dyn Commit>, Error> {
        if let Some(Loaded { shelf: Some(shelf), .. }) = &loaded {
            shelf.put(SHELVED, SHELVED.as_bytes())?;
        }
        let columns = Columns(self.sample.schema());
        let load = Load {
            columns: columns.clone(),
            mark: loaded.map(|_| mark()),
            tasks: TASKS,
            at_once: 1,
        };
        match self.sink.attribute(transaction.prepare(load))? {
            Intake::Stream(mut stream) => {
                for _ in 0..TASKS {
                    self.sink.attribute(stream.write(Batch(self.sample.slice(0, 0))))?;
                    self.sink.attribute(stream.write(Batch(self.sample.clone())))?;
                }
                self.sink.attribute(stream.stage())
            }
            Intake::Tasks(ticket, staging) => {
                let attempt = |number| {
                    let mut stage = StageTask::open(&self.sink, &columns, &ticket, number)?;
                    stage.write(Batch(self.sample.slice(0, 0)))?;
                    stage.write(Batch(self.sample.clone()))?;
                    stage.finish()
                };
                let mut receipts = Vec::new();
                for number in 0..TASKS {
                    attempt(number)?;
                    receipts.push(attempt(number)?);
                }
                self.sink.attribute(staging.stage(receipts))
            }
        }
    }
}

fn mark() -> Mark {
    Mark {
        text: "the end of the sample".to_owned(),
        state: "1".to_owned(),
    }
}

/// The last mark, and what is on the shelf.
fn stored(Loaded { window, shelf }: &Loaded) -> Result<(Option<Mark>, Option<Vec<u8>>), Error> {
    let shelved = match shelf {
        Some(shelf) => shelf.get(SHELVED)?,
        None => None,
    };
    Ok((window.after.clone(), shelved))
}
