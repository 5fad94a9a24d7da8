//! The rules for a source.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use unmoor_records::arrow_array::RecordBatch;
use unmoor_records::{
    Columns, Conclusion, Division, Error, Loaded, LoadedRows, Mark, Plan, Pruner, Request, Rows, Scan, Shelf, Source,
    Tally, Window,
};
use unmoor_spi::Handle;

use super::{client, require, with_unknown_option};
use crate::clients::SourceClient;
use crate::tasks::ReadTask;

/// The numbers of splits that are asked for.
const SPLITS: [u32; 3] = [1, 2, 7];

/// Each row, as a batch of its own.
type RowList = Vec<RecordBatch>;

/// Reads `source` in every way that a job may, and compares the rows. Returns their number.
///
/// `options` is the TOML of a `[source]` table, without its heading and its `connector`. They have to give some rows, and
/// the same rows in the same order at each read. All rows are held in memory.
pub fn check_source(source: Handle<dyn Source>, options: &str) -> Result<usize, Error> {
    let source = client(source, "source", options)?;
    let refusal = with_unknown_option(&source).scan().err();
    require(
        matches!(refusal, Some(Error::Invalid(_))),
        "an unknown option is an `Error::Invalid`",
    )?;

    let is_incremental = source.scan()?.needs()?.mark_name.is_some();
    let first_load = || is_incremental.then(|| MemoryShelf::default().loaded());
    let (expected, _) = read_plan(
        &source,
        Request {
            loaded: first_load(),
            ..Request::whole(None)
        },
    )?;
    require(!expected.is_empty(), "the options of a conformance test give some rows")?;

    if !is_incremental {
        source.attribute_call(source.export.check(&source.config.options))?;
        let reader = source.attribute_call(source.export.open(&source.config.options, None))?;
        let (rows, _) = read_all(ReadTask::new(&source, reader))?;
        require(rows == expected, "`open` gives the same rows at each read")?;
        let (rows, _) = read_all(ReadTask::open(&source, &Columns(expected[0].schema()), None)?)?;
        require(
            rows == expected,
            "a source that is asked for its own columns gives the same rows",
        )?;
    }
    for splits in SPLITS {
        let (rows, _) = read_plan(
            &source,
            Request {
                loaded: first_load(),
                splits,
                is_remote: true,
                ..Request::whole(None)
            },
        )?;
        require(
            rows == expected,
            "one after another, the splits have each row once and in the source's order",
        )?;
    }
    if is_incremental {
        let mut shelf = MemoryShelf::default();
        let (_, mark) = read_plan(
            &source,
            Request {
                loaded: Some(shelf.loaded()),
                ..Request::whole(None)
            },
        )?;
        require(mark.is_some(), "a read of what is new ends at a mark, if it has rows")?;
        shelf.marks.extend(mark);
        let (rows, _) = read_plan(
            &source,
            Request {
                loaded: Some(shelf.loaded()),
                ..Request::whole(None)
            },
        )?;
        require(
            rows.is_empty(),
            "a read after a mark has no row that was read before it",
        )?;
    }
    Ok(expected.len())
}

/// Plans one read, and takes it to its conclusion.
fn read_plan(source: &SourceClient, request: Request) -> Result<(RowList, Option<Mark>), Error> {
    let Plan {
        rows,
        mark,
        conclusion,
        pruner,
        ..
    } = source.attribute(source.scan()?.plan(request))?;
    let (rows, tallies) = match rows {
        Rows::Whole(reader) => {
            let (rows, tally) = read_all(ReadTask::new(source, reader))?;
            (rows, vec![tally])
        }
        Rows::Divided(division) => {
            let (rows, tallies) = read_splits(source, &division)?;
            require(
                read_splits(source, &division)?.0 == rows,
                "a split that is opened again has the same rows",
            )?;
            if let Some(pruner) = pruner {
                check_pruner(source, &pruner, division, &rows)?;
            }
            (rows, tallies)
        }
    };
    if let Some(mut conclusion) = conclusion {
        source.attribute(conclusion.add_pass(tallies))?;
        source.attribute(conclusion.confirm())?;
    }
    Ok((rows, mark))
}

fn check_pruner(
    source: &SourceClient,
    pruner: &Handle<dyn Pruner>,
    division: Division,
    rows: &RowList,
) -> Result<(), Error> {
    let Some(last) = division.columns.0.fields().len().checked_sub(1) else {
        return Ok(());
    };
    let pruned = source.attribute(pruner.prune(division, vec![last as u32]))?;
    let expected: RowList = rows.iter().map(|row| row.project(&[last])).collect::<Result<_, _>>()?;
    require(
        read_splits(source, &pruned)?.0 == expected,
        "pruned splits have the same rows, with only the used columns",
    )
}

fn read_splits(source: &SourceClient, Division { columns, splits }: &Division) -> Result<(RowList, Vec<Tally>), Error> {
    let mut rows = Vec::new();
    let mut tallies = Vec::new();
    for split in splits {
        let (more, tally) = read_all(ReadTask::open(source, columns, Some(split))?)?;
        rows.extend(more);
        tallies.push(tally);
    }
    Ok((rows, tallies))
}

fn read_all(mut read: ReadTask) -> Result<(RowList, Tally), Error> {
    let columns = read.columns()?;
    let mut rows = Vec::new();
    while let Some(batch) = read.read()? {
        require(
            batch.0.schema().fields() == columns.0.fields(),
            "each batch has its reader's columns",
        )?;
        rows.extend((0..batch.0.num_rows()).map(|row| batch.0.slice(row, 1)));
    }
    Ok((rows, read.finish()?))
}

/// The shelf of a sink that commits whatever is put.
#[derive(Clone, Default)]
struct MemoryShelf {
    contents: Arc<Mutex<BTreeMap<String, Vec<u8>>>>,
    marks: Vec<Mark>,
}

impl MemoryShelf {
    fn loaded(&self) -> Loaded {
        let window = Window {
            after: self.marks.last().cloned(),
            ..Window::default()
        };
        Loaded {
            window,
            shelf: Some(Handle::new(self.clone())),
        }
    }

    fn contents(&self) -> MutexGuard<'_, BTreeMap<String, Vec<u8>>> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Shelf for MemoryShelf {
    fn get(&self, name: &str) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.contents().get(name).cloned())
    }

    fn put(&self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        self.contents().insert(name.to_owned(), bytes.to_vec());
        Ok(())
    }

    fn marks(&self) -> Vec<Mark> {
        self.marks.clone()
    }

    fn rows(&self) -> Result<Vec<Option<LoadedRows>>, Error> {
        Ok(vec![None; self.marks.len()])
    }

    fn other_marks(&self) -> Vec<Mark> {
        Vec::new()
    }
}
