//! `serde_json`.

use serde_json::{Map, Number, Value as Json};

use crate::Value;
use crate::interface::conversions::convert;
use crate::panic::or_refuse;

/// A number that is none of the first three has the feature `arbitrary_precision`.
#[derive(Value)]
pub enum JsonNumber {
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    Text(String),
}

#[derive(Value)]
pub enum JsonNode {
    Null,
    Bool(bool),
    Number(Number),
    String(String),
    Array(Vec<Json>),
    Object(Map<String, Json>),
}

fn parts_of(number: &Number) -> JsonNumber {
    if let Some(unsigned) = number.as_u64() {
        return JsonNumber::Unsigned(unsigned);
    }
    if let Some(signed) = number.as_i64().filter(|&signed| Number::from(signed) == *number) {
        return JsonNumber::Signed(signed);
    }
    match number.as_f64() {
        Some(float) if Number::from_f64(float).as_ref() == Some(number) => JsonNumber::Float(float),
        _ => JsonNumber::Text(number.to_string()),
    }
}

convert!([] Number as JsonNumber: |_| "Number", |number| parts_of(&number), |parts| match parts {
    JsonNumber::Unsigned(unsigned) => unsigned.into(),
    JsonNumber::Signed(signed) => signed.into(),
    JsonNumber::Float(float) => Self::from_f64(float).expect("it was finite"),
    JsonNumber::Text(text) => or_refuse(text.parse()),
});

convert!([] Map<String, Json> as Vec<(String, Json)>: |_| "JsonObject",
    |map| map.into_iter().collect(),
    |pairs| pairs.into_iter().collect());

convert!([] Json as JsonNode: |_| "Json",
|json| match json {
    Self::Null => JsonNode::Null,
    Self::Bool(truth) => JsonNode::Bool(truth),
    Self::Number(number) => JsonNode::Number(number),
    Self::String(text) => JsonNode::String(text),
    Self::Array(items) => JsonNode::Array(items),
    Self::Object(map) => JsonNode::Object(map),
},
|node| match node {
    JsonNode::Null => Self::Null,
    JsonNode::Bool(truth) => Self::Bool(truth),
    JsonNode::Number(number) => Self::Number(number),
    JsonNode::String(text) => Self::String(text),
    JsonNode::Array(items) => Self::Array(items),
    JsonNode::Object(map) => Self::Object(map),
});
