//! The sender's side of a trait object.

use std::mem::ManuallyDrop;
use std::panic::Location;
use std::sync::Arc;

use super::proxy::Hidden;
use crate::abi::{Method, Object};
use crate::interface::catalog::Catalog;
use crate::interface::holder::Holder;
use crate::interface::thread::this_thread;
use crate::panic::{note, refuse};
use crate::{Handle, Interface};

/// A `dyn Trait`, with any of `Send` and `Sync`, that can cross where the descriptions `D` apply.
///
/// # Safety
///
/// Only the macros may implement it.
#[allow(missing_docs)]
pub unsafe trait Dyn<D = ()>: 'static {
    type Interface: Interface + ?Sized;
    /// `Self` with another lifetime.
    type Within<'a>: ?Sized + 'a;

    const IS_SEND: bool;
    const IS_SYNC: bool;
    /// For an object that is a `Pointer<Self>`.
    const TABLE: &'static [Method];

    /// The same address, as that of a proxy.
    fn erase(handle: *mut Handle<Hidden<Self::Interface>>) -> *mut Self;
}

/// The type as a signature spells it. What a side may do with an object rests on both having the same auto traits.
pub(super) fn describe<O: Dyn<D> + ?Sized, D>(catalog: &mut Catalog) -> String {
    let send = if O::IS_SEND { " + Send" } else { "" };
    let sync = if O::IS_SYNC { " + Sync" } else { "" };
    format!("dyn {}{send}{sync}", catalog.interface::<O::Interface>())
}

/// One type for all pointers, so that an interface needs one table for them.
pub struct Pointer<O: ?Sized> {
    kind: ManuallyDrop<Kind<O>>,
    /// The only thread that may drop it. A sweep ends what an image has left from any thread.
    home: Option<u64>,
    /// Whether only that thread may call it. A receiver's `Arc` is its own, and so can lend `&mut` to another thread.
    is_called_at_home: bool,
}

pub(super) enum Kind<O: ?Sized> {
    Boxed(Box<O>),
    Counted(Arc<O>),
    Shared(*const O),
    Exclusive(*mut O),
}

impl<O: ?Sized> Kind<O> {
    /// # Safety
    ///
    /// Whoever gets the object calls it only as a pointer of this kind allows, and only while what it points to is there.
    #[track_caller]
    pub unsafe fn into_object<D>(self) -> Object
    where
        O: Dyn<D>,
    {
        let may_go_anywhere = match self {
            Self::Boxed(_) => O::IS_SEND,
            Self::Counted(_) => O::IS_SEND && O::IS_SYNC,
            Self::Shared(_) | Self::Exclusive(_) => true,
        };
        let pointer = Pointer {
            is_called_at_home: matches!(self, Self::Counted(_)) && !O::IS_SYNC,
            kind: ManuallyDrop::new(self),
            home: (!may_go_anywhere).then(this_thread),
        };
        // SAFETY: the table is for this holder, which any thread may drop. The caller's promise covers the calls.
        unsafe { Object::new::<O::Interface, _>(pointer, O::TABLE, Location::caller()) }
    }
}

impl<O: ?Sized> Pointer<O> {
    /// Another count of it, if it is an `Arc` that this thread may have.
    pub(super) fn counted(&self) -> Option<Arc<O>> {
        match &*self.kind {
            Kind::Counted(object) if self.is_home() => Some(object.clone()),
            _ => None,
        }
    }

    fn is_home(&self) -> bool {
        self.home.is_none_or(|home| home == this_thread())
    }
}

const IS_SHARED: &str = "the object is shared or lent, so this method cannot have it to itself";

impl<O: ?Sized + 'static> Holder for Pointer<O> {
    type Target = O;

    fn shared(&self) -> &O {
        if self.is_called_at_home && !self.is_home() {
            refuse(
                "the object is in an `Arc` and is not `Sync`, so it can be called only on the thread that has sent it",
            );
        }
        match &*self.kind {
            Kind::Boxed(object) => object,
            Kind::Counted(object) => object,
            // SAFETY: the promise of `into_object`.
            Kind::Shared(object) => unsafe { &**object },
            // SAFETY: as above.
            Kind::Exclusive(object) => unsafe { &**object },
        }
    }

    fn exclusive(&mut self) -> &mut O {
        match &mut *self.kind {
            Kind::Boxed(object) => object,
            Kind::Counted(object) => Arc::get_mut(object).unwrap_or_else(|| refuse(IS_SHARED)),
            Kind::Shared(_) => refuse(IS_SHARED),
            // SAFETY: the promise of `into_object`.
            Kind::Exclusive(object) => unsafe { &mut **object },
        }
    }

    fn into_box(self) -> Box<O> {
        // SAFETY: `self` is not dropped, so this is the only use of it.
        match unsafe { ManuallyDrop::take(&mut ManuallyDrop::new(self).kind) } {
            Kind::Boxed(object) => object,
            _ => refuse(IS_SHARED),
        }
    }
}

impl<O: ?Sized> Drop for Pointer<O> {
    fn drop(&mut self) {
        if self.is_home() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.kind) }
        } else {
            note!(
                WARN,
                "interface::object",
                "a `{}` is leaked: a connector has left it behind, and it is not `Send`",
                std::any::type_name::<O>()
            );
        }
    }
}
