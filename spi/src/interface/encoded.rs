//! Types that cross by serde, as MessagePack with the names of their fields.

use std::marker::PhantomData;
use std::panic::Location;

use abi_stable::std_types::RVec;
use rmp_serde::{Deserializer, Serializer};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::catalog::Catalog;
use super::described::as_itself;
use super::param::{Lend, Param};
use super::{CallError, Value};
use crate::panic::refuse;

/// As in `serde_json`. A level takes kilobytes of stack in a debug build.
const MAX_DEPTH: usize = 128;

/// Any serde type, as a [`Value`].
///
/// A lookup does not compare the two sides' `T`s, so they may differ as serde allows. A value that
/// one cannot read is [`CallError::Refused`](crate::CallError::Refused).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Serde<T>(pub T);

impl<T> From<T> for Serde<T> {
    fn from(value: T) -> Self {
        Self(value)
    }
}

/// The result of a method that is marked `#[cross(serde)]`. Its error is a value, since few errors have serde.
pub struct SerdeOk<R>(pub R);

/// A `T` that is marked `#[cross(serde)]`.
pub struct Encoded<T>(PhantomData<T>);
/// A `&T` that is marked so.
pub struct EncodedRef<T>(PhantomData<T>);

// Serde's buffer for flattened and untagged types is always human-readable, so the format has to be too.
fn encode<T: Serialize>(value: &T) -> RVec<u8> {
    let mut bytes = Vec::new();
    let written = value.serialize(&mut Serializer::new(&mut bytes).with_struct_map().with_human_readable());
    written.unwrap_or_else(|error| {
        refuse(format_args!(
            "a `{}` cannot be written: {error}",
            std::any::type_name::<T>()
        ))
    });
    bytes.into()
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> T {
    let mut reader = Deserializer::from_read_ref(bytes).with_human_readable();
    reader.set_max_depth(MAX_DEPTH);
    T::deserialize(&mut reader).unwrap_or_else(|error| {
        refuse(format_args!(
            "a `{}` cannot be read: {error}",
            std::any::type_name::<T>()
        ))
    })
}

// SAFETY: only bytes cross, and `RVec` is freed by its maker's code.
unsafe impl<T: Serialize + DeserializeOwned + 'static> Value for Serde<T> {
    type Wire = RVec<u8>;

    fn describe(_: &mut Catalog) -> String {
        "Serde".to_owned()
    }

    fn lower(self) -> RVec<u8> {
        encode(&self.0)
    }

    unsafe fn lift(bytes: RVec<u8>, _: &Location<'_>) -> Self {
        Self(decode(&bytes))
    }
}

as_itself!([T: Serialize + DeserializeOwned + 'static] Serde<T>);

// SAFETY: it crosses as that `Result` does.
unsafe impl<T: Serialize + DeserializeOwned + 'static, E: Value> Value for SerdeOk<Result<T, E>> {
    type Wire = <Result<Serde<T>, E> as Value>::Wire;

    fn describe(catalog: &mut Catalog) -> String {
        Result::<Serde<T>, E>::describe(catalog)
    }

    fn lower(self) -> Self::Wire {
        self.0.map(Serde).lower()
    }

    unsafe fn lift(wire: Self::Wire, place: &Location<'_>) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { Result::<Serde<T>, E>::lift(wire, place) }.map(|serde| serde.0))
    }

    fn of_failure(error: CallError) -> Result<Self, CallError> {
        Ok(Self(Err(E::carrying(error)?)))
    }
}

macro_rules! params {
    ($($marker:ident: $sent:ty, $name:literal, |$held:ident| $view:expr;)*) => {$(
        // SAFETY: as for `Serde`.
        unsafe impl<T: Serialize + DeserializeOwned + 'static> Param for $marker<T> {
            type Sent<'a> = $sent;
            type Wire = RVec<u8>;
            type Held = Option<T>;
            type Codec = Vec<u8>;

            fn name(_: &mut Catalog) -> String {
                $name.to_owned()
            }

            fn send(value: Self::Sent<'_>) -> RVec<u8> {
                encode::<T>(&value)
            }

            unsafe fn receive(bytes: RVec<u8>, _: &Location<'_>) -> Option<T> {
                Some(decode(&bytes))
            }

            fn view($held: &mut Option<T>) -> Self::Sent<'_> {
                $view.expect("an argument is viewed once")
            }
        }
    )*};
}

params! {
    Encoded: T, "Serde", |held| held.take();
    EncodedRef: &'a T, "&Serde", |held| held.as_ref();
}

impl<T: Serialize + DeserializeOwned + Clone + 'static> Lend for Encoded<T> {
    fn lend(value: &T) -> T {
        value.clone()
    }
}

impl<T: Serialize + DeserializeOwned + 'static> Lend for EncodedRef<T> {
    fn lend<'a>(value: &'a &'a T) -> &'a T {
        value
    }
}
