//! What a method gives, when, and in what form that crosses.

use proc_macro2::TokenStream;
use quote::quote;
use syn::punctuated::Punctuated;
use syn::{
    CapturedParam, GenericArgument, PathSegment, Result, ReturnType, Signature, Token, Type, TypeParamBound,
    parse_quote,
};

use crate::options::refuse;
use crate::types::{arguments_of, bare, borrowing_cow, is_static, owned, unwrap};

pub struct Output {
    /// Whether the result comes from a future, and whether the trait boxes that.
    pub future: Option<Form>,
    pub kind: Kind,
    /// The value, the target of the reference, or the stream's item.
    pub ty: Type,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    AsyncFn,
    Opaque,
    Boxed,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Value,
    Serde,
    Reference,
    Cow,
    /// It may borrow from the object and the arguments.
    LentStream(Form),
    OwnedStream(Form),
}

/// A future or a stream, in any of the ways to spell one.
struct Polled<'a> {
    form: Form,
    gives: &'a Type,
    is_static: bool,
}

impl Output {
    pub fn parse(signature: &Signature, is_serde: bool, takes_self: bool) -> Result<Self> {
        let declared = match &signature.output {
            ReturnType::Default => parse_quote!(()),
            ReturnType::Type(_, ty) => (**ty).clone(),
        };
        let (future, result) = match polled(&declared, "Future", "BoxFuture") {
            _ if signature.asyncness.is_some() => (Some(Form::AsyncFn), &declared),
            Some(future) => (Some(future.form), future.gives),
            None => (None, &declared),
        };
        let (kind, ty) = match (
            bare(result),
            polled(result, "Stream", "BoxStream"),
            borrowing_cow(result),
        ) {
            _ if is_serde => (Kind::Serde, result),
            (_, Some(stream), _) if stream.is_static || takes_self => (Kind::OwnedStream(stream.form), stream.gives),
            (_, Some(_), _) if future.is_some() => {
                return refuse(
                    result,
                    "a stream that is awaited cannot borrow: return a `BoxStream<'static, T>`, or remove `async`",
                );
            }
            (_, Some(stream), _) => (Kind::LentStream(stream.form), stream.gives),
            (Type::Reference(reference), ..) if reference.mutability.is_none() => (Kind::Reference, &*reference.elem),
            (.., Some(target)) => (Kind::Cow, target),
            _ => (Kind::Value, result),
        };
        owned(
            ty,
            "this would outlive the code that it borrows from: return an owned value, such as `String`, `Vec` or a `BoxStream<'static, T>`",
        )?;
        Ok(Self {
            future,
            kind,
            ty: ty.clone(),
        })
    }

    /// Whether the call starts a task, which borrows its arguments.
    pub fn is_task(&self) -> bool {
        self.future.is_some() || matches!(self.kind, Kind::LentStream(_))
    }

    /// The `Value` that crosses as the result, or as each item of a stream that is lent.
    pub fn crossing(&self, spi: &TokenStream) -> TokenStream {
        let ty = &self.ty;
        match self.kind {
            Kind::Value | Kind::LentStream(_) => quote!(#ty),
            Kind::Serde => {
                let wrapper = self.serde_wrapper();
                quote!(#spi::#wrapper<#ty>)
            }
            Kind::Reference => quote!(<#ty as ::std::borrow::ToOwned>::Owned),
            Kind::Cow => quote!(::std::borrow::Cow<'static, #ty>),
            Kind::OwnedStream(_) => quote!(#spi::Items<#ty>),
        }
    }

    /// Only its name can tell that a type is a `Result`, or an alias such as `PluginResult<T>`.
    pub fn serde_wrapper(&self) -> TokenStream {
        let is_result = |it: &PathSegment| it.ident.to_string().ends_with("Result") && !it.arguments.is_none();
        match bare(&self.ty) {
            Type::Path(path) if path.path.segments.last().is_some_and(is_result) => quote!(SerdeOk),
            _ => quote!(Serde),
        }
    }

    /// The `Value` that the call itself returns.
    pub fn returned(&self) -> TokenStream {
        let crossing = self.crossing(&quote!(__spi));
        let is_stream = self.future.is_none();
        if self.is_task() {
            quote!(__spi::Started<#crossing, #is_stream>)
        } else {
            crossing
        }
    }
}

fn polled<'a>(ty: &'a Type, name: &str, alias: &str) -> Option<Polled<'a>> {
    if let Some((lifetime, gives)) = unwrap(ty, &[alias]) {
        return Some(Polled {
            form: Form::Boxed,
            gives,
            is_static: is_static(lifetime),
        });
    }
    let boxed = unwrap(ty, &["Pin"]).and_then(|(_, inner)| unwrap(inner, &["Box"]));
    let (form, bounds) = match (bare(ty), boxed.map(|(_, inner)| bare(inner))) {
        (Type::ImplTrait(opaque), _) => (Form::Opaque, &opaque.bounds),
        (_, Some(Type::TraitObject(object))) => (Form::Boxed, &object.bounds),
        _ => return None,
    };
    let gives = bounds.iter().find_map(|bound| {
        let TypeParamBound::Trait(bound) = bound else {
            return None;
        };
        match arguments_of(bound.path.segments.last()?, &[name])?[..] {
            [GenericArgument::AssocType(associated)] => Some(&associated.ty),
            _ => None,
        }
    })?;
    Some(Polled {
        form,
        gives,
        is_static: is_said_to_be_static(bounds).unwrap_or(form == Form::Boxed),
    })
}

fn is_said_to_be_static(bounds: &Punctuated<TypeParamBound, Token![+]>) -> Option<bool> {
    bounds.iter().find_map(|bound| match bound {
        TypeParamBound::Lifetime(lifetime) => Some(is_static(Some(lifetime))),
        TypeParamBound::PreciseCapture(it) => {
            Some(!it.params.iter().any(|it| matches!(it, CapturedParam::Lifetime(_))))
        }
        _ => None,
    })
}
