//! The typed reference to an interface object.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::panic::{Location, RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use super::catalog::Catalog;
use super::described::as_itself;
use super::holder::Own;
use super::kept::Kept;
use super::traits::View;
use super::value::Record;
use super::{ImplementedBy, Interface, Shareable, Value};
use crate::LoaderId;
use crate::abi::Object;

/// A reference to an object behind an [`interface`](crate::interface), wherever that object lives.
///
/// It has the trait's methods, each returning `Result<_, CallError>`. It keeps the object's code
/// mapped: held by the host it is a *lease*, which hooks wait for; held by another loader it is a
/// *loan*, which pins the image if it outlasts the hooks.
///
/// ```
/// use unmoor_spi::Handle;
///
/// #[unmoor_spi::interface]
/// trait Counter {
///     fn add(&mut self, amount: u32) -> u32;
/// }
///
/// impl Counter for u32 {
///     fn add(&mut self, amount: u32) -> u32 {
///         *self += amount;
///         *self
///     }
/// }
///
/// let mut counter = Handle::<dyn Counter>::new(40);
/// assert_eq!(counter.add(2), Ok(42));
/// ```
// A bound here, or a field of type `I::Calls`, would keep the compiler from proving a future that holds one `Send`.
#[repr(transparent)]
pub struct Handle<I: ?Sized>(Typed<I>);

/// An [`Object`] whose methods are known to be `I`'s. Fields drop in order, and the object may borrow from its call.
#[repr(C)]
pub struct Typed<I: ?Sized> {
    pub(crate) object: Object,
    kept: Kept,
    call: Option<Tie>,
    /// Whether it was made for a `Box` or an `Arc` of a trait object.
    pub(super) is_boxed: bool,
    view: PhantomData<fn(&I)>,
}

/// A count of the call that an object borrows from.
pub type Tie = Arc<dyn Send + Sync>;

/// A value that is one object, which can keep the call that it came from.
pub trait Tied {
    #[allow(missing_docs)]
    fn tied(self, call: Tie) -> Self;
}

impl<T: Record<Parts: Tied>> Tied for T {
    fn tied(self, call: Tie) -> Self {
        Self::from_parts(self.into_parts().tied(call))
    }
}

impl<I: ?Sized> UnwindSafe for Typed<I> {}
impl<I: ?Sized> RefUnwindSafe for Typed<I> {}

impl<I: ?Sized> Typed<I> {
    pub(super) fn new(object: Object) -> Self {
        Self {
            object,
            kept: Kept::default(),
            call: None,
            is_boxed: false,
            view: PhantomData,
        }
    }

    /// # Safety
    ///
    /// The object has the methods of the view `V`.
    pub(super) unsafe fn into_handle<V: ?Sized>(self) -> Handle<V> {
        Handle(Typed {
            object: self.object,
            kept: self.kept,
            call: self.call,
            is_boxed: self.is_boxed,
            view: PhantomData,
        })
    }

    pub(super) fn tie(&mut self, call: Tie) {
        debug_assert!(!self.is_tied(), "an object that is tied is wrapped, not tied again");
        self.call = Some(call);
    }

    /// Whether the object borrows from a call.
    pub fn is_tied(&self) -> bool {
        self.call.is_some()
    }

    /// What the references point to that its methods have returned.
    pub fn kept(&self) -> &Kept {
        &self.kept
    }

    /// None of those references is left, since `self` is exclusive.
    #[inline]
    pub fn forget_kept(&mut self) {
        self.kept = Kept::default();
    }
}

/// For generated code.
#[inline(always)]
pub fn typed<I: ?Sized>(handle: &Handle<I>) -> &Typed<I> {
    &handle.0
}

/// For generated code.
#[inline(always)]
pub fn typed_mut<I: ?Sized>(handle: &mut Handle<I>) -> &mut Typed<I> {
    &mut handle.0
}

// These take no `self`, so that they hide no method of a user's trait.
impl<I: Interface + ?Sized> Handle<I> {
    /// Puts `value` behind a handle that can cross to the other side, as a result or a callback.
    ///
    /// It has to be `Sync` too, if any method takes `&self`.
    #[track_caller]
    pub fn new<T: Send + 'static>(value: T) -> Self
    where
        I: ImplementedBy<T>,
    {
        // SAFETY: that is the table for a `T`, which is `Send`.
        Self::from_object(unsafe { Object::new::<I, _>(Own(value), I::TABLE, Location::caller()) })
    }
}

impl<I: View + ?Sized> Handle<I> {
    /// The loader whose code made the object. A registry in a parent keys its entries by this.
    pub fn owner(this: &Self) -> LoaderId {
        this.0.object.owner()
    }

    /// Whether its image was closing when it was handed over, so that every call fails.
    pub fn is_revoked(this: &Self) -> bool {
        this.0
            .object
            .header()
            .is_revoked
            .load(std::sync::atomic::Ordering::Relaxed)
    }

    #[doc(hidden)]
    pub fn into_object(this: Self) -> Object {
        this.0.object
    }

    pub(crate) fn from_object(object: Object) -> Self {
        Self(Typed::new(object))
    }
}

impl<I: Shareable + ?Sized> Clone for Handle<I> {
    #[track_caller]
    fn clone(&self) -> Self {
        Self::from_object(self.0.object.duplicate(Location::caller()))
    }
}

impl<I: View + ?Sized> Deref for Handle<I> {
    type Target = I::Calls;

    fn deref(&self) -> &I::Calls {
        // SAFETY: `Calls` is a transparent wrapper of this type, or empty.
        unsafe { &*std::ptr::from_ref(&self.0).cast() }
    }
}

impl<I: View + ?Sized> DerefMut for Handle<I> {
    fn deref_mut(&mut self) -> &mut I::Calls {
        // SAFETY: as in `deref`.
        unsafe { &mut *std::ptr::from_mut(&mut self.0).cast() }
    }
}

impl<I: View + ?Sized> fmt::Debug for Handle<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Handle<dyn {}> of loader {}", I::Declared::NAME, Self::owner(self))
    }
}

// SAFETY: the object keeps pointing at its maker, and its record in the host keeps that maker mapped.
unsafe impl<I: Interface + ?Sized> Value for Handle<I> {
    type Wire = Object;

    fn describe(catalog: &mut Catalog) -> String {
        format!("Handle<dyn {}>", catalog.interface::<I>())
    }

    fn lower(self) -> Object {
        Self::into_object(self)
    }

    unsafe fn lift(mut object: Object, place: &Location<'_>) -> Self {
        object.receive(I::signatures(), place);
        Self::from_object(object)
    }
}

as_itself!([I: Interface + ?Sized] Handle<I>);

#[cfg(all(test, feature = "host"))]
mod tests {
    use super::*;
    use crate::CallError;

    macro_rules! version {
        ($module:ident, $count:ty) => {
            mod $module {
                #[derive(crate::Value)]
                pub struct Stats(pub $count);

                #[crate::interface]
                pub trait Cache {
                    fn size(&self) -> u8;
                    fn stats(&self) -> Stats;
                }

                impl Cache for () {
                    fn size(&self) -> u8 {
                        7
                    }

                    fn stats(&self) -> Stats {
                        Stats(1)
                    }
                }
            }
        };
    }

    version!(narrow, u8);
    version!(wide, u64);

    #[test]
    fn an_object_from_a_side_that_was_never_compared_offers_only_the_methods_that_agree() {
        let object = Handle::<dyn wide::Cache>::new(()).lower();
        // SAFETY: that this is sound, though the descriptions differ, is what is being tested.
        let cache = unsafe { Handle::<dyn narrow::Cache>::lift(object, Location::caller()) };
        assert_eq!(
            (cache.size(), cache.stats().err()),
            (
                Ok(7),
                Some(CallError::Missing {
                    interface: "Cache",
                    method: "stats"
                })
            )
        );
    }
}
