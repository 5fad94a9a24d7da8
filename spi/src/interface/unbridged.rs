//! What stands for the bridge to other processes where there is none: in a connector, and on other systems than Linux.

/// Asks nothing of a value.
pub trait Codec<W> {}

impl<T: ?Sized, W> Codec<W> for T {}

#[doc(hidden)]
#[macro_export]
macro_rules! __with_bridge {
    ($($item:tt)*) => {};
}
