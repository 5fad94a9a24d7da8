//! Schemas, which are copied on arrival.

use arrow_schema::Schema;
use arrow_schema::ffi::FFI_ArrowSchema;

use crate::interface::conversions::convert;
use crate::panic::or_refuse;
use crate::{Handle, Value, interface};

/// Keeps memory alive, and the code that frees it mapped.
#[interface(name = "unmoor.ArrowData")]
pub trait Keeper {}

/// A structure of the C data interface that stays with its maker, which releases it.
#[derive(Value)]
pub struct Exported {
    pub address: usize,
    pub keeper: Handle<dyn Keeper>,
}

struct Kept<T>(#[expect(dead_code, reason = "it is read through its address")] Box<T>);

// SAFETY: nothing is done with it but dropping it, which the C data interface allows on any thread.
unsafe impl<T> Send for Kept<T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for Kept<T> {}

impl<T> Keeper for Kept<T> {}

impl Exported {
    #[track_caller]
    pub fn new<T: 'static>(structure: T) -> Self {
        let structure = Box::new(structure);
        Self {
            address: (&raw const *structure).expose_provenance(),
            keeper: Handle::new(Kept(structure)),
        }
    }
}

convert!([] Schema as Exported: |_| "ArrowSchema", |schema| export(&schema), |exported| import(&exported));

fn export(schema: &Schema) -> Exported {
    // The C data interface has no room for a nul in a name.
    Exported::new(or_refuse(FFI_ArrowSchema::try_from(schema)))
}

fn import(exported: &Exported) -> Schema {
    // SAFETY: `export` made the structure, and its sender is mapped until this returns.
    let schema = unsafe { &*std::ptr::with_exposed_provenance::<FFI_ArrowSchema>(exported.address) };
    Schema::try_from(schema).expect("the other side's Arrow has a type that this one lacks")
}
