//! A shortcut through what today's mongoexport writes: plain JSON, and the commonest wrappers.
//!
//! It hands any other value to the [`Parser`]. At any fault it gives up, for the parser to explain it.

use bson::spec::ElementType;
use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::{Dialect, Parser};
use crate::shortcuts;

/// The shortcut's limits, within which no limit of the parser's can be reached.
const MAX_TEXT_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 100;

/// Appends the document that `text` starts with, and returns the length of its text.
pub fn document(text: &[u8], out: &mut Vec<u8>) -> Option<usize> {
    let text = &text[..text.len().min(MAX_TEXT_BYTES)];
    let start = out.len();
    let mut rest = Text(text);
    if shortcuts::are_on() && value(&mut rest, 0, out) == Some(ElementType::EmbeddedDocument) {
        return Some(text.len() - rest.0.len());
    }
    out.truncate(start);
    None
}

/// What is left to read. A method that declines may leave it anywhere.
#[derive(Clone, Copy)]
struct Text<'a>(&'a [u8]);

#[inline(always)]
fn value(text: &mut Text<'_>, depth: usize, out: &mut Vec<u8>) -> Option<ElementType> {
    let first = text.peek()?;
    let before = *text;
    let start = out.len();
    let kind = match first {
        b'"' => string(text, out),
        b'{' => object(text, depth, out)?,
        b'[' => Some(array(text, depth, out)?),
        b't' | b'f' => {
            out.push((first == b't').into());
            text.word(b"true")
                .or_else(|| text.word(b"false"))
                .map(|()| ElementType::Boolean)
        }
        b'n' => text.word(b"null").map(|()| ElementType::Null),
        _ => text.number().map(|number| number.write(out)),
    };
    kind.or_else(|| {
        out.truncate(start);
        let (kind, length) = in_general(before.0, depth, out)?;
        text.0 = &before.0[length..];
        Some(kind)
    })
}

#[inline(never)]
fn in_general(text: &[u8], depth: usize, out: &mut Vec<u8>) -> Option<(ElementType, usize)> {
    let mut parser = Parser::new(text, Dialect::Export, out);
    Some((parser.value(depth).ok()?, parser.at))
}

/// Writes an object. Returns `None` for a fault, and `Some(None)` for an object that is the parser's to read.
fn object(outer: &mut Text<'_>, depth: usize, out: &mut Vec<u8>) -> Option<Option<ElementType>> {
    let mut text = Text(&outer.0[1..]);
    let start = out.len();
    if depth >= MAX_DEPTH || text.peek()? == b'"' && text.0.get(1) == Some(&b'$') {
        let kind = if depth < MAX_DEPTH {
            wrapper(&mut text, out)
        } else {
            None
        };
        *outer = text;
        return Some(kind);
    }
    out.extend_from_slice(&[0; 4]);
    while text.sign(b'}').is_none() {
        let tag = out.len();
        out.push(0);
        if text.peek()? != b'"' || text.0.get(1) == Some(&b'$') || text.quoted(out).is_none() {
            return Some(None);
        }
        text.sign(b':')?;
        out[tag] = value(&mut text, depth + 1, out)? as u8;
        text.separator(b'}')?;
    }
    finish(out, start, start);
    *outer = text;
    Some(Some(ElementType::EmbeddedDocument))
}

fn array(outer: &mut Text<'_>, depth: usize, out: &mut Vec<u8>) -> Option<ElementType> {
    let mut text = Text(&outer.0[1..]);
    let start = out.len();
    let mut index = 0_u32;
    if depth >= MAX_DEPTH {
        return None;
    }
    out.extend_from_slice(&[0; 4]);
    while text.sign(b']').is_none() {
        let tag = out.len();
        match index {
            0..10 => out.extend_from_slice(&[0, b'0' + index as u8, 0]),
            _ => out.extend(
                [0].iter()
                    .chain(itoa::Buffer::new().format(index).as_bytes())
                    .chain(&[0]),
            ),
        }
        out[tag] = value(&mut text, depth + 1, out)? as u8;
        text.separator(b']')?;
        index += 1;
    }
    finish(out, start, start);
    *outer = text;
    Some(ElementType::Array)
}

#[inline(always)]
fn string(text: &mut Text<'_>, out: &mut Vec<u8>) -> Option<ElementType> {
    let start = out.len();
    out.extend_from_slice(&[0; 4]);
    text.quoted(out)?;
    set_length(out, start, start + 4);
    Some(ElementType::String)
}

/// Reads a wrapper such as `{"$oid": ...}`, from its key through its closing brace, and writes its value.
fn wrapper(text: &mut Text<'_>, out: &mut Vec<u8>) -> Option<ElementType> {
    let kind = if text.key(b"\"$oid\"").is_some() {
        out.extend_from_slice(&text.within_quotes(Text::object_id)?);
        ElementType::ObjectId
    } else if text.key(b"\"$date\"").is_some() {
        let millis = match text.sign(b'{') {
            Some(()) => {
                let millis = text.long()?;
                text.sign(b'}')?;
                millis
            }
            None => text.within_quotes(Text::instant)?,
        };
        out.extend_from_slice(&millis.to_le_bytes());
        ElementType::DateTime
    } else if text.key(b"\"$numberInt\"").is_some() {
        let Number::Integer(number) = text.within_quotes(Text::number)? else {
            return None;
        };
        out.extend_from_slice(&i32::try_from(number).ok()?.to_le_bytes());
        ElementType::Int32
    } else if text.key(b"\"$numberDouble\"").is_some() {
        let number @ Number::Double(_) = text.within_quotes(Text::number)? else {
            return None;
        };
        number.write(out)
    } else {
        out.extend_from_slice(&text.long()?.to_le_bytes());
        ElementType::Int64
    };
    text.sign(b'}')?;
    Some(kind)
}

#[inline(always)]
fn finish(out: &mut Vec<u8>, start: usize, from: usize) {
    out.push(0);
    set_length(out, start, from);
}

#[inline(always)]
fn set_length(out: &mut [u8], at: usize, from: usize) {
    let length = (out.len() - from) as u32;
    out[at..at + 4].copy_from_slice(&length.to_le_bytes());
}

enum Number {
    Integer(i64),
    Double(f64),
}

impl Number {
    #[inline(always)]
    fn write(self, out: &mut Vec<u8>) -> ElementType {
        match self {
            Self::Integer(number) if i32::try_from(number).is_ok() => {
                out.extend_from_slice(&(number as i32).to_le_bytes());
                ElementType::Int32
            }
            Self::Integer(number) => {
                out.extend_from_slice(&number.to_le_bytes());
                ElementType::Int64
            }
            Self::Double(number) => {
                out.extend_from_slice(&number.to_le_bytes());
                ElementType::Double
            }
        }
    }
}

impl Text<'_> {
    /// The next byte that is not white space.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.0.first()? {
                byte if byte > b' ' || !byte.is_ascii_whitespace() => return Some(byte),
                _ => self.0 = &self.0[1..],
            }
        }
    }

    #[inline(always)]
    fn sign(&mut self, sign: u8) -> Option<()> {
        (self.peek()? == sign).then(|| self.0 = &self.0[1..])
    }

    /// Takes a comma, or else sees that `close` is next.
    #[inline(always)]
    fn separator(&mut self, close: u8) -> Option<()> {
        self.sign(b',').or_else(|| (self.peek()? == close).then_some(()))
    }

    #[inline(always)]
    fn word<const N: usize>(&mut self, word: &[u8; N]) -> Option<()> {
        self.0.strip_prefix(word).map(|rest| self.0 = rest)
    }

    /// Takes this key and its colon, or nothing.
    #[inline(always)]
    fn key<const N: usize>(&mut self, quoted: &[u8; N]) -> Option<()> {
        let mut after = *self;
        after.peek()?;
        after.word(quoted)?;
        after.sign(b':')?;
        *self = after;
        Some(())
    }

    #[inline(always)]
    fn within_quotes<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.sign(b'"')?;
        let value = read(self)?;
        self.word(b"\"")?;
        Some(value)
    }

    /// Copies a string that has no escape or control character, eight bytes at a time, and ends it with a NUL.
    #[inline(always)]
    fn quoted(&mut self, out: &mut Vec<u8>) -> Option<()> {
        const EACH: u64 = u64::from_le_bytes([1; 8]);
        // The top bit of the first byte that is less than `limit`, and perhaps of later ones.
        let below = |word: u64, limit: u8| word.wrapping_sub(EACH * u64::from(limit)) & !word & (EACH << 7);
        let equal = |word: u64, byte: u8| below(word ^ (EACH * u64::from(byte)), 1);
        let mut rest = &self.0[1..];
        loop {
            let (bytes, after) = rest.split_first_chunk()?;
            let word = u64::from_le_bytes(*bytes);
            let stops = below(word, b' ') | equal(word, b'"') | equal(word, b'\\');
            if stops != 0 {
                let length = stops.trailing_zeros() as usize / 8;
                let end = out.len() + length + 1;
                out.extend_from_slice(&(word & !(u64::MAX << (8 * length))).to_le_bytes());
                out.truncate(end);
                self.0 = &rest[length + 1..];
                return (rest[length] == b'"').then_some(());
            }
            out.extend_from_slice(bytes);
            rest = after;
        }
    }

    /// Appends digits to `number`, and returns how many there were.
    #[inline(always)]
    fn digits(&mut self, number: &mut u64) -> usize {
        let before = self.0.len();
        while let [digit @ b'0'..=b'9', rest @ ..] = self.0 {
            *number = number.wrapping_mul(10).wrapping_add((digit - b'0').into());
            self.0 = rest;
        }
        before - self.0.len()
    }

    /// An integer of up to 18 digits, or a fraction of so few that one division gives the nearest double.
    #[inline(always)]
    fn number(&mut self) -> Option<Number> {
        const POWERS: [f64; 14] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13];
        let is_negative = self.word(b"-").is_some();
        let mut digits = 0;
        let has_zero = self.0.first() == Some(&b'0');
        let whole = self.digits(&mut digits);
        let fraction = self.word(b".").map(|()| self.digits(&mut digits));
        match (whole, fraction) {
            _ if whole == 0 || (has_zero && whole > 1) || matches!(self.0, [b'e' | b'E', ..]) => None,
            (..=18, None) if is_negative && digits == 0 => None,
            (..=18, None) => Some(Number::Integer(if is_negative {
                -(digits as i64)
            } else {
                digits as i64
            })),
            (_, Some(places @ 1..)) if whole + places < POWERS.len() => {
                let size = digits as i64 as f64 / POWERS[places];
                Some(Number::Double(if is_negative { -size } else { size }))
            }
            _ => None,
        }
    }

    fn long(&mut self) -> Option<i64> {
        self.key(b"\"$numberLong\"")?;
        let Number::Integer(number) = self.within_quotes(Self::number)? else {
            return None;
        };
        Some(number)
    }

    fn object_id(&mut self) -> Option<[u8; 12]> {
        let digits: &[u8; 24];
        (digits, self.0) = self.0.split_first_chunk()?;
        // Without branches, since letters and digits come in no order.
        let is_hex = digits.iter().fold(true, |all, digit| all & digit.is_ascii_hexdigit());
        let nibble = |digit: u8| (digit & 15) + 9 * (digit >> 6);
        is_hex.then(|| std::array::from_fn(|at| nibble(digits[2 * at]) << 4 | nibble(digits[2 * at + 1])))
    }

    /// `2024-01-02T03:04:05.678Z`, with a shorter fraction or none, as milliseconds since 1970.
    fn instant(&mut self) -> Option<i64> {
        let mut part = |length: usize, then: Option<u8>| {
            let mut number = 0;
            let is_whole = self.digits(&mut number) == length;
            (is_whole && then.is_none_or(|sign| self.word(&[sign]).is_some())).then_some(number)
        };
        let year = part(4, Some(b'-'))?;
        let month = part(2, Some(b'-'))?;
        let day = part(2, Some(b'T'))?;
        let hour = part(2, Some(b':'))?;
        let minute = part(2, Some(b':'))?;
        let second = part(2, None)?;
        let clock = DateTime::new(
            year as i16,
            month as i8,
            day as i8,
            hour as i8,
            minute as i8,
            second as i8,
            0,
        )
        .ok()?;
        let mut millis = 0;
        if self.word(b".").is_some() {
            let places = self.digits(&mut millis);
            millis *= [100, 10, 1].get(places.checked_sub(1)?)?;
        }
        self.word(b"Z")?;
        Some(Offset::UTC.to_timestamp(clock).ok()?.as_second() * 1000 + millis as i64)
    }
}
