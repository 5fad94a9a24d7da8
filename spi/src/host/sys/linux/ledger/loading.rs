//! How an image gets a library: as a copy of its own where that can be.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use super::Ledger;
use super::members::Member;
use crate::host::base::Unfit;
use crate::host::sys::linux::family::{Family, Namespace, Plan, Setting, Shared, Source};
use crate::host::sys::linux::image::raw_calls::RawCalls;
use crate::host::sys::linux::intercept::imports::Word;
use crate::host::sys::linux::linker::libraries::{self, Sharing};
use crate::host::sys::linux::linker::objects::Variable;
use crate::host::sys::linux::os::thread_state::uncancelled;

/// What a name leads to.
pub(crate) enum Library {
    Private(Arc<Source>),
    Shared(Shared),
    /// It would be private, and no copy was to be made.
    Absent,
}

/// Which part of its own scope a caller searches.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Search {
    Private,
    AfterCaller,
}

impl Ledger {
    /// A handle that finds the symbols of the connector and of what it links.
    pub fn scope(&self) -> Option<Word> {
        self.handle.get().copied()
    }

    /// The first definition in the scope of the `dlopen` that loaded the file with `caller`.
    pub fn look_up_around(&self, caller: Word, search: Search, find: impl Fn(Word) -> Option<Word>) -> Option<Word> {
        let caller = self.members.at(caller).unwrap_or(&self.source);
        let mut names = self.members.search_order(caller);
        match search {
            Search::Private => names.retain(|name| self.members.called(name).is_some()),
            Search::AfterCaller => _ = names.drain(..=names.iter().position(|name| **name == *caller.copy_name)?),
        }
        names.into_iter().find_map(|name| {
            let address = libraries::with_handle(OsStr::from_bytes(name.to_bytes()).as_ref(), &find)??;
            // A handle also finds what its library needs, which may be the caller, or come later.
            let own_addresses = self.members.called(name).and_then(Member::addresses);
            own_addresses
                .is_none_or(|own| own.contains(&address))
                .then_some(address)
        })
    }

    /// For a `dlopen` that returns to `caller`.
    pub fn find_library(&self, name: &Path, caller: Word, may_copy: bool) -> Result<Library, Unfit> {
        let (caller, namespace) = self
            .members
            .with_namespace_at(caller)
            .unwrap_or((&self.source, Namespace::CONNECTORS));
        // Another thread may add a family meanwhile, which could have the same libraries.
        loop {
            let generations: Vec<_> = self.members.generations().collect();
            let families: Vec<_> = generations.iter().map(|generation| &*generation.family).collect();
            let last = generations.last().expect("the connector's own family is one");
            let plan_for = |namespace| Plan::for_library(name, caller, &families, namespace, &self.manifest.vouched);
            let copy =
                |plan, namespace| self.with_setting(namespace, |setting| Family::copy(plan, setting).map(Arc::new));

            let kept = if may_copy {
                self.opened.take(name, caller, &last.family)
            } else {
                None
            };
            let kept = kept.and_then(|kept| self.with_setting(kept.namespace(), |setting| kept.relink(setting)));
            let family = match kept {
                Some(family) => family,
                None => {
                    let plan = plan_for(namespace)?;
                    match (plan.copy(), plan.shared()) {
                        (Some(copy), _) => return Ok(Library::Private(copy.clone())),
                        (None, Some(shared)) => return Ok(Library::Shared(shared)),
                        (None, None) if !may_copy => return Ok(Library::Absent),
                        (None, None) => {}
                    }
                    let apart = Namespace(families.len());
                    let own_plan = plan.has_outdated_copy().then(|| plan_for(apart)).transpose()?;
                    match own_plan {
                        Some(own_plan) if !self.would_mix_versions(&own_plan) => copy(own_plan, apart)?,
                        _ => copy(plan, namespace)?,
                    }
                }
            };
            for shared in family.retain_shared() {
                if shared.why == Sharing::Program {
                    self.note_foreign_caller();
                }
                self.linker.reach(&shared.identity.name, shared.why.clone());
            }
            self.opened.keep(&family, caller, &last.family);
            if last.append(family.clone()) {
                return Ok(Library::Private(family.copies[0].clone()));
            }
        }
    }

    /// Whether `plan` reaches a copy that brings libraries of its own. The linker would then mix two versions of one
    /// library, which is worse than its refusal.
    fn would_mix_versions(&self, plan: &Plan<'_>) -> bool {
        plan.reached_copies().any(|copy| self.members.needed_by(copy).len() > 1)
    }

    /// Lends `work` this image, as a new family in `namespace` sees it.
    fn with_setting<T>(&self, namespace: Namespace, work: impl FnOnce(&Setting<'_>) -> T) -> T {
        let look_up = |name: &_| {
            let address = self.members.look_up(self.scope(), |at| libraries::look_up(at, name))?;
            let (file, owners) = self.members.with_namespace_at(address)?;
            (owners == namespace || self.members.is_opened_by_name(file)).then_some(address)
        };
        let unique = |name: &_| {
            let within = |member: &Member| Some(member.addresses()?.start + member.source.facts.unique(name)?);
            self.members.of(namespace).find_map(within).or_else(|| look_up(name))
        };
        work(&Setting {
            manifest: &self.manifest,
            thunks: &self.thunks,
            namespace,
            link: None,
            // It may use the thread-locals of a file that is reset.
            may_reset: self.members.all().any(|member| member.source.facts.stamp_at.is_some()),
            look_up: &look_up,
            unique: &unique,
        })
    }

    /// Notes where `opened` and what it needs have been mapped, and what their code can do unseen.
    ///
    /// # Safety
    ///
    /// `handle` is what `dlopen` gave for `opened`, and stays open until the image closes.
    pub unsafe fn note_loaded(&self, opened: &Source, handle: Word) {
        // SAFETY: the caller's promise.
        unsafe { self.members.note_loaded(opened, handle) };
        for (file, addresses) in self.members.mapped() {
            // SAFETY: it is mapped there.
            let calls = file
                .raw_calls
                .get_or_init(|| unsafe { RawCalls::find(file.facts.code(addresses.start)) });
            if calls.may_make_rings {
                uncancelled(|| self.rings.watch(self.library_at(addresses.start), calls.makes_rings));
            }
            if calls.may_start_threads {
                self.raw_threads.watch();
            }
        }
    }

    /// The name of the private library that has `address`.
    pub fn library_at(&self, address: Word) -> Option<String> {
        self.members
            .library_at(address)
            .map(|library| library.identity.name.display().to_string())
    }

    /// Runs the constructors of `file` and of what it needs, unless they have run.
    ///
    /// # Safety
    ///
    /// The image stays mapped meanwhile.
    pub unsafe fn construct(&self, file: &Source) -> Result<(), String> {
        // SAFETY: the caller's promise.
        unsafe { self.constructors.run(file, &self.members, &self.handlers) }
    }

    /// Those outside the image, which `family` could leave a pointer in. `handle` has its scope.
    pub fn imported_variables(&self, family: &Family, handle: Word) -> BTreeSet<Variable> {
        let imports = family
            .copies
            .iter()
            .flat_map(|copy| &copy.facts.imports)
            .filter(|import| import.may_be_data());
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
