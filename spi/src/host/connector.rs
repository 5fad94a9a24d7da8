//! One opened connector: what it registered, and the calls that reach it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::compare::compare;
use super::file::Content;
use super::party::Party;
use super::sync::Lock;
use super::{Manifest, sys};
use crate::abi::{ConnectorTable, Describe, Ending, Object, Refusal};

/// What a loaded connector is and offers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ConnectorInfo {
    /// Its name, versions and parents.
    #[serde(flatten)]
    pub manifest: Manifest,
    /// The file that it was loaded from.
    pub path: PathBuf,
    /// Its hooks, in the order in which they run.
    pub hooks: Vec<String>,
    /// The interfaces that it exports.
    pub interfaces: Vec<String>,
    /// How many `exercise!` functions it has.
    pub exercises: usize,
}

/// Its `unsafe` methods all ask for one thing: the image stays mapped during the call.
pub(super) struct Connector {
    pub content: Arc<Content>,
    table: ConnectorTable,
    /// Each with its `order`.
    pub hooks: Vec<(i32, String)>,
    exports: Vec<String>,
    exercises: usize,
}

/// The side that expects an interface: the host, or the image that `party` stands for.
pub(super) struct Caller<'a> {
    pub party: Option<&'a Party>,
    pub describe: Describe,
}

impl Connector {
    pub fn discover(image: &sys::Image, party: &Party) -> Result<Self, String> {
        let (table, address) = image.entry()?;
        party.set_base(address);
        // SAFETY: the manifest's ABI version is ours, and `image` owns its mooring.
        let contents = unsafe { (table.open)(image.mooring()) }.into_result()?;
        Ok(Self {
            content: party.content.clone(),
            table,
            hooks: contents.hooks.iter().map(|hook| (hook.order, hook.name.to_string())).collect(),
            exports: contents.exports.iter().map(ToString::to_string).collect(),
            exercises: contents.exercises,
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
        }
    }

    pub fn export(&self, interface: &str) -> Option<usize> {
        self.exports.iter().position(|name| name == interface)
    }

    pub unsafe fn init(&self) -> Result<(), String> {
        if let Some((_, name)) = self.exports.iter().enumerate().find(|(at, name)| self.export(name) != Some(*at)) {
            return Err(format!("it exports `{name}` more than once"));
        }
        finished((self.table.init)())
    }

    pub unsafe fn exercise(&self) -> Result<(), String> {
        finished((self.table.exercise)())
    }

    pub unsafe fn run_hook(&self, index: usize, budget: Duration) -> Ending {
        (self.table.run_hook)(index, budget.as_nanos().try_into().unwrap_or(u64::MAX))
    }

    /// A new object of an export that matches what `caller` expects.
    pub unsafe fn make(&self, export: usize, caller: Caller<'_>) -> Result<Object, Refusal> {
        let connector = || self.name().into();
        let (content, base) = caller.party.map_or((0, 0), |party| (party.content.id, party.base()));
        let pair = (export, content, (caller.describe as usize).wrapping_sub(base));
        if !self.content.matched.locked().contains(&pair) {
            compare(&(caller.describe)(), &(self.table.describe)(export))
                .map_err(|difference| Refusal::Mismatch { connector: connector(), difference: difference.into() })?;
            let mut matched = self.content.matched.locked();
            // A parent outlives any number of its children's upgrades.
            if matched.len() >= 1024 {
                matched.clear();
            }
            matched.insert(pair);
        }
        (self.table.make)(export).into_result().map_err(|message| Refusal::Panicked { connector: connector(), message })
    }
}

fn finished(ending: Ending) -> Result<(), String> {
    match ending {
        Ending::Ok => Ok(()),
        Ending::Failed(message) => Err(message.into()),
        Ending::Panicked(message) => Err(format!("panicked: {message}")),
    }
}
