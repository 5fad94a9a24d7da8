//! `jiff`.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::temporal::{DateTimeParser, DateTimePrinter};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, Timestamp, ZonedDateTime};

use crate::interface::conversions::convert;
use crate::panic::or_refuse;

convert!([] Timestamp as i128: |_| "Timestamp",
    |moment| moment.as_nanosecond(),
    |nanoseconds| or_refuse(Self::from_nanosecond(nanoseconds)));
convert!([] SignedDuration as (i64, i32): |_| "SignedDuration",
    |span| (span.as_secs(), span.subsec_nanos()),
    |(seconds, nanoseconds)| Self::new(seconds, nanoseconds));
convert!([] Date as (i16, i8, i8): |_| "CivilDate",
    |date| (date.year(), date.month(), date.day()),
    |(year, month, day)| or_refuse(Self::new(year, month, day)));
convert!([] Time as (i8, i8, i8, i32): |_| "CivilTime",
    |time| (time.hour(), time.minute(), time.second(), time.subsec_nanosecond()),
    |(hour, minute, second, nanosecond)| or_refuse(Self::new(hour, minute, second, nanosecond)));
convert!([] DateTime as (Date, Time): |_| "CivilDateTime",
    |moment| (moment.date(), moment.time()),
    |(date, time)| Self::from_parts(date, time));

// By its name, its offset or its POSIX rule. The receiver looks a name up in its own database.
convert!([] TimeZone as String: |_| "TimeZone",
    |zone| or_refuse(DateTimePrinter::new().time_zone_to_string(&zone)),
    |text| or_refuse(DateTimeParser::new().parse_time_zone(text)));
convert!([] ZonedDateTime as (Timestamp, TimeZone): |_| "ZonedDateTime",
    |moment| (moment.timestamp(), moment.time_zone().clone()),
    |(moment, zone)| Self::new(moment, zone));

// Unit by unit, since its text would turn 2,000 milliseconds into 2 seconds.
convert!([] Span as [i64; 10]: |_| "Span", |span| units_of(span), |units| span_of(units));

fn units_of(span: Span) -> [i64; 10] {
    [
        span.get_years().into(),
        span.get_months().into(),
        span.get_weeks().into(),
        span.get_days().into(),
        span.get_hours().into(),
        span.get_minutes(),
        span.get_seconds(),
        span.get_milliseconds(),
        span.get_microseconds(),
        span.get_nanoseconds(),
    ]
}

fn span_of(units: [i64; 10]) -> Span {
    type Setter = fn(Span, i64) -> Result<Span, jiff::Error>;
    let setters: [Setter; 10] = [
        Span::try_years,
        Span::try_months,
        Span::try_weeks,
        Span::try_days,
        Span::try_hours,
        Span::try_minutes,
        Span::try_seconds,
        Span::try_milliseconds,
        Span::try_microseconds,
        Span::try_nanoseconds,
    ];
    let mut span = Span::new();
    for (set, count) in setters.into_iter().zip(units) {
        span = or_refuse(set(span, count));
    }
    span
}
