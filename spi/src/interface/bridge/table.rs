//! What both processes know of an interface.

use std::any::TypeId;
use std::ffi::c_void;

use super::exports::Receiver;
use super::fault::Result;
use super::peer::{Incoming, Outgoing};
use crate::abi::{Describe, Method, Table};

/// An interface without its type. `#[interface]` makes one.
pub struct Bridge {
    pub(crate) name: &'static str,
    pub(crate) describe: Describe,
    pub(super) id: TypeId,
    pub(super) is_shareable: bool,
    pub(super) signatures: fn() -> &'static [u64],
    /// Finds the table of an interface that it extends, given its own.
    pub(super) find: unsafe fn(Table, TypeId) -> Option<Table>,
    pub(super) supertraits: &'static [&'static Self],
    /// The table of a proxy.
    pub(super) stubs: &'static [Method],
    /// One for each method, which in a table come after the supertraits.
    pub(super) servers: &'static [Server],
}

/// Makes one method's calls for the other side.
pub struct Server {
    pub(super) receiver: Receiver,
    /// Whether it is an ordinary method whose result borrows. Such a call is sent as a task, which keeps the borrows alive.
    /// The first poll runs the method, on the caller's partner thread, and has to finish it.
    pub(super) is_blocking: bool,
    pub(super) serve: unsafe fn(Result<Entry>, &mut Incoming<'_>, &mut Outgoing<'_>) -> Result<()>,
}

/// A method, and the object to call it on.
pub(super) struct Entry(pub Method, pub *mut c_void);

impl Bridge {
    /// Itself, and then all that it extends. A request names an interface by its place here.
    pub(super) fn family(&'static self) -> Box<dyn Iterator<Item = &'static Self>> {
        let inherited = self.supertraits.iter().flat_map(|supertrait| supertrait.family());
        Box::new(std::iter::once(self).chain(inherited))
    }

    /// The methods of the family's `member` that both sides mean the same by.
    ///
    /// # Safety
    ///
    /// `table` is that of an object of this interface, whose maker is mapped.
    pub(super) unsafe fn agreed(&self, table: Table, member: &Self) -> &[Method] {
        // SAFETY: the caller's promise, and a table has `count` methods and signatures.
        unsafe {
            let Some(table) = (self.find)(table, member.id).filter(|table| table.count > 0) else {
                return &[];
            };
            let offered = std::slice::from_raw_parts(table.signatures, table.count);
            let pairs = offered.iter().zip((member.signatures)());
            let count = pairs.take_while(|(theirs, ours)| theirs == ours).count();
            std::slice::from_raw_parts(table.methods, count)
        }
    }
}
