//! The trait itself. It changes only as it must for `dyn Trait` to be a type, and for its futures to be `Send`.

use syn::{Attribute, FnArg, ItemTrait, ReturnType, TraitItem, TraitItemFn, Type, TypeParamBound, parse_quote};

use super::method::Receiver;
use crate::options::is_cross;
use crate::types::{bare, find};

/// That attribute, if it has yet to box the trait's futures.
pub fn async_trait(item: &ItemTrait) -> Option<&Attribute> {
    item.attrs.iter().find(|attribute| {
        attribute
            .path()
            .segments
            .last()
            .is_some_and(|last| last.ident == "async_trait")
    })
}

pub fn adapt(mut item: ItemTrait) -> ItemTrait {
    let is_boxed = async_trait(&item).is_some();
    for member in &mut item.items {
        let TraitItem::Fn(method) = member else { continue };
        method.attrs.retain(|attribute| !is_cross(attribute));
        for input in &mut method.sig.inputs {
            if let FnArg::Typed(typed) = input {
                typed.attrs.retain(|attribute| !is_cross(attribute));
            }
        }
        if !is_boxed && method.sig.asyncness.take().is_some() {
            return_a_future(method);
        }
        bound_opaque_result(method);
    }
    item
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
    let is_opaque = find(&output, |ty| matches!(ty, Type::ImplTrait(_)).then_some(())).is_some();
    let typed = (!is_opaque).then(|| {
        quote::quote!(if let ::core::option::Option::Some(output) = ::core::option::Option::None::<#output> { return output; })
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
    let is_send = |bound: &TypeParamBound| matches!(bound, TypeParamBound::Trait(bound) if bound.path.segments.last().is_some_and(|last| last.ident == "Send"));
    if !opaque.bounds.iter().any(is_send) {
        opaque.bounds.push(parse_quote!(::core::marker::Send));
    }
    **output = opaque.into();
    method
        .sig
        .generics
        .make_where_clause()
        .predicates
        .push(parse_quote!(Self: ::core::marker::Sized));
}
