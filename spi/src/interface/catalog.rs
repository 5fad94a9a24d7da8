//! Describes an interface, so that the host can compare two sides' ideas of it.

use std::any::TypeId;

use abi_stable::StableAbi;
use abi_stable::std_types::{RVec, Tuple2};

use super::param::Param;
use super::value::Record;
use super::{Interface, Value};
use crate::abi::Definition;
pub use crate::abi::Member;

/// The definitions of every named type and interface met so far.
#[derive(Default)]
pub struct Catalog {
    types: Vec<TypeId>,
    definitions: Vec<Definition>,
    stops_at_interfaces: bool,
}

/// `I` and all that it mentions.
pub(crate) extern "C" fn describe<I: Interface + ?Sized>() -> RVec<Definition> {
    let mut catalog = Catalog::default();
    catalog.interface::<I>();
    catalog.definitions.into()
}

/// A hash of each method's signature and of the types in it. Objects within have their own.
pub fn signatures<I: Interface + ?Sized>() -> Vec<u64> {
    let signature = |member: &fn(&mut Catalog) -> Member| {
        let mut catalog = Catalog { stops_at_interfaces: true, ..Catalog::default() };
        let method = member(&mut catalog);
        let texts = catalog.definitions.iter().flat_map(|definition| &definition.members).chain([&method]);
        // FNV-1a, since the standard library's hash may differ between compilers.
        let bytes = texts.flat_map(|member| member.text.bytes().chain([0]));
        bytes.fold(0xcbf2_9ce4_8422_2325, |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
    };
    I::MEMBERS.iter().map(signature).collect()
}

impl Catalog {
    /// Describes a method whose text starts with `opening`, such as `fn get(&self`.
    pub fn method<P: Param, R: Value>(&mut self, opening: &str) -> Member {
        let mut parts = vec![opening.to_owned()];
        P::describe(self, &mut parts);
        let text = format!("{}) -> {}", parts.join(", "), R::describe(self));
        Member { text: text.into(), layout: Tuple2::<P::Wire, R::Wire>::LAYOUT }
    }

    pub(super) fn interface<I: Interface + ?Sized>(&mut self) -> String {
        let members = |catalog: &mut Self| I::MEMBERS.iter().map(|member| member(catalog)).collect();
        if self.stops_at_interfaces {
            I::NAME.to_owned()
        } else {
            self.define(TypeId::of::<I>(), I::NAME.to_owned(), true, members)
        }
    }

    pub(super) fn record<T: Record>(&mut self) -> String {
        let name = T::name(self);
        self.define(TypeId::of::<T>(), name, false, |catalog| {
            vec![Member { text: T::definition(catalog).into(), layout: <T::Parts as Value>::Wire::LAYOUT }]
        })
    }

    fn define(
        &mut self,
        id: TypeId,
        mut name: String,
        is_interface: bool,
        members: fn(&mut Self) -> Vec<Member>,
    ) -> String {
        if let Some(known) = self.types.iter().position(|&known| known == id) {
            return self.definitions[known].name.to_string();
        }
        // Two modules may each have an `Error`.
        while self.definitions.iter().any(|other| other.name == name.as_str()) {
            name.push('\'');
        }
        // Entered before its members are, since they may mention it.
        let at = self.definitions.len();
        self.types.push(id);
        self.definitions.push(Definition { name: name.as_str().into(), is_interface, members: RVec::new() });
        self.definitions[at].members = members(self).into();
        name
    }
}
