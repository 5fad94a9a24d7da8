//! From an image that the linker has loaded to a connector, for each kind of connector.

use std::sync::Arc;

use super::c_services::HOST_TABLE;
use super::routines::Routines;
use super::services::ADDITIONS;
use super::{Connector, Instance};
use crate::host::base::ConnectorKind;
use crate::host::sys;

/// A connector whose constructors have yet to run.
pub(crate) struct Linked {
    described: Routines,
}

impl Linked {
    /// Tells the image of its host, which only stores pointers, and finds the functions that the embedder has named.
    pub fn new(image: &sys::Image, instance: &Arc<Instance>) -> Result<Self, String> {
        match instance.content.manifest.kind {
            ConnectorKind::Rust => sys::entry::offer(image.library(), &ADDITIONS),
            ConnectorKind::C => _ = sys::entry::enter_c(image.library(), &HOST_TABLE, instance.reference())?,
            ConnectorKind::Plain => {}
        }
        let described = match &instance.content.spec.description {
            Some(description) => Routines::described(description, image, &instance.may_retire_threads)?,
            None => Routines::default(),
        };
        Ok(Self { described })
    }

    /// Asks the image what its constructors have registered.
    pub fn discover(self, image: &sys::Image, instance: &Arc<Instance>) -> Result<Connector, String> {
        let content = &instance.content;
        let mut connector = Connector {
            content: content.clone(),
            table: None,
            exports: Vec::new(),
            routines: Routines::default(),
            exercises: 0,
            libraries: image.libraries(),
            static_tls: image.static_tls(),
        };
        match content.manifest.kind {
            ConnectorKind::Rust => {
                let (table, address) = sys::entry::enter(image.library())?;
                // SAFETY: the manifest's ABI version is ours, and `image` owns its `HostLink`.
                let contents = unsafe { (table.open)(image.link()) }.into_result()?;
                instance.set_base(address);
                connector.routines = Routines::of_rust(&table, &contents, content.may_have_init);
                connector.exports = contents.exports.iter().map(ToString::to_string).collect();
                connector.exercises = contents.exercises;
                connector.table = Some(table);
            }
            ConnectorKind::C => {
                let entries = sys::entry::enter_c(image.library(), &HOST_TABLE, instance.reference())?;
                // SAFETY: that is the header's list, and `image` is mapped.
                connector.routines = unsafe { Routines::of_c(entries, &instance.may_retire_threads) };
                connector.exercises = connector.routines.exercises.len();
            }
            ConnectorKind::Plain => {}
        }
        connector.exercises += self.described.exercises.len();
        connector.routines.extend(self.described);
        instance.loader.symbols.add(connector.name(), image.exports());
        Ok(connector)
    }
}
