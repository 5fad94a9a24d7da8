//! Shortcuts and splits, against the general code going through all documents in turn.

use std::collections::BTreeSet;

use arrow_array::RecordBatch;
use bson::{Bson, Document, RawDocument};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::*;
use crate::shortcuts::both_ways;
use crate::testing::{any_document, seeded};

/// Documents that are mostly of one shape, as a collection's are: the shortcuts need keys that they have met.
fn any_collection() -> impl Strategy<Value = Vec<Vec<u8>>> {
    let change = (
        any::<Index>(),
        any::<Index>(),
        select(&b"\x00\x01\x02\x03\x04\x08\x09\x0a\x10\x12\xffaAB."[..]),
        0..4,
    );
    (
        prop::collection::vec(any_document(), 1..4),
        prop::collection::vec(change, 1..10),
    )
        .prop_map(|(shapes, changes)| {
            let document = |(shape, at, byte, is_kept): (Index, Index, u8, i32)| {
                // Keys on either side of the length that is compared in one step.
                let longer = |(key, value): (&String, &Bson)| {
                    (
                        key.repeat(if *key == "a" {
                            1
                        } else {
                            key.as_bytes()[0] as usize - 83
                        }),
                        value.clone(),
                    )
                };
                let mut bytes = Document::from_iter(shape.get::<Document>(&shapes).iter().map(longer))
                    .to_vec()
                    .unwrap();
                if let [_, _, _, _, within @ .., _] = &mut bytes[..]
                    && is_kept == 0
                    && !within.is_empty()
                {
                    *at.get_mut(within) = byte;
                }
                bytes
            };
            changes.into_iter().map(document).collect()
        })
}

fn infer(documents: &[Vec<u8>]) -> Result<Inference, String> {
    let mut inference = Inference::default();
    for bytes in documents.iter() {
        inference.add(RawDocument::from_bytes(bytes).unwrap())?;
    }
    Ok(inference)
}

fn described(inference: Inference) -> String {
    let warnings = inference.notes();
    let columns = inference.into_columns().into_iter();
    let columns: Vec<_> = columns
        .map(|it| (it.name, it.kind, bson::serialize_to_bson(&it.origin).unwrap()))
        .collect();
    format!("{columns:?} {warnings:?}")
}

/// The columns of the first two documents, as if they came from `origin`.
fn columns(documents: &[Vec<u8>], origin: &Option<ColumnOrigin>) -> Vec<ColumnSpec> {
    let columns = infer(&documents[..documents.len().min(2)])
        .map(Inference::into_columns)
        .unwrap_or_default();
    columns
        .into_iter()
        .map(|column| ColumnSpec {
            origin: origin.clone().unwrap_or(column.origin),
            ..column
        })
        .collect()
}

fn decode(
    columns: Vec<ColumnSpec>,
    policy: OnBadValue,
    documents: &[Vec<u8>],
) -> (RecordBatch, Vec<Result<String, String>>, Decoder) {
    let mut decoder = Decoder::new(columns, policy, None);
    let endings = documents
        .iter()
        .map(|bytes| {
            decoder
                .push(RawDocument::from_bytes(bytes).unwrap())
                .map(|()| format!("{:?}", decoder.faults()))
        })
        .collect();
    (decoder.finish().unwrap(), endings, decoder)
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn shortcuts_change_no_column_row_count_or_message(documents in any_collection()) {
        let [general, quick] = both_ways(|| infer(&documents).map(described));
        prop_assert_eq!(general, quick);
        for origin in [None, Some(ColumnOrigin::Declared), Some(ColumnOrigin::Table)] {
            for policy in [OnBadValue::Fail, OnBadValue::Null, OnBadValue::Skip] {
                let [general, quick] = both_ways(|| {
                    let (batch, endings, decoder) = decode(columns(&documents, &origin), policy, &documents);
                    (batch, endings, decoder.counts().collect::<Vec<_>>(), decoder.losses().messages())
                });
                prop_assert_eq!(general, quick);
            }
        }
    }

    #[test]
    fn two_splits_infer_and_lose_what_one_stream_does(documents in any_collection(), cut in any::<Index>()) {
        let (early, late) = documents.split_at(cut.index(documents.len()));
        let merged = infer(early).and_then(|mut all| all.merge(infer(late)?).map(|()| all));
        prop_assert_eq!(merged.map(described), infer(&documents).map(described));

        for origin in [Some(ColumnOrigin::Declared), Some(ColumnOrigin::Table)] {
            let losses = |part| decode(columns(&documents[documents.len() - 1..], &origin), OnBadValue::Null, part).2.losses();
            let mut merged = Losses::default();
            for part in [early, late] {
                merged.merge(losses(part));
            }
            let [merged, whole] = [merged, losses(&documents)].map(|all| BTreeSet::from_iter(all.messages()));
            prop_assert_eq!(merged, whole);
        }
    }
}
