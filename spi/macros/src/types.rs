//! What the syntax of a type says about how it can cross.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit::Visit;
use syn::visit_mut::VisitMut;
use syn::{GenericArgument, Lifetime, PathArguments, PathSegment, Result, Type};

use crate::options::refuse;

/// Without parentheses, or the invisible ones around a macro's `$t:ty`.
pub fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => bare(&group.elem),
        Type::Paren(paren) => bare(&paren.elem),
        _ => ty,
    }
}

/// The generic arguments of `segment`, if it is one of these names.
pub fn arguments_of<'a>(segment: &'a PathSegment, names: &[&str]) -> Option<Vec<&'a GenericArgument>> {
    match &segment.arguments {
        PathArguments::AngleBracketed(generics) if names.iter().any(|name| segment.ident == name) => {
            Some(generics.args.iter().collect())
        }
        _ => None,
    }
}

/// The lifetime and the `T` of a `Name<'a, T>` or a `Name<T>`.
pub fn unwrap<'a>(ty: &'a Type, names: &[&str]) -> Option<(Option<&'a Lifetime>, &'a Type)> {
    let Type::Path(path) = bare(ty) else { return None };
    match arguments_of(path.path.segments.last()?, names)?[..] {
        [GenericArgument::Type(inner)] => Some((None, inner)),
        [GenericArgument::Lifetime(lifetime), GenericArgument::Type(inner)] => Some((Some(lifetime), inner)),
        _ => None,
    }
}

pub fn is_static(lifetime: Option<&Lifetime>) -> bool {
    lifetime.is_some_and(|lifetime| lifetime.ident == "static")
}

/// The `T` of a `Cow` that may borrow.
pub fn borrowing_cow(ty: &Type) -> Option<&Type> {
    unwrap(ty, &["Cow"])
        .filter(|(lifetime, _)| !is_static(*lifetime))
        .map(|(_, target)| target)
}

/// `ty` with `lifetime` in place of each but `'static`.
pub fn with_lifetime(ty: &Type, lifetime: &str) -> Type {
    struct Replace<'a>(&'a str);

    impl VisitMut for Replace<'_> {
        fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
            if !is_static(Some(lifetime)) {
                *lifetime = Lifetime::new(self.0, lifetime.span());
            }
        }
    }

    let mut ty = ty.clone();
    Replace(lifetime).visit_type_mut(&mut ty);
    ty
}

/// The first type within `ty`, itself too, that `describe` has something to say about.
pub fn find<T>(ty: &Type, describe: impl Fn(&Type) -> Option<T>) -> Option<(&Type, T)> {
    struct Search<'a, F, T>(F, Option<(&'a Type, T)>);

    impl<'a, F: Fn(&Type) -> Option<T>, T> Visit<'a> for Search<'a, F, T> {
        fn visit_type(&mut self, ty: &'a Type) {
            match self.0(ty) {
                Some(found) => _ = self.1.get_or_insert((ty, found)),
                None => syn::visit::visit_type(self, ty),
            }
        }
    }

    let mut search = Search(describe, None);
    search.visit_type(ty);
    search.1
}

/// Whether it is a reference, or has a lifetime of its own that is not `'static`.
fn borrows(ty: &Type) -> bool {
    let is_short = |lifetime| !is_static(Some(lifetime));
    match ty {
        Type::Reference(_) => true,
        Type::TraitObject(object) => object
            .bounds
            .iter()
            .any(|bound| matches!(bound, syn::TypeParamBound::Lifetime(lifetime) if is_short(lifetime))),
        Type::Path(path) => {
            path.path.segments.iter().any(|segment| match &segment.arguments {
                PathArguments::AngleBracketed(generics) => generics
                    .args
                    .iter()
                    .any(|it| matches!(it, GenericArgument::Lifetime(lifetime) if is_short(lifetime))),
                _ => false,
            }) || borrowing_cow(ty).is_some()
        }
        _ => false,
    }
}

/// Gives the common mistakes a better message than the missing `Value` bound would, which still
/// stops whatever an alias hides from this.
pub fn owned(ty: &Type, about_borrows: &str) -> Result<()> {
    let mistake = |ty: &Type| match ty {
        Type::Ptr(_) => Some("a raw pointer could point into an image that is gone: pass the data itself"),
        Type::BareFn(_) | Type::ImplTrait(_) => Some(
            "code cannot cross by itself: declare an interface and pass a `Handle<dyn Trait>`, or for a stream a `BoxStream<'static, T>`",
        ),
        _ => borrows(ty).then_some(about_borrows),
    };
    find(ty, mistake).map_or(Ok(()), |(at, message)| refuse(at, message))
}

/// The `Param` that an argument or a field of this type is passed as.
pub fn param(ty: &Type, is_serde: bool) -> Result<TokenStream> {
    const NESTED: &str = "only `&`, `Option`, `Vec` and a type with `#[derive(Value)]` can have a reference inside: \
                          use one of those, or an owned value";
    let spanned = |marker: TokenStream, inner: &dyn ToTokens| Ok(quote_spanned!(ty.span()=> __spi::#marker<#inner>));
    match (bare(ty), is_serde) {
        (Type::Reference(reference), _) if is_static(reference.lifetime.as_ref()) => refuse(
            &reference.lifetime,
            "it is lent for one call only, since its image may go: remove `'static`, or own the value",
        ),
        (Type::Reference(reference), true) if reference.mutability.is_none() => {
            owned(&reference.elem, NESTED)?;
            spanned(quote!(EncodedRef), &reference.elem)
        }
        (_, true) => {
            owned(ty, "only `T` and `&T` can cross by serde")?;
            spanned(quote!(Encoded), ty)
        }
        (Type::Reference(reference), _) if reference.mutability.is_some() => {
            owned(
                &reference.elem,
                "what is lent mutably has to be a value, without a reference inside",
            )?;
            spanned(quote!(Mutable), &reference.elem)
        }
        (Type::Reference(reference), _) => match bare(&reference.elem) {
            Type::Slice(slice) => param(&slice.elem, false).and_then(|item| spanned(quote!(Shared), &quote!([#item]))),
            target => spanned(quote!(Shared), &param(target, false)?),
        },
        _ if find(ty, |ty| borrows(ty).then_some(())).is_none() => owned(ty, NESTED).map(|()| ty.to_token_stream()),
        _ => match (unwrap(ty, &["Option"]), unwrap(ty, &["Vec"]), borrowing_cow(ty)) {
            (Some((_, inner)), ..) => spanned(quote!(Optional), &param(inner, false)?),
            (_, Some((_, inner)), _) => spanned(quote!(List), &param(inner, false)?),
            (.., Some(target)) => spanned(quote!(Cowed), target),
            // A type of the author's own, whose derive has made it one.
            _ if borrows(bare(ty)) => Ok(with_lifetime(ty, "'static").into_token_stream()),
            _ => owned(ty, NESTED).map(|()| TokenStream::new()),
        },
    }
}
