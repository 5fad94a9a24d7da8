//! What every column's conversion goes by.

use std::fmt::Display;

use jiff::tz::TimeZone;

use crate::value::Fault;

/// The largest row. In Arrow a NULL takes the room of a value, so an array of sparse structs can be vast.
const MAX_ROW_BYTES: usize = 1 << 30;

/// The most faults that are kept for one document. An array can have millions of bad items.
const MAX_FAULTS: usize = 1000;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum OnBadValue {
    #[default]
    Fail,
    Null,
    Skip,
}

pub struct Rules {
    pub on_bad_value: OnBadValue,
    /// The job's time zone, or `None` for UTC.
    pub zone: Option<TimeZone>,
    pub nulled: u64,
    /// The bad values of the document at hand.
    pub faults: Vec<Fault>,
    /// The bytes that the row at hand will take in its batch.
    pub row_bytes: usize,
    /// Whether the value at hand has another column to go to, so that nothing of it is forgiven or left out.
    pub is_trial: bool,
}

impl Rules {
    /// Passes `fault` on, unless it is a bad value that is to become NULL.
    pub fn forgive(&mut self, fault: Fault) -> Result<(), Fault> {
        if self.is_trial || !matches!((&fault, self.on_bad_value), (Fault::BadValue { .. }, OnBadValue::Null)) {
            return Err(fault);
        }
        self.nulled += 1;
        if self.faults.len() < MAX_FAULTS {
            self.faults.push(fault);
        }
        Ok(())
    }

    /// Puts `key` before the paths of the faults from `first` on, and of the one in `result`.
    #[inline]
    pub fn locate(&mut self, first: usize, key: impl Display, mut result: Result<(), Fault>) -> Result<(), Fault> {
        if first < self.faults.len() || result.is_err() {
            for fault in self.faults[first..].iter_mut().chain(result.as_mut().err()) {
                fault.nest(&key);
            }
        }
        result
    }

    /// Does `work` on the value under `key`.
    #[inline]
    pub fn within(
        &mut self,
        key: impl Display,
        work: impl FnOnce(&mut Self) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let first = self.faults.len();
        let result = work(self);
        self.locate(first, key, result)
    }

    /// Adds `bytes` to the row's size only if that keeps it within its limit. Returns whether it did.
    #[inline]
    pub fn try_charge(&mut self, bytes: usize) -> bool {
        let fits = self.row_bytes + bytes <= MAX_ROW_BYTES;
        self.row_bytes += if fits { bytes } else { 0 };
        fits
    }

    #[inline]
    pub fn charge(&mut self, bytes: usize) -> Result<(), Fault> {
        self.row_bytes += bytes;
        if self.row_bytes > MAX_ROW_BYTES {
            return Err(Fault::bad(
                "makes its row larger than 1 GiB, which is the limit: declare it as a string, or its structs as maps",
            ));
        }
        Ok(())
    }
}
