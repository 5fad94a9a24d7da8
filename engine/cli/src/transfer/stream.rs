//! From one reader to the writer.

use std::sync::atomic::Ordering;
use std::sync::mpsc;
use std::{iter, thread};

use unmoor_records::{Batch, Error, Reader, Supervisor, Writer};
use unmoor_spi::Handle;

use crate::sides::{Reading, Writing};
use crate::watch::Watch;

/// After a batch of more bytes, the next is not read until this one is written.
const MAX_READ_AHEAD: usize = 28 << 20;

pub struct Transfer<'a> {
    pub source: &'a Reading,
    pub sink: &'a Writing,
    pub watch: &'a Watch,
}

impl Transfer<'_> {
    pub(super) fn stream(&self, reader: &mut Handle<dyn Reader>, writer: &mut Handle<dyn Writer>) -> Result<(), Error> {
        let of_source = &self.source.blame;
        let mut batches =
            iter::from_fn(|| of_source.notes.go_on().and_then(|()| of_source.result(reader.read())).transpose());
        let mut write = |batch: Batch| {
            self.watch.rows.fetch_add(batch.0.num_rows() as u64, Ordering::Relaxed);
            self.sink.blame.result(writer.write(batch))
        };
        if self.watch.threads() > 1 {
            read_ahead(batches, write)?;
        } else {
            batches.try_for_each(|batch| write(batch?))?;
        }
        self.source.count(reader)
    }
}

/// The source works on the next batch while the sink works on this one.
fn read_ahead(
    batches: impl Iterator<Item = Result<Batch, Error>> + Send,
    mut write: impl FnMut(Batch) -> Result<(), Error>,
) -> Result<(), Error> {
    let ((sender, receiver), span) = (mpsc::sync_channel(1), tracing::Span::current());
    let read = move || {
        let _within = span.enter();
        for batch in batches {
            let (is_last, (written, wait)) = (batch.is_err(), mpsc::channel::<()>());
            let is_large = batch.as_ref().is_ok_and(|batch| batch.0.get_array_memory_size() > MAX_READ_AHEAD);
            if sender.send((batch, written)).is_err() || is_last {
                break;
            }
            if is_large {
                _ = wait.recv();
            }
        }
    };
    thread::scope(|scope| {
        thread::Builder::new().name("unmoor-read".to_owned()).spawn_scoped(scope, read).map_err(Error::failed)?;
        receiver.into_iter().try_for_each(|(batch, _written)| write(batch?))
    })
}
