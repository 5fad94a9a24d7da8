//! Symbols of a loader's images, and other values that have to keep those images loaded.

use std::fmt;
use std::ops::{Deref, DerefMut};

use super::Lease;
use crate::{LookupError, SymbolType};

/// A value together with a lease. The value is dropped first, so it may call the loader's code to its very end.
///
/// What is copied or moved out of it holds no lease.
pub struct Tied<T> {
    value: T,
    lease: Lease,
}

impl Lease {
    /// The function or variable that one connector of this loader, or a private library of it, exports as `name`.
    ///
    /// ```no_run
    /// use unmoor_spi::host::{Host, PlainLibrary, Plan};
    ///
    /// # fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let host = Host::default();
    /// let lease = host.load(Plan::new("job").with(host.trust(PlainLibrary::new("./libadd.so"))?))?;
    /// let add = lease.symbol::<unsafe extern "C" fn(i32, i32) -> i32>("add")?;
    /// drop(lease);
    /// // SAFETY: that is its signature.
    /// assert_eq!(unsafe { add(1, 2) }, 3);
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// Only `unsafe` code can use a [`SymbolType`], and that code answers for three things. The type is right. Whatever
    /// comes out of the library, such as an object, a callback, a descriptor or a copy of this pointer, is used only
    /// while a lease lasts: see [`tie`](Self::tie). And the library's mappings, like the memory that its
    /// constructors allocated, are given back by the library's own functions or not at all.
    #[track_caller]
    pub fn symbol<T: SymbolType>(&self, name: &str) -> Result<Tied<T>, LookupError> {
        self.find_symbol(None, name)
    }

    /// As [`symbol`](Self::symbol), from the connector called `connector`.
    #[track_caller]
    pub fn symbol_from<T: SymbolType>(&self, connector: &str, name: &str) -> Result<Tied<T>, LookupError> {
        self.find_symbol(Some(connector), name)
    }

    /// Keeps the loader leased until `value` has been dropped.
    #[track_caller]
    pub fn tie<T>(&self, value: T) -> Tied<T> {
        Tied {
            value,
            lease: self.clone(),
        }
    }

    #[track_caller]
    fn find_symbol<T: SymbolType>(&self, connector: Option<&str>, name: &str) -> Result<Tied<T>, LookupError> {
        if let Some(isolated) = self.loader.isolated.get() {
            return Err(LookupError::Isolated {
                name: name.to_owned(),
                connector: connector.unwrap_or(isolated.names()).to_owned(),
                why: "a symbol is an address, so call it from a connector in the same loader".to_owned(),
            });
        }
        // SAFETY: this lease keeps the images mapped.
        let address = unsafe { self.loader.symbols.lend(connector, name) }?;
        Ok(self.tie(T::at(address)))
    }
}

impl<T> Tied<T> {
    /// The lease that it holds, to tie more values to.
    pub fn lease(this: &Self) -> &Lease {
        &this.lease
    }
}

impl<T> Deref for Tied<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Tied<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

impl<T: Clone> Clone for Tied<T> {
    #[track_caller]
    fn clone(&self) -> Self {
        self.lease.tie(self.value.clone())
    }
}

impl<T: fmt::Debug> fmt::Debug for Tied<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tied").field(&self.value).field(&self.lease).finish()
    }
}
