//! Making the copies that a plan calls for.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::sync::Arc;

use super::links::{Links, Question, Setting};
use super::plan::Node;
use super::{Family, Identity, Plan, Shared, Source};
use crate::host::base::Unfit;
use crate::host::sys::linux::arch::tls_entry;
use crate::host::sys::linux::elf::{Edit, Facts, Import};
use crate::host::sys::linux::linker::libraries::{self, Sharing};
use crate::host::sys::linux::linker::tls_descriptors;
use crate::host::sys::linux::os::tasks;
use crate::host::sys::linux::reset::thread_locals::Renewing;

/// Where a family's own links lead.
struct Scope<'a> {
    copies: Vec<&'a Source>,
    /// The shared libraries.
    linked: Vec<&'a Facts>,
    /// Whether the linker will look there before it looks in the host.
    is_deep: bool,
}

impl Family {
    /// What the plan asks for is neither shared nor copied yet.
    pub fn copy(mut plan: Plan<'_>, setting: &Setting<'_>) -> Result<Self, Unfit> {
        let direct = plan.reach(plan.root, |node| node.sharing.is_none());
        let all = plan.reach(plan.root, |_| true);
        let mut shared: Vec<_> = all
            .iter()
            .filter_map(|at| plan.shared_node(*at, direct.contains(at)))
            .collect();

        // A debugger that is attached reads each copy as it loads, to place its breakpoints.
        let mut fresh = Vec::new();
        let is_whole = tasks::has_debugger();
        for &index in &direct {
            let Node {
                identity,
                found,
                sharing: None,
                copy,
                ..
            } = &mut plan.nodes[index]
            else {
                continue;
            };
            let Some(mut found) = found.take() else { continue };
            if setting.may_reset {
                found.facts.make_room_for_stamp();
            }
            let link = if index == plan.root { setting.link } else { None };
            let label = match (link, identity.path.file_name()) {
                (None, Some(library)) => format!("unmoor:{}+{}", setting.manifest.name, library.display()),
                _ => format!("unmoor:{}", setting.manifest.name),
            };
            let source = Arc::new(Source::new(&label, identity.clone(), found, is_whole)?);
            // Only a connector in Rust has a place for it.
            let link = if setting.manifest.is_rust() { link } else { None };
            fresh.push((index, copy.insert(source).clone(), link));
        }

        let in_reach: Vec<_> = direct
            .iter()
            .filter_map(|&index| plan.nodes[index].copy.as_deref())
            .collect();
        // Only a connector in Rust exports nothing that the host could have too.
        let is_deep = in_reach.len() > 1 || setting.link.is_none() || !setting.manifest.is_rust();
        // glibc's parts would otherwise bind as deeply as the first family that needs them. And `bind` asks them.
        let needed = fresh.iter().flat_map(|(_, source, _)| &source.facts.needed);
        for name in needed.filter(|name| libraries::is_known(name)) {
            libraries::retain(name.as_ref(), name.as_ref(), libc::RTLD_LOCAL);
        }
        let linked = all
            .iter()
            .map(|&index| &plan.nodes[index])
            .filter(|node| node.sharing.is_some());
        let linked: Vec<_> = linked.filter_map(|node| Some(&node.found.as_ref()?.facts)).collect();
        let scope = Scope {
            copies: in_reach,
            linked,
            is_deep,
        };
        let mut bytes = 0;
        for (index, source, link) in &fresh {
            let mut links = Links::default();
            let mut edits = source
                .facts
                .without_unique_symbols(|symbol| links.ask(Question::Unique, symbol, setting));
            for import in &source.facts.imports {
                edits.extend(bind(import, setting, &scope, &mut shared, &mut links));
            }
            let needs = plan.nodes[*index]
                .needs
                .iter()
                .map(|(name, need)| (name.as_str(), &plan.nodes[*need]));
            bytes += finish(source, edits, needs.collect(), *link, links)?;
        }
        Ok(Self {
            copies: fresh.into_iter().map(|(_, source, _)| source).collect(),
            shared,
            namespace: setting.namespace,
            is_deep,
            bytes,
        })
    }

    pub fn direct_shared(&self) -> impl Iterator<Item = &Shared> {
        self.shared
            .iter()
            .filter(|shared| shared.is_direct && shared.why != Sharing::Platform)
    }

    /// Loads for good each shared library that it names, since those may keep threads. Returns those that it uses.
    pub fn retain_shared(&self) -> Vec<&Shared> {
        let is_loaded = |Shared { identity, why, .. }: &Shared| {
            let Identity { name, path, .. } = identity;
            // What it opens finds its symbols, as in a program that links it. Python's extension modules need that.
            let scope = if *why == Sharing::Vouched {
                libc::RTLD_GLOBAL
            } else {
                libc::RTLD_LOCAL
            };
            matches!(why, Sharing::Unnamed | Sharing::Program)
                || tls_descriptors::correcting(path, || libraries::retain(name, path, scope))
        };
        self.shared
            .iter()
            .filter(|shared| shared.is_direct && is_loaded(shared))
            .collect()
    }
}

/// Binds an import that the linker would get wrong, and notes a library that it comes from unnamed.
fn bind(
    import: &Import,
    setting: &Setting<'_>,
    scope: &Scope<'_>,
    shared: &mut Vec<Shared>,
    links: &mut Links,
) -> Option<Edit> {
    let name = &import.name;
    if setting.may_reset && name.as_c_str() == c"__tls_get_addr" {
        return Some(import.bound_to((tls_entry::<Renewing> as *const ()).expose_provenance()));
    }
    let is_own = scope.copies.iter().any(|copy| copy.facts.exports(name));
    match setting.thunks.find(name) {
        Some((listed, _)) if is_own && listed.is_replaceable => return None,
        Some((_, thunk)) => return Some(import.bound_to(thunk)),
        None if is_own => return None,
        None => {}
    }
    let bound = |address| (!import.is_thread_local()).then(|| import.bound_to(address));
    if let Some(address) = links.ask(Question::Global, import, setting) {
        return bound(address);
    }

    let address = libraries::look_up(0, name)?;
    let is_linked = scope.linked.iter().any(|library| library.exports(name));
    if !is_linked
        && let Some(file) = libraries::provider(name, address)
        && !shared
            .iter()
            .any(|known| known.is_direct && libraries::is_same(&known.identity.name, &file))
    {
        let why = Sharing::of_unlinked(&file);
        let is_extension = why == Sharing::Program && !setting.manifest.is_rust();
        let is_meant = is_extension || libraries::is_vouched(&setting.manifest.vouched, &file);
        // It can do without, as it would in a process that does not happen to have that library.
        if import.is_weak() && !import.is_thread_local() && !is_meant {
            return bound(0);
        }
        shared.push(Shared {
            identity: Identity::named(&file),
            why,
            is_direct: true,
        });
    }
    if scope.is_deep && libraries::is_hosts_choice(name, address) {
        bound(address)
    } else {
        None
    }
}

/// Makes the remaining edits. `needs` has the library for each name, and `link` is a Rust connector's.
fn finish(
    source: &Source,
    mut edits: Vec<Edit>,
    needs: BTreeMap<&str, &Node>,
    link: Option<usize>,
    links: Links,
) -> Result<u64, Unfit> {
    let facts = &source.facts;
    edits.extend(facts.without_constructors_and_finalisers());
    edits.extend(facts.with_stamp());
    match facts.link_offset.zip(link) {
        Some((offset, link)) => edits.push((offset, link.to_le_bytes().to_vec())),
        // It guards against pointers that the ledger now accounts for. A Rust connector's is its author's word.
        None => edits.extend(facts.without_nodelete()),
    }
    if !source.is_whole {
        edits.extend(Facts::without_sections());
    }
    let mut names: BTreeMap<_, _> = needs.iter().map(|(&name, node)| (name, name_to_link(node))).collect();
    names.extend(facts.soname.as_deref().map(|own| (own, source.copy_name.clone())));
    edits.extend(facts.with_names(source.length()?, source.is_whole, |name| {
        names.get(name).map(CString::as_c_str)
    })?);
    let linked_as = |name: &String| {
        names
            .get(name.as_str())
            .cloned()
            .or_else(|| CString::new(name.as_str()).ok())
    };
    source.seal(edits, facts.needed.iter().filter_map(linked_as).collect(), links)
}

/// A copy's `$ORIGIN` is in `/proc`, so the linker could not search even for a shared library.
fn name_to_link(Node { copy, identity, .. }: &Node) -> CString {
    match copy {
        Some(copy) => copy.copy_name.clone(),
        None => libraries::name_to_open(&identity.name, &identity.path),
    }
}
