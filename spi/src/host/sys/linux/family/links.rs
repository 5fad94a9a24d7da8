//! The symbols that a copy looks for in the rest of its image. Their addresses differ from one image to the next.

use std::ffi::CStr;

use crate::host::base::Manifest;
use crate::host::sys::linux::elf::{Edit, Import};
use crate::host::sys::linux::intercept::imports::Word;
use crate::host::sys::linux::intercept::thunks::Table;

/// The families of an image that share their libraries and symbols. It has the position of the first of them.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Namespace(pub usize);

impl Namespace {
    pub const CONNECTORS: Self = Self(0);
}

/// The image that a family is for.
pub(crate) struct Setting<'a> {
    pub manifest: &'a Manifest,
    pub thunks: &'a Table,
    pub namespace: Namespace,
    /// The address of its `HostLink`, if the family is the connector's own.
    pub link: Option<usize>,
    /// Whether the image may be reset in place, and so has to renew its thread-locals.
    pub may_reset: bool,
    /// Finds a symbol in what stands for the image's global scope.
    pub look_up: &'a dyn Fn(&CStr) -> Option<Word>,
    /// Finds the image's one definition of a C++ unique symbol.
    pub unique: &'a dyn Fn(&CStr) -> Option<Word>,
}

/// Every question that was put to the image when one file was copied.
#[derive(Default)]
pub(super) struct Links(Vec<Link>);

struct Link {
    symbol: Import,
    question: Question,
    was_found: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Question {
    Global,
    Unique,
}

impl Question {
    fn ask(self, symbol: &Import, setting: &Setting<'_>) -> Option<Word> {
        match self {
            Self::Global => (setting.look_up)(&symbol.name),
            Self::Unique => (setting.unique)(&symbol.name),
        }
    }
}

impl Links {
    pub fn ask(&mut self, question: Question, symbol: &Import, setting: &Setting<'_>) -> Option<Word> {
        let address = question.ask(symbol, setting);
        // The connector's own family comes first, so it has nothing to find in any image.
        if setting.link.is_none() {
            self.0.push(Link {
                symbol: symbol.clone(),
                question,
                was_found: address.is_some(),
            });
        }
        address
    }

    /// Whether the copy has an address that the next image will have to change.
    pub fn has_addresses(&self) -> bool {
        self.0.iter().any(|link| link.was_found)
    }

    /// The edits that fit the copy to another image. `None` if that image has other symbols than the first had.
    pub fn renewed(&self, setting: &Setting<'_>) -> Option<Vec<Edit>> {
        let mut edits = Vec::new();
        for link in &self.0 {
            let address = link.question.ask(&link.symbol, setting);
            if address.is_some() != link.was_found {
                return None;
            }
            if let Some(address) = address
                && !link.symbol.is_thread_local()
            {
                edits.push(link.symbol.bound_to(address));
            }
        }
        Some(edits)
    }
}
