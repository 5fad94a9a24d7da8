//! Another crate's types and traits. The standard library stands in for that crate.

use std::cmp::{Ordering, Reverse};
use std::collections::HashMap;
use std::fmt::Alignment;
use std::hash::Hasher;
use std::num::{IntErrorKind, Wrapping};
use std::sync::Arc;
use std::sync::mpsc::TryRecvError;

use unmoor_spi::{CallError, Handle, Value, interface, remote};

remote! {
    pub struct Standard;

    enum Ordering { Less, Equal, Greater }
    struct Reverse<T>(T);
    #[cross(into = |number| number.0, from = Wrapping)]
    type Wrapping<T> = T;
    #[non_exhaustive]
    enum IntErrorKind { Empty }
    #[cross(otherwise = |_| Alignment::Left)]
    enum Alignment { Left, Right }
    #[cross(call_error = |_| TryRecvError::Disconnected)]
    enum TryRecvError { Empty, Disconnected }

    #[interface(name = "std.Hasher")]
    pub trait Hasher {
        fn finish(&self) -> u64;
        fn write(&mut self, bytes: &[u8]);
    }
}

#[derive(Clone, Debug, PartialEq, Value)]
#[cross(with = Standard)]
struct Sorting {
    by: HashMap<Ordering, Arc<Reverse<Wrapping<u8>>>>,
    inner: Option<Box<Self>>,
    #[cross(skip)]
    calls: std::cell::Cell<u8>,
}

#[interface(impl_for_handle, with = Standard)]
trait Sorter {
    fn copy(&self, sorting: &Sorting, _unused: &std::path::Path) -> Sorting {
        sorting.clone()
    }
    fn align(&self, alignment: Alignment) -> Alignment {
        alignment
    }
    fn kind(&self, kind: IntErrorKind) -> Result<IntErrorKind, String> {
        Ok(kind)
    }
    fn hash(&self, into: &mut dyn Hasher) {
        into.write(b"text");
    }
    fn orders(&self) -> Box<dyn Iterator<Item = Result<Ordering, TryRecvError>> + '_> {
        Box::new([Some(Ordering::Less), None].into_iter().map(|order| Ok(order.unwrap())))
    }
}

impl Sorter for () {}

fn sorter() -> Handle<dyn Sorter> {
    Handle::new(())
}

#[test]
fn a_described_type_crosses_at_any_depth_and_a_skipped_field_does_not() {
    let sorting = |calls: u8, inner| Sorting {
        by: [(Ordering::Greater, Arc::new(Reverse(Wrapping(9))))].into(),
        inner,
        calls: calls.into(),
    };
    let sent = sorting(1, Some(sorting(2, None).into()));
    assert_eq!(
        sorter().copy(&sent, "a".as_ref()),
        sorting(0, Some(sorting(0, None).into()))
    );
}

#[test]
fn a_variant_that_is_not_listed_is_converted_or_refused() {
    assert_eq!(
        [Alignment::Right, Alignment::Center].map(|it| sorter().align(it)),
        [Alignment::Right, Alignment::Left]
    );
    assert_eq!(sorter().kind(IntErrorKind::Empty), Ok(IntErrorKind::Empty));
    let refused = (*sorter()).kind(IntErrorKind::Zero).unwrap_err();
    assert!(
        matches!(refused, CallError::Refused { message, .. } if message.contains("does not list this variant of `IntErrorKind`"))
    );
}

#[test]
fn a_described_error_carries_the_failure_of_a_call_within_a_result() {
    let orders: Vec<_> = sorter().orders().collect();
    assert_eq!(orders, [Ok(Ordering::Less), Err(TryRecvError::Disconnected)]);
}

#[test]
fn a_described_trait_is_lent_and_has_a_proxy() {
    let mut direct = std::hash::DefaultHasher::new();
    let mut proxy = Handle::into_proxy(Handle::<dyn RemoteHasher>::new(direct.clone()));
    direct.write(b"text");
    sorter().hash(&mut proxy);
    assert_eq!(proxy.finish(), direct.finish());
}
