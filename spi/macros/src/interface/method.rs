//! Reads one method of an interface, and refuses what could not cross safely.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{
    FnArg, Ident, Pat, PatType, Result, Signature, TraitItem, TraitItemFn, Type, TypeParamBound, WherePredicate,
};

use super::output::Output;
use crate::options::{Cross, refuse};
use crate::types::{bare, find, is_static, param, unwrap};

pub struct Method<'a> {
    pub item: &'a TraitItemFn,
    pub name: &'a Ident,
    pub receiver: Receiver,
    pub arguments: Vec<(Ident, &'a PatType)>,
    /// The arguments' `Param` types, as a list of pairs.
    pub params: TokenStream,
    pub output: Output,
    pub uses_serde: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Receiver {
    Shared,
    Exclusive,
    Moved,
    Boxed,
}

impl Receiver {
    pub fn of(signature: &Signature) -> Option<Self> {
        let is_self = |ty: &Type| matches!(bare(ty), Type::Path(path) if path.path.is_ident("Self"));
        match bare(&signature.receiver()?.ty) {
            Type::Reference(reference) if is_self(&reference.elem) && !is_static(reference.lifetime.as_ref()) => {
                Some(if reference.mutability.is_some() {
                    Self::Exclusive
                } else {
                    Self::Shared
                })
            }
            ty if is_self(ty) => Some(Self::Moved),
            ty => unwrap(ty, &["Box"])
                .filter(|(_, inner)| is_self(inner))
                .map(|_| Self::Boxed),
        }
    }

    pub fn is_by_value(self) -> bool {
        matches!(self, Self::Moved | Self::Boxed)
    }
}

impl<'a> Method<'a> {
    /// `None` for one that a `dyn Trait` does not have either.
    pub fn parse(item: &'a TraitItem) -> Result<Option<Self>> {
        let TraitItem::Fn(item) = item else {
            return refuse(
                item,
                "an interface can have only methods: name the type itself, or return the constant from a method",
            );
        };
        let signature = &item.sig;
        let is_generic = signature.generics.params.len() > signature.generics.lifetimes().count();
        let receiver = match Receiver::of(signature) {
            Some(receiver) if !is_generic => receiver,
            _ if is_for_sized(signature) => return Ok(None),
            Some(_) => {
                let message = "a generic method cannot cross, since its caller is compiled separately: \
                               name the types, or leave it out with `where Self: Sized`";
                return refuse(&signature.generics, message);
            }
            None => {
                let message = "an interface method takes `&self`, `&mut self`, `self` or `self: Box<Self>`: \
                               leave another out with `where Self: Sized`";
                return refuse(&signature.ident, message);
            }
        };
        if let Some(keyword) = signature.unsafety {
            return refuse(keyword, "an interface method cannot be `unsafe`");
        }
        if let Some(cfg) = item.attrs.iter().find(|attribute| attribute.path().is_ident("cfg")) {
            return refuse(
                cfg,
                "methods are matched by position, so none can be conditional: give it a default body instead",
            );
        }

        let mut uses_serde = Cross::parse(&item.attrs, &["serde"])?.is_serde;
        let output = Output::parse(signature, uses_serde, receiver.is_by_value())?;
        let mut arguments = Vec::new();
        let mut params = Vec::new();
        for (index, input) in signature.inputs.iter().enumerate() {
            let FnArg::Typed(typed) = input else { continue };
            let is_serde = Cross::parse(&typed.attrs, &["serde"])?.is_serde;
            uses_serde |= is_serde;
            let param = param(&typed.ty, is_serde)?;
            params.push(quote_spanned!(typed.ty.span()=> <#param as __spi::Argument>::Checked));
            arguments.push(match &*typed.pat {
                Pat::Ident(pattern) => (pattern.ident.clone(), typed),
                _ => (format_ident!("argument{index}", span = Span::mixed_site()), typed),
            });
        }
        let is_self = |ty: &Type| {
            matches!(ty, Type::Path(path) if path.path.segments.iter().any(|it| it.ident == "Self")).then_some(())
        };
        if let Some((at, ())) = arguments
            .iter()
            .map(|(_, typed)| &*typed.ty)
            .chain([&output.ty])
            .find_map(|ty| find(ty, is_self))
        {
            return refuse(at, "the other side does not know `Self`: use a `Handle<dyn Trait>`");
        }
        let params = params
            .iter()
            .rfold(quote!(__spi::End), |rest, first| quote!(__spi::Pair<#first, #rest>));
        Ok(Some(Self {
            item,
            name: &signature.ident,
            receiver,
            arguments,
            params,
            output,
            uses_serde,
        }))
    }

    /// The arguments' names, nested as `params` is.
    pub fn names(&self) -> TokenStream {
        self.arguments
            .iter()
            .rfold(quote!(()), |rest, (name, _)| quote!((#name, #rest)))
    }
}

fn is_for_sized(signature: &Signature) -> bool {
    let is_sized =
        |bound: &TypeParamBound| matches!(bound, TypeParamBound::Trait(bound) if bound.path.is_ident("Sized"));
    signature.generics.where_clause.iter().flat_map(|clause| &clause.predicates).any(|predicate| {
        matches!(predicate, WherePredicate::Type(it) if matches!(&it.bounded_ty, Type::Path(path) if path.path.is_ident("Self")) && it.bounds.iter().any(is_sized))
    })
}
