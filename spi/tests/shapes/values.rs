use std::borrow::Cow;
use std::collections::{BTreeSet, BinaryHeap, HashMap, HashSet, VecDeque};
use std::convert::Infallible;
use std::error::Error;
use std::ffi::{CString, OsString};
use std::fmt::Debug;
use std::hash::{BuildHasherDefault, DefaultHasher};
use std::io::{self, ErrorKind};
use std::marker::PhantomData;
use std::net::{IpAddr, SocketAddr, SocketAddrV6};
use std::num::{NonZeroI128, NonZeroU8};
use std::ops::{Bound, Range, RangeInclusive};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::{Bytes, BytesMut};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde::{Deserialize, Serialize};
use serde_json::json;
use unmoor_spi::{CallError, Handle, Serde, Value, interface};

/// Sends `$value` to an object and back.
macro_rules! echo {
    ($type:ty: $value:expr) => {{
        #[interface]
        trait Echo {
            fn echo(&self, value: $type) -> $type;
        }
        impl Echo for () {
            fn echo(&self, value: $type) -> $type {
                value
            }
        }
        Handle::<dyn Echo>::new(()).echo($value)
    }};
}

type Twelve = (u8, i8, u16, i16, u32, i32, u64, i64, bool, char, String, (u8,));

#[derive(Clone, Debug, PartialEq, Value)]
struct Standard {
    time: SystemTime,
    addresses: (SocketAddr, SocketAddrV6, IpAddr),
    sets: (
        BTreeSet<u8>,
        HashSet<String, BuildHasherDefault<DefaultHasher>>,
        VecDeque<i64>,
    ),
    texts: (Arc<str>, Box<str>, Cow<'static, str>, Cow<'static, [u8]>),
    shared: (Arc<u8>, Arc<[String]>, Box<[u16]>),
    buffer: Bytes,
    ranges: (Range<u32>, RangeInclusive<i8>, Bound<String>),
    numbers: (NonZeroU8, NonZeroI128),
    twelve: Twelve,
}

prop_compose! {
    fn standard()(
        (is_early, span) in any::<(bool, (u32, u32))>(),
        addresses in any::<(SocketAddr, SocketAddrV6, IpAddr)>(),
        (tree, names, queue) in any::<(BTreeSet<u8>, Vec<String>, VecDeque<i64>)>(),
        (text, bytes, repeats) in any::<(String, Vec<u8>, u8)>(),
        (range, bound) in any::<((u32, u32, i8, i8), Bound<String>)>(),
        numbers in any::<(NonZeroU8, NonZeroI128)>(),
        (a, b, c, d, e, f, g, h, i, j) in any::<(u8, i8, u16, i16, u32, i32, u64, i64, bool, char)>(),
    ) -> Standard {
        let span = Duration::new(span.0.into(), span.1);
        Standard {
            time: if is_early { UNIX_EPOCH - span } else { UNIX_EPOCH + span },
            addresses,
            sets: (tree, names.iter().cloned().collect(), queue),
            texts: ((*text).into(), (*text).into(), "a literal".into(), bytes.clone().into()),
            shared: (repeats.into(), names.into(), [1, 2].into()),
            buffer: bytes.repeat(repeats.into()).into(),
            ranges: (range.0..range.1, range.2..=range.3, bound),
            numbers,
            twelve: (a, b, c, d, e, f, g, h, i, j, text, (a,)),
        }
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(14), failure_persistence: None, ..Config::default() })]

    #[test]
    fn standard_types_arrive_as_they_left(value in standard()) {
        prop_assert_eq!(echo!(Standard: value.clone()), Ok(value));
    }
}

#[test]
fn texts_of_the_system_and_markers_arrive_as_they_left() {
    type Rare = (
        CString,
        OsString,
        BytesMut,
        ErrorKind,
        Result<PhantomData<str>, Infallible>,
    );
    let rare: Rare = (
        c"a".into(),
        "b".into(),
        "c".into(),
        ErrorKind::TimedOut,
        Ok(PhantomData),
    );
    assert_eq!(echo!(Rare: rare.clone()), Ok(rare));
}

#[test]
fn a_heap_keeps_its_items() {
    assert_eq!(
        echo!(BinaryHeap<u8>: [1, 3, 2].into()).unwrap().into_sorted_vec(),
        [1, 2, 3]
    );
}

#[derive(Debug, thiserror::Error)]
#[error("outer")]
struct Outer(#[source] io::Error);

#[test]
fn errors_keep_their_kind_code_and_chain() {
    let chain = |error: &dyn Error| -> Vec<_> {
        std::iter::successors(Some(error), |&error| error.source())
            .map(ToString::to_string)
            .collect()
    };
    let outer = || Outer(io::Error::other("inner"));
    for error in [
        io::Error::from_raw_os_error(2),
        ErrorKind::UnexpectedEof.into(),
        io::Error::new(ErrorKind::TimedOut, outer()),
    ] {
        let facts = |error: &io::Error| (error.kind(), error.raw_os_error(), chain(error));
        assert_eq!(facts(&error), facts(&echo!(io::Error: error).unwrap()));
    }
    let boxed = echo!(Box<dyn Error + Send + Sync>: outer().into()).unwrap();
    assert_eq!(
        (chain(&*boxed), format!("{boxed:?}")),
        (vec!["outer".into(), "inner".into()], r#""outer: inner""#.into())
    );
    let boxed = echo!(Box<dyn Error>: io::Error::from(ErrorKind::NotFound).into()).unwrap();
    assert_eq!(boxed.downcast::<io::Error>().unwrap().kind(), ErrorKind::NotFound);
    let any = echo!(anyhow::Error: anyhow::Error::from(outer()).context("context")).unwrap();
    assert_eq!(format!("{any:#}"), "context: outer: inner");
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, Value)]
#[cross(serde)]
#[serde(tag = "kind")]
enum Target<T> {
    Server {
        address: IpAddr,
        #[serde(skip_serializing_if = "Option::is_none")]
        user: Option<String>,
        #[serde(flatten)]
        more: HashMap<String, T>,
    },
}

#[derive(Clone, Debug, PartialEq, Value)]
struct Settings(
    #[cross(serde)] serde_json::Value,
    Target<f64>,
    Serde<HashMap<(u8, u8), u128>>,
);

#[test]
fn serde_types_cross_by_attribute_or_wrapper() {
    let target = Target::Server {
        address: [127, 0, 0, 1].into(),
        user: None,
        more: [("x".into(), f64::INFINITY)].into(),
    };
    let settings = Settings(
        json!({ "a": [1, -2.5, null, u64::MAX] }),
        target,
        Serde([((1, 2), u128::MAX)].into()),
    );
    assert_eq!(echo!(Settings: settings.clone()), Ok(settings));
}

#[test]
fn what_serde_cannot_write_or_read_is_refused() {
    #[derive(Debug, Serialize, Deserialize)]
    struct Lossy(
        #[serde(skip_serializing)]
        #[expect(dead_code)]
        u8,
        u8,
    );
    #[derive(Debug, Serialize, Deserialize)]
    enum Secret {
        #[serde(skip)]
        Kept,
    }
    fn why(result: Result<impl Debug, CallError>) -> String {
        let Err(CallError::Refused { message, .. }) = result else {
            panic!("{result:?}")
        };
        message
    }
    assert!(why(echo!(Serde<Lossy>: Serde(Lossy(1, 2)))).contains("Lossy` cannot be read: invalid length 1"));
    assert!(why(echo!(Serde<Secret>: Serde(Secret::Kept))).contains("Secret` cannot be written"));
    let deep = (0..200).fold(json!(0), |inner, _| json!([inner]));
    assert!(why(echo!(Serde<serde_json::Value>: Serde(deep))).contains("depth limit"));
}
