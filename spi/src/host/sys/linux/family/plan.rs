//! Which libraries a file needs, and which of those have to be shared.

use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use super::identity::{Found, Identity, Shared};
use super::search::{Search, SearchPath};
use super::{Family, Namespace, Source};
use crate::host::sys::linux::elf::Facts;
use crate::host::sys::linux::linker::libraries::{Sharing, is_known, is_vouched};

pub(super) struct Node {
    pub identity: Identity,
    /// If the image has it already.
    pub copy: Option<Arc<Source>>,
    pub found: Option<Found>,
    pub sharing: Option<Sharing>,
    /// Each name in its `DT_NEEDED` beyond glibc and libgcc, and the node that it leads to.
    pub needs: Vec<(String, usize)>,
}

/// The libraries that an image has, and those that it is about to get.
pub(crate) struct Plan<'a> {
    pub(super) nodes: Vec<Node>,
    /// The node that was asked for.
    pub(super) root: usize,
    vouched: &'a [String],
    search: Search,
}

impl<'a> Plan<'a> {
    pub fn for_connector(
        file: &File,
        path: &Path,
        facts: Facts,
        vouched: &'a [String],
        lent: Option<&File>,
    ) -> io::Result<Self> {
        let search = SearchPath::default().passed_to(path, &facts);
        let found = Found {
            file: file.try_clone()?,
            status: file.metadata()?,
            facts,
            search,
            lent: lent.map(File::try_clone).transpose()?,
        };
        let identity = Identity::of(path, path.to_owned(), Some(&found));
        let mut plan = Self::new(&[], Namespace::CONNECTORS, vouched);
        plan.nodes.push(Node {
            identity,
            copy: None,
            found: Some(found),
            sharing: None,
            needs: Vec::new(),
        });
        plan.complete()
    }

    /// For a `dlopen` of `name` by `caller`, into one `namespace` of an image that has these families.
    pub fn for_library(
        name: &Path,
        caller: &Source,
        families: &[&Family],
        namespace: Namespace,
        vouched: &'a [String],
    ) -> io::Result<Self> {
        let mut plan = Self::new(families, namespace, vouched);
        plan.root = plan.resolve(name, &caller.search)?;
        plan.complete()
    }

    /// The image's copy of what was asked for, if it has one already.
    pub fn copy(&self) -> Option<&Arc<Source>> {
        self.nodes[self.root].copy.as_ref()
    }

    /// What was asked for, if it gets no copy.
    pub fn shared(&self) -> Option<Shared> {
        self.shared_node(self.root, true)
    }

    /// Whether a new file needs a version of symbols that the image's copy of that library is too old to have.
    pub fn has_outdated_copy(&self) -> bool {
        let lacks = |node: &Node, (library, version): &(String, Vec<u8>)| {
            let need = node.needs.iter().find(|(name, _)| name == library);
            let copy = need.and_then(|&(_, index)| self.nodes[index].copy.as_ref());
            // The linker accepts a library that has no versions at all.
            let defined = copy.map_or(&[][..], |copy| &copy.facts.defined_versions);
            !defined.is_empty() && !defined.contains(version)
        };
        let is_unserved = |node: &Node| {
            node.found
                .iter()
                .flat_map(|found| &found.facts.needed_versions)
                .any(|needed| lacks(node, needed))
        };
        self.nodes.iter().any(is_unserved)
    }

    /// The image's copies that what was asked for leads to.
    pub fn reached_copies(&self) -> impl Iterator<Item = &Arc<Source>> {
        let reached = self.reach(self.root, |_| true).into_iter();
        reached.filter_map(|index| self.nodes[index].copy.as_ref())
    }

    pub(super) fn shared_node(&self, index: usize, is_direct: bool) -> Option<Shared> {
        let Node { identity, sharing, .. } = &self.nodes[index];
        Some(Shared {
            identity: identity.clone(),
            why: sharing.clone()?,
            is_direct,
        })
    }

    /// The nodes that `start` leads to, itself first, by way of those that `goes_through` allows.
    pub(super) fn reach(&self, start: usize, goes_through: impl Fn(&Node) -> bool) -> Vec<usize> {
        let mut reached = vec![start];
        let mut next = 0;
        while let Some(node) = reached.get(next).map(|&index| &self.nodes[index]) {
            let needs = if goes_through(node) { &node.needs[..] } else { &[] };
            for &(_, need) in needs {
                if !reached.contains(&need) {
                    reached.push(need);
                }
            }
            next += 1;
        }
        reached
    }

    fn new(families: &[&Family], namespace: Namespace, vouched: &'a [String]) -> Self {
        let mut nodes = Vec::new();
        let mut add = |identity: &Identity, copy, sharing| {
            nodes.push(Node {
                identity: identity.clone(),
                copy,
                found: None,
                sharing,
                needs: Vec::new(),
            });
        };
        for family in families {
            // A library that was opened by name stays one library, whoever asks for it.
            let visible = if family.namespace == namespace {
                &family.copies[..]
            } else {
                &family.copies[..1]
            };
            for copy in visible {
                add(&copy.identity, Some(copy.clone()), None);
            }
            for shared in family.shared.iter() {
                add(&shared.identity, None, Some(shared.why.clone()));
            }
        }
        Self {
            nodes,
            root: 0,
            vouched,
            search: Search::default(),
        }
    }

    /// Breadth first, as the linker goes, since the first to ask for a name decides which file that is.
    fn complete(mut self) -> io::Result<Self> {
        let mut next = self.root;
        while let Some(node) = self.nodes.get(next) {
            if let Some((needed, search)) = node
                .found
                .as_ref()
                .map(|it| (it.facts.needed.clone(), it.search.clone()))
            {
                for name in needed.into_iter().filter(|name| !is_known(name)) {
                    let need = self.resolve(name.as_ref(), &search)?;
                    self.nodes[next].needs.push((name, need));
                }
            }
            next += 1;
        }
        for index in 0..self.nodes.len() {
            let Some(shared) = self.shared_node(index, false) else {
                continue;
            };
            for need in self.reach(index, |_| true) {
                if let Node {
                    copy: None,
                    sharing: sharing @ None,
                    ..
                } = &mut self.nodes[need]
                {
                    *sharing = Some(Sharing::NeededBy(shared.identity.name.clone()));
                }
            }
        }
        Ok(self)
    }

    fn resolve(&mut self, name: &Path, search: &SearchPath) -> io::Result<usize> {
        let name = &search.expand(name);
        let is_named = |node: &Node| {
            let is_shown = |copy: &Arc<Source>| copy.is_called(name.as_os_str().as_bytes());
            node.identity.answers_to(name) || node.copy.as_ref().is_some_and(is_shown)
        };
        if let Some(known) = self.nodes.iter().position(is_named) {
            return Ok(known);
        }

        let (path, found) = match self.search.open(name, search)? {
            Some((path, file)) => {
                let status = file.metadata()?;
                let found = Facts::read(&file).map_err(|flaw| flaw.to_string());
                let found = found.map(|facts| Found {
                    search: search.passed_to(&path, &facts),
                    file,
                    status,
                    facts,
                    lent: None,
                });
                (path, found)
            }
            None => (name.clone(), Err("its file was not found".to_owned())),
        };
        let identity = Identity::of(name, path, found.as_ref().ok());
        let is_same = |node: &Node| node.identity.is_same_file(&identity);
        if let Some(known) = self.nodes.iter().position(is_same) {
            return Ok(known);
        }

        let sharing = match &found {
            _ if is_vouched(self.vouched, name) => Some(Sharing::Vouched),
            // A link of another name may lead to a part of glibc.
            _ if identity.soname.as_ref().is_some_and(is_known) => Some(Sharing::Platform),
            Ok(found) if found.facts.is_go => Some(Sharing::Go),
            Ok(found) if found.facts.static_tls.is_some() => Some(Sharing::StaticTls),
            Ok(_) => None,
            Err(why) => Some(Sharing::Unreadable(why.clone())),
        };
        self.nodes.push(Node {
            identity,
            copy: None,
            found: found.ok(),
            sharing,
            needs: Vec::new(),
        });
        Ok(self.nodes.len() - 1)
    }
}
