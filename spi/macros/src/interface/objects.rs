//! Lets the trait's objects cross: in a `Box`, in an `Arc`, and behind a reference.

use proc_macro2::TokenStream;
use quote::quote;

use super::header::Header;
use super::proxy;

/// Each is another type to the compiler.
pub fn implementations(header: &Header<'_>) -> TokenStream {
    let send = quote!(+ ::core::marker::Send);
    let sync = quote!(+ ::core::marker::Sync);
    let variants = [quote!(), send.clone(), sync.clone(), quote!(#send #sync)];
    variants
        .iter()
        .map(|auto_traits| variant(header, auto_traits))
        .collect()
}

fn variant(header: &Header<'_>, auto_traits: &TokenStream) -> TokenStream {
    let generics = header.generics();
    let interface = header.interface();
    let real = header.real_bound();
    let object = quote!((dyn #real #auto_traits + 'static));
    let proxy = proxy::name(header);
    let proxy = quote!(#proxy<__spi::Hidden<#interface>>);
    // Another crate's trait crosses only where its description applies.
    let (parameter, descriptions) = if header.options.is_remote() {
        (quote!(), header.checks.descriptions())
    } else {
        (quote!(__D: 'static,), quote!(__D))
    };

    let pointers = POINTERS.iter().map(|pointer| {
        let as_value = (!header.options.is_remote()).then(|| pointer.as_value(&generics, &object));
        // The SPI describes the one such trait that is generic, since its items need describing too.
        let is_described = !header.options.is_standard || header.parameters.is_empty();
        let generics = quote!(#generics #parameter);
        let described = is_described.then(|| pointer.described(&generics, &object, &descriptions));
        quote!(#as_value #described)
    });
    quote! {
        unsafe impl<#generics #parameter> __spi::Dyn<#descriptions> for #object
        where
            for<'__any> #proxy: #real,
            for<'__any> #interface: __spi::ServedBy<#object>,
        {
            type Interface = #interface;
            // A reference leaves the lifetime to the compiler, which knows whether the trait needs `'static`.
            type Within<'__a> = <&'__a (dyn #real #auto_traits) as ::core::ops::Deref>::Target;

            const IS_SEND: bool = __spi::Probe::<Self>::IS_SEND;
            const IS_SYNC: bool = __spi::Probe::<Self>::IS_SYNC;
            const TABLE: &'static [__spi::Method] = <#interface as __spi::ServedBy<Self>>::TABLE;

            #[inline]
            fn erase(handle: *mut __spi::Handle<__spi::Hidden<#interface>>) -> *mut Self {
                handle.cast::<#proxy>()
            }
        }

        #(#pointers)*
    }
}

/// A crate can implement our traits for a `Box` of its own trait object. For an `Arc`, it implements others for the object.
#[derive(Clone, Copy, PartialEq)]
enum Pointer {
    Box,
    Arc,
}

const POINTERS: [Pointer; 2] = [Pointer::Box, Pointer::Arc];

impl Pointer {
    /// Its type, the argument that takes it, and the functions of `Boxed` that convert it.
    fn spelt(self, object: &TokenStream) -> [TokenStream; 4] {
        match self {
            Self::Box => [
                quote!(::std::boxed::Box<#object>),
                quote!(self),
                quote!(from_box),
                quote!(into_box),
            ],
            Self::Arc => [
                quote!(::std::sync::Arc<#object>),
                quote!(this),
                quote!(from_arc),
                quote!(into_arc),
            ],
        }
    }

    fn as_value(self, generics: &TokenStream, object: &TokenStream) -> TokenStream {
        let [pointer, this, from, into] = self.spelt(object);
        let is_counted = self == Self::Arc;
        let parts = quote!(__spi::Boxed<#object, (), #is_counted>);
        let implemented = if is_counted {
            quote!(InArc for #object)
        } else {
            quote!(Record for #pointer)
        };
        quote! {
            impl<#generics> __spi::#implemented where for<'__any> #object: __spi::Dyn {
                type Parts = #parts;
                const IS_ALIAS: bool = true;

                #[inline]
                fn name(catalog: &mut __spi::Catalog) -> ::std::string::String {
                    <#parts as __spi::Value>::describe(catalog)
                }
                #[inline]
                fn into_parts(#this: #pointer) -> #parts { <#parts>::#from(#this) }
                #[inline]
                fn from_parts(parts: #parts) -> #pointer { parts.#into() }
            }
        }
    }

    fn described(self, generics: &TokenStream, object: &TokenStream, descriptions: &TokenStream) -> TokenStream {
        let [pointer, this, from, into] = self.spelt(object);
        let is_counted = self == Self::Arc;
        let form = quote!(__spi::Boxed<#object, #descriptions, #is_counted>);
        let implemented = if is_counted {
            quote!(DescribedInArc<#descriptions> for #object)
        } else {
            quote!(Described<#descriptions> for #pointer)
        };
        quote! {
            #[diagnostic::do_not_recommend]
            impl<#generics> __spi::#implemented where for<'__any> #object: __spi::Dyn<#descriptions> {
                type Form = #form;

                fn into_form(#this: #pointer) -> #form { <#form>::#from(#this) }
                fn from_form(form: #form) -> #pointer { form.#into() }
            }
        }
    }
}
