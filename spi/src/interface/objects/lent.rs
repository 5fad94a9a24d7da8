//! `&dyn Trait` and `&mut dyn Trait`. The callee's proxy is among the call's arguments, and ends with them.

use std::marker::PhantomData;
use std::panic::Location;

use super::pointer::{Dyn, Kind, describe};
use crate::Interface;
use crate::abi::Object;
use crate::interface::catalog::Catalog;
use crate::interface::handle::Typed;
use crate::interface::param::{Lend, Param};

/// `&O`, or with `IS_MUTABLE` `&mut O`.
pub struct Lent<O: ?Sized, D, const IS_MUTABLE: bool>(PhantomData<(*const O, D)>);

/// The callee's proxy.
pub struct Held<O: ?Sized, const IS_MUTABLE: bool>(Typed<O>, PhantomData<*const O>);

// SAFETY: it stands for a `&O`.
unsafe impl<O: Sync + ?Sized> Send for Held<O, false> {}
// SAFETY: it stands for a `&mut O`.
unsafe impl<O: Send + ?Sized> Send for Held<O, true> {}

macro_rules! lent {
    ($is_mutable:literal, $kind:ident, $text:literal, $($mutability:tt)?) => {
        // SAFETY: the callee reaches the object only through the reference that `view` gives, which has the type of the
        // caller's own and ends with the call. What remains if the call is leaked is never called, and drops nothing.
        unsafe impl<O: Dyn<D> + ?Sized, D: 'static> Param for Lent<O, D, $is_mutable> {
            type Sent<'a> = &'a $($mutability)? O::Within<'a>;
            type Wire = Object;
            type Held = Held<O, $is_mutable>;
            type Codec = Self;

            fn name(catalog: &mut Catalog) -> String {
                format!($text, describe::<O, D>(catalog))
            }

            fn send(object: Self::Sent<'_>) -> Object {
                // SAFETY: the pointers differ only in a lifetime, and see above.
                unsafe { Kind::<O>::$kind(std::mem::transmute_copy(&std::ptr::NonNull::from(object))).into_object() }
            }

            unsafe fn receive(mut object: Object, place: &Location<'_>) -> Self::Held {
                object.receive(O::Interface::signatures(), place);
                Held(Typed::new(object), PhantomData)
            }

            fn view<'a>(held: &'a mut Self::Held) -> Self::Sent<'a> {
                let proxy = O::erase((&raw mut held.0).cast());
                // SAFETY: a handle is a `Typed`, and the pointers differ only in a lifetime.
                unsafe { &$($mutability)? *std::mem::transmute_copy::<_, *mut O::Within<'a>>(&proxy) }
            }
        }
    };
}

lent!(false, Shared, "&{}",);
lent!(true, Exclusive, "&mut {}", mut);

impl<O: Dyn<D> + ?Sized, D: 'static> Lend for Lent<O, D, false> {
    fn lend<'a>(object: &'a Self::Sent<'a>) -> Self::Sent<'a> {
        object
    }
}
