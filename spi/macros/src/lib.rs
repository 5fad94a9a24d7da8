//! The procedural macros of `unmoor-spi`. Use them through that crate.

use proc_macro::TokenStream;

mod checks;
mod interface;
mod keys;
mod options;
mod remote;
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
/// - They take and return values, references, trait objects, futures, streams and iterators.
/// - Its supertraits may be interfaces, and its associated types values or bound by an interface.
/// - The future of an `async fn` has to be `Send`.
/// - Methods may be added at the end. Any other change is refused at lookup.
///
/// | Option | Meaning |
/// |---|---|
/// | `name = "acme.Greeter"` | What it is looked up by, instead of the trait's name. |
/// | `impl_for_handle` | The handle implements the trait. A `CallError` becomes the method's own error, or a panic if it has none. |
/// | `without_proxy` | Nothing implements the trait in an object's place, so its trait objects do not cross. It is for a trait with a blanket implementation that would cover a proxy. |
/// | `with = Stores` | Its methods may have the types that this [`remote!`] describes. |
/// | `crate = path` | Where `unmoor_spi` is, if not in scope by that name. |
///
/// `#[cross(serde)]` on an argument, or on a method for its result, sends that by serde. The error of a `Result` stays a value.
/// `#[cross(value)]` on an associated type says that it is a value, though it has a bound that could be an interface.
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
/// | `skip` | a field | It does not cross, and the receiver has its `Default`. |
/// | `with = Stores` | the type | Its fields may have the types that this [`remote!`] describes. |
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

/// Describes another crate's types and traits, so that they cross.
///
/// ```text
/// unmoor_spi::remote! {
///     pub struct Disks;
///
///     struct Entry { name: Name, size: u64, #[cross(skip)] cache: Cache }
///     #[cross(into = |name| name.to_string(), from = Name::new)]
///     type Name = String;
///     pub trait Disk: Send + Sync { fn list(&self) -> io::Result<Vec<Entry>>; }
/// }
/// ```
///
/// The first item declares a name for these descriptions, which `with = Disks` applies to an interface or a value of your
/// own. Each other item repeats the one of that name which is in scope, and the compiler checks it against that.
///
/// A trait `Disk` gets the interface `dyn RemoteDisk`. Whatever implements `Disk` can be exported as that, and
/// `Handle::into_proxy` gives something that implements `Disk` again.
///
/// | `#[cross(..)]` | On | Meaning |
/// |---|---|---|
/// | `into = function`, `from = function` | a `type` | How it becomes its form, and comes back. The default is `Into`. |
/// | `skip`, `serde` | a field | As in `#[derive(Value)]`. |
/// | `otherwise = function` | an enum | Turns a variant that is not listed into one that is. With `#[non_exhaustive]` instead, its call is refused. |
/// | `call_error = function` | an error | Makes one of a `CallError`. |
/// | `crate = path` | the first item | Where `unmoor_spi` is, if not in scope by that name. |
#[proc_macro]
pub fn remote(items: TokenStream) -> TokenStream {
    syn::parse(items)
        .and_then(remote::expand)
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
