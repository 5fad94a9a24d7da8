//! The [`Codec`](super::Codec) of each wire form. A type that crosses as other values needs none of its own.

mod arguments;
#[cfg(feature = "arrow")]
mod arrow;
mod lists;
mod objects;
mod values;
