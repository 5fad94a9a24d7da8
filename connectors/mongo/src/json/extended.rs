//! What numbers and Extended JSON's wrappers, such as `{"$oid": ...}`, stand for.

use bson::{Bson, DateTime, RawBson, RawBsonRef, RawDocument, RawJavaScriptCodeWithScope};
use serde_json::json;

use crate::value::{Decimal, Literal, Value, time};

/// What the text is for.
pub enum Dialect {
    Export,
    Query {
        /// The query's dates that have no offset, and so were taken for UTC.
        zoneless: Vec<String>,
    },
}

/// The keys of the wrappers that are left to the `bson` crate.
const RARE: [&str; 10] = [
    "$binary",
    "$code",
    "$dbPointer",
    "$maxKey",
    "$minKey",
    "$regularExpression",
    "$symbol",
    "$timestamp",
    "$undefined",
    "$uuid",
];

/// A JSON number, in the first type that keeps all of its digits.
pub fn number(text: &str) -> Option<RawBson> {
    if !is_number(text) {
        return None;
    }
    if let Ok(integer) = text.parse::<i64>()
        && text != "-0"
    {
        return Some(i32::try_from(integer).map_or(RawBson::Int64(integer), RawBson::Int32));
    }
    if text.parse::<u64>().is_ok() {
        return text.parse().ok().map(RawBson::Decimal128);
    }
    let double: f64 = text.parse().ok()?;
    let is_kept = match double.abs() {
        // A bigint would take such a double's exact value, which has other digits than its shortest.
        9e15..9.3e18 => Decimal::parse(text) == Some(Decimal::new(double as i128, 0)),
        _ if text.len() <= f64::DIGITS as usize && double.is_normal() => true,
        _ => Decimal::parse(text).is_some_and(|digits| Decimal::of_double(double) == Some(digits)),
    };
    Some(if is_kept {
        RawBson::Double(double)
    } else {
        Literal::Number.to_bson(text)
    })
}

/// Whether `text` is a JSON number. Rust would also parse `+1`, `007`, `.5`, `5.` and `inf`.
fn is_number(text: &str) -> bool {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let starts_well = matches!(
        unsigned.as_bytes(),
        [b'1'..=b'9', ..] | [b'0'] | [b'0', b'.' | b'e' | b'E', ..]
    );
    let has_digit = |text: &str| text.starts_with(|letter: char| letter.is_ascii_digit());
    starts_well && unsigned.split_once('.').is_none_or(|(_, fraction)| has_digit(fraction))
}

impl Dialect {
    /// What `object` stands for, if it is a wrapper. Those within it have been replaced already.
    pub fn unwrap(&mut self, object: &RawDocument) -> Result<Option<RawBson>, String> {
        let mut count = 0;
        let mut wrapper = None;
        for element in object.iter_elements().flatten() {
            count += 1;
            if wrapper.is_none() {
                wrapper = self.read(element.key().as_str(), &element, object)?;
            }
        }
        match wrapper {
            Some((_, keys)) if keys != count => Err("a wrapper has a key too many".to_owned()),
            wrapper => Ok(wrapper.map(|(value, _)| value)),
        }
    }

    /// The value that `key` introduces, and how many keys its wrapper has.
    fn read(
        &mut self,
        key: &str,
        element: &bson::raw::RawElement<'_>,
        object: &RawDocument,
    ) -> Result<Option<(RawBson, usize)>, String> {
        let content = || element.value().map_err(|error| error.to_string());
        let text = || content()?.as_str().ok_or_else(|| format!("`{key}` needs a string"));
        // One that its type cannot hold is still a number, for its column to take or refuse.
        let or_literal = |typed: Option<RawBson>, text: &str| {
            let literal = || (is_number(text) && text.parse::<f64>().is_ok()).then(|| Literal::Number.to_bson(text));
            typed
                .or_else(literal)
                .ok_or_else(|| format!("\"{text:.60}\" is no `{key}`"))
        };
        if key == "$binary"
            && let (Ok(base64), Ok(kind)) = (text(), object.get_str("$type"))
        {
            // Before 2.4 the subtype was signed, so 0x80 is "ffffff80".
            let kind = format!("{:0>2}", kind.strip_prefix("ffffff").unwrap_or(kind));
            return Ok(Some((
                from_json(json!({ "$binary": { "base64": base64, "subType": kind } }))?,
                2,
            )));
        }
        // In a query it is an operator, and may stand beside others.
        if key == "$regex"
            && let (Self::Export, Ok(pattern), Ok(options)) = (&self, text(), object.get_str("$options"))
            && object.iter_elements().count() == 2
        {
            return Ok(Some((regex(pattern, options)?, 2)));
        }
        if key == "$code"
            && let (RawBsonRef::String(code) | RawBsonRef::JavaScriptCode(code), Ok(scope)) =
                (content()?, object.get_document("$scope"))
        {
            let both = RawJavaScriptCodeWithScope {
                code: code.to_owned(),
                scope: scope.to_owned(),
            };
            return Ok(Some((RawBson::JavaScriptCodeWithScope(both), 2)));
        }
        let value = match key {
            "$oid" => RawBson::ObjectId(text()?.parse().map_err(|_| "`$oid` needs 24 hex digits")?),
            "$date" => self.date(content()?)?,
            "$numberInt" => or_literal(text()?.parse().ok().map(RawBson::Int32), text()?)?,
            "$numberLong" => or_literal(text()?.parse().ok().map(RawBson::Int64), text()?)?,
            "$numberDecimal" => or_literal(text()?.parse().ok().map(RawBson::Decimal128), text()?)?,
            "$numberDouble" => or_literal(double(text()?), text()?)?,
            _ if RARE.contains(&key) => {
                let tree = Bson::try_from(RawBsonRef::Document(object)).map_err(|error| error.to_string())?;
                return Ok(Some((
                    from_json(tree.into_relaxed_extjson())?,
                    object.iter_elements().count(),
                )));
            }
            _ => return Ok(None),
        };
        Ok(Some((value, 1)))
    }

    /// Reads a date from ISO 8601 text, or from milliseconds since 1970.
    pub fn date(&mut self, content: RawBsonRef<'_>) -> Result<RawBson, String> {
        let millis = match content.into() {
            Value::Bson(RawBsonRef::String(text)) => return self.spelt_date(text),
            Value::Bson(RawBsonRef::DateTime(moment)) => Some(moment.timestamp_millis()),
            Value::Bson(RawBsonRef::Int32(millis)) => Some(millis.into()),
            Value::Bson(RawBsonRef::Int64(millis)) => Some(millis),
            Value::Bson(RawBsonRef::Double(millis)) => Some(millis as i64).filter(|&whole| whole as f64 == millis),
            // Before 2.4 they were unsigned, so those before 1970 are near 2^64.
            Value::Bson(RawBsonRef::Decimal128(millis)) => millis.to_string().parse().ok().map(u64::cast_signed),
            _ => None,
        };
        let millis = millis.ok_or("a date needs ISO 8601 text, or whole milliseconds")?;
        Ok(RawBson::DateTime(DateTime::from_millis(millis)))
    }

    pub fn spelt_date(&mut self, text: &str) -> Result<RawBson, String> {
        let nanos = time::parse_nanos(text, None).ok_or_else(|| format!("\"{text:.60}\" is not an ISO 8601 date"))?;
        match self {
            Self::Export if nanos % 1_000_000 != 0 => {
                // In UTC like any other, whatever zone its column goes by.
                let zone = if time::has_offset(text) { "" } else { "Z" };
                return Ok(Literal::Instant.to_bson(&format!("{text}{zone}")));
            }
            Self::Query { zoneless } if !time::has_offset(text) => zoneless.push(text.to_owned()),
            _ => {}
        }
        Ok(RawBson::DateTime(DateTime::from_millis(
            nanos.div_euclid(1_000_000) as i64
        )))
    }
}

/// Parses a double. Returns `None` for a number that a double would turn into infinity or zero.
fn double(text: &str) -> Option<RawBson> {
    let is_zero = || {
        text.split(['e', 'E'])
            .next()
            .is_some_and(|digits| digits.bytes().all(|digit| b"-0.".contains(&digit)))
    };
    let is_held = |double: &f64| !is_number(text) || if *double == 0.0 { is_zero() } else { double.is_finite() };
    text.parse().ok().filter(is_held).map(RawBson::Double)
}

pub fn regex(pattern: &str, options: &str) -> Result<RawBson, String> {
    from_json(json!({ "$regularExpression": { "pattern": pattern, "options": options } }))
}

pub fn from_json(json: serde_json::Value) -> Result<RawBson, String> {
    Bson::try_from(json)
        .and_then(RawBson::try_from)
        .map_err(|error| error.to_string())
}
