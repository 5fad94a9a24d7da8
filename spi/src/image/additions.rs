//! The services that a host may or may not have.

use std::ffi::c_void;
use std::mem::offset_of;
use std::sync::atomic::{AtomicPtr, Ordering};

use abi_stable::std_types::RStr;

use crate::abi::{Additions, InstanceRef, Visit, WeakHold};

/// Null under a host of the first release.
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

/// # Safety
///
/// [`Additions`] has a `T` at `offset`.
unsafe fn field<T: Copy>(offset: usize) -> Option<T> {
    let table = std::ptr::NonNull::new(ADDITIONS.load(Ordering::Acquire))?;
    // SAFETY: every such table starts with its size, and nothing past that size is read.
    unsafe {
        (offset + size_of::<T>() <= table.cast::<usize>().read()).then(|| table.byte_add(offset).cast::<T>().read())
    }
}

/// The version of `unmoor-spi` in the host that loaded this connector.
///
/// It is `None` under a host that lacks the service `host-version`, outside a connector, and in
/// constructors that run before `init`.
pub fn host_version() -> Option<&'static str> {
    // SAFETY: that is the field's type.
    unsafe { field::<RStr<'static>>(offset_of!(Additions, spi_version)) }.map(|version| version.as_str())
}

/// `None` in a host, and under one that lacks the service.
#[inline]
pub(crate) fn fork_generation() -> Option<u32> {
    // SAFETY: that is the field's type.
    unsafe { field::<extern "C" fn() -> u32>(offset_of!(Additions, fork_generation)) }.map(|service| service())
}

/// Lets the release end this image's idle threads, and returns whether the host has that service.
pub(crate) fn allow_retiring_threads() -> bool {
    // SAFETY: that is the field's type, and the instance is the one that the host gave this image.
    unsafe {
        let service = field::<unsafe extern "C" fn(InstanceRef)>(offset_of!(Additions, retire_threads));
        service.zip(super::link::link()).map(|(allow, link)| allow(link.instance)).is_some()
    }
}

/// What makes weak holds on this side, unless its host lacks that service.
#[inline]
pub(crate) fn weak_holds() -> Option<impl Fn() -> WeakHold> {
    type Service = unsafe extern "C" fn(InstanceRef) -> WeakHold;
    let (service, instance) = match super::link::link() {
        // SAFETY: that is the field's type.
        Some(link) => (unsafe { field::<Service>(offset_of!(Additions, weak_hold)) }?, link.instance),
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
    WeakHold { side: std::ptr::null(), pass, release }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_read_only_if_the_hosts_table_is_long_enough() {
        extern "C" fn retire_threads(_: InstanceRef) {}
        assert_eq!(host_version(), None);
        for (size, expected) in [(size_of::<usize>(), None), (size_of::<Additions>(), Some("9")), (1000, Some("9"))] {
            let additions = Additions { size, spi_version: "9".into(), retire_threads, weak_hold: hold_on_program };
            Offered(Box::leak(Box::new(additions))).accept();
            assert_eq!(host_version(), expected, "{size}");
        }
    }
}
