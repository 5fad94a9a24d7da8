//! The typed reference to an interface object.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::panic::Location;

use super::catalog::Catalog;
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
pub struct Handle<I: ?Sized>(Typed<I>);

/// An [`Object`] whose methods are known to be `I`'s.
pub struct Typed<I: ?Sized>(pub(crate) Object, PhantomData<fn(&I)>);

/// For the methods that a handle has by value.
pub fn typed<I: ?Sized>(handle: &Handle<I>) -> &Typed<I> {
    &handle.0
}

// These take no `self`, so that they hide no method of a user's trait.
impl<I: Interface + ?Sized> Handle<I> {
    /// Puts `value` behind a handle that can cross to the other side, as a result or a callback.
    #[track_caller]
    pub fn new<T: Send + Sync + 'static>(value: T) -> Self
    where
        I: ImplementedBy<T>,
    {
        Self::from_object(Object::new::<I, T>(value, Location::caller()))
    }

    /// The loader whose code made the object. A registry in a parent keys its entries by this.
    pub fn owner(this: &Self) -> LoaderId {
        this.0.0.owner()
    }

    /// Whether its image was closing when it was handed over, so that every call fails.
    pub fn is_revoked(this: &Self) -> bool {
        this.0.0.header().is_revoked.load(std::sync::atomic::Ordering::Relaxed)
    }

    #[doc(hidden)]
    pub fn into_object(this: Self) -> Object {
        this.0.0
    }

    fn from_object(object: Object) -> Self {
        Self(Typed(object, PhantomData))
    }
}

impl<I: Shareable + ?Sized> Clone for Handle<I> {
    #[track_caller]
    fn clone(&self) -> Self {
        Self::from_object(self.0.0.duplicate(Location::caller()))
    }
}

impl<I: Interface + ?Sized> Deref for Handle<I> {
    type Target = I::Calls;

    fn deref(&self) -> &I::Calls {
        // SAFETY: `Calls` is a transparent wrapper of this type.
        unsafe { &*std::ptr::from_ref(&self.0).cast() }
    }
}

impl<I: Interface + ?Sized> DerefMut for Handle<I> {
    fn deref_mut(&mut self) -> &mut I::Calls {
        // SAFETY: as in `deref`.
        unsafe { &mut *std::ptr::from_mut(&mut self.0).cast() }
    }
}

impl<I: Interface + ?Sized> fmt::Debug for Handle<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Handle<dyn {}> of loader {}", I::NAME, Self::owner(self))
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
