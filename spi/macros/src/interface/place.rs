//! Which type implements a trait by calling a handle.

use super::header::Header;

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Handle,
    /// One of the interface's own. It is there unasked, so it must never be the cause of an error.
    Own,
    /// The one that all traits of a `remote!` have.
    Shared,
}

impl Place {
    pub fn of(header: &Header<'_>) -> Self {
        let options = header.options;
        if options.is_remote() {
            Self::Shared
        } else if options.is_for_handle || options.is_standard || only_joins(header) {
            Self::Handle
        } else {
            Self::Own
        }
    }
}

/// A trait that only joins others usually has a blanket implementation, which one of ours would conflict with.
pub fn only_joins(header: &Header<'_>) -> bool {
    header.item.items.is_empty() && !header.supertraits.is_empty() && !header.options.is_for_handle
}
