//! `&mut T`. A slice of numbers is lent in place. Of any other value the callee gets a copy, which it sends back.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::panic::Location;
use std::sync::Arc;

use abi_stable::std_types::{ROption, RSliceMut, RString, Tuple2};

use super::Param;
use crate::Value;
use crate::abi::WriteBack;
use crate::interface::catalog::Catalog;
use crate::interface::unread::Unread;
use crate::interface::value::Plain;
use crate::panic::contain;

/// `&mut T`.
pub struct Mutable<T: ?Sized>(PhantomData<T>);

// SAFETY: the slice is used only while it is borrowed.
unsafe impl<T: Plain> Param for Mutable<[T]> {
    type Sent<'a> = &'a mut [T];
    type Wire = RSliceMut<'static, T>;
    type Held = &'static mut [T];
    type Codec = Self;

    fn name(catalog: &mut Catalog) -> String {
        format!("&mut [{}]", T::describe(catalog))
    }

    fn send(items: &mut [T]) -> Self::Wire {
        // SAFETY: only `receive` uses it, while the caller's exclusive borrow lasts.
        unsafe { RSliceMut::from_raw_parts_mut(items.as_mut_ptr(), items.len()) }
    }

    unsafe fn receive(wire: Self::Wire, _: &Location<'_>) -> Self::Held {
        wire.into_mut_slice()
    }

    fn view(held: &mut Self::Held) -> &mut [T] {
        held
    }
}

/// The callee's copy. It goes back when it is dropped, so also from a call that panics or is cancelled.
pub struct Returning<T: Value>(ManuallyDrop<T>, WriteBack);

// SAFETY: it stands for a `&mut T`.
unsafe impl<T: Value + Send> Send for Returning<T> {}

impl<T: Value> Drop for Returning<T> {
    fn drop(&mut self) {
        // SAFETY: the value is not used again. The caller's borrow still lasts, and `store` takes the wire over.
        let stored = contain(|| unsafe {
            let mut wire = ManuallyDrop::new(ManuallyDrop::take(&mut self.0).lower());
            (self.1.store)(self.1.target, (&raw mut wire).cast())
                .into_option()
                .map(String::from)
        });
        if let (Ok(Some(message)) | Err(message), false) = (stored, std::thread::panicking()) {
            std::panic::resume_unwind(Box::new(message));
        }
    }
}

// SAFETY: only the caller's own code writes to its value, while that is borrowed.
unsafe impl<T: Value + Clone> Param for Mutable<T> {
    type Sent<'a> = &'a mut T;
    type Wire = Tuple2<T::Wire, WriteBack>;
    type Held = Returning<T>;
    type Codec = Self;

    fn name(catalog: &mut Catalog) -> String {
        format!("&mut {}", T::describe(catalog))
    }

    fn send(value: &mut T) -> Self::Wire {
        let (wire, unread) = Unread::sending(|| value.clone().lower());
        let target = std::ptr::from_mut(value);
        let back = match unread {
            None => WriteBack {
                target: target.cast(),
                store: store::<T>,
            },
            Some(unread) => WriteBack {
                target: Box::into_raw(Box::new((target, unread))).cast(),
                store: store_growing::<T>,
            },
        };
        Tuple2(wire, back)
    }

    unsafe fn receive(Tuple2(wire, back): Self::Wire, place: &Location<'_>) -> Returning<T> {
        // SAFETY: the sender is mapped, since it is in the middle of this call.
        Returning(ManuallyDrop::new(unsafe { T::lift(wire, place) }), back)
    }

    fn view(held: &mut Returning<T>) -> &mut T {
        &mut held.0
    }
}

/// # Safety
///
/// `target` is the caller's `&mut T`, and the callee gives up a wire form of its type.
unsafe extern "C" fn store<T: Value>(target: *mut c_void, wire: *mut c_void) -> ROption<RString> {
    // SAFETY: the caller's promise.
    let store = || unsafe { *target.cast::<T>() = T::lift(wire.cast::<T::Wire>().read(), Location::caller()) };
    contain(store).err().map(RString::from).into()
}

/// Keeps the fields and variants that the callee does not know.
///
/// # Safety
///
/// As for [`store`], but `target` is the box that `send` made.
unsafe extern "C" fn store_growing<T: Value + Clone>(target: *mut c_void, wire: *mut c_void) -> ROption<RString> {
    // SAFETY: the caller's promise.
    unsafe {
        let (target, unread) = *Box::from_raw(target.cast::<(*mut T, Arc<Unread>)>());
        if unread.is_empty() {
            return store::<T>(target.cast(), wire);
        }
        let lift = || T::lift_over(wire.cast::<T::Wire>().read(), (*target).clone(), Location::caller());
        contain(|| *target = unread.returning(lift))
            .err()
            .map(RString::from)
            .into()
    }
}
