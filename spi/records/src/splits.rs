//! One job in several parts, which threads or machines work on at once.
//!
//! What passes between the parts is bytes that only their connector understands. They hold no secret
//! and no handle, so an engine may store them, or send them to another process.

use unmoor_spi::{Value, interface};

use crate::{Batch, Columns, Error};

/// A read in parts.
#[derive(Clone, Debug, PartialEq, Eq, Value)]
pub struct Division {
    /// The columns of every split.
    pub columns: Columns,
    /// Together they have each row once. One after another, they have the rows in the source's order.
    pub splits: Vec<Split>,
}

/// Some of a source's rows, for [`Source::open_split`](crate::Source::open_split).
#[derive(Clone, Debug, PartialEq, Eq, Value)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Split(pub Vec<u8>);

/// What a split's reader has seen, for [`Source::conclude`](crate::Source::conclude).
#[derive(Clone, Debug, Default, PartialEq, Eq, Value)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Tally(pub Vec<u8>);

/// Leave to stage rows for one writer's commit, for [`Sink::open_stager`](crate::Sink::open_stager).
#[derive(Clone, Debug, PartialEq, Eq, Value)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Ticket(pub Vec<u8>);

/// What a [`Stager`] has staged, for [`Writer::accept`](crate::Writer::accept).
#[derive(Clone, Debug, PartialEq, Eq, Value)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Receipt(pub Vec<u8>);

/// One attempt at storing a split's rows. They are published only if the writer accepts its receipt.
#[interface(name = "unmoor.Stager")]
pub trait Stager {
    /// Takes rows.
    fn write(&mut self, batch: Batch) -> Result<(), Error>;

    /// Does a short part of the work that is left. Once there is a receipt, the rows outlive the stager and its process.
    fn stage(&mut self) -> Result<Option<Receipt>, Error>;
}
