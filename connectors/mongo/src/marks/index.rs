//! What a survey asks the server about the job's field. Each answer is no older than those that came before its question.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bson::spec::ElementType;
use bson::{Bson, Document, RawDocument, doc};
use futures::TryStreamExt;
use mongodb::action::Action;
use mongodb::options::Hint;
use serde::{Deserialize, Serialize};
use unmoor_records::Error;

use super::key::Sighting;
use crate::feed::{Chunk, Collection};

/// The types that a mark can have.
const ORDERED: [&str; 5] = ["number", "string", "objectId", "date", "timestamp"];

/// Hashes are cut down to this, so that the sum of billions is still a whole number.
pub const HASH_MODULUS: i64 = 1 << 31;

/// So many questions at once keep the server at work while the job goes through an answer.
const QUESTIONS_AT_ONCE: usize = 3;

#[derive(Clone)]
pub struct Index {
    pub collection: Arc<Collection>,
    pub field: String,
    /// The real index that the server has on the field, if it has one.
    pub name: Option<String>,
    /// Whether the server can hash a value, as it can from MongoDB 4.4.10 on.
    can_hash: bool,
}

/// The number of some documents, and the sum of the hashes of their values. The field's index alone gives both.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digest {
    pub count: i64,
    pub sum: i64,
}

impl Digest {
    pub fn and(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            sum: self.sum + other.sum,
        }
    }

    /// The digest of two sets of documents together, if each has one.
    pub fn of_both(one: Option<Self>, other: Option<Self>) -> Option<Self> {
        Some(one?.and(other?))
    }
}

impl Index {
    pub async fn open(collection: Arc<Collection>, field: String) -> Result<Self, Error> {
        let database = collection.database().await?;
        let documents = collection.documents().await?;
        // Unlike a list of the indexes, this needs no privilege but `find`.
        let query = doc! { "find": &collection.name, "sort": { &field: 1 } };
        let explaining = database.run_command(doc! { "explain": query, "verbosity": "queryPlanner" });
        let choice = documents.selection_criteria().cloned();
        let plan =
            collection.try_ask(explaining.optional(choice, |command, choice| command.selection_criteria(choice)));
        let name = plan.await?.and_then(|plan| index_in(&plan.into(), &field));

        let hashing = documents.aggregate([
            doc! { "$match": { "_id": { "$in": [] } } },
            doc! { "$project": { "h": hash(&field) } },
        ]);
        let can_hash = collection.try_ask(hashing).await?.is_some();
        Ok(Self {
            collection,
            field,
            name,
            can_hash,
        })
    }

    /// How many pages to ask about at once. With no index, each question is a pass over the whole collection.
    pub fn at_once(&self) -> usize {
        match self.name {
            Some(_) => QUESTIONS_AT_ONCE.min(self.collection.parallelism.unwrap_or(usize::MAX)),
            None => 1,
        }
    }

    /// A value of the type that most documents have.
    pub async fn specimen(&self) -> Result<Option<Bson>, Error> {
        let path = format!("${}", self.field);
        let kind = doc! { "$cond": [{ "$in": [{ "$type": &path }, ["int", "long", "decimal"]] }, "double", { "$type": &path }] };
        let stages = [
            doc! { "$group": { "_id": kind, "v": { "$first": &path }, "n": { "$sum": 1 } } },
            doc! { "$match": { "_id": { "$ne": "array" } } },
            doc! { "$sort": { "n": -1, "_id": 1 } },
        ];
        // NaN is a number that compares with no other.
        let is_ordered = doc! { &self.field: { "$type": ORDERED.to_vec(), "$ne": f64::NAN } };
        if self.name.is_some()
            && let Some(lowest) = self.end(is_ordered.clone(), 1).await?
            && let Some(highest) = self.end(is_ordered.clone(), -1).await?
            && is_ordered_alike(&lowest, &highest)
        {
            // An index is sorted by type first, so it has no other.
            return Ok(Some(lowest));
        }
        self.value(is_ordered, stages).await
    }

    /// The field's lowest value, or its highest for a `direction` of -1.
    async fn end(&self, condition: Document, direction: i32) -> Result<Option<Bson>, Error> {
        let stages = [
            doc! { "$sort": { &self.field: direction } },
            doc! { "$limit": 1 },
            doc! { "$project": { "v": format!("${}", self.field) } },
        ];
        // One that cannot be read is no specimen.
        let found = self.first(condition, stages).await?;
        Ok(found.and_then(|found| found.readable_value()))
    }

    pub async fn has_any(&self, condition: Document) -> Result<bool, Error> {
        Ok(self
            .first(condition, [doc! { "$limit": 1 }, doc! { "$project": { "_id": 1 } }])
            .await?
            .is_some())
    }

    /// The field's value in the document that has `skip` others before it. A `direction` of -1 starts at the highest.
    pub async fn nth(&self, condition: Document, direction: i32, skip: i64) -> Result<Option<Bson>, Error> {
        let stages = [
            doc! { "$sort": { &self.field: direction } },
            doc! { "$skip": skip },
            doc! { "$limit": 1 },
            doc! { "$project": { "v": format!("${}", self.field) } },
        ];
        let Some(found) = self.first(condition, stages).await? else {
            return Ok(None);
        };
        found.key()?;
        Bson::try_from(found.value()).map(Some).map_err(Error::failed)
    }

    /// The highest `_id` of all documents, whatever the job's filter.
    pub async fn last_id(&self) -> Result<Option<Bson>, Error> {
        let mut last = None;
        let stages = [
            doc! { "$sort": { "_id": -1 } },
            doc! { "$limit": 1 },
            doc! { "$project": { "v": "$_id" } },
        ];
        self.run(stages, None, &mut |found| {
            last = Bson::try_from(Sighting(found.to_owned()).value()).ok();
            Ok(())
        })
        .await?;
        Ok(last)
    }

    /// Whether any document that meets `condition` has a higher `_id`. Only the new end of that index is read.
    pub async fn has_id_above(&self, id: &Bson, condition: Document) -> Result<bool, Error> {
        let mut has_any = false;
        let selection = self.collection.selection([doc! { "_id": { "$gt": id } }, condition]);
        let stages = [
            doc! { "$match": selection },
            doc! { "$limit": 1 },
            doc! { "$project": { "_id": 1 } },
        ];
        self.run(stages, Some(Hint::Keys(doc! { "_id": 1 })), &mut |_| {
            has_any = true;
            Ok(())
        })
        .await?;
        Ok(has_any)
    }

    /// Those of the documents with these `ids` that meet `condition`. No other document is read.
    pub async fn among(&self, ids: Vec<Bson>, condition: Document) -> Result<Vec<Sighting>, Error> {
        let mut sightings = Vec::new();
        let stages = [
            doc! { "$match": self.collection.selection([doc! { "_id": { "$in": ids } }, condition]) },
            doc! { "$project": { "v": format!("${}", self.field) } },
        ];
        self.run(stages, Some(Hint::Keys(doc! { "_id": 1 })), &mut |found| {
            sightings.push(Sighting(found.to_owned()));
            Ok(())
        })
        .await?;
        Ok(sightings)
    }

    /// The digest of the documents that meet `condition`, or `None` if the server cannot make one.
    pub async fn digest(&self, condition: Document) -> Result<Option<Digest>, Error> {
        if !self.can_hash {
            return Ok(None);
        }
        let sums = doc! { "_id": null, "count": { "$sum": 1_i64 }, "sum": { "$sum": hash(&self.field) } };
        let found = self.first(condition, [doc! { "$group": sums }]).await?;
        let read = |Sighting(sums)| bson::deserialize_from_slice(sums.as_bytes()).map_err(Error::failed);
        found.map_or(Ok(Digest::default()), read).map(Some)
    }

    /// Shows each document to `visit`, in no order, and returns the digest of just those.
    pub async fn scan(
        &self,
        condition: Document,
        mut visit: impl FnMut(Sighting) -> Result<(), Error>,
    ) -> Result<Option<Digest>, Error> {
        let mut shown = doc! { "v": format!("${}", self.field) };
        if self.can_hash {
            shown.insert("h", hash(&self.field));
        }
        let mut digest = Digest::default();
        self.select(condition, [doc! { "$project": shown }], &mut |found| {
            let sighting = Sighting(found.to_owned());
            digest = digest.and(Digest {
                count: 1,
                sum: sighting.hash().unwrap_or(0),
            });
            self.collection.surveyed.fetch_add(1, Ordering::Relaxed);
            visit(sighting)
        })
        .await?;
        Ok(self.can_hash.then_some(digest))
    }

    async fn value(
        &self,
        condition: Document,
        stages: impl IntoIterator<Item = Document>,
    ) -> Result<Option<Bson>, Error> {
        let found = self.first(condition, stages).await?;
        let unreadable =
            || Error::failed("a document has an `incremental_field` that is not UTF-8: mend that document");
        found
            .map(|found| found.readable_value().ok_or_else(unreadable))
            .transpose()
    }

    async fn first(
        &self,
        condition: Document,
        stages: impl IntoIterator<Item = Document>,
    ) -> Result<Option<Sighting>, Error> {
        let mut first = None;
        self.select(condition, stages, &mut |found| {
            first.get_or_insert_with(|| Sighting(found.to_owned()));
            Ok(())
        })
        .await?;
        Ok(first)
    }

    /// Runs `stages` over the job's documents that meet `condition`.
    async fn select(
        &self,
        condition: Document,
        stages: impl IntoIterator<Item = Document>,
        visit: Visitor<'_>,
    ) -> Result<(), Error> {
        let first = doc! { "$match": self.collection.selection([condition]) };
        self.run([first].into_iter().chain(stages), None, visit).await
    }

    async fn run(
        &self,
        stages: impl IntoIterator<Item = Document>,
        hint: Option<Hint>,
        visit: Visitor<'_>,
    ) -> Result<(), Error> {
        let collection = &*self.collection;
        let documents = collection.documents().await?;
        let mut session = collection.session(false).await?;
        let aggregation = documents
            .aggregate(stages)
            .optional(hint, |aggregation, hint| aggregation.hint(hint));
        let mut cursor = collection
            .ask(
                aggregation
                    .allow_disk_use(true)
                    .batch_size(1 << 16)
                    .session(&mut session)
                    .batch(),
            )
            .await?;
        let mut batches = cursor.stream(&mut session);
        while let Some(batch) = collection.ask(batches.try_next()).await? {
            let chunk = Chunk::of_reply(batch)?;
            for at in 0..chunk.len() {
                visit(chunk.document(at)?)?;
            }
        }
        drop(batches);
        collection.follow(&session);
        Ok(())
    }
}

type Visitor<'a> = &'a mut dyn FnMut(&RawDocument) -> Result<(), Error>;

/// Whether both are of one of the types that a mark can have.
fn is_ordered_alike(one: &Bson, other: &Bson) -> bool {
    let kind = |value: &Bson| match value.element_type() {
        ElementType::Int32 | ElementType::Int64 | ElementType::Decimal128 => ElementType::Double,
        kind => kind,
    };
    kind(one) == kind(other) && kind(one) != ElementType::Array
}

/// An expression for a hash of `field`.
fn hash(field: &str) -> Document {
    doc! { "$mod": [{ "$toHashedIndexKey": format!("${field}") }, HASH_MODULUS] }
}

/// The name of an index that a plan follows, if its first key is `field`.
fn index_in(plan: &Bson, field: &str) -> Option<String> {
    match plan {
        Bson::Document(step) => match (step.get_str("indexName"), step.get_document("keyPattern")) {
            (Ok(name), Ok(keys)) if keys.keys().next().is_some_and(|key| key == field) => Some(name.to_owned()),
            _ => step.values().find_map(|inner| index_in(inner, field)),
        },
        Bson::Array(steps) => steps.iter().find_map(|step| index_in(step, field)),
        _ => None,
    }
}
