//! The host's record of one image, and the services that the image calls with it.

use std::sync::{Arc, OnceLock, Weak};

use abi_stable::std_types::{ROption, RResult, RStr};

use super::claims::{CLAIMS, Held};
use super::connector::Caller;
use super::file::Content;
use super::loader::Core;
use super::logs::{Journal, LOGS};
use super::sys;
use crate::LoaderId;
use crate::abi::{Describe, Mooring, Object, PartyRef, Refusal, Services};

static SERVICES: Services = Services { heap: sys::HEAP, claims: CLAIMS, logs: LOGS, shared };

/// It is made before its image is opened, and dropped after the image is gone.
pub(super) struct Party {
    pub content: Arc<Content>,
    pub loader: LoaderId,
    pub core: Weak<Core>,
    pub held: Held,
    pub journal: Journal,
    base: OnceLock<usize>,
}

impl Party {
    pub fn new(core: &Arc<Core>, content: Arc<Content>, journal: Journal) -> Arc<Self> {
        Arc::new(Self {
            content,
            loader: core.id,
            core: Arc::downgrade(core),
            held: Held::default(),
            journal,
            base: OnceLock::new(),
        })
    }

    pub fn mooring(self: &Arc<Self>) -> Mooring {
        let party = PartyRef(Arc::as_ptr(self).cast());
        Mooring { services: &SERVICES, heap: std::ptr::null(), party, loader: self.loader.0 }
    }

    /// The party behind a reference from an image, or `None` for the host's.
    ///
    /// # Safety
    ///
    /// `party` is null, or from the mooring of an image that is mapped for all of `'a`.
    pub unsafe fn behind<'a>(party: PartyRef) -> Option<&'a Self> {
        // SAFETY: `mooring` made it from a party, which outlives its image.
        unsafe { party.0.cast::<Self>().as_ref() }
    }

    /// As [`Self::behind`], but to keep.
    pub unsafe fn shared_behind(party: PartyRef) -> Option<Arc<Self>> {
        // SAFETY: as in `behind`, and the pointer is an `Arc`'s.
        (!party.0.is_null()).then(|| unsafe {
            Arc::increment_strong_count(party.0.cast::<Self>());
            Arc::from_raw(party.0.cast())
        })
    }

    pub fn connector(&self) -> &str {
        &self.content.manifest.name
    }

    /// An address that moves with the image, so that distances from it are the same in each copy.
    pub fn base(&self) -> usize {
        self.base.get().copied().unwrap_or(0)
    }

    pub fn set_base(&self, base: usize) {
        _ = self.base.set(base);
    }
}

unsafe extern "C" fn shared(party: PartyRef, name: RStr<'_>, describe: Describe) -> RResult<ROption<Object>, Refusal> {
    // SAFETY: the calling image is mapped.
    let party = unsafe { Party::behind(party) };
    let core = party.and_then(|party| party.core.upgrade());
    let found = core.as_ref().and_then(|core| core.inherited(&name));
    // SAFETY: a loader that is mapped keeps its ancestors mapped.
    let made = found.map(|(connector, export)| unsafe { connector.make(export, Caller { party, describe }) });
    made.transpose().map(ROption::from).into()
}
