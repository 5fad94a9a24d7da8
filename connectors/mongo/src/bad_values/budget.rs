//! The option `max_bad_documents`.

use serde::{Deserialize, Serialize};
use unmoor_records::Error;

use crate::value::Decimal;

/// A share is held in millionths of a percent, so that exactly 7 of 100 is within 7%.
const PLACES: u8 = 6;
const WHOLE: u64 = 100 * 10_u64.pow(PLACES as u32);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Budget {
    Count(u64),
    Share(u64),
}

/// Of one split, or of all.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Spending {
    pub budget: Option<Budget>,
    pub documents: u64,
    pub bad: u64,
}

impl Budget {
    pub fn parse(text: &str) -> Option<Self> {
        let Some(percent) = text.trim().strip_suffix('%') else { return text.trim().parse().ok().map(Self::Count) };
        let share = Decimal::parse(percent.trim_end())?.unscaled(PLACES)?;
        u64::try_from(share).ok().filter(|share| *share <= WHOLE).map(Self::Share)
    }
}

impl Spending {
    pub fn and(self, other: Self) -> Self {
        Self { budget: other.budget, documents: self.documents + other.documents, bad: self.bad + other.bad }
    }

    /// A share is known only when there `is_no_more` to read.
    pub fn check(self, is_no_more: bool) -> Result<(), Error> {
        let Self { documents, bad, .. } = self;
        let limit = match self.budget {
            Some(Budget::Count(count)) if bad > count => count.to_string(),
            Some(Budget::Share(share))
                if is_no_more && u128::from(bad) * u128::from(WHOLE) > u128::from(share) * u128::from(documents) =>
            {
                format!("{}%", share as f64 * 100.0 / WHOLE as f64)
            }
            _ => return Ok(()),
        };
        let read = if is_no_more { "" } else { "the first " };
        Err(Error::failed(format!(
            "{bad} of {read}{documents} documents have bad values, and `max_bad_documents` is {limit}, so nothing is published"
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_may_be_reached_and_not_passed() {
        for (limit, documents, most) in [("0", 9, 0), ("3", 9, 3), ("7%", 100, 7), ("0.1 %", 1999, 1), ("0%", 5, 0)] {
            let spending = |bad| Spending { budget: Budget::parse(limit), documents, bad };
            assert!(spending(most).check(true).is_ok() && spending(most + 1).check(true).is_err(), "{limit}");
            assert_eq!(spending(most + 1).check(false).is_ok(), limit.ends_with('%'));
        }
        assert!(["-1", "0.5", "101%", "-1%", "%", "many"].iter().all(|limit| Budget::parse(limit).is_none()));
    }
}
