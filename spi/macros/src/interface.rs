//! Expands `#[interface]` into the caller's methods and the callee's table.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::{Ident, Item, ItemTrait, LitStr, Result, TypeParamBound};

use crate::method::{Method, refuse};

pub fn expand(arguments: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let Item::Trait(item) = syn::parse2(item.clone())? else {
        return refuse(item, "`#[interface]` goes on a trait");
    };
    check_header(&item)?;
    let methods = item.items.iter().map(Method::parse).collect::<Result<Vec<_>>>()?;

    let (visibility, ident) = (&item.vis, &item.ident);
    let name = exported_name(arguments)?.unwrap_or_else(|| ident.unraw().to_string());
    let calls = format_ident!("{}Calls", ident.unraw());
    let calls_doc = format!("The methods of a `Handle<dyn {ident}>`.");
    let callers = methods.iter().enumerate().map(caller);
    let callees = methods.iter().map(|method| callee(ident, method));
    let members = methods.iter().map(member);
    let shareable = methods
        .iter()
        .all(|method| !method.is_exclusive)
        .then(|| quote!(unsafe impl ::unmoor_spi::Shareable for dyn #ident {}));

    Ok(quote! {
        #[doc = #calls_doc]
        #visibility struct #calls(::unmoor_spi::__private::Typed<dyn #ident>);

        #[allow(dead_code, clippy::all)]
        impl #calls {
            #(#callers)*
        }

        unsafe impl ::unmoor_spi::Interface for dyn #ident {
            const NAME: &'static str = #name;
            const MEMBERS: &'static [fn(&mut ::unmoor_spi::__private::Catalog) -> ::unmoor_spi::__private::Member] = &[#(#members),*];
            type Calls = #calls;

            fn signatures() -> &'static [u64] {
                static SIGNATURES: ::std::sync::OnceLock<::std::vec::Vec<u64>> = ::std::sync::OnceLock::new();
                SIGNATURES.get_or_init(::unmoor_spi::__private::signatures::<Self>)
            }
            fn wrap(object: ::unmoor_spi::__private::Typed<Self>) -> #calls {
                #calls(object)
            }
            fn unwrap(calls: #calls) -> ::unmoor_spi::__private::Typed<Self> {
                calls.0
            }
            fn peek(calls: &#calls) -> &::unmoor_spi::__private::Typed<Self> {
                &calls.0
            }
        }

        #[diagnostic::do_not_recommend]
        unsafe impl<__T: #ident> ::unmoor_spi::ImplementedBy<__T> for dyn #ident {
            const TABLE: &'static [::unmoor_spi::__private::Method] = &[#(#callees),*];
        }

        #shareable
    })
}

fn check_header(item: &ItemTrait) -> Result<()> {
    if !item.generics.params.is_empty() {
        return refuse(&item.generics, "an interface cannot be generic, since its caller is compiled separately");
    }
    let is_marker = |bound: &&TypeParamBound| match bound {
        TypeParamBound::Trait(bound) => bound.path.is_ident("Send") || bound.path.is_ident("Sync"),
        _ => true,
    };
    match item.supertraits.iter().find(|bound| !is_marker(bound)) {
        Some(bound) => refuse(
            bound,
            "an interface can have no supertrait but `Send` and `Sync`: a handle could not offer its methods",
        ),
        None => Ok(()),
    }
}

fn exported_name(arguments: TokenStream) -> Result<Option<String>> {
    let mut name = None;
    let parser = syn::meta::parser(|meta| {
        if !meta.path.is_ident("name") {
            return Err(meta.error("the only option is `name = \"...\"`"));
        }
        name = Some(meta.value()?.parse::<LitStr>()?.value());
        Ok(())
    });
    parser.parse2(arguments)?;
    Ok(name)
}

fn caller((index, method): (usize, &Method)) -> TokenStream {
    let Method { name, docs, params, output, .. } = method;
    let exclusive = method.is_exclusive.then(|| quote!(mut));
    let arguments = method.arguments.iter().map(|(name, ty)| quote!(#name: #ty));
    let (text, names) = (name.unraw().to_string(), method.names());
    quote! {
        #(#docs)*
        #[inline]
        #[track_caller]
        #[allow(missing_docs)]
        pub fn #name(&#exclusive self, #(#arguments),*) -> ::core::result::Result<#output, ::unmoor_spi::CallError> {
            unsafe { self.0.call::<#params, #output>(#index, #text, #names) }
        }
    }
}

fn callee(interface: &Ident, method: &Method) -> TokenStream {
    let Method { name, params, output, .. } = method;
    let exclusive = method.is_exclusive.then(|| quote!(mut));
    let arguments = method.arguments.iter().map(|(name, _)| name);
    let names = method.names();
    let [data, sent, returned] = ["data", "sent", "returned"].map(|name| Ident::new(name, Span::mixed_site()));
    quote!({
        #[allow(clippy::all)]
        unsafe extern "C" fn __serve<__T: #interface>(
            #data: *mut ::core::ffi::c_void,
            #sent: *mut ::core::ffi::c_void,
            #returned: *mut ::core::ffi::c_void,
        ) {
            unsafe {
                ::unmoor_spi::__private::serve::<#params, #output>(#sent, #returned, |#names| {
                    <__T as #interface>::#name(&#exclusive *#data.cast::<__T>(), #(#arguments),*)
                })
            }
        }
        __serve::<__T>
    })
}

fn member(method: &Method) -> TokenStream {
    let Method { name, params, output, .. } = method;
    let opening = format!("fn {}(&{}self", name.unraw(), if method.is_exclusive { "mut " } else { "" });
    quote!(|catalog| catalog.method::<#params, #output>(#opening))
}
