//! Reading only what is new: each document once, wherever and whenever it arrives.
//!
//! A mark in a field that grows says where to look for new documents. It cannot see one that arrives behind it, so
//! the table also keeps a `roster` of every document that it has. A job
//!
//! 1. checks that the mark and the roster are its own (`origin`, `standing`);
//! 2. makes a `survey`: it holds the roster against the server behind the mark, and lists what is beyond it;
//! 3. reads just the documents that this has found (`selection`, `bounds`);
//! 4. confirms that the read can have met no other, and commits the new roster with the rows.

mod adoption;
mod bounds;
mod index;
mod key;
mod origin;
mod position;
mod review;
mod roster;
mod selection;
mod standing;
mod survey;

pub use bounds::unpack;
pub use standing::Incremental;
