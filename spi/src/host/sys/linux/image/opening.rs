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
use crate::host::sys::linux::intercept::imports::pointer;
use crate::host::sys::linux::ledger::{Ledger, process};
use crate::host::sys::linux::linker::libraries::Sharing;

impl PrivateCopy {
    pub fn open(mut self, link: HostLink, gate: Arc<Gate>) -> Result<Image, String> {
        let source = self.connector().clone();
        let ledger = Ledger::new(
            self.manifest.clone(),
            self.family.clone(),
            self.opened.clone(),
            *self.thunks,
            gate,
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
        let handle = match lost_in_a_fork(open) {
            Ok(library) => library.into_raw().expose_provenance(),
            Err(error) => {
                process::remove(&ledger);
                // The linker may have run a function of the image's, to choose between versions of a symbol.
                ledger.identity.sweep();
                return Err(self.explain(entry::linker_message(error)));
            }
        };
        ledger.handle.get_or_init(|| handle);
        // SAFETY: it was just opened, and only `Image::close` closes it.
        let library = unsafe {
            ledger.note_loaded(&source, handle);
            Library::from_raw(pointer(handle))
        };
        let variables = self
            .variables
            .get_or_insert_with(|| ledger.imported_variables(&self.family, handle));
        ledger.linker.0.locked().variables.extend(variables.iter().cloned());

        let backing = ManuallyDrop::new(Backing { copy: self, ledger });
        Ok(Image {
            library: ManuallyDrop::new(library.into()),
            backing,
        })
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
