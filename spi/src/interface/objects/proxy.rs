//! The types that implement a trait by calling a handle.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;

use crate::interface::traits::View;
use crate::{Handle, Interface};

/// The type that implements `I`'s trait by calling a handle. [`Handle::into_proxy`] makes one.
pub type Proxy<I> = <I as Proxied>::Proxy<I>;

/// An interface with a proxy for each view.
pub trait Proxied: Interface {
    #[allow(missing_docs)]
    type Proxy<V: ?Sized>: Wraps<View = V>;
}

/// A proxy.
///
/// # Safety
///
/// It is a `Handle<Self::View>`, or a transparent wrapper of one.
pub unsafe trait Wraps: Sized {
    #[allow(missing_docs)]
    type View: ?Sized;
}

// SAFETY: it is one.
unsafe impl<V: ?Sized> Wraps for Handle<V> {
    type View = V;
}

/// The view of a proxy that is behind a `dyn`.
pub struct Hidden<I: ?Sized>(PhantomData<fn(&I)>);

// SAFETY: it offers no calls by itself.
unsafe impl<I: Interface + ?Sized> View for Hidden<I> {
    type Declared = I;
    type Calls = ();
}

impl<I: Proxied + ?Sized> Handle<I> {
    /// Something that implements the trait itself, and so can go in a `Box<dyn Trait>` or an `Arc<dyn Trait>`.
    ///
    /// For an interface from [`remote!`](crate::remote), that is the other crate's trait.
    pub fn into_proxy(this: Self) -> Proxy<I> {
        wrap(this)
    }
}

#[allow(missing_docs)]
pub fn wrap<P: Wraps>(handle: Handle<P::View>) -> P {
    // SAFETY: the promise of `Wraps`.
    unsafe { std::mem::transmute_copy(&ManuallyDrop::new(handle)) }
}

#[allow(missing_docs)]
pub fn into_handle<P: Wraps>(proxy: P) -> Handle<P::View> {
    // SAFETY: the promise of `Wraps`.
    unsafe { std::mem::transmute_copy(&ManuallyDrop::new(proxy)) }
}

#[allow(missing_docs)]
#[inline(always)]
pub fn handle_ref<P: Wraps>(proxy: &P) -> &Handle<P::View> {
    // SAFETY: the promise of `Wraps`.
    unsafe { &*std::ptr::from_ref(proxy).cast() }
}

#[allow(missing_docs)]
#[inline(always)]
pub fn handle_mut<P: Wraps>(proxy: &mut P) -> &mut Handle<P::View> {
    // SAFETY: the promise of `Wraps`.
    unsafe { &mut *std::ptr::from_mut(proxy).cast() }
}
