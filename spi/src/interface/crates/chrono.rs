//! `chrono`.

use chrono::{
    DateTime, Datelike, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, Offset, TimeDelta, TimeZone, Timelike,
};

use crate::interface::conversions::convert;
use crate::panic::or_refuse;

fn valid<T>(value: Option<T>) -> T {
    or_refuse(value.ok_or("a date or a time is out of this side's range"))
}

convert!([] NaiveDate as i32: |_| "NaiveDate",
    |date| date.num_days_from_ce(),
    |days| valid(Self::from_num_days_from_ce_opt(days)));
// A leap second can be in any second, and only `with_nanosecond` makes those.
convert!([] NaiveTime as (u32, u32): |_| "NaiveTime",
    |time| (time.num_seconds_from_midnight(), time.nanosecond()),
    |(seconds, nanoseconds)| valid(valid(Self::from_num_seconds_from_midnight_opt(seconds, 0)).with_nanosecond(nanoseconds)));
convert!([] NaiveDateTime as (NaiveDate, NaiveTime): |_| "NaiveDateTime",
    |moment| (moment.date(), moment.time()),
    |(date, time)| Self::new(date, time));
convert!([] FixedOffset as i32: |_| "FixedOffset", |offset| offset.local_minus_utc(), |seconds| valid(Self::east_opt(seconds)));
convert!([] TimeDelta as (i64, i32): |_| "TimeDelta",
    |span| (span.num_seconds(), span.subsec_nanos()),
    |(seconds, nanoseconds)| Self::seconds(seconds) + Self::nanoseconds(nanoseconds.into()));

/// `Utc`, `FixedOffset` and `Local`.
pub trait Zone: TimeZone + 'static {
    fn of(moment: DateTime<FixedOffset>) -> DateTime<Self>;
}

impl<Z: TimeZone + 'static> Zone for Z
where
    DateTime<Z>: From<DateTime<FixedOffset>>,
{
    fn of(moment: DateTime<FixedOffset>) -> DateTime<Z> {
        moment.into()
    }
}

convert!([Z: Zone] DateTime<Z> as (NaiveDateTime, FixedOffset): |_| "DateTime",
    |moment| (moment.naive_utc(), moment.offset().fix()),
    |(utc, offset)| Z::of(offset.from_utc_datetime(&utc)));
