//! A first load that makes its roster from the documents that it reads.
//!
//! A survey has the server look each document up before the read does so again. But a table that has nothing yet wants
//! nearly everything. So a *sweep* reads the whole collection as a plain job would. Each reader has a `sieve`, which leaves
//! young documents to a later run and enters the others in a `ledger`. At the end the ledgers are cut into the roster's pages.

use std::sync::{Arc, Mutex, Weak};

use bson::oid::ObjectId;
use bson::{Bson, RawBson};
use serde::{Deserialize, Serialize};
use unmoor_records::{Error, Supervisor};
use unmoor_spi::Handle;

use super::index::Digest;
use super::ledger::{Ledger, Merge, cannot_keep};
use super::roster::{Entry, Page};
use super::scale::Scale;
use super::survey::{Findings, Survey};
use crate::feed::{Collection, Kind};
use crate::runtime::lock;

/// The points of the documents that belong to no range. They come after all others.
pub(super) const STRAYS: i128 = i128::MAX - 1;
pub(super) const AHEAD: i128 = i128::MAX;

/// A plain cursor meets a document again that is deleted and inserted meanwhile. For so many documents, a reader keeps
/// their ids in memory to notice that. More are read in the order of `_id`, which costs the server more.
const MAX_REMEMBERED_IDS: u64 = 1_500_000;

/// The sweeps of this image. Ledgers are too large for a tally, so the reader of a split finds its sweep here.
static SWEEPS: Mutex<Vec<Weak<Sweep>>> = Mutex::new(Vec::new());

pub struct Sweep {
    id: ObjectId,
    pub(super) path: Vec<String>,
    pub(super) scale: Scale,
    /// The new mark, and its point.
    top: Bson,
    pub(super) last: i128,
    pub(super) far_ahead: Option<i128>,
    /// About how many documents there are, if a reader can remember the ids of so many.
    few_documents: Option<u64>,
    /// For each share, the work of the last reader that has got to its end.
    results: Mutex<Vec<Option<Sifted>>>,
}

/// One reader's part in a sweep.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Share {
    sweep: ObjectId,
    number: u32,
}

/// What a reader has brought.
#[derive(Default)]
pub(super) struct Sifted {
    pub ledger: Ledger,
    pub findings: Findings,
}

impl Sweep {
    /// Plans a sweep up to `top`, for an empty roster and about so many `documents`. `None` if the job needs a survey.
    pub(super) fn plan(survey: &Survey, top: &Bson, documents: u64) -> Option<Arc<Self>> {
        let path: Vec<_> = survey.index.field.split('.').map(str::to_owned).collect();
        let few_documents = (documents <= MAX_REMEMBERED_IDS).then_some(documents);
        let may_resume = survey.index.collection.resume != Some(false);
        let can_avoid_repeats = few_documents.is_some() || may_resume;
        if !can_sweep(survey, &path) || !can_avoid_repeats {
            return None;
        }
        let scale = Scale::ending_at(top)?;
        let point = |value: &Bson| scale.point(RawBson::try_from(value.clone()).ok()?.as_raw_bson_ref());
        let sweep = Arc::new(Self {
            id: ObjectId::new(),
            path,
            scale,
            top: top.clone(),
            last: point(top)?,
            far_ahead: survey.far_ahead.as_ref().and_then(point),
            few_documents,
            results: Mutex::default(),
        });
        let mut sweeps = lock(&SWEEPS);
        sweeps.retain(|other| other.strong_count() > 0);
        sweeps.push(Arc::downgrade(&sweep));
        Some(sweep)
    }

    /// The collection, as this sweep has to read it.
    pub fn input(&self, collection: &Collection) -> Collection {
        let mut collection = collection.for_sweep(self.path.join("."));
        if self.few_documents.is_none() {
            collection.resume = Some(true);
        }
        collection
    }

    /// Gives one more reader a share. The roster is not complete until that share has been read to its end.
    pub fn add_share(&self) -> Share {
        let mut results = lock(&self.results);
        results.push(None);
        Share {
            sweep: self.id,
            number: results.len() as u32 - 1,
        }
    }

    pub fn of(share: Share) -> Result<Arc<Self>, Error> {
        let sweeps = lock(&SWEEPS);
        let mut alive = sweeps.iter().filter_map(Weak::upgrade);
        alive.find(|sweep| sweep.id == share.sweep).ok_or_else(|| {
            let problem = "the split is of a job that has ended, or was planned by another loader without `is_remote`";
            Error::Invalid(problem.to_owned())
        })
    }

    /// About how many ids a reader has to remember. `None` if it reads in their order, as one of several does.
    pub(super) fn ids_to_remember(&self) -> Option<u64> {
        let is_undivided = lock(&self.results).len() == 1;
        if is_undivided { self.few_documents } else { None }
    }

    pub(super) fn hand_in(&self, share: Share, sifted: Sifted) {
        if let Some(result) = lock(&self.results).get_mut(share.number as usize) {
            *result = Some(sifted);
        }
    }

    /// Enters all that the readers have brought in the roster of `survey`.
    pub(super) fn fill(&self, survey: &mut Survey, supervisor: &Handle<dyn Supervisor>) -> Result<(), Error> {
        let results = std::mem::take(&mut *lock(&self.results));
        let Some(mut results) = results.into_iter().collect::<Option<Vec<_>>>() else {
            let problem = "not all rows were read, and the mark would move past the others: nothing is published";
            return Err(Error::failed(problem));
        };
        let mut lines = Merge::of(results.iter_mut().map(|sifted| &mut sifted.ledger)).map_err(cannot_keep)?;
        let mut has_ended = false;
        while !has_ended {
            supervisor.go_on()?;
            let mut draft = Draft::new(survey);
            let end = self.take_range(&mut lines, &mut draft, survey.page_capacity())?;
            has_ended = end.is_none();
            let page = survey.roster.add_range(end.unwrap_or_else(|| self.top.clone()));
            draft.enter(page, survey)?;
        }
        for (page, point) in [(Page::Strays, STRAYS), (Page::Ahead, AHEAD)] {
            let mut draft = Draft::new(survey);
            draft.take_all_at(point, &mut lines)?;
            draft.enter(page, survey)?;
        }
        for sifted in results {
            survey.findings.merge(sifted.findings);
        }
        survey.findings.report(&survey.index.field, supervisor);
        survey.roster.save()
    }

    /// Takes the `lines` of the next page of ranges. Returns its highest value, or `None` if it is the last.
    fn take_range(&self, lines: &mut Merge<'_>, draft: &mut Draft, capacity: i64) -> Result<Option<Bson>, Error> {
        while let Some(point) = lines.next_point().filter(|&point| point <= self.last) {
            draft.take_all_at(point, lines)?;
            if draft.entries.len() as i64 >= capacity
                && point < self.last
                && let Some(end) = self.scale.value_at(point)
            {
                return Ok(Some(end));
            }
        }
        Ok(None)
    }
}

/// A page that is being filled.
struct Draft {
    load: u32,
    entries: Vec<Entry>,
    digest: Option<Digest>,
}

impl Draft {
    fn new(survey: &Survey) -> Self {
        Self {
            load: survey.roster.contents.loads,
            entries: Vec::new(),
            digest: Some(Digest::default()),
        }
    }

    /// Equal values stay together, since no condition could part them.
    fn take_all_at(&mut self, point: i128, lines: &mut Merge<'_>) -> Result<(), Error> {
        while lines.next_point() == Some(point)
            && let Some(line) = lines.pop().map_err(cannot_keep)?
        {
            let own = line.hash.map(|hash| Digest {
                count: 1,
                sum: hash.into(),
            });
            self.digest = Digest::of_both(self.digest, own);
            self.entries.push(Entry {
                key: line.key,
                load: self.load,
            });
        }
        Ok(())
    }

    fn enter(self, page: Page, survey: &mut Survey) -> Result<(), Error> {
        survey.roster.summary_mut(page).digest = self.digest;
        survey.roster.add(page, self.entries)
    }
}

/// Whether a plain read brings each of the job's documents once, with its `_id` and its value.
fn can_sweep(survey: &Survey, path: &[String]) -> bool {
    let collection = &*survey.index.collection;
    // A filter may leave so few documents that the field's index is far quicker.
    let is_whole = collection.filter.is_empty() && collection.pipeline.is_none() && collection.projection.is_none();
    // To the server, a number in a path is also a position in an array.
    let has_number = path.iter().any(|key| key.bytes().all(|byte| byte.is_ascii_digit()));
    is_whole && !has_number && survey.read_view.kind == Kind::Plain && survey.read_view.has_unique_ids()
}
