//! Symbols of libraries that have no interface.

use std::ffi::c_void;
use std::ptr::NonNull;

use crate::LookupError;

/// What a library's symbol can be taken as: an `unsafe` C function, or a raw pointer to a variable.
///
/// Safe code can do nothing with these, so it cannot use one after its library has gone.
#[diagnostic::on_unimplemented(
    message = "a symbol cannot be taken as `{Self}`",
    note = "use `unsafe extern \"C\" fn(..)` with raw pointers in place of references, or `*const T` or `*mut T`"
)]
pub trait SymbolType: Copy {
    /// The symbol at `address`.
    #[doc(hidden)]
    fn at(address: NonNull<c_void>) -> Self;
}

impl<T> SymbolType for *const T {
    fn at(address: NonNull<c_void>) -> Self {
        address.as_ptr().cast()
    }
}

impl<T> SymbolType for *mut T {
    fn at(address: NonNull<c_void>) -> Self {
        address.as_ptr().cast()
    }
}

macro_rules! function {
    ([$($parameter:ident)*] $function:ty) => {
        impl<R, $($parameter),*> SymbolType for $function {
            fn at(address: NonNull<c_void>) -> Self {
                // SAFETY: a function pointer only has to be non-null until it is called, which is unsafe.
                unsafe { std::mem::transmute::<NonNull<c_void>, Self>(address) }
            }
        }
    };
}

/// Functions of these parameters, and of each shorter list.
macro_rules! functions {
    () => {
        function!([] unsafe extern "C" fn() -> R);
        function!([] unsafe extern "C-unwind" fn() -> R);
    };
    ($first:ident $($rest:ident)*) => {
        function!([$first $($rest)*] unsafe extern "C" fn($first $(, $rest)*) -> R);
        function!([$first $($rest)*] unsafe extern "C" fn($first $(, $rest)*, ...) -> R);
        function!([$first $($rest)*] unsafe extern "C-unwind" fn($first $(, $rest)*) -> R);
        functions!($($rest)*);
    };
}

functions!(A B C D E F G H I J K L M N O P);

/// A function or variable of the library called `connector`, which is in this connector's own loader.
///
/// With it a small connector can be the hooks of a plain library whose cleanup needs arguments. A loader's images unload
/// together, so the symbol stays valid for this connector. Libraries load before connectors in Rust, so `init` can use
/// it too. It needs the service `sibling-symbols`.
pub fn sibling_symbol<T: SymbolType>(connector: &str, name: &str) -> Result<T, LookupError> {
    let address = crate::image::additions::sibling_symbol(connector, name);
    address.map(T::at).ok_or_else(|| LookupError::NotExported {
        interface: name.to_owned(),
        searched: format!("any `{connector}` in this loader"),
    })
}
