//! The line of progress that a running job has.

use std::time::Duration;

use indicatif::{HumanCount, HumanDuration};
use unmoor_job::Activity;

/// Such as `job 2 (orders): reading 1,200,000 of 5,000,000 rows, 310,000/s, 12s left`.
pub fn describe(name: &str, activity: &Activity) -> String {
    let mut line = format!("{name}: {}", activity.phase);
    let Some(rate) = activity.rows_per_second() else {
        return format!("{line} for {:.1} s", activity.seconds);
    };
    line += &format!(" {}", HumanCount(activity.rows));
    if let Some(total) = activity.total {
        line += &format!(" of {}", HumanCount(total));
    }
    line += &format!(" rows, {}/s", HumanCount(rate as u64));
    if let Some(left) = activity
        .seconds_left()
        .and_then(|left| Duration::try_from_secs_f64(left).ok())
    {
        line += &format!(", {:#} left", HumanDuration(left));
    }
    line
}
