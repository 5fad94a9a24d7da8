//! Decides what a survey has to look at behind the mark.
//!
//! An oplog names the very documents that were written. Without one, the server sums each page up in a digest, which
//! takes time in proportion to the collection.

use std::collections::BTreeSet;
use std::time::Duration;

use bson::{Bson, Document};
use futures::{StreamExt, TryStreamExt, stream};
use unmoor_records::Error;

use super::key::Sighting;
use super::oplog::{Allowance, Checkpoint};
use super::roster::Page;
use super::survey::Survey;
use crate::feed::needs_its_own_index;

/// After a run that has trusted digests, each page is reviewed once within so many runs.
const ROUND: u32 = 16;

/// So few documents are reviewed sooner than anything else is asked about them.
const FEW_DOCUMENTS: i64 = 4096;

/// An oplog has the writes to all collections. It is given about the time that the digests would take, and this at least.
const MIN_OPLOG_TIME: Duration = Duration::from_millis(500);
const DIGEST_MICROS_FOR_A_DOCUMENT: u64 = 2;

/// Finding the page of one written document takes about as long as the digests of so many.
const DIGESTS_FOR_AN_ID: usize = 64;
const MIN_OPLOG_IDS: usize = 20_000;

/// What tells whether a page has changed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Evidence {
    /// Its digest does. With `has_newer_ids`, some page may have a document that is newer than the last run.
    Digest { has_newer_ids: bool },
    /// The oplog has named its documents that were written.
    Oplog,
}

impl Survey {
    /// Finds what has changed behind the mark, up to the checkpoint `now`.
    pub async fn look_behind(&mut self, now: Option<Checkpoint>) -> Result<(), Error> {
        let written = self.written_until(now).await;
        let evidence = match written {
            Some(_) => Evidence::Oplog,
            None => Evidence::Digest {
                has_newer_ids: self.old_ranges_have_newer_ids().await?,
            },
        };
        let judgements = self.roster.pages().map(|page| self.judge(page, evidence));
        let judgements: Vec<_> = stream::iter(judgements)
            .buffered(self.index.at_once())
            .try_collect()
            .await?;
        let mut passed_over = BTreeSet::new();
        for (page, to_review) in self.roster.pages().zip(judgements) {
            match (to_review, page) {
                (Some(condition), _) => self.review(page, condition).await?,
                (None, Page::Range(at)) => _ = passed_over.insert(at),
                (None, _) => {}
            }
        }
        if let Some(ids) = written {
            return self.review_written(ids, &passed_over).await;
        }
        if self.redone.is_open_ended() && !passed_over.is_empty() {
            self.roster.contents.trusting_load = self.roster.contents.loads + 1;
        }
        Ok(())
    }

    /// The ids of the documents that were written behind the mark since the last run, if an oplog can tell.
    async fn written_until(&self, now: Option<Checkpoint>) -> Option<Vec<Bson>> {
        if !self.redone.is_open_ended() || self.roster.len() < FEW_DOCUMENTS {
            return None;
        }
        let documents = self.roster.len().unsigned_abs();
        let allowance = Allowance {
            time: Duration::from_micros(documents * DIGEST_MICROS_FOR_A_DOCUMENT).max(MIN_OPLOG_TIME),
            ids: (documents as usize / DIGESTS_FOR_AN_ID).max(MIN_OPLOG_IDS),
        };
        let earlier = self.roster.contents.checkpoint?;
        now?.written_since(earlier, &self.index, self.roster.top()?, allowance)
            .await
    }

    /// Reviews the documents that have these `ids` and lie in the `ranges`. Only the server can say which page a
    /// value belongs to, so it is asked about half of the pages at a time.
    async fn review_written(&mut self, ids: Vec<Bson>, ranges: &BTreeSet<usize>) -> Result<(), Error> {
        let mut pending = vec![(0..self.roster.ranges().len(), ids)];
        while let Some((span, ids)) = pending.pop() {
            if ids.is_empty() || ranges.range(span.clone()).next().is_none() {
                continue;
            }
            let found = self.index.among(ids, self.roster.span(span.clone())).await?;
            if span.len() == 1 {
                if !found.is_empty() {
                    self.review_some(Page::Range(span.start), found)?;
                }
                continue;
            }
            let id = |sighting: &Sighting| Bson::try_from(sighting.id()).map_err(Error::failed);
            let ids: Vec<_> = found.iter().map(id).collect::<Result<_, _>>()?;
            let middle = span.start.midpoint(span.end);
            pending.push((middle..span.end, ids.clone()));
            pending.push((span.start..middle, ids));
        }
        Ok(())
    }

    /// The condition for the documents of `page`, if it has to be reviewed.
    async fn judge(&self, page: Page, evidence: Evidence) -> Result<Option<Document>, Error> {
        let Some(condition) = self.condition(page) else {
            return Ok(None);
        };
        let is_wanted = self.is_redone(page)
            || (self.redone.is_open_ended() && self.may_have_changed(page, &condition, evidence).await?);
        Ok(is_wanted.then_some(condition))
    }

    /// Whether `page` may have changes that only a review would find. What an oplog names is found without one.
    ///
    /// A digest misses a document that has taken the place of a deleted one with just the same value. Such a document
    /// most often has a newer `_id`. For the rest each page gets its turn, even if the oplog has taken over since.
    async fn may_have_changed(&self, page: Page, condition: &Document, evidence: Evidence) -> Result<bool, Error> {
        let Some(digest) = self.roster.summary(page).digest else {
            return Ok(true);
        };
        let may_have_newer_id = match (page, evidence) {
            (Page::Range(at), Evidence::Oplog) => return Ok(self.is_round_unfinished() && self.has_its_turn(at)),
            (Page::Range(at), _) if self.is_last_range(at) || self.has_its_turn(at) => return Ok(true),
            (Page::Range(_), Evidence::Digest { has_newer_ids }) => has_newer_ids,
            (Page::Strays | Page::Ahead, _) => true,
        };
        if digest.count < FEW_DOCUMENTS || self.index.digest(condition.clone()).await? != Some(digest) {
            return Ok(true);
        }
        Ok(may_have_newer_id && self.has_newer_id(condition.clone()).await?)
    }

    fn is_last_range(&self, at: usize) -> bool {
        at + 1 == self.roster.ranges().len()
    }

    fn has_its_turn(&self, at: usize) -> bool {
        at as u32 % ROUND == self.roster.contents.loads % ROUND
    }

    /// Whether some page has not had its turn since a run last trusted digests.
    fn is_round_unfinished(&self) -> bool {
        let contents = &self.roster.contents;
        contents.trusting_load > 0 && contents.loads < contents.trusting_load + ROUND
    }

    /// Whether any range but the last has a document that is newer than the last run.
    async fn old_ranges_have_newer_ids(&self) -> Result<bool, Error> {
        match self.roster.ranges().len() {
            count @ 2.. if self.redone.is_open_ended() => self.has_newer_id(self.roster.span(0..count - 1)).await,
            _ => Ok(false),
        }
    }

    async fn has_newer_id(&self, condition: Document) -> Result<bool, Error> {
        match &self.roster.contents.last_id {
            Some(_) if needs_its_own_index(&Bson::from(&self.index.collection.filter)) => Ok(true),
            Some(id) => self.index.has_id_above(id, condition).await,
            None => Ok(false),
        }
    }
}
