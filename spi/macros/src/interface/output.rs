//! What a method gives, and when.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Lifetime, Result, ReturnType, Signature, Type, parse_quote};

use super::header::Header;
use super::returning::{Reach, Returning, Setting, reach_of};
use super::step::{Step, it};
use crate::checks::Checks;
use crate::options::refuse;
use crate::types::{bare, has, is_named, is_opaque, owned, parameter_of, parts, traits, unwrap, with_parts};

pub struct Output {
    pub future: Option<Deferred>,
    /// If the method, or its future, gives a stream.
    pub stream: Option<Deferred>,
    /// The result, or each item of that stream.
    pub returning: Returning,
    /// The `Value` that this crosses as.
    pub value: Type,
    /// From what the method gives to `value`, and from that to what a handle's method gives.
    pub send: Step,
    pub open: Step,
    /// Whether the method's type has an `impl Trait`, so that two bodies cannot give it.
    pub is_opaque: bool,
    /// The lifetime of a stream that has taken `self`. A proxy lasts as long, for the call that its object may borrow from.
    pub keeps_receiver: Option<Lifetime>,
}

/// A future or a stream, in any of the ways to spell one.
#[derive(Clone)]
pub struct Deferred {
    pub form: Form,
    /// `None` if it is `'static`.
    pub reach: Option<Reach>,
    /// Whether it may have a bound that a proxy's own cannot meet.
    pub asks_more: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    AsyncFn,
    Opaque,
    Boxed,
}

/// The ways to make a call.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Plain,
    /// Its future borrows the handle and the arguments.
    Future,
    OwnedFuture,
    /// Its stream borrows them.
    LentStream,
    /// Its result has objects that borrow them.
    Open,
}

impl Output {
    pub fn parse(signature: &Signature, is_serde: bool, setting: Setting<'_>) -> Result<Self> {
        let declared = match &signature.output {
            ReturnType::Default => parse_quote!(()),
            ReturnType::Type(_, ty) => setting.header.resolve(ty),
        };
        let (future, result) = match polled(&declared, "Future", setting.header) {
            _ if signature.asyncness.is_some() => (Some(Deferred::ASYNC_FN), &declared),
            Some((future, gives)) => (Some(future), gives),
            None => (None, &declared),
        };
        let mut stream = polled(result, "Stream", setting.header).filter(|_| !is_serde);
        // The stream of a method that takes `self` owns that, and so can borrow only what the object itself does.
        let mut keeps_receiver = None;
        if let Some((stream, _)) = &mut stream
            && setting.receiver.is_none()
        {
            keeps_receiver = stream.reach.take().and_then(Reach::into_lifetime);
        }
        // One that is awaited and borrows is an object like any other.
        let (stream, gives) = match stream {
            Some((stream, item)) if future.is_none() || stream.reach.is_none() => (Some(stream), item),
            _ => (None, result),
        };

        let returning = if is_serde {
            owned(gives, "only an owned value can cross by serde")?;
            Returning::value(gives)
        } else {
            Returning::of(gives, setting)?
        };
        let is_alone = stream.is_none() && future.as_ref().is_none_or(|future| future.reach.is_some());
        if returning.reach.is_some() && !(is_alone && setting.receiver.is_some()) {
            return refuse(
                gives,
                "an object that borrows can only be the result of a method that takes `&self` or `&mut self`: make it `'static`",
            );
        }
        let (value, wrap) = wrapped(&returning.crossing, is_serde, &setting.header.checks);
        let it = it();
        let unwrap = if wrap.is_nothing() {
            Step::default()
        } else {
            Step::new(quote!(#it.0))
        };
        Ok(Self {
            future,
            stream,
            value,
            send: returning.send.then(&wrap),
            open: unwrap.then(&returning.open),
            returning,
            is_opaque: has(result, is_opaque),
            keeps_receiver,
        })
    }

    pub fn kind(&self) -> Kind {
        match (&self.future, &self.stream) {
            _ if self.returning.reach.is_some() => Kind::Open,
            (Some(future), _) if future.reach.is_some() => Kind::Future,
            (Some(_), _) => Kind::OwnedFuture,
            (None, Some(stream)) if stream.reach.is_some() => Kind::LentStream,
            (None, _) => Kind::Plain,
        }
    }

    /// Whether the method does more than make a future of its body, and so has to run at the call.
    pub fn makes_its_future(&self) -> bool {
        let is_boxed_by_macro = self.lifetime().is_some_and(|lifetime| lifetime.ident == "async_trait");
        !is_boxed_by_macro && self.future.as_ref().is_some_and(|future| future.form != Form::AsyncFn)
    }

    /// Whether the call starts a task that borrows its arguments.
    pub fn is_lent(&self) -> bool {
        !matches!(self.kind(), Kind::Plain | Kind::OwnedFuture)
    }

    /// The one lifetime that the declared result borrows for, unless it may borrow from everything.
    pub fn lifetime(&self) -> Option<&Lifetime> {
        let polled = [&self.future, &self.stream].into_iter().flatten();
        let mut all = std::iter::once(&self.returning.reach).chain(polled.map(|polled| &polled.reach));
        match all.find_map(Option::as_ref)? {
            Reach::All => None,
            Reach::For(lifetime) => Some(lifetime),
        }
    }

    /// The `Value` that crosses as the result, or as each item of a stream that is lent.
    pub fn crossing(&self) -> TokenStream {
        let value = &self.value;
        match self.stream {
            Some(_) if self.kind() != Kind::LentStream => quote!(__spi::Items<#value>),
            _ => quote!(#value),
        }
    }

    /// The `Value` that the call itself returns.
    pub fn returned(&self) -> TokenStream {
        let crossing = self.crossing();
        match self.kind() {
            Kind::Plain => crossing,
            Kind::Future => quote!(__spi::Started<#crossing, false>),
            Kind::OwnedFuture => quote!(__spi::OwnedFuture<#crossing>),
            Kind::LentStream | Kind::Open => quote!(__spi::Started<#crossing, true>),
        }
    }
}

impl Deferred {
    const ASYNC_FN: Self = Self {
        form: Form::AsyncFn,
        reach: Some(Reach::All),
        asks_more: false,
    };
}

/// The `Value` that a `ty` crosses as, and the step to that. Its field `0` leads back.
fn wrapped(ty: &Type, is_serde: bool, checks: &Checks) -> (Type, Step) {
    let it = it();
    if is_serde {
        // Only its name can tell that a type is a `Result`, or an alias such as `PluginResult<T>`.
        let is_result = matches!(bare(ty), Type::Path(path) if !is_named(&path.path, &["Option", "Vec"]));
        return match parts(ty)[..] {
            [success, ..] if is_result => {
                let result = with_parts(ty, [checks.serde(success)]);
                (
                    parse_quote!(__spi::SerdeOk<#result>),
                    Step::calling(&quote!(__spi::SerdeOk)),
                )
            }
            _ => {
                let ty = checks.serde(ty);
                (parse_quote!(__spi::Serde<#ty>), Step::calling(&quote!(__spi::Serde)))
            }
        };
    }
    let ty = checks.value(ty);
    match &checks.with {
        Some(with) => (
            parse_quote!(__spi::With<#with, #ty>),
            Step::new(quote!(__spi::With::<#with, #ty>(#it, ::core::marker::PhantomData))),
        ),
        None => (ty, Step::default()),
    }
}

/// What `ty` is and gives, if it is the trait `name`, a pinned box of that, or the usual alias of such a box.
fn polled<'a>(ty: &'a Type, name: &str, header: &Header<'_>) -> Option<(Deferred, &'a Type)> {
    if let Some((lifetime, gives)) = unwrap(ty, &[&format!("Box{name}")]) {
        // An alias with no lifetime is usually `'static`, and may have left one out. To borrow is right for both, until
        // a proxy has to return one.
        let has_proxy = header.options.is_for_handle || header.options.is_remote();
        let assumed = if has_proxy {
            parse_quote!('static)
        } else {
            parse_quote!('_)
        };
        let polled = Deferred {
            form: Form::Boxed,
            reach: Reach::of(lifetime.unwrap_or(&assumed)),
            asks_more: lifetime.is_none(),
        };
        return Some((polled, gives));
    }
    let boxed = unwrap(ty, &["Pin"]).and_then(|(_, inner)| unwrap(inner, &["Box"]));
    let (form, bounds) = match (bare(ty), boxed.map(|(_, inner)| bare(inner))) {
        (Type::ImplTrait(opaque), _) => (Form::Opaque, &opaque.bounds),
        (_, Some(Type::TraitObject(object))) => (Form::Boxed, &object.bounds),
        _ => return None,
    };
    let polled = Deferred {
        form,
        reach: reach_of(bounds, form == Form::Opaque),
        asks_more: traits(bounds).any(|bound| !is_named(&bound.path, &[name, "Send"])),
    };
    Some((polled, parameter_of(bounds, &[name])?))
}
