//! How an image gets a library: as a copy of its own where that can be.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::Ledger;
use crate::host::base::Unfit;
use crate::host::sys::linux::family::{Family, Plan, Setting, Shared, Source};
use crate::host::sys::linux::imports::Word;
use crate::host::sys::linux::libraries;
use crate::host::sys::linux::objects::{LinkMap, Variable};

/// What a name leads to.
pub(crate) enum Library {
    Private(Arc<Source>),
    Shared(Shared),
    /// It would be private, and no copy was to be made.
    Absent,
}

impl Ledger {
    /// A handle that finds the symbols of the connector and of what it links, from its constructors on.
    pub fn scope(&self) -> Option<Word> {
        // SAFETY: glibc stays open, and the connector is loaded while its code calls. A handle is its `link_map`.
        let loading = || unsafe { LinkMap::of(*libraries::glibc().first()?).find(&self.source.copy_name) };
        let opened = || self.handle.get().copied();
        // It is renamed once it is open.
        opened().or_else(|| Some(std::ptr::from_ref(loading()?).expose_provenance())).or_else(opened)
    }

    /// For a `dlopen` that returns to `caller`.
    pub fn find_library(&self, name: &Path, caller: Word, may_copy: bool) -> Result<Library, Unfit> {
        let caller = self.members.at(caller).unwrap_or(&self.source);
        let look_up = |name: &_| self.members.look_up(self.scope(), |at| libraries::look_up(at, name));
        let unique = |name: &_| {
            let within =
                |(source, addresses): (&Source, Range<usize>)| Some(addresses.start + source.facts.unique(name)?);
            self.members.mapped().find_map(within).or_else(|| look_up(name))
        };
        let (connector, thunks) = (self.connector(), &self.thunks);
        let setting = Setting { connector, thunks, link: None, look_up: &look_up, unique: &unique };
        // Another thread may add a family meanwhile, which could have the same libraries.
        loop {
            let generations: Vec<_> = self.members.generations().collect();
            let families = generations.iter().map(|generation| &*generation.family);
            let plan = Plan::for_library(name, caller, families, &self.manifest.vouched)?;
            match (plan.copy(), plan.shared()) {
                (Some(copy), _) => return Ok(Library::Private(copy.clone())),
                (None, Some(shared)) => return Ok(Library::Shared(shared)),
                (None, None) if !may_copy => return Ok(Library::Absent),
                (None, None) => {}
            }
            let family = Arc::new(Family::copy(plan, &setting)?);
            for shared in family.retain_shared() {
                self.linker.reach(&shared.identity.name, shared.why.clone());
            }
            if generations.last().is_some_and(|last| last.append(family.clone())) {
                return Ok(Library::Private(family.copies[0].clone()));
            }
        }
    }

    /// Ends what `Members::start_loading` began.
    ///
    /// # Safety
    ///
    /// As for `Members::finish_loading`.
    pub unsafe fn finish_loading(&self, opened: &Source, handle: Word) {
        // SAFETY: the caller's promise.
        for (addresses, finalisers) in unsafe { self.members.finish_loading(opened, handle) } {
            self.handlers.0.locked().add_finalisers(&addresses, finalisers);
        }
    }

    /// Those outside the image, which `family` could leave a pointer in. `handle` has its scope.
    pub fn imported_variables(&self, family: &Family, handle: Word) -> BTreeSet<Variable> {
        let imports = family.copies.iter().flat_map(|copy| &copy.facts.imports).filter(|import| import.may_be_data());
        let names: BTreeSet<_> = imports.map(|import| import.name.as_c_str()).collect();
        let variable = |name| {
            let own = libraries::look_up(handle, name);
            if own.is_some_and(|address| self.members.at(address).is_some()) {
                return None;
            }
            Variable::at(libraries::look_up(0, name).or(own)?, name)
        };
        names.into_iter().filter_map(variable).collect()
    }
}
