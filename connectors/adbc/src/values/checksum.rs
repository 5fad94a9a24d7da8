//! Tells whether two columns have the same values, in whichever order and batches.

use std::hash::{DefaultHasher, Hash, Hasher};

use arrow_array::ArrayRef;
use arrow_cast::display::{ArrayFormatter, FormatOptions};

use super::exact::{with_plain_zones, without_last_zeros};

/// The sum of each value's hash.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Checksum(u64);

impl Checksum {
    /// With `are_numbers`, the texts `3.5` and `3.50` are the same value.
    pub fn add(&mut self, array: &ArrayRef, are_numbers: bool) -> Result<(), String> {
        let array = with_plain_zones(array)?;
        let options = FormatOptions::new()
            .with_null("\0")
            .with_quoted_strings(!are_numbers)
            .with_display_error(false);
        let formatter = ArrayFormatter::try_new(&array, &options).map_err(|error| error.to_string())?;
        let is_float = array.data_type().is_floating();
        let mut text = String::new();
        for row in 0..array.len() {
            text.clear();
            formatter
                .value(row)
                .write(&mut text)
                .map_err(|error| error.to_string())?;
            // The two zeros are equal in every database, and SQLite keeps only one.
            let value = if is_float && text == "-0.0" { "0.0" } else { &text };
            let value = if are_numbers { without_last_zeros(value) } else { value };
            let mut hasher = DefaultHasher::new();
            value.hash(&mut hasher);
            self.0 = self.0.wrapping_add(hasher.finish());
        }
        Ok(())
    }
}
