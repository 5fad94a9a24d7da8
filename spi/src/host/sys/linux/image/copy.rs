//! A connector's file and its libraries, copied for one image at a time.

use std::cell::UnsafeCell;
use std::collections::BTreeSet;
use std::fs::File;
use std::mem::MaybeUninit;
use std::path::Path;
use std::sync::Arc;

use super::limits;
use crate::abi::HostLink;
use crate::host::base::{LibraryInfo, Manifest, Unfit};
use crate::host::sys::linux::elf::Facts;
use crate::host::sys::linux::family::{Family, Identity, Plan, Setting, Source};
use crate::host::sys::linux::intercept::thunks::Thunks;
use crate::host::sys::linux::linker::libraries;
use crate::host::sys::linux::linker::objects::Variable;
use crate::host::sys::linux::wrappers;

pub(crate) struct PrivateCopy {
    process: u32,
    pub(crate) manifest: Arc<Manifest>,
    pub(crate) family: Arc<Family>,
    pub(crate) thunks: Thunks,
    /// The variables that it imports from outside, known from its first load on.
    pub(crate) variables: Option<BTreeSet<Variable>>,
    /// The file points here. It is filled in anew for each image.
    pub(crate) link: Box<UnsafeCell<MaybeUninit<HostLink>>>,
}

// SAFETY: the `HostLink` is written only by the copy's owner, while no image of it is mapped.
unsafe impl Send for PrivateCopy {}

impl PrivateCopy {
    pub fn new(file: &File, path: &Path, manifest: &Manifest) -> Result<Self, Unfit> {
        let facts = Facts::read(file)?;
        if facts.link_offset.is_none() {
            return Err(Unfit::not_a_connector("its `.unmoor_mooring` section is missing"));
        }
        if !facts.exports(c"unmoor_connector") {
            return Err(Unfit::not_a_connector("it does not export `unmoor_connector`"));
        }
        // It asks the linker once, which a shared library's constructor must never find another thread waiting to do.
        libraries::search_path_of_host();
        let thunks = Thunks::new(wrappers::imports())?;
        let link = Box::new(UnsafeCell::new(MaybeUninit::uninit()));
        let address = Some(link.get().expose_provenance());
        let setting = Setting {
            connector: &manifest.name,
            thunks: &thunks,
            link: address,
            look_up: &|_| None,
            unique: &|_| None,
        };
        let family = Arc::new(Family::copy(
            Plan::for_connector(file, path, facts, &manifest.vouched)?,
            &setting,
        )?);
        let manifest = Arc::new(manifest.clone());
        Ok(Self {
            process: std::process::id(),
            manifest,
            family,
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
        self.family.bytes
    }

    pub fn descriptors(&self) -> usize {
        self.family.copies.len()
    }

    /// Whether its names still lead to it, and no library of it has been upgraded. After a `fork` they lead to the parent.
    pub fn is_usable(&self) -> bool {
        self.process == std::process::id()
            && self.family.copies.iter().all(|copy| copy.is_open())
            && self.family.copies[1..].iter().all(|library| library.is_current())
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
