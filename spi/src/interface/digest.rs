//! A hash of what `Debug` writes, which tells apart what `==` may not: `a/b` from `a/b/`, or 0.0 from -0.0.
//!
//! Two copies of a `HashMap` have their entries in different orders, so the order of a map's or a set's does not count.

use std::any::Any;
use std::fmt::{self, Debug, Write};
use std::hash::{DefaultHasher, Hasher};

pub(super) fn digest(value: &(impl Debug + 'static)) -> u64 {
    let mut digest = Digest::default();
    match (value as &dyn Any).downcast_ref::<Vec<u8>>() {
        // Spelling each byte would take far longer than the call.
        Some(bytes) => digest.level.entry.write(bytes),
        None => _ = write!(digest, "{value:?}"),
    }
    // A text that is one bracket leaves a level open.
    digest
        .outer
        .iter()
        .fold(digest.level.finish(), |sum, level| sum.wrapping_add(level.finish()))
}

#[derive(Default)]
struct Digest {
    level: Level,
    outer: Vec<Level>,
}

/// What is within one pair of brackets.
#[derive(Default)]
struct Level {
    is_unordered: bool,
    /// The sum of the entries that have ended. If the order counts, all is one entry.
    entries: u64,
    entry: DefaultHasher,
}

impl Level {
    fn finish(&self) -> u64 {
        self.entries.wrapping_add(self.entry.finish())
    }
}

/// The standard library writes each bracket and separator as a piece of its own.
impl Write for Digest {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        match piece {
            "{" | "[" | "(" | " { " => {
                self.level.entry.write(piece.as_bytes());
                self.outer.push(std::mem::take(&mut self.level));
                self.level.is_unordered = piece == "{";
            }
            "}" | "]" | ")" | " }" => {
                let inner = self.level.finish();
                self.level = self.outer.pop().unwrap_or_default();
                self.level.entry.write_u64(inner);
            }
            ", " if self.level.is_unordered => {
                self.level.entries = self.level.finish();
                self.level.entry = DefaultHasher::new();
            }
            _ => self.level.entry.write(piece.as_bytes()),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::digest;

    #[test]
    fn only_the_order_of_a_maps_entries_does_not_count() {
        let map = || HashMap::<_, _>::from_iter((0..20).map(|key| (key, (Some(f64::NAN), [key, 1]))));
        assert_eq!(digest(&map()), digest(&map()));
        assert_ne!(digest(&[1.0, 0.0, -0.0, 1.0]), digest(&[1.0, -0.0, 0.0, 1.0]));
        assert_ne!(
            digest(&HashMap::from([(1, 2), (3, 4)])),
            digest(&HashMap::from([(1, 4), (3, 2)]))
        );
    }
}
