//! Expands `#[interface]` into the caller's methods, the callee's table, and a proxy.
//!
//! ```text
//! caller -> proxy -> handle's method -> | table | -> implementation
//!        unwrap   send                     receive          for an argument
//!        restore  open                     send             for a result
//! ```
//!
//! `header` and `method` read the trait. `argument` and `returning` choose a [`Step`](step::Step) for each of those
//! words, which is nothing for a type that crosses as it is. The other modules write one part each.

mod argument;
mod bridge;
mod call;
mod callee;
mod caller;
mod declaration;
mod forward;
mod generics;
mod header;
mod items;
mod method;
mod objects;
mod options;
mod output;
mod place;
mod proxy;
mod returning;
mod sized;
mod step;

pub use generics::is_for_sized;
use header::Header;
use method::{Method, Receiver};
pub use options::Options;
use output::Kind;
use proc_macro2::TokenStream;
pub use proxy::declaration as proxy_declaration;
use quote::quote;
pub use sized::lacks_in_dyn;
use syn::ext::IdentExt;
use syn::{Item, ItemTrait, Meta, Result};

use crate::options::refuse;

/// What an interface adds to its module, and what it adds where `__spi` is in scope.
pub struct Expansion {
    pub named: TokenStream,
    pub unnamed: TokenStream,
    pub uses_serde: bool,
}

pub fn expand(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let Ok(Item::Trait(item)) = syn::parse2(item.clone()) else {
        let error = syn::Error::new_spanned(&item, "`#[interface]` goes on a trait").into_compile_error();
        return quote!(#item #error);
    };
    let mut options = Options::default();
    let added = match options.parse(arguments).and_then(|()| additions(&item, &options, true)) {
        Ok(Expansion {
            named,
            unnamed,
            uses_serde,
        }) => {
            let unnamed = options.root.scope(unnamed, uses_serde);
            quote!(#named #unnamed)
        }
        Err(error) => error.into_compile_error(),
    };
    let item = items::without_where(item.clone()).unwrap_or(item);
    let declared = (!options.is_standard).then(|| declaration::adapt(&item));
    quote!(#declared #added)
}

/// `has_objects` says whether the trait whose methods are called can be a `dyn` type.
pub fn additions(item: &ItemTrait, options: &Options, has_objects: bool) -> Result<Expansion> {
    let item = &items::without_where(item.clone())?;
    if let Some(attribute) = items::async_trait(item).filter(|attribute| !matches!(attribute.meta, Meta::Path(_))) {
        return refuse(attribute, "a future may be polled on any thread: remove `?Send`");
    }
    let header = Header::parse(item, options)?;
    let methods = methods(&header)?;

    let stand_in = options.is_remote().then(|| declaration::stand_in(&header));
    let (calls, by_reference) = caller::by_reference(&header, &methods);
    let is_for_handle = options.is_for_handle && !options.is_remote();
    let (by_value_trait, by_value) = if is_for_handle {
        Default::default()
    } else {
        caller::by_value(&header, &methods)
    };
    let description = description(&header, &methods);
    let tables = callee::tables(&header, &methods);
    let proxy = proxy::implementation(&header, &methods);
    let objects = (has_objects && !options.is_without_proxy).then(|| objects::implementations(&header));
    let checks = header.checks.constants();
    Ok(Expansion {
        named: quote!(#stand_in #calls #by_value_trait),
        unnamed: quote!(#checks #by_reference #by_value #description #tables #proxy #objects),
        uses_serde: methods.iter().any(|method| method.uses_serde),
    })
}

/// Each mistake is reported, not only the first.
fn methods<'a>(header: &Header<'a>) -> Result<Vec<Method<'a>>> {
    let mut methods = Vec::new();
    let mut errors = Vec::new();
    for item in &header.item.items {
        match Method::parse(item, header.supertraits.len() + methods.len(), header) {
            Ok(method) => methods.extend(method),
            Err(error) => errors.push(error),
        }
    }
    let combined = errors.into_iter().reduce(|mut all, error| {
        all.combine(error);
        all
    });
    combined.map_or(Ok(methods), Err)
}

/// The implementation of `Interface`, and of `Shareable`.
fn description(header: &Header<'_>, methods: &[Method<'_>]) -> TokenStream {
    let generics = header.generics();
    let arguments = header.arguments();
    let interface = header.interface();
    let calls = caller::calls_name(header);
    let name = header
        .options
        .name
        .clone()
        .unwrap_or_else(|| header.item.ident.unraw().to_string());
    let supertraits = header.extended();
    let members = methods.iter().map(member);
    let signatures = if header.parameters.is_empty() {
        quote! {
            static SIGNATURES: ::std::sync::OnceLock<::std::vec::Vec<u64>> = ::std::sync::OnceLock::new();
            SIGNATURES.get_or_init(__spi::signatures::<Self>)
        }
    } else {
        quote!(__spi::generic_signatures::<Self>())
    };
    let bridge = bridge::constant(header, methods);
    let is_shareable = methods.iter().all(|method| method.receiver == Receiver::Shared);
    let shareable = is_shareable.then(|| {
        quote! {
            #[diagnostic::do_not_recommend]
            unsafe impl<#generics> __spi::Shareable for #interface where #(for<'__any> #supertraits: __spi::Shareable,)* {}
        }
    });
    quote! {
        #[diagnostic::do_not_recommend]
        unsafe impl<#generics> __spi::Interface for #interface {
            const NAME: &'static str = #name;
            type Calls = #calls<#arguments Self>;
            type CallsOf<__V: ?::core::marker::Sized, __Rest> = #calls<#arguments __V, __Rest>;

            const MEMBERS: &'static [fn(&mut __spi::Catalog) -> __spi::Member] =
                &[#(__spi::Catalog::supertrait::<#supertraits>,)* #(#members,)*];
            const SUPERTRAITS: &'static [unsafe fn(__spi::Table, ::core::any::TypeId) -> ::core::option::Option<__spi::Table>] =
                &[#(__spi::find::<#supertraits>),*];
            const IS_SHAREABLE: bool = #is_shareable #(&& <#supertraits as __spi::Interface>::IS_SHAREABLE)*;
            #bridge

            fn signatures() -> &'static [u64] {
                #signatures
            }
        }

        #shareable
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
    // Nothing else in such a signature says whether the result has to be awaited.
    let is_awaited = method.output.kind() == Kind::Open && method.output.future.is_some();
    let receiver = if method.receiver == Receiver::Boxed
        && method.output.keeps_receiver.is_some()
        && !method.may_outlive_receiver()
    {
        "self, which its stream may borrow from"
    } else {
        receiver
    };
    let keyword = if is_awaited { "async fn" } else { "fn" };
    let opening = format!("{keyword} {}({receiver}", method.name.unraw());
    quote!(|catalog| catalog.method::<#params, #returned>(#opening))
}
