//! A hash of what `Debug` writes, which tells apart what `==` may not: `a/b` from `a/b/`, or 0.0 from -0.0.
//!
//! Two copies of a `HashMap` have their entries in different orders, so the order does not count in a value that has a map.

use std::any::Any;
use std::fmt::{self, Debug, Write};
use std::hash::{DefaultHasher, Hasher};

pub(super) fn digest(value: &(impl Debug + 'static)) -> u64 {
    let mut digest = Digest::default();
    match (value as &dyn Any).downcast_ref::<Vec<u8>>() {
        // Spelling each byte would take far longer than the call.
        Some(bytes) => digest.in_order.write(bytes),
        None => _ = write!(digest, "{value:?}"),
    }
    if digest.has_map {
        digest.in_any_order
    } else {
        digest.in_order.finish()
    }
}

#[derive(Default)]
struct Digest {
    in_order: DefaultHasher,
    in_any_order: u64,
    has_map: bool,
}

impl Write for Digest {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        let mut alone = DefaultHasher::new();
        alone.write(piece.as_bytes());
        self.in_any_order = self.in_any_order.wrapping_add(alone.finish());
        self.in_order.write(piece.as_bytes());
        // That is how the standard library opens a map or a set. A struct's bracket comes with spaces.
        self.has_map |= piece == "{";
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::digest;

    #[test]
    fn the_order_counts_unless_there_is_a_map() {
        let map = || HashMap::<_, _>::from_iter((0..20).map(|key| (key, ["(", ", ", "]"][key % 3])));
        assert_eq!(digest(&map()), digest(&map()));
        assert_ne!(digest(&[1.0, 0.0, -0.0, 1.0]), digest(&[1.0, -0.0, 0.0, 1.0]));
    }
}
