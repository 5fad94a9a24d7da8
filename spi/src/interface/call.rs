//! The two halves of a call.

use std::any::TypeId;
use std::ffi::c_void;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::panic::Location;
use std::sync::atomic::Ordering;

use abi_stable::std_types::{RErr, ROk, RResult, RString};

use super::handle::Typed;
use super::param::Param;
use super::supertraits::find;
use super::traits::View;
use super::{CallError, Interface, Value};
use crate::abi::{HandleHeader, Method};
use crate::panic::{contain, refuse};

type Returned<R> = RResult<<R as Value>::Wire, RString>;

impl<V: View + ?Sized> Typed<V> {
    /// Calls method number `index` of `I`, which is the handle's interface or a supertrait of that.
    ///
    /// # Safety
    ///
    /// `P` and `R` are that method's in `I`, and if it does not take `&self` the caller has the
    /// handle exclusively. If it takes `self`, this is the handle's last call.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn call<I: Interface + ?Sized, P: Param, R: Value>(
        &self,
        index: usize,
        method: &'static str,
        arguments: P::Sent<'_>,
    ) -> Result<R, CallError> {
        let object = &self.object;
        let place = Location::caller();
        let Some(entry) = self.method::<I>(index) else {
            return Err(unavailable(I::NAME, method, object.header()));
        };
        contain(|| {
            let mut arguments = ManuallyDrop::new(P::send(arguments));
            let mut returned = MaybeUninit::<Returned<R>>::uninit();
            // SAFETY: the method exists, its signature was compared with `I`'s at lookup, and it
            // always writes its result. The handle's hold keeps the callee mapped while that is copied.
            unsafe {
                (*entry)(object.data, (&raw mut arguments).cast(), returned.as_mut_ptr().cast());
                match returned.assume_init() {
                    ROk(wire) => Ok(R::lift(wire, place)),
                    RErr(message) => Err(message.into()),
                }
            }
        })
        .flatten()
        .map_err(|message| CallError::of_panic(I::NAME, method, message))
    }

    /// Whether its maker was built before method number `index` of `I` was added.
    pub fn lacks<I: Interface + ?Sized>(&self, index: usize) -> bool {
        self.method::<I>(index).is_none() && !self.object.header().is_revoked.load(Ordering::Relaxed)
    }

    /// Handles are revoked only while no code that could reach them runs, so the answer cannot go stale during a call.
    #[inline(always)]
    fn method<I: Interface + ?Sized>(&self, index: usize) -> Option<*const Method> {
        let table = self.object.table();
        // SAFETY: the handle holds the object, whose table is that of the declared interface. Its own methods were
        // compared when it was received.
        unsafe {
            if TypeId::of::<I>() == TypeId::of::<V::Declared>() {
                (index < table.count).then(|| table.methods.add(index))
            } else {
                find::<V::Declared>(table, TypeId::of::<I>())?.agreed::<I>(index)
            }
        }
    }
}

#[cold]
fn unavailable(interface: &'static str, method: &'static str, header: &HandleHeader) -> CallError {
    if header.is_revoked.load(Ordering::Relaxed) {
        CallError::Revoked { interface, method }
    } else {
        CallError::Missing { interface, method }
    }
}

/// The callee's half: runs `body` on the arguments, and writes its result or its panic.
///
/// # Safety
///
/// Both pointers come from [`Typed::call`] for the same `P` and `R`. `body` uses what it is given
/// only through [`Param::view`], and drops that in place, before it returns or with the task that it returns.
#[inline(always)]
#[track_caller]
pub unsafe fn serve<P: Param, R: Value>(
    arguments: *mut c_void,
    returned: *mut c_void,
    body: impl FnOnce(P::Held) -> R,
) {
    let place = Location::caller();
    let returned = returned.cast::<Returned<R>>();
    // Each outcome is written by itself: joined first, a result takes a detour that doubles a short call's time.
    let served = contain(|| {
        // SAFETY: the caller gave the arguments up, and made room for exactly this result. What they borrow lives as
        // long as `body` may keep them.
        let receive = || unsafe { P::receive(arguments.cast::<P::Wire>().read(), place) };
        // SAFETY: as above.
        unsafe { returned.write(ROk(run(receive, body).lower())) }
    });
    if let Err(message) = served {
        // SAFETY: as above. The panic came before the write.
        unsafe { returned.write(RErr(message.into())) }
    }
}

/// In a table, stands for a method that a trait object lacks. Its callers have a trait object too, so none can get here.
///
/// # Safety
///
/// As for [`serve`].
pub unsafe extern "C" fn serve_nothing<P: Param, R: Value>(
    _: *mut c_void,
    arguments: *mut c_void,
    returned: *mut c_void,
) {
    // SAFETY: the caller's promise.
    unsafe {
        serve::<P, R>(arguments, returned, |_| {
            refuse("a trait object does not have this method")
        })
    }
}

/// In a host, the objects among the arguments are loans until the call has ended.
#[inline(always)]
fn run<Held, R: Value>(receive: impl FnOnce() -> Held, body: impl FnOnce(Held) -> R) -> R {
    #[cfg(feature = "host")]
    if std::mem::needs_drop::<Held>() && crate::image::link::link().is_none() {
        let (held, objects) = crate::host::Arguments::collect(receive);
        let result = body(held);
        return match objects {
            Some(objects) => result.ending_with(Box::new(objects)),
            None => result,
        };
    }
    body(receive())
}
