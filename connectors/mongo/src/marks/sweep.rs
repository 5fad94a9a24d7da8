//! A first load that makes its roster from the documents that it reads.
//!
//! A survey has the server look each document up before the read does so again. But a table that has nothing yet wants
//! nearly everything. So a *sweep* reads the whole collection as a plain job would. Each reader has a `sieve`, which drops
//! the documents that are too young and enters the others in a `ledger`. At the end the ledgers become the roster.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use bson::oid::ObjectId;
use bson::{Bson, RawBson};
use serde::{Deserialize, Serialize};
use unmoor_records::{Error, Supervisor};
use unmoor_spi::Handle;

use super::index::Digest;
use super::ledger::{Ledger, cannot_keep};
use super::roster::{Entry, Page};
use super::scale::Scale;
use super::survey::{Findings, Survey};
use crate::feed::Kind;

/// So many values are sampled for each page. The pages' sizes then differ by about a fifth.
const SAMPLES_FOR_A_PAGE: u64 = 32;

/// The sweeps of this image. Ledgers are too large for a tally, so the reader of a split finds its sweep here.
static SWEEPS: Mutex<Vec<Weak<Sweep>>> = Mutex::new(Vec::new());

pub struct Sweep {
    id: ObjectId,
    pub(super) path: Vec<String>,
    pub(super) scale: Scale,
    /// The points at which the pages end. The last is the new mark.
    ends: Vec<i128>,
    far_ahead: Option<i128>,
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
    /// Plans a sweep up to `top`, and gives the empty roster its pages. `None` if the job needs a survey.
    pub(super) async fn plan(survey: &mut Survey, top: &Bson) -> Result<Option<Arc<Self>>, Error> {
        let path: Vec<_> = survey.index.field.split('.').map(str::to_owned).collect();
        let (true, Some(scale)) = (can_sweep(survey, &path), Scale::ending_at(top)) else {
            return Ok(None);
        };
        let point = |value: &Bson| scale.point(RawBson::try_from(value.clone()).ok()?.as_raw_bson_ref());
        let Some(last) = point(top) else {
            return Ok(None);
        };
        let Some(mut ends) = cuts(survey, scale).await? else {
            return Ok(None);
        };
        ends.retain(|&end| end < last && scale.value_at(end).is_some());
        for end in ends.iter().filter_map(|&end| scale.value_at(end)) {
            survey.roster.add_range(end);
        }
        ends.push(last);
        survey.roster.add_range(top.clone());

        let sweep = Arc::new(Self {
            id: ObjectId::new(),
            path,
            scale,
            ends,
            far_ahead: survey.far_ahead.as_ref().and_then(point),
            results: Mutex::default(),
        });
        let mut sweeps = lock(&SWEEPS);
        sweeps.retain(|other| other.strong_count() > 0);
        sweeps.push(Arc::downgrade(&sweep));
        Ok(Some(sweep))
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

    pub(super) fn of(share: Share) -> Result<Arc<Self>, Error> {
        let sweeps = lock(&SWEEPS);
        let mut alive = sweeps.iter().filter_map(Weak::upgrade);
        alive.find(|sweep| sweep.id == share.sweep).ok_or_else(|| {
            let problem = "the split is of a job that has ended, or was planned by another loader without `is_remote`";
            Error::Invalid(problem.to_owned())
        })
    }

    /// The page for a value that lies at `point`, or `None` if its document is left to a later run.
    pub(super) fn page(&self, point: i128) -> Option<Page> {
        let at = self.ends.partition_point(|&end| end < point);
        if at < self.ends.len() {
            return Some(Page::Range(at));
        }
        self.far_ahead.is_some_and(|far| point > far).then_some(Page::Ahead)
    }

    pub(super) fn hand_in(&self, share: Share, sifted: Sifted) {
        if let Some(result) = lock(&self.results).get_mut(share.number as usize) {
            *result = Some(sifted);
        }
    }

    /// Enters all that the readers have brought in the roster of `survey`.
    pub(super) fn fill(&self, survey: &mut Survey, supervisor: &Handle<dyn Supervisor>) -> Result<(), Error> {
        let results = std::mem::take(&mut *lock(&self.results));
        let Some(results) = results.into_iter().collect::<Option<Vec<_>>>() else {
            let problem = "not all rows were read, and the mark would move past the others: nothing is published";
            return Err(Error::failed(problem));
        };
        let load = survey.roster.contents.loads;
        for page in survey.roster.pages() {
            supervisor.go_on()?;
            let mut entries = Vec::new();
            let mut digest = Some(Digest::default());
            for Sifted { ledger, .. } in &results {
                let keys = ledger.keys(page).map_err(cannot_keep)?;
                entries.extend(keys.into_iter().map(|key| Entry { key, load }));
                digest = Digest::of_both(digest, ledger.digest(page));
            }
            survey.roster.add(page, entries)?;
            survey.roster.summary_mut(page).digest = digest;
        }
        for sifted in results {
            survey.findings.merge(sifted.findings);
        }
        survey.findings.report(&survey.index.field, supervisor);
        survey.roster.save()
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

/// Rising points that cut a sample of the values into pages. `None` if the server gives no sample.
async fn cuts(survey: &Survey, scale: Scale) -> Result<Option<Vec<i128>>, Error> {
    let Some(documents) = survey.index.collection.estimate().await? else {
        return Ok(None);
    };
    let pages = documents.div_ceil(survey.page_capacity().unsigned_abs());
    if pages <= 1 {
        return Ok(Some(Vec::new()));
    }
    let Some(sample) = survey.index.sample(pages * SAMPLES_FOR_A_PAGE).await? else {
        return Ok(None);
    };
    let mut points: Vec<_> = sample.iter().filter_map(|found| scale.point(found.value())).collect();
    points.sort_unstable();
    let mut cuts: Vec<_> = points
        .into_iter()
        .step_by(SAMPLES_FOR_A_PAGE as usize)
        .skip(1)
        .collect();
    cuts.dedup();
    Ok(Some(cuts))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
