//! Inputs for tests, such as documents of every BSON type.

use bson::spec::BinarySubtype;
use bson::{Binary, Bson, Document};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use unmoor_records::{Part, Template};

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// The option's `text`, with `value` at each `<>`.
pub fn template(option: &str, text: &str, value: &str) -> Template {
    let variable = Part {
        text: value.to_owned(),
        variable: Some("X".to_owned()),
    };
    let parts = text.split("<>").flat_map(|text| {
        [
            variable.clone(),
            Part {
                text: text.to_owned(),
                variable: None,
            },
        ]
    });
    let parts = parts
        .skip(1)
        .filter(|part| part.variable.is_some() || !part.text.is_empty())
        .collect();
    Template {
        keys: vec![option.to_owned()],
        parts,
    }
}

pub fn any_document() -> impl Strategy<Value = Document> {
    let scalar = prop_oneof![
        prop::sample::select(vec![
            Bson::Null,
            Bson::Undefined,
            Bson::MinKey,
            Bson::MaxKey,
            Bson::Double(f64::INFINITY)
        ]),
        any::<bool>().prop_map(Bson::from),
        any::<i32>().prop_map(Bson::from),
        any::<i64>().prop_map(Bson::from),
        (prop::num::f64::NORMAL).prop_map(Bson::from),
        (any::<i64>(), -45..25)
            .prop_map(|(digits, exponent)| Bson::Decimal128(format!("{digits}E{exponent}").parse().unwrap())),
        r#"[a-z"\\{}\né😀]{0,6}"#.prop_map(Bson::from),
        prop_oneof![any::<i64>(), -1_000_000_000_000..4_000_000_000_000_i64]
            .prop_map(|millis| bson::DateTime::from_millis(millis).into()),
        any::<[u8; 12]>().prop_map(|bytes| bson::oid::ObjectId::from_bytes(bytes).into()),
        (
            any::<[u8; 16]>(),
            prop::sample::select(vec![BinarySubtype::Generic, BinarySubtype::Uuid])
        )
            .prop_map(|(bytes, subtype)| Binary {
                subtype,
                bytes: bytes.into()
            }
            .into()),
        any::<(u32, u32)>().prop_map(|(time, increment)| bson::Timestamp { time, increment }.into()),
        "[a-z]{0,3}"
            .prop_flat_map(|text| prop::sample::select(vec![Bson::JavaScriptCode(text.clone()), Bson::Symbol(text)])),
    ];
    let document = |values| prop::collection::vec(("[a-d]", values), 0..4).prop_map(Document::from_iter);
    let value = scalar.prop_recursive(3, 12, 3, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Bson::Array),
            document(inner).prop_map(Bson::Document)
        ]
    });
    document(value.boxed())
}
