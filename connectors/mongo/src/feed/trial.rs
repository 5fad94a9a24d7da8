//! Finds out by a short trial whether ranges of `_id` are worth their price.
//!
//! To read a range, the server looks each document up through the index. That costs it about three times what one plain
//! cursor does. It pays only if the server has cores to spare, or if most of a job's time goes into waiting or decoding.

use std::time::{Duration, Instant};

use bson::{Document, doc};
use futures::TryStreamExt;
use futures::future::try_join_all;
use mongodb::action::Find;
use unmoor_records::Error;

use super::chunk::Chunk;
use super::ids::{Ids, within};
use super::server::Collection;

/// The documents that each cursor reads in the trial.
const TRIAL_DOCUMENTS: u32 = 4096;

/// About what one thread takes to decode a byte of BSON and to encode it for a sink, as the benchmarks' dumps show.
const SECONDS_FOR_A_BYTE: f64 = 5e-9;

/// What some cursors have brought at once.
#[derive(Debug)]
struct Trial {
    cursors: usize,
    documents: usize,
    bytes: usize,
    time: Duration,
}

impl Collection {
    /// Whether a job that reads each of these `spans` on a thread of its own would end sooner than with one cursor.
    pub(super) async fn do_spans_pay(&self, spans: &[Ids]) -> Result<bool, Error> {
        let documents = self.documents().await?;
        let cursor = |ids: &Ids| match ids {
            Ids::Span(span) => Some(within(documents.find(doc! {}), &span.start, &span.end)),
            _ => None,
        };
        let cursors = || spans.iter().filter_map(cursor);
        // Making the connections takes longer than the trial.
        self.try_out(cursors(), 1).await?;
        let divided = self.try_out(cursors(), TRIAL_DOCUMENTS).await?;
        let whole = self.try_out([documents.find(doc! {})], TRIAL_DOCUMENTS).await?;
        tracing::debug!(?divided, ?whole, "a trial of ranges against one cursor");
        Ok(divided.is_quicker_than(&whole))
    }

    async fn try_out(&self, cursors: impl IntoIterator<Item = Find<'_, Document>>, count: u32) -> Result<Trial, Error> {
        let first_reply = async |find: Find<'_, Document>| {
            let opening = find
                .limit(count.into())
                .batch_size(count)
                .max_time(self.patience())
                .batch();
            let reply = self.try_ask(async { opening.await?.try_next().await }).await?;
            reply.flatten().map(Chunk::of_reply).transpose()
        };
        let start = Instant::now();
        let replies = try_join_all(cursors.into_iter().map(first_reply)).await?;
        Ok(Trial {
            time: start.elapsed(),
            cursors: replies.len(),
            documents: replies.iter().flatten().map(Chunk::len).sum(),
            bytes: replies.iter().flatten().map(|chunk| chunk.bytes().len()).sum(),
        })
    }
}

impl Trial {
    /// It is false if the server has given either trial nothing in time.
    fn is_quicker_than(&self, whole: &Self) -> bool {
        let serving = |trial: &Self| trial.time.as_secs_f64() / trial.documents as f64;
        let decoding = SECONDS_FOR_A_BYTE * whole.bytes as f64 / whole.documents as f64;
        // One cursor's next reply is on its way during the decoding. Many may keep the cores so busy that nothing overlaps.
        let with_one = serving(whole).max(decoding);
        let with_many = serving(self) + decoding / self.cursors as f64;
        whole.documents > 0 && with_many < with_one
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_pay_with_spare_cores_a_slow_link_or_large_documents() {
        let trial = |cursors, bytes_each: usize, micros| Trial {
            cursors,
            documents: 1000 * cursors,
            bytes: 1000 * cursors * bytes_each,
            time: Duration::from_micros(micros),
        };
        for (what, divided, whole, pays) in [
            ("two busy cores", trial(2, 100, 1300), trial(1, 100, 400), false),
            ("eight idle cores", trial(8, 100, 1300), trial(1, 100, 400), true),
            ("a slow link", trial(2, 100, 21_300), trial(1, 100, 20_400), true),
            ("large documents", trial(2, 6000, 10_000), trial(1, 6000, 7000), true),
            ("no answer", trial(0, 100, 500_000), trial(1, 100, 400), false),
            ("no plain answer", trial(2, 100, 1300), trial(0, 100, 500_000), false),
        ] {
            assert_eq!(divided.is_quicker_than(&whole), pays, "{what}");
        }
    }
}
