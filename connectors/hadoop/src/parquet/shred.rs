//! Flattens nested arrays into Parquet's leaves, with their definition and repetition levels.

use std::slice::IterMut;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_schema::DataType;
use parquet::errors::Result;

use super::leaf::Leaf;

/// One entry of a leaf: a value, or the NULL or empty list that stands where its values would.
#[derive(Clone, Copy)]
pub struct Slot {
    /// How many of the optional and repeated levels above it are present.
    pub definition: i16,
    /// The depth of the list that it continues; 0 starts a row.
    pub repetition: i16,
    /// Its position in the array at hand, if it is present that far.
    pub index: usize,
}

/// The levels that a slot has if it is present at some node.
#[derive(Clone, Copy)]
struct Depth {
    definition: i16,
    repetition: i16,
}

/// Writes a top-level column to as many of `leaves` as it has.
pub fn column(array: &dyn Array, leaves: &mut IterMut<'_, Leaf>) -> Result<()> {
    let slots = (0..array.len()).map(|index| Slot { definition: 0, repetition: 0, index }).collect();
    optional(array, slots, Depth { definition: 0, repetition: 0 }, leaves)
}

fn optional(array: &dyn Array, mut slots: Vec<Slot>, depth: Depth, leaves: &mut IterMut<'_, Leaf>) -> Result<()> {
    let nulls = array.nulls();
    for slot in slots.iter_mut().filter(|slot| slot.definition == depth.definition) {
        slot.definition += i16::from(nulls.is_none_or(|nulls| nulls.is_valid(slot.index)));
    }
    present(array, slots, Depth { definition: depth.definition + 1, ..depth }, leaves)
}

fn present(array: &dyn Array, slots: Vec<Slot>, depth: Depth, leaves: &mut IterMut<'_, Leaf>) -> Result<()> {
    let within = Depth { definition: depth.definition + 1, repetition: depth.repetition + 1 };
    match array.data_type() {
        DataType::Struct(_) => {
            array.as_struct().columns().iter().try_for_each(|field| optional(field, slots.clone(), depth, leaves))
        }
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            optional(list.values(), items(&slots, list.value_offsets(), within), within, leaves)
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let slots = items(&slots, map.value_offsets(), within);
            present(map.keys(), slots.clone(), within, leaves)?;
            optional(map.values(), slots, within, leaves)
        }
        _ => {
            leaves.next().expect("the schema has a leaf for each of the array's").write(array, &slots, depth.definition)
        }
    }
}

/// Replaces each slot that has a list of items by a slot for each item.
fn items(slots: &[Slot], offsets: &[i32], within: Depth) -> Vec<Slot> {
    let mut items = Vec::with_capacity(slots.len());
    for &slot in slots {
        let is_present = slot.definition + 1 == within.definition;
        let range = if is_present { offsets[slot.index] as usize..offsets[slot.index + 1] as usize } else { 0..0 };
        let repetition = |index| if index == range.start { slot.repetition } else { within.repetition };
        items.extend(range.clone().map(|index| Slot {
            definition: within.definition,
            repetition: repetition(index),
            index,
        }));
        items.extend(range.is_empty().then_some(slot));
    }
    items
}
