//! Checks that a table's mark and roster are this job's, has the survey made, and says where it ends.

use std::sync::{Arc, atomic};
use std::time::Duration;

use bson::oid::ObjectId;
use bson::{Bson, DateTime, Timestamp, doc};
use unmoor_records::{Error, Loaded, Mark, Shelf, Supervisor, Window};
use unmoor_spi::Handle;

use super::confirmation::{Confirmation, Expectation};
use super::index::Index;
use super::oplog::Checkpoint;
use super::origin::{SourceIdentity, checksum};
use super::position::Position;
use super::review::Redone;
use super::roster::{Contents, Roster, damage, unlike};
use super::selection::Selection;
use super::survey::Survey;
use super::sweep::Sweep;
use crate::feed::{Bounds, Collection, Kind};
use crate::runtime;

/// The default lag: twice as long as MongoDB lets a transaction run, so that what is written together loads together.
const USUAL_LAG: Duration = Duration::from_secs(120);

/// How far ahead a time may be before it is a mistake. Clocks and time zones do not account for more.
const FAR_AHEAD_MILLIS: i64 = 86_400_000;

pub struct Incremental {
    pub field: String,
    pub lag: Option<Duration>,
    /// The name of the job's marks.
    pub name: String,
    /// The text of the job's filter or pipeline.
    pub selection: String,
}

/// One job, and what its sink has told it.
struct IncrementalRun<'a> {
    job: &'a Incremental,
    window: Window,
    shelf: Handle<dyn Shelf>,
    may_sweep: bool,
    supervisor: &'a Handle<dyn Supervisor>,
}

/// How far a job reads in a field of times.
#[derive(Default)]
struct Horizon {
    /// The last value that is old enough.
    last: Option<Bson>,
    far_ahead: Option<Bson>,
}

/// What a survey has found.
pub struct Surveyed {
    /// The collection, for a read of just the new documents or for the `sweep`.
    pub collection: Collection,
    pub sweep: Option<Arc<Sweep>>,
    /// The mark at which those documents end. `None` if there is nothing to load, and never was.
    pub end: Option<Mark>,
    /// The check to make once the documents have been read.
    pub confirmation: Option<Confirmation>,
}

/// How a run has ended its look at the collection.
struct Outcome {
    survey: Survey,
    sweep: Option<Arc<Sweep>>,
    mark: Mark,
}

impl Incremental {
    /// Finds the documents of `collection` that are not `loaded` yet. With `may_sweep`, this image will read
    /// them all.
    pub fn survey(
        &self,
        collection: &Arc<Collection>,
        loaded: Option<Loaded>,
        may_sweep: bool,
        supervisor: &Handle<dyn Supervisor>,
    ) -> Result<Surveyed, Error> {
        let Some(Loaded {
            window,
            shelf: Some(shelf),
        }) = loaded
        else {
            let problem = "`incremental_field` needs a sink with a shelf, for the roster of the documents that it has";
            return Err(Error::Invalid(problem.to_owned()));
        };
        let go_on = || supervisor.go_on_after(collection.surveyed.swap(0, atomic::Ordering::Relaxed));
        let run = IncrementalRun {
            job: self,
            window,
            shelf,
            may_sweep,
            supervisor,
        };
        let found = runtime::finish(run.survey(collection), &go_on).map_err(|error| collection.name_in(error))?;
        let read_view = runtime::finish(collection.read_view(), &go_on)?;
        let mut bounds = Bounds {
            parts: Vec::new(),
            is_by_id: self.field == "_id",
            read_view,
        };
        let Some(Outcome {
            mut survey,
            sweep,
            mark,
        }) = found
        else {
            return Ok(Surveyed {
                collection: collection.within(bounds),
                sweep: None,
                end: None,
                confirmation: None,
            });
        };
        if let Some(sweep) = sweep {
            return Ok(Surveyed {
                collection: sweep.input(collection),
                sweep: Some(sweep.clone()),
                end: Some(mark),
                confirmation: Some(Confirmation::new(survey, Expectation::Sweep(sweep))),
            });
        }

        let strays = unlike(&self.field, &survey.specimen);
        let (parts, expected) = survey
            .selection
            .take_parts(&survey.index, &bounds.read_view, &strays)
            .map_err(|error| collection.name_in(error))?
            .into_iter()
            .unzip();
        bounds.parts = parts;
        Ok(Surveyed {
            collection: collection.within(bounds),
            sweep: None,
            end: Some(mark),
            confirmation: Some(Confirmation::new(survey, Expectation::Parts(expected))),
        })
    }
}

impl IncrementalRun<'_> {
    /// Makes the survey, and returns it with the new mark. `None` if there is nothing to load, and never was.
    async fn survey(&self, collection: &Arc<Collection>) -> Result<Option<Outcome>, Error> {
        let read_view = collection.read_view().await?;
        let origin = SourceIdentity::of(collection, &read_view, &self.job.selection);
        self.check_other_rows(&origin)?;
        let marks = self.shelf.marks();
        let last = marks
            .last()
            .map(|mark| Ok::<_, Error>((mark, Position::of_mark(mark)?)))
            .transpose()?;
        let contents = Contents::read(&self.shelf)?;
        let (field, earlier) = match (&contents, &last) {
            (Some(contents), _) => (&contents.field, &contents.origin),
            (None, Some((_, position))) if position.load.is_none() => (&position.field, &position.origin),
            (None, Some(_)) => return Err(damage()),
            (None, None) => (&self.job.field, &origin),
        };
        self.check_origin(field, earlier, &origin)?;
        let is_another_collection = earlier.has_another_identity(&origin);

        let index = Index::open(collection.clone(), self.job.field.clone()).await?;
        let Some(specimen) = self
            .specimen(&index, last.as_ref().map(|(_, position)| position))
            .await?
        else {
            return Ok(None);
        };
        let horizon = self.horizon(collection, &specimen).await?;
        let last_id = if read_view.identity.is_some() {
            index.last_id().await?
        } else {
            None
        };
        let needs_adoption = contents.is_none();
        let contents = contents.unwrap_or_else(|| Contents::new(self.job.field.clone(), origin.clone()));
        let mut survey = Survey {
            index,
            read_view,
            roster: Roster::new(self.shelf.clone(), contents),
            redone: Redone::NONE,
            specimen,
            far_ahead: horizon.far_ahead,
            selection: Selection::new(collection),
            findings: Default::default(),
        };
        let mut lacking = if needs_adoption {
            survey.adopt(&marks, &self.shelf.rows()?).await?
        } else {
            Vec::new()
        };
        if is_another_collection {
            survey.roster.doubt();
        }
        survey.redone = self.redone(&survey.roster.contents)?;
        lacking.retain(|(loads, _)| !survey.redone.overlaps(*loads));
        self.check_lacking(&lacking, &marks)?;
        if needs_adoption && !marks.is_empty() {
            self.supervisor.note(
                "the table's marks are from a release that kept no roster, so what lies behind them is checked only by its \
                 number, in which a deleted or updated document can hide one that came late",
            );
        }

        let new_top = if survey.redone.is_open_ended() {
            new_top(&survey, horizon.last).await?
        } else {
            None
        };
        let Some(top) = new_top.clone().or_else(|| survey.roster.top().cloned()) else {
            return Ok(None);
        };
        let checkpoint = Checkpoint::of(&survey.index, &survey.read_view).await?;
        let is_first = needs_adoption && marks.is_empty() && survey.redone.is_open_ended();
        let sweep = if is_first && self.may_sweep {
            let documents = collection.estimate().await?;
            Sweep::plan(&survey, &top, documents.unwrap_or(u64::MAX))
        } else {
            None
        };
        if sweep.is_none() {
            self.search(&mut survey, checkpoint, new_top).await?;
        }
        self.report(&survey);

        let contents = &mut survey.roster.contents;
        contents.origin.update(&origin);
        let mark = match &self.window.until {
            Some(mark) => {
                // Under another filter or collection, this run may have dropped entries of documents that nobody has written.
                let is_alike = |earlier: &Checkpoint| checkpoint.is_some_and(|own| own.has_scope_of(*earlier));
                contents.checkpoint = contents.checkpoint.filter(is_alike);
                mark.clone()
            }
            None => {
                contents.loads += 1;
                contents.last_id = last_id;
                contents.checkpoint = checkpoint;
                let field = self.job.field.clone();
                Position {
                    field,
                    top,
                    load: Some(contents.loads),
                    ties: None,
                    strays: None,
                    origin,
                }
                .to_mark()?
            }
        };
        survey.roster.save()?;
        Ok(Some(Outcome { survey, sweep, mark }))
    }

    /// Finds and selects the documents behind the mark, and those beyond it up to `new_top`.
    async fn search(
        &self,
        survey: &mut Survey,
        checkpoint: Option<Checkpoint>,
        new_top: Option<Bson>,
    ) -> Result<(), Error> {
        survey.look_behind(checkpoint).await?;
        survey.take_arrivals()?;
        if let Some(top) = new_top {
            survey.look_beyond(top, &doc! {}).await?;
        }
        let missing = survey.forget_missing().await?;
        if let Some(problem) = survey.findings.reuse.problem() {
            self.ask("reused_ids", &problem)?;
            survey.roster.contents.doubted_load = 0;
        }
        self.check_missing(missing)
    }

    fn ask(&self, loss: &str, message: &str) -> Result<(), Error> {
        self.supervisor.ask_to_lose(loss, message).map_err(Error::for_good)
    }

    /// Checks that the table has none of the job's documents before the job's first load.
    fn check_other_rows(&self, origin: &SourceIdentity) -> Result<(), Error> {
        if !self.window.has_unmarked_rows {
            return Ok(());
        }
        let others = self.shelf.other_marks();
        let may_overlap = |mark| Position::of_mark(mark).is_ok_and(|position| position.origin.may_overlap(origin));
        let problem = match others.iter().find(|mark| may_overlap(mark)) {
            Some(_) => "the table has rows of this collection under another `mark_name`, and they may be loaded twice",
            None if others.is_empty() => "the table has rows and no mark, so every document would be added to them",
            None => return Ok(()),
        };
        let cure = "to load it afresh, run once with `mode = \"overwrite\"` and `replace = \"table\"`";
        self.ask("unmarked_rows", &format!("{problem}: {cure}"))
    }

    fn check_origin(&self, field: &str, earlier: &SourceIdentity, origin: &SourceIdentity) -> Result<(), Error> {
        if field != self.job.field {
            return Err(Error::Invalid(format!(
                "the table was loaded by `{field}`, which says nothing of `{}`: load it afresh with `replace = \"table\"`",
                self.job.field
            )));
        }
        let Some(difference) = earlier.difference(origin) else {
            return Ok(());
        };
        let problem = format!(
            "the table's mark is from another {difference}, whose rows would stay beside this job's: \
             to add this job's rows from the start, give it a new `mark_name` and run it once with `--allow unmarked_rows`, or load the table afresh with `replace = \"table\"`"
        );
        self.ask("changed_source", &problem)
    }

    fn check_lacking(&self, lacking: &[((u32, u32), u64)], marks: &[Mark]) -> Result<(), Error> {
        if lacking.is_empty() {
            return Ok(());
        }
        let count: u64 = lacking.iter().map(|(_, count)| count).sum();
        let ends: Vec<_> = lacking
            .iter()
            .map(|&((_, last), _)| &*marks[last as usize - 1].text)
            .collect();
        let problem = format!(
            "at least {count} documents lie behind the mark of an earlier release and are not in the table, since they came \
             late or were skipped. They belong to the loads that end at {:.500}. That release kept no roster, so allow this \
             loss once and then load those days again, or load the table afresh with `mode = \"overwrite\"` and \
             `replace = \"table\"`",
            ends.join(", ")
        );
        self.ask("missed_documents", &problem)
    }

    fn check_missing(&self, count: usize) -> Result<(), Error> {
        if count == 0 {
            return Ok(());
        }
        let problem = format!(
            "{count} of the documents whose rows this run replaces have since expired, or been deleted or updated, \
             so the table would lose those rows"
        );
        self.supervisor.ask_to_lose("fewer_rows", &problem)
    }

    /// The numbers of the window's loads.
    fn redone(&self, contents: &Contents) -> Result<Redone, Error> {
        let number = |mark: &Mark| {
            let adopted = || {
                contents
                    .adopted
                    .iter()
                    .rposition(|other| *other == checksum(&mark.state))
            };
            Position::of_mark(mark)?
                .load
                .or_else(|| adopted().map(|at| at as u32 + 1))
                .ok_or_else(damage)
        };
        let after = self.window.after.as_ref().map_or(Ok(0), number)?;
        Ok(Redone {
            first: after + 1,
            last: self.window.until.as_ref().map(number).transpose()?,
        })
    }

    async fn specimen(&self, index: &Index, last: Option<&Position>) -> Result<Option<Bson>, Error> {
        if let Some(position) = last {
            return Ok(Some(position.top.clone()));
        }
        let specimen = index.specimen().await?;
        if specimen.is_none() && index.has_any(doc! {}).await? {
            let types = "a date, an ObjectId, a number, a string or a timestamp";
            return Err(Error::failed(format!(
                "no document has {types} in `{}`, its `incremental_field`",
                self.job.field
            )));
        }
        Ok(specimen)
    }

    /// How far the job reads, by the server's clock: so one wrong clock cannot carry the mark past future documents.
    async fn horizon(&self, collection: &Collection, specimen: &Bson) -> Result<Horizon, Error> {
        let (of_millis, usual_lag): (fn(i64) -> Bson, _) = match specimen {
            Bson::DateTime(_) => (|millis| DateTime::from_millis(millis).into(), USUAL_LAG),
            Bson::Timestamp(_) => (
                |millis| {
                    Timestamp {
                        time: second(millis),
                        increment: u32::MAX,
                    }
                    .into()
                },
                USUAL_LAG,
            ),
            Bson::ObjectId(_) => (
                |millis| ObjectId::from_parts(second(millis), [u8::MAX; 5], [u8::MAX; 3]).into(),
                Duration::ZERO,
            ),
            _ if self.job.lag.is_none_or(|lag| lag.is_zero()) => return Ok(Horizon::default()),
            other => {
                let field = &self.job.field;
                return Err(Error::failed(format!(
                    "`lag_seconds` needs dates, ObjectIds or timestamps, and `{field}` has {other}"
                )));
            }
        };
        let greeting = collection.greeting().await?;
        let now = greeting
            .get_datetime("localTime")
            .map_err(|_| Error::failed("the server does not tell the time"))?;
        let lag = self.job.lag.unwrap_or(usual_lag).as_millis() as i64;
        Ok(Horizon {
            last: Some(of_millis(now.timestamp_millis() - lag)),
            far_ahead: Some(of_millis(now.timestamp_millis() + FAR_AHEAD_MILLIS)),
        })
    }

    fn report(&self, survey: &Survey) {
        let field = &self.job.field;
        survey.findings.report(field, self.supervisor);
        if survey.index.name.is_none() && matches!(survey.read_view.kind, Kind::Plain | Kind::Capped) {
            let collection = &survey.index.collection;
            self.supervisor.note(&format!(
                "{collection} has no index on `{field}`, so each run reads all of it several times"
            ));
        }
    }
}

/// Where the load ends: at the highest value above the roster's top, and up to `last`.
async fn new_top(survey: &Survey, last: Option<Bson>) -> Result<Option<Bson>, Error> {
    let field = &survey.index.field;
    let within = |side: &str, value: &Bson| {
        let mut sides = doc! { side: value };
        sides.extend(last.clone().map(|last| ("$lte".to_owned(), last)));
        doc! { field: sides }
    };
    let condition = match (survey.roster.top(), &last) {
        (Some(top), _) => within("$gt", top),
        (None, Some(last)) => doc! { field: { "$lte": last } },
        // The specimen itself is there.
        (None, None) => within("$gte", &survey.specimen),
    };
    let highest = survey.index.nth(condition, -1, 0).await?;
    if highest.is_some() || survey.roster.top().is_some() {
        return Ok(highest);
    }
    // A first load needs a mark, even if all that is due lies out of the order.
    let has_any_due = survey.index.has_any(survey.out_of_order()).await?;
    Ok(if has_any_due { last } else { None })
}

fn second(millis: i64) -> u32 {
    (millis / 1000).clamp(0, u32::MAX.into()) as u32
}
