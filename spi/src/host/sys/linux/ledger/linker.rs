//! What an image has asked of the linker, and the other libraries' variables that it can write to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::fork::Mutex;
use crate::host::base::{Manifest, Root, RootKind};
use crate::host::sys::linux::linker::libraries::{self, Sharing};
use crate::host::sys::linux::linker::objects::Variable;
use crate::host::sys::linux::os::pages::peek;

#[derive(Default)]
pub(crate) struct Linker(pub Mutex<Links>);

#[derive(Default)]
pub(crate) struct Links {
    /// The shared libraries that it links, has opened, or has found a symbol in.
    pub reached: BTreeMap<PathBuf, Sharing>,
    /// The handles to itself that it has opened and not closed.
    pub own_handles: usize,
    pub variables: BTreeSet<Variable>,
}

impl Linker {
    pub fn reach(&self, library: &Path, why: Sharing) {
        let reached = &mut self.0.locked().reached;
        if why != Sharing::Platform && !reached.keys().any(|known| libraries::is_same(known, library)) {
            reached.insert(library.to_owned(), why);
        }
    }

    pub fn lasting_roots(&self, manifest: &Manifest) -> Vec<Root> {
        let root = |(library, why): (&PathBuf, &Sharing)| libraries::root(manifest, library, why);
        self.0.locked().reached.iter().filter_map(root).collect()
    }

    pub fn has_own_handle(&self) -> bool {
        self.0.locked().own_handles > 0
    }

    /// `owns` says whether one of some addresses goes with the image.
    pub fn roots(&self, connector: &str, owns: impl Fn(&[usize]) -> bool) -> Vec<Root> {
        let variables = self.0.locked().variables.clone();
        let root = |variable: &Variable| {
            let name = &variable.name;
            let (detail, advice) = match pointers_in(variable) {
                Some(pointers) if !owns(&pointers) => return None,
                Some(_) => ("leads into its memory", "put the earlier value back in a release hook"),
                None => (
                    "cannot be followed",
                    "let the process call `process_vm_readv`, or read `/proc/self/mem`",
                ),
            };
            Some(Root::new(
                RootKind::Call,
                connector,
                format!("the exported variable `{name}` {detail}"),
                advice,
            ))
        };
        let dangling = variables.iter().filter_map(root);
        let handle = self.has_own_handle().then(|| {
            Root::new(
                RootKind::Linker,
                connector,
                "it has opened itself with `dlopen`",
                "close that handle in a release hook",
            )
        });
        dangling.chain(handle).collect()
    }
}

/// `None` if the process may not look at its own memory.
fn pointers_in(variable: &Variable) -> Option<Vec<usize>> {
    let mut words = variable.read();
    if let ([list], true) = (&words[..], variable.name.ends_with("environ")) {
        // Another thread's `setenv` may free the list meanwhile.
        let mut next = *list;
        let mut buffer = [0; 128];
        while words.last() != Some(&0)
            && let read @ [_, ..] = peek(next, &mut buffer)
        {
            next += size_of_val(read);
            words.extend(read.split_inclusive(|&entry| entry == 0).next().unwrap_or_default());
        }
        let is_blind = || peek((&raw const next).expose_provenance(), &mut [0]).is_empty();
        if words.last() != Some(&0) && is_blind() {
            return None;
        }
    }
    Some(words)
}
