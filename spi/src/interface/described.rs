//! Other crates' types, which cannot be given a trait of ours by a third.
//!
//! A crate may implement any trait for any type if one of the trait's parameters is its own. So [`remote!`](crate::remote)
//! declares a type `D`, and implements `Described<D>` for what it lists. Each value has that trait for every `D`, and
//! each container passes it on. A type that has it crosses as its *form*, which is a value.

use std::sync::Arc;

use super::Value;

/// A type that can cross given the descriptions `D` of a [`remote!`](crate::remote). Every [`Value`] can.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot cross between a host and a connector",
    label = "it is no value, and `{D}` does not describe it",
    note = "describe it in the `remote!` that declares `{D}`, or if it is your own put `#[derive(Value)]` on it"
)]
pub trait Described<D>: Sized + 'static {
    /// What it crosses as.
    #[doc(hidden)]
    type Form: Value;
    #[doc(hidden)]
    fn into_form(self) -> Self::Form;
    #[doc(hidden)]
    fn from_form(form: Self::Form) -> Self;
}

/// As [`Described`], for an `Arc` of this type. Other crates can implement it for their `dyn` types.
#[allow(missing_docs)]
pub trait DescribedInArc<D>: 'static {
    type Form: Value;
    fn into_form(this: Arc<Self>) -> Self::Form;
    fn from_form(form: Self::Form) -> Arc<Self>;
}

#[diagnostic::do_not_recommend]
impl<D, T: DescribedInArc<D> + ?Sized> Described<D> for Arc<T> {
    type Form = T::Form;

    fn into_form(self) -> T::Form {
        T::into_form(self)
    }

    fn from_form(form: T::Form) -> Self {
        T::from_form(form)
    }
}

/// Makes an `Arc` of this type its own form.
macro_rules! in_arc_as_itself {
    ([$($generics:tt)*] $type:ty) => {
        impl<D, $($generics)*> $crate::interface::described::DescribedInArc<D> for $type {
            type Form = Arc<Self>;

            fn into_form(this: Arc<Self>) -> Arc<Self> {
                this
            }

            fn from_form(form: Arc<Self>) -> Arc<Self> {
                form
            }
        }
    };
}
pub(crate) use in_arc_as_itself;

/// Makes a value its own form.
#[doc(hidden)]
#[macro_export]
macro_rules! __as_itself {
    ([$($generics:tt)*] $type:ty) => {
        #[diagnostic::do_not_recommend]
        impl<__D, $($generics)*> $crate::Described<__D> for $type {
            type Form = Self;

            #[inline]
            fn into_form(self) -> Self {
                self
            }

            #[inline]
            fn from_form(form: Self) -> Self {
                form
            }
        }
    };
}

pub(crate) use crate::__as_itself as as_itself;

/// Makes a type cross as another, usually the same container of its items' forms.
macro_rules! with_form {
    ([$($generics:tt)*] $type:ty as $form:ty: |$whole:pat_param| $into:expr, |$formed:pat_param| $from:expr) => {
        #[diagnostic::do_not_recommend]
        impl<D: 'static, $($generics)*> $crate::Described<D> for $type {
            type Form = $form;

            fn into_form(self) -> $form {
                let $whole = self;
                $into
            }

            fn from_form($formed: $form) -> Self {
                $from
            }
        }
    };
}
pub(crate) use with_form;

macro_rules! each_as_itself {
    ($($type:ty),*) => { $(as_itself!([] $type);)* };
}

each_as_itself!(
    (),
    bool,
    u8,
    u16,
    u32,
    u64,
    usize,
    i8,
    i16,
    i32,
    i64,
    isize,
    f32,
    f64,
    String
);

with_form!([T: Described<D>] Option<T> as Option<T::Form>: |item| item.map(T::into_form), |form| form.map(T::from_form));
with_form!([T: Described<D>, E: Described<D>] Result<T, E> as Result<T::Form, E::Form>:
    |result| result.map(T::into_form).map_err(E::into_form),
    |form| form.map(T::from_form).map_err(E::from_form));
with_form!([T: Described<D>] Vec<T> as Vec<T::Form>:
    |items| items.into_iter().map(T::into_form).collect(),
    |forms| forms.into_iter().map(T::from_form).collect());
with_form!([T: Described<D>] Box<T> as Box<T::Form>:
    |item| Box::new(T::into_form(*item)),
    |form| Box::new(T::from_form(*form)));

macro_rules! tuples {
    () => {};
    ($First:ident $first:ident $(, $Rest:ident $rest:ident)*) => {
        with_form!([$First: Described<D>, $($Rest: Described<D>),*] ($First, $($Rest),*) as ($First::Form, $($Rest::Form),*):
            |($first, $($rest),*)| ($first.into_form(), $($rest.into_form()),*),
            |($first, $($rest),*)| ($First::from_form($first), $($Rest::from_form($rest)),*));
        tuples!($($Rest $rest),*);
    };
}

tuples!(A a, B b, C c, E e, F f, G g, H h, I i, J j, K k, L l, M m);
