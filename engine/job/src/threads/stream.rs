//! Copies one reader's rows to one writer.

use std::sync::mpsc;
use std::thread;

use unmoor_records::{Batch, Error, Tally};

use crate::options::RunOptions;
use crate::tasks::ReadTask;

/// After a batch of more bytes, the next is not read until this one is written.
const MAX_READ_AHEAD: usize = 28 << 20;

type Write<'a> = &'a mut dyn FnMut(Batch) -> Result<(), Error>;

/// Passes each batch of `read` to `write`, and returns the reader's tally.
pub fn copy(mut read: ReadTask, write: Write<'_>, options: &RunOptions) -> Result<Tally, Error> {
    let mut count_and_write = |batch: Batch| {
        options.progress.add_rows(batch.0.num_rows() as u64);
        write(batch)
    };
    if options.threads > 1 {
        read_ahead(&mut read, &mut count_and_write)?;
    } else {
        while let Some(batch) = read.read()? {
            count_and_write(batch)?;
        }
    }
    read.finish()
}

/// Has the source work on the next batch while the sink works on this one.
fn read_ahead(read: &mut ReadTask, write: Write<'_>) -> Result<(), Error> {
    let (sender, receiver) = mpsc::sync_channel(1);
    let span = tracing::Span::current();
    let send_all = move || {
        let _within = span.enter();
        while let Some(batch) = read.read().transpose() {
            let is_last = batch.is_err();
            let is_large = batch
                .as_ref()
                .is_ok_and(|batch| batch.0.get_array_memory_size() > MAX_READ_AHEAD);
            // The writer drops `being_written` when it has finished with the batch.
            let (being_written, until_written) = mpsc::channel::<()>();
            if sender.send((batch, being_written)).is_err() || is_last {
                break;
            }
            if is_large {
                _ = until_written.recv();
            }
        }
    };
    thread::scope(|scope| {
        thread::Builder::new()
            .name("unmoor-read".to_owned())
            .spawn_scoped(scope, send_all)
            .map_err(Error::failed)?;
        for (batch, _being_written) in receiver {
            write(batch?)?;
        }
        Ok(())
    })
}
