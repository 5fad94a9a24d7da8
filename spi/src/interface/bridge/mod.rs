//! Calls between a host and a connector in another process.
//!
//! ```text
//! caller -> stub | bytes | server -> the object's own table
//! ```
//!
//! **Both ends are the host's program.** The guest is that program started again, so it has the host's types. Each end
//! writes and reads the *wire forms* of a call with their [`Codec`], and never sees the connector's types. In the guest
//! the connector is called as any host would call it, which settles every difference of versions. So a connector has
//! none of this code, and the bytes need no version.
//!
//! **Objects.** One that crosses stays where it is, as an *export* with a number. The other side gets a *proxy*: an
//! ordinary object, counted as ever, whose table has a stub for each method. A proxy that goes home is the original
//! again. A future or a stream is an export too, and each poll of it is a request.
//!
//! **Threads.** A thread that calls has a socket and a partner thread on the other side, for as long as it lives. What
//! the callee calls meanwhile comes back on that socket, and so runs on the caller's thread, as it does in one process.
//! One more socket, the *control*, carries new sockets and wakes.
//!
//! **Trust.** The guest may be broken, so the compiler has checked nothing that it asks for. Each export enforces at run
//! time what its type says: one `&mut` at a time, no call after a move, the right thread, and nothing after the call that
//! lent it. Every length is checked, and large data is read only from memory that its sender has sealed.

mod call;
mod channels;
mod codec;
mod codecs;
mod exports;
mod fault;
mod memory;
mod message;
mod objects;
mod peer;
mod requests;
mod socket;
mod table;
mod tasks;
#[cfg(all(test, feature = "arrow"))]
mod tests;
mod wakes;

pub use call::{bridge, inherited_stub, server, stub};
pub use codec::Codec;
pub use exports::Receiver;
pub(crate) use objects::{Kind, Ticket};
pub(crate) use peer::{OtherSide, Peer};
pub(crate) use requests::connect;
pub(crate) use socket::Socket;
pub use table::Bridge;

#[doc(hidden)]
#[macro_export]
macro_rules! __with_bridge {
    ($($item:tt)*) => { $($item)* };
}
