//! What the syntax of a type says about it.

use syn::punctuated::Punctuated;
use syn::visit::Visit;
use syn::visit_mut::{self, VisitMut};
use syn::{GenericArgument, Lifetime, Path, PathArguments, Result, Token, TraitBound, Type, TypeParamBound};

use crate::options::refuse;

pub type Bounds = Punctuated<TypeParamBound, Token![+]>;

/// Without parentheses, or the invisible ones around a macro's `$t:ty`.
pub fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => bare(&group.elem),
        Type::Paren(paren) => bare(&paren.elem),
        _ => ty,
    }
}

/// Whether the last segment is one of these.
pub fn is_named(path: &Path, names: &[&str]) -> bool {
    let last = path.segments.last();
    last.is_some_and(|last| names.iter().any(|name| last.ident == name))
}

/// The generic arguments of the last segment.
pub fn arguments(path: &Path) -> Vec<&GenericArgument> {
    match path.segments.last().map(|last| &last.arguments) {
        Some(PathArguments::AngleBracketed(generics)) => generics.args.iter().collect(),
        _ => Vec::new(),
    }
}

/// The lifetime and the `T` of a `Name<'a, T>` or a `Name<T>`.
pub fn unwrap<'a>(ty: &'a Type, names: &[&str]) -> Option<(Option<&'a Lifetime>, &'a Type)> {
    let Type::Path(path) = bare(ty) else { return None };
    match arguments(&path.path)[..] {
        _ if !is_named(&path.path, names) => None,
        [GenericArgument::Type(inner)] => Some((None, inner)),
        [GenericArgument::Lifetime(lifetime), GenericArgument::Type(inner)] => Some((Some(lifetime), inner)),
        _ => None,
    }
}

pub fn traits(bounds: &Bounds) -> impl Iterator<Item = &TraitBound> {
    bounds.iter().filter_map(|bound| match bound {
        TypeParamBound::Trait(bound) => Some(bound),
        _ => None,
    })
}

/// The `T` of the bound `Name<T>` or `Name<Item = T>`.
pub fn parameter_of<'a>(bounds: &'a Bounds, names: &[&str]) -> Option<&'a Type> {
    let bound = traits(bounds).find(|bound| is_named(&bound.path, names))?;
    match arguments(&bound.path)[..] {
        [GenericArgument::Type(ty)] => Some(ty),
        [GenericArgument::AssocType(associated)] => Some(&associated.ty),
        _ => None,
    }
}

pub fn lifetime_of(bounds: &Bounds) -> Option<&Lifetime> {
    bounds.iter().find_map(|bound| match bound {
        TypeParamBound::Lifetime(lifetime) => Some(lifetime),
        _ => None,
    })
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

/// The types within a tuple, an `Option`, a `Vec`, or a `Result` under any name that ends so.
pub fn parts(ty: &Type) -> Vec<&Type> {
    let is_result = |path: &Path| {
        path.segments
            .last()
            .is_some_and(|last| last.ident.to_string().ends_with("Result"))
    };
    match bare(ty) {
        Type::Tuple(tuple) => tuple.elems.iter().collect(),
        Type::Path(path) if is_named(&path.path, &["Option", "Vec"]) || is_result(&path.path) => {
            let types: Option<Vec<_>> = arguments(&path.path).into_iter().map(as_type).collect();
            types.filter(|types| types.len() <= 2).unwrap_or_default()
        }
        _ => Vec::new(),
    }
}

fn as_type(argument: &GenericArgument) -> Option<&Type> {
    match argument {
        GenericArgument::Type(ty) => Some(ty),
        _ => None,
    }
}

/// `ty` with others in the places of its [`parts`].
pub fn with_parts(ty: &Type, parts: impl IntoIterator<Item = Type>) -> Type {
    let mut ty = bare(ty).clone();
    match &mut ty {
        Type::Tuple(tuple) => {
            for (place, part) in tuple.elems.iter_mut().zip(parts) {
                *place = part;
            }
        }
        Type::Path(path) => {
            if let Some(PathArguments::AngleBracketed(generics)) =
                path.path.segments.last_mut().map(|last| &mut last.arguments)
            {
                for (place, part) in generics.args.iter_mut().zip(parts) {
                    *place = GenericArgument::Type(part);
                }
            }
        }
        _ => {}
    }
    ty
}

/// `ty` with `lifetime` in place of each but `'static`, and in each reference that has none.
pub fn with_lifetime(ty: &Type, lifetime: &str) -> Type {
    struct Replace<'a>(&'a str);

    impl VisitMut for Replace<'_> {
        fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
            if !is_static(Some(lifetime)) {
                *lifetime = Lifetime::new(self.0, lifetime.span());
            }
        }

        fn visit_type_reference_mut(&mut self, reference: &mut syn::TypeReference) {
            let span = reference.and_token.span;
            reference.lifetime.get_or_insert_with(|| Lifetime::new(self.0, span));
            visit_mut::visit_type_reference_mut(self, reference);
        }
    }

    let mut ty = ty.clone();
    Replace(lifetime).visit_type_mut(&mut ty);
    ty
}

/// Puts what `replace` gives in the place of each type within, from the outside in.
pub struct Substitute<F: Fn(&Type) -> Option<Type>>(pub F);

impl<F: Fn(&Type) -> Option<Type>> VisitMut for Substitute<F> {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        match self.0(ty) {
            Some(replacement) => *ty = replacement,
            None => visit_mut::visit_type_mut(self, ty),
        }
    }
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

/// Whether `ty` or any type within it is such a one.
pub fn has(ty: &Type, is_such: impl Fn(&Type) -> bool) -> bool {
    find(ty, |ty| is_such(ty).then_some(())).is_some()
}

pub fn is_opaque(ty: &Type) -> bool {
    matches!(ty, Type::ImplTrait(_))
}

/// Whether it is a path that starts with this name.
pub fn starts_with(ty: &Type, name: &(impl AsRef<str> + ?Sized)) -> bool {
    matches!(ty, Type::Path(path) if path.path.segments.first().is_some_and(|first| first.ident == name.as_ref()))
}

/// Whether it is a reference, or has a lifetime of its own that is not `'static`.
pub fn borrows(ty: &Type) -> bool {
    let is_short = |argument: &&GenericArgument| matches!(argument, GenericArgument::Lifetime(lifetime) if !is_static(Some(lifetime)));
    match ty {
        Type::Reference(_) => true,
        Type::TraitObject(object) => lifetime_of(&object.bounds).is_some_and(|lifetime| !is_static(Some(lifetime))),
        Type::Path(path) => arguments(&path.path).iter().any(is_short) || borrowing_cow(ty).is_some(),
        _ => false,
    }
}

/// Gives the common mistakes a better message than the missing `Value` bound would, which still
/// stops whatever an alias hides from this.
pub fn owned(ty: &Type, about_borrows: &str) -> Result<()> {
    const CLOSURE: &str =
        "code cannot cross by itself: declare an interface with that one method, and pass a `Box<dyn Trait>` of it";
    let is_closure = |bounds: &Bounds| traits(bounds).any(|bound| is_named(&bound.path, &["Fn", "FnMut", "FnOnce"]));
    let mistake = |ty: &Type| match ty {
        Type::Ptr(_) => Some("a raw pointer could point into an image that is gone: pass the data itself"),
        Type::BareFn(_) => Some(CLOSURE),
        Type::TraitObject(object) if is_closure(&object.bounds) => Some(CLOSURE),
        Type::ImplTrait(opaque) if is_closure(&opaque.bounds) => Some(CLOSURE),
        Type::ImplTrait(_) => Some(
            "the other side cannot know this type: write a `Box<dyn Trait>` or a `&mut dyn Trait` of an interface, or a value",
        ),
        _ => borrows(ty).then_some(about_borrows),
    };
    find(ty, mistake).map_or(Ok(()), |(at, message)| refuse(at, message))
}
