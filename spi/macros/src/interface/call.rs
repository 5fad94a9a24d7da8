//! The body of a method that calls an object, which a handle's methods and a proxy's have in common.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;

use super::header::Header;
use super::method::Method;
use super::output::Kind;
use super::step::local;

/// Whose method it is.
#[derive(Clone, Copy, PartialEq)]
pub enum Signature {
    /// The handle's, whose result has one lifetime for all that it borrows.
    Handles,
    /// The trait's own.
    Declared,
}

/// An expression that makes the call through `typed`, and gives what `finish` makes of its outcome.
///
/// The arguments are ready to be sent, and the local `copies` has what they point into. For a method that gives a future, this
/// is a future too.
pub fn expression(
    header: &Header<'_>,
    method: &Method<'_>,
    signature: Signature,
    typed: &TokenStream,
    finish: impl Fn(TokenStream) -> TokenStream,
) -> TokenStream {
    let [started, outcome, call] = ["started", "outcome", "call"].map(local);
    let start = start(header, method, signature, typed);
    let finished = finish(quote!(#outcome));
    let kind = method.output.kind();
    let pattern = if kind == Kind::Open {
        quote!((#outcome, #call))
    } else {
        quote!(#outcome)
    };
    if method.output.future.is_none() {
        let outcome = if kind == Kind::Open {
            quote!(__spi::at_once(#started))
        } else {
            quote!(#started)
        };
        return quote!({ #start let #pattern = #outcome; #finished });
    }
    let rest = quote!(let #pattern = #started.await; #finished);
    // The task of a method that takes `self` borrows that, so the future has to own it first.
    if method.receiver.is_by_value() && kind != Kind::OwnedFuture {
        quote!(async move { #start #rest })
    } else if kind == Kind::Future && signature == Signature::Handles && method.output.open.is_nothing() {
        // A block that only awaits it would add a tenth to a short call.
        quote!({ #start #started })
    } else {
        quote!({ #start async move { #rest } })
    }
}

/// Statements that make the call, and give the local `started` what it returns.
///
/// The types and the index are the method's own, and its receiver is as the method asks. That is all that each `unsafe` needs.
fn start(header: &Header<'_>, method: &Method<'_>, signature: Signature, typed: &TokenStream) -> TokenStream {
    let [started, arguments, copies, lending, scope, captured] =
        ["started", "arguments", "copies", "lending", "scope", "captured"].map(local);
    let Method {
        index, params, output, ..
    } = method;
    let interface = header.interface();
    let crossing = output.crossing();
    let text = method.name.unraw().to_string();
    let names = method.names();
    let returned = output.returned();
    let plain = quote!(unsafe { #typed.call::<#interface, #params, #returned>(#index, #text, #names) });
    let function = match output.kind() {
        Kind::Plain => return quote!(let #started = #plain;),
        Kind::OwnedFuture => {
            return quote!(let #started = __spi::OwnedFuture::outcome(#plain, <#interface as __spi::Interface>::NAME, #text););
        }
        Kind::Future => quote!(future),
        Kind::LentStream => quote!(stream),
        Kind::Open => quote!(open),
    };
    let scopes = (output.kind() == Kind::Open).then(|| {
        let of_opaque = if signature == Signature::Handles {
            quote!(#scope)
        } else {
            quote!(__spi::Scope::CAPTURED)
        };
        quote!(let #scope = __spi::Scope::of(#typed, &#lending); let #captured = #of_opaque;)
    });
    let has_run = (output.kind() == Kind::Future && output.makes_its_future()).then(|| quote!(.having_run()));
    quote! {
        let #arguments = #names;
        let #lending = __spi::Lending::of(&#arguments);
        #scopes
        let #started = unsafe { #typed.#function::<#interface, #params, #crossing, _, _>(#index, #text, #arguments, #copies, #lending) #has_run };
    }
}
