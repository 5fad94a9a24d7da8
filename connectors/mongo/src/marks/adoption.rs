//! Makes a roster for a table whose marks are of version 1, and so have none.
//!
//! Such a mark says which documents it stands for by a condition. Those are entered load by load, as they are now.
//! Only their number can be held against the table's rows.

use bson::{Document, doc};
use unmoor_records::{Error, LoadedRows, Mark};

use super::origin::checksum;
use super::position::{Position, Strays};
use super::review::Review;
use super::roster::{Page, unlike};
use super::selection::Selection;
use super::survey::Survey;

impl Survey {
    /// Enters the documents of `marks` in the roster. `rows` is the [`Shelf`](unmoor_records::Shelf)'s. Returns how
    /// many documents the table is known to lack, each with the first and the last of the loads that should have had
    /// them.
    pub async fn adopt(
        &mut self,
        marks: &[Mark],
        rows: &[Option<LoadedRows>],
    ) -> Result<Vec<((u32, u32), u64)>, Error> {
        let mut lacking = Vec::new();
        // The first load that has not been compared, and the entries before it.
        let mut first = 1;
        let mut earlier_entries = 0;
        let field = self.index.field.clone();
        let mut before: Option<Position> = None;
        for (mark, rows) in marks.iter().zip(rows) {
            let position = Position::of_mark(mark)?;
            let top = &position.top;
            if let Some((before, page)) = before.as_ref().zip(self.roster.ranges().next_back()) {
                let later_ties = doc! { "$and": [{ &field: &before.top }, before.after(), position.until()] };
                self.enter(page, later_ties).await?;
            }
            if before.as_ref().is_none_or(|before| before.top != *top) {
                self.look_beyond(top.clone(), &position.until()).await?;
            }
            // Only the first load took those.
            if let (
                None,
                Some(Strays {
                    last_id: Some(last), ..
                }),
            ) = (&before, &position.strays)
            {
                let is_as_old = doc! { "$expr": { "$lte": ["$_id", { "$literal": last }] } };
                self.enter(Page::Strays, doc! { "$and": [unlike(&field, top), is_as_old] })
                    .await?;
            }
            self.selection = Selection::new(&self.index.collection);
            self.roster.contents.loads += 1;
            self.roster.contents.adopted.push(checksum(&mark.state));
            before = Some(position);

            // A pipeline may make any number of rows of a document.
            let (Some(rows), None) = (rows, &self.index.collection.pipeline) else {
                continue;
            };
            let loads = (first, self.roster.contents.loads);
            match rows.count.cast_signed() - (self.roster.len() - earlier_entries) {
                surplus @ 1.. => self.roster.contents.gone.push((loads, surplus)),
                deficit if deficit < 0 && rows.count > 0 && !rows.is_partial => {
                    lacking.push((loads, deficit.unsigned_abs()))
                }
                _ => {}
            }
            first = loads.1 + 1;
            earlier_entries = self.roster.len();
        }
        // The server may have ties of the last mark's that no load has taken.
        if let Some(page) = self.roster.ranges().next_back() {
            self.roster.summary_mut(page).digest = None;
        }
        Ok(lacking)
    }

    async fn enter(&mut self, page: Page, condition: Document) -> Result<(), Error> {
        let mut review = Review::new(&self.read_view, self.redone, page);
        self.index.scan(condition, |found| review.see(found)).await?;
        let entries = review.new_entries(self.roster.contents.loads + 1);
        self.roster.summary_mut(page).digest = None;
        self.roster.add(page, entries)
    }
}
