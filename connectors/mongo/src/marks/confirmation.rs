//! Makes the roster say what the read has really brought, before both are committed.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use unmoor_records::{Error, Supervisor};
use unmoor_spi::Handle;

use super::key::{Key, Sighting};
use super::review::Review;
use super::roster::{Entry, Page};
use super::selection::{Expected, WholeRange};
use super::survey::Survey;
use super::sweep::Sweep;
use crate::feed::{Deliveries, Delivery};
use crate::runtime;

/// A survey whose documents are being read.
pub struct Confirmation {
    survey: Survey,
    expectation: Expectation,
}

pub(super) enum Expectation {
    /// What the survey has found for each part of the read, in their order.
    Parts(Vec<Expected>),
    Sweep(Arc<Sweep>),
}

impl Confirmation {
    pub(super) fn new(survey: Survey, expectation: Expectation) -> Self {
        Self { survey, expectation }
    }

    /// Corrects the roster by the read's `deliveries`, or fails if the next run might miss or double a row.
    pub fn confirm(mut self, deliveries: &Deliveries, supervisor: &Handle<dyn Supervisor>) -> Result<(), Error> {
        let survey = &mut self.survey;
        let confirmed = match &self.expectation {
            Expectation::Parts(parts) => runtime::finish(survey.confirm(parts, deliveries), &|| supervisor.go_on()),
            Expectation::Sweep(sweep) => sweep.fill(survey, supervisor),
        };
        confirmed.map_err(|error| survey.index.collection.name_in(error))
    }
}

impl Survey {
    async fn confirm(&mut self, parts: &[Expected], Deliveries(deliveries): &Deliveries) -> Result<(), Error> {
        let listed: HashSet<_> = parts.iter().flat_map(Expected::listed).copied().collect();
        let mut gains = Vec::new();
        for (at, part) in parts.iter().enumerate() {
            match (part, deliveries.get(&at)) {
                (_, Some(Delivery::AsSurveyed)) | (Expected::Listed(_), None) => {}
                (Expected::Range(range), None) => self.refuse_arrivals(range).await?,
                (Expected::Listed(expected), Some(Delivery::Other(ids))) => _ = self.forget_missed(expected, ids)?,
                (Expected::Range(range), Some(Delivery::Other(ids))) => {
                    let entries = self.roster.entries(range.page)?.into_iter();
                    let places = entries
                        .filter(|entry| range.loads.contains(&entry.load))
                        .map(|entry| (range.page, entry.key));
                    let expected: Vec<_> = places.filter(|place| !listed.contains(place)).collect();
                    gains.push((range, ids, self.forget_missed(&expected, ids)?));
                }
            }
        }
        // These come last, since a document may have moved here from a part that has missed it.
        for (range, ids, gained) in gains.into_iter().filter(|(.., gained)| *gained > 0) {
            self.enter_arrivals(range, ids, gained).await?;
        }
        self.roster.save()
    }

    /// Leaves the `expected` documents that were not read to a later run. Returns how many others were read.
    fn forget_missed(&mut self, expected: &[(Page, Key)], ids: &[u64]) -> Result<usize, Error> {
        let read: HashSet<_> = ids.iter().collect();
        let mut missed = BTreeMap::<Page, HashSet<Key>>::new();
        let mut found = 0;
        for &(page, key) in expected {
            if read.contains(&key.id) {
                found += 1
            } else {
                _ = missed.entry(page).or_default().insert(key)
            }
        }
        for (page, keys) in missed {
            let mut entries = self.roster.entries(page)?;
            // Its row is being replaced, and may be its only copy.
            if entries
                .iter()
                .any(|entry| keys.contains(&entry.key) && self.is_replaced(entry.load))
            {
                return Err(changed("a document that is being loaded again"));
            }
            entries.retain(|entry| !keys.contains(&entry.key));
            self.roster.set_entries(page, entries)?;
            self.roster.summary_mut(page).digest = None;
        }
        ids.len()
            .checked_sub(found)
            .ok_or_else(|| changed("one of several documents with one `_id`"))
    }

    fn is_replaced(&self, load: u32) -> bool {
        let is_new = self.redone.is_open_ended() && load == self.roster.contents.loads;
        self.redone.contains(load) && !is_new
    }

    /// Enters the `count` documents that have arrived in `range` in time to be read.
    async fn enter_arrivals(&mut self, range: &WholeRange, ids: &[u64], count: usize) -> Result<(), Error> {
        let read: HashSet<_> = ids.iter().collect();
        let was_read = |(key, _): &(Key, Sighting)| read.contains(&key.id);
        let arrivals = self.arrivals_in(range).await?.into_iter().filter(was_read);
        let arrivals: Vec<_> = arrivals.map(|(key, sighting)| (range.page, key, sighting)).collect();
        // The table must not have them already, under other values.
        if arrivals.len() != count || !self.earlier_loads(&arrivals)?.is_empty() {
            return Err(changed("a document"));
        }
        self.roster.summary_mut(range.page).digest = None;
        self.roster.add(
            range.page,
            arrivals
                .iter()
                .map(|&(_, key, _)| Entry {
                    key,
                    load: *range.loads.end(),
                })
                .collect(),
        )
    }

    /// Fails if a document has arrived in `range`. This is for a read that cannot say which documents it has brought.
    async fn refuse_arrivals(&self, range: &WholeRange) -> Result<(), Error> {
        if range.digest.is_some() && self.index.digest(range.condition.clone()).await? == range.digest {
            return Ok(());
        }
        self.arrivals_in(range)
            .await?
            .first()
            .map_or(Ok(()), |(_, sighting)| Err(changed(&sighting.to_string())))
    }

    async fn arrivals_in(&self, range: &WholeRange) -> Result<Vec<(Key, Sighting)>, Error> {
        let mut review = Review::new(&self.read_view, self.redone, range.page);
        review.expect(self.roster.entries(range.page)?);
        self.index
            .scan(range.condition.clone(), |found| review.see(found))
            .await?;
        review.unloaded.into_sightings()
    }
}

fn changed(what: &str) -> Error {
    Error::failed(format!(
        "{what} has come or gone among those that were being read, so nothing is published: run the job again"
    ))
}
