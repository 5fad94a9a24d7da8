//! Asks a server where a read is to end, before that read starts.

use std::time::Duration;

use bson::oid::ObjectId;
use bson::{Bson, DateTime, Document, Timestamp, doc};
use futures::TryStreamExt;
use unmoor_records::{Error, Mark, Window};

use super::origin::Origin;
use super::position::{Position, Strays};
use crate::feed::{Bounds, Collection};

/// A mark lists the documents that have its very value, if those are no more than this.
const MAX_TIES: usize = 20_000;
const MAX_TIES_BYTES: usize = 512 << 10;

/// The types that a mark can have.
const ORDERED: [&str; 5] = ["number", "string", "objectId", "date", "timestamp"];

/// Clocks and time zones do not account for more.
const FAR_AHEAD_MILLIS: i64 = 86_400_000;

pub struct Incremental {
    pub field: String,
    pub lag: Duration,
    /// For the mark, in place of the collection's.
    pub name: Option<String>,
    /// The text of the job's filter or pipeline.
    pub selection: String,
}

struct Survey<'a> {
    job: &'a Incremental,
    collection: &'a Collection,
    origin: Origin,
    warnings: &'a mut Vec<String>,
}

impl Incremental {
    /// The bounds of the window's documents, and the mark at which they end.
    pub async fn narrow(
        &self,
        collection: &Collection,
        window: Window,
        warnings: &mut Vec<String>,
    ) -> Result<(Bounds, Option<Mark>), Error> {
        if window.has_unmarked_rows && self.name.is_none() {
            return Err(Error::Invalid(format!(
                "the table has rows and no mark, so all of {collection} would be added to them: run once with \
                 `mode = \"overwrite\"` and `replace = \"table\"`, or if those rows are others, give a `mark_name`"
            )));
        }
        let mut survey =
            Survey { job: self, collection, origin: Origin::of(collection, &self.selection).await, warnings };
        let after = window.after.map(|mark| survey.recall(&mark)).transpose()?;
        let until = match window.until {
            Some(mark) => Some(survey.recall(&mark)?),
            None => survey.end(after.as_ref()).await?,
        };
        let bounds = Bounds {
            after: after.as_ref().map(Position::after).unwrap_or_default(),
            until: until.as_ref().map_or_else(|| doc! { "_id": { "$in": [] } }, Position::until),
        };
        Ok((bounds, until.as_ref().map(Position::to_mark).transpose()?))
    }
}

impl Survey<'_> {
    fn recall(&mut self, mark: &Mark) -> Result<Position, Error> {
        let (position, field) = (Position::of_mark(mark)?, &self.job.field);
        if position.field != *field {
            return Err(Error::Invalid(format!(
                "the table was loaded by `{}`, which says nothing of `{field}`: load it afresh with `replace = \"table\"`",
                position.field
            )));
        }
        if let Some(difference) = position.origin.difference(&self.origin) {
            let doubt = format!("the table's mark {} is from another {difference}", mark.text);
            if self.job.name.is_none() {
                return Err(Error::Invalid(format!(
                    "{doubt}, and what is before it would not be read: give this job a `mark_name` of its own, \
                     or to go on from that mark, `mark_name = \"{}\"`",
                    self.collection.namespace()
                )));
            }
            self.warnings.push(format!("{doubt}, and the job goes by it all the same, as it has that `mark_name`"));
        }
        Ok(position)
    }

    /// `None` if there is nothing to load, and never was.
    async fn end(&mut self, after: Option<&Position>) -> Result<Option<Position>, Error> {
        let field = &self.job.field;
        let from = match after {
            Some(Position { top, ties: None, .. }) => doc! { "$gt": top },
            Some(Position { top, .. }) => doc! { "$gte": top },
            None => doc! { "$type": ORDERED.to_vec() },
        };
        let newest = match self.highest(from.clone()).await? {
            None if after.is_none() && self.count(doc! {}).await? > 0 => {
                let types = "a date, an ObjectId, a number, a string or a timestamp";
                return Err(self.error(format!("no document has {types} in `{field}`, its `incremental_field`")));
            }
            Some(newest) if after.is_none() => self.check_types(&newest).await.map(|()| Some(newest))?,
            newest => newest,
        };
        let top = match newest {
            Some(newest) => match self.horizon(&newest).await? {
                Some(horizon) => self.highest(from.into_iter().chain([("$lte".to_owned(), horizon)]).collect()).await?,
                None => Some(newest),
            },
            None => None,
        };
        let (top, ties) = match (top, after) {
            (Some(top), _) => (top.clone(), self.ties(top).await?),
            (None, Some(after)) => (after.top.clone(), after.ties.clone()),
            (None, None) => return Ok(None),
        };
        let strays = self.strays(&top, after).await?;
        Ok(Some(Position { field: field.clone(), top, ties, strays, origin: self.origin.clone() }))
    }

    /// The last value that is old enough by the server's clock, for a field of times. So one wrong
    /// clock cannot carry the mark past documents that are yet to come.
    async fn horizon(&mut self, newest: &Bson) -> Result<Option<Bson>, Error> {
        let (field, lag) = (&self.job.field, self.job.lag.as_millis() as i64);
        let millis = match newest {
            Bson::DateTime(moment) => moment.timestamp_millis(),
            Bson::ObjectId(id) => id.timestamp().timestamp_millis(),
            Bson::Timestamp(stamp) => i64::from(stamp.time) * 1000,
            _ if lag == 0 => return Ok(None),
            _ => {
                return Err(self
                    .error(format!("`lag_seconds` needs dates, ObjectIds or timestamps, and `{field}` has {newest}")));
            }
        };
        let database = self.collection.database().await?;
        let greeting = self.collection.ask(database.run_command(doc! { "isMaster": 1 })).await?;
        let now = greeting.get_datetime("localTime").map_err(|_| self.error("the server does not tell the time"))?;
        let (mut end, is_ahead) = (now.timestamp_millis() - lag, millis > now.timestamp_millis() + FAR_AHEAD_MILLIS);
        if is_ahead {
            self.warnings.push(format!(
                "`{field}` is as late as {newest}, and a document is loaded only once its time has come"
            ));
        }
        // Within a second, the ObjectIds of two writers are in no order. So that second has to end first.
        if matches!(newest, Bson::ObjectId(_)) && lag == 0 && millis / 1000 >= end / 1000 {
            let rest = 1000 - end % 1000;
            tokio::time::sleep(Duration::from_millis(rest as u64)).await;
            end += rest;
        }
        let second = u32::try_from(end / 1000).unwrap_or(u32::MAX);
        Ok(Some(match newest {
            Bson::ObjectId(_) => ObjectId::from_parts(second - 1, [u8::MAX; 5], [u8::MAX; 3]).into(),
            Bson::Timestamp(_) => Timestamp { time: second, increment: u32::MAX }.into(),
            _ => DateTime::from_millis(end).into(),
        }))
    }

    async fn highest(&self, condition: Document) -> Result<Option<Bson>, Error> {
        let (field, documents) = (&self.job.field, self.collection.collection().await?);
        let find = documents.find_one(self.collection.selection([doc! { field: condition }]));
        let Some(found) = self.collection.ask(find.sort(doc! { field: -1 }).projection(doc! { field: 1 })).await?
        else {
            return Ok(None);
        };
        match field.split('.').try_fold(Bson::from(found), |value, key| value.as_document()?.get(key).cloned()) {
            Some(Bson::Array(_)) | None => {
                Err(self.error(format!("`{field}` is an array, or in one, so it has no order")))
            }
            value => Ok(value),
        }
    }

    async fn ties(&mut self, top: Bson) -> Result<Option<Vec<Bson>>, Error> {
        let (field, documents) = (&self.job.field, self.collection.collection().await?);
        if field == "_id" {
            return Ok(None);
        }
        let find = documents.find(self.collection.selection([doc! { field: &top }])).projection(doc! { "_id": 1 });
        let found = async { find.limit(MAX_TIES as i64 + 1).await?.try_collect().await };
        let found: Vec<Document> = self.collection.ask(found).await?;
        let bytes: usize = found.iter().flat_map(Document::to_vec).map(|bytes| bytes.len()).sum();
        let ids: Option<Vec<_>> = found.into_iter().map(|mut tie| tie.remove("_id")).collect();
        let ids = ids.filter(|ids| ids.len() <= MAX_TIES && bytes <= MAX_TIES_BYTES);
        if ids.is_none() && self.job.lag.is_zero() {
            self.warnings.push(format!(
                "the mark cannot list all the documents whose `{field}` is {top}, so one that gets this value \
                 later is never loaded: choose a finer field, or set `lag_seconds`"
            ));
        }
        Ok(ids)
    }

    /// Which of two types grows, nobody can tell.
    async fn check_types(&self, newest: &Bson) -> Result<(), Error> {
        let field = &self.job.field;
        match self.count(doc! { "$and": [self.unlike(newest), { field: { "$type": ORDERED.to_vec() } }] }).await? {
            0 => Ok(()),
            others => Err(self.error(format!(
                "{others} documents have another type in `{field}` than {newest}, and a mark follows only one: \
                 mend them, or choose with a filter such as {{ {field:?}: {{ $type: \"date\" }} }}"
            ))),
        }
    }

    async fn strays(&mut self, top: &Bson, after: Option<&Position>) -> Result<Strays, Error> {
        let (field, count) = (&self.job.field, self.count(self.unlike(top)).await?);
        if count == 0 {
            return Ok(Strays { count, last_id: None });
        }
        if let Some(Position { strays: before, .. }) = after {
            // As many may have been mended as have come, so their number alone does not show it.
            let is_later = doc! { "$expr": { "$gt": ["$_id", { "$literal": &before.last_id }] } };
            let later = self.count(doc! { "$and": [self.unlike(top), is_later] }).await?;
            if let more @ 1.. = later.max(count - before.count) {
                self.warnings.push(format!(
                    "{more} more documents have no `{field}`, or one of another type than {top}, and those are not loaded"
                ));
            }
        }
        let last = [
            doc! { "$match": self.collection.selection([self.unlike(top)]) },
            doc! { "$group": { "_id": null, "id": { "$max": "$_id" } } },
        ];
        let documents = self.collection.collection().await?;
        let last = self.collection.ask(async { documents.aggregate(last).await?.try_next().await }).await?;
        Ok(Strays { count, last_id: last.and_then(|mut last| last.remove("id")) })
    }

    /// The condition for documents whose field cannot be compared with `value`. Unlike `$type`, it has bounds in an index.
    fn unlike(&self, value: &Bson) -> Document {
        let neither = ["$lte", "$gt"].map(|side| doc! { &self.job.field: { "$not": { side: value } } });
        doc! { "$and": neither.to_vec() }
    }

    async fn count(&self, condition: Document) -> Result<i64, Error> {
        let documents = self.collection.collection().await?;
        Ok(self.collection.ask(documents.count_documents(self.collection.selection([condition]))).await? as i64)
    }

    fn error(&self, problem: impl std::fmt::Display) -> Error {
        Error::failed(format!("{}: {problem}", self.collection))
    }
}
