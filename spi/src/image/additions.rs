//! The services that a host may or may not have.

#[cfg(unix)]
use std::ffi::c_int;
use std::ffi::c_void;
use std::mem::offset_of;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::abi::{Additions, InstanceRef, Object, Visit, WeakHold};

/// Null under a host that has no second table.
static ADDITIONS: AtomicPtr<Additions> = AtomicPtr::new(std::ptr::null_mut());

/// A host's table, which never changes or goes. Only a host's call makes one of these.
#[repr(transparent)]
pub struct Offered(*const Additions);

impl Offered {
    /// Keeps the table for this image.
    pub fn accept(self) {
        ADDITIONS.store(self.0.cast_mut(), Ordering::Release);
    }
}

/// A field of the host's table, if that is long enough to have it.
macro_rules! service {
    ($name:ident) => {
        // SAFETY: that is the field's offset, and the closure gives its type.
        unsafe { field(offset_of!(Additions, $name), |table| table.$name) }
    };
}

/// # Safety
///
/// [`Additions`] has a `T` at `offset`.
#[inline]
unsafe fn field<T: Copy>(offset: usize, _typed: fn(&Additions) -> T) -> Option<T> {
    let table = NonNull::new(ADDITIONS.load(Ordering::Acquire))?;
    // SAFETY: every such table starts with its size, and nothing past that size is read.
    unsafe {
        (offset + size_of::<T>() <= table.cast::<usize>().read()).then(|| table.byte_add(offset).cast::<T>().read())
    }
}

/// What the host gave this image to name itself by.
#[inline]
fn instance() -> Option<InstanceRef> {
    super::link::link().map(|link| link.instance)
}

/// The version of `unmoor-spi` in the host that loaded this connector.
///
/// It is `None` under a host that lacks the service `host-version`, and outside a connector.
pub fn host_version() -> Option<&'static str> {
    service!(spi_version).map(|version| version.as_str())
}

/// Leaves `state` for the version of this connector that replaces it in an upgrade. Call it in a release hook.
///
/// The bytes are copied, and a later call replaces them. They are dropped if the loader has no successor.
pub fn hand_over(state: &[u8]) {
    if let (Some(hand_over), Some(instance)) = (service!(hand_over), instance()) {
        // SAFETY: the instance is this image's own.
        unsafe { hand_over(instance, state.into()) };
    }
}

/// What the loader that this one replaces has given to [`hand_over`].
///
/// An idle loader is released before its successor starts, so its state is here in `init`. A busy one's
/// arrives when its last job has ended, at the version that is the newest by then.
pub fn handed_over() -> Option<Vec<u8>> {
    let handed_over = service!(handed_over)?;
    let instance = instance()?;
    // SAFETY: the instance is this image's own.
    unsafe { handed_over(instance) }.into_option().map(Vec::from)
}

pub(crate) fn sibling_symbol(connector: &str, name: &str) -> Option<NonNull<c_void>> {
    let sibling_symbol = service!(sibling_symbol)?;
    let instance = instance()?;
    // SAFETY: the instance is this image's own.
    unsafe { sibling_symbol(instance, connector.into(), name.into()) }
}

/// Says that this side is sending a descriptor away, and returns whether its host knows what to do about that.
#[cfg(unix)]
pub(crate) fn give_descriptor(descriptor: c_int) -> bool {
    tell_ledger(service!(give_descriptor), descriptor)
}

/// As [`give_descriptor`], for one that has arrived.
#[cfg(unix)]
pub(crate) fn take_descriptor(descriptor: c_int) -> bool {
    tell_ledger(service!(take_descriptor), descriptor)
}

#[cfg(unix)]
fn tell_ledger(service: Option<unsafe extern "C" fn(*const c_void, c_int)>, descriptor: c_int) -> bool {
    let Some(link) = super::link::link() else {
        // A host has no ledger.
        return true;
    };
    // SAFETY: the heap is this image's own.
    service.map(|tell| unsafe { tell(link.heap, descriptor) }).is_some()
}

/// `None` in a host, and under one that lacks the service.
#[inline]
pub(crate) fn fork_generation() -> Option<u32> {
    service!(fork_generation).map(|generation| generation())
}

pub(crate) fn is_thread_ending() -> bool {
    service!(is_thread_ending).is_some_and(|is_thread_ending| is_thread_ending())
}

/// Has the release run the hook with this index, before those that were scheduled earlier.
pub(crate) fn schedule_hook(index: usize) {
    if let (Some(schedule_hook), Some(instance)) = (service!(schedule_hook), instance()) {
        // SAFETY: the instance is this image's own.
        unsafe { schedule_hook(instance, index) };
    }
}

pub(super) fn set_flush(flush: extern "C" fn()) {
    if let (Some(set_flush), Some(instance)) = (service!(set_flush), instance()) {
        // SAFETY: the instance is this image's own.
        unsafe { set_flush(instance, flush) };
    }
}

/// Lets the release end this image's idle threads, and returns whether the host has that service.
pub(crate) fn allow_retiring_threads() -> bool {
    let (Some(allow), Some(instance)) = (service!(retire_threads), instance()) else {
        return false;
    };
    // SAFETY: the instance is this image's own.
    unsafe { allow(instance) };
    true
}

/// Keeps a call of this image's on the host's books, as a root.
pub(crate) struct PendingCall(u64);

impl PendingCall {
    /// `None` in a host, whose calls are its own affair.
    pub fn begin(object: &Object, method: &str) -> Option<Self> {
        let begin_call = service!(begin_call)?;
        let instance = instance()?;
        // SAFETY: the instance is this image's own, and the object owns its header.
        Some(Self(unsafe { begin_call(instance, object.header, method.into()) }))
    }
}

impl Drop for PendingCall {
    fn drop(&mut self) {
        if let (Some(end_call), Some(instance)) = (service!(end_call), instance()) {
            // SAFETY: the instance is this image's own.
            unsafe { end_call(instance, self.0) };
        }
    }
}

/// What makes weak holds on this side, unless its host lacks that service.
#[inline]
pub(crate) fn weak_holds() -> Option<impl Fn() -> WeakHold> {
    type Service = unsafe extern "C" fn(InstanceRef) -> WeakHold;
    let (service, instance) = match instance() {
        Some(instance) => (service!(weak_hold)?, instance),
        None => (hold_on_program as Service, InstanceRef(std::ptr::null())),
    };
    // SAFETY: the instance is this side's own.
    Some(move || unsafe { service(instance) })
}

/// A host is never unmapped.
extern "C" fn hold_on_program(_: InstanceRef) -> WeakHold {
    unsafe extern "C" fn pass(_: *const c_void, visit: Visit, argument: *const c_void) {
        // SAFETY: the caller passes an argument that suits its function.
        unsafe { visit(argument) }
    }
    extern "C" fn release(_: *const c_void) {}
    WeakHold {
        side: std::ptr::null(),
        pass,
        release,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_read_only_if_the_hosts_table_is_long_enough() {
        /// As far as every host has had it.
        #[repr(C)]
        struct Short(usize, abi_stable::std_types::RStr<'static>);

        assert_eq!(host_version(), None);
        for (size, expected) in [(size_of::<usize>(), None), (size_of::<Short>(), Some("9"))] {
            Offered(Box::into_raw(Box::new(Short(size, "9".into()))).cast()).accept();
            assert_eq!((host_version(), fork_generation()), (expected, None), "{size}");
        }
    }
}
