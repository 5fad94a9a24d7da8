//! A connector's file and its libraries, copied for one image at a time.

use std::cell::UnsafeCell;
use std::collections::BTreeSet;
use std::fs::File;
use std::mem::MaybeUninit;
use std::path::Path;
use std::sync::Arc;

use super::limits;
use crate::abi::{HostLink, c};
use crate::host::base::isolation::is_guest;
use crate::host::base::{ConnectorKind, LibraryInfo, Manifest, Unfit};
use crate::host::sys::linux::elf::Facts;
use crate::host::sys::linux::family::{Family, Identity, Namespace, OpenedFamilies, Plan, Setting, Source};
use crate::host::sys::linux::intercept::thunks::Thunks;
use crate::host::sys::linux::linker::libraries;
use crate::host::sys::linux::linker::objects::Variable;
use crate::host::sys::linux::reset::Dormant;
use crate::host::sys::linux::wrappers;

pub(crate) struct PrivateCopy {
    /// Its last image, if that was reset. It comes first, so that it is unloaded before all that it refers to goes.
    pub(crate) dormant: Option<Dormant>,
    /// Whether it was edited so that its images can be reset.
    pub(crate) may_reset: bool,
    process: u32,
    pub(crate) manifest: Arc<Manifest>,

    pub(crate) family: Arc<Family>,
    /// What its images have opened with `dlopen`.
    pub(crate) opened: Arc<OpenedFamilies>,
    pub(crate) thunks: Thunks,
    /// The variables that it imports from outside, known from its first load on.
    pub(crate) variables: Option<BTreeSet<Variable>>,
    /// The file points here. It is filled in anew for each image.
    pub(crate) link: Box<UnsafeCell<MaybeUninit<HostLink>>>,
}

// SAFETY: the `HostLink` is written only by the copy's owner, while no image of it is in use.
unsafe impl Send for PrivateCopy {}

impl PrivateCopy {
    /// In a guest, `lent` is the [`GuestCopy`](crate::host::sys::GuestCopy) to use for the connector's own file.
    pub fn new(
        file: &File,
        path: &Path,
        manifest: &Manifest,
        lent: Option<&File>,
        may_reset: bool,
    ) -> Result<Self, Unfit> {
        let facts = Facts::read(file)?;
        check(&facts, manifest.kind)?;
        // It asks the linker once, which a shared library's constructor must never find another thread waiting to do.
        libraries::search_path_of_host();
        let thunks = Thunks::new(wrappers::imports())?;
        let link = Box::new(UnsafeCell::new(MaybeUninit::uninit()));
        let setting = Setting {
            manifest,
            thunks: &thunks,
            namespace: Namespace::CONNECTORS,
            link: Some(link.get().expose_provenance()),
            may_reset,
            look_up: &|_| None,
            unique: &|_| None,
        };
        let plan = Plan::for_connector(file, path, facts, &manifest.vouched, lent)?;
        let family = Arc::new(Family::copy(plan, &setting)?);
        let manifest = Arc::new(manifest.clone());
        Ok(Self {
            dormant: None,
            may_reset,
            process: std::process::id(),
            manifest,

            family,
            opened: Arc::default(),
            thunks,
            variables: None,
            link,
        })
    }

    pub(crate) fn connector(&self) -> &Arc<Source> {
        &self.family.copies[0]
    }

    /// The memory that it takes, which the process's RSS shows only in part.
    pub fn bytes(&self) -> u64 {
        self.family.bytes + self.opened.bytes() + self.dormant.as_ref().map_or(0, Dormant::bytes)
    }

    pub fn descriptors(&self) -> usize {
        self.family.copies.len() + self.opened.descriptors()
    }

    /// Lets go of what it can do without, until it takes at most `max_bytes`. The cheapest to make again goes first.
    pub fn shrink_to(&mut self, max_bytes: u64) {
        if self.bytes() > max_bytes {
            self.dormant = None;
        }
        if self.bytes() > max_bytes {
            self.opened.clear();
        }
    }

    /// Whether it has an image that was reset.
    pub fn is_mapped(&self) -> bool {
        self.dormant.is_some()
    }

    /// Whether its names still lead to it, and no library of it has been upgraded. After a `fork` they lead to the parent.
    pub fn is_usable(&self) -> bool {
        self.process == std::process::id()
            && !self.dormant.as_ref().is_some_and(Dormant::is_held)
            && self.family.copies.iter().all(|copy| copy.is_open())
            && self.family.copies[1..].iter().all(|library| library.is_untouched())
    }

    pub fn check_room(&self) -> std::io::Result<()> {
        limits::check_room(
            self.family
                .copies
                .iter()
                .map(|copy| copy.facts.extent)
                .fold(0, u64::saturating_add),
        )
    }

    pub fn libraries(&self) -> Vec<LibraryInfo> {
        let private = self.family.copies[1..].iter().map(|copy| (&copy.identity, true));
        let shared = self.family.direct_shared().map(|shared| (&shared.identity, false));
        let describe = |(identity, private): (&Identity, bool)| LibraryInfo {
            name: identity.name.display().to_string(),
            path: identity.path.clone(),
            private,
        };
        private.chain(shared).map(describe).collect()
    }

    /// Why few images of it can be loaded at once, and the cure.
    pub fn static_tls(&self) -> Option<String> {
        let facts = &self.connector().facts;
        facts.static_tls.map(|bytes| {
            if facts.is_go {
                return "it has Go's runtime linked in, which can never be stopped: build that part with \
                        `-buildmode=c-shared` and `vouch` for it, or move it to a parent connector, which is loaded once"
                    .to_owned();
            }
            format!(
                "it has `initial-exec` thread-locals, so each image takes {bytes} bytes of glibc's small reserve of static \
                 TLS: build mimalloc with its feature `local_dynamic_tls`, jemalloc with `disable_initial_exec_tls`, and \
                 other C without `-ftls-model=initial-exec`"
            )
        })
    }
}

/// Refuses a file that cannot be a connector of this kind.
fn check(facts: &Facts, kind: ConnectorKind) -> Result<(), Unfit> {
    if facts.soname.as_ref().is_some_and(libraries::is_known) {
        let why = "it is a part of glibc or libgcc, which a process has only once: link it as usual";
        return Err(Unfit::Permanent(why.to_owned()));
    }
    if facts.is_go && kind != ConnectorKind::Rust && !is_guest() {
        let why = "it has Go's runtime, which cannot be stopped: isolate it, open it with `dlopen` for the life of the \
                   process, or link it from a connector that vouches for it";
        return Err(Unfit::Permanent(why.to_owned()));
    }
    match kind {
        ConnectorKind::Rust if facts.link_offset.is_none() => {
            Err(Unfit::not_a_connector("its `.unmoor_mooring` section is missing"))
        }
        ConnectorKind::Rust if !facts.exports(c"unmoor_connector") => {
            Err(Unfit::not_a_connector("it does not export `unmoor_connector`"))
        }
        ConnectorKind::C if !facts.exports(c::ENTRY_POINT) => Err(Unfit::not_a_connector(
            "it does not export `unmoor_c_connector`: add that name to its version script",
        )),
        _ => Ok(()),
    }
}
