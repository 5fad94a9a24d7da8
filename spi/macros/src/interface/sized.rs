//! Which methods a trait object lacks.

use proc_macro2::{TokenStream, TokenTree};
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
pub fn calls_any(method: &TraitItemFn, names: &[&Ident]) -> bool {
    let words = words(method.default.to_token_stream());
    let is_call = |words: &[String]| match words {
        [this, dot, name, ..] if this == "self" && dot == "." => names.iter().any(|known| *known == name),
        [this, _, colon, name] if this == "Self" && colon == ":" => names.iter().any(|known| *known == name),
        _ => false,
    };
    words.windows(4).any(is_call)
}

/// Each token as text. A group ends with an empty one, so that a call is never the last.
fn words(tokens: TokenStream) -> Vec<String> {
    let spell = |token| match token {
        TokenTree::Group(group) => [words(group.stream()), vec![String::new()]].concat(),
        other => vec![other.to_string()],
    };
    tokens.into_iter().flat_map(spell).collect()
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
