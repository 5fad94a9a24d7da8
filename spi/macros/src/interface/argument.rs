//! How an argument becomes a type that can be passed, and what the method is then given.

use quote::quote;
use syn::{Lifetime, Result, Type, TypeReference, parse_quote};

use super::header::{AssociatedObject, Header};
use super::step::{Step, it, local};
use crate::options::refuse;
use crate::types::{
    Bounds, bare, borrows, has, is_named, is_opaque, is_static, lifetime_of, parameter_of, parts, starts_with, traits,
    with_lifetime, with_parts,
};

pub struct Passing {
    /// What a handle's method takes.
    pub offered: Type,
    /// What is passed.
    pub sent: Type,
    /// From what a proxy's method is given to `offered`.
    pub unwrap: Step,
    /// From `offered` to `sent`.
    pub send: Step,
    /// From `sent` to what the method declares.
    pub receive: Step,
}

impl Passing {
    /// With `may_borrow`, `sent` may point into the argument itself, which a task would outlive.
    pub fn of(ty: &Type, header: &Header<'_>, may_borrow: bool) -> Result<Self> {
        let is_converted = |ty: &Type| is_opaque(ty) || header.object(ty).is_some() || lent_object(ty).is_some();
        if !has(ty, is_converted) {
            return Ok(Self::unchanged(ty));
        }
        if let Some(object) = header.object(bare(ty)) {
            return Self::associated(ty, object, header);
        }
        header.refuse_hidden_object(ty)?;
        match bare(ty) {
            Type::ImplTrait(opaque) => Self::opaque(ty, &opaque.bounds, header, may_borrow),
            Type::Reference(reference) => Self::reference(ty, reference, header),
            _ => Self::container(ty, header),
        }
    }

    fn unchanged(ty: &Type) -> Self {
        Self {
            offered: ty.clone(),
            sent: ty.clone(),
            unwrap: Step::default(),
            send: Step::default(),
            receive: Step::default(),
        }
    }

    fn container(ty: &Type, header: &Header<'_>) -> Result<Self> {
        let parts = parts(ty).into_iter().map(|part| Self::of(part, header, false));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        let step = |of: fn(&Self) -> &Step| Step::inside(ty, parts.iter().map(of).cloned().collect());
        Ok(Self {
            offered: with_parts(ty, parts.iter().map(|part| part.offered.clone())),
            sent: with_parts(ty, parts.iter().map(|part| part.sent.clone())),
            unwrap: step(|part| &part.unwrap),
            send: step(|part| &part.send),
            receive: step(|part| &part.receive),
        })
    }

    /// `ty` is the object, or a reference to it.
    fn associated(ty: &Type, object: &AssociatedObject, header: &Header<'_>) -> Result<Self> {
        if object.pinned.is_some() {
            return refuse(
                ty,
                "an associated future or stream can only be a result: take a `BoxFuture` or a `BoxStream`",
            );
        }
        let AssociatedObject {
            name,
            checked: interface,
            ..
        } = object;
        let handle = header.handle_to(object);
        let (offered, sent, unwrap, own) = match bare(ty) {
            Type::Reference(TypeReference {
                lifetime, mutability, ..
            }) => {
                let offered = parse_quote!(&#lifetime #mutability #handle);
                let sent = parse_quote!(&#lifetime #mutability __spi::Made<#interface>);
                let (unwrap, own) = match mutability {
                    Some(_) => (quote!(handle_mut), quote!(own_mut)),
                    None => (quote!(handle_ref), quote!(own_ref)),
                };
                (offered, sent, unwrap, own)
            }
            _ => (
                handle,
                parse_quote!(__spi::Handle<__spi::Unique<#interface>>),
                quote!(into_handle),
                quote!(into_own),
            ),
        };
        let real = header.real();
        Ok(Self {
            offered,
            sent,
            unwrap: Step::calling(&quote!(__spi::#unwrap)),
            send: Step::default(),
            receive: Step::calling(&quote!(__spi::#own::<#interface, <__H::Target as #real>::#name>)),
        })
    }

    fn reference(ty: &Type, reference: &TypeReference, header: &Header<'_>) -> Result<Self> {
        let it = it();
        if let Some(object) = header.object(bare(&reference.elem)) {
            return Self::associated(ty, object, header);
        }
        if let Some(bounds) = lent_object(ty) {
            // Only such a coercion can shorten the lifetime of a `dyn` behind `&mut`.
            let bounds = traits(bounds);
            let reborrow = Step::calling(&quote!(::core::convert::identity::<&mut (dyn #(#bounds)+*)>));
            return Ok(Self {
                send: reborrow,
                ..Self::unchanged(ty)
            });
        }
        if let Type::ImplTrait(opaque) = bare(&reference.elem)
            && parameter_of(&opaque.bounds, &["AsRef"]).is_some()
            && reference.mutability.is_none()
        {
            let referred = Self::of(&reference.elem, header, false)?;
            let receive = referred.receive.of(&it);
            return Ok(Self {
                offered: ty.clone(),
                receive: Step::new(quote!(&#receive)),
                ..referred
            });
        }
        if let Type::Slice(slice) = bare(&reference.elem)
            && let Type::ImplTrait(opaque) = bare(&slice.elem)
            && parameter_of(&opaque.bounds, &["AsRef"]).is_some()
            && reference.mutability.is_none()
        {
            let Self {
                sent, send, receive, ..
            } = Self::of(&slice.elem, header, false)?;
            let send = send.closure();
            let receive = receive.closure();
            return Ok(Self {
                sent: parse_quote!(::std::vec::Vec<#sent>),
                send: Step::new(quote!(#it.iter().map(#send).collect::<::std::vec::Vec<_>>())),
                receive: Step::new(quote!(&__spi::Contains::map_items(#it, #receive)[..])),
                ..Self::unchanged(ty)
            });
        }
        Ok(Self::unchanged(ty))
    }

    fn opaque(ty: &Type, bounds: &Bounds, header: &Header<'_>, may_borrow: bool) -> Result<Self> {
        let it = it();
        let converted = |sent: Type, send, receive| Self {
            sent,
            send,
            receive,
            ..Self::unchanged(ty)
        };
        if let Some(target) = parameter_of(bounds, &["AsRef"]) {
            let referred = quote!(::core::convert::AsRef::<#target>::as_ref(&#it));
            let receive = Step::calling(&quote!(__spi::Referred::<#target, _>::new));
            return Ok(if may_borrow && !is_static(lifetime_of(bounds)) {
                converted(parse_quote!(&#target), Step::new(referred), receive)
            } else {
                let send = Step::new(quote!(::std::borrow::ToOwned::to_owned(#referred)));
                converted(parse_quote!(<#target as ::std::borrow::ToOwned>::Owned), send, receive)
            });
        }
        if let Some(target) = parameter_of(bounds, &["Into"]) {
            let elided = with_lifetime(target, "'_");
            let send = Step::calling(&quote!(::core::convert::Into::<#elided>::into));
            return Ok(converted(target.clone(), send, Step::default()));
        }
        if let Some(item) = parameter_of(
            bounds,
            &["IntoIterator", "Iterator", "ExactSizeIterator", "DoubleEndedIterator"],
        ) {
            if has(item, |ty| header.object(ty).is_some()) {
                return refuse(
                    item,
                    "the objects of an associated type are passed one by one, or in a `Vec`",
                );
            }
            let Self {
                sent, send, receive, ..
            } = Self::of(item, header, false)?;
            let send = send.closure();
            let receive = receive.closure();
            return Ok(converted(
                parse_quote!(::std::vec::Vec<#sent>),
                Step::new(
                    quote!(::core::iter::IntoIterator::into_iter(#it).map(#send).collect::<::std::vec::Vec<_>>()),
                ),
                Step::new(quote!(__spi::Contains::map_items(#it, #receive).into_iter())),
            ));
        }
        if traits(bounds).any(|bound| is_named(&bound.path, &["Display", "ToString"])) {
            let send = Step::new(quote!(::std::string::ToString::to_string(&#it)));
            return Ok(converted(parse_quote!(::std::string::String), send, Step::default()));
        }
        Ok(Self::unchanged(ty))
    }
}

/// The bounds of a `&mut dyn Trait`.
fn lent_object(ty: &Type) -> Option<&Bounds> {
    let Type::Reference(reference) = bare(ty) else {
        return None;
    };
    match bare(&reference.elem) {
        Type::TraitObject(object) if reference.mutability.is_some() => Some(&object.bounds),
        _ => None,
    }
}

/// What makes an argument last for as long as a result that borrows only for `lifetime`: a copy of what it refers to.
///
/// `None` if it has something that cannot be copied.
pub fn outlasting(ty: &Type, lifetime: &Lifetime) -> Option<Step> {
    if !has(ty, borrows) || lifetime.ident == "async_trait" {
        return Some(Step::default());
    }
    // `with_lifetime` changes nothing if every lifetime is that one already.
    let unified = with_lifetime(ty, &lifetime.to_string());
    if lifetime.ident != "_" && quote!(#unified).to_string() == quote!(#ty).to_string() {
        return Some(Step::default());
    }
    match bare(ty) {
        Type::Reference(TypeReference {
            mutability: None, elem, ..
        }) => {
            let can_be_copied = !has(elem, |ty| {
                borrows(ty) || matches!(ty, Type::TraitObject(_)) || starts_with(ty, "__spi")
            });
            let copies = local("copies");
            let it = it();
            can_be_copied.then(|| Step::new(quote!(unsafe { #copies.copy::<#elem>(#it) })))
        }
        _ if parts(ty).is_empty() => None,
        _ => {
            let parts = parts(ty).into_iter().map(|part| outlasting(part, lifetime));
            Some(Step::inside(ty, parts.collect::<Option<_>>()?))
        }
    }
}
