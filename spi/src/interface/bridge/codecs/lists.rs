//! Any number of items. Numbers cross as one run of bytes.

use abi_stable::std_types::RVec;

use crate::interface::bridge::codec::Codec;
use crate::interface::bridge::fault::{Fault, Result, ensure};
use crate::interface::bridge::memory::{MAX_BYTES, too_large};
use crate::interface::bridge::peer::{Incoming, Outgoing};
use crate::interface::depth::{self, Level};

fn too_deep() -> Fault {
    Fault::Failed(depth::MESSAGE.to_owned())
}

/// # Safety
///
/// As for [`Codec::write`], for each item.
pub unsafe fn write<C: Codec<W>, W: 'static>(items: RVec<W>, message: &mut Outgoing<'_>) -> Result<()> {
    if C::ARE_VALID.is_some() {
        // SAFETY: that says that they are nothing but their bytes.
        return unsafe { write_plain(&items, message) };
    }
    let level = Level::enter();
    if level.is_too_deep() {
        level.cut_off(|| drop(items));
        return Err(too_deep());
    }
    message.size(items.len());
    for item in items {
        // SAFETY: the caller's promise.
        unsafe { C::write(item, message) }?;
        if size_of::<W>() == 0 {
            message.byte(0);
        }
    }
    Ok(())
}

pub fn read<C: Codec<W>, W>(message: &mut Incoming<'_>) -> Result<Vec<W>> {
    if C::ARE_VALID.is_some() {
        return read_plain::<C, W>(message);
    }
    let level = Level::enter();
    if level.is_too_deep() {
        return Err(too_deep());
    }
    // The list grows as items are read, since the count alone has cost the sender nothing.
    let mut items = Vec::new();
    for _ in 0..message.count(size_of::<W>())? {
        items.push(C::read(message)?);
        if size_of::<W>() == 0 {
            message.byte()?;
        }
    }
    Ok(items)
}

/// # Safety
///
/// A `W` is nothing but its bytes.
pub unsafe fn write_plain<W>(items: &[W], message: &mut Outgoing<'_>) -> Result<()> {
    message.size(items.len());
    // Whoever gets them may go through each, so each has to cost its sender something.
    if size_of::<W>() == 0 {
        if items.len() > MAX_BYTES {
            return Err(too_large());
        }
        return message.bytes(&vec![0; items.len()]);
    }
    // SAFETY: the caller's promise.
    message.bytes(unsafe { std::slice::from_raw_parts(items.as_ptr().cast(), size_of_val(items)) })
}

pub fn read_plain<C: Codec<W>, W>(message: &mut Incoming<'_>) -> Result<Vec<W>> {
    let count = message.size()?;
    let bytes = message.bytes()?;
    let is_whole = count.checked_mul(size_of::<W>().max(1)) == Some(bytes.len());
    let are_valid = C::ARE_VALID.is_some_and(|are_valid| are_valid(&bytes));
    ensure(
        is_whole && are_valid,
        "it sent a list whose bytes do not match its length or type",
    )?;

    let mut items = Vec::<W>::with_capacity(count);
    // SAFETY: the list has room for `count` items, and these are their bytes.
    unsafe {
        items
            .as_mut_ptr()
            .cast::<u8>()
            .copy_from(bytes.as_ptr(), count * size_of::<W>());
        items.set_len(count);
    }
    Ok(items)
}
