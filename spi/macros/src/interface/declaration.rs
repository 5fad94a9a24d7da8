//! The trait itself. It changes only as it must for `dyn Trait` to be a type, and for its futures to be `Send`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::{FnArg, Generics, ItemTrait, ReturnType, TraitItem, TraitItemFn, Type, TypeParamBound, parse_quote};

use super::generics::is_for_sized;
use super::header::Header;
use super::items::{async_trait, interface_of};
use super::method::Receiver;
use super::sized::lacks_in_dyn;
use crate::options::is_cross;
use crate::types::{bare, has, is_named, is_opaque, traits};

pub fn adapt(original: &ItemTrait) -> ItemTrait {
    let is_boxed = async_trait(original).is_some();
    let mut item = original.clone();
    for member in &mut item.items {
        match member {
            TraitItem::Fn(method) => {
                if lacks_in_dyn(original, method) && !is_for_sized(&method.sig) {
                    leave_out_of_dyn(&mut method.sig.generics);
                }
                remove_options(method);
                if !is_boxed && method.sig.asyncness.take().is_some() {
                    return_a_future(method);
                }
                bound_opaque_result(method);
            }
            TraitItem::Type(associated) => {
                if matches!(interface_of(associated), Ok(Some(_))) {
                    leave_out_of_dyn(&mut associated.generics);
                }
                associated.attrs.retain(|attribute| !is_cross(attribute));
            }
            _ => {}
        }
    }
    item
}

/// The trait that names the interface of another crate's. It has what a `dyn` type needs, and no method.
pub fn stand_in(header: &Header<'_>) -> TokenStream {
    let ItemTrait {
        vis,
        ident,
        generics,
        supertraits,
        ..
    } = header.item;
    let own = &header.own;
    let supertraits = supertraits.iter().map(|bound| match bound {
        TypeParamBound::Trait(bound) => header.options.own_bound(bound).into(),
        other => other.clone(),
    });
    let values = header
        .parameters
        .iter()
        .filter_map(|parameter| parameter.associated.as_ref());
    let doc = format!(
        "As `dyn {own}`, this names the interface that `{}` crosses by.",
        ident.unraw()
    );
    quote! {
        #[doc = #doc]
        #[allow(dead_code, missing_docs)]
        #vis trait #own #generics: #(#supertraits +)* { #(type #values;)* }
    }
}

fn leave_out_of_dyn(generics: &mut Generics) {
    generics
        .make_where_clause()
        .predicates
        .push(parse_quote!(Self: ::core::marker::Sized));
}

pub fn remove_options(method: &mut TraitItemFn) {
    method.attrs.retain(|attribute| !is_cross(attribute));
    for input in &mut method.sig.inputs {
        if let FnArg::Typed(typed) = input {
            typed.attrs.retain(|attribute| !is_cross(attribute));
        }
    }
}

/// An `async fn` still implements it.
fn return_a_future(method: &mut TraitItemFn) {
    let output: Type = match &method.sig.output {
        ReturnType::Default => parse_quote!(()),
        ReturnType::Type(_, ty) => (**ty).clone(),
    };
    method.sig.output = parse_quote!(-> impl ::core::future::Future<Output = #output>);
    let Some(body) = &mut method.default else { return };
    // The first `return` gives the block its type, which later ones are coerced to.
    let typed = (!has(&output, is_opaque)).then(|| {
        quote!(if let ::core::option::Option::Some(output) = ::core::option::Option::None::<#output> { return output; })
    });
    let statements = &body.stmts;
    *body = parse_quote!({ async move { #typed #(#statements)* } });
    let bound = match Receiver::of(&method.sig) {
        Some(Receiver::Shared) => parse_quote!(Self: ::core::marker::Sync),
        _ => parse_quote!(Self: ::core::marker::Send),
    };
    method.sig.generics.make_where_clause().predicates.push(bound);
    method.attrs.push(parse_quote!(#[allow(clippy::manual_async_fn)]));
}

fn bound_opaque_result(method: &mut TraitItemFn) {
    let ReturnType::Type(_, output) = &mut method.sig.output else {
        return;
    };
    let Type::ImplTrait(mut opaque) = bare(output).clone() else {
        return;
    };
    let has_bound = |names: &[&str]| traits(&opaque.bounds).any(|bound| is_named(&bound.path, names));
    if has_bound(&["Future", "Stream"]) && !has_bound(&["Send"]) {
        opaque.bounds.push(parse_quote!(::core::marker::Send));
    }
    **output = opaque.into();
}
