//! Each spelling, against the canonical Extended JSON that the `bson` crate reads.

use bson::Bson;
use proptest::prelude::*;

use super::{Dialect, Parser, quick};
use crate::testing::{any_document, seeded};

fn parse(text: &str) -> Option<Vec<u8>> {
    let mut bson = Vec::new();
    Parser::new(text.as_bytes(), Dialect::Export, &mut bson)
        .document()
        .ok()
        .map(|_| bson)
}

fn as_the_crate_reads(text: &str) -> Option<Vec<u8>> {
    Bson::try_from(serde_json::from_str::<serde_json::Value>(text).ok()?)
        .ok()?
        .as_document()?
        .to_vec()
        .ok()
}

#[test]
fn what_any_version_of_the_tools_wrote_is_read() {
    let id = r#"{"$oid":"65a0000000000000000000ff"}"#;
    for (spelling, canonical) in [
        ("NaN", r#"{"$numberDouble":"NaN"}"#),
        (
            "[+Infinity, Infinity]",
            r#"[{"$numberDouble":"Infinity"},{"$numberDouble":"Infinity"}]"#,
        ),
        ("-Infinity", r#"{"$numberDouble":"-Infinity"}"#),
        ("[1e+06, 1E+06, -0]", r#"[1000000.0, 1000000.0, -0.0]"#),
        (
            "[NumberInt(5), NumberLong(5), NumberLong(\"5\")]",
            r#"[5, {"$numberLong":"5"}, {"$numberLong":"5"}]"#,
        ),
        (r#"{ "$date" : 1000 }"#, r#"{"$date":{"$numberLong":"1000"}}"#),
        (
            r#"{ "$date" : -62135596800000 }"#,
            r#"{"$date":{"$numberLong":"-62135596800000"}}"#,
        ),
        (
            r#"{ "$date" : 18446744073709551615 }"#,
            r#"{"$date":{"$numberLong":"-1"}}"#,
        ),
        (
            r#"{ "$date" : "1969-12-31T20:00:00.120-0400" }"#,
            r#"{"$date":{"$numberLong":"120"}}"#,
        ),
        (
            r#"{"$date":"-0001-12-31T00:00:00.000Z"}"#,
            r#"{"$date":{"$numberLong":"-62167305600000"}}"#,
        ),
        ("Date( 1000 )", r#"{"$date":{"$numberLong":"1000"}}"#),
        (
            r#"{ "$binary" : "AQI=", "$type" : "ffffff80" }"#,
            r#"{"$binary":{"base64":"AQI=","subType":"80"}}"#,
        ),
        (
            r#"{ "$type" : "5", "$binary" : "AQI=" }"#,
            r#"{"$binary":{"base64":"AQI=","subType":"05"}}"#,
        ),
        (
            r#"{ "$regex" : "a", "$options" : "" }"#,
            r#"{"$regularExpression":{"pattern":"a","options":""}}"#,
        ),
        (
            "/a{2}/mi",
            r#"{"$regularExpression":{"pattern":"a{2}","options":"im"}}"#,
        ),
        ("Timestamp( 4000000000, 2 )", r#"{"$timestamp":{"t":4000000000,"i":2}}"#),
        (r#"ObjectId( "65a0000000000000000000ff" )"#, id),
        (r#"Dbref( "users", "7" )"#, r#"{"$ref":"users","$id":"7"}"#),
        (
            "Binary.createFromBase64('AQI=', 0)",
            r#"{"$binary":{"base64":"AQI=","subType":"00"}}"#,
        ),
        (
            "Binary(Buffer.from(\"0102\", \"hex\"), 5)",
            r#"{"$binary":{"base64":"AQI=","subType":"05"}}"#,
        ),
        (
            "NUUID(\"00112233-4455-6677-8899-aabbccddeeff\")",
            r#"{"$binary":{"base64":"MyIRAFVEd2aImaq7zN3u/w==","subType":"03"}}"#,
        ),
        ("'a\\n' +\n  `b'\"` + '\\x1B'", r#""a\nb'\"\u001b""#),
        ("[ undefined, MinKey ]", r#"[{"$undefined":true},{"$minKey":1}]"#),
        (r#"{ "a" : 1, , "b" : 2 }"#, r#"{"a":1,"b":2}"#),
        (
            "function () {\n if (a) { return '}'; } }",
            r#"{"$code":"function () {\n if (a) { return '}'; } }"}"#,
        ),
        (
            r#"{ "$code" : function () {} ,  "$scope" : { "a" : 1 } }"#,
            r#"{"$code":"function () {}","$scope":{"a":1}}"#,
        ),
        (r#""\/\u003c\ud83d\ude00""#, "\"/<😀\""),
    ] {
        let expected = as_the_crate_reads(&format!("{{\"v\":{canonical}}}")).unwrap();
        assert_eq!(
            parse(&format!("{{ \"v\" : {spelling} }}")),
            Some(expected),
            "{spelling}"
        );
    }
}

#[test]
fn what_could_mean_several_things_is_refused() {
    for value in [
        "007",
        "1.",
        "1.2.3",
        "1e",
        "0x10",
        "yes",
        r#"{"$date":1,"x":2}"#,
        r#"{"$date":"01/02/2024"}"#,
        "Date()",
    ] {
        assert_eq!(parse(&format!("{{\"v\":{value}}}")), None, "{value}");
    }
}

/// Asserts that the shortcut declines or agrees with the parser, and returns whether it took the text.
fn is_read_quickly(text: &[u8]) -> bool {
    // It looks ahead within strings.
    let text = [text, b"\n        "].concat();
    let mut quickly = Vec::new();
    let mut generally = Vec::new();
    let Some(length) = quick::document(&text, &mut quickly) else {
        assert!(quickly.is_empty());
        return false;
    };
    let mut parser = Parser::new(&text, Dialect::Export, &mut generally);
    let read = (parser.document().ok(), parser.at);
    assert_eq!(
        (read, quickly),
        ((Some(true), length), generally),
        "{}",
        text.escape_ascii()
    );
    true
}

fn any_spelling() -> impl Strategy<Value = String> {
    let number = "-?(0|0[0-9]|[1-9][0-9]{0,20})(\\.[0-9]{0,16})?([eE][-+]?[0-9]{1,2})?";
    let instant = "(0000|19[67][0-9]|2000|2100|9999)-(0[0-3]|1[23])-(0[01]|2[89]|3[012])T(00|23|24):[056][09]:[056][09](\\.[0-9]{0,4})?(Z|z|\\+01:00)?";
    let wrapped = |key: &'static str, content: BoxedStrategy<String>| {
        content.prop_map(move |text| format!("{{\"${key}\":\"{text}\"}}"))
    };
    prop_oneof![
        3 => number,
        1 => r#""([a-z é\t\x00]|\\n|\\u0000|\\"){0,20}""#,
        1 => r#"\{"a(\x00|\\n)?":1,( ?"\$(oid|ref|numberLong)":"1")?\}"#,
        1 => "\\[(1,){0,120}\\]",
        3 => wrapped("date", instant.boxed()),
        1 => wrapped("oid", "[0-9a-fA-F]{23}[0-9a-gG@`]{0,2}".boxed()),
        1 => wrapped("numberInt", number.boxed()),
        1 => wrapped("numberLong", number.boxed()),
        1 => wrapped("numberDouble", number.boxed()),
        1 => wrapped("numberLong", number.boxed()).prop_map(|long| format!("{{ \"$date\" : {long} }}")),
        1 => (95..135_usize).prop_map(|depth| format!("{}{{\"$numberInt\":\"1\"}}{}", "{\"a\":".repeat(depth), "}".repeat(depth))),
    ]
}

proptest! {
    #![proptest_config(seeded(10_000))]

    #[test]
    fn the_shortcut_reads_any_spelling_as_the_parser_does(value in any_spelling()) {
        let text = format!("{{\"v\":{value}}}");
        prop_assert_eq!(is_read_quickly(text.as_bytes()), parse(&text).is_some(), "{}", text);
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn the_shortcut_reads_whole_and_damaged_exports_as_the_parser_does(
        document in any_document(),
        damage in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(&b"{}[]\",:$.-0e\\ \n\xff"[..])), 8),
    ) {
        let relaxed = Bson::from(&document).into_relaxed_extjson();
        let canonical = Bson::from(document).into_canonical_extjson();
        for text in [format!("{relaxed}"), format!("{relaxed:#}"), format!("{canonical}")] {
            prop_assert_eq!(is_read_quickly(text.as_bytes()), parse(&text).is_some());
            for (at, byte) in &damage {
                let mut damaged = text.clone().into_bytes();
                *at.get_mut(&mut damaged) = *byte;
                is_read_quickly(&damaged);
            }
        }
    }

    #[test]
    fn relaxed_json_reads_as_it_does_in_the_bson_crate(document in any_document()) {
        let text = Bson::Document(document).into_relaxed_extjson().to_string();
        // The crate cannot read its own spelling of the years after 9999.
        if let Some(expected) = as_the_crate_reads(&text) && !text.contains("9999-12-31T23:59:59.9") {
            prop_assert_eq!(parse(&text), Some(expected));
        }
    }
}
