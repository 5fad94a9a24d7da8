//! Reading only what is new: each document once, wherever and whenever it arrives.
//!
//! A mark in a field that grows says where to look for new documents. It cannot see one that arrives behind it, so
//! the table also keeps a `roster` of every document that it has. A job
//!
//! 1. checks that the mark and the roster are its own (`origin`, `incremental`);
//! 2. makes a `survey`: it holds the roster against the server `behind` the mark, and lists what is `beyond` it;
//! 3. reads just the documents that this has found (`selection`);
//! 4. corrects the roster by what the read has really brought (`confirmation`), and commits it with the rows.
//!
//! A first load of a whole collection skips the survey: its `sweep` makes the roster from what it reads.
//!
//! A *load* is the documents of one run, and loads are numbered from 1. A *stray* is a document that has no value of
//! the mark's type. A *sighting* is a document's `_id` and value as a survey finds them, and a *key* is their hash.

mod adoption;
mod behind;
mod beyond;
mod confirmation;
mod incremental;
mod index;
mod key;
mod ledger;
mod oplog;
mod origin;
mod path;
mod position;
mod reuse;
mod review;
mod roster;
mod scale;
mod selection;
mod sieve;
mod survey;
mod sweep;

pub use confirmation::Confirmation;
pub use incremental::Incremental;
pub use sieve::Sieve;
pub use sweep::{Share, Sweep};
