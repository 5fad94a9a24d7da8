//! What a document holds under one key, including what the `bson` crate has no value for.

use bson::error::ErrorKind;
use bson::raw::RawElement;
use bson::spec::{BinarySubtype, ElementType};
use bson::{Binary, Document, RawBson, RawBsonRef, RawDocument};

#[derive(Clone, Copy)]
pub enum Value<'a> {
    /// Any BSON value but an array.
    Bson(RawBsonRef<'a>),
    /// An array, as the document that it is: one whose keys are its indices.
    Array(&'a RawDocument),
    Literal(Literal, &'a str),
    /// A string that is not UTF-8, which a server stores and serves all the same.
    Garbled(&'a [u8]),
}

/// What JSON can spell with more digits than BSON holds. It stays text until its column is known.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Literal {
    Number,
    Instant,
}

/// A literal travels within BSON as binary data of this subtype, behind one of the marks below.
const LITERAL: BinarySubtype = BinarySubtype::UserDefined(0xff);

impl Literal {
    fn mark(self) -> &'static [u8] {
        match self {
            Self::Number => b"\0unmoor number\0",
            Self::Instant => b"\0unmoor instant\0",
        }
    }

    pub fn to_bson(self, text: &str) -> RawBson {
        RawBson::Binary(Binary {
            subtype: LITERAL,
            bytes: [self.mark(), text.as_bytes()].concat(),
        })
    }
}

impl<'a> From<RawBsonRef<'a>> for Value<'a> {
    #[inline]
    fn from(value: RawBsonRef<'a>) -> Self {
        let literal = |bytes: &'a [u8], kind: Literal| {
            Some(Self::Literal(
                kind,
                str::from_utf8(bytes.strip_prefix(kind.mark())?).ok()?,
            ))
        };
        match value {
            RawBsonRef::Binary(binary) if binary.subtype == LITERAL => literal(binary.bytes, Literal::Number)
                .or_else(|| literal(binary.bytes, Literal::Instant))
                .unwrap_or(Self::Bson(value)),
            RawBsonRef::Array(array) => {
                Self::Array(RawDocument::from_bytes(array.as_bytes()).expect("an array is made from a document"))
            }
            _ => Self::Bson(value),
        }
    }
}

impl<'a> Value<'a> {
    /// The value of an element of `document`.
    pub(super) fn of(element: &RawElement<'a>, document: &'a RawDocument) -> Result<Self, Fault> {
        match element.value() {
            Ok(value) => Ok(value.into()),
            Err(error) if is_not_utf8(&error) && element.element_type() == ElementType::String => {
                // After the key and its NUL come a length, the bytes and another NUL.
                let key = element.key().as_str();
                let start = key.as_ptr().addr() - document.as_bytes().as_ptr().addr() + key.len() + 1;
                Ok(Self::Garbled(
                    &document.as_bytes()[start + 4..start + element.size() - 1],
                ))
            }
            Err(error) => Err(error.into()),
        }
    }

    pub fn is_null(self) -> bool {
        matches!(self, Self::Bson(RawBsonRef::Null | RawBsonRef::Undefined))
    }
}

/// Why a document gave no row.
#[derive(Debug)]
pub enum Fault {
    /// A bad value. `on_bad_value` decides what becomes of it.
    BadValue {
        path: Vec<String>,
        problem: String,
    },
    Corrupt(String),
}

impl Fault {
    pub fn bad(problem: impl Into<String>) -> Self {
        Self::BadValue {
            path: Vec::new(),
            problem: problem.into(),
        }
    }

    /// Puts `key` before the fault's path, so that it is seen from one level further out.
    #[cold]
    pub fn nest(&mut self, key: &dyn std::fmt::Display) {
        if let Self::BadValue { path, .. } = self {
            path.insert(0, key.to_string());
        }
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::BadValue { path, problem } if path.is_empty() => write!(f, "the document {problem}"),
            Self::BadValue { path, problem } => write!(f, "field `{}` {problem}", path.join(".")),
            Self::Corrupt(problem) => f.write_str(problem),
        }
    }
}

impl From<bson::error::Error> for Fault {
    fn from(error: bson::error::Error) -> Self {
        if is_not_utf8(&error) {
            Self::bad("has a key, a pattern or code that is not UTF-8")
        } else {
            Self::Corrupt(format!("the document is corrupt: {error}"))
        }
    }
}

fn is_not_utf8(error: &bson::error::Error) -> bool {
    matches!(error.kind, ErrorKind::Utf8Encoding { .. })
}

/// `raw` as a tree, unless that would be another document: a tree keeps only one of two equal keys, and sorts
/// a regular expression's options.
pub fn faithful(raw: &RawDocument) -> Option<Document> {
    let tree = Document::try_from(raw).ok()?;
    (tree.to_vec().ok()? == raw.as_bytes()).then_some(tree)
}
