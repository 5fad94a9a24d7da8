//! Instants, as microseconds since 1970. The machine's zone is never consulted.

use std::ops::RangeInclusive;

use jiff::Timestamp;
use jiff::civil::{DateTime, Time, date};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{AmbiguousOffset, TimeZone};

const DAY: i64 = 86_400_000_000;

/// The years 1 to 9999.
pub const HIVE_RANGE: RangeInclusive<i64> = -719_162 * DAY..=2_932_897 * DAY - 1;

/// A BSON date in microseconds, if it is within the years 1 to 9999.
#[inline]
pub fn of_millis(millis: i64) -> Option<i64> {
    millis.checked_mul(1000).filter(|micros| HIVE_RANGE.contains(micros))
}

/// Reads an ISO 8601 date, or date and time. With no offset, it is the time on clocks in `zone`.
pub fn parse_instant(text: &str, zone: Option<&TimeZone>) -> Option<i64> {
    parse_nanos(text, zone)
        .filter(|nanos| nanos % 1000 == 0)
        .and_then(|nanos| (nanos / 1000).try_into().ok())
}

/// Reads an instant as [`parse_instant`] does, but in nanoseconds.
pub fn parse_nanos(text: &str, zone: Option<&TimeZone>) -> Option<i128> {
    // Go gives a negative year four digits, where ISO 8601 wants six.
    let widened = matches!(text.as_bytes(), [b'-', _, _, _, _, b'-', ..]).then(|| text.replacen('-', "-00", 1));
    let pieces = Pieces::parse(widened.as_deref().unwrap_or(text)).ok()?;
    let clock = clock(&pieces);
    let offset = match (
        pieces.to_numeric_offset(),
        zone.map(|zone| zone.to_ambiguous_timestamp(clock).offset()),
    ) {
        (Some(offset), _) | (None, Some(AmbiguousOffset::Unambiguous { offset })) => offset.seconds(),
        (None, None) => 0,
        // A day starts when it starts, but a time that clocks skip or repeat names no one instant.
        (None, Some(AmbiguousOffset::Gap { before, .. } | AmbiguousOffset::Fold { before, .. })) => {
            pieces.time().is_none().then(|| before.seconds())?
        }
    };
    // Not through `Timestamp`, which ends a day before the 9999-12-31 that people use for "never".
    Some(clock.duration_since(date(1970, 1, 1).into()).as_nanos() - i128::from(offset) * 1_000_000_000)
}

fn clock(pieces: &Pieces<'_>) -> DateTime {
    DateTime::from_parts(pieces.date(), pieces.time().unwrap_or(Time::MIN))
}

pub fn has_offset(text: &str) -> bool {
    Pieces::parse(text).is_ok_and(|pieces| pieces.offset().is_some())
}

/// The time that `text` shows, with the offset that `zone` has then. `None` if that is UTC's.
pub fn with_offset(text: &str, zone: &TimeZone) -> Option<String> {
    let zoned = zone.to_zoned_datetime(clock(&Pieces::parse(text).ok()?)).ok()?;
    (!zoned.offset().is_zero()).then(|| zoned.timestamp().display_with_offset(zoned.offset()).to_string())
}

/// The day that calendars in `zone` show at that instant, counted from 1970.
pub fn day(micros: i64, zone: Option<&TimeZone>) -> Option<i64> {
    let offset = zone.map_or(0, |zone| {
        zone.to_offset(Timestamp::from_microsecond(micros).unwrap_or(Timestamp::MAX))
            .seconds()
    });
    Some(micros + i64::from(offset) * 1_000_000)
        .filter(|clock| HIVE_RANGE.contains(clock))
        .map(|clock| clock.div_euclid(DAY))
}

/// Whether a day starts at that instant in `zone`.
pub fn starts_a_day(micros: i64, zone: Option<&TimeZone>) -> bool {
    day(micros, zone) != day(micros - 1, zone)
}
