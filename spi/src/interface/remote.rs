//! How a [described](super::described) type takes a value's place: in a field, as a result, or as an argument.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::hash::{BuildHasher, Hash};
use std::marker::PhantomData;
use std::ops::Range;
use std::panic::Location;
use std::sync::Arc;

use super::catalog::{Catalog, Member};
use super::conversions::{convert, record};
use super::described::{self, Described, with_form};
use super::kept::FOR_GOOD;
use super::param::{Lend, Param, Shared};
use super::value::Record;
use super::{CallError, Value};

/// A described type as a value. It is both a pattern and an expression.
pub struct With<D, T>(pub T, pub PhantomData<fn(&D)>);

impl<D: 'static, T: Described<D>> Record for With<D, T> {
    type Parts = T::Form;
    const IS_ALIAS: bool = true;

    fn name(catalog: &mut Catalog) -> String {
        T::Form::describe(catalog)
    }

    fn into_parts(self) -> T::Form {
        self.0.into_form()
    }

    fn from_parts(form: T::Form) -> Self {
        Self(T::from_form(form), PhantomData)
    }
}

/// The form of a struct, an enum or a `type` that `remote!` lists.
pub struct Mirror<D, T>(pub T, pub PhantomData<fn(&D)>);

impl<D: 'static, T: Record<D>> Record for Mirror<D, T> {
    type Parts = T::Parts;

    fn name(catalog: &mut Catalog) -> String {
        T::name(catalog)
    }

    fn definition(catalog: &mut Catalog) -> String {
        T::definition(catalog)
    }

    fn additions(catalog: &mut Catalog) -> Vec<Member> {
        T::additions(catalog)
    }

    fn into_parts(self) -> T::Parts {
        self.0.into_parts()
    }

    fn from_parts(parts: T::Parts) -> Self {
        Self(T::from_parts(parts), PhantomData)
    }

    fn carrying(error: CallError) -> Result<Self, CallError> {
        Ok(Self(T::carrying(error)?, PhantomData))
    }
}

/// A listed error that has a `call_error`.
pub trait Carries<D>: Record<D> {}

impl<D, T: Carries<D>> From<CallError> for Mirror<D, T> {
    fn from(error: CallError) -> Self {
        Self(T::carrying(error).expect("it has a `call_error`"), PhantomData)
    }
}

/// A field with `#[cross(skip)]`. It is both a pattern and an expression.
pub struct Skipped<T>(pub T);

convert!([T: Default + 'static] Skipped<T> as (): |_| "Skipped", |_| (), |()| Self(T::default()));

/// A described type as an argument.
pub struct Via<D, T: ?Sized>(PhantomData<(D, T)>);

// SAFETY: its form is a value.
unsafe impl<D: 'static, T: Described<D>> Param for Via<D, T> {
    type Sent<'a> = T;
    type Wire = <T::Form as Value>::Wire;
    type Held = Option<T>;
    type Codec = T::Form;

    fn name(catalog: &mut Catalog) -> String {
        T::Form::describe(catalog)
    }

    fn send(value: T) -> Self::Wire {
        value.into_form().lower()
    }

    unsafe fn receive(wire: Self::Wire, place: &Location<'_>) -> Option<T> {
        // SAFETY: the sender is mapped, since it is in the middle of this call.
        Some(T::from_form(unsafe { Value::lift(wire, place) }))
    }

    fn view(held: &mut Option<T>) -> T {
        held.take().expect("an argument is viewed once")
    }
}

impl<D: 'static, T: Described<D> + Clone> Lend for Via<D, T> {
    fn lend(value: &T) -> T {
        value.clone()
    }
}

// A macro cannot tell this `Path` from another crate's.
super::param::as_owned! {
    [D: 'static] Shared<Via<D, std::path::Path>>, std::path::Path: &'a std::path::Path, "&{}", std::convert::identity;
}

super::param::copied! {
    [D: 'static] Shared<Via<D, std::path::Path>>;
}

/// What `remote!` declares.
pub trait Descriptions: 'static {}

/// Other crates' errors have these, for the name of what has failed.
impl<D: Descriptions> Described<D> for &'static str {
    type Form = String;

    fn into_form(self) -> String {
        self.to_owned()
    }

    fn from_form(text: String) -> Self {
        FOR_GOOD.keep(text)
    }
}

with_form!([T: Described<D>] Range<T> as Range<T::Form>:
    |range| range.start.into_form()..range.end.into_form(),
    |range| T::from_form(range.start)..T::from_form(range.end));

/// The form of a container that asks more of its items than their forms have. It is described as the container `C` is.
pub struct Like<C, Parts>(Parts, PhantomData<fn(&C)>);

record!([T: Value] Like<Arc<T>, Box<T>> as Box<T>: |catalog| format!("Arc<{}>", T::describe(catalog)),
    |like| like.0,
    |boxed| Self(boxed, PhantomData));

impl<D, T: Described<D> + Clone> described::DescribedInArc<D> for T {
    type Form = Like<Arc<Form<T, D>>, Box<Form<T, D>>>;

    fn into_form(this: Arc<T>) -> Self::Form {
        Like(Box::new(Arc::unwrap_or_clone(this).into_form()), PhantomData)
    }

    fn from_form(like: Self::Form) -> Arc<T> {
        Arc::new(<T as Described<D>>::from_form(*like.0))
    }
}

type Form<T, D> = <T as Described<D>>::Form;

macro_rules! collections {
    ($([$($bounds:tt)*] $name:ident<$($item:ident),+; $($hasher:ident)?>;)*) => {$(
        #[allow(unused_parens, reason = "a map's items are pairs")]
        const _: () = {
            record!([$($item: Value),+] Like<$name<$($item),+>, Vec<($($item),+)>> as Vec<($($item),+)>:
                |catalog| format!("{}<{}>", stringify!($name), [$($item::describe(catalog)),+].join(", ")),
                |like| like.0,
                |items| Self(items, PhantomData));
            with_form!([$($bounds)*] $name<$($item,)+ $($hasher)?> as Like<$name<$($item::Form),+>, Vec<($($item::Form),+)>>:
                |items| Like(items.into_iter().map(<($($item),+)>::into_form).collect(), PhantomData),
                |like| like.0.into_iter().map(<($($item),+)>::from_form).collect());
        };
    )*};
}

collections! {
    [T: Described<D>] VecDeque<T;>;
    [T: Described<D> + Ord] BTreeSet<T;>;
    [T: Described<D> + Eq + Hash, S: BuildHasher + Default + 'static] HashSet<T; S>;
    [K: Described<D> + Ord, V: Described<D>] BTreeMap<K, V;>;
    [K: Described<D> + Eq + Hash, V: Described<D>, S: BuildHasher + Default + 'static] HashMap<K, V; S>;
}
