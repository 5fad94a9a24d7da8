//! What the syntax of a trait says about its items and bounds.

use syn::{
    FnArg, Ident, ItemTrait, PredicateType, Result, ReturnType, Signature, TraitBound, TraitItem, TraitItemFn,
    TraitItemType, Type, WherePredicate,
};

use crate::options::{Cross, refuse};
use crate::types::{Bounds, is_named, traits};

/// A proxy has these without any call.
pub const MARKERS: [&str; 7] = ["Any", "Debug", "RefUnwindSafe", "Send", "Sync", "Unpin", "UnwindSafe"];

/// These are about a value itself, so a trait object cannot have them, and an associated type that does is a value.
pub const OF_VALUES: [&str; 25] = [
    "AsRef",
    "Borrow",
    "Clone",
    "Copy",
    "Default",
    "Deref",
    "Deserialize",
    "DeserializeOwned",
    "Eq",
    "Error",
    "From",
    "FromStr",
    "Hash",
    "Into",
    "IntoIterator",
    "Ord",
    "PartialEq",
    "PartialOrd",
    "Serialize",
    "Sized",
    "StdError",
    "ToString",
    "TryFrom",
    "TryInto",
    "Value",
];

/// That attribute, if it has yet to box the trait's futures.
pub fn async_trait(item: &ItemTrait) -> Option<&syn::Attribute> {
    item.attrs
        .iter()
        .find(|attribute| is_named(attribute.path(), &["async_trait"]))
}

pub fn associated_types(item: &ItemTrait) -> impl Iterator<Item = &TraitItemType> {
    item.items.iter().filter_map(|item| match item {
        TraitItem::Type(associated) => Some(associated),
        _ => None,
    })
}

/// The interface that an associated type is bound by, unless it is a value.
pub fn interface_of(associated: &TraitItemType) -> Result<Option<&TraitBound>> {
    if !associated.generics.params.is_empty() {
        let message = "an associated type with parameters cannot cross: return a `Box<dyn Trait + '_>` instead";
        return refuse(&associated.generics, message);
    }
    if Cross::parse(&associated.attrs, &["value"])?.is_value {
        return Ok(None);
    }
    let is_known = |bound: &&TraitBound| {
        [&MARKERS[..], &OF_VALUES, &["Display"]]
            .iter()
            .any(|names| is_named(&bound.path, names))
    };
    let mut others = traits(&associated.bounds).filter(|bound| !is_known(bound));
    let first = others.next();
    match others.next() {
        Some(second) => refuse(
            second,
            "an associated type can be bound by one interface: declare one that extends both, or for a value write `#[cross(value)]`",
        ),
        None => Ok(first),
    }
}

/// The `Name` of `Self::Name` or `<Self as Trait>::Name`.
pub fn associated_name(ty: &Type) -> Option<&Ident> {
    let Type::Path(path) = ty else { return None };
    let segments = &path.path.segments;
    let is_own = match &path.qself {
        Some(qualified) => matches!(&*qualified.ty, Type::Path(own) if own.path.is_ident("Self")),
        None => segments.len() == 2 && segments[0].ident == "Self",
    };
    segments.last().map(|last| &last.ident).filter(|_| is_own)
}

pub fn methods(item: &ItemTrait) -> impl Iterator<Item = &TraitItemFn> {
    item.items.iter().filter_map(|item| match item {
        TraitItem::Fn(method) => Some(method),
        _ => None,
    })
}

/// Those of its arguments, and its result.
pub fn types_of(signature: &Signature) -> impl Iterator<Item = &Type> {
    let inputs = signature.inputs.iter().filter_map(|input| match input {
        FnArg::Typed(typed) => Some(&*typed.ty),
        FnArg::Receiver(_) => None,
    });
    let output = match &signature.output {
        ReturnType::Type(_, ty) => Some(&**ty),
        ReturnType::Default => None,
    };
    inputs.chain(output)
}

/// `item` with each bound of its `where` clause beside what it is about.
pub fn without_where(mut item: ItemTrait) -> Result<ItemTrait> {
    for predicate in item
        .generics
        .where_clause
        .take()
        .into_iter()
        .flat_map(|clause| clause.predicates)
    {
        let Some((place, bounds)) = place_of(&mut item, &predicate) else {
            return refuse(
                predicate,
                "an interface can have bounds only on `Self`, its type parameters and its associated types",
            );
        };
        place.extend(bounds.iter().cloned());
    }
    Ok(item)
}

fn place_of<'a, 'b>(item: &'a mut ItemTrait, predicate: &'b WherePredicate) -> Option<(&'a mut Bounds, &'b Bounds)> {
    let WherePredicate::Type(PredicateType {
        bounded_ty: Type::Path(path),
        bounds,
        ..
    }) = predicate
    else {
        return None;
    };
    if path.path.is_ident("Self") {
        return Some((&mut item.supertraits, bounds));
    }
    if let Some(parameter) = item
        .generics
        .type_params_mut()
        .find(|parameter| path.path.is_ident(&parameter.ident))
    {
        return Some((&mut parameter.bounds, bounds));
    }
    let name = associated_name(&Type::Path(path.clone()))?.clone();
    item.items.iter_mut().find_map(|member| match member {
        TraitItem::Type(associated) if associated.ident == name => Some((&mut associated.bounds, bounds)),
        _ => None,
    })
}
