//! The grammar. It writes BSON as it reads, and replaces a wrapper once it has written it whole.

use std::io::Write;

use bson::spec::ElementType;
use bson::{RawBson, RawDocument, RawDocumentBuf, cstr};

use super::extended::{self, Dialect};
use super::{shell, strings};

/// MongoDB's own limit on a document, with the 16 KiB of slack that its tools allow.
pub const MAX_DOCUMENT_BYTES: usize = (16 << 20) + (16 << 10);

/// MongoDB's 100 levels, and room for the wrappers within them.
const MAX_DEPTH: usize = 128;

pub struct Parser<'a> {
    text: &'a [u8],
    /// How much of the text has been read.
    pub at: usize,
    pub dialect: Dialect,
    out: &'a mut Vec<u8>,
    /// Where in `out` the document starts.
    start: usize,
}

pub struct Problem {
    /// Where in the text the problem is.
    pub at: usize,
    pub cause: Cause,
    /// The top-level field that the problem is in.
    pub field: Option<String>,
}

pub enum Cause {
    Expected(&'static str),
    /// The syntax is right, and the meaning is not.
    Invalid(String),
    TooDeep,
    TooLarge,
}

type Parsed<T> = Result<T, Box<Problem>>;

#[derive(Clone, Copy, PartialEq)]
enum List {
    Object,
    Array,
    Arguments,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a [u8], dialect: Dialect, out: &'a mut Vec<u8>) -> Self {
        Self {
            text,
            at: 0,
            dialect,
            start: out.len(),
            out,
        }
    }

    /// Appends the next value, and returns whether that is a document.
    pub fn document(&mut self) -> Parsed<bool> {
        Ok(self.value(0)? == ElementType::EmbeddedDocument)
    }

    pub fn end(&mut self) -> Parsed<()> {
        if self.peek().is_none() {
            Ok(())
        } else {
            self.expected("the end")
        }
    }

    /// Whether the text stopped, perhaps within an escape, about where the parser did. More text may mend it.
    pub fn is_near_the_end(&self) -> bool {
        self.text.len() - self.at <= br"\u1234".len()
    }

    pub(super) fn value(&mut self, depth: usize) -> Parsed<ElementType> {
        match self.peek() {
            Some(b'{') => self.object(depth),
            Some(b'[') => self.list(List::Array, depth).map(|_| ElementType::Array),
            Some(quote) if self.is_quote(quote) => {
                let start = self.reserve_length();
                self.string(quote)?;
                // The shell prints a long text in pieces.
                while matches!(self.dialect, Dialect::Export) && self.take(b'+') {
                    match self.peek() {
                        Some(quote) if self.is_quote(quote) => self.string(quote)?,
                        _ => return self.expected("more text"),
                    }
                }
                self.finish(start, start + 4);
                Ok(ElementType::String)
            }
            Some(b'/') => self.regex(),
            _ => self.bare(depth),
        }
    }

    fn object(&mut self, depth: usize) -> Parsed<ElementType> {
        let start = self.out.len();
        let may_be_wrapper = self.list(List::Object, depth)?;
        let wrapped = match RawDocument::from_bytes(&self.out[start..]) {
            Ok(object) if may_be_wrapper => self.dialect.unwrap(object).or_else(|why| self.invalid(why))?,
            _ => None,
        };
        Ok(wrapped.map_or(ElementType::EmbeddedDocument, |value| self.replace(start, &value)))
    }

    /// Writes a list as a document, and returns whether any key starts with `$`.
    fn list(&mut self, list: List, depth: usize) -> Parsed<bool> {
        let (close, expected) = match list {
            List::Object => (b'}', "`,` or `}`"),
            List::Array => (b']', "`,` or `]`"),
            List::Arguments => (b')', "`,` or `)`"),
        };
        if depth >= MAX_DEPTH {
            return self.fail(Cause::TooDeep);
        }
        self.at += 1;
        let start = self.reserve_length();
        let mut count = 0;
        let mut has_dollar = false;
        while !self.take(close) {
            // mongoexport 1.6 wrote only the comma of a field that was undefined.
            if list == List::Object && matches!(self.dialect, Dialect::Export) && self.take(b',') {
                continue;
            }
            has_dollar |= self.element((list != List::Object).then_some(count), depth)?;
            count += 1;
            if !self.take(b',') && self.peek() != Some(close) {
                return self.expected(expected);
            }
        }
        self.finish(start, start);
        Ok(has_dollar)
    }

    /// Writes a key, or else `index`, and a value. Returns whether the key starts with `$`.
    fn element(&mut self, index: Option<usize>, depth: usize) -> Parsed<bool> {
        let tag = self.out.len();
        self.out.push(0);
        match index {
            Some(index) => _ = write!(self.out, "{index}"),
            None => self.key()?,
        }
        let key = tag + 1..self.out.len();
        self.out.push(0);
        let is_too_large = |this: &Self| this.out.len() - this.start >= MAX_DOCUMENT_BYTES;
        match self.value(depth + 1).and_then(|kind| {
            if is_too_large(self) {
                self.fail(Cause::TooLarge)
            } else {
                Ok(kind)
            }
        }) {
            Ok(kind) => self.out[tag] = kind as u8,
            Err(mut problem) => {
                problem.field = Some(String::from_utf8_lossy(&self.out[key]).into_owned());
                return Err(problem);
            }
        }
        Ok(self.out[key.start] == b'$')
    }

    fn key(&mut self) -> Parsed<()> {
        let start = self.out.len();
        match self.peek() {
            Some(quote) if self.is_quote(quote) => self.string(quote)?,
            _ => match self.word() {
                "" => return self.expected("a key"),
                word => self.out.extend(word.as_bytes()),
            },
        }
        if self.out[start..].contains(&0) {
            return self.invalid("a key cannot have a NUL in it".to_owned());
        }
        if self.take(b':') { Ok(()) } else { self.expected("`:`") }
    }

    /// Writes a value that has no delimiters: a number, a constant or a constructor.
    fn bare(&mut self, depth: usize) -> Parsed<ElementType> {
        let before = self.at;
        let start = self.out.len();
        let word = match self.word() {
            "new" => self.word(),
            word => word,
        };
        let value = if word == "function" && matches!(self.dialect, Dialect::Export) {
            self.skip(strings::function(&self.text[self.at..]))?;
            Some(RawBson::JavaScriptCode(self.utf8(before..self.at)?.to_owned()))
        } else if self.peek() == Some(b'(') {
            self.list(List::Arguments, depth)?;
            let arguments = RawDocument::from_bytes(&self.out[start..]).and_then(|list| {
                list.iter()
                    .map(|argument| Ok(argument?.1))
                    .collect::<Result<Vec<_>, _>>()
            });
            let arguments = arguments.or_else(|error| self.invalid(error.to_string()))?;
            let unknown =
                || format!("`{word:.40}` with these arguments is not one of the shell's constructors that are read");
            let value =
                shell::construct(word, &arguments, &mut self.dialect).and_then(|value| value.ok_or_else(unknown));
            Some(value.or_else(|why| self.invalid(why))?)
        } else {
            shell::constant(word, &self.dialect)
        };
        let unknown = || Problem {
            at: before,
            cause: Cause::Expected("a value (text needs quotes)"),
            field: None,
        };
        Ok(self.replace(start, &value.ok_or_else(unknown)?))
    }

    /// Whether `byte` opens a string. The shell prints backticks around a text that has both other quotes. In a query
    /// they would mean JavaScript.
    fn is_quote(&self, byte: u8) -> bool {
        matches!((byte, &self.dialect), (b'"' | b'\'', _) | (b'`', Dialect::Export))
    }

    fn string(&mut self, quote: u8) -> Parsed<()> {
        self.at += 1;
        let read = strings::unescape(&self.text[self.at..], quote, self.out);
        self.skip(read)
    }

    fn regex(&mut self) -> Parsed<ElementType> {
        self.at += 1;
        let start = self.at;
        self.skip(strings::pattern(&self.text[start..]))?;
        let pattern = self.utf8(start..self.at)?;
        self.at += 1;
        let regex = extended::regex(pattern, self.word()).or_else(|why| self.invalid(why))?;
        Ok(self.replace(self.out.len(), &regex))
    }

    fn word(&mut self) -> &'a str {
        self.peek();
        let rest = &self.text[self.at..];
        let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_$.+-".contains(byte);
        let word = &rest[..rest.iter().take_while(is_part).count()];
        let word = word.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        // Text that was copied from a page has no-break spaces, which `peek` skips.
        let word = if word.is_ascii() {
            word
        } else {
            word.split(|letter: char| !letter.is_ascii() && !letter.is_alphanumeric())
                .next()
                .unwrap_or("")
        };
        self.at += word.len();
        word
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Option<u8> {
        loop {
            match self.text[self.at..] {
                [byte, ..] if byte.is_ascii_whitespace() => self.at += 1,
                [byte, ..] if byte.is_ascii() => return Some(byte),
                [] => return None,
                ref rest => match rest[..rest.len().min(4)].utf8_chunks().next()?.valid().chars().next() {
                    Some(space) if space.is_whitespace() => self.at += space.len_utf8(),
                    _ => return Some(rest[0]),
                },
            }
        }
    }

    fn take(&mut self, sign: u8) -> bool {
        let is_next = self.peek() == Some(sign);
        self.at += usize::from(is_next);
        is_next
    }

    fn skip(&mut self, read: Result<usize, strings::Stopped>) -> Parsed<()> {
        let (Ok(length) | Err((length, _))) = read;
        self.at += length;
        read.map(drop).or_else(|(_, what)| self.expected(what))
    }

    fn utf8(&self, range: std::ops::Range<usize>) -> Parsed<&'a str> {
        str::from_utf8(&self.text[range]).or_else(|_| self.expected("UTF-8"))
    }

    fn reserve_length(&mut self) -> usize {
        self.out.extend([0; 4]);
        self.out.len() - 4
    }

    /// Ends a string or a document, whose length at `start` counts from `from`.
    fn finish(&mut self, start: usize, from: usize) {
        self.out.push(0);
        let length = (self.out.len() - from) as u32;
        self.out[start..start + 4].copy_from_slice(&length.to_le_bytes());
    }

    /// Writes `value` in place of all that is from `start` on.
    fn replace(&mut self, start: usize, value: &RawBson) -> ElementType {
        self.out.truncate(start);
        match *value {
            RawBson::Int32(number) => self.out.extend(number.to_le_bytes()),
            RawBson::Int64(number) => self.out.extend(number.to_le_bytes()),
            RawBson::Double(number) => self.out.extend(number.to_le_bytes()),
            // The crate encodes only whole documents: a length, a tag, the empty key, the value and a NUL.
            _ => {
                let mut holder = RawDocumentBuf::new();
                holder.append(cstr!(""), value.as_raw_bson_ref());
                self.out.extend(&holder.as_bytes()[6..holder.as_bytes().len() - 1]);
            }
        }
        value.element_type()
    }

    fn fail<T>(&self, cause: Cause) -> Parsed<T> {
        Err(Problem {
            at: self.at,
            cause,
            field: None,
        }
        .into())
    }

    fn expected<T>(&self, what: &'static str) -> Parsed<T> {
        self.fail(Cause::Expected(what))
    }

    fn invalid<T>(&self, why: String) -> Parsed<T> {
        self.fail(Cause::Invalid(why))
    }
}
