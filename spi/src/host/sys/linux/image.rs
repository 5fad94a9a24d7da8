//! Opening a copy, auditing its image, closing it, and confirming that it is gone.

use std::mem::ManuallyDrop;
use std::sync::Arc;

use libloading::Library;

use super::arch::PAGE;
use super::ledger::Ledger;
use super::symbols::Symbols;
use super::{PrivateCopy, libraries};
use crate::abi::{Additions, ConnectorTable, HostLink};
use crate::host::base::gate::Gate;
use crate::host::base::{Root, RootKind, Usage};
use crate::host::sys::entry;

/// A mapped image. Dropping it leaks it, which is always safe.
pub(crate) struct Image {
    library: ManuallyDrop<Library>,
    entry: Result<usize, String>,
    backing: ManuallyDrop<Backing>,
}

/// An image that the linker was told to unload. Dropping it leaks what the image left.
pub(crate) struct Closed {
    /// An address that was in the image.
    former_address: usize,
    backing: ManuallyDrop<Backing>,
}

/// All that an image's code refers to.
struct Backing {
    copy: PrivateCopy,
    ledger: Arc<Ledger>,
}

/// Reads an image's ledger from any thread.
pub(crate) struct Meter(Arc<Ledger>);

impl PrivateCopy {
    pub fn open(mut self, link: HostLink, gate: Arc<Gate>) -> Result<Image, String> {
        let uses_other_libraries = !self.foreign.is_empty() || !self.manifest.vouched.is_empty();
        let ledger = Ledger::new(&self.manifest, uses_other_libraries, self.thunks.clone(), gate);
        // SAFETY: the image keeps its ledger until the sweep.
        unsafe { self.thunks.attach(Arc::as_ptr(&ledger).cast()) };
        self.link.get_mut().write(HostLink { heap: (&raw const ledger.heap).cast(), ..link });
        self.rename_if_forked();
        libraries::retain(&self.facts, &self.original);

        // SAFETY: the embedder trusts the file's constructors, and the ledger is ready for them.
        // An undefined symbol fails here, before any of them has run.
        let opened =
            unsafe { libloading::os::unix::Library::open(Some(&self.name), libc::RTLD_NOW | libc::RTLD_LOCAL) };
        let spell = |error| entry::linker_message(error).replace(&format!("{}: ", self.name.display()), "");
        let handle = opened.map_err(spell)?.into_raw();
        ledger.linker.set_own_handle(handle);
        // SAFETY: it is the handle that was just taken apart.
        let library = Library::from(unsafe { libloading::os::unix::Library::from_raw(handle) });
        let entry = entry::find(&library).map(|entry| entry as usize);
        Ok(Image {
            library: ManuallyDrop::new(library),
            entry,
            backing: ManuallyDrop::new(Backing { copy: self, ledger }),
        })
    }
}

impl Image {
    pub fn entry(&self, additions: &'static Additions) -> Result<(ConnectorTable, usize), String> {
        entry::enter(&self.library, additions)
    }

    pub fn link(&self) -> *const HostLink {
        self.backing.copy.link.get().cast()
    }

    pub fn meter(&self) -> Meter {
        Meter(self.backing.ledger.clone())
    }

    /// Whether the kernel says that every thread and process that it started has ended.
    pub fn is_idle(&self) -> bool {
        self.backing.ledger.threads.are_gone() && self.backing.ledger.children.roots("").is_empty()
    }

    /// A root for each that has not.
    pub fn running(&self) -> Vec<Root> {
        let Backing { copy, ledger } = &*self.backing;
        let base = self.entry.as_ref().map_or(0, |entry| entry - copy.facts.entry as usize);
        let symbols = Symbols::new(&copy.name, base..base + copy.facts.extent as usize);
        [ledger.threads.roots(&copy.manifest.name, &symbols), ledger.children.roots(&copy.manifest.name)].concat()
    }

    /// The roots that are not running code.
    pub fn passive_roots(&self) -> Vec<Root> {
        let mut roots = self.lasting_roots();
        roots.extend(self.backing.ledger.kept.roots(&self.backing.copy.manifest.name));
        roots
    }

    pub fn is_pinned_for_good(&self) -> bool {
        !self.lasting_roots().is_empty()
    }

    fn lasting_roots(&self) -> Vec<Root> {
        let Backing { copy, ledger } = &*self.backing;
        let connector = &copy.manifest.name;
        let permanent = copy.facts.why_not_unloadable.iter().chain(self.entry.as_ref().err()).map(|why| {
            let advice = "link without `-z nodelete`, and compile C++ with `-fno-gnu-unique`";
            Root::new(RootKind::Linker, connector, format!("the linker will not unload it, because {why}"), advice)
        });
        let foreign =
            copy.foreign.iter().filter_map(|library| libraries::root(connector, &copy.manifest.vouched, library));
        permanent.chain(foreign).chain(ledger.lasting_roots(connector)).collect()
    }

    /// Takes its signal handlers out of the process, and returns whether none is still running.
    pub fn disarm(&self) -> bool {
        self.backing.ledger.signals.undo()
    }

    /// Runs its finalisers and unmaps it, if the linker agrees.
    ///
    /// # Safety
    ///
    /// None of its code is running, and nothing can call it.
    pub unsafe fn close(self) -> Closed {
        drop(ManuallyDrop::into_inner(self.library));
        Closed { former_address: self.entry.unwrap_or_default(), backing: self.backing }
    }
}

impl Closed {
    /// A root if the image is still there.
    pub fn root(&self) -> Option<Root> {
        self.is_mapped().then(|| {
            let detail = "the linker kept it mapped after it was closed";
            let advice = "close other `dlopen` handles to it, and export no symbol that another library binds to";
            Root::new(RootKind::Linker, &self.backing.copy.manifest.name, detail, advice)
        })
    }

    fn is_mapped(&self) -> bool {
        let page = std::ptr::without_provenance_mut(self.former_address & !(PAGE - 1));
        // SAFETY: `mincore` writes one byte for one page, and only asks about the address.
        let is_hole = unsafe { libc::mincore(page, PAGE, &mut 0) } != 0;
        if is_hole && std::io::Error::last_os_error().raw_os_error() == Some(libc::ENOMEM) {
            return false;
        }
        // Something is there, perhaps another thread's new mapping. The inode tells.
        let Ok(maps) = std::fs::read("/proc/self/maps") else { return true };
        String::from_utf8_lossy(&maps).lines().any(|line| self.is_own_mapping(line).unwrap_or(true))
    }

    fn is_own_mapping(&self, line: &str) -> Option<bool> {
        let mut columns = line.split_ascii_whitespace();
        let (start, end) = columns.next()?.split_once('-')?;
        let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        Some(range.contains(&self.former_address) && columns.nth(3)?.parse() == Ok(self.backing.copy.inode))
    }

    /// Takes back what the image left, and returns its copy for another load.
    ///
    /// # Safety
    ///
    /// It and its siblings, which may point into its heap, have no [`root`](Self::root).
    pub unsafe fn sweep(self) -> (Usage, PrivateCopy) {
        let Backing { copy, ledger } = ManuallyDrop::into_inner(self.backing);
        // SAFETY: the image is gone, so nothing uses what it owned.
        (unsafe { ledger.sweep() }, copy)
    }
}

impl Meter {
    pub fn usage(&self) -> Usage {
        self.0.usage()
    }
}
