//! mongoexport's formats: Extended JSON documents on lines or in an array, compact or pretty.

use std::io::Read;

use super::chunk::{Framer, Place};
use crate::json::{Cause, Dialect, Parser, Problem, quick};

/// The longest text of one document. Text is longer than BSON: canonical numbers are up to five times so.
const MAX_TEXT_BYTES: usize = 128 << 20;

const MAX_COMMENT_BYTES: usize = 64 << 10;

pub struct Export<R> {
    input: R,
    has_ended: bool,
    /// The least that one read asks for.
    step: usize,
    text: Vec<u8>,
    /// How much of `text` is done with, and the line that starts or goes on there.
    at: usize,
    line: u64,
    is_in_array: bool,
    last_length: usize,
    /// The number of lines before the input, which is worked out only for a message.
    lines_before: Box<dyn Fn() -> u64 + Send + Sync>,
}

impl<R: Read> Export<R> {
    pub fn new(input: R, step: usize) -> Self {
        let lines_before = Box::new(|| 0);
        Self {
            input,
            has_ended: false,
            step,
            text: Vec::new(),
            at: 0,
            line: 1,
            is_in_array: false,
            last_length: 0,
            lines_before,
        }
    }

    /// Sets how many `lines` precede an input that starts within a file. Its places still count from its own start.
    pub fn after(self, lines: impl Fn() -> u64 + Send + Sync + 'static) -> Self {
        Self {
            lines_before: Box::new(lines),
            ..self
        }
    }

    pub fn is_in_array(&self) -> bool {
        self.is_in_array
    }

    /// Doubles the text that is left, so that a long document is parsed only a few times over.
    fn read_more(&mut self) -> Result<(), String> {
        self.text.drain(..std::mem::take(&mut self.at));
        let wanted = self
            .text
            .len()
            .min(MAX_TEXT_BYTES.saturating_sub(self.text.len()))
            .max(self.step);
        self.text.shrink_to(self.text.len() + wanted);
        let read = self.input.by_ref().take(wanted as u64).read_to_end(&mut self.text);
        self.has_ended = read.map_err(|error| error.to_string())? < wanted;
        Ok(())
    }

    /// Skips to the next `{`, and returns whether there is one.
    fn seek(&mut self) -> Result<bool, String> {
        loop {
            match self.text.get(self.at).copied() {
                None if !self.has_ended => {
                    self.read_more()?;
                    continue;
                }
                None if self.is_in_array => {
                    return Err("the file is truncated: its array has no closing `]`".to_owned());
                }
                None => return Ok(false),
                Some(b'{') => return Ok(true),
                Some(b'\n') => self.line += 1,
                Some(b'/' | b'#') if self.skip_comment()? => continue,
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
            self.at += 1;
        }
    }

    /// Skips a comment, and returns whether there was one. Graphical clients number their documents so: `/* 1 */`.
    fn skip_comment(&mut self) -> Result<bool, String> {
        while self.text.len() - self.at <= MAX_COMMENT_BYTES && !self.has_ended {
            self.read_more()?;
        }
        let rest = &self.text[self.at..];
        let text = &rest[..rest.len().min(MAX_COMMENT_BYTES)];
        let is_the_end = text.len() == rest.len();
        let length = match text {
            [b'/', b'*', inside @ ..] => inside.windows(2).position(|pair| pair == b"*/").map(|end| end + 4),
            [b'/', b'/', ..] | [b'#', ..] => memchr::memchr(b'\n', text).or(is_the_end.then_some(text.len())),
            _ => return Ok(false),
        };
        let length = match length {
            Some(length) => length,
            None if is_the_end => {
                return Err("the file is truncated: the comment that starts here never ends".to_owned());
            }
            None => return Err("a comment is longer than 64 KiB, which is the limit".to_owned()),
        };
        self.pass(length);
        Ok(true)
    }

    fn pass(&mut self, length: usize) {
        self.line += lines(&self.text[self.at..][..length]);
        self.at += length;
    }

    fn parse(&mut self, bson: &mut Vec<u8>) -> Result<(), String> {
        let start = bson.len();
        // A document that meets the end of the text has to be parsed again.
        if self.text.len() - self.at < 2 * self.last_length.min(self.step) && !self.has_ended {
            self.read_more()?;
        }
        loop {
            let text = &self.text[self.at..];
            if let Some(length) = quick::document(text, bson) {
                self.last_length = length;
                self.pass(length);
                return Ok(());
            }
            let mut parser = Parser::new(text, Dialect::Export, bson);
            let problem = match parser.document() {
                Ok(true) => {
                    self.pass(parser.at);
                    return Ok(());
                }
                Ok(false) => return Err("expected a document, and found a single Extended JSON value".to_owned()),
                Err(problem) => *problem,
            };
            if self.has_ended || !parser.is_near_the_end() {
                return Err(self.explain(parser.at == text.len(), problem));
            }
            if text.len() > MAX_TEXT_BYTES {
                return Err(format!(
                    "a document has more than 128 MiB of text{}, which is the limit",
                    by(&problem)
                ));
            }
            bson.truncate(start);
            self.read_more()?;
        }
    }

    fn explain(&self, is_at_the_end: bool, problem: Problem) -> String {
        let before = &self.text[self.at..][..problem.at];
        let by = by(&problem);
        match problem.cause {
            Cause::Expected(_) if is_at_the_end => {
                "the file is truncated: the document that starts here never ends".to_owned()
            }
            Cause::Expected(what) => {
                let line = (self.lines_before)() + self.line + lines(before);
                let column = before.iter().rev().take_while(|&&byte| byte != b'\n');
                format!(
                    "the document is not valid JSON: expected {what} (line {line}, column {})",
                    column.count() + 1
                )
            }
            Cause::Invalid(why) => format!("the document is not valid Extended JSON{by}: {why}"),
            Cause::TooDeep => {
                format!("a document nests more than 100 levels deep{by}, which is the limit: {LEAVE_OUT}")
            }
            Cause::TooLarge => format!("a document grows too large{by}, and the limit is 16 MiB: {LEAVE_OUT}"),
        }
    }
}

const LEAVE_OUT: &str = "export it without that field";

fn by(problem: &Problem) -> String {
    problem
        .field
        .as_ref()
        .map(|field| format!(" in field `{field:.60}`"))
        .unwrap_or_default()
}

pub fn lines(text: &[u8]) -> u64 {
    // Most documents have none, and most gaps are one: searching is quicker to start than counting.
    match text {
        [] | [b'\n'] => text.len() as u64,
        _ => memchr::memchr_iter(b'\n', text).fold(0, |count, _| count + 1),
    }
}

impl<R: Read + Send + Sync> Framer for Export<R> {
    fn next(&mut self, bson: &mut Vec<u8>) -> Result<Option<Place>, (Place, String)> {
        let found = self.seek();
        let place = Place::Line(self.line);
        if !found.map_err(|problem| (place, problem))? {
            return Ok(None);
        }
        self.parse(bson).map_err(|problem| (place, problem))?;
        Ok(Some(place))
    }
}

#[cfg(test)]
mod tests {
    use bson::Bson;
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_document, seeded};

    fn read(text: &[u8]) -> Result<Vec<u8>, (Place, String)> {
        // A tiny buffer, so that every token meets its edge.
        let mut export = Export::new(text, 3);
        let mut bson = Vec::new();
        while export.next(&mut bson)?.is_some() {}
        Ok(bson)
    }

    #[test]
    fn older_spellings_and_huge_integers_keep_their_values() {
        let old = r#"{"d":{"$date":"1970-01-01T01:00:01.000+0100"},"b":[{"$binary":"AQI=","$type":"00"}],"r":{"$regex":"a","$options":"i"},"n":12345678901234567891}"#;
        let expected = crate::query::parse(
            "{ d: Date(1000), b: [BinData(0, 'AQI=')], r: /a/i, n: NumberDecimal('12345678901234567891') }",
        );
        assert_eq!(read(old.as_bytes()), Ok(expected.unwrap().content.to_vec().unwrap()));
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
            ("/* 1\n*/{}// 2\n# 3\n/* {}", 4, "comment that starts here never ends"),
            ("{}\n/{}", 2, "found `/`"),
            (
                &format!("{{}}\n/*{}*/{{}}", "x".repeat(MAX_COMMENT_BYTES)),
                2,
                "longer than 64 KiB",
            ),
            ("{\"a\": {\"$oid\": \"zz\"}}", 1, "Extended JSON"),
            (&"{\"a\":".repeat(5000), 1, "100 levels deep in field `a`"),
        ] {
            let (place, message) = problem(text);
            assert!(
                place == Place::Line(line) && message.contains(cause),
                "{text:.40}: {place}: {message}"
            );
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
