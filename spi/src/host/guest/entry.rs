//! How the host's program becomes a guest, and never reaches its `main`.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::service::Service;
use crate::abi::InstanceRef;
use crate::host::base::isolation::{CANNOT_START, IS_GUEST};
use crate::host::instance::outside;
use crate::host::isolation::protocol::Guest;
use crate::host::isolation::{become_guest, program};
use crate::host::sys::name_crashes;
use crate::interface::bridge::{Kind, OtherSide, connect};
use crate::interface::error::REVOKED;
use crate::{Handle, Interface};

/// Makes [`enter`] a constructor of the program that has this call.
///
/// A static in `.init_array` would be in every connector that is built beside a host, and would link the whole loader
/// into it. This entry exists only where the call is inlined, which is in the crate that makes a host.
#[inline(always)]
pub fn register() {
    // SAFETY: it has no instruction, and the linker may call `enter` any number of times.
    unsafe {
        std::arch::asm!(
            ".pushsection .init_array, \"aw\", %init_array",
            ".balign {alignment}",
            ".dc.a {enter}",
            ".popsection",
            alignment = const align_of::<usize>(),
            enter = sym enter,
            options(nomem, nostack, preserves_flags),
        );
    }
    program::note_own_file();
}

/// The host, as the bridge needs it. To this process's loader, that is this process itself.
struct RealHost;

impl OtherSide for RealHost {
    fn maker(&self) -> InstanceRef {
        InstanceRef(std::ptr::null())
    }

    fn holder(&self) -> InstanceRef {
        InstanceRef(std::ptr::null())
    }

    fn max_threads(&self) -> usize {
        usize::MAX
    }

    fn log_level(&self) -> u8 {
        0
    }

    fn set_log_level(&self, level: u8) {
        outside::MAX_LEVEL.store(level, Ordering::Relaxed);
    }

    /// This process ends with it.
    fn time_to_die(&self) -> Duration {
        Duration::ZERO
    }

    fn has_closed(&self) -> String {
        REVOKED.to_owned()
    }

    fn end_for(&self, misdeed: &str) -> String {
        fail(&io::Error::other(format!("its host is broken: {misdeed}")))
    }
}

extern "C" fn enter() {
    // SAFETY: only a process that a host has started has the mark, and it is still running its constructors.
    if unsafe { program::take_mark() } {
        fail(&work());
    }
}

/// Returns only an error.
fn work() -> io::Error {
    // SAFETY: `enter` has found that the host has just started this process.
    let control = match unsafe { become_guest() } {
        Ok(control) => control,
        Err(error) => return error,
    };
    IS_GUEST.store(true, Ordering::Relaxed);
    // The host can tell only that some connector of the process has crashed.
    name_crashes();
    let peer = connect(control, RealHost);
    let is_pinned = Arc::new(AtomicBool::new(false));
    let service = Handle::<dyn Guest>::new(Service::new(peer.clone(), is_pinned.clone()));
    // SAFETY: it is a handle of that interface, and this program's own.
    let exported = unsafe { peer.export(Handle::into_object(service), Kind::handle(<dyn Guest>::BRIDGE)) };
    if let Err(message) = exported {
        return io::Error::other(message);
    }

    peer.serve_control();
    // SAFETY: nothing here is used again. An image that is still mapped has exit handlers yet to run.
    unsafe {
        if is_pinned.load(Ordering::SeqCst) {
            libc::exit(0);
        }
        libc::fflush(std::ptr::null_mut());
        libc::_exit(0)
    }
}

fn fail(error: &io::Error) -> ! {
    _ = writeln!(
        io::stderr(),
        "the process of an isolated connector cannot go on: {error}"
    );
    // SAFETY: the host's exit handlers are not this process's to run.
    unsafe { libc::_exit(CANNOT_START) }
}
