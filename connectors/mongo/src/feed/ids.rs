//! Divides a collection by its `_id` index.

use std::ops::Range;

use bson::{Bson, Document, RawDocumentBuf, doc};
use futures::TryStreamExt;
use mongodb::action::Find;
use mongodb::options::Hint;
use serde::{Deserialize, Serialize};
use unmoor_records::Error;

use super::read_view::Kind;
use super::server::{Bounds, Collection};

/// The fewest documents for a split. Fewer are read sooner than divided.
const MIN_SPLIT_DOCUMENTS: u64 = 100_000;

/// What one cursor reads.
#[derive(Clone, Serialize, Deserialize)]
pub enum Ids {
    All,
    /// From one `_id` up to but not including another, whatever their types.
    Span(Box<Range<Bson>>),
    /// The one `_id` that no span can include.
    MaxKey,
    /// The part at this position in the job's bounds.
    Part(usize),
}

impl Bounds {
    /// The bounds of a split that reads these `ids`, which from then on are positions in the new bounds.
    pub fn share_of(&self, ids: &mut [Ids]) -> Self {
        let mut parts = Vec::new();
        for ids in ids {
            let Ids::Part(position) = ids else {
                parts = self.parts.clone();
                break;
            };
            parts.push(self.parts[*position].clone());
            *position = parts.len() - 1;
        }
        Self {
            parts,
            is_by_id: self.is_by_id,
            read_view: self.read_view.clone(),
        }
    }
}

impl Collection {
    /// Lists of `Ids` for up to `count` splits. `parallelism` decides how many cursors they are in all, if it is given.
    /// With `is_remote`, the splits are for other machines.
    pub async fn divide(&self, count: usize, is_remote: bool) -> Result<Vec<Vec<Ids>>, Error> {
        let cursors = match self.parallelism {
            Some(cursors) => cursors,
            None if self.pipeline.is_some() => 1,
            None if self.bounds.is_some() => {
                let size: i64 = self.parts().iter().map(|part| part.ids.count).sum();
                count.min((size.unsigned_abs() / MIN_SPLIT_DOCUMENTS) as usize)
            }
            // A filter may have an index that is far better.
            None if !self.filter.is_empty() || self.index.is_some() => 1,
            None => {
                let documents = self.documents().await?;
                let size = self
                    .try_ask(documents.estimated_document_count().max_time(self.patience()))
                    .await?;
                count.min((size.unwrap_or(0) / MIN_SPLIT_DOCUMENTS) as usize)
            }
        };
        let mut spans = self.spans(cursors).await?;
        // A read that can resume follows the index with one cursor too.
        let is_open_to_choice = self.parallelism.is_none()
            && !is_remote
            && matches!(spans[0], Ids::Span(_))
            && self.bookmark(&Ids::All, &self.read_view().await?)?.is_none();
        if is_open_to_choice && !self.do_spans_pay(&spans).await? {
            spans = vec![Ids::All];
        }
        let last = spans.pop_if(|last| matches!(last, Ids::MaxKey));
        let mut splits: Vec<_> = spans
            .chunks(spans.len().div_ceil(count.min(cursors).max(1)))
            .map(<[Ids]>::to_vec)
            .collect();
        if let Some(split) = splits.last_mut() {
            split.extend(last.clone());
        }
        Ok(splits)
    }

    /// About `count` similar parts, in the index's order.
    pub(super) async fn spans(&self, count: usize) -> Result<Vec<Ids>, Error> {
        // A pipeline has to see all of its documents at once.
        if !self.parts().is_empty() && self.pipeline.is_none() {
            return Ok((0..self.parts().len()).map(Ids::Part).collect());
        }
        let cuts = if count > 1 && self.bounds.is_none() {
            self.cuts(count).await?
        } else {
            Vec::new()
        };
        if cuts.is_empty() {
            return Ok(vec![Ids::All]);
        }
        let ends = cuts.iter().chain([&Bson::MaxKey]);
        let spans = [&Bson::MinKey].into_iter().chain(&cuts).zip(ends);
        Ok(spans
            .map(|(from, to)| Ids::Span((from.clone()..to.clone()).into()))
            .chain([Ids::MaxKey])
            .collect())
    }

    /// What keeps the job from reading with the `parallelism` that it asks for.
    pub async fn obstacle(&self) -> Result<Option<&'static str>, Error> {
        Ok(match self.read_view().await?.kind {
            _ if self.parallelism.unwrap_or(1) == 1 || self.bounds.is_some() => None,
            Kind::Unknown => Some("the privilege `listCollections`, to see that all cursors read one collection"),
            Kind::Clustered | Kind::View | Kind::TimeSeries => Some("an `_id` index to split by"),
            _ => needs_its_own_index(&Bson::from(&self.filter)).then_some("a filter that can follow the `_id` index"),
        })
    }

    async fn cuts(&self, count: usize) -> Result<Vec<Bson>, Error> {
        let is_asked_for = self.parallelism.is_some();
        let kind = self.read_view().await?.kind;
        // A capped collection's own order means something.
        let has_index = kind == Kind::Plain || (kind == Kind::Capped && is_asked_for);
        if !has_index || needs_its_own_index(&Bson::from(&self.filter)) {
            return Ok(Vec::new());
        }
        let size = 256 * count as u32;
        // The server groups and sorts, so that equality and order are its own, collation included.
        let pipeline = [
            doc! { "$sample": { "size": size } },
            doc! { "$group": { "_id": "$_id" } },
            doc! { "$sort": { "_id": 1 } },
        ];
        let documents = self.documents().await?;
        // With room to spare, one reply has all of it and closes the cursor.
        let sampling = documents
            .aggregate(pipeline)
            .batch_size(size + 1)
            .with_type::<RawDocumentBuf>();
        let sampling = async { sampling.await?.try_collect().await };
        let sample: Vec<_> = self.try_ask(sampling).await?.unwrap_or_default();
        let step = sample.len().div_ceil(count).max(1);
        // One that is not UTF-8 makes no bound.
        let ids = sample
            .into_iter()
            .step_by(step)
            .skip(1)
            .filter_map(|raw| Document::try_from(raw).ok()?.remove("_id"));
        let cuts: Vec<_> = ids.filter(|id| !matches!(id, Bson::MinKey | Bson::MaxKey)).collect();
        if is_asked_for {
            return Ok(cuts);
        }
        let Some(cut) = cuts.first() else {
            return Ok(cuts);
        };
        // Not every server that speaks this protocol takes bounds on an index.
        let probe = within(documents.find(doc! {}), cut, &Bson::MaxKey).limit(1).batch();
        Ok(self.try_ask(probe).await?.map_or_else(Vec::new, |_| cuts))
    }
}

/// Bounds on the index, unlike `$gte` and `$lt`, take in `_id`s of every type.
pub fn within<'a>(find: Find<'a, Document>, from: &Bson, to: &Bson) -> Find<'a, Document> {
    find.hint(Hint::Keys(doc! { "_id": 1 }))
        .min(doc! { "_id": from })
        .max(doc! { "_id": to })
}

pub fn needs_its_own_index(filter: &Bson) -> bool {
    match filter {
        Bson::Document(conditions) => conditions.iter().any(|(key, inner)| {
            ["$text", "$near", "$nearSphere"].contains(&key.as_str()) || needs_its_own_index(inner)
        }),
        Bson::Array(alternatives) => alternatives.iter().any(needs_its_own_index),
        _ => false,
    }
}
