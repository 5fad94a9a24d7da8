//! The conversions as a table, and as properties over documents of every BSON type.

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type, TimestampMicrosecondType,
};
use arrow_array::{Array, RecordBatch};
use bson::{Document, RawDocument, RawDocumentBuf, doc};
use jiff::tz::TimeZone;
use proptest::prelude::*;

use super::*;
use crate::json::{Dialect, Parser};
use crate::testing::{any_document, seeded};

fn raw(document: &Document) -> RawDocumentBuf {
    document.try_into().unwrap()
}

fn column(path: &str, kind: &str) -> ColumnSpec {
    let keys = path.split('.').map(str::to_owned).collect();
    ColumnSpec {
        name: path.replace('.', "_"),
        path: keys,
        kind: kind.parse().unwrap(),
        origin: ColumnOrigin::Declared,
        conversion: None,
    }
}

/// A document of an export.
fn exported(text: impl AsRef<[u8]>) -> RawDocumentBuf {
    let mut bson = Vec::new();
    assert!(
        Parser::new(text.as_ref(), Dialect::Export, &mut bson)
            .document()
            .is_ok_and(|is_document| is_document)
    );
    RawDocumentBuf::from_bytes(bson).unwrap()
}

/// The batch, the counts that are not zero, and the warnings.
fn outcome(columns: Vec<ColumnSpec>, documents: &[&str]) -> Result<(RecordBatch, String, String), String> {
    let mut decoder = Decoder::new(columns, OnBadValue::Fail, None);
    for document in documents.iter() {
        decoder.push(&exported(document))?;
    }
    let counts = decoder
        .counts()
        .filter(|(_, count)| *count > 0)
        .map(|(name, count)| format!("{name}={count} "))
        .collect();
    Ok((
        decoder.finish().unwrap(),
        counts,
        decoder
            .losses()
            .messages()
            .into_iter()
            .map(|(_, message)| message + "\n")
            .collect(),
    ))
}

fn of_table(columns: &[(&str, &str)]) -> Vec<ColumnSpec> {
    columns
        .iter()
        .map(|(name, kind)| ColumnSpec::named(name, kind.parse().unwrap(), ColumnOrigin::Table))
        .collect()
}

fn integers(array: &dyn Array) -> Vec<Option<i32>> {
    array.as_primitive::<Int32Type>().iter().collect()
}

fn decode(
    columns: Vec<ColumnSpec>,
    policy: OnBadValue,
    documents: &[Document],
) -> Result<(RecordBatch, [u64; 2]), String> {
    let mut decoder = Decoder::new(columns, policy, None);
    for document in documents.iter() {
        decoder.push(&raw(document))?;
    }
    let counts: Vec<_> = decoder.counts().map(|(_, count)| count).collect();
    Ok((decoder.finish().unwrap(), [counts[0], counts[1]]))
}

fn inferred(documents: &[Document]) -> Vec<ColumnSpec> {
    let mut inference = Inference::default();
    for document in documents.iter() {
        inference.add(&raw(document)).unwrap();
    }
    inference.into_columns()
}

/// The stored value as text, or `None` if it was refused.
fn converted(value: &str, kind: &str, zone: Option<&str>) -> Option<String> {
    let mut decoder = Decoder::new(
        vec![column("v", kind)],
        OnBadValue::Fail,
        zone.map(|name| TimeZone::get(name).unwrap()),
    );
    decoder.push(&exported(format!("{{ v: {value} }}"))).ok()?;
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
        (
            "[Date(1700000000000000)]",
            "string",
            Some(r#"[{"$date":{"$numberLong":"1700000000000000"}}]"#),
        ),
        (
            "Date(1700000000000000)",
            "string",
            Some(r#"{"$date":{"$numberLong":"1700000000000000"}}"#),
        ),
        ("'1970-01-01 01:00:00+01:00'", "timestamp", Some("0")),
        ("'1970-01-01T00:00:00.0000001Z'", "timestamp", None),
        ("'01/02/2024'", "date", None),
        ("5", "timestamp", None),
        ("Timestamp(1, 2)", "bigint", Some("4294967298")),
        (
            "ObjectId('65a0000000000000000000ff')",
            "string",
            Some("65a0000000000000000000ff"),
        ),
        (
            "UUID('00112233-4455-6677-8899-aabbccddeeff')",
            "string",
            Some("00112233-4455-6677-8899-aabbccddeeff"),
        ),
        (
            "{ a: [1, ObjectId('65a0000000000000000000ff')] }",
            "string",
            Some(r#"{"a":[1,{"$oid":"65a0000000000000000000ff"}]}"#),
        ),
        ("'né😀'", "varchar(3)", Some("né😀")),
        ("'four'", "char(3)", None),
        ("BinData(0, 'AQI=')", "binary", Some("[1, 2]")),
        ("[1]", "int", None),
        ("{ a: 1, a: 2 }", "string", Some(r#"{"a":1,"a":2}"#)),
        ("{ a: 1, a: 2 }", "map<string,int>", None),
        ("{ '1': 1, '1.0': 2 }", "map<int,int>", None),
        (r"'\ud83d'", "string", None),
        (r"['\ud83d']", "string", None),
        (r"'\ud83d'", "binary", Some("[237, 160, 189]")),
        ("{ $date: '1970-01-01T00:00:00.000001Z' }", "timestamp", Some("1")),
        ("{ $date: '1970-01-01T00:00:00.000001Z' }", "bigint", None),
        ("{ $date: '1970-01-01T00:00:00.0000001Z' }", "timestamp", None),
        ("12345678901234567.89", "decimal(19,2)", Some("12345678901234567.89")),
        ("12345678901234567.89", "double", None),
        ("9007199254740993.0", "bigint", Some("9007199254740993")),
        ("-9223372036854775809", "bigint", None),
        ("-9223372036854775809", "decimal(19,0)", Some("-9223372036854775809")),
        (
            "12345678901234567890123456789012345678",
            "decimal(38,0)",
            Some("12345678901234567890123456789012345678"),
        ),
        (
            "[1.00000000000000000000000000000000000000000001]",
            "string",
            Some("[1.00000000000000000000000000000000000000000001]"),
        ),
        ("0.10000000000000001", "double", Some("0.1")),
        ("0.10000000000000001", "decimal(18,17)", Some("0.10000000000000001")),
        ("9.300000000000001", "decimal(3,2)", Some("9.30")),
        ("19.989999999999998", "decimal(4,2)", Some("19.99")),
        ("19.989999999999999", "decimal(4,2)", None),
        ("1234567890123456800.0", "bigint", Some("1234567890123456800")),
        ("1234567890123456800.0", "double", Some("1234567890123456800")),
        ("{ $numberDouble: '1e-400' }", "double", None),
        ("{ $date: '1970-01-02T00:00:00.1234567Z' }", "date", Some("1")),
        ("1e400", "double", None),
        ("1e-400", "double", None),
        ("1e400", "string", Some("1e400")),
        ("1e400", "binary", None),
        ("{ $numberDouble: '1e400' }", "double", None),
        (
            "{ $numberLong: '9223372036854775808' }",
            "decimal(19,0)",
            Some("9223372036854775808"),
        ),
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
    assert_eq!(
        paris("{ $date: '1970-01-01T00:00:00.000001' }", "timestamp").as_deref(),
        Some("1")
    );
    assert_eq!(paris("'2024-10-27T02:30:00'", "timestamp"), None);
}

#[test]
fn a_bad_value_fails_becomes_null_or_takes_its_row_along() {
    let documents = [
        doc! { "s": "x", "a": [{ "n": 1 }, { "n": "one" }] },
        doc! { "a": [{ "n": 2 }], "s": "y" },
    ];
    let run = |policy| {
        decode(
            vec![column("s", "string"), column("a", "array<struct<n:int>>")],
            policy,
            &documents,
        )
    };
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
    let documents = [
        doc! { "userId": 1, "a": { "b": [7, 8] } },
        doc! { "USERID": 2, "userid": 3, "a": null },
    ];
    let (batch, _) = decode(
        vec![column("userid", "int"), column("a.b.1", "int")],
        OnBadValue::Fail,
        &documents,
    )
    .unwrap();
    let values = |at: usize| batch.column(at).as_primitive::<Int32Type>().iter().collect::<Vec<_>>();
    assert_eq!([values(0), values(1)], [[Some(1), Some(3)], [Some(8), None]]);
    let through_an_array = decode(vec![column("a.b.c", "int")], OnBadValue::Fail, &documents);
    assert!(through_an_array.unwrap_err().starts_with("field `a.b` is an array"));
}

#[test]
fn a_path_that_meets_a_scalar_is_a_bad_value_unless_a_column_has_that_scalar() {
    let problem = outcome(vec![column("a.city", "string")], &["{ a: 'Rome' }"]).unwrap_err();
    assert!(
        problem.starts_with("field `a` has the string \"Rome\", which has no `city`"),
        "{problem}"
    );
    assert!(
        outcome(
            vec![column("a.city", "string"), column("a", "string")],
            &["{ a: 'Rome' }"]
        )
        .is_ok()
    );
}

#[test]
fn a_key_with_dots_stands_for_its_path_unless_the_document_has_that_too() {
    let documents = [
        "{ 'a.b': 1 }",
        "{ 'a.b': 9, a: { b: 2 } }",
        "{ a: { c: 9 }, 'a.b': 3 }",
        "{ 'a.c': 9 }",
    ];
    let (batch, _, warnings) = outcome(vec![column("a.b", "int")], &documents).unwrap();
    assert_eq!(
        (integers(batch.column(0)), &*warnings),
        (vec![Some(1), Some(2), Some(3), None], "")
    );
}

#[test]
fn a_key_finds_the_column_that_the_sink_named_for_it() {
    let distinct = unmoor_names::distinct_name("a-b");
    let columns = of_table(&[
        ("a_b", "int"),
        (&distinct, "int"),
        ("l", "array<struct<ref:int>>"),
        ("userid", "int"),
    ]);
    let (batch, counts, _) = outcome(columns, &["{ 'a-b': 2, a_b: 1, l: [{ $ref: 3 }], userId: 4 }"]).unwrap();
    let references = batch.column(2).as_list::<i32>().values().as_struct().column(0);
    let found = [batch.column(0), batch.column(1), references, batch.column(3)].map(|array| integers(array)[0]);
    assert_eq!((found, &*counts), ([1, 2, 3, 4].map(Some), ""));
}

#[test]
fn a_plain_name_takes_no_key_that_a_path_could_name_and_no_two_in_silence() {
    let (batch, ..) = outcome(vec![column("a_b", "int")], &["{ 'a-b': 1 }"]).unwrap();
    assert_eq!(integers(batch.column(0)), [None]);
    for (documents, is_merged) in [
        (["{ 'a-b': 1 }", "{ 'A-b': 2 }"], false),
        (["{ a_b: 1 }", "{ A_B: 2 }"], false),
        (["{ 'a-b': 1 }", "{ 'a b': 2 }"], true),
        (["{ 'a-b': 1 }", "{ a_b: 2 }"], true),
        (["{ a_b: 1 }", "{ 'a-b': 2 }"], true),
    ] {
        let (.., warnings) = outcome(of_table(&[("a_b", "int")]), &documents).unwrap();
        assert_eq!(warnings.contains("would share a column"), is_merged, "{documents:?}");
    }
}

#[test]
fn a_field_that_no_document_has_is_named_at_any_depth() {
    let columns = [
        ("c", "struct<firstname:int>"),
        ("l", "array<struct<sku:int>>"),
        ("m", "map<string,struct<n:int>>"),
    ];
    let columns = columns.map(|(path, kind)| column(path, kind)).into();
    let (.., warnings) = outcome(columns, &["{ c: { first_name: 1 }, l: [{ sku_id: 1 }], m: { k: {} } }"]).unwrap();
    let paths: Vec<_> = warnings
        .lines()
        .filter_map(|warning| warning.split('`').nth(1))
        .collect();
    assert_eq!(paths, ["c.firstname", "l.sku", "m.*.n"]);
}

#[test]
fn what_a_tables_columns_drop_or_convert_is_named_and_counted() {
    let table = || {
        of_table(&[
            ("n", "bigint"),
            ("s", "string"),
            ("d", "date"),
            ("l", "array<struct<a:int>>"),
        ])
    };
    for (document, counts, part) in [
        (
            "{ n: 1.0, s: ObjectId('65a0000000000000000000ff'), d: Date(0), l: [{ a: 1 }], new: null }",
            "",
            "",
        ),
        ("{ coupon: 1 }", "dropped_values=1 ", "no column for `coupon`"),
        (
            "{ l: [{ b: 1 }, { b: 2 }] }",
            "dropped_values=2 ",
            "no column for `l.b`",
        ),
        ("{ n: 1, N: 2 }", "dropped_values=1 ", "no column for `N`"),
        (
            "{ n: '5' }",
            "converted_values=1 ",
            "`n` is bigint in the table, so 1 of its values are converted from string",
        ),
        ("{ s: { a: 1 } }", "converted_values=1 ", "from object"),
        (
            "{ d: Date(1) }",
            "converted_values=1 ",
            "only a date for the times in `d`",
        ),
        ("{ l: [{ a: true }] }", "converted_values=1 ", "`l.a` is int"),
    ] {
        let (_, counted, warnings) = outcome(table(), &[document]).unwrap();
        assert!(
            counted == counts && warnings.contains(part),
            "{document}: {counted}: {warnings}"
        );
        assert_eq!(warnings.is_empty(), part.is_empty());
    }
    for value in ["Date(5)", "true", "'12e3'", "Timestamp(1, 2)"] {
        assert!(
            outcome(table(), &[&format!("{{ n: {value} }}")])
                .unwrap_err()
                .contains("is no bigint"),
            "{value}"
        );
    }

    let keys: String = (0..500).map(|key| format!("k{key}: 1,")).collect();
    let (_, counted, warnings) = outcome(table(), &[&format!("{{ {keys} }}")]).unwrap();
    assert_eq!(
        (&*counted, warnings.matches(" value").count()),
        ("dropped_values=500 ", 20)
    );
}

#[test]
fn a_type_that_the_sample_leaves_open_gets_a_note() {
    let mut inference = Inference::default();
    for document in [
        "{ a: null, b: [], c: { d: {} }, e: 1, fine: 0.5, wide: 1 }",
        "{ e: 'x', fine: 0.10000000000000001, wide: 0.1234567890123456789, id: ObjectId('65a0000000000000000000ff') }",
    ] {
        inference.add(&exported(document)).unwrap();
    }
    let paths: Vec<_> = inference
        .notes()
        .iter()
        .map(|warning| warning.split('`').nth(1).unwrap().to_owned())
        .collect();
    assert_eq!(paths, ["a", "b", "c.d", "e"]);
    let kinds: Vec<_> = inference.into_columns()[4..6]
        .iter()
        .map(|column| column.kind.to_string())
        .collect();
    assert_eq!(kinds, ["double", "decimal(38,19)"]);
}

#[test]
fn a_refusal_at_a_limit_names_the_field_and_what_to_declare() {
    let keys: String = (0..2100).map(|key| format!("k{key}: 1,")).collect();
    for (document, advice) in [
        (
            format!("{{ id: 1, {keys} }}"),
            r#"`rest = { type = "map<string,string>", path = "$" }`"#,
        ),
        (
            format!("{{ id: 1, a: [{{ n: 'x', by: {{ {keys} }} }}] }}"),
            r#"in `a.by`: declare the columns, with `"a" = "array<struct<n:string,by:map<string,bigint>>>"`"#,
        ),
    ] {
        let problem = Inference::default().add(&exported(document)).unwrap_err();
        assert!(problem.contains(advice), "{problem}");
    }

    let deep = format!("{{ a: {}1{} }}", "[".repeat(101), "]".repeat(101));
    let problem = outcome(vec![column("a", "string")], &[&deep]).unwrap_err();
    assert!(
        problem.starts_with("field `a.0.0.0.0` nests more than 100 levels"),
        "{problem}"
    );

    let wide: Vec<_> = (0..2000).map(|key| format!("k{key}:int")).collect();
    let columns = vec![column("a", &format!("array<struct<{}>>", wide.join(",")))];
    let problem = outcome(columns, &[&format!("{{ a: [{}] }}", "{},".repeat(70_000))]).unwrap_err();
    assert!(
        problem.starts_with("field `a` makes its row larger than 1 GiB"),
        "{problem}"
    );
}

#[test]
fn text_that_is_not_utf8_is_a_bad_value_wherever_it_is() {
    let documents: [&[u8]; 4] = [
        b"{ s: 'gr\xfcn' }",
        b"{ l: ['gr\xfcn'] }",
        b"{ m: { 'gr\xfcn': 1 } }",
        b"{ other: '\xfc' }",
    ];
    for (policy, rows, counts) in [(OnBadValue::Null, 4, [3, 0]), (OnBadValue::Skip, 1, [0, 3])] {
        let columns = vec![
            column("s", "string"),
            column("l", "array<string>"),
            column("m", "map<string,int>"),
        ];
        let mut decoder = Decoder::new(columns, policy, None);
        for document in documents.iter() {
            decoder.push(&exported(document)).unwrap();
        }
        assert!(decoder.counts().map(|(_, count)| count).take(2).eq(counts));
        assert_eq!(decoder.finish().unwrap().num_rows(), rows);
    }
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
        let wide = i128::from(digits) * 10_i128.pow(scale);
        let unit = 10_i128.pow(places);
        prop_assert_eq!(stored.map(|text| text.replace('.', "").parse::<i128>().unwrap()), (wide % unit == 0).then_some(wide / unit));
    }

    #[test]
    fn a_json_number_keeps_its_digits(whole in "-?[1-9][0-9]{0,17}", fraction in "[0-9]{0,19}[1-9]") {
        let number = format!("{whole}.{fraction}");
        prop_assert_eq!(converted(&number, &format!("decimal(38,{})", fraction.len()), None), Some(number));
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
