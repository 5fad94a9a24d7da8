//! `ArrowError`, and the reader that gives it.

use std::error::Error;
use std::io;

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};

use crate::interface::conversions::convert;
use crate::{CallError, Value, interface};

/// A variant by its name, which later versions of Arrow keep.
#[derive(Value)]
pub enum ArrowFailure {
    Named(String, String),
    External(Box<dyn Error + Send + Sync>),
    Io(String, io::Error),
    OffsetOverflow(usize),
}

macro_rules! variants {
    ([$($with_text:ident)*] [$($bare:ident)*]) => {
        convert!([] ArrowError as ArrowFailure: |_| "ArrowError",
            |error| match error {
                $(Self::$with_text(text) => ArrowFailure::Named(stringify!($with_text).to_owned(), text),)*
                $(Self::$bare => ArrowFailure::Named(stringify!($bare).to_owned(), String::new()),)*
                Self::ExternalError(source) => ArrowFailure::External(source),
                Self::IoError(text, source) => ArrowFailure::Io(text, source),
                Self::OffsetOverflowError(offset) => ArrowFailure::OffsetOverflow(offset),
            },
            |failure| match failure {
                ArrowFailure::Named(name, text) => match &*name {
                    $(stringify!($with_text) => Self::$with_text(text),)*
                    $(stringify!($bare) => Self::$bare,)*
                    _ => Self::ExternalError(format!("{name}: {text}").into()),
                },
                ArrowFailure::External(source) => Self::ExternalError(source),
                ArrowFailure::Io(text, source) => Self::IoError(text, source),
                ArrowFailure::OffsetOverflow(offset) => Self::OffsetOverflowError(offset),
            });
    };
}

variants! {
    [ArithmeticOverflow AvroError CastError CDataInterface ComputeError CsvError InvalidArgumentError IpcError JsonError
        MemoryError NotYetImplemented ParquetError ParseError SchemaError]
    [DictionaryKeyOverflowError DivideByZero RunEndIndexOverflowError]
}

impl From<CallError> for ArrowError {
    fn from(error: CallError) -> Self {
        Self::ExternalError(error.into())
    }
}

#[interface(standard)]
pub trait RecordBatchReader: Iterator<Item = Result<RecordBatch, ArrowError>> {
    fn schema(&self) -> SchemaRef;
}
