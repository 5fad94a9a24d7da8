//! The conversions as a table, and as properties over documents of every BSON type.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type, TimestampMicrosecondType,
};
use bson::spec::BinarySubtype;
use bson::{Binary, Bson, Document, RawDocumentBuf, doc};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::query;

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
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
        (any::<[u8; 16]>(), prop::sample::select(vec![BinarySubtype::Generic, BinarySubtype::Uuid]))
            .prop_map(|(bytes, subtype)| Binary { subtype, bytes: bytes.into() }.into()),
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

fn raw(document: &Document) -> RawDocumentBuf {
    document.try_into().unwrap()
}

fn column(path: &str, kind: &str) -> ColumnSpec {
    ColumnSpec::declared(path.replace('.', "_"), path.split('.').map(str::to_owned).collect(), kind.parse().unwrap())
}

fn decode(
    columns: Vec<ColumnSpec>,
    policy: OnBadValue,
    documents: &[Document],
) -> Result<(RecordBatch, [u64; 2]), String> {
    let mut decoder = Decoder::new(columns, policy, None);
    documents.iter().try_for_each(|document| decoder.push(&raw(document)))?;
    Ok((decoder.finish().unwrap(), decoder.counts().map(|(_, count)| count)))
}

fn inferred(documents: &[Document]) -> Vec<ColumnSpec> {
    let mut inference = Inference::default();
    documents.iter().for_each(|document| inference.add(&raw(document)).unwrap());
    inference.into_columns()
}

/// The stored value as text, or `None` if it was refused.
fn converted(value: &str, kind: &str, zone: Option<&str>) -> Option<String> {
    let mut decoder =
        Decoder::new(vec![column("v", kind)], OnBadValue::Fail, zone.map(|name| TimeZone::get(name).unwrap()));
    decoder.push(&raw(&query::parse(&format!("{{ v: {value} }}")).unwrap())).ok()?;
    let array = decoder.finish().unwrap().column(0).clone();
    Some(match kind.split('(').next().unwrap() {
        _ if array.is_null(0) => "NULL".to_owned(),
        "boolean" => array.as_boolean().value(0).to_string(),
        "int" => array.as_primitive::<Int32Type>().value(0).to_string(),
        "bigint" => array.as_primitive::<Int64Type>().value(0).to_string(),
        "float" => array.as_primitive::<Float32Type>().value(0).to_string(),
        "double" => array.as_primitive::<Float64Type>().value(0).to_string(),
        "decimal" => array.as_primitive::<Decimal128Type>().value_as_string(0),
        "date" => array.as_primitive::<Date32Type>().value(0).to_string(),
        "timestamp" => array.as_primitive::<TimestampMicrosecondType>().value(0).to_string(),
        "binary" => format!("{:?}", array.as_binary::<i32>().value(0)),
        _ => array.as_string::<i32>().value(0).to_owned(),
    })
}

#[test]
fn a_conversion_is_made_only_if_it_loses_nothing() {
    for (value, kind, expected) in [
        ("null", "int", Some("NULL")),
        ("3.0", "int", Some("3")),
        ("3.5", "int", None),
        ("2147483648", "int", None),
        ("128", "tinyint", None),
        ("'42'", "bigint", Some("42")),
        ("'007'", "bigint", None),
        ("9.223372036854775808e18", "bigint", None),
        ("NumberDecimal('1.20E+2')", "bigint", Some("120")),
        ("1", "boolean", Some("true")),
        ("2", "boolean", None),
        ("9007199254740993", "double", None),
        ("NumberDecimal('0.1')", "double", Some("0.1")),
        ("NumberDecimal('0.10000000000000000001')", "double", None),
        ("0.1", "float", Some("0.1")),
        ("0.123456789", "float", None),
        ("19.99", "decimal(10,2)", Some("19.99")),
        ("19.999", "decimal(10,2)", None),
        ("NumberDecimal('-1.500')", "decimal(3,2)", Some("-1.50")),
        ("10", "decimal(3,2)", None),
        ("NumberDecimal('NaN')", "decimal(3,2)", None),
        ("ISODate('1969-12-31T23:59:59.999Z')", "timestamp", Some("-1000")),
        ("ISODate('1969-12-31T23:59:59.999Z')", "date", Some("-1")),
        ("ISODate('9999-12-31T23:59:59Z')", "date", Some("2932896")),
        ("Date(253402300800000)", "timestamp", None),
        ("[Date(1700000000000000)]", "string", Some(r#"[{"$date":{"$numberLong":"1700000000000000"}}]"#)),
        ("Date(1700000000000000)", "string", Some(r#"{"$date":{"$numberLong":"1700000000000000"}}"#)),
        ("'1970-01-01 01:00:00+01:00'", "timestamp", Some("0")),
        ("'1970-01-01T00:00:00.0000001Z'", "timestamp", None),
        ("'01/02/2024'", "date", None),
        ("5", "timestamp", None),
        ("Timestamp(1, 2)", "bigint", Some("4294967298")),
        ("ObjectId('65a0000000000000000000ff')", "string", Some("65a0000000000000000000ff")),
        ("UUID('00112233-4455-6677-8899-aabbccddeeff')", "string", Some("00112233-4455-6677-8899-aabbccddeeff")),
        (
            "{ a: [1, ObjectId('65a0000000000000000000ff')] }",
            "string",
            Some(r#"{"a":[1,{"$oid":"65a0000000000000000000ff"}]}"#),
        ),
        ("'né😀'", "varchar(3)", Some("né😀")),
        ("'four'", "char(3)", None),
        ("BinData(0, 'AQI=')", "binary", Some("[1, 2]")),
        ("[1]", "int", None),
    ] {
        assert_eq!(converted(value, kind, None).as_deref(), expected, "{value} as {kind}");
    }
}

#[test]
fn a_named_zone_decides_the_day_and_times_without_an_offset() {
    let paris = |value, kind| converted(value, kind, Some("Europe/Paris"));
    assert_eq!(paris("ISODate('1970-01-01T23:30:00Z')", "date").as_deref(), Some("1"));
    assert_eq!(paris("'1970-01-02'", "date").as_deref(), Some("1"));
    assert_eq!(paris("'1970-01-01T01:00:00'", "timestamp").as_deref(), Some("0"));
    assert_eq!(paris("'2024-10-27T02:30:00'", "timestamp"), None);
}

#[test]
fn a_bad_value_fails_becomes_null_or_takes_its_row_along() {
    let documents = [doc! { "s": "x", "a": [{ "n": 1 }, { "n": "one" }] }, doc! { "a": [{ "n": 2 }], "s": "y" }];
    let run = |policy| decode(vec![column("s", "string"), column("a", "array<struct<n:int>>")], policy, &documents);
    let numbers = |batch: &RecordBatch| {
        batch
            .column(1)
            .as_list::<i32>()
            .values()
            .as_struct()
            .column(0)
            .as_primitive::<Int32Type>()
            .iter()
            .collect::<Vec<_>>()
    };

    assert!(
        run(OnBadValue::Fail)
            .unwrap_err()
            .starts_with("field `a.1.n` has the string \"one\", which cannot be stored as int")
    );
    let (nulled, counts) = run(OnBadValue::Null).unwrap();
    assert_eq!((numbers(&nulled), counts), (vec![Some(1), None, Some(2)], [1, 0]));
    let (skipped, counts) = run(OnBadValue::Skip).unwrap();
    assert_eq!(
        (numbers(&skipped), counts, skipped.column(0).as_string::<i32>().value(0)),
        (vec![Some(2)], [0, 1], "y")
    );
}

#[test]
fn paths_follow_keys_and_indices_and_prefer_the_exact_case() {
    let documents = [doc! { "userId": 1, "a": { "b": [7, 8] } }, doc! { "USERID": 2, "userid": 3, "a": 5 }];
    let (batch, _) =
        decode(vec![column("userid", "int"), column("a.b.1", "int")], OnBadValue::Fail, &documents).unwrap();
    let values = |at: usize| batch.column(at).as_primitive::<Int32Type>().iter().collect::<Vec<_>>();
    assert_eq!([values(0), values(1)], [[Some(1), Some(3)], [Some(8), None]]);
    let through_an_array = decode(vec![column("a.b.c", "int")], OnBadValue::Fail, &documents);
    assert!(through_an_array.unwrap_err().starts_with("field `a.b` is an array"));
}

#[test]
fn what_first_shows_up_after_the_sample_is_never_dropped() {
    let sample = [doc! { "n": 1, "s": "x", "d": { "a": 1 } }];
    for (late, field) in [
        (doc! { "new": 1 }, "new"),
        (doc! { "d": { "b": 1 } }, "d.b"),
        (doc! { "s": 5 }, "s"),
        (doc! { "n": 0.5 }, "n"),
    ] {
        let problem = decode(inferred(&sample), OnBadValue::Fail, &[late]).unwrap_err();
        assert!(problem.starts_with(&format!("field `{field}` ")), "{problem}");
    }
    assert!(decode(inferred(&[]), OnBadValue::Fail, &sample).is_err());
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn inferred_columns_hold_their_whole_sample(documents in prop::collection::vec(any_document(), 0..6)) {
        prop_assert_eq!(decode(inferred(&documents), OnBadValue::Fail, &documents).map(|(batch, _)| batch.num_rows()), Ok(documents.len()));
    }

    #[test]
    fn skipping_gives_the_rows_of_the_good_documents_alone(documents in prop::collection::vec(any_document(), 0..8)) {
        let columns = || vec![column("a", "string"), column("b", "array<bigint>"), column("c", "map<string,struct<a:double>>"), column("d.a", "date")];
        let good: Vec<_> = documents.iter().filter(|&document| decode(columns(), OnBadValue::Fail, std::slice::from_ref(document)).is_ok()).cloned().collect();
        let (batch, [_, skipped]) = decode(columns(), OnBadValue::Skip, &documents).unwrap();
        prop_assert_eq!((batch, skipped as usize), (decode(columns(), OnBadValue::Fail, &good).unwrap().0, documents.len() - good.len()));
    }

    #[test]
    fn a_decimal_keeps_its_digits_or_is_refused(digits in any::<i64>(), places in 0..20u32, scale in 0..20u32) {
        let stored = converted(&format!("NumberDecimal('{digits}E-{places}')"), &format!("decimal(38,{scale})"), None);
        let (wide, unit) = (i128::from(digits) * 10_i128.pow(scale), 10_i128.pow(places));
        prop_assert_eq!(stored.map(|text| text.replace('.', "").parse::<i128>().unwrap()), (wide % unit == 0).then_some(wide / unit));
    }

    #[test]
    fn a_damaged_document_gives_a_whole_row_or_none(document in any_document(), at in any::<prop::sample::Index>(), byte in any::<u8>()) {
        let mut bytes = document.to_vec().unwrap();
        *at.get_mut(&mut bytes) = byte;
        if let Ok(damaged) = RawDocument::from_bytes(&bytes) {
            let mut decoder = Decoder::new(inferred(&[document]), OnBadValue::Fail, None);
            let is_read = decoder.push(damaged).is_ok();
            prop_assert_eq!(decoder.finish().unwrap().num_rows(), usize::from(is_read));
        }
    }
}
