//! The objects of an associated type, such as a driver's connections.
//!
//! The caller has a proxy for each. When it passes one back, the callee needs its own type again, so the object is
//! checked to be that side's and of that type. Its handle is never cloned, so that it can be moved or lent mutably.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::panic::Location;

use crate::abi::Object;
use crate::interface::catalog::Catalog;
use crate::interface::described::as_itself;
use crate::interface::handle::{Typed, typed};
use crate::interface::holder::Own;
use crate::interface::object::This;
use crate::interface::param::{Mutable, Param, Shared, copied};
use crate::interface::traits::View;
use crate::panic::refuse;
use crate::{Handle, ImplementedBy, Interface, Value};

/// `Handle<Unique<dyn Trait>>` is what a caller gets for an associated type that is bound by `Trait`.
///
/// It is as a `Handle<dyn Trait>`, but cannot be cloned.
pub struct Unique<I: ?Sized>(PhantomData<fn(&I)>);

// SAFETY: the interface's own promise.
unsafe impl<I: Interface + ?Sized> View for Unique<I> {
    type Declared = I;
    type Calls = I::CallsOf<Self, ()>;
}

fn handle<I: Interface + ?Sized>(object: Object) -> Handle<Unique<I>> {
    // SAFETY: each caller has an object of `I`.
    unsafe { Typed::<I>::new(object).into_handle() }
}

// SAFETY: as for any handle.
unsafe impl<I: Interface + ?Sized> Value for Handle<Unique<I>> {
    type Wire = Object;

    fn describe(catalog: &mut Catalog) -> String {
        format!("impl {}", catalog.interface::<I>())
    }

    fn lower(self) -> Object {
        Self::into_object(self)
    }

    unsafe fn lift(mut object: Object, place: &Location<'_>) -> Self {
        object.receive(I::signatures(), place);
        handle(object)
    }
}

as_itself!([I: Interface + ?Sized] Handle<Unique<I>>);

/// Behind a reference, stands for an object that goes back to its maker. Only generated code sees the handle, since the
/// callee's is a copy that must not be replaced.
pub struct Made<I: ?Sized>(PhantomData<fn(&I)>);

macro_rules! lent {
    ($marker:ident, $text:literal, $($mutability:tt)?) => {
        // SAFETY: the callee has a copy of the caller's handle, which it never drops, while the original is borrowed.
        unsafe impl<I: Interface + ?Sized> Param for $marker<Made<I>> {
            type Sent<'a> = &'a $($mutability)? Handle<Unique<I>>;
            type Wire = ManuallyDrop<Object>;
            type Held = ManuallyDrop<Handle<Unique<I>>>;
            type Codec = Self;

            fn name(catalog: &mut Catalog) -> String {
                format!($text, Handle::<Unique<I>>::describe(catalog))
            }

            fn send(handle: Self::Sent<'_>) -> Self::Wire {
                // SAFETY: see above.
                ManuallyDrop::new(unsafe { std::ptr::read(&typed(handle).object) })
            }

            unsafe fn receive(object: Self::Wire, _: &Location<'_>) -> Self::Held {
                ManuallyDrop::new(handle(ManuallyDrop::into_inner(object)))
            }

            fn view(held: &mut Self::Held) -> Self::Sent<'_> {
                held
            }
        }
    };
}

lent!(Shared, "&{}",);
lent!(Mutable, "&mut {}", mut);

copied! {
    [I: Interface + ?Sized] Shared<Made<I>>;
}

/// Puts an object of an associated type behind its handle.
#[track_caller]
pub fn unique<I: ImplementedBy<T> + ?Sized, T: Send + 'static>(value: T) -> Handle<Unique<I>> {
    handle(Handle::into_object(Handle::<I>::new(value)))
}

/// # Safety
///
/// The result is used only as the caller has `handle`, and no longer.
unsafe fn own<I: Interface + ?Sized, T: 'static>(handle: &Handle<Unique<I>>) -> This<Own<T>> {
    // SAFETY: the caller's promise.
    let this = unsafe { typed(handle).object.as_own::<I, Own<T>>() };
    this.unwrap_or_else(|| refuse(format_args!("this `{}` was made by another implementation", I::NAME)))
}

/// The object behind a handle that has come back to its maker.
pub fn into_own<I: Interface + ?Sized, T: 'static>(handle: Handle<Unique<I>>) -> T {
    // SAFETY: this is the last use of the only handle.
    *unsafe { own::<I, T>(&handle) }.boxed()
}

/// As [`into_own`], for one that is lent.
pub fn own_ref<I: Interface + ?Sized, T: Sync + 'static>(handle: &Handle<Unique<I>>) -> &T {
    // SAFETY: the object lives as long as its handle, which is borrowed in the same way.
    unsafe { &*std::ptr::from_ref(own::<I, T>(handle).shared()) }
}

/// As [`into_own`], for one that is lent mutably.
pub fn own_mut<I: Interface + ?Sized, T: 'static>(handle: &mut Handle<Unique<I>>) -> &mut T {
    // SAFETY: as in `own_ref`, and there is no other handle.
    unsafe { &mut *std::ptr::from_mut(own::<I, T>(handle).exclusive()) }
}
