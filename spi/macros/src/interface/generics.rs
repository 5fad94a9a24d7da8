//! A method's own type parameters and `where` clause.

use syn::visit_mut::VisitMut;
use syn::{Generics, Lifetime, Result, Signature, Type, WherePredicate, parse_quote};

use super::header::Header;
use crate::options::refuse;
use crate::types::{Bounds, Substitute, find, is_named, starts_with, traits};

/// Refuses the types that only the implementation or the caller knows.
pub fn refuse_unknown(ty: &Type, signature: &Signature, header: &Header<'_>) -> Result<()> {
    let is_parameter = |ty: &Type| {
        signature
            .generics
            .type_params()
            .any(|parameter| starts_with(ty, &parameter.ident.to_string()))
    };
    let mistake = |ty: &Type| match ty {
        _ if starts_with(ty, "Self") => Some("the other side does not know `Self`: use a `Box<dyn Trait>`"),
        _ if is_parameter(ty) => Some(GENERIC),
        _ => None,
    };
    let mut unknown = ty.clone();
    Substitute(|ty: &Type| header.object(ty).map(|_| parse_quote!(()))).visit_type_mut(&mut unknown);
    if let Some(constant) = signature.generics.const_params().next() {
        return refuse(constant, GENERIC);
    }
    match find(&unknown, mistake) {
        Some((at, message)) => refuse(at, message),
        None => Ok(()),
    }
}

const GENERIC: &str = "a type parameter can only stand for an argument that is `AsRef`, `Into` or `IntoIterator`, since the \
                       caller is compiled separately: name the type, or leave the method out with `where Self: Sized`";

/// `ty` with an `impl Trait` in place of each of the method's type parameters that one could stand for.
pub fn without_parameters(ty: &Type, generics: &Generics) -> Type {
    let replace = |ty: &Type| {
        let Type::Path(path) = ty else { return None };
        let parameter = generics
            .type_params()
            .find(|parameter| path.path.is_ident(&parameter.ident))?;
        let bounds: Bounds = parameter
            .bounds
            .iter()
            .chain(bounds_in_where(generics, &parameter.ident.to_string()))
            .cloned()
            .collect();
        let is_converted = traits(&bounds).any(|bound| {
            is_named(
                &bound.path,
                &["AsRef", "Into", "IntoIterator", "Iterator", "Display", "ToString"],
            )
        });
        // Without this one, since its bounds may mention it.
        let mut rest = generics.clone();
        rest.params = generics
            .type_params()
            .filter(|other| other.ident != parameter.ident)
            .cloned()
            .map(syn::GenericParam::Type)
            .collect();
        is_converted.then(|| {
            without_parameters(
                &syn::parse_quote_spanned!(parameter.ident.span()=> (impl #bounds)),
                &rest,
            )
        })
    };
    let mut ty = ty.clone();
    Substitute(replace).visit_type_mut(&mut ty);
    ty
}

fn bounds_in_where<'a>(generics: &'a Generics, name: &str) -> Vec<&'a syn::TypeParamBound> {
    let mut bounds = Vec::new();
    for predicate in generics.where_clause.iter().flat_map(|clause| &clause.predicates) {
        if let WherePredicate::Type(predicate) = predicate
            && matches!(&predicate.bounded_ty, Type::Path(path) if path.path.is_ident(name))
        {
            bounds.extend(&predicate.bounds);
        }
    }
    bounds
}

pub fn is_generic(signature: &Signature) -> bool {
    signature.generics.params.len() > signature.generics.lifetimes().count()
}

pub fn is_for_sized(signature: &Signature) -> bool {
    let is_sized = |bound: &&syn::TypeParamBound| matches!(bound, syn::TypeParamBound::Trait(bound) if is_named(&bound.path, &["Sized"]));
    bounds_in_where(&signature.generics, "Self").iter().any(is_sized)
}

/// Whether it says `where Self: 'lifetime`.
pub fn is_outlived_by_self(signature: &Signature, lifetime: &Lifetime) -> bool {
    let is_it =
        |bound: &&syn::TypeParamBound| matches!(bound, syn::TypeParamBound::Lifetime(bound) if bound == lifetime);
    bounds_in_where(&signature.generics, "Self").iter().any(is_it)
}
