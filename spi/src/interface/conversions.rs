//! Standard types that cross as simpler values.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet, VecDeque};
use std::convert::Infallible;
use std::ffi::{CString, OsString};
use std::hash::{BuildHasher, Hash};
use std::marker::PhantomData;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};
use std::num::NonZero;
use std::ops::{Bound, Range, RangeInclusive};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::{Bytes, BytesMut};

use super::Value;
use super::adapters::apply;
use super::catalog::Catalog;
use super::described::{as_itself, in_arc_as_itself};
use super::value::Record;
use crate::LoaderId;

/// Makes a type cross as its parts.
macro_rules! record {
    ([$($generics:tt)*] $type:ty as $parts:ty: |$catalog:pat_param| $name:expr, |$whole:pat_param| $into:expr, |$pieces:pat_param| $from:expr) => {
        impl<$($generics)*> $crate::interface::value::Record for $type {
            type Parts = $parts;

            fn name($catalog: &mut $crate::interface::catalog::Catalog) -> String {
                $name.into()
            }

            fn into_parts(self) -> $parts {
                let $whole = self;
                $into
            }

            fn from_parts($pieces: $parts) -> Self {
                $from
            }

            fn carrying(error: $crate::CallError) -> Result<Self, $crate::CallError> {
                #[allow(unused_imports, reason = "an error has the inherent function")]
                use $crate::interface::probe::Lacking as _;
                $crate::interface::probe::Probe::<Self>::carry(error)
            }
        }
    };
}

/// The same, for a type that is not a container of [described](super::described) items.
macro_rules! convert {
    ([$($generics:tt)*] $type:ty as $($rest:tt)*) => {
        $crate::interface::conversions::record!([$($generics)*] $type as $($rest)*);
        $crate::interface::described::as_itself!([$($generics)*] $type);
    };
}
pub(crate) use {convert, record};

convert!([] LoaderId as u64: |_| "LoaderId", |id| id.0, |number| Self(number));
convert!([] char as u32: |_| "char", |letter| letter.into(), |code| code.try_into().expect("it was a char"));
convert!([] u128 as (u64, u64): |_| "u128",
    |wide| ((wide >> 64) as u64, wide as u64),
    |(high, low)| Self::from(high) << 64 | Self::from(low));
convert!([] i128 as u128: |_| "i128", |wide| wide.cast_unsigned(), |wide| wide.cast_signed());
convert!([] Duration as (u64, u32): |_| "Duration",
    |span| (span.as_secs(), span.subsec_nanos()),
    |(seconds, nanoseconds)| Self::new(seconds, nanoseconds));

convert!([] SystemTime as Result<Duration, Duration>: |_| "SystemTime",
    |time| time.duration_since(UNIX_EPOCH).map_err(|earlier| earlier.duration()),
    |span| span.map_or_else(|before| UNIX_EPOCH - before, |after| UNIX_EPOCH + after));

macro_rules! non_zero {
    ($($integer:ident)*) => {$(
        convert!([] NonZero<$integer> as $integer: |_| concat!("NonZero<", stringify!($integer), ">"),
            |number| number.get(),
            |number| Self::new(number).expect("it was not zero"));
    )*};
}

non_zero!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);

convert!([] Ipv4Addr as u32: |_| "Ipv4Addr", |address| address.into(), |bits| bits.into());
convert!([] Ipv6Addr as u128: |_| "Ipv6Addr", |address| address.into(), |bits| bits.into());
convert!([] SocketAddrV4 as (Ipv4Addr, u16): |_| "SocketAddrV4",
    |address| (*address.ip(), address.port()),
    |(ip, port)| Self::new(ip, port));
convert!([] SocketAddrV6 as (Ipv6Addr, u16, u32, u32): |_| "SocketAddrV6",
    |address| (*address.ip(), address.port(), address.flowinfo(), address.scope_id()),
    |(ip, port, flow, scope)| Self::new(ip, port, flow, scope));
convert!([] IpAddr as Result<Ipv4Addr, Ipv6Addr>: |_| "IpAddr",
    |address| match address { Self::V4(address) => Ok(address), Self::V6(address) => Err(address) },
    |address| address.map_or_else(Self::V6, Self::V4));
convert!([] SocketAddr as Result<SocketAddrV4, SocketAddrV6>: |_| "SocketAddr",
    |address| match address { Self::V4(address) => Ok(address), Self::V6(address) => Err(address) },
    |address| address.map_or_else(Self::V6, Self::V4));

convert!([] Box<str> as String: |_| "Box<str>", |text| text.into(), |text| text.into());

convert!([T: ToOwned<Owned: Value> + ?Sized + 'static] Cow<'static, T> as T::Owned:
    |catalog| format!("Cow<{}>", T::Owned::describe(catalog)),
    |cow| cow.into_owned(),
    |owned| Self::Owned(owned));

convert!([] CString as Vec<u8>: |_| "CString", |text| text.into_bytes(), |bytes| Self::new(bytes).expect("it had no nul"));
convert!([] OsString as PathBuf: |_| "OsString", |text| text.into(), |path| path.into());
convert!([] BytesMut as Vec<u8>: |_| "BytesMut", |buffer| buffer.into(), |bytes| Bytes::from(bytes).into());
convert!([] Infallible as (): |_| "Infallible", |_| (), |()| unreachable!("no side can make one"));
convert!([T: ?Sized + 'static] PhantomData<T> as (): |_| "PhantomData", |_| (), |()| Self);

#[cfg(unix)]
convert!([] PathBuf as Vec<u8>: |_| "PathBuf",
    |path| std::os::unix::ffi::OsStringExt::into_vec(path.into_os_string()),
    |bytes| <OsString as std::os::unix::ffi::OsStringExt>::from_vec(bytes).into());

#[cfg(not(unix))]
convert!([] PathBuf as String: |_| "PathBuf", |path| path.to_string_lossy().into_owned(), |text| text.into());

record!([T: Value] Box<T> as Vec<T>: |catalog| format!("Box<{}>", T::describe(catalog)),
    |boxed| vec![*boxed],
    |mut items| Self::new(items.pop().expect("a box holds one item")));
convert!([T: Value, const N: usize] [T; N] as Vec<T>: |catalog| format!("[{}; {N}]", T::describe(catalog)),
    |array| array.into(),
    |items| items.try_into().ok().expect("the length is part of the name"));

/// What can be in an `Arc`. Other crates can implement this for their `dyn` types, which they could not do for the `Arc`.
#[allow(missing_docs, reason = "each item is that of `Record`")]
pub trait InArc: 'static {
    type Parts: Value;
    const IS_ALIAS: bool = false;
    fn name(catalog: &mut Catalog) -> String;
    fn into_parts(this: Arc<Self>) -> Self::Parts;
    fn from_parts(parts: Self::Parts) -> Arc<Self>;
}

impl<T: InArc + ?Sized> Record for Arc<T> {
    type Parts = T::Parts;
    const IS_ALIAS: bool = T::IS_ALIAS;

    fn name(catalog: &mut Catalog) -> String {
        T::name(catalog)
    }

    fn into_parts(self) -> T::Parts {
        T::into_parts(self)
    }

    fn from_parts(parts: T::Parts) -> Self {
        T::from_parts(parts)
    }
}

macro_rules! in_arc {
    ($([$($item:ident)?] $type:ty as $parts:ty: $name:literal, $into:expr;)*) => {$(
        impl<$($item: Value + Clone)?> InArc for $type {
            type Parts = $parts;

            fn name(_catalog: &mut Catalog) -> String {
                format!($name $(, $item::describe(_catalog))?)
            }

            fn into_parts(this: Arc<Self>) -> $parts {
                apply(this, $into)
            }

            fn from_parts(parts: $parts) -> Arc<Self> {
                parts.into()
            }
        }
    )*};
}

in_arc! {
    [] str as String: "Arc<str>", |text| (*text).into();
    [T] T as Box<T>: "Arc<{}>", |shared| Box::new(Arc::unwrap_or_clone(shared));
    [T] [T] as Vec<T>: "Arc<[{}]>", |shared| shared.to_vec();
}

in_arc_as_itself!([] str);
in_arc_as_itself!([T: Value + Clone] [T]);

macro_rules! collections {
    ($([$($generics:tt)*] $collection:ty: $name:literal;)*) => {$(
        record!([$($generics)*] $collection as Vec<T>: |catalog| format!($name, T::describe(catalog)),
            |items| items.into_iter().collect(),
            |items| items.into_iter().collect());
    )*};
}

collections! {
    [T: Value] Box<[T]>: "Box<[{}]>";
    [T: Value] VecDeque<T>: "VecDeque<{}>";
    [T: Value + Ord] BTreeSet<T>: "BTreeSet<{}>";
    [T: Value + Ord] BinaryHeap<T>: "BinaryHeap<{}>";
    [T: Value + Eq + Hash, S: BuildHasher + Default + 'static] HashSet<T, S>: "HashSet<{}>";
}

as_itself!([T: Value] Box<[T]>);
as_itself!([T: Value + Ord] BinaryHeap<T>);

record!([K: Value + Ord, V: Value] BTreeMap<K, V> as Vec<(K, V)>:
    |catalog| format!("BTreeMap<{}, {}>", K::describe(catalog), V::describe(catalog)),
    |map| map.into_iter().collect(),
    |pairs| pairs.into_iter().collect());
record!([K: Value + Eq + Hash, V: Value, S: BuildHasher + Default + 'static] HashMap<K, V, S> as Vec<(K, V)>:
    |catalog| format!("HashMap<{}, {}>", K::describe(catalog), V::describe(catalog)),
    |map| map.into_iter().collect(),
    |pairs| pairs.into_iter().collect());

record!([T: Value] Range<T> as (T, T): |catalog| format!("Range<{}>", T::describe(catalog)),
    |range| (range.start, range.end),
    |(start, end)| start..end);
convert!([T: Value] RangeInclusive<T> as (T, T): |catalog| format!("RangeInclusive<{}>", T::describe(catalog)),
    |range| range.into_inner(),
    |(start, end)| start..=end);
convert!([T: Value] Bound<T> as Option<Result<T, T>>: |catalog| format!("Bound<{}>", T::describe(catalog)),
    |bound| match bound { Self::Included(at) => Some(Ok(at)), Self::Excluded(at) => Some(Err(at)), Self::Unbounded => None },
    |bound| bound.map_or(Self::Unbounded, |at| at.map_or_else(Self::Excluded, Self::Included)));

record!([A: Value] (A,) as A: |catalog| format!("({},)", A::describe(catalog)), |(a,)| a, |a| (a,));
record!([A: Value, B: Value, C: Value] (A, B, C) as (A, (B, C)):
    |catalog| format!("({}, {}, {})", A::describe(catalog), B::describe(catalog), C::describe(catalog)),
    |(a, b, c)| (a, (b, c)),
    |(a, (b, c))| (a, b, c));
record!([A: Value, B: Value, C: Value, D: Value] (A, B, C, D) as ((A, B), (C, D)):
    |catalog| format!("({}, {}, {}, {})", A::describe(catalog), B::describe(catalog), C::describe(catalog), D::describe(catalog)),
    |(a, b, c, d)| ((a, b), (c, d)),
    |((a, b), (c, d))| (a, b, c, d));

/// The tuples of five or more, each as its first element and the rest.
macro_rules! tuples {
    ($a:ident $_a:ident, $b:ident $_b:ident, $c:ident $_c:ident, $d:ident $_d:ident) => {};
    ($First:ident $first:ident, $($Rest:ident $rest:ident),*) => {
        record!([$First: Value, $($Rest: Value),*] ($First, $($Rest),*) as ($First, ($($Rest),*)):
            |catalog| format!("({})", [$First::describe(catalog), $($Rest::describe(catalog)),*].join(", ")),
            |($first, $($rest),*)| ($first, ($($rest),*)),
            |($first, ($($rest),*))| ($first, $($rest),*));
        tuples!($($Rest $rest),*);
    };
}

tuples!(A a, B b, C c, D d, E e, F f, G g, H h, I i, J j, K k, L l);
