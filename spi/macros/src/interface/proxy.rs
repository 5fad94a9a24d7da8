//! `impl_for_handle`: the trait's own methods, on a handle.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::{FnArg, Ident, ItemTrait, parse_quote};

use super::caller;
use super::declaration::async_trait;
use super::method::{Method, Receiver};
use super::output::{Form, Kind};

pub fn implementation(item: &ItemTrait, methods: &[Method<'_>]) -> TokenStream {
    let ident = &item.ident;
    let attribute = async_trait(item);
    let calls = quote!(<dyn #ident as __spi::Interface>::Calls);
    let functions = methods
        .iter()
        .enumerate()
        .map(|(index, method)| function(&calls, index, method));
    quote! {
        use __spi::SettleByPanic as _;

        #attribute
        impl #ident for __spi::Handle<dyn #ident> {
            #(#functions)*
        }
    }
}

fn function(calls: &TokenStream, index: usize, method: &Method<'_>) -> TokenStream {
    let Method { name, output, item, .. } = method;
    let mut signature = item.sig.clone();
    let typed = signature.inputs.iter_mut().filter_map(|input| {
        if let FnArg::Typed(typed) = input {
            Some(typed)
        } else {
            None
        }
    });
    for (typed, (name, _)) in typed.zip(&method.arguments) {
        typed.attrs = Vec::new();
        typed.pat = parse_quote!(#name);
    }
    // It has the span that the default body's `self` has.
    let this = item.sig.receiver().map(|receiver| receiver.self_token);
    let names = method.arguments.iter().map(|(name, _)| name);
    let handle = Ident::new("handle", Span::mixed_site());
    let outcome = match method.receiver {
        Receiver::Shared | Receiver::Exclusive => quote!(<#calls>::#name(#this, #(#names),*)),
        by_value => {
            let body = caller::body(index, method, &quote!(#handle));
            let unboxed = (by_value == Receiver::Boxed).then(|| quote!(*));
            quote!(({ let #handle = #unboxed #this; #body }))
        }
    };
    let awaited = output.future.map(|_| quote!(.await));
    let mut body = settled(method, &quote!(#outcome #awaited));

    // Two streams that are not boxed would be of two types.
    let is_opaque = matches!(
        output.kind,
        Kind::LentStream(Form::Opaque) | Kind::OwnedStream(Form::Opaque)
    );
    if let Some(default) = item.default.as_ref()
        && !is_opaque
    {
        let bindings = method.arguments.iter().map(|(name, typed)| (name, &typed.pat));
        let bindings = bindings.map(|(name, pattern)| quote!(let #pattern = #name;));
        let default = match output.future {
            Some(Form::Opaque | Form::Boxed) => quote!((#default).await),
            _ => quote!(#default),
        };
        body = quote!(if __spi::typed(&#this).lacks(#index) { #(#bindings)* #default } else { #body });
    }
    let body = match output.future {
        Some(Form::Opaque) => quote!(async move { #body }),
        Some(Form::Boxed) => quote!(::std::boxed::Box::pin(async move { #body })),
        Some(Form::AsyncFn) | None => body,
    };
    quote!(#[allow(unused_braces, unused_parens)] #signature { #body })
}

/// From what the handle's method gave to what the trait's gives.
fn settled(method: &Method<'_>, outcome: &TokenStream) -> TokenStream {
    let output = &method.output;
    let settle = |ty: &dyn quote::ToTokens| quote!(__spi::Settle::<#ty>(::core::marker::PhantomData).settle);
    let own = settle(&output.ty);
    let crossing = settle(&output.crossing(&quote!(__spi)));
    match output.kind {
        Kind::Value | Kind::Serde => quote!(#own(#outcome)),
        Kind::Cow => quote!(#crossing(#outcome)),
        Kind::Reference => quote!(__spi::Intern::intern(#crossing(#outcome))),
        Kind::LentStream(form) | Kind::OwnedStream(form) => {
            let stream = quote!(__spi::Settled::new(#outcome, |item| #own(item)));
            if form == Form::Boxed {
                quote!(::std::boxed::Box::pin(#stream))
            } else {
                stream
            }
        }
    }
}
