//! The type that implements a trait by calling a handle, and what that rests on.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{ReturnType, TraitItemFn};

use super::forward::{function, left_out, stub};
use super::header::{AssociatedObject, Header};
use super::items::async_trait;
use super::method::Method;
use super::place::{Place, only_joins};
use crate::types::{has, is_named, is_opaque, traits};

/// The generic type of the proxy.
pub fn name(header: &Header<'_>) -> TokenStream {
    match Place::of(header) {
        Place::Handle => quote!(__spi::Handle),
        Place::Own | Place::Shared => quote!(__Proxy),
    }
}

/// Declares `__Proxy`. It has no trait that it does not need, since the user may have a blanket implementation for that.
pub fn declaration(needs_debug: bool, needs_standard: bool) -> TokenStream {
    let debug = needs_debug.then(|| {
        quote! {
            impl<V: __spi::View + ?::core::marker::Sized> ::core::fmt::Debug for __Proxy<V> {
                fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                    ::core::fmt::Debug::fmt(&self.0, f)
                }
            }
        }
    });
    let standard = needs_standard.then(|| quote!(__spi::forward_standard!(__Proxy);));
    quote! {
        #[repr(transparent)]
        pub struct __Proxy<V: ?::core::marker::Sized>(__spi::Handle<V>);

        unsafe impl<V: ?::core::marker::Sized> __spi::Wraps for __Proxy<V> {
            type View = V;
        }

        #debug
        #standard
    }
}

pub fn implementation(header: &Header<'_>, methods: &[Method<'_>]) -> TokenStream {
    let place = Place::of(header);
    let proxy = name(header);
    let generics = header.generics();
    let interface = header.interface();
    let is_extending = !header.supertraits.is_empty();
    let is_debug = traits(&header.item.supertraits).any(|bound| is_named(&bound.path, &["Debug"]));
    let declared = match place {
        Place::Own => declaration(is_debug || is_extending, is_extending),
        Place::Handle => quote!(impl<#generics> __spi::rules::ForHandle for #interface {}),
        Place::Shared => TokenStream::new(),
    };
    let is_possible =
        place != Place::Own || (methods.iter().all(is_possible) && !left_out(header, methods).any(returns_opaque));
    let implemented = (is_possible && !header.options.is_without_proxy && !only_joins(header))
        .then(|| of_trait(header, methods, place));
    quote! {
        #declared

        impl<#generics> __spi::Proxied for #interface {
            type Proxy<__V: ?::core::marker::Sized> = #proxy<__V>;
        }

        #implemented
    }
}

fn is_possible(method: &Method<'_>) -> bool {
    let output = &method.output;
    let asks_more = [&output.future, &output.stream]
        .into_iter()
        .flatten()
        .any(|polled| polled.asks_more);
    !asks_more
        && !output.returning.keeps_for_good
        && method.borrows_self
        && method.arguments.iter().all(|argument| argument.outlasting.is_some())
}

fn returns_opaque(item: &TraitItemFn) -> bool {
    matches!(&item.sig.output, ReturnType::Type(_, ty) if has(ty, is_opaque))
}

fn of_trait(header: &Header<'_>, methods: &[Method<'_>], place: Place) -> TokenStream {
    let proxy = name(header);
    let attribute = async_trait(header.item);
    let unsafety = header.item.unsafety;
    let generics = header.generics();
    let real = header.real();
    let own = header.own_bound();
    let conditions = conditions(header, methods, place);
    let values = header.parameters.iter().filter_map(|parameter| {
        let name = &parameter.name;
        parameter
            .associated
            .as_ref()
            .map(|associated| quote!(type #associated = #name;))
    });
    let objects = header.objects.iter().map(|object| {
        let name = &object.name;
        let proxy = proxy_of(object);
        quote!(type #name = #proxy;)
    });
    let functions = methods.iter().map(|method| function(header, method, methods, place));
    let stubs = left_out(header, methods).map(stub);
    quote! {
        #attribute
        #unsafety impl<#generics __V: __spi::View<Declared: #own> + ?::core::marker::Sized> #real for #proxy<__V>
        where
            #conditions
        {
            #(#values)*
            #(#objects)*
            #(#functions)*
            #(#stubs)*
        }
    }
}

fn proxy_of(object: &AssociatedObject) -> TokenStream {
    if let Some(pinned) = &object.pinned {
        return quote!(#pinned);
    }
    let interface = &object.checked;
    quote!(<#interface as __spi::Proxied>::Proxy<__spi::Unique<#interface>>)
}

/// What the implementation rests on. With `for`, a bound that does not hold is no error, and only makes it unusable.
fn conditions(header: &Header<'_>, methods: &[Method<'_>], place: Place) -> TokenStream {
    let checks = &header.checks;
    let mut conditions = Vec::new();
    for supertrait in &header.supertraits {
        let bound = &supertrait.bound;
        conditions.push(quote!(Self: #bound));
        if header.options.is_for_handle && place == Place::Handle && !is_named(&bound.path, &["Display"]) {
            checks.checked("is_for_handle", &supertrait.interface, &quote!());
        }
    }
    for object in header.objects.iter().filter(|_| place == Place::Own) {
        let proxy = proxy_of(object);
        let bounds = &object.bounds;
        conditions.push(quote!(for<'__any> #proxy: #bounds));
    }
    for target in methods.iter().flat_map(|method| &method.output.returning.kept) {
        conditions.push(quote!(for<'__any> #target: __spi::Keepable));
        if place != Place::Own {
            checks.checked("is_kept", target, &quote!());
        }
    }
    quote!(#(#conditions,)*)
}
