//! One opened connector: what it registered, and the calls that reach it.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::compare::compare;
use super::routines::{Hook, Routine, Routines, run_each};
use crate::LookupError;
use crate::abi::{ConnectorTable, Describe, Ending, Object, Refusal};
use crate::host::base::{ConnectorInfo, LibraryInfo};
use crate::host::files::Content;

/// Its `unsafe` methods all ask for one thing: the image stays mapped during the call.
pub(crate) struct Connector {
    pub content: Arc<Content>,
    /// Only a connector in Rust has one, and so has exports.
    pub(super) table: Option<ConnectorTable>,
    pub(super) exports: Vec<String>,
    pub(super) routines: Routines,
    /// A connector in Rust runs all of its own as one routine.
    pub(super) exercises: usize,
    pub(super) libraries: Vec<LibraryInfo>,
    pub(super) static_tls: Option<String>,
}

/// A connector's `init` functions, to take to another thread.
pub(crate) struct Init(Vec<Routine>);

/// A loader's connectors, in the order in which they were loaded. There are none until loading ends.
#[derive(Default)]
pub(crate) struct Connectors(OnceLock<Vec<Connector>>);

/// The side that expects an interface.
pub(crate) struct Caller {
    /// The id of its file's content, and the address of its entry point. `None` for the host.
    pub image: Option<(u64, usize)>,
    pub describe: Describe,
}

impl Connectors {
    pub fn set(&self, connectors: Vec<Connector>) {
        self.0.get_or_init(|| connectors);
    }

    pub fn all(&self) -> &[Connector] {
        self.0.get().map_or(&[], Vec::as_slice)
    }

    /// For messages about the loader as a whole.
    pub fn names(&self) -> String {
        self.all().iter().map(Connector::name).collect::<Vec<_>>().join(", ")
    }

    pub fn exports(&self, interface: &str) -> impl Iterator<Item = (&Connector, usize)> {
        self.all()
            .iter()
            .filter_map(move |connector| Some((connector, connector.export(interface)?)))
    }

    /// A new object for the host, from the one connector that exports `interface`, or from the one with this `name`.
    ///
    /// # Safety
    ///
    /// The images are mapped.
    pub unsafe fn make(&self, name: Option<&str>, interface: &str, describe: Describe) -> Result<Object, LookupError> {
        let found: Vec<_> = self
            .exports(interface)
            .filter(|(connector, _)| name.is_none_or(|name| name == connector.name()))
            .collect();
        match found[..] {
            [(connector, export)] => {
                // SAFETY: the caller's promise.
                let made = unsafe { connector.make(export, Caller { image: None, describe }) };
                made.map_err(|refusal| refusal.into_error(interface))
            }
            [] => Err(LookupError::NotExported {
                interface: interface.to_owned(),
                searched: format!("`{}`", name.map_or_else(|| self.names(), str::to_owned)),
            }),
            _ => Err(LookupError::Ambiguous {
                interface: interface.to_owned(),
                connectors: found.iter().map(|(connector, _)| connector.name().to_owned()).collect(),
            }),
        }
    }

    /// Runs the exercises, until one fails or panics.
    ///
    /// # Safety
    ///
    /// The images are mapped.
    pub unsafe fn exercise(&self) -> Result<(), String> {
        for connector in self.all() {
            // SAFETY: the caller's promise.
            unsafe { run_each(&connector.routines.exercises) }?;
        }
        Ok(())
    }
}

impl Connector {
    pub fn hooks(&self) -> &[Hook] {
        &self.routines.hooks
    }

    pub fn name(&self) -> &str {
        &self.content.manifest.name
    }

    pub fn info(&self) -> ConnectorInfo {
        ConnectorInfo {
            manifest: self.content.manifest.clone(),
            path: self.content.spec.path.clone(),
            hooks: self.hooks().iter().map(|hook| hook.name.clone()).collect(),
            interfaces: BTreeSet::from_iter(&self.exports).into_iter().cloned().collect(),
            exercises: self.exercises,
            libraries: self.libraries.clone(),
            static_tls: self.static_tls.clone(),
        }
    }

    pub fn export(&self, interface: &str) -> Option<usize> {
        self.exports.iter().position(|name| name == interface)
    }

    /// What is left to do of its load, unless it is unfit.
    pub fn init(&self) -> Result<Option<Init>, String> {
        if let Some((_, name)) = self
            .exports
            .iter()
            .enumerate()
            .find(|(at, name)| self.export(name) != Some(*at))
        {
            return Err(format!("it exports `{name}` more than once"));
        }
        let inits = &self.routines.inits;
        Ok((!inits.is_empty()).then(|| Init(inits.clone())))
    }

    pub unsafe fn run_hook(&self, index: usize, budget: Duration) -> Ending {
        // SAFETY: the caller's promise.
        unsafe { self.hooks()[index].routine.run(Some(budget)) }
    }

    /// A new object of an export that matches what `caller` expects.
    pub unsafe fn make(&self, export: usize, caller: Caller) -> Result<Object, Refusal> {
        let table = self.table.as_ref().expect("it has an export");
        let connector = || self.name().into();
        let (content, base) = caller.image.unwrap_or_default();
        let pair = (export, content, (caller.describe as usize).wrapping_sub(base));
        if !self.content.matched.locked().contains(&pair) {
            compare(&(caller.describe)(), &(table.describe)(export)).map_err(|difference| Refusal::Mismatch {
                connector: connector(),
                difference: difference.into(),
            })?;
            let mut matched = self.content.matched.locked();
            // A parent outlives any number of its children's upgrades.
            if matched.len() >= 1024 {
                matched.clear();
            }
            matched.insert(pair);
        }
        (table.make)(export).into_result().map_err(|message| Refusal::Panicked {
            connector: connector(),
            message,
        })
    }
}

impl Init {
    /// # Safety
    ///
    /// The image stays mapped during the call.
    pub unsafe fn run(self) -> Result<(), String> {
        // SAFETY: the caller's promise.
        unsafe { run_each(&self.0) }
    }
}
