//! The procedural macros of `unmoor-spi`. Use them through that crate.

use proc_macro::TokenStream;

mod interface;
mod method;
mod value;

/// Turns a trait into an interface that hosts and connectors call each other through.
///
/// ```text
/// #[unmoor_spi::interface]
/// pub trait Greeter {
///     fn greet(&self, name: &str) -> Result<String, GreetError>;
/// }
/// ```
///
/// The trait stays as it is. A `Handle<dyn Greeter>` has the same methods, each returning
/// `Result<_, CallError>`; they are listed on the generated type `GreeterCalls`.
///
/// - Methods take `&self` or `&mut self`. With any `&mut self`, handles cannot be cloned.
/// - They return a `Value`. They take values, `&str`, `&T` or `&[T]` of a value that is `Clone`,
///   an `Option` of those, or `&mut [u8]`.
/// - Methods may be added at the end. Any other change is refused at lookup.
///
/// An interface is looked up by the trait's name, or by `#[interface(name = "acme.Greeter")]`.
#[proc_macro_attribute]
pub fn interface(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let item = proc_macro2::TokenStream::from(item);
    let added = interface::expand(arguments.into(), item.clone()).unwrap_or_else(syn::Error::into_compile_error);
    quote::quote!(#item #added).into()
}

/// Lets a struct or enum of values be a `Value` too.
///
/// Its name and the names, order and types of its fields and variants are part of every interface
/// that mentions it.
#[proc_macro_derive(Value)]
pub fn derive_value(item: TokenStream) -> TokenStream {
    syn::parse(item).and_then(value::expand).unwrap_or_else(syn::Error::into_compile_error).into()
}
