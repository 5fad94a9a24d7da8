//! Which methods a trait object lacks.

use quote::ToTokens;
use syn::{Ident, ItemTrait, Signature, TraitItemFn, Type};

use super::generics::is_generic;
use super::items::{associated_name, associated_types, async_trait, interface_of, methods, types_of};
use crate::types::{has, is_opaque};

/// Whether the method has to say `where Self: Sized` for `dyn Trait` to be a type, or to call one that does.
pub fn lacks_in_dyn(item: &ItemTrait, method: &TraitItemFn) -> bool {
    let mut lacking: Vec<_> = methods(item)
        .filter(|method| is_unfit_for_dyn(item, &method.sig))
        .map(|method| &method.sig.ident)
        .collect();
    while let Some(caller) =
        methods(item).find(|method| !lacking.contains(&&method.sig.ident) && calls_any(method, &lacking))
    {
        lacking.push(&caller.sig.ident);
    }
    lacking.contains(&&method.sig.ident)
}

/// Whether its default body has `self.name(..)` or `Self::name` for one of these.
fn calls_any(method: &TraitItemFn, names: &[&Ident]) -> bool {
    let body = method
        .default
        .to_token_stream()
        .to_string()
        .replace(char::is_whitespace, "");
    let is_called = |name| {
        [
            format!("self.{name}("),
            format!("self.{name}::"),
            format!("Self::{name}("),
        ]
        .iter()
        .any(|call| body.contains(call))
    };
    names.iter().any(is_called)
}

fn is_unfit_for_dyn(item: &ItemTrait, signature: &Signature) -> bool {
    let is_object = |ty: &Type| {
        let name = associated_name(ty);
        let mut associated = associated_types(item).filter(|associated| Some(&associated.ident) == name);
        associated.any(|associated| matches!(interface_of(associated), Ok(Some(_))))
    };
    let is_unboxed = signature.asyncness.is_some() && async_trait(item).is_none();
    is_unboxed || is_generic(signature) || types_of(signature).any(|ty| has(ty, |ty| is_opaque(ty) || is_object(ty)))
}
