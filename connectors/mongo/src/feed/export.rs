//! mongoexport's formats: Extended JSON documents on lines or in an array, compact or pretty.

use std::io::BufRead;

use bson::Bson;
use serde_json::{Value, json};

use super::Place;
use super::file::{Framer, MAX_DOCUMENT_BYTES};
use crate::decode::time::parse_instant;

/// The text of a document is longer than its BSON: canonical numbers are up to five times so.
const MAX_TEXT_BYTES: usize = 128 << 20;

type Problem = (Place, String);

/// Finds where each document ends, and leaves the parsing to `serde_json`.
pub struct Export<R> {
    input: R,
    line: u64,
    is_in_array: bool,
    text: Vec<u8>,
}

/// How far into one document the text has got.
#[derive(Default)]
struct Scan {
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    last: u8,
}

impl Scan {
    /// Whether the document ends with `byte`, or cannot be valid whatever follows.
    fn ends_with(&mut self, byte: u8) -> bool {
        match byte {
            b'\n' if self.is_in_string => return true,
            _ if self.is_escaped => self.is_escaped = false,
            b'\\' if self.is_in_string => self.is_escaped = true,
            b'"' => self.is_in_string = !self.is_in_string,
            _ if self.is_in_string || byte.is_ascii_whitespace() => return false,
            // The next document has begun, so this one was cut short.
            b'{' if self.depth > 0 && !b":,[".contains(&self.last) => return true,
            b'{' => self.depth += 1,
            b'}' => self.depth -= 1,
            _ => {}
        }
        self.last = byte;
        self.depth == 0
    }
}

impl<R: BufRead> Export<R> {
    pub fn new(input: R) -> Self {
        Self { input, line: 1, is_in_array: false, text: Vec::new() }
    }

    /// Skips to the next `{`, and returns whether there is one.
    fn seek(&mut self) -> Result<bool, String> {
        loop {
            match self.input.fill_buf().map_err(|error| error.to_string())?.first() {
                None if self.is_in_array => {
                    return Err("the file is truncated: its array has no closing `]`".to_owned());
                }
                None => return Ok(false),
                Some(b'{') => return Ok(true),
                Some(b'\n') => self.line += 1,
                Some(b'[') if !self.is_in_array => self.is_in_array = true,
                Some(b']') if self.is_in_array => self.is_in_array = false,
                // The last three are a byte-order mark, which joining files leaves in the middle.
                Some(b' ' | b'\t' | b'\r' | b',' | 0x1a | 0xef | 0xbb | 0xbf) => {}
                Some(other) => {
                    return Err(format!(
                        "expected a JSON document, starting with `{{`, and found `{}`",
                        other.escape_ascii()
                    ));
                }
            }
            self.input.consume(1);
        }
    }

    fn gather(&mut self) -> Result<(), String> {
        let mut scan = Scan::default();
        self.text.clear();
        loop {
            let buffer = self.input.fill_buf().map_err(|error| error.to_string())?;
            let end = buffer.iter().position(|&byte| scan.ends_with(byte));
            let taken = end.map_or(buffer.len(), |end| end + 1);
            self.text.extend(&buffer[..taken]);
            self.input.consume(taken);
            if end.is_some() || taken == 0 {
                return Ok(());
            }
            if self.text.len() > MAX_TEXT_BYTES {
                return Err("a document has more than 128 MiB of text, which is the limit".to_owned());
            }
        }
    }

    fn parse(&self, bson: &mut Vec<u8>) -> Result<(), String> {
        let mut json: Value = serde_json::from_slice(&self.text).map_err(|error| {
            let (message, line) = (error.to_string(), self.line + error.line() as u64 - 1);
            match message.split(" at line ").next().unwrap_or_default() {
                _ if error.is_eof() => "the file is truncated: the document that starts here never ends".to_owned(),
                "recursion limit exceeded" => {
                    "a document nests more than 100 levels deep, which is the limit".to_owned()
                }
                cause => format!("the document is not valid JSON: {cause} (line {line}, column {})", error.column()),
            }
        })?;
        modernise(&mut json);
        let Bson::Document(document) =
            json.try_into().map_err(|error| format!("the document is not valid Extended JSON: {error}"))?
        else {
            return Err("expected a document, and found a single Extended JSON value".to_owned());
        };
        let start = bson.len();
        document.to_writer(&mut *bson).map_err(|error| error.to_string())?;
        match bson.len() - start {
            length if length > MAX_DOCUMENT_BYTES => {
                Err(format!("a document has {length} bytes, and the limit is 16 MiB"))
            }
            _ => Ok(()),
        }
    }
}

/// Respells what mongoexport wrote before 4.2, and integers that a double would round.
fn modernise(value: &mut Value) {
    let is_pair = value.as_object().is_some_and(|object| object.len() == 2);
    match &*value {
        Value::Number(number) if number.is_u64() && !number.is_i64() => {
            *value = json!({ "$numberDecimal": number.to_string() })
        }
        _ if is_pair && let (Value::String(base64), Value::String(kind)) = (&value["$binary"], &value["$type"]) => {
            *value = json!({ "$binary": { "base64": base64, "subType": kind } });
        }
        _ if is_pair
            && let (Value::String(pattern), Value::String(options)) = (&value["$regex"], &value["$options"]) =>
        {
            *value = json!({ "$regularExpression": { "pattern": pattern, "options": options } });
        }
        _ if let Some(micros) = value["$date"].as_str().and_then(|text| parse_instant(text, None)) => {
            value["$date"] = json!({ "$numberLong": micros.div_euclid(1000).to_string() });
        }
        _ => match value {
            Value::Object(object) => object.values_mut().for_each(modernise),
            Value::Array(items) => items.iter_mut().for_each(modernise),
            _ => {}
        },
    }
}

impl<R: BufRead> Framer for Export<R> {
    fn next(&mut self, bson: &mut Vec<u8>) -> Result<Option<Place>, Problem> {
        let found = self.seek();
        let place = Place::Line(self.line);
        if !found.map_err(|problem| (place, problem))? {
            return Ok(None);
        }
        self.gather().and_then(|()| self.parse(bson)).map_err(|problem| (place, problem))?;
        self.line += self.text.iter().filter(|&&byte| byte == b'\n').count() as u64;
        Ok(Some(place))
    }
}

#[cfg(test)]
mod tests {
    use std::io::BufReader;

    use proptest::prelude::*;

    use super::*;
    use crate::decode::tests::{any_document, seeded};

    fn read(text: &[u8]) -> Result<Vec<u8>, Problem> {
        // A tiny buffer, so that every token meets its edge.
        let (mut export, mut bson) = (Export::new(BufReader::with_capacity(3, text)), Vec::new());
        while export.next(&mut bson)?.is_some() {}
        Ok(bson)
    }

    #[test]
    fn older_spellings_and_huge_integers_keep_their_values() {
        let old = r#"{"d":{"$date":"1970-01-01T01:00:01.000+0100"},"b":[{"$binary":"AQI=","$type":"00"}],"r":{"$regex":"a","$options":"i"},"n":12345678901234567891}"#;
        let expected = crate::query::parse(
            "{ d: Date(1000), b: [BinData(0, 'AQI=')], r: /a/i, n: NumberDecimal('12345678901234567891') }",
        );
        assert_eq!(read(old.as_bytes()), Ok(expected.unwrap().to_vec().unwrap()));
    }

    #[test]
    fn damage_is_named_by_its_line() {
        let problem = |text: &str| read(text.as_bytes()).map(drop).unwrap_err();
        for (text, line, cause) in [
            ("{}\r\n\r\n{\"a\": 1", 3, "truncated"),
            ("[{},\n{}", 2, "no closing `]`"),
            ("{}\n{\"a\": 1\n{\"a\": 2}\n", 2, "not valid JSON"),
            ("{}\n{\"a\": \"x\n{\"a\": 2}\n", 2, "not valid JSON"),
            ("{}\na,b\n", 2, "found `a`"),
            ("{\"a\": {\"$oid\": \"zz\"}}", 1, "Extended JSON"),
            (&"{\"a\":".repeat(5000), 1, "100 levels"),
        ] {
            let (place, message) = problem(text);
            assert!(place == Place::Line(line) && message.contains(cause), "{text:.40}: {place}: {message}");
        }
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn every_layout_reads_as_the_same_documents(documents in prop::collection::vec(any_document(), 0..4)) {
            let expected = Ok(documents.iter().flat_map(|document| document.to_vec().unwrap()).collect());
            let values: Vec<_> = documents.into_iter().map(|document| Bson::Document(document).into_canonical_extjson()).collect();
            let lines: String = values.iter().map(|value| format!("{value}\r\n\n")).collect();
            let pretty: String = values.iter().map(|value| format!("{value:#}\n")).collect();
            for text in [lines, pretty, serde_json::to_string(&values).unwrap(), serde_json::to_string_pretty(&values).unwrap()] {
                prop_assert_eq!(&read(text.as_bytes()), &expected);
            }
        }

        #[test]
        fn noise_is_refused_at_one_of_its_lines(text in r#"(\{|\}|\[|\]|"a"|"|:|,|\\|\n|1|é){0,16}"#) {
            if let Err((Place::Line(line), _)) = read(text.as_bytes()) {
                prop_assert!(line as usize <= text.split('\n').count());
            }
        }
    }
}
