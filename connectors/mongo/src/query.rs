//! Reads a filter, a projection or a pipeline, in Extended JSON or as the shell spells it.

use bson::{Bson, Document, RawBsonRef, RawDocument};

use crate::json::{Cause, Dialect, Parser, Problem};
use crate::value::{Decimal, Value, elements};

pub struct Query<T = Document> {
    pub content: T,
    /// The query's dates that have no offset, and so were taken for UTC.
    pub zoneless: Vec<String>,
}

pub fn parse(text: &str) -> Result<Query, String> {
    parse_after(text, 0)
}

pub fn parse_pipeline(text: &str) -> Result<Query<Vec<Document>>, String> {
    const OPENING: &str = "{stages:";
    let Query { mut content, zoneless } = parse_after(&format!("{OPENING}{text}}}"), OPENING.len())?;
    let stage = |stage| match stage {
        Bson::Document(stage) if stage.len() == 1 => Some(stage),
        _ => None,
    };
    let stages: Option<Vec<_>> = match content.remove("stages") {
        Some(Bson::Array(stages)) if content.is_empty() => stages.into_iter().map(stage).collect(),
        _ => None,
    };
    let stages = stages.ok_or("expected a list of stages, such as [{ $match: { n: 1 } }]")?;
    match stages
        .iter()
        .flat_map(Document::keys)
        .find(|name| ["$out", "$merge", "$changeStream"].contains(&name.as_str()))
    {
        Some(name) => Err(format!("it has a {name} stage, and a source only reads what is there")),
        None => Ok(Query {
            content: stages,
            zoneless,
        }),
    }
}

/// Parses a query whose first `added` characters are not the user's.
fn parse_after(text: &str, added: usize) -> Result<Query, String> {
    let mut bson = Vec::new();
    let mut parser = Parser::new(text.as_bytes(), Dialect::Query { zoneless: Vec::new() }, &mut bson);
    let is_document = parser.document().and_then(|is_document| {
        parser.end()?;
        Ok(is_document)
    });
    match (
        is_document.map_err(|problem| explain(*problem, text, added))?,
        parser.dialect,
    ) {
        (true, Dialect::Query { zoneless }) => {
            let raw = RawDocument::from_bytes(&bson).map_err(|error| error.to_string())?;
            Ok(Query {
                content: to_document(raw)?,
                zoneless,
            })
        }
        _ => Err("expected a document, such as { n: 1 }".to_owned()),
    }
}

fn explain(Problem { at, cause, .. }: Problem, text: &str, added: usize) -> String {
    match cause {
        Cause::Expected(what) => {
            format!(
                "expected {what} at character {}",
                text[..text.floor_char_boundary(at)].chars().skip(added).count() + 1
            )
        }
        Cause::Invalid(why) => why,
        Cause::TooDeep => "it nests more than 100 levels deep".to_owned(),
        Cause::TooLarge => "it is larger than 16 MiB".to_owned(),
    }
}

const NOT_UTF8: &str = "it has an escape for half a character";

fn to_document(raw: &RawDocument) -> Result<Document, String> {
    let mut document = Document::new();
    for element in elements(raw) {
        let (key, value) = element.map_err(|_| NOT_UTF8)?;
        // The shell would keep the last, and so silently drop a condition.
        if document.insert(key, to_bson(value)?).is_some() {
            return Err(format!(
                "it has the key `{key}` twice; join the conditions, or use $and"
            ));
        }
    }
    Ok(document)
}

pub fn to_bson(value: Value<'_>) -> Result<Bson, String> {
    match value {
        Value::Bson(RawBsonRef::Document(document)) => to_document(document).map(Bson::Document),
        Value::Array(items) => elements(items)
            .map(|item| to_bson(item.map_err(|_| NOT_UTF8)?.1))
            .collect(),
        Value::Bson(scalar) => scalar.try_into().map_err(|error: bson::error::Error| error.to_string()),
        Value::Literal(_, digits) => match Decimal::parse(digits).and_then(Decimal::as_printed_double) {
            Some(double) => Ok(Bson::Double(double)),
            None => digits
                .parse()
                .map(Bson::Decimal128)
                .map_err(|_| format!("no BSON number holds {digits:.60}")),
        },
        Value::Garbled(_) => Err(NOT_UTF8.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use bson::doc;
    use proptest::prelude::*;

    use serde_json::Value;

    use super::*;
    use crate::testing::{any_document, seeded};

    fn parse(text: &str) -> Result<Document, String> {
        super::parse(text).map(|query| query.content)
    }

    #[test]
    fn the_shells_spelling_means_what_extended_json_does() {
        let shell = r#"{ n: { $gte: 4, $lt: 1e3 }, 'a.b': [-1, 'it\'s "x"',], s.t: /^a[/]\/b/i, _id: ObjectId("65a000000000000000000001"),
            d: ISODate("2024-01-02"), e: new Date(5), l: NumberLong(7), m: NumberDecimal("1.50"), t: Timestamp(1, 2), b: BinData(0, "AQI="), k: MinKey }"#;
        let json = r#"{ "n": { "$gte": 4, "$lt": 1000.0 }, "a.b": [-1, "it's \"x\""], "s.t": { "$regularExpression": { "pattern": "^a[/]\\/b", "options": "i" } },
            "_id": { "$oid": "65a000000000000000000001" }, "d": { "$date": "2024-01-02T00:00:00Z" }, "e": { "$date": { "$numberLong": "5" } },
            "l": { "$numberLong": "7" }, "m": { "$numberDecimal": "1.50" }, "t": { "$timestamp": { "t": 1, "i": 2 } },
            "b": { "$binary": { "base64": "AQI=", "subType": "00" } }, "k": { "$minKey": 1 } }"#;
        let expected = Bson::try_from(serde_json::from_str::<Value>(json).unwrap()).unwrap();
        assert_eq!(parse(shell).map(Bson::Document), Ok(expected));
        assert_eq!(
            parse("{ big: 9007199254740993 }"),
            Ok(doc! { "big": 9_007_199_254_740_993_i64 })
        );
    }

    #[test]
    fn a_date_may_be_spelt_as_in_any_file_or_in_javascript() {
        let expected = doc! { "d": bson::DateTime::from_millis(1_704_153_600_000) };
        for (date, is_zoneless) in [
            (r#"{ "$date": "2024-01-02T01:00:00.000+0100" }"#, false),
            (r#"{ "$date": "2024-01-02T00:00Z" }"#, false),
            (r#"{ "$date": 1704153600000 }"#, false),
            (r#"{ "$date": "2024-01-02" }"#, true),
            ("new\u{a0}Date(1.7041536e12)", false),
            ("new Date('2024-01-02 00:00:00')", true),
            ("new Date(2024, 0, 2)", true),
            ("new Date(2023, 12, 1, 23, 59, 59, 1000)", true),
        ] {
            let query = super::parse(&format!("{{ d: {date} }}")).unwrap();
            assert_eq!(
                (&query.content, query.zoneless.len()),
                (&expected, usize::from(is_zoneless)),
                "{date}"
            );
        }
        assert!(*parse("{ d: new Date() }").unwrap().get_datetime("d").unwrap() > *expected.get_datetime("d").unwrap());
    }

    #[test]
    fn a_number_keeps_its_digits_or_is_refused() {
        let wide = |digits: &str| Ok(doc! { "n": digits.parse::<bson::Decimal128>().unwrap() });
        assert_eq!(parse("{ n: -9223372036854775809 }"), wide("-9223372036854775809"));
        assert_eq!(parse("{ n: 0.10000000000000001 }"), Ok(doc! { "n": 0.1 }));
        assert!(
            parse(&format!("{{ n: {} }}", "7".repeat(40)))
                .unwrap_err()
                .contains("no BSON number")
        );
    }

    #[test]
    fn mistakes_are_named() {
        assert_eq!(
            parse("{ a: paid }"),
            Err("expected a value (text needs quotes) at character 6".to_owned())
        );
        assert_eq!(
            parse("{ a: 1 b: 2 }"),
            Err("expected `,` or `}` at character 8".to_owned())
        );
        assert!(parse("{ a: 1, a: 2 }").unwrap_err().contains("`a` twice"));
        assert!(parse(&"[".repeat(100_000)).unwrap_err().contains("100 levels"));
    }

    #[test]
    fn a_pipeline_is_a_list_of_stages_that_only_read() {
        let parse = |text| parse_pipeline(text).map(|query| query.content);
        assert_eq!(
            parse("[{ $limit: 1 }, { $count: 'n' },]"),
            Ok(vec![doc! { "$limit": 1 }, doc! { "$count": "n" }])
        );
        assert_eq!(
            parse("[{ a: paid }]"),
            Err("expected a value (text needs quotes) at character 7".to_owned())
        );
        for text in ["{ $limit: 1 }", "[1]", "[{ $limit: 1, $skip: 1 }]", "[], more: 1"] {
            assert!(parse(text).unwrap_err().contains("a list of stages"), "{text}");
        }
        assert!(
            parse("[{ $limit: 1 }, { $out: 'copy' }]")
                .unwrap_err()
                .contains("a $out stage")
        );
    }

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn any_document_survives_canonical_json(document in any_document()) {
            let json = Bson::Document(document).into_canonical_extjson();
            prop_assert_eq!(parse(&json.to_string()).map(|parsed| Bson::Document(parsed).into_canonical_extjson()), Ok(json));
        }

        #[test]
        fn noise_is_read_as_a_document_or_refused_with_a_reason(text in r#"\{(a:|[\[\]{}(),:'"/\\ é]|new|Date|ObjectId|BinData|\$date|-?[0-9]{1,20}|\.|e){0,14}\}?"#) {
            let is_closed = text.trim_end().ends_with('}');
            prop_assert!(parse(&text).map_or_else(|problem| !problem.is_empty(), |_| is_closed));
        }
    }
}
