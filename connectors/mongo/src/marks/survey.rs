//! Finds the documents that a table lacks, and enters them in its roster.

use std::collections::{BTreeMap, HashMap, HashSet};

use bson::{Bson, Document, doc};
use unmoor_records::{Error, Supervisor};
use unmoor_spi::Handle;

use super::index::Index;
use super::key::{Key, Sighting, has_order};
use super::reuse::Reuse;
use super::review::{Redone, Review, has_unique_id};
use super::roster::{Entry, Page, Roster, unlike};
use super::selection::{List, Selection, WholeRange};
use crate::feed::ReadView;

/// Fewer documents than this are listed even if they are a whole range.
const MIN_RANGE_DOCUMENTS: usize = 20_000;

pub struct Survey {
    pub index: Index,
    pub read_view: ReadView,
    pub roster: Roster,
    pub redone: Redone,
    /// Any value of the mark's type.
    pub specimen: Bson,
    /// Beyond this a time is a mistake, which is not waited for.
    pub far_ahead: Option<Bson>,
    pub selection: Selection,
    pub findings: Findings,
}

#[derive(Default)]
pub struct Findings {
    /// Documents on known pages that the roster does not have under their present value.
    arrivals: BTreeMap<Page, List>,
    /// The entries of the redone loads whose documents were not found again.
    missing: BTreeMap<Page, HashSet<Entry>>,
    pub reuse: Reuse,
    /// How many documents are loaded out of their turn, and one of them, by where they were found.
    irregular: BTreeMap<Irregular, (usize, String)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Irregular {
    Late,
    Stray,
    Ahead,
}

impl Survey {
    pub fn condition(&self, page: Page) -> Option<Document> {
        let field = &self.index.field;
        match page {
            Page::Range(at) => Some(self.roster.span(at..at + 1)),
            Page::Strays => Some(unlike(field, &self.specimen)),
            Page::Ahead => self.far_ahead.as_ref().map(|far| doc! { field: { "$gt": far } }),
        }
    }

    /// The condition for the strays and the documents that are far ahead.
    pub fn out_of_order(&self) -> Document {
        let conditions = [Page::Strays, Page::Ahead]
            .into_iter()
            .filter_map(|page| self.condition(page));
        doc! { "$or": Vec::from_iter(conditions) }
    }

    pub fn is_redone(&self, page: Page) -> bool {
        self.redone.overlaps(self.roster.summary(page).loads)
    }

    /// Compares all documents of `page`, which are those that meet `condition`, with its entries.
    pub async fn review(&mut self, page: Page, condition: Document) -> Result<(), Error> {
        let doubted_load = self.roster.contents.doubted_load;
        let mut review = Review::new(&self.read_view, self.redone, page).doubting(doubted_load);
        // All of an old page's documents may have expired, and its entries are then not fetched.
        let mut is_fetched = false;
        let mut fetch = |review: &mut Review<'_>| {
            if !std::mem::replace(&mut is_fetched, true) {
                review.expect(self.roster.entries(page)?);
            }
            Ok::<_, Error>(())
        };
        let digest = self
            .index
            .scan(condition.clone(), |found| {
                fetch(&mut review)?;
                review.see(found)
            })
            .await?;
        if self.is_redone(page) {
            fetch(&mut review)?;
        }

        let new_entries = review.new_entries(self.roster.contents.loads + 1);
        self.findings.missing.insert(page, review.missing().collect());
        self.findings.reuse.merge(&review.reuse);
        let Review {
            again, unloaded, kept, ..
        } = review;
        let is_all_loaded = self.redone.is_open_ended() || unloaded.len() == 0;
        self.roster.summary_mut(page).digest = if is_all_loaded { digest } else { None };

        let last_load = self.roster.contents.loads;
        let whole = |loads, list: &List| WholeRange {
            page,
            condition,
            digest,
            loads,
            ids: list.ids,
        };
        if last_load == 0 {
            self.findings.note(page, &unloaded);
            self.roster.add(page, new_entries)?;
            return self.select(page, Some(whole(1..=1, &unloaded)), unloaded);
        }
        let is_all_redone = kept == 0 && unloaded.len() == 0;
        let redone = self.redone.first..=self.redone.last.unwrap_or(last_load);
        self.select(page, is_all_redone.then(|| whole(redone, &again)), again)?;
        if self.redone.is_open_ended() {
            self.findings.arrive(page, unloaded)?;
        }
        Ok(())
    }

    /// Compares some documents of `page` with its entries. The page must have none of a redone load.
    pub fn review_some(&mut self, page: Page, sightings: Vec<Sighting>) -> Result<(), Error> {
        let doubted_load = self.roster.contents.doubted_load;
        let mut review = Review::new(&self.read_view, self.redone, page).doubting(doubted_load);
        review.expect(self.roster.entries(page)?);
        for sighting in sightings {
            review.see(sighting)?;
        }
        self.findings.reuse.merge(&review.reuse);
        self.findings.arrive(page, review.unloaded)
    }

    /// Selects the documents of `list` for the read. `whole` is the range that has just these, if there is one.
    pub fn select(&mut self, page: Page, whole: Option<WholeRange>, list: List) -> Result<(), Error> {
        let is_large = list.len() >= MIN_RANGE_DOCUMENTS || !self.selection.has_room_for(&list);
        match whole {
            Some(range) if is_large => self.selection.ranges.push(range),
            _ => self.selection.list(page, list)?,
        }
        Ok(())
    }

    /// Selects the documents that have arrived on known pages.
    ///
    /// One whose value was only lowered, removed or mended is no new version of a row, and is not loaded again.
    pub fn take_arrivals(&mut self) -> Result<(), Error> {
        let mut arrivals = Vec::new();
        for (page, list) in std::mem::take(&mut self.findings.arrivals) {
            arrivals.extend(
                list.into_sightings()?
                    .into_iter()
                    .map(|(key, sighting)| (page, key, sighting)),
            );
        }
        let earlier_loads = self.earlier_loads(&arrivals)?;
        let mut by_page = BTreeMap::<Page, (List, Vec<Entry>)>::new();
        let mut seen = HashSet::new();
        let mut reuse = Reuse::of(self.roster.contents.doubted_load);
        for (page, key, sighting) in arrivals {
            if has_unique_id(&self.read_view, &sighting) && !seen.insert(key.id) {
                continue;
            }
            let (list, entries) = by_page.entry(page).or_default();
            let earlier_load = earlier_loads.get(&key).copied();
            if let Some(load) = earlier_load {
                reuse.see(&sighting, load);
            }
            entries.push(Entry {
                key,
                load: earlier_load.unwrap_or(self.roster.contents.loads + 1),
            });
            if earlier_load.is_none_or(|load| self.redone.contains(load)) {
                list.push(key, sighting);
            }
        }
        self.findings.reuse.merge(&reuse);
        for (page, (list, entries)) in by_page {
            self.findings.note(page, &list);
            self.roster.add(page, entries)?;
            self.selection.list(page, list)?;
        }
        Ok(())
    }

    /// For each arrival that the table has already, under a value that was no lower, the load that brought it.
    pub fn earlier_loads(&self, arrivals: &[(Page, Key, Sighting)]) -> Result<HashMap<Key, u32>, Error> {
        let is_unique = |(_, _, sighting): &&(Page, Key, Sighting)| has_unique_id(&self.read_view, sighting);
        let places: HashMap<_, _> = arrivals
            .iter()
            .filter(is_unique)
            .map(|&(page, key, _)| (key.id, (page, key)))
            .collect();
        let Some(lowest) = places.values().map(|&(page, _)| page).min() else {
            return Ok(HashMap::new());
        };
        let has_strays = places.values().any(|&(page, _)| page == Page::Strays);
        let mut loads = HashMap::new();
        for page in self.roster.pages().filter(|&page| page >= lowest || has_strays) {
            for entry in self.roster.entries(page)? {
                let Some(&(now_on, key)) = places.get(&entry.key.id) else {
                    continue;
                };
                // Pages are in the order of their values, with strays and then the far future above all.
                let is_lowered = page == now_on && has_order(&self.specimen) && key.rank < entry.key.rank;
                if now_on == Page::Strays || page > now_on || is_lowered {
                    let load = loads.entry(key).or_insert(entry.load);
                    *load = entry.load.max(*load);
                }
            }
        }
        Ok(loads)
    }

    /// Takes the redone loads' missing documents out of the roster, so that one is loaded if it comes back.
    /// Returns how many of those neither this job nor the next brings under any value.
    pub async fn forget_missing(&mut self) -> Result<usize, Error> {
        let mut lost = HashSet::new();
        let doubted = self.doubted_and_missing().await?;
        for (page, missing) in std::mem::take(&mut self.findings.missing) {
            if !missing.is_empty() {
                lost.extend(missing.iter().map(|entry| entry.key.id));
                let mut entries = self.roster.entries(page)?;
                entries.retain(|entry| !missing.contains(entry));
                self.roster.set_entries(page, entries)?;
            }
        }
        for page in self.roster.pages().filter(|&page| self.is_redone(page)) {
            if !lost.is_empty() {
                let brought = self
                    .roster
                    .entries(page)?
                    .into_iter()
                    .filter(|entry| self.redone.contains(entry.load));
                for entry in brought {
                    _ = lost.remove(&entry.key.id);
                }
            }
        }
        if let Some(top) = self.roster.top()
            && self.redone.is_open_ended()
            && !lost.is_empty()
        {
            // Those that only wait for their lag.
            let keep = |found: Sighting| {
                lost.remove(&found.stray_key()?.id);
                Ok(())
            };
            self.index
                .scan(doc! { &self.index.field: { "$gt": top } }, keep)
                .await?;
        }
        lost.extend(doubted);
        let gone = self
            .roster
            .contents
            .gone
            .extract_if(.., |(loads, _)| self.redone.overlaps(*loads));
        Ok(lost.len() + gone.map(|(_, count)| count as usize).sum::<usize>())
    }

    /// The ids of the doubted loads' missing documents. To find one again proves nothing, unless it is an ObjectId.
    async fn doubted_and_missing(&self) -> Result<HashSet<u64>, Error> {
        let missing = self.findings.missing.values().flatten();
        let doubted = missing.filter(|entry| entry.load <= self.roster.contents.doubted_load);
        let mut ids: HashSet<_> = doubted.map(|entry| entry.key.id).collect();
        if !ids.is_empty() {
            let clear = |found: Sighting| {
                if found.has_made_id() {
                    ids.remove(&found.stray_key()?.id);
                }
                Ok(())
            };
            self.index.scan(doc! {}, clear).await?;
        }
        Ok(ids)
    }
}

impl Findings {
    fn arrive(&mut self, page: Page, unloaded: List) -> Result<(), Error> {
        if unloaded.len() > 0 {
            self.arrivals.insert(page, unloaded);
        }
        Selection::check_room(self.arrivals.values())
    }

    fn note(&mut self, page: Page, list: &List) {
        if let Some(example) = list.example() {
            self.count(page, list.len(), || example.to_string());
        }
    }

    /// Counts documents of `page` that are loaded out of their turn.
    pub fn count(&mut self, page: Page, count: usize, example: impl FnOnce() -> String) {
        let kind = match page {
            Page::Range(_) => Irregular::Late,
            Page::Strays => Irregular::Stray,
            Page::Ahead => Irregular::Ahead,
        };
        self.irregular.entry(kind).or_insert_with(|| (0, example())).0 += count;
    }

    pub fn merge(&mut self, other: Self) {
        for (kind, (count, example)) in other.irregular {
            self.irregular.entry(kind).or_insert((0, example)).0 += count;
        }
    }

    /// Tells the job of the documents that are loaded out of their turn.
    pub fn report(&self, field: &str, supervisor: &Handle<dyn Supervisor>) {
        for (kind, (count, example)) in &self.irregular {
            let (name, what) = match kind {
                Irregular::Late => ("late_documents", "have arrived behind the mark".to_owned()),
                Irregular::Stray => ("stray_documents", format!("have no `{field}`, or one of another type")),
                Irregular::Ahead => ("future_documents", format!("are more than a day ahead in `{field}`")),
            };
            supervisor.count(name, *count as u64);
            supervisor.note(&format!(
                "documents that {what} are loaded all the same: {count}, such as {example}"
            ));
        }
    }
}
