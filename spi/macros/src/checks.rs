//! Checks each of a user's types once, and chooses how it is passed. The SPI's module `rules` says why once.

use std::cell::RefCell;

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Ident, Path, Result, TraitBound, Type, TypeParamBound, TypeReference, parse_quote, parse_quote_spanned};

use crate::options::refuse;
use crate::types::{
    Substitute, arguments, bare, borrowing_cow, borrows, has, is_named, is_static, owned, parts, starts_with, traits,
    unwrap, with_lifetime, with_parts,
};

const NESTED: &str = "only `&`, `Option`, `Vec`, `Result<T, E>`, a pair and a type with `#[derive(Value)]` can have a \
                      reference inside: use one of those, or an owned value";

/// The types that are their own form and need no check. A slice of numbers is lent in place.
const PLAIN: [&str; 15] = [
    "bool", "f32", "f64", "i8", "i16", "i32", "i64", "isize", "str", "String", "u8", "u16", "u32", "u64", "usize",
];

/// The checks of one expansion.
pub struct Checks {
    /// The descriptions from `remote!` that apply.
    pub with: Option<Path>,
    /// A constant can mention none of these, so a type that does is checked where it is used.
    parameters: Vec<Ident>,
    /// What `Self` stands for.
    own: Option<Type>,
    constants: RefCell<Vec<TokenStream>>,
}

impl Checks {
    pub fn new(with: Option<Path>, parameters: Vec<Ident>, own: Option<Type>) -> Self {
        Self {
            with,
            parameters,
            own,
            constants: RefCell::default(),
        }
    }

    pub fn constants(&self) -> TokenStream {
        self.constants.borrow().iter().cloned().collect()
    }

    /// The `D` of the SPI's generic types.
    pub fn descriptions(&self) -> TokenStream {
        self.with.as_ref().map_or(quote!(()), |with| quote!(#with))
    }

    /// What a type parameter has to be.
    pub fn value_bound(&self) -> TypeParamBound {
        match &self.with {
            Some(with) => parse_quote!(__spi::Described<#with>),
            None => parse_quote!(__spi::Value),
        }
    }

    pub fn is_generic(&self, ty: &Type) -> bool {
        let mut names = flatten(quote!(#ty)).into_iter();
        names.any(|name| self.parameters.contains(&name))
    }

    /// `ty`, by way of the function `rule`. `more` are that function's other type arguments.
    pub fn checked(&self, rule: &str, ty: &Type, more: &TokenStream) -> Type {
        let mut ty = ty.clone();
        let own = |ty: &Type| {
            self.own
                .clone()
                .filter(|_| matches!(ty, Type::Path(path) if path.path.is_ident("Self")))
        };
        syn::visit_mut::VisitMut::visit_type_mut(&mut Substitute(own), &mut ty);
        if is_plain(&ty) || self.is_generic(&ty) {
            return ty;
        }
        let mut constants = self.constants.borrow_mut();
        let name = format_ident!("__CHECK_{}", constants.len());
        let rule = format_ident!("{rule}");
        constants.push(quote!(const #name: bool = __spi::rules::#rule::<#ty, #more>();));
        parse_quote_spanned!(ty.span()=> <#ty as __spi::rules::Checked<#name>>::It)
    }

    /// A type that is moved across. Its parts are checked first, so that the error is at the one that is wrong.
    pub fn value(&self, ty: &Type) -> Type {
        if let Some(target) = boxed_object(ty) {
            return with_parts(ty, [self.object(target)]);
        }
        let ty = self.with_checked_parts(ty);
        match &self.with {
            Some(with) => self.checked("crosses_with", &ty, &quote!(#with)),
            None => self.checked("crosses", &ty, &quote!()),
        }
    }

    pub fn serde(&self, ty: &Type) -> Type {
        self.checked("by_serde", ty, &quote!())
    }

    fn with_checked_parts(&self, ty: &Type) -> Type {
        with_parts(ty, parts(ty).into_iter().map(|part| self.value(part)))
    }

    fn object(&self, ty: &Type) -> Type {
        self.checked("is_object", &with_lifetime(bare(ty), "'static"), &self.descriptions())
    }

    /// The `Param` that an argument or a field of this type is passed as.
    pub fn param(&self, ty: &Type, is_serde: bool) -> Result<Type> {
        let param = if is_serde {
            self.serde_param(ty)?
        } else {
            self.unchecked_param(ty)?
        };
        Ok(if has(ty, borrows) {
            self.checked("is_argument", &param, &quote!())
        } else {
            param
        })
    }

    fn serde_param(&self, ty: &Type) -> Result<Type> {
        let (name, target) = match bare(ty) {
            Type::Reference(reference) if reference.mutability.is_none() => ("EncodedRef", lent(reference)?),
            _ => ("Encoded", ty),
        };
        owned(target, "only `T` and `&T` can cross by serde")?;
        let target = self.serde(target);
        Ok(marker(ty, name, &quote!(#target)))
    }

    fn unchecked_param(&self, ty: &Type) -> Result<Type> {
        if let Type::Reference(reference) = bare(ty) {
            return self.reference_param(reference);
        }
        if !has(ty, borrows) {
            owned(ty, NESTED)?;
            // Its lifetime may be left out, and then it is no value.
            let may_borrow = self.with.is_none() && parts(ty).is_empty() && boxed_object(ty).is_none();
            return Ok(if may_borrow {
                self.checked("by_value", ty, &quote!())
            } else {
                self.via(self.value(ty))
            });
        }
        if let Some(target) = borrowing_cow(ty) {
            return Ok(marker(ty, "Cowed", &quote!(#target)));
        }
        let name = match (bare(ty), &parts(ty)[..]) {
            (Type::Tuple(_), [_, _]) => "Pair",
            (Type::Path(_), [_, _]) => "Either",
            (Type::Path(path), [_]) if is_named(&path.path, &["Option"]) => "Optional",
            (Type::Path(path), [_]) if is_named(&path.path, &["Vec"]) => "List",
            // A type of the author's own, whose derive has made it one.
            (own @ Type::Path(_), _) if borrows(own) => return Ok(with_lifetime(ty, "'static")),
            _ => return owned(ty, NESTED).map(|()| ty.clone()),
        };
        let parts = parts(ty).into_iter().map(|part| self.unchecked_param(part));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        Ok(marker(ty, name, &quote!(#(#parts),*)))
    }

    fn reference_param(&self, reference: &TypeReference) -> Result<Type> {
        let target = lent(reference)?;
        let is_mutable = reference.mutability.is_some();
        if let Type::TraitObject(_) = bare(target) {
            owned(&with_lifetime(target, "'static"), NESTED)?;
            let object = self.object(target);
            let descriptions = self.descriptions();
            return Ok(marker(target, "Lent", &quote!(#object, #descriptions, #is_mutable)));
        }
        if is_mutable {
            owned(
                target,
                "what is lent mutably has to be a value, without a reference inside",
            )?;
            let target = self.checked("by_mutable_reference", target, &quote!());
            return Ok(marker(&target, "Mutable", &quote!(#target)));
        }
        let shared = match bare(target) {
            Type::Slice(slice) => {
                let item = self.shared_param(&slice.elem)?;
                quote!([#item])
            }
            _ => {
                let target = self.shared_param(target)?;
                quote!(#target)
            }
        };
        Ok(marker(target, "Shared", &shared))
    }

    /// For what is behind a `&`.
    fn shared_param(&self, ty: &Type) -> Result<Type> {
        if has(ty, borrows) {
            return self.unchecked_param(ty);
        }
        owned(ty, NESTED)?;
        // The macros' own stand-in for an object that goes back to its maker.
        if starts_with(ty, "__spi") {
            return Ok(ty.clone());
        }
        let ty = self.with_checked_parts(ty);
        Ok(self.via(match &self.with {
            Some(with) => self.checked("by_reference_with", &ty, &quote!(#with)),
            None => self.checked("by_reference", &ty, &quote!()),
        }))
    }

    fn via(&self, ty: Type) -> Type {
        match &self.with {
            Some(with) if !is_plain(&ty) => marker(&ty, "Via", &quote!(#with, #ty)),
            _ => ty,
        }
    }
}

/// The target of a `Box` or an `Arc`, if that can only be meant as an interface.
fn boxed_object(ty: &Type) -> Option<&Type> {
    let (_, target) = unwrap(ty, &["Box", "Arc"])?;
    let Type::TraitObject(object) = bare(target) else {
        return None;
    };
    let is_other = |bound: &TraitBound| {
        is_named(&bound.path, &["Error", "StdError", "Array"]) || !arguments(&bound.path).is_empty()
    };
    (!traits(&object.bounds).any(is_other)).then_some(target)
}

fn lent(reference: &TypeReference) -> Result<&Type> {
    if is_static(reference.lifetime.as_ref()) {
        let message = "it is lent for one call only, since its image may go: remove `'static`, or own the value";
        return refuse(&reference.lifetime, message);
    }
    Ok(&reference.elem)
}

fn marker(at: &Type, name: &str, arguments: &TokenStream) -> Type {
    let name = format_ident!("{name}");
    let marker = quote_spanned!(at.span()=> __spi::#name<#arguments>);
    parse_quote!(#marker)
}

fn is_plain(ty: &Type) -> bool {
    match bare(ty) {
        Type::Tuple(tuple) => tuple.elems.is_empty(),
        ty => {
            PLAIN.iter().any(|name| starts_with(ty, name))
                && matches!(ty, Type::Path(path) if path.path.get_ident().is_some())
        }
    }
}

fn flatten(tokens: TokenStream) -> Vec<Ident> {
    let names = |token| match token {
        proc_macro2::TokenTree::Ident(name) => vec![name],
        proc_macro2::TokenTree::Group(group) => flatten(group.stream()),
        _ => Vec::new(),
    };
    tokens.into_iter().flat_map(names).collect()
}
