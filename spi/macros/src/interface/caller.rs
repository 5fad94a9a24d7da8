//! The methods that a handle has.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::{Ident, Lifetime};

use super::call;
use super::header::Header;
use super::method::{Method, Receiver};
use super::output::Kind;
use super::returning::CALL;
use super::step::{it, local};
use crate::types::{has, is_opaque, with_lifetime};

pub fn calls_name(header: &Header<'_>) -> Ident {
    format_ident!("{}Calls", header.own.unraw())
}

/// The type that a handle dereferences to, and its implementations.
pub fn by_reference(header: &Header<'_>, methods: &[Method<'_>]) -> (TokenStream, TokenStream) {
    let function = |method: &Method<'_>| {
        let docs = docs(method);
        let signature = signature(header, method);
        let body = body(header, method, &quote!((&self.0)));
        quote!(#docs #[inline] #[track_caller] pub #signature { #body })
    };
    let functions = methods
        .iter()
        .filter(|method| !method.receiver.is_by_value())
        .map(function);

    let visibility = &header.item.vis;
    let private = header.options.root.private();
    let calls = calls_name(header);
    let doc = format!("The methods of a `Handle<dyn {}>`.", header.own);
    let generics = header.generics();
    let arguments = header.arguments();
    let interface = header.interface();
    let supertraits = header.supertraits.iter().map(|supertrait| &supertrait.interface);
    let rest = supertraits.rfold(
        quote!(__Rest),
        |rest, first| quote!(<#first as __spi::Interface>::CallsOf<__V, #rest>),
    );
    let declaration = quote! {
        #[doc = #doc]
        #[allow(dead_code, unused_parens, clippy::type_complexity)]
        #[repr(transparent)]
        #visibility struct #calls<#arguments __V: ?::core::marker::Sized = #interface, __Rest = ()>(
            #private::Typed<__V>,
            ::core::marker::PhantomData<fn(&(#arguments __Rest,))>,
        );
    };
    // The target is such a wrapper too, or else is empty.
    let implementations = quote! {
        impl<#generics __V: __spi::View + ?::core::marker::Sized, __Rest> #calls<#arguments __V, __Rest> {
            #(#functions)*
        }

        impl<#generics __V: ?::core::marker::Sized, __Rest> ::core::ops::Deref for #calls<#arguments __V, __Rest> {
            type Target = #rest;

            #[inline]
            fn deref(&self) -> &Self::Target {
                unsafe { &*::core::ptr::from_ref(self).cast() }
            }
        }

        impl<#generics __V: ?::core::marker::Sized, __Rest> ::core::ops::DerefMut for #calls<#arguments __V, __Rest> {
            #[inline]
            fn deref_mut(&mut self) -> &mut Self::Target {
                unsafe { &mut *::core::ptr::from_mut(self).cast() }
            }
        }
    };
    (declaration, implementations)
}

/// A trait for those that take `self`, which cannot be reached through `Deref`, and its implementation.
pub fn by_value(header: &Header<'_>, methods: &[Method<'_>]) -> (TokenStream, TokenStream) {
    let mut declarations = Vec::new();
    let mut functions = Vec::new();
    for method in methods.iter().filter(|method| method.receiver.is_by_value()) {
        let docs = docs(method);
        let signature = signature(header, method);
        let body = body(header, method, &quote!(__spi::typed(&self)));
        declarations.push(quote!(#docs #signature;));
        functions.push(quote!(#[track_caller] #signature { #body }));
    }
    if functions.is_empty() {
        return Default::default();
    }
    let visibility = &header.item.vis;
    let name = format_ident!("{}ByValue", header.own.unraw());
    let doc = format!("The methods that use up a `Handle<dyn {}>`.", header.own);
    let generics = header.generics();
    let arguments = header.arguments();
    let own = header.own_bound();
    let declaration = quote!(#[doc = #doc] #[allow(dead_code, clippy::extra_unused_lifetimes)] #visibility trait #name<#generics> { #(#declarations)* });
    let implementation = quote! {
        impl<#generics __V: __spi::View<Declared: #own> + ?::core::marker::Sized> #name<#arguments> for __spi::Handle<__V> {
            #(#functions)*
        }
    };
    (declaration, implementation)
}

fn docs(method: &Method<'_>) -> TokenStream {
    let docs = method
        .item
        .attrs
        .iter()
        .filter(|attribute| attribute.path().is_ident("doc"));
    quote!(#(#docs)* #[allow(missing_docs)])
}

/// An `impl Trait` keeps `self` and every argument borrowed, and so does the lifetime of a result. The safety of a task
/// rests on that.
fn signature(header: &Header<'_>, method: &Method<'_>) -> TokenStream {
    let Method { name, output, .. } = method;
    let spi = header.options.root.private();
    let call = Lifetime::new(CALL, Span::call_site());
    let is_tied = output.kind() == Kind::Open;
    let tied = is_tied.then_some(&call);
    let receiver = match method.receiver {
        Receiver::Shared => quote!(&#tied self),
        Receiver::Exclusive => quote!(&#tied mut self),
        Receiver::Moved | Receiver::Boxed => quote!(self),
    };
    let mut needs_lifetime = is_tied;
    let mut arguments = Vec::new();
    for argument in &method.arguments {
        let name = &argument.name;
        let offered = &argument.passing.offered;
        // An `impl Trait` cannot have a lifetime without a name.
        let is_named = is_tied || has(offered, is_opaque);
        let ty = with_lifetime(offered, if is_named { CALL } else { "'_" });
        needs_lifetime |= is_named;
        arguments.push(quote!(#name: #ty));
    }

    let given = &output.returning.given;
    let fallible = |ty| quote!(::core::result::Result<#ty, #spi::CallError>);
    let item = fallible(quote!(#given));
    let stream =
        quote!(#spi::Stream<Item = #item> + ::core::marker::Send + ::core::marker::Sync + ::core::marker::Unpin);
    let mut result = fallible(match &output.stream {
        None => quote!(#given),
        Some(_) if output.kind() == Kind::LentStream => quote!(impl #stream),
        Some(_) if output.open.is_nothing() => quote!(#spi::Items<#given>),
        Some(_) => quote!(::core::pin::Pin<::std::boxed::Box<dyn #stream>>),
    });
    let future = quote!(::core::future::Future<Output = #result> + ::core::marker::Send);
    if output.kind() == Kind::OwnedFuture {
        result = quote!(::core::pin::Pin<::std::boxed::Box<dyn #future>>);
    } else if output.future.is_some() {
        result = quote!(impl #future);
    }
    let lifetime = needs_lifetime.then_some(&call);
    quote!(fn #name<#lifetime>(#receiver, #(#arguments),*) -> #result)
}

fn body(header: &Header<'_>, method: &Method<'_>, typed: &TokenStream) -> TokenStream {
    let output = &method.output;
    let it = it();
    let open = output.open.closure();
    let opened = |outcome| {
        let items = quote!(__spi::Mapped::new(#it, |#it| #it.map(#open)));
        match &output.stream {
            _ if output.open.is_nothing() => outcome,
            None => quote!(#outcome.map(#open)),
            Some(_) if output.kind() == Kind::LentStream => quote!(#outcome.map(|#it| #items)),
            Some(_) => quote!(#outcome.map(|#it| ::std::boxed::Box::pin(#items) as _)),
        }
    };
    let converted = method.converting(|argument| Some(&argument.passing.send));
    let copies = local("copies");
    let mut call = call::expression(header, method, call::Signature::Handles, typed, opened);
    if output.kind() == Kind::OwnedFuture {
        call = quote!(::std::boxed::Box::pin(#call));
    }
    quote!(#converted let #copies = (); #call)
}
