//! The files that make up an image: its connector, and its private libraries.
//!
//! The list only grows, and has no lock, since every wrapper reads it.

use std::ffi::{CStr, c_char};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use crate::host::sys::linux::arch::TlsLookup;
use crate::host::sys::linux::family::{Family, Namespace, Source};
use crate::host::sys::linux::intercept::imports::{Word, pointer};
use crate::host::sys::linux::linker::objects::LinkMap;
use crate::host::sys::linux::linker::{libraries, tls_descriptors};
use crate::host::sys::linux::reset::thread_locals::{self, Renewing};

pub(crate) struct Members {
    first: Generation,
    are_closed: AtomicBool,
}

/// One family, in one image.
pub(crate) struct Generation {
    pub family: Arc<Family>,
    members: Vec<Member>,
    next: OnceLock<Box<Generation>>,
}

pub(crate) struct Member {
    pub source: Arc<Source>,
    /// From when the `dlopen` that loaded it has returned.
    loaded: OnceLock<Loaded>,
    /// The one reference that the image's own calls of `dlopen` have to it.
    handle: OnceLock<Word>,
    is_global: AtomicBool,
    pub has_started: AtomicBool,
    pub has_thrown: AtomicBool,
    pub has_listed_finalisers: AtomicBool,
}

struct Loaded {
    addresses: Range<usize>,
    map: Word,
    /// The name that the linker allocated, and will free.
    linkers_name: Word,
}

impl Generation {
    fn new(family: Arc<Family>) -> Self {
        let member = |source: &Arc<Source>| Member {
            source: source.clone(),
            loaded: OnceLock::new(),
            handle: OnceLock::new(),
            is_global: false.into(),
            has_started: false.into(),
            has_thrown: false.into(),
            has_listed_finalisers: false.into(),
        };
        Self {
            members: family.copies.iter().map(member).collect(),
            family,
            next: OnceLock::new(),
        }
    }

    /// Fails if it is no longer the last.
    pub fn append(&self, family: Arc<Family>) -> bool {
        self.next.set(Box::new(Self::new(family))).is_ok()
    }
}

impl Members {
    pub fn new(family: Arc<Family>) -> Self {
        Self {
            first: Generation::new(family),
            are_closed: false.into(),
        }
    }

    pub fn generations(&self) -> impl Iterator<Item = &Generation> {
        std::iter::successors(Some(&self.first), |generation| generation.next.get().map(Box::as_ref))
    }

    pub fn all(&self) -> impl Iterator<Item = &Member> {
        self.generations().flat_map(|generation| &generation.members)
    }

    pub fn of(&self, namespace: Namespace) -> impl Iterator<Item = &Member> {
        let generations = self
            .generations()
            .filter(move |generation| generation.family.namespace == namespace);
        generations.flat_map(|generation| &generation.members)
    }

    /// The file that has `address`, and its namespace.
    pub fn with_namespace_at(&self, address: Word) -> Option<(&Arc<Source>, Namespace)> {
        self.generations().find_map(|generation| {
            let member = generation.members.iter().find(|member| member.has(address))?;
            Some((&member.source, generation.family.namespace))
        })
    }

    /// Whether it is the first of a family. Every namespace sees those.
    pub fn is_opened_by_name(&self, file: &Arc<Source>) -> bool {
        self.generations()
            .any(|generation| Arc::ptr_eq(&generation.family.copies[0], file))
    }

    /// Those that are loaded, the connector first.
    pub fn mapped(&self) -> impl Iterator<Item = (&Source, Range<usize>)> {
        self.all()
            .filter_map(|member| Some((&*member.source, member.addresses()?)))
    }

    /// Where the connector and the libraries that it links are mapped.
    pub fn linked(&self) -> impl Iterator<Item = Range<usize>> {
        self.first.members.iter().filter_map(Member::addresses)
    }

    /// Those that are loaded, and that the image has opened with `dlopen`.
    pub fn opened(&self) -> impl Iterator<Item = (&Source, Range<usize>)> {
        let members = self.generations().skip(1).flat_map(|generation| &generation.members);
        members.filter_map(|member| Some((&*member.source, member.addresses()?)))
    }

    /// Those that are loaded, each with the linker's record of it.
    ///
    /// # Safety
    ///
    /// They stay loaded for as long as the records are used.
    pub unsafe fn link_maps(&self) -> impl Iterator<Item = (&Source, &LinkMap)> {
        // SAFETY: the caller's promise.
        self.all()
            .filter_map(|member| Some((&*member.source, unsafe { &*pointer(member.loaded.get()?.map) })))
    }

    pub fn called(&self, name: &CStr) -> Option<&Member> {
        self.all().find(|member| member.source.is_called(name.to_bytes()))
    }

    /// The file that has `address`.
    #[inline]
    pub fn at(&self, address: Word) -> Option<&Source> {
        self.mapped()
            .find(|(_, addresses)| addresses.contains(&address))
            .map(|(source, _)| source)
    }

    /// Whether one of the files takes a symbol of this name from outside.
    pub fn import(&self, name: &CStr) -> bool {
        self.all()
            .flat_map(|member| &member.source.facts.imports)
            .any(|import| import.name.as_c_str() == name)
    }

    pub fn has_handle(&self, handle: Word) -> bool {
        self.all().any(|member| member.handle.get() == Some(&handle))
    }

    /// What it has under `name` in the scope of `connector`, or of a library that it opened as global.
    pub fn look_up(&self, connector: Option<Word>, find: impl Fn(Word) -> Option<Word>) -> Option<Word> {
        let global = self.all().filter(|member| member.is_global.load(Ordering::Acquire));
        let scopes = connector
            .into_iter()
            .chain(global.filter_map(|member| member.handle.get().copied()));
        scopes.filter_map(find).find(|&address| self.at(address).is_some())
    }

    /// The names of all that the `dlopen` which loaded `file` has in its scope, in the order of the linker's search.
    pub fn search_order<'a>(&'a self, file: &'a Source) -> Vec<&'a CStr> {
        let has_file = |family: &&Arc<Family>| family.copies.iter().any(|copy| std::ptr::eq(&**copy, file));
        let family = self.generations().map(|generation| &generation.family).find(has_file);
        let mut names = vec![family.map_or(file, |family| &family.copies[0]).copy_name.as_c_str()];
        let mut next = 0;
        while let Some(&name) = names.get(next) {
            for need in self.called(name).iter().flat_map(|member| member.source.needs()) {
                if !names.contains(&need.as_c_str()) {
                    names.push(need);
                }
            }
            next += 1;
        }
        names
    }

    /// `file` and all the members that it needs, each after its own needs. The linker constructs them in this order.
    pub fn needed_by(&self, file: &Source) -> Vec<&Member> {
        let mut sorted = Vec::new();
        self.sort(&file.copy_name, &mut Vec::new(), &mut sorted);
        sorted
    }

    fn sort<'a>(&'a self, name: &CStr, seen: &mut Vec<&'a CStr>, sorted: &mut Vec<&'a Member>) {
        if seen.contains(&name) {
            return;
        }
        let Some(member) = self.called(name) else {
            return;
        };
        seen.push(&member.source.copy_name);
        for need in member.source.needs().iter().rev() {
            self.sort(need, seen, sorted);
        }
        sorted.push(member);
    }

    /// Notes where `opened` and what it needs have been mapped. None of their code has run yet.
    ///
    /// # Safety
    ///
    /// `handle` is what `dlopen` gave for `opened`, and stays open until [`Self::close`].
    pub unsafe fn note_loaded(&self, opened: &Source, handle: Word) {
        for Member { source, loaded, .. } in self.needed_by(opened) {
            // SAFETY: the caller's promise, which covers what that copy needs.
            let find = || unsafe { LinkMap::of(handle).find(&source.copy_name) };
            // It is not found if it has been listed, and so renamed.
            let Some(map) = loaded.get().is_none().then(find).flatten() else {
                continue;
            };
            // SAFETY: `dlopen` has relocated all of them.
            unsafe { tls_descriptors::correct(map) };
            let new = Loaded {
                addresses: map.base..map.base + source.facts.extent as usize,
                map: std::ptr::from_ref(map).expose_provenance(),
                linkers_name: map.name.load(Ordering::Acquire).expose_provenance(),
            };
            // A debugger that has read the copy would take a new name for another library.
            if loaded.set(new).is_ok() && !source.is_whole {
                map.name.store(source.shown_name(), Ordering::Release);
            }
        }
    }

    /// Puts this thread's thread-locals back as they began, since glibc frees them as they are.
    ///
    /// # Safety
    ///
    /// The files are mapped, and this thread has no use for those values any more.
    pub unsafe fn wipe_thread_locals(&self) {
        for (source, loaded) in self
            .all()
            .filter_map(|member| Some((&member.source, member.loaded.get()?)))
        {
            let Some((first, size)) = source.facts.thread_locals(loaded.addresses.start) else {
                continue;
            };
            let mut block = std::ptr::null_mut::<u8>();
            // SAFETY: the caller's promise. The linker's record is a handle, and its answer null or a block of that size.
            unsafe {
                libc::dlinfo(pointer(loaded.map), libc::RTLD_DI_TLS_DATA, (&raw mut block).cast());
                if !block.is_null() {
                    block.write_bytes(0, size);
                    block.copy_from_nonoverlapping(pointer(first.start), first.len().min(size));
                }
            }
        }
    }

    /// Has this thread's thread-locals renewed if the image has been reset. The linker's own lookups do not see to that.
    ///
    /// # Safety
    ///
    /// The files are mapped.
    pub unsafe fn renew_thread_locals(&self) {
        // SAFETY: the caller's promise, and a file that has a stamp has thread-locals.
        unsafe {
            for (file, map) in self.link_maps() {
                if file.facts.exports_thread_locals && file.facts.stamp_at.is_some() {
                    Renewing::address_of(&[map.tls_module(), 0]);
                }
            }
        }
    }

    /// As [`Self::renew_thread_locals`], for a `block` that the linker is about to show. It allocates nothing.
    ///
    /// # Safety
    ///
    /// `block` is null, or this thread's block for the file that has this `base` and `module`, which stays loaded.
    pub unsafe fn renew_block(&self, base: usize, module: usize, block: *mut u8) {
        // A file of another image is left alone, since it may be on its way out. It may lie where a closed one did.
        let is_own = !self.are_closed() && self.linked().any(|file| file.start == base);
        if is_own && !block.is_null() {
            // SAFETY: the caller's promise.
            unsafe { thread_locals::renew(module, block) };
        }
    }

    pub fn are_closed(&self) -> bool {
        self.are_closed.load(Ordering::SeqCst)
    }

    /// The private library that has `address`. The connector's own file is none.
    pub fn library_at(&self, address: Word) -> Option<&Source> {
        self.at(address)
            .filter(|&file| !std::ptr::eq(file, &*self.first.family.copies[0]))
    }

    /// Gives the linker its names back, and closes what the image opened. No code of the image's runs.
    ///
    /// # Safety
    ///
    /// The connector is still open, nothing can reach the image, and this is called once.
    pub unsafe fn close(&self) {
        self.are_closed.store(true, Ordering::SeqCst);
        // SAFETY: the caller's promise. Each is loaded until its handle, or the connector's, is closed.
        unsafe {
            for loaded in self.all().filter_map(|member| member.loaded.get()) {
                (*pointer::<LinkMap>(loaded.map))
                    .name
                    .store(pointer::<c_char>(loaded.linkers_name), Ordering::Release);
            }
            for &handle in self.all().filter_map(|member| member.handle.get()) {
                libraries::close(handle);
            }
        }
    }
}

impl Member {
    pub fn addresses(&self) -> Option<Range<usize>> {
        self.loaded.get().map(|loaded| loaded.addresses.clone())
    }

    fn has(&self, address: Word) -> bool {
        self.addresses().is_some_and(|addresses| addresses.contains(&address))
    }

    /// Takes it out of the image's global scope.
    pub fn hide(&self) {
        self.is_global.store(false, Ordering::Release);
    }

    /// Takes over a reference that `dlopen` gave for it.
    ///
    /// # Safety
    ///
    /// The caller gives `handle` up.
    pub unsafe fn keep(&self, handle: Word, is_global: bool) {
        if self.handle.set(handle).is_err() {
            // SAFETY: the caller's promise, and the earlier reference keeps it loaded.
            unsafe { libraries::close(handle) };
        }
        self.is_global.fetch_or(is_global, Ordering::AcqRel);
    }
}
