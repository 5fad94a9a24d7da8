//! The procedural macros of `unmoor-spi`. Use them through that crate.

use proc_macro::TokenStream;

mod interface;
mod keys;
mod options;
mod types;
mod value;

/// Turns a trait into an interface that hosts and connectors call each other through.
///
/// ```text
/// #[unmoor_spi::interface]
/// pub trait Greeter {
///     fn greet(&self, name: &str) -> Result<String, GreetError>;
///     async fn wait(&mut self, time: Duration);
/// }
/// ```
///
/// A `Handle<dyn Greeter>` has the same methods, each giving a `Result<_, CallError>`; they are
/// listed on the generated type `GreeterCalls`.
///
/// - Methods take `&self`, `&mut self` or `self`. Handles can be cloned if all take `&self`.
/// - They take values and references, and return a value, a future or a stream.
/// - The future of an `async fn` has to be `Send`.
/// - Methods may be added at the end. Any other change is refused at lookup.
///
/// | Option | Meaning |
/// |---|---|
/// | `name = "acme.Greeter"` | What it is looked up by, instead of the trait's name. |
/// | `impl_for_handle` | The handle implements the trait. A `CallError` becomes the method's own error, or a panic if it has none. |
/// | `crate = path` | Where `unmoor_spi` is, if not in scope by that name. |
///
/// `#[cross(serde)]` on an argument, or on a method for its result, sends that by serde. The error of a `Result` stays a value.
#[proc_macro_attribute]
pub fn interface(arguments: TokenStream, item: TokenStream) -> TokenStream {
    interface::expand(arguments.into(), item.into()).into()
}

/// Lets a struct or enum of values be a `Value` too. One with a lifetime can be an argument, which is lent for the call.
///
/// Its name and the names, order and types of its fields and variants are part of every interface
/// that mentions it.
///
/// | `#[cross(..)]` | On | Meaning |
/// |---|---|---|
/// | `serde` | the type or a field | It crosses by serde, and need not be a value. |
/// | `grows` | the type | Later versions may add variants, or fields with a `default`, at its end. |
/// | `default`, `default = expression` | a field | What it is when the sender lacks it. |
/// | `other` | a unit variant | What arrives in place of a variant that this side lacks. |
/// | `crate = path` | the type | Where `unmoor_spi` is, if not in scope by that name. |
#[proc_macro_derive(Value, attributes(cross))]
pub fn derive_value(item: TokenStream) -> TokenStream {
    syn::parse(item)
        .and_then(value::expand)
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

#[doc(hidden)]
#[proc_macro]
pub fn sort_keys(input: TokenStream) -> TokenStream {
    syn::parse::Parser::parse(keys::sort, input)
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}
