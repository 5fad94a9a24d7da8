//! Asks a server where a read is to end, before that read starts.

use std::time::Duration;

use bson::oid::ObjectId;
use bson::{Bson, DateTime, Document, Timestamp, doc};
use futures::TryStreamExt;
use unmoor_records::{Error, Mark, Window};

use super::position::Position;
use crate::feed::{Bounds, Collection};

/// A mark lists the documents that have its very value, if those are no more than this.
const MAX_TIES: usize = 20_000;
const MAX_TIES_BYTES: usize = 512 << 10;

/// Clocks and time zones do not account for more.
const FAR_AHEAD_MILLIS: i64 = 86_400_000;

pub struct Incremental {
    pub field: String,
    pub lag: Duration,
    /// For the mark, in place of the collection's.
    pub name: Option<String>,
    /// A checksum of the job's filter or pipeline.
    pub selection: u32,
}

struct Survey<'a> {
    job: &'a Incremental,
    collection: &'a Collection,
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
        let mut survey = Survey { job: self, collection, warnings };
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
        if position.selection != i64::from(self.job.selection) {
            self.warnings.push(format!(
                "the table's mark {} is from a job with another filter or pipeline, and what is before it is not read: \
                 if that is another job, give each its own `mark_name`",
                mark.text
            ));
        }
        Ok(position)
    }

    /// `None` if there is nothing to load, and never was.
    async fn end(&mut self, after: Option<&Position>) -> Result<Option<Position>, Error> {
        let field = &self.job.field;
        let from = match after {
            Some(Position { top, ties: None, .. }) => doc! { "$gt": top },
            Some(Position { top, .. }) => doc! { "$gte": top },
            None => doc! { "$type": ["number", "string", "objectId", "date", "timestamp"] },
        };
        let newest = match self.highest(from.clone()).await? {
            None if after.is_none() && self.count(doc! {}).await? > 0 => {
                let types = "a date, an ObjectId, a number, a string or a timestamp";
                return Err(self.error(format!("no document has {types} in `{field}`, its `incremental_field`")));
            }
            newest => newest,
        };
        let top = match newest {
            Some(newest) if let Some(horizon) = self.horizon(&newest).await? => {
                self.highest(from.into_iter().chain([("$lte".to_owned(), horizon)]).collect()).await?
            }
            newest => newest,
        };
        let (top, ties) = match (top, after) {
            (Some(top), _) => (top.clone(), self.ties(top).await?),
            (None, Some(after)) => (after.top.clone(), after.ties.clone()),
            (None, None) => return Ok(None),
        };
        let strays = self.strays(&top, after).await?;
        Ok(Some(Position { field: field.clone(), top, ties, strays, selection: self.job.selection.into() }))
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

    async fn strays(&mut self, top: &Bson, after: Option<&Position>) -> Result<i64, Error> {
        let field = &self.job.field;
        let neither = ["$lte", "$gt"].map(|side| doc! { field: { "$not": { side: top } } });
        let strays = self.count(doc! { "$and": neither.to_vec() }).await?;
        if let Some(more @ 1..) = after.map(|after| strays - after.strays) {
            self.warnings.push(format!(
                "{more} more documents have no `{field}`, or one of another type than {top}, and those are not loaded"
            ));
        }
        Ok(strays)
    }

    async fn count(&self, condition: Document) -> Result<i64, Error> {
        let documents = self.collection.collection().await?;
        Ok(self.collection.ask(documents.count_documents(self.collection.selection([condition]))).await? as i64)
    }

    fn error(&self, problem: impl std::fmt::Display) -> Error {
        Error::failed(format!("{}: {problem}", self.collection))
    }
}
