//! How a wire form becomes bytes, and back.

use super::fault::Result;
use super::peer::{Incoming, Outgoing};

/// Carries the wire form `W` of a value or an argument to another process. The types of this crate implement it.
pub trait Codec<W> {
    /// For a `W` that is nothing but its bytes: whether these are the bytes of any number of them.
    const ARE_VALID: Option<fn(&[u8]) -> bool> = None;

    /// Writes at least one byte, unless a `W` has no size.
    ///
    /// # Safety
    ///
    /// As for lifting or receiving `wire`. What it borrows lasts until the message's `lent` is dropped.
    unsafe fn write(wire: W, message: &mut Outgoing<'_>) -> Result<()>;

    /// A valid wire form, whatever the message has. What it borrows is in the message's `frame`.
    fn read(message: &mut Incoming<'_>) -> Result<W>;
}
