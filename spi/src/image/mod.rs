//! The code that runs inside each image.

pub(crate) mod allocator;
pub(crate) mod entry;
mod logs;
pub(crate) mod registry;

use std::fmt;
use std::panic::Location;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::abi::{Mooring, Refusal};
use crate::interface::catalog::describe;
use crate::{Handle, Interface, LookupError, Value};

/// Null in a host and in a connector's own unit tests.
///
/// Where images unload, the host finds this section and fills it in within its copy of the file,
/// so that even constructors allocate from the private heap. Elsewhere the entry point sets it.
#[used]
#[cfg_attr(target_os = "linux", unsafe(link_section = ".unmoor_mooring"))]
static MOORING: AtomicPtr<Mooring> = AtomicPtr::new(std::ptr::null_mut());

#[inline]
pub(crate) fn mooring() -> Option<&'static Mooring> {
    // SAFETY: the host keeps a mooring valid and unchanged for as long as its image is mapped.
    unsafe { MOORING.load(Ordering::Acquire).as_ref() }
}

/// Tells one loader from every other that this process has had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "host", derive(serde::Serialize, serde::Deserialize))]
pub struct LoaderId(pub(crate) u64);

impl LoaderId {
    /// Stands for the host, and for code that no host loaded.
    pub const HOST: Self = Self(0);
}

impl fmt::Display for LoaderId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The loader that the calling code belongs to.
pub fn loader() -> LoaderId {
    mooring().map_or(LoaderId::HOST, |mooring| LoaderId(mooring.loader))
}

/// A service that one of this connector's parents exports, or `None` if none does.
///
/// The handle may be kept in a static: the host drops it when this image is gone.
#[track_caller]
pub fn shared<I: Interface + ?Sized>() -> Result<Option<Handle<I>>, LookupError> {
    let Some(mooring) = mooring() else { return Ok(None) };
    let caller = Location::caller();
    // SAFETY: the party is the one that the host gave this image.
    let found = unsafe { (mooring.services.shared)(mooring.party, I::NAME.into(), describe::<I>) };
    let found = found.into_result().map_err(|refusal| refusal.into_error(I::NAME))?;
    // SAFETY: the host compared the export with this very description of `I`.
    Ok(found.into_option().map(|object| unsafe { Handle::lift(object, caller) }))
}

impl Refusal {
    pub(crate) fn into_error(self, interface: &str) -> LookupError {
        let interface = interface.to_owned();
        match self {
            Self::Mismatch { connector, difference } => {
                LookupError::Mismatch { interface, connector: connector.into(), difference: difference.into() }
            }
            Self::Panicked { connector, message } => {
                LookupError::Panicked { interface, connector: connector.into(), message: message.into() }
            }
        }
    }
}
