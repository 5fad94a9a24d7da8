//! The methods that a handle has.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::{Ident, ItemTrait};

use super::method::{Method, Receiver};
use super::output::Kind;
use crate::types::with_lifetime;

/// Those of the `Calls` type.
pub fn by_reference(methods: &[Method<'_>]) -> TokenStream {
    let function = |(index, method): (usize, &Method<'_>)| {
        let docs = docs(method);
        let signature = signature(method, &quote!(__spi));
        let body = body(index, method, &quote!(self));
        quote!(#docs #[inline] #[track_caller] pub #signature { #body })
    };
    methods
        .iter()
        .enumerate()
        .filter(|(_, method)| !method.receiver.is_by_value())
        .map(function)
        .collect()
}

/// A trait for those that take `self`, which cannot be reached through `Deref`, and its implementation.
pub fn by_value(item: &ItemTrait, methods: &[Method<'_>], private: &TokenStream) -> (TokenStream, TokenStream) {
    let mut declarations = Vec::new();
    let mut functions = Vec::new();
    for (index, method) in methods
        .iter()
        .enumerate()
        .filter(|(_, method)| method.receiver.is_by_value())
    {
        let docs = docs(method);
        let signature = signature(method, private);
        let body = body(index, method, &quote!(self));
        declarations.push(quote!(#docs #signature;));
        functions.push(quote!(#[track_caller] #signature { #body }));
    }
    if functions.is_empty() {
        return Default::default();
    }
    let visibility = &item.vis;
    let ident = &item.ident;
    let name = format_ident!("{}ByValue", ident.unraw());
    let doc = format!("The methods that use up a `Handle<dyn {ident}>`.");
    (
        quote!(#[doc = #doc] #[allow(dead_code)] #visibility trait #name { #(#declarations)* }),
        quote!(impl #name for __spi::Handle<dyn #ident> { #(#functions)* }),
    )
}

fn docs(method: &Method<'_>) -> TokenStream {
    let docs = method
        .item
        .attrs
        .iter()
        .filter(|attribute| attribute.path().is_ident("doc"));
    quote!(#(#docs)* #[allow(missing_docs)])
}

/// An `impl Trait` keeps `self` and every argument borrowed, which the safety of a task rests on.
fn signature(method: &Method<'_>, spi: &TokenStream) -> TokenStream {
    let Method { name, output, .. } = method;
    let receiver = match method.receiver {
        Receiver::Shared => quote!(&self),
        Receiver::Exclusive => quote!(&mut self),
        Receiver::Moved | Receiver::Boxed => quote!(self),
    };
    let arguments = method
        .arguments
        .iter()
        .map(|(name, typed)| (name, with_lifetime(&typed.ty, "'_")));
    let arguments = arguments.map(|(name, ty)| quote!(#name: #ty));
    let ty = &output.ty;
    let fallible = |ty| quote!(::core::result::Result<#ty, #spi::CallError>);
    let mut result = fallible(match output.kind {
        Kind::Serde => quote!(#ty),
        Kind::LentStream(_) => {
            let item = fallible(quote!(#ty));
            quote!(impl #spi::Stream<Item = #item> + ::core::marker::Send + ::core::marker::Sync + ::core::marker::Unpin)
        }
        _ => output.crossing(spi),
    });
    if output.future.is_some() {
        result = quote!(impl ::core::future::Future<Output = #result> + ::core::marker::Send);
    }
    quote!(fn #name(#receiver, #(#arguments),*) -> #result)
}

/// `this` is the `Calls`, or for a method that takes `self` the handle.
pub fn body(index: usize, method: &Method<'_>, this: &TokenStream) -> TokenStream {
    let Method {
        params,
        output,
        receiver,
        ..
    } = method;
    let typed = if receiver.is_by_value() {
        quote!(__spi::typed(&#this))
    } else {
        quote!(#this.0)
    };
    let function = match output.kind {
        Kind::LentStream(_) => quote!(stream),
        _ if output.future.is_some() => quote!(future),
        _ => quote!(call),
    };
    let text = method.name.unraw().to_string();
    let names = method.names();
    let crossing = output.crossing(&quote!(__spi));
    let call = quote!((unsafe { #typed.#function::<#params, #crossing>(#index, #text, #names) }));
    let unwrapped = (output.kind == Kind::Serde).then(|| quote!(.map(|serde| serde.0)));
    let started = Ident::new("started", Span::mixed_site());
    match output.future {
        Some(_) if receiver.is_by_value() => quote!(async move { let #started = #call; #started.await #unwrapped }),
        Some(_) if unwrapped.is_some() => quote!({ let #started = #call; async move { #started.await #unwrapped } }),
        _ => quote!(#call #unwrapped),
    }
}
