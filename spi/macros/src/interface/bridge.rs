//! The tables with which a host calls an interface in another process. Only a program that looks it up compiles them.

use proc_macro2::TokenStream;
use quote::quote;

use super::header::Header;
use super::method::{Method, Receiver};
use super::output::Kind;

pub fn constant(header: &Header<'_>, methods: &[Method<'_>]) -> TokenStream {
    let supertraits = header.extended();
    let stubs = methods.iter().map(stub);
    let servers = methods.iter().map(server);
    quote! {
        __spi::with_bridge! {
            const BRIDGE: &'static __spi::Bridge = &__spi::bridge::<Self>(
                &[#(<#supertraits as __spi::Interface>::BRIDGE),*],
                &[#(__spi::inherited_stub::<#supertraits>,)* #(#stubs,)*],
                &[#(#servers),*],
            );
        }
    }
}

fn stub(method: &Method<'_>) -> TokenStream {
    let Method { index, params, .. } = method;
    let returned = method.output.returned();
    quote!(__spi::stub::<Self, #params, #returned, #index>)
}

fn server(method: &Method<'_>) -> TokenStream {
    let params = &method.params;
    let returned = method.output.returned();
    let receiver = match method.receiver {
        Receiver::Shared => quote!(Shared),
        Receiver::Exclusive => quote!(Exclusive),
        Receiver::Moved | Receiver::Boxed => quote!(Moved),
    };
    let is_blocking = method.output.kind() == Kind::Open && method.output.future.is_none();
    quote!(__spi::server::<#params, #returned>(__spi::Receiver::#receiver, #is_blocking))
}
