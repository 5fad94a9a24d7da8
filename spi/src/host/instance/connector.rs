//! One opened connector: what it registered, and the calls that reach it.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::compare::compare;
use crate::abi::{ConnectorTable, Describe, Ending, Object, Refusal};
use crate::host::base::{ConnectorInfo, LibraryInfo};
use crate::host::files::Content;
use crate::host::sys;

/// Its `unsafe` methods all ask for one thing: the image stays mapped during the call.
pub(crate) struct Connector {
    pub content: Arc<Content>,
    table: ConnectorTable,
    /// Of its entry point.
    pub address: usize,
    /// Each with its `order`.
    pub hooks: Vec<(i32, String)>,
    exports: Vec<String>,
    exercises: usize,
    libraries: Vec<LibraryInfo>,
    static_tls: Option<String>,
}

/// A connector's `init`, to take to another thread.
pub(crate) struct Init(extern "C" fn() -> Ending);

/// A loader's connectors, in the order of their names. There are none until loading ends.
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
}

impl Connector {
    pub fn discover(image: &sys::Image, content: Arc<Content>) -> Result<Self, String> {
        let (table, address) = sys::entry::enter(image.library())?;
        // SAFETY: the manifest's ABI version is ours, and `image` owns its `HostLink`.
        let contents = unsafe { (table.open)(image.link()) }.into_result()?;
        Ok(Self {
            content,
            table,
            address,
            hooks: contents
                .hooks
                .iter()
                .map(|hook| (hook.order, hook.name.to_string()))
                .collect(),
            exports: contents.exports.iter().map(ToString::to_string).collect(),
            exercises: contents.exercises,
            libraries: image.libraries(),
            static_tls: image.static_tls(),
        })
    }

    pub fn name(&self) -> &str {
        &self.content.manifest.name
    }

    pub fn info(&self) -> ConnectorInfo {
        ConnectorInfo {
            manifest: self.content.manifest.clone(),
            path: self.content.path.clone(),
            hooks: self.hooks.iter().map(|(_, name)| name.clone()).collect(),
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
        Ok(self.content.may_have_init.then_some(Init(self.table.init)))
    }

    pub unsafe fn exercise(&self) -> Result<(), String> {
        finished((self.table.exercise)())
    }

    pub unsafe fn run_hook(&self, index: usize, budget: Duration) -> Ending {
        (self.table.run_hook)(index, budget.as_nanos().try_into().unwrap_or(u64::MAX))
    }

    /// A new object of an export that matches what `caller` expects.
    pub unsafe fn make(&self, export: usize, caller: Caller) -> Result<Object, Refusal> {
        let connector = || self.name().into();
        let (content, base) = caller.image.unwrap_or_default();
        let pair = (export, content, (caller.describe as usize).wrapping_sub(base));
        if !self.content.matched.locked().contains(&pair) {
            compare(&(caller.describe)(), &(self.table.describe)(export)).map_err(|difference| Refusal::Mismatch {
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
        (self.table.make)(export)
            .into_result()
            .map_err(|message| Refusal::Panicked {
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
        finished(self.0())
    }
}

fn finished(ending: Ending) -> Result<(), String> {
    match ending {
        Ending::Ok => Ok(()),
        Ending::Failed(message) => Err(message.into()),
        Ending::Panicked(message) => Err(format!("panicked: {message}")),
    }
}
