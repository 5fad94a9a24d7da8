//! Divides a collection by its `_id` index.

use std::ops::Range;

use bson::{Bson, Document, RawDocumentBuf, doc};
use futures::TryStreamExt;
use mongodb::action::Find;
use mongodb::options::Hint;
use mongodb::results::CollectionType;
use serde::{Deserialize, Serialize};
use unmoor_records::Error;

use super::server::Collection;

/// Less than this is read sooner than divided.
const MIN_SPLIT_DOCUMENTS: u64 = 100_000;

/// What one cursor reads.
#[derive(Clone, Serialize, Deserialize)]
pub enum Ids {
    All,
    /// From one `_id` up to but not including another, whatever their types.
    Span(Box<Range<Bson>>),
    /// The one `_id` that no span can include.
    MaxKey,
}

impl Collection {
    /// Lists of `Ids` for up to `count` splits. `parallelism` decides how many cursors they are in all, if it is given.
    pub async fn divide(&self, count: usize) -> Result<Vec<Vec<Ids>>, Error> {
        let cursors = match self.parallelism {
            Some(cursors) => cursors,
            // A filter, or a mark, may have an index that is far better.
            None if !self.filter.is_empty() || !self.bounds.after.is_empty() || self.pipeline.is_some() => 1,
            None => {
                let documents = self.collection().await?;
                let size = self.try_ask(documents.estimated_document_count().max_time(self.patience())).await?;
                count.min((size.unwrap_or(0) / MIN_SPLIT_DOCUMENTS) as usize)
            }
        };
        let mut spans = self.spans(cursors).await?;
        let last = spans.pop_if(|last| matches!(last, Ids::MaxKey));
        let mut splits: Vec<_> = spans.chunks(spans.len().div_ceil(count)).map(<[Ids]>::to_vec).collect();
        splits.last_mut().into_iter().for_each(|split| split.extend(last.clone()));
        Ok(splits)
    }

    /// About `count` similar parts, in the index's order.
    pub(super) async fn spans(&self, count: usize) -> Result<Vec<Ids>, Error> {
        let cuts = if count > 1 { self.cuts(count).await? } else { Vec::new() };
        if cuts.is_empty() {
            return Ok(vec![Ids::All]);
        }
        let ends = cuts.iter().chain([&Bson::MaxKey]);
        let spans = [&Bson::MinKey].into_iter().chain(&cuts).zip(ends);
        Ok(spans.map(|(from, to)| Ids::Span((from.clone()..to.clone()).into())).chain([Ids::MaxKey]).collect())
    }

    async fn cuts(&self, count: usize) -> Result<Vec<Bson>, Error> {
        let (database, is_asked_for) = (self.database().await?, self.parallelism.is_some());
        let has_index = self.try_ask(self.listing(&database)).await?.flatten().is_some_and(|found| {
            // A capped collection's own order means something.
            let may_reorder = is_asked_for || found.options.capped != Some(true);
            found.collection_type == CollectionType::Collection && found.id_index.is_some() && may_reorder
        });
        if !has_index || needs_its_own_index(&Bson::from(&self.filter)) {
            if is_asked_for {
                tracing::warn!(
                    "one cursor reads {self}, since it has no `_id` index to split by or the filter needs another"
                );
            }
            return Ok(Vec::new());
        }
        let size = 256 * count as u32;
        // The server groups and sorts, so that equality and order are its own, collation included.
        let pipeline = [
            doc! { "$sample": { "size": size } },
            doc! { "$group": { "_id": "$_id" } },
            doc! { "$sort": { "_id": 1 } },
        ];
        let documents = self.collection().await?;
        // With room to spare, one reply has all of it and closes the cursor.
        let sampling = documents.aggregate(pipeline).batch_size(size + 1).with_type::<RawDocumentBuf>();
        let sampling = async { sampling.await?.try_collect().await };
        let sample: Vec<_> = self.try_ask(sampling).await?.unwrap_or_default();
        let step = sample.len().div_ceil(count).max(1);
        // One that is not UTF-8 makes no bound.
        let ids =
            sample.into_iter().step_by(step).skip(1).filter_map(|raw| Document::try_from(raw).ok()?.remove("_id"));
        let cuts: Vec<_> = ids.filter(|id| !matches!(id, Bson::MinKey | Bson::MaxKey)).collect();
        let Some(cut) = cuts.first().filter(|_| !is_asked_for) else { return Ok(cuts) };
        // Not every server that speaks this protocol takes bounds on an index.
        let probe = within(documents.find(doc! {}), cut, &Bson::MaxKey).limit(1).batch();
        Ok(self.try_ask(probe).await?.map_or_else(Vec::new, |_| cuts))
    }
}

/// Bounds on the index, unlike `$gte` and `$lt`, take in `_id`s of every type.
pub fn within<'a>(find: Find<'a, Document>, from: &Bson, to: &Bson) -> Find<'a, Document> {
    find.hint(Hint::Keys(doc! { "_id": 1 })).min(doc! { "_id": from }).max(doc! { "_id": to })
}

fn needs_its_own_index(filter: &Bson) -> bool {
    match filter {
        Bson::Document(conditions) => conditions.iter().any(|(key, inner)| {
            ["$text", "$near", "$nearSphere"].contains(&key.as_str()) || needs_its_own_index(inner)
        }),
        Bson::Array(alternatives) => alternatives.iter().any(needs_its_own_index),
        _ => false,
    }
}
