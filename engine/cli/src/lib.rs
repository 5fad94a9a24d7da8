//! What the commands `unmoor` and `unmoor-cluster` have in common: their flags, their signals and what they print.
//!
//! This is not a stable API. To run jobs from a program, use `unmoor-job`.

#![doc(hidden)]

pub mod shell;
