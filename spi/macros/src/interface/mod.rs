//! Expands `#[interface]` into the caller's methods and the callee's table.

mod callee;
mod caller;
mod declaration;
mod method;
mod output;
mod proxy;

use method::{Method, Receiver};
use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::{Item, ItemTrait, LitStr, Result, TypeParamBound};

use crate::options::{Root, refuse};

#[derive(Default)]
struct Options {
    name: Option<String>,
    root: Root,
    is_implemented_by_handle: bool,
}

pub fn expand(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let Ok(Item::Trait(item)) = syn::parse2(item.clone()) else {
        let error = syn::Error::new_spanned(&item, "`#[interface]` goes on a trait").into_compile_error();
        return quote!(#item #error);
    };
    let added = Options::parse(arguments).and_then(|options| additions(&item, &options));
    let item = declaration::adapt(item);
    let added = added.unwrap_or_else(syn::Error::into_compile_error);
    quote!(#item #added)
}

fn additions(item: &ItemTrait, options: &Options) -> Result<TokenStream> {
    check_header(item)?;
    let methods = item
        .items
        .iter()
        .filter_map(|item| Method::parse(item).transpose())
        .collect::<Result<Vec<_>>>()?;

    let visibility = &item.vis;
    let ident = &item.ident;
    let private = options.root.private();
    let name = options.name.clone().unwrap_or_else(|| ident.unraw().to_string());
    let calls = format_ident!("{}Calls", ident.unraw());
    let calls_doc = format!("The methods of a `Handle<dyn {ident}>`.");
    let callers = caller::by_reference(&methods);
    let (by_value_trait, by_value) = if options.is_implemented_by_handle {
        (TokenStream::new(), proxy::implementation(item, &methods))
    } else {
        caller::by_value(item, &methods, &private)
    };
    let members = methods.iter().map(member);
    let callees = methods.iter().map(|method| callee::function(ident, method));
    let bounds = callee::bounds(ident, &methods);
    let shareable = (methods.iter().all(|method| method.receiver == Receiver::Shared))
        .then(|| quote!(unsafe impl __spi::Shareable for dyn #ident {}));

    let implementations = quote! {
        #[allow(dead_code)]
        impl #calls {
            #callers
        }

        #by_value

        unsafe impl __spi::Interface for dyn #ident {
            const NAME: &'static str = #name;
            const MEMBERS: &'static [fn(&mut __spi::Catalog) -> __spi::Member] = &[#(#members),*];
            type Calls = #calls;

            fn signatures() -> &'static [u64] {
                static SIGNATURES: ::std::sync::OnceLock<::std::vec::Vec<u64>> = ::std::sync::OnceLock::new();
                SIGNATURES.get_or_init(__spi::signatures::<Self>)
            }
        }

        #[diagnostic::do_not_recommend]
        unsafe impl<__T: #bounds> __spi::ImplementedBy<__T> for dyn #ident {
            const TABLE: &'static [__spi::Method] = &[#(#callees),*];
        }

        #shareable
    };
    let implementations = options
        .root
        .scope(implementations, methods.iter().any(|method| method.uses_serde));
    Ok(quote! {
        #[doc = #calls_doc]
        #[allow(dead_code)]
        #[repr(transparent)]
        #visibility struct #calls(#private::Typed<dyn #ident>);

        #by_value_trait
        #implementations
    })
}

fn check_header(item: &ItemTrait) -> Result<()> {
    /// A handle has these itself.
    const SUPERTRAITS: [&str; 5] = ["Send", "Sync", "Any", "Debug", "Unpin"];
    if !item.generics.params.is_empty() {
        return refuse(
            &item.generics,
            "an interface cannot be generic, since its caller is compiled separately: declare one for each type",
        );
    }
    let is_allowed = |bound: &&TypeParamBound| match bound {
        TypeParamBound::Trait(bound) => bound
            .path
            .segments
            .last()
            .is_some_and(|last| SUPERTRAITS.iter().any(|name| last.ident == name)),
        _ => true,
    };
    match item.supertraits.iter().find(|bound| !is_allowed(bound)) {
        Some(bound) => refuse(
            bound,
            "a handle could not offer this supertrait's methods: declare them in the interface itself",
        ),
        None => Ok(()),
    }
}

impl Options {
    fn parse(arguments: TokenStream) -> Result<Self> {
        let mut options = Self::default();
        let parser = syn::meta::parser(|meta| {
            match meta.path.get_ident().map(ToString::to_string).as_deref() {
                Some("name") => options.name = Some(meta.value()?.parse::<LitStr>()?.value()),
                Some("crate") => options.root = Root(Some(meta.value()?.parse()?)),
                Some("impl_for_handle") => options.is_implemented_by_handle = true,
                _ => return Err(meta.error("the options are `name = \"...\"`, `impl_for_handle` and `crate = path`")),
            }
            Ok(())
        });
        parser.parse2(arguments)?;
        Ok(options)
    }
}

fn member(method: &Method<'_>) -> TokenStream {
    let params = &method.params;
    let returned = method.output.returned();
    let receiver = match method.receiver {
        Receiver::Shared => "&self",
        Receiver::Exclusive => "&mut self",
        Receiver::Moved | Receiver::Boxed => "self",
    };
    let opening = format!("fn {}({receiver}", method.name.unraw());
    quote!(|catalog| catalog.method::<#params, #returned>(#opening))
}
