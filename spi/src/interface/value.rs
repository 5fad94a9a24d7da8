//! The types that can cross between images, and their forms on the way.

use std::panic::Location;

use abi_stable::StableAbi;
use abi_stable::abi_stability::GetStaticEquivalent_;
use abi_stable::reexports::False;
use abi_stable::std_types::{ROption, RResult, RString, RVec, Tuple2};
use abi_stable::type_layout::TypeLayout;

use super::CallError;
use super::bridge::Codec;
use super::catalog::{Catalog, Member};
use super::depth::{self, Level};

/// A type that an [`interface`](crate::interface) method can take or return.
///
/// The receiver gets its own copy, so nothing in it points into the sender. Values are the standard
/// library's numbers, text, paths, times, addresses, errors, ranges, tuples and collections, and
/// `Serde<T>`. Derive it for your own structs and enums.
///
/// A [`Handle`](crate::Handle), a stream and a large `bytes::Bytes` are not copied, and hold their maker's image.
///
/// # Safety
///
/// Only this crate and its derive may implement it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot cross between a host and a connector",
    label = "it is no value, so it could point into an image that is gone",
    note = "on your own struct or enum write `#[derive(Value)]`, and on your own trait `#[interface]`",
    note = "another crate's type needs `#[cross(serde)]`, `remote!`, or the feature `arrow`, `chrono`, `jiff`, `serde_json`, `url` or `uuid`"
)]
pub unsafe trait Value: Codec<<Self as Value>::Wire> + Sized + 'static {
    /// The form that crosses. It may point into the sender, so no user ever holds one.
    #[doc(hidden)]
    type Wire: StableAbi + 'static;

    /// Whether `Wire` is `Self`, so that a slice of it can be lent as it is.
    #[doc(hidden)]
    const PLAIN: bool = false;

    /// Returns the type's name, having added to `catalog` what that name stands for.
    #[doc(hidden)]
    fn describe(catalog: &mut Catalog) -> String;

    #[doc(hidden)]
    fn lower(self) -> Self::Wire;

    /// # Safety
    ///
    /// `wire` was lowered from a type with the same description, by a side that is still mapped.
    #[doc(hidden)]
    unsafe fn lift(wire: Self::Wire, place: &Location<'_>) -> Self;

    /// As `lift`, for a value that has come back from a side that knows less of it. The rest is taken from `_sent`.
    ///
    /// # Safety
    ///
    /// As for `lift`.
    #[doc(hidden)]
    unsafe fn lift_over(wire: Self::Wire, _sent: Self, place: &Location<'_>) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self::lift(wire, place) }
    }

    /// `error` as an error of this type, if there is a `From` for that.
    #[doc(hidden)]
    fn carrying(error: CallError) -> Result<Self, CallError> {
        Err(error)
    }

    /// A result that says that its call has failed, if this type has room for an error that can carry that.
    #[doc(hidden)]
    fn of_failure(error: CallError) -> Result<Self, CallError> {
        Err(error)
    }

    /// Whether a call that returns one may go on afterwards.
    #[doc(hidden)]
    const MAY_BE_TASK: bool = false;

    /// For a call's result: drops `_companion` when that call has ended, which for a task is when it is freed.
    #[doc(hidden)]
    fn ending_with(self, _companion: Box<dyn Companion>) -> Self {
        self
    }
}

/// What stays with a call for as long as it goes on.
#[doc(hidden)]
pub trait Companion: Send {
    /// Makes one of the call's polls.
    fn during(&mut self, poll: &mut dyn FnMut());
}

/// A value that is its own wire form.
#[diagnostic::on_unimplemented(message = "only a slice of numbers can be lent mutably: take a `&mut Vec<{Self}>`")]
pub trait Plain: Value<Wire = Self> + StableAbi {}

macro_rules! plain {
    ($($plain:ty)*) => {$(
        impl Plain for $plain {}

        // SAFETY: it holds no pointer, and is its own wire form.
        unsafe impl Value for $plain {
            type Wire = Self;
            const PLAIN: bool = true;

            fn describe(_: &mut Catalog) -> String {
                stringify!($plain).to_owned()
            }

            #[inline]
            fn lower(self) -> Self {
                self
            }

            #[inline]
            unsafe fn lift(wire: Self, _: &Location<'_>) -> Self {
                wire
            }
        }
    )*};
}

plain!(() bool u8 u16 u32 u64 usize i8 i16 i32 i64 isize f32 f64);

// SAFETY: `RString` gives up its buffer only to the image that made it, and copies for any other.
unsafe impl Value for String {
    type Wire = RString;

    fn describe(_: &mut Catalog) -> String {
        "String".to_owned()
    }

    fn lower(self) -> RString {
        self.into()
    }

    unsafe fn lift(wire: RString, _: &Location<'_>) -> Self {
        wire.into()
    }

    fn carrying(error: CallError) -> Result<Self, CallError> {
        Ok(error.into())
    }
}

// SAFETY: the elements are lifted into a new vector, and `RVec` is freed by its maker's code.
unsafe impl<T: Value> Value for Vec<T> {
    type Wire = RVec<T::Wire>;

    fn describe(catalog: &mut Catalog) -> String {
        format!("Vec<{}>", T::describe(catalog))
    }

    fn lower(self) -> Self::Wire {
        let level = Level::enter();
        if level.is_too_deep() {
            // The rest goes on, since unwinding from here would drop deep siblings on a full stack.
            level.cut_off(|| drop(self.lower()));
            return RVec::new();
        }
        let wire = self.into_iter().map(T::lower).collect::<Vec<_>>().into();
        level.leave();
        wire
    }

    unsafe fn lift(wire: Self::Wire, place: &Location<'_>) -> Self {
        let level = Level::enter();
        if level.is_too_deep() {
            level.cut_off(|| drop(wire));
            depth::fail();
        }
        // SAFETY: the caller's promise covers each element.
        wire.into_vec()
            .into_iter()
            .map(|item| unsafe { T::lift(item, place) })
            .collect()
    }

    /// One item cannot have changed places. A `Box` and an `Arc` cross as that.
    unsafe fn lift_over(mut wire: Self::Wire, mut sent: Self, place: &Location<'_>) -> Self {
        let level = Level::enter();
        let is_single = wire.len() == 1 && sent.len() == 1 && !level.is_too_deep();
        // SAFETY: the caller's promise covers each element.
        unsafe {
            if is_single {
                return vec![T::lift_over(wire.remove(0), sent.remove(0), place)];
            }
            drop(level);
            Self::lift(wire, place)
        }
    }
}

// SAFETY: it holds only its content.
unsafe impl<T: Value> Value for Option<T> {
    type Wire = ROption<T::Wire>;

    fn describe(catalog: &mut Catalog) -> String {
        format!("Option<{}>", T::describe(catalog))
    }

    fn lower(self) -> Self::Wire {
        self.map(T::lower).into()
    }

    unsafe fn lift(wire: Self::Wire, place: &Location<'_>) -> Self {
        // SAFETY: the caller's promise covers the content.
        wire.into_option().map(|item| unsafe { T::lift(item, place) })
    }

    unsafe fn lift_over(wire: Self::Wire, sent: Self, place: &Location<'_>) -> Self {
        // SAFETY: the caller's promise covers the content.
        unsafe {
            match (wire, sent) {
                (ROption::RSome(item), Some(sent)) => Some(T::lift_over(item, sent, place)),
                (wire, _) => Self::lift(wire, place),
            }
        }
    }

    fn of_failure(error: CallError) -> Result<Self, CallError> {
        T::of_failure(error).map(Some)
    }

    const MAY_BE_TASK: bool = T::MAY_BE_TASK;

    fn ending_with(self, companion: Box<dyn Companion>) -> Self {
        self.map(|item| item.ending_with(companion))
    }
}

// SAFETY: it holds only its content.
unsafe impl<T: Value, E: Value> Value for Result<T, E> {
    type Wire = RResult<T::Wire, E::Wire>;

    fn describe(catalog: &mut Catalog) -> String {
        format!("Result<{}, {}>", T::describe(catalog), E::describe(catalog))
    }

    fn lower(self) -> Self::Wire {
        self.map(T::lower).map_err(E::lower).into()
    }

    unsafe fn lift(wire: Self::Wire, place: &Location<'_>) -> Self {
        // SAFETY: the caller's promise covers the content.
        unsafe {
            wire.into_result()
                .map(|item| T::lift(item, place))
                .map_err(|error| E::lift(error, place))
        }
    }

    unsafe fn lift_over(wire: Self::Wire, sent: Self, place: &Location<'_>) -> Self {
        // SAFETY: the caller's promise covers the content.
        unsafe {
            match (wire, sent) {
                (RResult::ROk(item), Ok(sent)) => Ok(T::lift_over(item, sent, place)),
                (RResult::RErr(error), Err(sent)) => Err(E::lift_over(error, sent, place)),
                (wire, _) => Self::lift(wire, place),
            }
        }
    }

    fn of_failure(error: CallError) -> Result<Self, CallError> {
        E::carrying(error).map(Err)
    }

    const MAY_BE_TASK: bool = T::MAY_BE_TASK;

    fn ending_with(self, companion: Box<dyn Companion>) -> Self {
        self.map(|item| item.ending_with(companion))
    }
}

// SAFETY: it holds only its content.
unsafe impl<A: Value, B: Value> Value for (A, B) {
    type Wire = Tuple2<A::Wire, B::Wire>;

    fn describe(catalog: &mut Catalog) -> String {
        format!("({}, {})", A::describe(catalog), B::describe(catalog))
    }

    fn lower(self) -> Self::Wire {
        Tuple2(self.0.lower(), self.1.lower())
    }

    unsafe fn lift(Tuple2(a, b): Self::Wire, place: &Location<'_>) -> Self {
        // SAFETY: the caller's promise covers both halves.
        unsafe { (A::lift(a, place), B::lift(b, place)) }
    }

    unsafe fn lift_over(Tuple2(a, b): Self::Wire, sent: Self, place: &Location<'_>) -> Self {
        // SAFETY: the caller's promise covers both halves.
        unsafe { (A::lift_over(a, sent.0, place), B::lift_over(b, sent.1, place)) }
    }
}

/// A type that crosses as other values: a struct as pairs, an enum as nested `Result`s.
///
/// This is what `#[derive(Value)]` implements, and why its output needs no `unsafe`. With a `D`, it is what `remote!` does.
pub trait Record<D = ()>: Sized + 'static {
    /// What it is made of.
    type Parts: Value;

    /// Whether it is only another name for its parts, which a signature cannot tell from it.
    const IS_ALIAS: bool = false;

    /// Whether the objects in it borrow from the call that has returned it.
    const BORROWS: bool = false;

    /// What signatures call it.
    fn name(catalog: &mut Catalog) -> String;

    /// Its fields or variants, as text that both sides must agree on.
    fn definition(catalog: &mut Catalog) -> String {
        Self::Parts::describe(catalog)
    }

    /// The fields or variants that another side may lack, oldest first.
    fn additions(_: &mut Catalog) -> Vec<Member> {
        Vec::new()
    }

    /// Takes it apart.
    fn into_parts(self) -> Self::Parts;

    /// Puts it together.
    fn from_parts(parts: Self::Parts) -> Self;

    /// `error` as an error of this type, if there is a `From` for that.
    fn carrying(error: CallError) -> Result<Self, CallError> {
        Err(error)
    }
}

/// A record's parts. The layout check stops here, which lets a type contain itself; the catalog
/// has the parts' layout under the record's name.
#[repr(transparent)]
pub struct Sealed<T: Record>(pub(super) <T::Parts as Value>::Wire);

// SAFETY: abi_stable uses this only to recognise types that it has already compared.
unsafe impl<T: Record> GetStaticEquivalent_ for Sealed<T> {
    type StaticEquivalent = ();
}

// SAFETY: the true layout is compared separately, as the type's docs say.
unsafe impl<T: Record> StableAbi for Sealed<T> {
    type IsNonZeroType = False;
    const LAYOUT: &'static TypeLayout = <()>::LAYOUT;
}

// SAFETY: it is rebuilt from lifted parts by this side's own code.
#[diagnostic::do_not_recommend]
unsafe impl<T: Record> Value for T {
    type Wire = Sealed<T>;

    fn describe(catalog: &mut Catalog) -> String {
        if T::IS_ALIAS {
            T::name(catalog)
        } else {
            catalog.record::<T>()
        }
    }

    fn lower(self) -> Sealed<T> {
        Sealed(self.into_parts().lower())
    }

    unsafe fn lift(wire: Sealed<T>, place: &Location<'_>) -> Self {
        // SAFETY: the caller's promise covers the parts.
        Self::from_parts(unsafe { T::Parts::lift(wire.0, place) })
    }

    unsafe fn lift_over(wire: Sealed<T>, sent: Self, place: &Location<'_>) -> Self {
        // SAFETY: the caller's promise covers the parts.
        Self::from_parts(unsafe { T::Parts::lift_over(wire.0, sent.into_parts(), place) })
    }

    fn carrying(error: CallError) -> Result<Self, CallError> {
        <T as Record>::carrying(error)
    }

    fn of_failure(error: CallError) -> Result<Self, CallError> {
        if T::IS_ALIAS {
            T::Parts::of_failure(error).map(Self::from_parts)
        } else {
            Err(error)
        }
    }

    const MAY_BE_TASK: bool = T::Parts::MAY_BE_TASK;

    fn ending_with(self, companion: Box<dyn Companion>) -> Self {
        if Self::MAY_BE_TASK {
            Self::from_parts(self.into_parts().ending_with(companion))
        } else {
            self
        }
    }
}
