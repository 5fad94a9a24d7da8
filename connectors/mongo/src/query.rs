//! Reads a filter or projection, in Extended JSON or as the shell spells it. Nothing is evaluated.

use bson::{Bson, Document};
use serde_json::{Map, Value, json};

use crate::decode::time::parse_instant;

const MAX_DEPTH: usize = 100;

type Parsed<T> = Result<T, String>;

pub fn parse(text: &str) -> Parsed<Document> {
    let mut parser = Parser { text, rest: text };
    let value = parser.value(0)?;
    if !parser.rest.trim().is_empty() {
        return parser.expected("the end");
    }
    match Bson::try_from(value).map_err(|error| error.to_string())? {
        Bson::Document(document) => Ok(document),
        _ => Err("expected a document, such as { n: 1 }".to_owned()),
    }
}

/// Turns shell syntax into Extended JSON, which the `bson` crate reads.
struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn value(&mut self, depth: usize) -> Parsed<Value> {
        if depth > MAX_DEPTH {
            return Err(format!("it nests more than {MAX_DEPTH} levels deep"));
        }
        if self.take('{') {
            let mut object = Map::new();
            for (key, value) in self.list('}', |this| Ok((this.key()?, this.value(depth + 1)?)))? {
                // The shell would keep the last, and so silently drop a condition.
                if object.insert(key.clone(), value).is_some() {
                    return Err(format!("it has the key `{key}` twice; join the conditions, or use $and"));
                }
            }
            Ok(object.into())
        } else if self.take('[') {
            self.list(']', |this| this.value(depth + 1)).map(Value::Array)
        } else if self.take('/') {
            self.regex()
        } else if let Some(text) = self.string()? {
            Ok(text.into())
        } else {
            self.bare(depth)
        }
    }

    fn key(&mut self) -> Parsed<String> {
        let key = self.string()?.or_else(|| Some(self.word().to_owned()).filter(|word| !word.is_empty()));
        match key {
            Some(key) if self.take(':') => Ok(key),
            Some(_) => self.expected("`:`"),
            None => self.expected("a key"),
        }
    }

    fn list<T>(&mut self, close: char, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.take(close) {
            items.push(item(self)?);
            if !self.take(',') && !self.rest.starts_with(close) {
                return self.expected(&format!("`,` or `{close}`"));
            }
        }
        Ok(items)
    }

    /// A number, a constant or a constructor.
    fn bare(&mut self, depth: usize) -> Parsed<Value> {
        let before = Self { ..*self };
        let word = Some(self.word()).filter(|&word| word != "new").unwrap_or_else(|| self.word());
        let arguments = if self.take('(') { Some(self.list(')', |this| this.value(depth + 1))?) } else { None };
        let digits = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        Ok(match (word, arguments.as_deref()) {
            ("true" | "false" | "null", None) => word.parse().map_err(|_| word)?,
            ("NaN" | "Infinity" | "-Infinity", None) => json!({ "$numberDouble": word }),
            ("MinKey", None | Some([])) => json!({ "$minKey": 1 }),
            ("MaxKey", None | Some([])) => json!({ "$maxKey": 1 }),
            ("ObjectId", Some([id])) => json!({ "$oid": id }),
            ("UUID", Some([id])) => json!({ "$uuid": id }),
            ("NumberInt" | "Int32", Some([number])) => json!({ "$numberInt": digits(number) }),
            ("NumberLong" | "Long", Some([number])) => json!({ "$numberLong": digits(number) }),
            ("NumberDecimal" | "Decimal128", Some([number])) => json!({ "$numberDecimal": digits(number) }),
            ("Double", Some([number])) => json!({ "$numberDouble": digits(number) }),
            ("ISODate" | "Date", Some([Value::Number(millis)])) => {
                json!({ "$date": { "$numberLong": millis.to_string() } })
            }
            ("ISODate" | "Date", Some([Value::String(text)])) => {
                let micros = parse_instant(text, None).ok_or_else(|| format!("\"{text}\" is not an ISO 8601 date"))?;
                json!({ "$date": { "$numberLong": micros.div_euclid(1000).to_string() } })
            }
            ("Timestamp", Some([parts @ Value::Object(_)])) => json!({ "$timestamp": parts }),
            ("Timestamp", Some([time, increment])) => json!({ "$timestamp": { "t": time, "i": increment } }),
            ("BinData", Some([kind, base64])) if let Some(kind) = kind.as_u64() => {
                json!({ "$binary": { "base64": base64, "subType": format!("{kind:02x}") } })
            }
            (_, None) if let Ok(integer) = word.parse::<i64>() => integer.into(),
            (_, None) if let Some(number) = word.parse().ok().and_then(serde_json::Number::from_f64) => number.into(),
            _ => return before.expected("a value (text needs quotes)"),
        })
    }

    fn string(&mut self) -> Parsed<Option<String>> {
        let Some(quote) = ['"', '\''].into_iter().find(|&quote| self.take(quote)) else { return Ok(None) };
        // Respelt as a JSON string, so that escapes mean what they do there.
        let (mut json, mut letters) = (String::from('"'), self.rest.chars());
        loop {
            match letters.next() {
                None => return self.expected("a closing quote for the text"),
                Some(letter) if letter == quote => break,
                Some('"') => json.push_str("\\\""),
                Some('\\') => match letters.next() {
                    Some('\'') => json.push('\''),
                    escaped => json.extend(['\\'].into_iter().chain(escaped)),
                },
                Some(letter) => json.push(letter),
            }
        }
        let text = serde_json::from_str(&(json + "\"")).or_else(|_| self.expected("valid escapes in the text"))?;
        self.rest = letters.as_str();
        Ok(Some(text))
    }

    fn regex(&mut self) -> Parsed<Value> {
        let (mut is_escaped, mut is_in_class) = (false, false);
        let end = self.rest.find(|letter| {
            let is_plain = !std::mem::replace(&mut is_escaped, false);
            match letter {
                '\\' if is_plain => is_escaped = true,
                '[' | ']' if is_plain => is_in_class = letter == '[',
                _ => {}
            }
            letter == '/' && is_plain && !is_in_class
        });
        let Some(end) = end else { return self.expected("a closing `/` for the pattern") };
        let pattern = &self.rest[..end];
        self.rest = &self.rest[end + 1..];
        Ok(json!({ "$regularExpression": { "pattern": pattern, "options": self.word() } }))
    }

    fn word(&mut self) -> &'a str {
        let text = self.rest.trim_start();
        let end = text.find(|letter: char| !letter.is_alphanumeric() && !"_$.+-".contains(letter));
        let (word, rest) = text.split_at(end.unwrap_or(text.len()));
        self.rest = rest;
        word
    }

    fn take(&mut self, sign: char) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    fn expected<T>(&self, what: &str) -> Parsed<T> {
        let read = &self.text[..self.text.len() - self.rest.trim_start().len()];
        Err(format!("expected {what} at character {}", read.chars().count() + 1))
    }
}

#[cfg(test)]
mod tests {
    use bson::doc;
    use proptest::prelude::*;

    use super::*;
    use crate::decode::tests::{any_document, seeded};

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
        assert_eq!(parse("{ big: 9007199254740993 }"), Ok(doc! { "big": 9_007_199_254_740_993_i64 }));
    }

    #[test]
    fn mistakes_are_named() {
        assert_eq!(parse("{ a: paid }"), Err("expected a value (text needs quotes) at character 6".to_owned()));
        assert_eq!(parse("{ a: 1 b: 2 }"), Err("expected `,` or `}` at character 8".to_owned()));
        assert!(parse("{ a: 1, a: 2 }").unwrap_err().contains("`a` twice"));
        assert!(parse(&"[".repeat(100_000)).unwrap_err().contains("100 levels"));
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
