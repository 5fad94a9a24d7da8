//! The life of an untyped [`Object`], from the side that holds it.

use std::any::TypeId;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::panic::Location;
use std::sync::atomic::Ordering;

use super::Interface;
use super::holder::Holder;
#[cfg(not(feature = "host"))]
use super::unhosted::HANDLES;
use crate::LoaderId;
use crate::abi::{HandleHeader, HandleTable, InstanceRef, Method, NewObject, Object, Table};
#[cfg(feature = "host")]
use crate::host::HANDLES;
use crate::image::link::link;
use crate::panic::note;
use crate::runtime::drop_within;

/// What an object's `data` points to.
#[repr(C)]
struct Stored<H> {
    /// That of `H`. It comes first, so that it can be read without knowing that.
    kind: TypeId,
    /// By a method that takes `self`.
    is_taken: bool,
    holder: ManuallyDrop<H>,
}

impl<H> Drop for Stored<H> {
    fn drop(&mut self) {
        if !self.is_taken {
            // SAFETY: it is still there, and is not used again.
            unsafe { ManuallyDrop::drop(&mut self.holder) }
        }
    }
}

/// The receiver of one call. What it lends cannot outlive it, so a method cannot keep `self`.
pub struct This<H>(*mut Stored<H>);

#[allow(missing_docs)]
impl<H: Holder> This<H> {
    /// # Safety
    ///
    /// `data` is that of an object of an `H`, which outlives the result. Only the method that suits the
    /// call's receiver is used.
    #[inline(always)]
    pub unsafe fn new(data: *mut c_void) -> Self {
        Self(data.cast())
    }

    #[inline(always)]
    pub fn shared(&mut self) -> &H::Target {
        // SAFETY: `new`'s promise.
        unsafe { (*self.0).holder.shared() }
    }

    #[inline(always)]
    pub fn exclusive(&mut self) -> &mut H::Target {
        // SAFETY: `new`'s promise, and the caller has the only handle, exclusively.
        unsafe { (*self.0).holder.exclusive() }
    }

    pub(super) fn holder(&mut self) -> &H {
        // SAFETY: `new`'s promise.
        unsafe { &(*self.0).holder }
    }

    pub fn boxed(self) -> Box<H::Target> {
        // SAFETY: as in `exclusive`, and this is the handle's last call.
        unsafe {
            (*self.0).is_taken = true;
            ManuallyDrop::take(&mut (*self.0).holder).into_box()
        }
    }
}

/// Who counts references, and who this side is to them.
fn side() -> (&'static HandleTable, InstanceRef) {
    match link() {
        Some(link) => (&link.services.handles, link.instance),
        None => (&HANDLES, InstanceRef(std::ptr::null())),
    }
}

// SAFETY: its record is thread-safe, and any thread may drop its holder. The type that it is behind limits the calls.
unsafe impl Send for Object {}
// SAFETY: as for `Send`.
unsafe impl Sync for Object {}

impl Object {
    /// # Safety
    ///
    /// `table` is `I`'s for an `H`, which any thread may drop.
    pub(super) unsafe fn new<I: Interface + ?Sized, H: Holder>(
        holder: H,
        table: &'static [Method],
        made: &Location<'_>,
    ) -> Self {
        unsafe extern "C" fn drop_holder<H: Holder>(data: *mut c_void) {
            // SAFETY: called once, with the box made below, when the last handle has ended.
            let stored = unsafe { Box::from_raw(data.cast::<Stored<H>>()) };
            if let Err(message) = drop_within(stored) {
                note!(
                    WARN,
                    "interface::object",
                    "dropping a `{}` panicked: {message}",
                    std::any::type_name::<H::Target>()
                );
            }
        }

        let stored = Box::new(Stored {
            kind: TypeId::of::<H>(),
            is_taken: false,
            holder: ManuallyDrop::new(holder),
        });
        let data = Box::into_raw(stored).cast();
        let (handles, instance) = side();
        let new = NewObject {
            data,
            drop: drop_holder::<H>,
            methods: table.len(),
            interface: I::NAME.into(),
            made: made.into(),
        };
        Self {
            data,
            table: table.as_ptr(),
            signatures: I::signatures().as_ptr(),
            // SAFETY: `instance` is this side's own, and `drop_holder::<H>` matches `data`.
            header: unsafe { (handles.adopt)(instance, new) },
        }
    }

    /// Its holder, if this very side made it for `I` with an `H`.
    ///
    /// # Safety
    ///
    /// As for [`This::new`], but for the type.
    pub(super) unsafe fn as_own<I: Interface + ?Sized, H: Holder>(&self) -> Option<This<H>> {
        let is_own = self.is_made_here(I::signatures(), TypeId::of::<H>());
        // SAFETY: that is its holder, and the caller's promise.
        is_own.then(|| unsafe { This::new(self.data) })
    }

    /// Whether this very side made it, for the interface with these signatures, and its data is of this kind.
    pub(super) fn is_made_here(&self, signatures: &'static [u64], kind: TypeId) -> bool {
        // A maker that is gone may have had its signatures at the same address.
        let is_own = self.signatures == signatures.as_ptr() && !self.header().is_revoked.load(Ordering::Relaxed);
        // SAFETY: every object of this side's starts with its kind.
        is_own && unsafe { self.data.cast::<TypeId>().read() } == kind
    }

    /// The methods that may be called now.
    #[inline(always)]
    pub(super) fn table(&self) -> Table {
        Table {
            data: self.data,
            methods: self.table,
            signatures: self.signatures,
            count: self.header().methods.load(Ordering::Relaxed),
        }
    }

    pub(super) fn duplicate(&self, place: &Location<'_>) -> Self {
        Self {
            // SAFETY: `self` owns its header.
            header: unsafe { (side().0.duplicate)(self.header, place.into()) },
            ..*self
        }
    }

    /// Takes over an object that has just crossed to this side, which knows methods with these signatures.
    ///
    /// A lookup compares two sides, but an object can come from a third that neither has met.
    pub(super) fn receive(&mut self, known: &[u64], place: &Location<'_>) {
        let (handles, instance) = side();
        let offered = self.header().methods.load(Ordering::Relaxed);
        // SAFETY: `self` owns its header, and has `offered` signatures. `instance` is this side's own.
        unsafe {
            let agreed = (0..offered)
                .zip(known)
                .take_while(|&(index, &ours)| *self.signatures.add(index) == ours)
                .count();
            (handles.receive)(instance, self.header, agreed, place.into());
        }
    }

    #[inline]
    pub(super) fn header(&self) -> &HandleHeader {
        // SAFETY: `self` owns its header.
        unsafe { &*self.header }
    }

    pub(super) fn owner(&self) -> LoaderId {
        // SAFETY: `self` owns its header.
        LoaderId(unsafe { (side().0.owner)(self.header) })
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        // SAFETY: `self` owns its header, and never uses it again.
        unsafe { (side().0.release)(self.header) }
    }
}
