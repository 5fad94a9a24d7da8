//! Describes an interface, so that the host can compare two sides' ideas of it.

use std::any::TypeId;
use std::collections::BTreeMap;

use abi_stable::StableAbi;
use abi_stable::std_types::{RVec, Tuple2};

use super::param::Param;
use super::value::Record;
use super::{Interface, Value};
use crate::abi::Definition;
pub use crate::abi::Member;
use crate::fork::Mutex;

/// The definitions of every named type and interface met so far.
#[derive(Default)]
pub struct Catalog {
    types: Vec<TypeId>,
    definitions: Vec<Definition>,
    is_for_signature: bool,
}

/// `I` and all that it mentions.
pub(crate) extern "C" fn describe<I: Interface + ?Sized>() -> RVec<Definition> {
    let mut catalog = Catalog::default();
    catalog.interface::<I>();
    catalog.definitions.into()
}

/// A hash of each method's signature and of the types in it. Objects within have their own.
pub fn signatures<I: Interface + ?Sized>() -> Vec<u64> {
    // Even an empty list gets an address of its own.
    let mut signatures = Vec::with_capacity(I::MEMBERS.len() + 1);
    signatures.extend(I::MEMBERS.iter().map(|&member| signature(member)));
    signatures
}

/// Those of a generic interface, which cannot have a static for each of its types.
pub fn generic_signatures<I: Interface + ?Sized>() -> &'static [u64] {
    static ALL: Mutex<BTreeMap<TypeId, &[u64]>> = Mutex::new(BTreeMap::new());
    if let Some(known) = ALL.locked().get(&TypeId::of::<I>()) {
        return known;
    }
    let signatures = signatures::<I>();
    ALL.locked()
        .entry(TypeId::of::<I>())
        .or_insert_with(|| signatures.leak())
}

/// It leaves out what may differ between two sides that agree: other interfaces, and the additions to a type.
pub(super) fn signature(member: fn(&mut Catalog) -> Member) -> u64 {
    let mut catalog = Catalog {
        is_for_signature: true,
        ..Catalog::default()
    };
    let own = member(&mut catalog);
    let texts = catalog
        .definitions
        .iter()
        .flat_map(|definition| &definition.members)
        .chain([&own]);
    // FNV-1a, since the standard library's hash may differ between compilers.
    let bytes = texts.flat_map(|member| member.text.bytes().chain([0]));
    bytes.fold(0xcbf2_9ce4_8422_2325, |hash: u64, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}

impl Catalog {
    /// Describes a method whose text starts with `opening`, such as `fn get(&self`.
    pub fn method<P: Param, R: Value>(&mut self, opening: &str) -> Member {
        let text = format!("{opening}{}) -> {}", P::name(self), R::describe(self));
        Member {
            text: text.into(),
            layout: Tuple2::<P::Wire, R::Wire>::LAYOUT,
        }
    }

    /// Describes a supertrait. A side that could clone its handles must never meet one that has a method to forbid that.
    pub fn supertrait<I: Interface + ?Sized>(&mut self) -> Member {
        let sharing = if I::IS_SHAREABLE {
            ", which takes only &self"
        } else {
            ""
        };
        Self::member::<()>(format!("extends {}{sharing}", self.interface::<I>()))
    }

    /// The fields or variants in `text`, which cross as a `P`.
    pub fn member<P: Param>(text: String) -> Member {
        Member {
            text: text.into(),
            layout: P::Wire::LAYOUT,
        }
    }

    /// Names a struct or enum that borrows, whose fields or variants are `members`.
    pub fn borrowing<P: Param>(&mut self, name: String, members: fn(&mut Self) -> Vec<Member>) -> String {
        self.define(TypeId::of::<P>(), name, false, members)
    }

    pub(super) fn interface<I: Interface + ?Sized>(&mut self) -> String {
        let members = |catalog: &mut Self| I::MEMBERS.iter().map(|member| member(catalog)).collect();
        if self.is_for_signature {
            I::NAME.to_owned()
        } else {
            self.define(TypeId::of::<I>(), I::NAME.to_owned(), true, members)
        }
    }

    pub(super) fn record<T: Record>(&mut self) -> String {
        let name = T::name(self);
        self.define(TypeId::of::<T>(), name, false, |catalog| {
            let mut members = vec![Self::member::<T::Parts>(T::definition(catalog))];
            if !catalog.is_for_signature {
                members.extend(T::additions(catalog));
            }
            members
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
        self.definitions.push(Definition {
            name: name.as_str().into(),
            is_interface,
            members: RVec::new(),
        });
        self.definitions[at].members = members(self).into();
        name
    }
}
