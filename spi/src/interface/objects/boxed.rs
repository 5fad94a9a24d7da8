//! `Box<dyn Trait>` and `Arc<dyn Trait>`.
//!
//! A proxy that is passed on crosses as its own object. Wrapped in another, it would be held by the side in the middle.
//! If that is the host, its lease would keep the hooks from running that let the wrapper go.

use std::any::TypeId;
use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;

use super::pointer::{Dyn, Kind, Pointer, describe};
use super::proxy::Hidden;
use crate::abi::Object;
use crate::fork::Mutex;
use crate::interface::catalog::Catalog;
use crate::interface::handle::{Tie, Tied, Typed, typed};
use crate::{Handle, Interface, Value};

/// The vtable of each kind of proxy that this side has made. Only by that can a trait object be told to be one.
static VTABLES: Mutex<BTreeSet<(TypeId, [usize; 2])>> = Mutex::new(BTreeSet::new());

/// What a `Box<O>` crosses as, or with `IS_COUNTED` an `Arc<O>`.
pub struct Boxed<O: ?Sized, D, const IS_COUNTED: bool>(Typed<O>, PhantomData<(*const O, D)>);

type Inner<O, D> = Handle<Hidden<<O as Dyn<D>>::Interface>>;

impl<O: Dyn<D> + ?Sized, D, const IS_COUNTED: bool> Boxed<O, D, IS_COUNTED> {
    fn of(object: Object) -> Self {
        Self(Typed::new(object), PhantomData)
    }

    fn vtable(object: *const O) -> (TypeId, [usize; 2]) {
        // SAFETY: a pointer to a trait object is two words.
        let words = unsafe { std::mem::transmute_copy(&object.with_addr(0)) };
        (TypeId::of::<O::Interface>(), words)
    }

    fn erase(handle: *mut Inner<O, D>) -> *mut O {
        let object = O::erase(handle);
        VTABLES.locked().insert(Self::vtable(object));
        object
    }

    /// The handle within `object`, if that is a proxy which can be passed on by itself.
    fn handle_within(object: &O) -> Option<&Inner<O, D>> {
        let is_proxy = VTABLES.locked().contains(&Self::vtable(object));
        // SAFETY: with that vtable it is a handle.
        let handle = is_proxy.then(|| unsafe { &*std::ptr::from_ref(object).cast::<Inner<O, D>>() })?;
        // The compiler may give any other handle the same vtable, since it has the same code.
        (typed(handle).is_boxed && !typed(handle).is_tied()).then_some(handle)
    }

    fn into_handle(mut self) -> Inner<O, D> {
        self.0.is_boxed = true;
        // SAFETY: the object has that interface's table.
        unsafe { self.0.into_handle() }
    }
}

#[allow(missing_docs)]
impl<O: Dyn<D> + ?Sized, D> Boxed<O, D, false> {
    pub fn from_box(object: Box<O>) -> Self {
        if Self::handle_within(&object).is_none() {
            // SAFETY: the receiver gets a `Box<O>` too.
            return Self::of(unsafe { Kind::Boxed(object).into_object() });
        }
        // SAFETY: it is a box of a handle.
        let handle = unsafe { Box::from_raw(Box::into_raw(object).cast::<Inner<O, D>>()) };
        Self::of(Handle::into_object(*handle))
    }

    pub fn into_box(self) -> Box<O> {
        // SAFETY: it is the same box, unsized.
        unsafe { Box::from_raw(Self::erase(Box::into_raw(Box::new(self.into_handle())))) }
    }
}

#[allow(missing_docs)]
impl<O: Dyn<D> + ?Sized, D> Boxed<O, D, true> {
    pub fn from_arc(mut object: Arc<O>) -> Self {
        let is_only_count = Arc::get_mut(&mut object).is_some();
        // Each receiver's `Arc` may be its only one, and so give it `&mut`. So only a handle that could be cloned is, and
        // only if its object may be called from two threads.
        let may_duplicate = O::Interface::IS_SHAREABLE && O::IS_SYNC;
        match Self::handle_within(&object) {
            Some(handle) if may_duplicate => Self::of(typed(handle).object.duplicate(Location::caller())),
            Some(_) if is_only_count => {
                // SAFETY: it is an `Arc` of a handle.
                let handle = unsafe { Arc::from_raw(Arc::into_raw(object).cast::<Inner<O, D>>()) };
                Self::of(Handle::into_object(
                    Arc::into_inner(handle).expect("it is the only count"),
                ))
            }
            // SAFETY: the receiver gets an `Arc<O>` too.
            _ => Self::of(unsafe { Kind::Counted(object).into_object() }),
        }
    }

    /// One that has come back to its maker is the original again, so that `Arc::ptr_eq` finds it.
    pub fn into_arc(self) -> Arc<O> {
        // SAFETY: it is only read, while `self` holds it.
        let own = unsafe { self.0.object.as_own::<O::Interface, Pointer<O>>() };
        // An `Arc` of a trait with a method that takes `&mut self` has only one handle, which is this.
        if let Some(original) = own.and_then(|mut own| own.holder().counted()) {
            return original;
        }
        // SAFETY: it is the same `Arc`, unsized.
        unsafe { Arc::from_raw(Self::erase(Arc::into_raw(Arc::new(self.into_handle())).cast_mut())) }
    }
}

// SAFETY: the object keeps pointing at its maker, and its record in the host keeps that maker mapped.
unsafe impl<O: Dyn<D> + ?Sized, D: 'static, const IS_COUNTED: bool> Value for Boxed<O, D, IS_COUNTED> {
    type Wire = Object;

    fn describe(catalog: &mut Catalog) -> String {
        let pointer = if IS_COUNTED { "Arc" } else { "Box" };
        format!("{pointer}<{}>", describe::<O, D>(catalog))
    }

    fn lower(self) -> Object {
        self.0.object
    }

    unsafe fn lift(mut object: Object, place: &Location<'_>) -> Self {
        object.receive(O::Interface::signatures(), place);
        Self::of(object)
    }
}

impl<O: ?Sized, D> Tied for Boxed<O, D, false> {
    fn tied(mut self, call: Tie) -> Self {
        self.0.tie(call);
        self
    }
}
