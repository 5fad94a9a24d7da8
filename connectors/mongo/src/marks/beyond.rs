//! Cuts the documents beyond the mark into new pages of the roster.

use bson::{Bson, Document, doc};
use futures::{StreamExt, TryStreamExt, stream};
use unmoor_records::Error;

use super::index::Digest;
use super::review::Review;
use super::roster::{Page, between};
use super::selection::WholeRange;
use super::survey::Survey;

/// How many documents a page takes. With no index each page costs a pass over the collection, so it takes more.
const PAGE_ENTRIES: i64 = 1 << 16;
const UNINDEXED_PAGE_ENTRIES: i64 = 1 << 20;

/// Writers are still at work in so many of the last ranges, so those are listed however large they are.
const BUSY_RANGES: usize = 2;

/// A range of values, and what the server has in it.
struct Found<'a> {
    top: &'a Bson,
    condition: Document,
    review: Review<'a>,
    digest: Option<Digest>,
}

impl Survey {
    /// Enters and selects the documents above the roster's top and up to `top`, that also meet `condition`.
    pub async fn look_beyond(&mut self, top: Bson, condition: &Document) -> Result<(), Error> {
        let ahead = self.roster.entries(Page::Ahead)?;
        let cuts = self.cuts(top).await?;
        // Later ranges are scanned while earlier ones are entered, so the scans borrow nothing of the survey.
        let index = self.index.clone();
        let read_view = self.read_view.clone();
        let redone = self.redone;
        let doubted_load = self.roster.contents.doubted_load;
        let old_top = self.roster.top().cloned();
        let scan = async |at: usize| {
            let low = cuts[..at].last().or(old_top.as_ref());
            let top = &cuts[at];
            let condition = doc! { "$and": [between(&index.field, low, top), condition] };
            let mut review = Review::new(&read_view, redone, Page::Range(at)).doubting(doubted_load);
            // Their time has come, and the table has them already.
            review.expect(ahead.clone());
            let digest = index.scan(condition.clone(), |found| review.see(found)).await?;
            Ok::<_, Error>(Found {
                top,
                condition,
                review,
                digest,
            })
        };
        let mut scans = stream::iter(0..cuts.len()).map(scan).buffered(index.at_once());
        let mut left = cuts.len();
        while let Some(found) = scans.try_next().await? {
            self.enter_range(found, left <= BUSY_RANGES)?;
            left -= 1;
        }
        Ok(())
    }

    fn enter_range(&mut self, found: Found<'_>, is_busy: bool) -> Result<(), Error> {
        let Found {
            top,
            condition,
            mut review,
            digest,
        } = found;
        let load = self.roster.contents.loads + 1;
        let page = self.roster.extend(top.clone(), self.page_capacity());
        let mut entries = review.new_entries(load);
        entries.extend(review.found());
        self.findings.reuse.merge(&review.reuse);
        self.roster.add(page, entries)?;
        let summary = self.roster.summary_mut(page);
        summary.digest = Digest::of_both(summary.digest, digest);

        let Review {
            again, unloaded, kept, ..
        } = review;
        let prefers_list = is_busy && self.selection.has_room_for(&unloaded);
        let is_all_new = kept == 0 && again.len() == 0;
        let whole = WholeRange {
            page,
            condition,
            digest,
            loads: load..=load,
            ids: unloaded.ids,
        };
        self.select(page, (is_all_new && !prefers_list).then_some(whole), unloaded)?;
        self.select(page, None, again)
    }

    pub fn page_capacity(&self) -> i64 {
        if self.index.name.is_some() {
            PAGE_ENTRIES
        } else {
            UNINDEXED_PAGE_ENTRIES
        }
    }

    /// The values at which pages end, from the roster's top on. The server picks them, so equal values stay together.
    async fn cuts(&self, top: Bson) -> Result<Vec<Bson>, Error> {
        let last_page = self.roster.ranges().next_back();
        let taken = last_page.map_or(0, |page| self.roster.summary(page).entries);
        let mut room = if taken < self.page_capacity() {
            self.page_capacity() - taken
        } else {
            self.page_capacity()
        };
        let mut cuts: Vec<Bson> = Vec::new();
        loop {
            let mut below_top = doc! { "$lt": &top };
            if let Some(low) = cuts.last().or(self.roster.top()) {
                below_top.insert("$gt", low);
            }
            let condition = doc! { &self.index.field: below_top };
            let Some(cut) = self.index.nth(condition, 1, room - 1).await? else {
                break;
            };
            cuts.push(cut);
            room = self.page_capacity();
        }
        cuts.push(top);
        Ok(cuts)
    }
}
