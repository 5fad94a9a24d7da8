//! The files that make up an image: its connector, and its private libraries.
//!
//! The list only grows, and has no lock. Every wrapper reads it, and a thread that adds to it
//! calls the linker, whose lock is held by any constructor that opens a library.

use std::ffi::{CStr, c_char};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use super::handlers::Function;
use crate::host::sys::linux::family::{Family, Source};
use crate::host::sys::linux::imports::{Word, pointer};
use crate::host::sys::linux::objects::{self, LinkMap};
use crate::host::sys::linux::{libraries, tls_descriptors};

pub(crate) struct Members {
    first: Generation,
    /// How many calls of the linker are loading some.
    loads: AtomicUsize,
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
}

struct Loaded {
    addresses: Range<usize>,
    map: Word,
    /// The name that the linker allocated, and will free.
    linkers_name: Word,
}

/// Where a file is, and its finalisers, the last to run first.
pub(crate) type Ending = (Range<usize>, Vec<Function>);

impl Generation {
    fn new(family: Arc<Family>) -> Self {
        let member = |source: &Arc<Source>| Member {
            source: source.clone(),
            loaded: OnceLock::new(),
            handle: OnceLock::new(),
            is_global: false.into(),
        };
        Self { members: family.copies.iter().map(member).collect(), family, next: OnceLock::new() }
    }

    /// Fails if it is no longer the last.
    pub fn append(&self, family: Arc<Family>) -> bool {
        self.next.set(Box::new(Self::new(family))).is_ok()
    }
}

impl Members {
    pub fn new(family: Arc<Family>) -> Self {
        Self { first: Generation::new(family), loads: 0.into() }
    }

    pub fn generations(&self) -> impl Iterator<Item = &Generation> {
        std::iter::successors(Some(&self.first), |generation| generation.next.get().map(Box::as_ref))
    }

    pub fn all(&self) -> impl Iterator<Item = &Member> {
        self.generations().flat_map(|generation| &generation.members)
    }

    /// Those that are loaded, the connector first.
    pub fn mapped(&self) -> impl Iterator<Item = (&Source, Range<usize>)> {
        self.all().filter_map(|member| Some((&*member.source, member.loaded.get()?.addresses.clone())))
    }

    pub fn called(&self, name: &CStr) -> Option<&Member> {
        self.all().find(|member| member.source.is_called(name.to_bytes()))
    }

    /// The file that has `address`. During its constructors, only the linker knows.
    #[inline]
    pub fn at(&self, address: Word) -> Option<&Source> {
        // Read first: a load is over only once its members are listed.
        let is_loading = self.loads.load(Ordering::Acquire) > 0;
        let listed = self.mapped().find(|(_, addresses)| addresses.contains(&address)).map(|(source, _)| source);
        let ask = || objects::find_map(|object| object.has(address, 0).then(|| self.called(object.name())))?;
        listed.or_else(|| Some(&*is_loading.then(ask)??.source))
    }

    pub fn has_handle(&self, handle: Word) -> bool {
        self.all().any(|member| member.handle.get() == Some(&handle))
    }

    /// What it has under `name` in the scope of `connector`, or of a library that it opened as global.
    pub fn look_up(&self, connector: Option<Word>, find: impl Fn(Word) -> Option<Word>) -> Option<Word> {
        let global = self.all().filter(|member| member.is_global.load(Ordering::Acquire));
        let scopes = connector.into_iter().chain(global.filter_map(|member| member.handle.get().copied()));
        scopes.filter_map(find).find(|&address| self.at(address).is_some())
    }

    pub fn start_loading(&self) {
        self.loads.fetch_add(1, Ordering::AcqRel);
    }

    /// Lists `opened` and what it needs. Returns those that are new, the last to end first.
    ///
    /// # Safety
    ///
    /// `handle` is what `dlopen` gave for `opened`. Unless it is zero, it stays open until [`Self::close`].
    pub unsafe fn finish_loading(&self, opened: &Source, handle: Word) -> Vec<Ending> {
        let mut endings = Vec::new();
        if handle != 0 {
            // SAFETY: the caller's promise.
            unsafe { self.list(&opened.copy_name, LinkMap::of(handle), &mut Vec::new(), &mut endings) };
        }
        self.loads.fetch_sub(1, Ordering::AcqRel);
        endings
    }

    /// Depth first, so that a library's finalisers run after those of its users.
    ///
    /// # Safety
    ///
    /// `any` is open, and keeps the copy called `name` loaded and relocated until [`Self::close`].
    unsafe fn list<'a>(&'a self, name: &'a CStr, any: &LinkMap, seen: &mut Vec<&'a CStr>, into: &mut Vec<Ending>) {
        let is_new = |member: &&Member| member.loaded.get().is_none() && !seen.contains(&name);
        let Some(Member { source, loaded, .. }) = self.called(name).filter(is_new) else { return };
        seen.push(name);
        // SAFETY: the caller's promise, which covers what that copy needs.
        unsafe {
            source.needs().iter().for_each(|need| self.list(need, any, seen, into));
            // Another thread may have listed it since, and renamed it.
            let Some(map) = any.find(name) else { return };
            tls_descriptors::correct(map);
            let addresses = map.base..map.base + source.facts.extent as usize;
            let new = Loaded {
                addresses: addresses.clone(),
                map: std::ptr::from_ref(map).expose_provenance(),
                linkers_name: map.name.load(Ordering::Acquire).expose_provenance(),
            };
            if loaded.set(new).is_ok() {
                into.push((addresses, finalisers(source, map.base)));
                // A debugger that has read the copy would take a new name for another library.
                if !source.is_whole {
                    map.name.store(source.shown_name(), Ordering::Release);
                }
            }
        }
    }

    /// Gives the linker its names back, and closes what the image opened. No code of the image's runs.
    ///
    /// # Safety
    ///
    /// The connector is still open, nothing can reach the image, and this is called once.
    pub unsafe fn close(&self) {
        // SAFETY: the caller's promise. Each is loaded until its handle, or the connector's, is closed.
        unsafe {
            for loaded in self.all().filter_map(|member| member.loaded.get()) {
                (*pointer::<LinkMap>(loaded.map)).name.store(pointer::<c_char>(loaded.linkers_name), Ordering::Release);
            }
            self.all().filter_map(|member| member.handle.get()).for_each(|&handle| libraries::close(handle));
        }
    }
}

impl Member {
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

/// The last to run first.
///
/// # Safety
///
/// `source` is mapped at `base`, and relocated.
unsafe fn finalisers(source: &Source, base: usize) -> Vec<Function> {
    let finalisers = &source.facts.finalisers;
    let (array, size) = (base + finalisers.array.0 as usize, finalisers.array.1 as usize);
    // SAFETY: these are the addresses that the linker would have read and called.
    unsafe {
        let listed = (0..size / size_of::<Word>()).map(|index| pointer::<Word>(array).add(index).read_unaligned());
        let all = finalisers.last.map(|last| base + last as usize).into_iter().chain(listed);
        all.filter_map(|address| std::mem::transmute::<*mut (), Option<Function>>(pointer(address))).collect()
    }
}
