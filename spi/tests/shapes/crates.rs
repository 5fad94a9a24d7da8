//! The types of well-known crates.

use std::fmt::Debug;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array, RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_schema::ArrowError;
use chrono::{DateTime, NaiveDate, NaiveTime, TimeDelta, Timelike, Utc};
use jiff::ToSpan;
use proptest::prelude::*;
use serde_json::{Value as Json, json};
use unmoor_spi::{CallError, Described, Handle, Value, interface};

#[interface]
trait Echo<T> {
    fn echo(&self, value: T) -> T;
}

impl<T> Echo<T> for () {
    fn echo(&self, value: T) -> T {
        value
    }
}

fn crossed<T: Value + Described<()>>(value: T) -> Result<T, CallError> {
    Handle::<dyn Echo<T>>::new(()).echo(value)
}

/// `Debug` tells apart what `==` does not, such as one moment in two zones.
#[track_caller]
fn assert_crosses<T: Value + Described<()> + Debug>(value: T) {
    assert_eq!(format!("{value:?}"), format!("{:?}", crossed(value).unwrap()));
}

#[test]
fn chrono_keeps_its_extremes_its_leap_seconds_and_its_offsets() {
    assert_crosses([NaiveDate::MIN, NaiveDate::MAX]);
    assert_crosses([DateTime::<Utc>::MIN_UTC, DateTime::<Utc>::MAX_UTC]);
    assert_crosses([TimeDelta::MIN, TimeDelta::MAX, TimeDelta::nanoseconds(-1)]);
    assert_crosses(NaiveTime::MIN.with_nanosecond(1_500_000_000).unwrap());
    assert_crosses(DateTime::parse_from_rfc3339("2016-12-31T23:59:60.5-03:30").unwrap());
}

#[test]
fn jiff_keeps_its_extremes_its_units_and_its_zones() {
    assert_crosses([jiff::Timestamp::MIN, jiff::Timestamp::MAX]);
    assert_crosses([jiff::civil::DateTime::MIN, jiff::civil::DateTime::MAX]);
    assert_crosses([jiff::SignedDuration::MIN, jiff::SignedDuration::MAX]);
    let span = -(3.months().milliseconds(2000));
    assert_eq!(crossed(span).unwrap().fieldwise(), span.fieldwise());
    for zone in ["Europe/Lisbon", "-03:30", "EST5EDT,M3.2.0,M11.1.0"] {
        let zone = jiff::fmt::temporal::DateTimeParser::new()
            .parse_time_zone(zone)
            .unwrap();
        let moment = jiff::ZonedDateTime::new(jiff::Timestamp::UNIX_EPOCH, zone.clone());
        assert_eq!(crossed(moment).unwrap().time_zone(), &zone);
    }
}

#[test]
fn ids_addresses_and_json_are_unchanged() {
    assert_crosses(uuid::Uuid::from_u128(u128::MAX - 7));
    assert_crosses(url::Url::parse("postgres://a%40b@[::1]:5432/é?x=%20#y").unwrap());
    assert_crosses(json!({"z": [u64::MAX, i64::MIN, 1.0, -0.0, 1e300, null], "a": {"": true}}));
}

#[test]
fn json_that_is_too_deep_is_an_error() {
    let deep = (0..1100).fold(Json::Null, |inner, _| Json::Array(vec![inner]));
    assert!(matches!(crossed(deep), Err(CallError::TooDeep { .. })));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(27), ..ProptestConfig::default() })]

    #[test]
    fn any_moment_span_or_number_is_unchanged(nanoseconds: i64, float: f64) {
        assert_crosses(DateTime::from_timestamp_nanos(nanoseconds));
        assert_crosses(TimeDelta::nanoseconds(nanoseconds));
        assert_crosses(jiff::Timestamp::from_nanosecond(nanoseconds.into()).unwrap());
        assert_crosses(json!([nanoseconds, float]));
    }
}

#[test]
fn a_name_that_arrow_cannot_export_is_refused() {
    let schema = arrow_schema::Schema::new(vec![arrow_schema::Field::new(
        "a\0b",
        arrow_schema::DataType::Null,
        true,
    )]);
    assert!(matches!(crossed(schema), Err(CallError::Refused { .. })));
}

#[test]
fn arrow_crosses_without_a_copy_and_a_reader_keeps_its_schema_and_its_errors() {
    let numbers = Int32Array::from(vec![Some(1), None]);
    let array: ArrayRef = Arc::new(numbers.clone());
    let arrived = crossed(array.clone()).unwrap();
    assert_eq!(&arrived, &array);
    assert_eq!(
        arrived.to_data().buffers()[0].as_ptr(),
        numbers.values().inner().as_ptr()
    );

    let batch = RecordBatch::try_from_iter([("n", array)]).unwrap();
    let items = [Ok(batch.clone()), Err(ArrowError::CastError("no".to_owned()))];
    let reader: Box<dyn RecordBatchReader + Send> = Box::new(RecordBatchIterator::new(items, batch.schema()));
    let mut reader = crossed(reader).unwrap();
    assert_eq!(reader.schema(), batch.schema());
    assert_eq!(reader.next().unwrap().unwrap(), batch);
    assert!(matches!(reader.next(), Some(Err(ArrowError::CastError(text))) if text == "no"));
    assert!(reader.next().is_none());
}
