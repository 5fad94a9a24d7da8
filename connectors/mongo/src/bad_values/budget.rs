//! The option `max_bad_documents`.

use std::path::Path;

use serde::{Deserialize, Serialize};
use unmoor_records::{Error, Supervisor};
use unmoor_spi::Handle;

use crate::decode::OnBadValue;
use crate::value::Decimal;

/// A share is held in millionths of a percent, so that exactly 7 of 100 is within 7%.
const PLACES: u8 = 6;
const WHOLE: u64 = 100 * 10_u64.pow(PLACES as u32);

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Budget {
    /// So many documents may always be bad.
    count: u64,
    /// The share of the documents that may be bad, even if that is more than `count`.
    share: Option<u64>,
}

/// How much of the budget has been used, by one split or by the whole job.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Spending {
    budget: Budget,
    skips: bool,
    /// The `bad_values_file`.
    record: Option<String>,
    pub documents: u64,
    bad: u64,
    /// What was wrong with the first bad document.
    example: Option<String>,
}

impl Budget {
    /// The default budget. A row with a NULL is still a row, so a few of those always pass.
    pub fn usual(policy: OnBadValue) -> Self {
        Self {
            count: if policy == OnBadValue::Null { 100 } else { 0 },
            share: Some(WHOLE / 100),
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let Some(percent) = text.trim().strip_suffix('%') else {
            return text.trim().parse().ok().map(|count| Self { count, share: None });
        };
        let share = u64::try_from(Decimal::parse(percent.trim_end())?.unscaled(PLACES)?).ok()?;
        (share <= WHOLE).then_some(Self {
            count: 0,
            share: Some(share),
        })
    }
}

impl Spending {
    pub fn new(budget: Budget, policy: OnBadValue, record: Option<&Path>) -> Self {
        let record = record.map(|path| path.display().to_string());
        Self {
            budget,
            skips: policy == OnBadValue::Skip,
            record,
            ..Self::default()
        }
    }

    pub fn spend(&mut self, example: impl FnOnce() -> String) {
        self.bad += 1;
        self.example.get_or_insert_with(example);
    }

    pub fn and(self, later: Self) -> Self {
        let example = self.example.or(later.example);
        Self {
            documents: self.documents + later.documents,
            bad: self.bad + later.bad,
            example,
            ..later
        }
    }

    /// Fails if too many documents are bad. Their share is known only when there `is_no_more` to read.
    pub fn check(&self, is_no_more: bool) -> Result<(), Error> {
        let Self {
            budget: Budget { count, share },
            documents,
            bad,
            ..
        } = *self;
        let limit = match share {
            _ if bad <= count => return Ok(()),
            None => count.to_string(),
            Some(share)
                if is_no_more && u128::from(bad) * u128::from(WHOLE) > u128::from(share) * u128::from(documents) =>
            {
                format!("{}%", share as f64 * 100.0 / WHOLE as f64)
            }
            Some(_) => return Ok(()),
        };
        // Other splits may have read any number.
        let count = if is_no_more {
            format!("{bad} of {documents}")
        } else {
            format!("at least {bad}")
        };
        Err(Error::failed(format!(
            "{count} documents have bad values, and `max_bad_documents` is {limit}, so nothing is published. {} \
             Mend those documents or their column's type, or raise the limit, up to `max_bad_documents = \"100%\"`",
            self.details()
        )))
    }

    /// Checks the budget and reports any bad documents. Call it once all documents have been read.
    pub fn conclude(&self, supervisor: &Handle<dyn Supervisor>) -> Result<(), Error> {
        self.check(true)?;
        if self.bad > 0 {
            let fate = if self.skips {
                "are skipped"
            } else {
                "have values made NULL"
            };
            supervisor.lost(&format!(
                "{} documents {fate}, as `on_bad_value` says. {}",
                self.bad,
                self.details()
            ));
        }
        Ok(())
    }

    fn details(&self) -> String {
        let record = self
            .record
            .as_ref()
            .map(|path| format!(" Those that were read are listed in {path}."))
            .unwrap_or_default();
        format!(
            "The first is in {}.{record}",
            self.example.as_deref().unwrap_or_default()
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_may_be_reached_and_not_passed() {
        for (limit, documents, most) in [
            ("0", 9, 0),
            ("3", 9, 3),
            ("7%", 100, 7),
            ("0.1 %", 1999, 1),
            ("0%", 5, 0),
        ] {
            let spending = |bad| Spending {
                budget: Budget::parse(limit).unwrap(),
                documents,
                bad,
                ..Spending::default()
            };
            assert!(
                spending(most).check(true).is_ok() && spending(most + 1).check(true).is_err(),
                "{limit}"
            );
            assert_eq!(spending(most + 1).check(false).is_ok(), limit.ends_with('%'));
        }
        assert!(
            ["-1", "0.5", "101%", "-1%", "%", "many"]
                .iter()
                .all(|limit| Budget::parse(limit).is_none())
        );
    }
}
