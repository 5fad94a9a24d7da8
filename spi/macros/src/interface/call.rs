//! The body of a method that calls an object, which a handle's methods and a proxy's have in common.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;

use super::header::Header;
use super::method::Method;
use super::output::Kind;
use super::step::local;

/// An expression that makes the call through `typed`, and gives what `finish` makes of its outcome.
///
/// The arguments are ready to be sent, and the local `copies` has what they need. For a method that gives a future, this
/// is a future too.
pub fn expression(
    header: &Header<'_>,
    method: &Method<'_>,
    typed: &TokenStream,
    finish: impl Fn(TokenStream) -> TokenStream,
) -> TokenStream {
    let [started, outcome, call] = ["started", "outcome", "call"].map(local);
    let start = start(header, method, typed);
    let finished = finish(quote!(#outcome));
    let kind = method.output.kind();
    let pattern = if kind == Kind::Borrowing {
        quote!((#outcome, #call))
    } else {
        quote!(#outcome)
    };
    if method.output.future.is_none() {
        let start = if kind == Kind::Borrowing {
            quote!(__spi::at_once(#start))
        } else {
            start
        };
        return quote!({ let #pattern = #start; #finished });
    }
    let start = quote!(let #started = #start;);
    let rest = quote!(let #pattern = #started.await; #finished);
    // The task of a method that takes `self` borrows that, so the future has to own it first.
    if method.receiver.is_by_value() && kind != Kind::OwnedFuture {
        quote!(async move { #start #rest })
    } else {
        quote!({ #start async move { #rest } })
    }
}

fn start(header: &Header<'_>, method: &Method<'_>, typed: &TokenStream) -> TokenStream {
    let Method {
        index, params, output, ..
    } = method;
    let function = match output.kind() {
        Kind::Plain => quote!(call),
        Kind::Future => quote!(future),
        Kind::OwnedFuture => quote!(owned_future),
        Kind::LentStream => quote!(stream),
        Kind::Borrowing => quote!(borrowing),
    };
    let interface = header.interface();
    let crossing = output.crossing();
    let text = method.name.unraw().to_string();
    let names = method.names();
    if !output.is_lent() {
        return quote!(unsafe { #typed.#function::<#interface, #params, #crossing>(#index, #text, #names) });
    }
    let [arguments, copies, lending] = ["arguments", "copies", "lending"].map(local);
    quote!({
        let #arguments = #names;
        let #lending = __spi::Lending::of(&#arguments);
        unsafe { #typed.#function::<#interface, #params, #crossing, _>(#index, #text, #arguments, #copies, #lending) }
    })
}

/// Declares the local `copies`, if the call needs it.
pub fn copies(method: &Method<'_>) -> Option<TokenStream> {
    let copies = local("copies");
    method
        .output
        .is_lent()
        .then(|| quote!(let mut #copies = <__spi::Copies as ::core::default::Default>::default();))
}
