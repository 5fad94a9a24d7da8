//! Reads one method of an interface, and refuses what could not cross safely.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::{
    FnArg, Ident, Lifetime, Pat, PatType, Result, ReturnType, Signature, TraitItem, TraitItemFn, Type, parse_quote,
};

use super::argument::{Passing, outlasting};
use super::generics::{is_for_sized, is_generic, is_outlived_by_self, refuse_unknown, without_parameters};
use super::header::{AssociatedObject, Header};
use super::items::associated_name;
use super::output::{Kind, Output};
use super::returning::Setting;
use super::sized::lacks_in_dyn;
use super::step::Step;
use crate::options::{Cross, refuse};
use crate::types::{bare, has, is_named, is_static, traits, unwrap};

pub struct Method<'a> {
    pub item: &'a TraitItemFn,
    pub name: &'a Ident,
    /// Its place in the table.
    pub index: usize,
    pub receiver: Receiver,
    pub arguments: Vec<Argument<'a>>,
    /// The arguments' `Param` types, as a list of pairs.
    pub params: TokenStream,
    pub output: Output,
    pub uses_serde: bool,
    /// Whether a result that borrows at all is declared to borrow from `self`.
    pub borrows_self: bool,
    /// Whether a trait object lacks it.
    pub needs_sized: bool,
}

pub struct Argument<'a> {
    pub name: Ident,
    pub declared: &'a PatType,
    pub passing: Passing,
    /// How a proxy makes it last as long as the result, if it can.
    pub outlasting: Option<Step>,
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
    /// `None` for what is no method, for an upcast, and for one that says `where Self: Sized` and cannot cross.
    pub fn parse(item: &'a TraitItem, index: usize, header: &Header<'_>) -> Result<Option<Self>> {
        let item = match item {
            TraitItem::Fn(item) => item,
            TraitItem::Type(_) => return Ok(None),
            _ => {
                return refuse(
                    item,
                    "an interface can have only methods and types: return the constant from a method",
                );
            }
        };
        let signature = &item.sig;
        let receiver = match Receiver::of(signature) {
            _ if is_upcast(signature) => return Ok(None),
            receiver if is_for_sized(signature) && (receiver.is_none() || is_generic(signature)) => return Ok(None),
            Some(receiver) => receiver,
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
                "methods are matched by position, so none can be conditional: remove the `cfg`, and put the condition in its body",
            );
        }
        match Self::read(item, index, receiver, header) {
            Err(_) if is_for_sized(signature) && item.default.is_some() => Ok(None),
            method => method.map(Some),
        }
    }

    fn read(item: &'a TraitItemFn, index: usize, receiver: Receiver, header: &Header<'_>) -> Result<Self> {
        let signature = &item.sig;
        let mut uses_serde = Cross::parse(&item.attrs, &["serde"])?.is_serde;
        if let ReturnType::Type(_, result) = &signature.output {
            refuse_unknown(&header.resolve(result), signature, header)?;
        }
        let lifetime = receivers_lifetime(signature);
        let setting = Setting {
            header,
            receiver: lifetime.as_ref(),
        };
        let output = Output::parse(signature, uses_serde, setting)?;

        let mut arguments = Vec::new();
        let mut params = Vec::new();
        for (index, input) in signature.inputs.iter().enumerate() {
            let FnArg::Typed(declared) = input else { continue };
            let is_serde = Cross::parse(&declared.attrs, &["serde"])?.is_serde;
            uses_serde |= is_serde;
            let ty = header.resolve(&without_parameters(&declared.ty, &signature.generics));
            refuse_unknown(&ty, signature, header)?;
            let passing = Passing::of(&ty, header, !output.is_lent())?;
            params.push(header.checks.param(&passing.sent, is_serde)?);
            let outlasting = match output.lifetime() {
                Some(lifetime) => outlasting(&passing.sent, lifetime).filter(|step| step.is_nothing() || !is_serde),
                None => Some(Step::default()),
            };
            let name = match &*declared.pat {
                Pat::Ident(pattern) => pattern.ident.clone(),
                _ => format_ident!("argument{index}", span = Span::mixed_site()),
            };
            arguments.push(Argument {
                name,
                declared,
                passing,
                outlasting,
            });
        }
        let borrows_self = match (output.lifetime(), &lifetime) {
            (Some(result), Some(receiver)) => {
                result == receiver || result.ident == "_" || result.ident == "async_trait"
            }
            _ => true,
        };
        // The compiler would refuse these too, but within the generated code.
        if output.kind() == Kind::Open {
            if !borrows_self {
                return refuse(
                    output.lifetime(),
                    "this object keeps its call going, and so borrows `self` too: give `self` this lifetime",
                );
            }
            if let Some(short) = arguments.iter().find(|argument| argument.outlasting.is_none()) {
                return refuse(
                    &short.declared.ty,
                    "the result keeps its call going, and so borrows this too: give both and `self` one lifetime",
                );
            }
        }
        let params = params
            .iter()
            .rfold(quote!(__spi::End), |rest, first| quote!(__spi::Pair<#first, #rest>));
        Ok(Self {
            item,
            name: &signature.ident,
            index,
            receiver,
            arguments,
            params,
            output,
            uses_serde,
            borrows_self,
            needs_sized: receiver == Receiver::Moved || is_for_sized(signature) || lacks_in_dyn(header.item, item),
        })
    }

    /// The arguments' names, nested as `params` is.
    pub fn names(&self) -> TokenStream {
        let names = self.arguments.iter().map(|argument| &argument.name);
        names.rfold(quote!(()), |rest, name| quote!((#name, #rest)))
    }

    /// The lifetimes for which a future or a stream keeps the `self: Box<Self>` of its method.
    pub fn keeps_receiver_for(&self) -> Vec<&Lifetime> {
        let lifetimes = [self.output.lifetime(), self.output.keeps_receiver.as_ref()];
        match self.receiver {
            Receiver::Boxed => lifetimes.into_iter().flatten().collect(),
            _ => Vec::new(),
        }
    }

    /// Whether it has such a lifetime that `Self` need not outlive.
    pub fn may_outlive_receiver(&self) -> bool {
        self.keeps_receiver_for()
            .into_iter()
            .any(|lifetime| !is_outlived_by_self(&self.item.sig, lifetime))
    }

    /// Whether it takes a `&Self::Name` of this object.
    pub fn shares(&self, object: &AssociatedObject) -> bool {
        let is_shared = |ty: &Type| match ty {
            Type::Reference(reference) => {
                reference.mutability.is_none() && associated_name(bare(&reference.elem)) == Some(&object.name)
            }
            _ => false,
        };
        self.arguments
            .iter()
            .any(|argument| has(&argument.declared.ty, is_shared))
    }

    /// Statements that convert each argument.
    pub fn converting(&self, step: impl for<'b> Fn(&'b Argument<'a>) -> Option<&'b Step>) -> TokenStream {
        let convert = |argument: &Argument<'a>| step(argument)?.rebinding(&argument.name);
        self.arguments.iter().filter_map(convert).collect()
    }
}

fn receivers_lifetime(signature: &Signature) -> Option<Lifetime> {
    match bare(&signature.receiver()?.ty) {
        Type::Reference(reference) => Some(reference.lifetime.clone().unwrap_or(parse_quote!('_))),
        _ => None,
    }
}

/// Whether it is such as `fn as_any(&self) -> &dyn Any`. No type of the other side's could be found in that, so a proxy gives itself.
pub fn is_upcast(signature: &Signature) -> bool {
    let ReturnType::Type(_, result) = &signature.output else {
        return false;
    };
    let Type::Reference(reference) = bare(result) else {
        return false;
    };
    let is_any = matches!(bare(&reference.elem), Type::TraitObject(object) if traits(&object.bounds).any(|bound| is_named(&bound.path, &["Any"])));
    is_any && signature.inputs.len() == 1 && signature.asyncness.is_none() && receivers_lifetime(signature).is_some()
}
