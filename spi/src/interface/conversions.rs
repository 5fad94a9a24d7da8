//! Standard types that cross as simpler values.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::time::Duration;

use super::Value;
use super::catalog::Catalog;
use super::value::Record;
use crate::LoaderId;

macro_rules! convert {
    ([$($generics:tt)*] $type:ty as $parts:ty: |$catalog:pat_param| $name:expr, |$whole:pat_param| $into:expr, |$pieces:pat_param| $from:expr) => {
        impl<$($generics)*> Record for $type {
            type Parts = $parts;

            fn name($catalog: &mut Catalog) -> String {
                $name.into()
            }

            fn into_parts(self) -> $parts {
                let $whole = self;
                $into
            }

            fn from_parts($pieces: $parts) -> Self {
                $from
            }
        }
    };
}

convert!([] LoaderId as u64: |_| "LoaderId", |id| id.0, |number| Self(number));
convert!([] char as u32: |_| "char", |letter| letter.into(), |code| code.try_into().expect("it was a char"));
convert!([] u128 as (u64, u64): |_| "u128",
    |wide| ((wide >> 64) as u64, wide as u64),
    |(high, low)| Self::from(high) << 64 | Self::from(low));
convert!([] i128 as u128: |_| "i128", |wide| wide.cast_unsigned(), |wide| wide.cast_signed());
convert!([] Duration as (u64, u32): |_| "Duration",
    |span| (span.as_secs(), span.subsec_nanos()),
    |(seconds, nanoseconds)| Self::new(seconds, nanoseconds));

#[cfg(unix)]
convert!([] std::path::PathBuf as Vec<u8>: |_| "PathBuf",
    |path| std::os::unix::ffi::OsStringExt::into_vec(path.into_os_string()),
    |bytes| <std::ffi::OsString as std::os::unix::ffi::OsStringExt>::from_vec(bytes).into());

#[cfg(not(unix))]
convert!([] std::path::PathBuf as String: |_| "PathBuf", |path| path.to_string_lossy().into_owned(), |text| text.into());

convert!([T: Value] Box<T> as Vec<T>: |catalog| format!("Box<{}>", T::describe(catalog)),
    |boxed| vec![*boxed],
    |mut items| Self::new(items.pop().expect("a box holds one item")));
convert!([T: Value, const N: usize] [T; N] as Vec<T>: |catalog| format!("[{}; {N}]", T::describe(catalog)),
    |array| array.into(),
    |items| items.try_into().ok().expect("the length is part of the name"));

convert!([K: Value + Ord, V: Value] BTreeMap<K, V> as Vec<(K, V)>:
    |catalog| format!("BTreeMap<{}, {}>", K::describe(catalog), V::describe(catalog)),
    |map| map.into_iter().collect(),
    |pairs| pairs.into_iter().collect());
convert!([K: Value + Eq + Hash, V: Value] HashMap<K, V> as Vec<(K, V)>:
    |catalog| format!("HashMap<{}, {}>", K::describe(catalog), V::describe(catalog)),
    |map| map.into_iter().collect(),
    |pairs| pairs.into_iter().collect());

convert!([A: Value, B: Value, C: Value] (A, B, C) as (A, (B, C)):
    |catalog| format!("({}, {}, {})", A::describe(catalog), B::describe(catalog), C::describe(catalog)),
    |(a, b, c)| (a, (b, c)),
    |(a, (b, c))| (a, b, c));
convert!([A: Value, B: Value, C: Value, D: Value] (A, B, C, D) as ((A, B), (C, D)):
    |catalog| format!("({}, {}, {}, {})", A::describe(catalog), B::describe(catalog), C::describe(catalog), D::describe(catalog)),
    |(a, b, c, d)| ((a, b), (c, d)),
    |((a, b), (c, d))| (a, b, c, d));
