//! Opening a copy, with a new ledger.

use std::ffi::OsStr;
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use libloading::os::unix::Library;

use super::closing::{Backing, Image};
use crate::abi::HostLink;
use crate::fork::generation::lost_in_a_fork;
use crate::host::base::gate::Gate;
use crate::host::sys::entry;
use crate::host::sys::linux::PrivateCopy;
use crate::host::sys::linux::heap::SparePages;
use crate::host::sys::linux::intercept::imports::pointer;
use crate::host::sys::linux::ledger::{Ledger, process};
use crate::host::sys::linux::linker::libraries::Sharing;
use crate::host::sys::linux::reset::{Dormant, Parts, Snapshot};

impl PrivateCopy {
    /// If the caller `wants_reset`, and this copy was made for that, the image is reset at its release.
    pub fn open(mut self, link: HostLink, gate: Arc<Gate>, wants_reset: bool) -> Result<Image, String> {
        if !wants_reset {
            self.dormant = None;
        }
        let source = self.connector().clone();
        let (linked, spare) = match self.dormant.take().map(Dormant::wake) {
            Some(Parts {
                library,
                snapshot,
                heap,
            }) => (Some((library, snapshot)), heap),
            None => (None, SparePages::default()),
        };
        let ledger = Ledger::new(
            self.manifest.clone(),
            self.family.clone(),
            self.opened.clone(),
            *self.thunks,
            gate,
            spare,
        );
        // SAFETY: the image keeps its ledger until `process::remove`.
        unsafe {
            self.thunks
                .attach(Arc::as_ptr(&ledger).cast(), ledger.uses_shared_libraries)
        };
        if self.family.shared.iter().any(|shared| shared.why == Sharing::Program) {
            ledger.note_foreign_caller();
        }
        process::add(ledger.clone());
        self.link.get_mut().write(HostLink {
            heap: (&raw const ledger.heap).cast(),
            ..link
        });
        self.family.retain_shared();

        let (library, snapshot) = linked.unzip();
        let library = match library.map_or_else(|| self.link_anew(), |library| Ok(library.into())) {
            Ok(library) => library,
            Err(message) => {
                process::remove(&ledger);
                // The linker may have run a function of the image's, to choose between versions of a symbol.
                ledger.identity.sweep();
                return Err(message);
            }
        };
        let handle = library.into_raw().expose_provenance();
        ledger.handle.get_or_init(|| handle);
        // SAFETY: it was just opened, and only `Image::close` closes it.
        let library = unsafe {
            ledger.note_loaded(&source, handle);
            Library::from_raw(pointer(handle))
        };
        let snapshot = match snapshot {
            Some(snapshot) => Some(Ok(snapshot)),
            // SAFETY: none of its code has run, and `Image::close` drops the snapshot before the library.
            None => (wants_reset && self.may_reset).then(|| unsafe { Snapshot::take(&ledger) }),
        };
        let variables = self
            .variables
            .get_or_insert_with(|| ledger.imported_variables(&self.family, handle));
        ledger.linker.0.locked().variables.extend(variables.iter().cloned());

        let backing = ManuallyDrop::new(Backing { copy: self, ledger });
        Ok(Image {
            library: ManuallyDrop::new(library.into()),
            snapshot: ManuallyDrop::new(snapshot),
            backing,
        })
    }

    fn link_anew(&self) -> Result<Library, String> {
        let source = self.connector();
        // A library may have a function that is missing and never called. A connector may not.
        let binding = if source.facts.binds_now() {
            libc::RTLD_LAZY
        } else {
            libc::RTLD_NOW
        };
        let scope = if self.family.is_deep {
            libc::RTLD_DEEPBIND
        } else {
            libc::RTLD_LOCAL
        };
        // SAFETY: the embedder trusts the files. The copies have no constructors for the linker to run.
        let open = || unsafe { Library::open(Some(OsStr::from_bytes(source.copy_name.to_bytes())), binding | scope) };
        lost_in_a_fork(open).map_err(|error| self.explain(entry::linker_message(error)))
    }

    /// The linker's message, with files in place of their copies.
    fn explain(&self, message: String) -> String {
        let mut message = message.replacen(&format!("{}: ", self.connector().copy_name.to_string_lossy()), "", 1);
        for copy in &self.family.copies {
            message = message.replace(&*copy.copy_name.to_string_lossy(), &copy.path().to_string_lossy());
        }
        match self.static_tls() {
            Some(cause) if message.contains("static TLS") => format!("{message}: {cause}"),
            _ => message,
        }
    }
}
