//! Instants, as microseconds since 1970. The machine's zone is never consulted.

use std::ops::RangeInclusive;

use jiff::Timestamp;
use jiff::civil::{DateTime, Time, date};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{AmbiguousOffset, TimeZone};

const DAY: i64 = 86_400_000_000;

/// The years 1 to 9999.
pub const HIVE_RANGE: RangeInclusive<i64> = -719_162 * DAY..=2_932_897 * DAY - 1;

/// Reads an ISO 8601 date, or date and time. With no offset, it is the time on clocks in `zone`.
pub fn parse_instant(text: &str, zone: Option<&TimeZone>) -> Option<i64> {
    let pieces = Pieces::parse(text).ok()?;
    let clock = DateTime::from_parts(pieces.date(), pieces.time().unwrap_or(Time::MIN));
    let offset = match (pieces.to_numeric_offset(), zone.map(|zone| zone.to_ambiguous_timestamp(clock).offset())) {
        (Some(offset), _) | (None, Some(AmbiguousOffset::Unambiguous { offset })) => offset.seconds(),
        (None, None) => 0,
        // A day starts when it starts, but a time that clocks skip or repeat names no one instant.
        (None, Some(AmbiguousOffset::Gap { before, .. } | AmbiguousOffset::Fold { before, .. })) => {
            pieces.time().is_none().then(|| before.seconds())?
        }
    };
    // Not through `Timestamp`, which ends a day before the 9999-12-31 that people use for "never".
    let nanos = clock.duration_since(date(1970, 1, 1).into()).as_nanos() - i128::from(offset) * 1_000_000_000;
    (nanos % 1000 == 0).then(|| (nanos / 1000).try_into().ok())?
}

/// The day that calendars in `zone` show at that instant, counted from 1970.
pub fn day(micros: i64, zone: Option<&TimeZone>) -> Option<i64> {
    let offset =
        zone.map_or(0, |zone| zone.to_offset(Timestamp::from_microsecond(micros).unwrap_or(Timestamp::MAX)).seconds());
    Some(micros + i64::from(offset) * 1_000_000)
        .filter(|clock| HIVE_RANGE.contains(clock))
        .map(|clock| clock.div_euclid(DAY))
}
