//! How a result, or a stream's item, becomes a value, and what a caller is then given.

use proc_macro2::Span;
use quote::quote;
use syn::{
    CapturedParam, GenericArgument, Lifetime, Result, TraitBound, Type, TypeParamBound, TypeReference, parse_quote,
};

use super::header::{AssociatedObject, Header};
use super::step::{Step, it, local};
use crate::options::refuse;
use crate::types::{
    Bounds, arguments, bare, borrowing_cow, borrows, has, is_named, is_opaque, is_static, lifetime_of, owned,
    parameter_of, parts, traits, unwrap, with_lifetime, with_parts,
};

/// The lifetime of a handle's method, for which it borrows all that it is given.
pub const CALL: &str = "'__call";

const OUTLIVES: &str = "this would outlive the code that it borrows from: return an owned value, or a reference or a \
                        `Box<dyn Trait + '_>` that is at most within a `Result`, an `Option`, a `Vec` or a tuple";

pub struct Returning {
    /// What crosses.
    pub crossing: Type,
    /// What a handle's method gives.
    pub given: Type,
    /// From what the method returns to `crossing`.
    pub send: Step,
    /// From `crossing` to `given`.
    pub open: Step,
    /// From `given` to what the method declares.
    pub restore: Step,
    /// Whether it has an object that borrows from the call.
    pub reach: Option<Reach>,
    /// The targets of its references, of which a proxy keeps copies.
    pub kept: Vec<Type>,
    /// Whether one is kept for good though it is not `'static`, since nothing else lasts as long as its lifetime.
    pub keeps_for_good: bool,
}

/// What a result borrows from.
#[derive(Clone)]
pub enum Reach {
    /// From every argument, as an `impl Trait` may.
    All,
    For(Lifetime),
}

/// What a result can rest on.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub header: &'a Header<'a>,
    /// The lifetime of a receiver that is a reference, which may be `'_`.
    pub receiver: Option<&'a Lifetime>,
}

impl Returning {
    pub fn of(ty: &Type, setting: Setting<'_>) -> Result<Self> {
        let header = setting.header;
        if !has(ty, |ty| borrows(ty) || is_opaque(ty) || header.object(ty).is_some()) {
            owned(ty, OUTLIVES)?;
            return Ok(Self::value(ty));
        }
        if let Some(object) = header.object(bare(ty)) {
            return Ok(Self::associated(object, header));
        }
        header.refuse_hidden_object(ty)?;
        if let Some(target) = borrowing_cow(ty) {
            let it = it();
            let send =
                Step::new(quote!(::std::borrow::Cow::<'static, #target>::Owned(::std::borrow::Cow::into_owned(#it))));
            return Ok(Self {
                send,
                ..Self::value(&parse_quote!(::std::borrow::Cow<'static, #target>))
            });
        }
        let boxed = unwrap(ty, &["Box"]).map(|(_, target)| bare(target));
        match (bare(ty), boxed) {
            (Type::Reference(reference), _) => Self::reference(reference, setting),
            (Type::ImplTrait(opaque), _) => Self::erased(&opaque.bounds, true, setting),
            (_, Some(Type::TraitObject(object))) => Self::erased(&object.bounds, false, setting),
            _ if !parts(ty).is_empty() => Self::container(ty, setting),
            _ => Self::named(ty, setting),
        }
    }

    pub fn value(ty: &Type) -> Self {
        Self {
            crossing: ty.clone(),
            given: ty.clone(),
            send: Step::default(),
            open: Step::default(),
            restore: Step::default(),
            reach: None,
            kept: Vec::new(),
            keeps_for_good: false,
        }
    }

    fn container(ty: &Type, setting: Setting<'_>) -> Result<Self> {
        let parts = parts(ty).into_iter().map(|part| Self::of(part, setting));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        let step = |of: fn(&Self) -> &Step| Step::inside(ty, parts.iter().map(of).cloned().collect());
        Ok(Self {
            crossing: with_parts(ty, parts.iter().map(|part| part.crossing.clone())),
            given: with_parts(ty, parts.iter().map(|part| part.given.clone())),
            send: step(|part| &part.send),
            open: step(|part| &part.open),
            restore: step(|part| &part.restore),
            reach: parts.iter().find_map(|part| part.reach.clone()),
            kept: parts.iter().flat_map(|part| part.kept.clone()).collect(),
            keeps_for_good: parts.iter().any(|part| part.keeps_for_good),
        })
    }

    fn associated(object: &AssociatedObject, header: &Header<'_>) -> Self {
        let AssociatedObject { name, checked, .. } = object;
        if let Some(pinned) = &object.pinned {
            let it = it();
            let send = Step::new(quote!(::core::convert::identity::<#pinned>(::std::boxed::Box::pin(#it))));
            return Self {
                send,
                ..Self::value(pinned)
            };
        }
        Self {
            crossing: parse_quote!(__spi::Handle<__spi::Unique<#checked>>),
            send: Step::calling(&quote!(__spi::unique::<#checked, _>)),
            restore: Step::calling(&quote!(__spi::wrap::<Self::#name>)),
            ..Self::value(&header.handle_to(object))
        }
    }

    fn reference(reference: &TypeReference, setting: Setting<'_>) -> Result<Self> {
        let target = &*reference.elem;
        if reference.mutability.is_some()
            || matches!(bare(target), Type::TraitObject(_))
            || setting.header.object(target).is_some()
        {
            let message = "the caller would get a copy of this, which cannot stand for it: return an owned value, or a `Box<dyn Trait + '_>`";
            return refuse(reference, message);
        }
        owned(target, OUTLIVES)?;
        // The methods that take `self` are declared where no check is in scope.
        let target = &match setting.receiver {
            Some(_) => setting.header.checks.checked("is_copied", target, &quote!()),
            None => target.clone(),
        };
        let lifetime = reference.lifetime.as_ref().filter(|lifetime| lifetime.ident != "_");
        let is_receivers = setting
            .receiver
            .is_some_and(|own| lifetime.is_none_or(|lifetime| lifetime == own));
        let kept = local("kept");
        let keeper = if is_receivers {
            quote!(#kept)
        } else {
            quote!(__spi::FOR_GOOD)
        };
        let copy: Type = parse_quote!(<#target as ::std::borrow::ToOwned>::Owned);
        Ok(Self {
            send: Step::calling(&quote!(<#target as ::std::borrow::ToOwned>::to_owned)),
            restore: Step::calling(&quote!(#keeper.keep::<#target>)),
            kept: vec![(*reference.elem).clone()],
            keeps_for_good: !is_receivers && !is_static(lifetime),
            ..Self::value(&copy)
        })
    }

    /// An `impl Trait` or a `Box<dyn Trait>`, which crosses as the latter.
    fn erased(bounds: &Bounds, is_opaque: bool, setting: Setting<'_>) -> Result<Self> {
        let it = it();
        let item = parameter_of(bounds, &["Iterator", "IntoIterator"]);
        let reach = match reach_of(bounds, is_opaque && setting.receiver.is_some()) {
            // Any other trait may extend `'static`, and the compiler then lets its caller forget what it has captured.
            Some(Reach::All) if item.is_none() => setting.receiver.and_then(Reach::of),
            reach => reach,
        };
        let mut traits: Vec<TraitBound> = traits(bounds).cloned().collect();
        let is_polled = traits.iter().any(|bound| is_named(&bound.path, &["Future", "Stream"]));
        if is_polled && !traits.iter().any(|bound| is_named(&bound.path, &["Send"])) {
            return refuse(
                bounds,
                "a future or a stream may be polled on any thread: write `+ Send`",
            );
        }
        let mut erased = Self::value(&parse_quote!(()));
        let mut content = Step::default();

        if let Some(item) = item {
            let item = Self::of(item, setting)?;
            if item.reach.is_some() {
                return refuse(
                    bounds,
                    "an iterator's items cannot be objects that borrow: make them `'static`, or return a `Vec`",
                );
            }
            let crossing = &item.crossing;
            traits.retain(|bound| !is_named(&bound.path, &["Iterator", "IntoIterator"]));
            traits.insert(0, parse_quote!(::core::iter::Iterator<Item = #crossing>));
            let send = item.send.closure();
            content = Step::new(quote!(::core::iter::IntoIterator::into_iter(#it).map(#send)));
            if !item.restore.is_nothing() {
                let restore = item.restore.closure();
                erased.restore = Step::new(quote!(::std::boxed::Box::new(#it.map(move #restore))));
            }
            erased.kept = item.kept;
            erased.keeps_for_good = item.keeps_for_good;
        }

        let short = Lifetime::new(if reach.is_some() { "'_" } else { "'static" }, Span::call_site());
        let boxed = quote!(::std::boxed::Box<dyn #(#traits +)* #short>);
        let (ty, make): (Type, _) = if is_polled {
            (parse_quote!(::core::pin::Pin<#boxed>), quote!(::std::boxed::Box::pin))
        } else {
            (parse_quote!(#boxed), quote!(::std::boxed::Box::new))
        };
        owned(&with_lifetime(&ty, "'static"), OUTLIVES)?;
        if is_opaque || !content.is_nothing() {
            erased.send = content.then(&Step::new(quote!(::core::convert::identity::<#ty>(#make(#it)))));
        }
        Ok(erased.being(&ty, reach, setting.header))
    }

    /// A pinned box that borrows, or an alias with a lifetime, such as `BoxStream<'_, T>`.
    fn named(ty: &Type, setting: Setting<'_>) -> Result<Self> {
        let pinned = unwrap(ty, &["Pin"]).and_then(|(_, boxed)| unwrap(boxed, &["Box"]));
        let lifetime = match (bare(ty), pinned.map(|(_, target)| bare(target))) {
            (_, Some(Type::TraitObject(object))) => lifetime_of(&object.bounds),
            (Type::Path(path), _) => match arguments(&path.path).first() {
                Some(GenericArgument::Lifetime(lifetime)) => Some(lifetime),
                _ => None,
            },
            _ => None,
        };
        let Some(reach) = lifetime.and_then(Reach::of) else {
            return owned(ty, OUTLIVES).map(|()| Self::value(ty));
        };
        owned(&with_lifetime(ty, "'static"), OUTLIVES)?;
        Ok(Self::value(ty).being(&with_lifetime(ty, "'_"), Some(reach), setting.header))
    }

    /// Completes one whose `send` gives a `ty`.
    fn being(self, ty: &Type, reach: Option<Reach>, header: &Header<'_>) -> Self {
        if reach.is_none() {
            return Self {
                crossing: ty.clone(),
                given: ty.clone(),
                ..self
            };
        }
        let it = it();
        let call = local("call");
        let descriptions = header.checks.descriptions();
        let lasting = header
            .checks
            .checked("borrows", &with_lifetime(ty, "'static"), &descriptions);
        let crossing: Type = parse_quote!(__spi::Borrowed<#lasting, #descriptions>);
        // What makes `open` safe: the compiler refuses a result that outlives the handle or an argument. It also
        // refuses one whose items borrow, since such a type is not covariant, and an alias that ignores its lifetime.
        let scope = local(if matches!(reach, Some(Reach::All)) {
            "captured"
        } else {
            "scope"
        });
        let scoped = with_lifetime(ty, "'__scope");
        let uses_lifetime = quote!(let _: ::core::option::Option<for<'__scope> fn(#scoped) -> &'__scope ()> = ::core::option::Option::None;);
        let shorten = quote!(::core::convert::identity::<for<'__scope> fn(#lasting, __spi::Scope<'__scope>) -> #scoped>(|#it, _| #it));
        Self {
            given: with_lifetime(ty, CALL),
            send: self
                .send
                .then(&Step::new(quote!(unsafe { <#crossing>::new::<#ty>(#it) }))),
            open: Step::new(quote!({ #uses_lifetime #shorten(unsafe { #it.open(&#call) }, #scope) })),
            crossing,
            reach,
            ..self
        }
    }
}

/// What an object with these bounds borrows from. Without `use<..>`, an `impl Trait` in a trait captures everything.
pub fn reach_of(bounds: &Bounds, is_opaque: bool) -> Option<Reach> {
    if let Some(lifetime) = lifetime_of(bounds) {
        return Reach::of(lifetime);
    }
    for bound in bounds {
        if let TypeParamBound::PreciseCapture(captured) = bound {
            return captured.params.iter().find_map(|parameter| match parameter {
                CapturedParam::Lifetime(lifetime) => Reach::of(lifetime),
                _ => None,
            });
        }
    }
    is_opaque.then_some(Reach::All)
}

impl Reach {
    pub fn into_lifetime(self) -> Option<Lifetime> {
        match self {
            Self::All => None,
            Self::For(lifetime) => Some(lifetime),
        }
    }

    /// `None` for `'static`.
    pub fn of(lifetime: &Lifetime) -> Option<Self> {
        (!is_static(Some(lifetime))).then(|| Self::For(lifetime.clone()))
    }
}
