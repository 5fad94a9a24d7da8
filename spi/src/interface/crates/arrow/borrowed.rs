//! Remembers which buffers belong to another image.
//!
//! When the host passes a source's batch on to a sink, the sink must come to hold the source
//! directly. If it held the host's arrays instead, their lease would outlive the job, and a sink
//! that frees its buffers in a release hook would wait for that hook for ever.

use std::collections::{BTreeMap, HashSet};
use std::panic::AssertUnwindSafe;
use std::ptr::NonNull;
use std::sync::{Arc, Weak};

use arrow_buffer::alloc::Allocation;
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_data::ArrayData;
use arrow_data::ffi::FFI_ArrowArray;

use super::schema::Keeper;
use crate::Handle;
use crate::fork::Mutex;

type Keepers = Vec<Handle<dyn Keeper>>;

/// Keyed by a buffer's address and then its [`BorrowedBuffer`]'s, since the same memory can arrive twice.
/// Each has the address at which it ends.
type BorrowedBuffers = BTreeMap<(usize, usize), (usize, Weak<Keepers>)>;

static BORROWED: Mutex<BorrowedBuffers> = Mutex::new(BTreeMap::new());

/// The owner of one borrowed buffer.
struct BorrowedBuffer {
    address: usize,
    _keepers: AssertUnwindSafe<Arc<Keepers>>,
}

impl BorrowedBuffer {
    fn key(&self) -> (usize, usize) {
        (self.address, std::ptr::from_ref(self).addr())
    }
}

impl Drop for BorrowedBuffer {
    fn drop(&mut self) {
        BORROWED.locked().remove(&self.key());
    }
}

/// Makes each buffer of `data` that is still in `exported`'s memory hold `keepers`.
pub fn hold(data: ArrayData, exported: &FFI_ArrowArray, keepers: Arc<Keepers>) -> ArrayData {
    let mut lent = HashSet::new();
    addresses(exported, &mut lent);
    map_buffers(data, &mut |buffer| {
        // Arrow copies what is misaligned.
        if !lent.contains(&buffer.as_ptr()) {
            return buffer.clone();
        }
        let owner = Arc::new(BorrowedBuffer {
            address: buffer.as_ptr().addr(),
            _keepers: AssertUnwindSafe(keepers.clone()),
        });
        BORROWED.locked().insert(
            owner.key(),
            (buffer.as_ptr_range().end.addr(), Arc::downgrade(&keepers)),
        );
        // SAFETY: the keepers own this memory, and the owner holds them.
        unsafe { alias(buffer, owner) }
    })
}

fn addresses(array: &FFI_ArrowArray, found: &mut HashSet<*const u8>) {
    found.extend((0..array.num_buffers()).map(|index| array.buffer(index)));
    let children = (0..array.num_children()).map(|index| array.child(index));
    for child in children.chain(array.dictionary()) {
        addresses(child, found);
    }
}

/// Splits `data` into arrays that hold only this side's memory, and the keepers of the rest.
///
/// The arrays are valid only while the keepers live.
pub fn pass_on(data: ArrayData) -> (ArrayData, Keepers) {
    let mut found: Vec<Arc<Keepers>> = Vec::new();
    // The clone leaves `data` holding its keepers until they have been found.
    let passed = map_buffers(data.clone(), &mut |buffer| {
        let Some(keepers) = keepers_of(buffer) else {
            return buffer.clone();
        };
        if !found.iter().any(|other| Arc::ptr_eq(other, &keepers)) {
            found.push(keepers);
        }
        // SAFETY: the keepers own this memory, and travel with the arrays.
        unsafe { alias(buffer, Arc::new(())) }
    });
    (
        passed,
        found.iter().flat_map(|keepers| keepers.iter().cloned()).collect(),
    )
}

/// A slice that has been through another version of Arrow starts within the buffer that was lent.
fn keepers_of(buffer: &Buffer) -> Option<Arc<Keepers>> {
    let start = buffer.data_ptr().addr().get();
    let end = buffer.as_ptr_range().end.addr();
    let borrowed = BORROWED.locked();
    let nearest = borrowed.range(..=(start, usize::MAX)).rev().map(|(_, lent)| lent);
    nearest
        .take_while(|lent| lent.0 > start)
        .filter(|lent| lent.0 >= end)
        .find_map(|lent| lent.1.upgrade())
}

/// # Safety
///
/// The memory lives as long as the result is used.
unsafe fn alias(buffer: &Buffer, owner: Arc<dyn Allocation>) -> Buffer {
    // SAFETY: the caller's promise.
    unsafe { Buffer::from_custom_allocation(NonNull::from(buffer.as_slice()).cast(), buffer.len(), owner) }
}

/// Replaces each buffer of `data`, its children and its dictionaries by one with the same bytes.
fn map_buffers(data: ArrayData, replace: &mut dyn FnMut(&Buffer) -> Buffer) -> ArrayData {
    let children = data
        .child_data()
        .iter()
        .map(|child| map_buffers(child.clone(), replace))
        .collect();
    // An empty buffer's address means nothing, and it needs no owner.
    let mut replace = |buffer: &Buffer| {
        if buffer.is_empty() {
            Buffer::from_vec(Vec::<i128>::new())
        } else {
            replace(buffer)
        }
    };
    let buffers = data.buffers().iter().map(&mut replace).collect();
    let nulls = data
        .nulls()
        .map(|nulls| NullBuffer::new(BooleanBuffer::new(replace(nulls.buffer()), nulls.offset(), nulls.len())));
    // SAFETY: the bytes are the same, so the array is as valid as it was.
    unsafe {
        data.into_builder()
            .buffers(buffers)
            .nulls(nulls)
            .child_data(children)
            .build_unchecked()
    }
}

#[cfg(test)]
mod tests {
    use arrow_array::{Array, Int64Array};

    use super::*;
    use crate::interface::crates::arrow::schema::Exported;

    #[test]
    fn a_slice_that_has_been_through_another_arrow_is_still_known_as_borrowed() {
        let numbers = Int64Array::from_iter_values(0..100);
        let lent = numbers.slice(10, 80).into_data();
        let held = hold(
            lent.clone(),
            &FFI_ArrowArray::new(&lent),
            Arc::new(vec![Exported::new(()).keeper]),
        );
        let keepers_of = |offset, length| {
            // SAFETY: `numbers` outlives it.
            let bare = unsafe { alias(numbers.values().slice(offset, length).inner(), Arc::new(())) };
            pass_on(Int64Array::new(bare.into(), None).into_data()).1.len()
        };
        assert_eq!([keepers_of(10, 80), keepers_of(11, 5), keepers_of(89, 1)], [1; 3]);
        assert_eq!([keepers_of(9, 5), keepers_of(10, 81), keepers_of(90, 1)], [0; 3]);
        drop(held);
        assert_eq!(keepers_of(11, 5), 0);
    }
}
