//! The trait's own methods, on a type that calls a handle.

use proc_macro2::TokenStream;
use quote::quote;
use syn::visit_mut::VisitMut;
use syn::{CapturedParam, FnArg, PreciseCapture, ReturnType, Signature, TraitItemFn, parse_quote};

use super::call;
use super::declaration::remove_options;
use super::header::{AssociatedObject, Header};
use super::items::{self, async_trait};
use super::method::{Method, Receiver, is_upcast};
use super::output::Form;
use super::sized::calls_any;
use super::step::{it, local};
use crate::types::{has, is_named, is_opaque, traits};

/// Which type is the proxy.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Handle,
    /// One of the interface's own. It is there unasked, so it must never be the cause of an error.
    Own,
    /// The one that all traits of a `remote!` have.
    Shared,
}

impl Place {
    fn of(header: &Header<'_>) -> Self {
        let options = header.options;
        if options.is_remote() {
            Self::Shared
        } else if options.is_for_handle || options.is_standard || only_joins(header) {
            Self::Handle
        } else {
            Self::Own
        }
    }
}

/// A trait that only joins others usually has a blanket implementation, which one of ours would conflict with.
fn only_joins(header: &Header<'_>) -> bool {
    header.item.items.is_empty() && !header.supertraits.is_empty() && !header.options.is_for_handle
}

/// The generic type of the proxy.
pub fn name(header: &Header<'_>) -> TokenStream {
    match Place::of(header) {
        Place::Handle => quote!(__spi::Handle),
        Place::Own | Place::Shared => quote!(__Proxy),
    }
}

/// Declares `__Proxy`. It has no trait that it does not need, since the user may have a blanket implementation for that.
pub fn declaration(needs_debug: bool, needs_standard: bool) -> TokenStream {
    let debug = needs_debug.then(|| {
        quote! {
            impl<V: __spi::View + ?::core::marker::Sized> ::core::fmt::Debug for __Proxy<V> {
                fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                    ::core::fmt::Debug::fmt(&self.0, f)
                }
            }
        }
    });
    let standard = needs_standard.then(|| quote!(__spi::forward_standard!(__Proxy);));
    quote! {
        #[repr(transparent)]
        pub struct __Proxy<V: ?::core::marker::Sized>(__spi::Handle<V>);

        unsafe impl<V: ?::core::marker::Sized> __spi::Wraps for __Proxy<V> {
            type View = V;
        }

        #debug
        #standard
    }
}

pub fn implementation(header: &Header<'_>, methods: &[Method<'_>]) -> TokenStream {
    let place = Place::of(header);
    let proxy = name(header);
    let generics = header.generics();
    let interface = header.interface();
    let is_extending = !header.supertraits.is_empty();
    let is_debug = traits(&header.item.supertraits).any(|bound| is_named(&bound.path, &["Debug"]));
    let declared = match place {
        Place::Own => declaration(is_debug || is_extending, is_extending),
        Place::Handle => quote!(impl<#generics> __spi::rules::ForHandle for #interface {}),
        Place::Shared => TokenStream::new(),
    };
    let is_possible =
        place != Place::Own || (methods.iter().all(is_possible) && !left_out(header, methods).any(returns_opaque));
    let implemented = (is_possible && !header.options.is_without_proxy && !only_joins(header))
        .then(|| of_trait(header, methods, place));
    quote! {
        #declared

        impl<#generics> __spi::Proxied for #interface {
            type Proxy<__V: ?::core::marker::Sized> = #proxy<__V>;
        }

        #implemented
    }
}

fn is_possible(method: &Method<'_>) -> bool {
    let output = &method.output;
    let asks_more = [&output.future, &output.stream]
        .into_iter()
        .flatten()
        .any(|polled| polled.asks_more);
    !asks_more
        && !output.returning.keeps_for_good
        && method.borrows_self
        && method.arguments.iter().all(|argument| argument.outlasting.is_some())
}

/// The methods that do not cross, and have no default.
fn left_out<'a>(header: &'a Header<'_>, methods: &'a [Method<'_>]) -> impl Iterator<Item = &'a TraitItemFn> {
    let crosses = |item: &TraitItemFn| methods.iter().any(|method| *method.name == item.sig.ident);
    items::methods(header.item).filter(move |item| item.default.is_none() && !crosses(item))
}

fn returns_opaque(item: &TraitItemFn) -> bool {
    matches!(&item.sig.output, ReturnType::Type(_, ty) if has(ty, is_opaque))
}

fn of_trait(header: &Header<'_>, methods: &[Method<'_>], place: Place) -> TokenStream {
    let proxy = name(header);
    let attribute = async_trait(header.item);
    let unsafety = header.item.unsafety;
    let generics = header.generics();
    let real = header.real();
    let own = header.own_bound();
    let conditions = conditions(header, methods, place);
    let values = header.parameters.iter().filter_map(|parameter| {
        let name = &parameter.name;
        parameter
            .associated
            .as_ref()
            .map(|associated| quote!(type #associated = #name;))
    });
    let objects = header.objects.iter().map(|object| {
        let name = &object.name;
        let proxy = proxy_of(object);
        quote!(type #name = #proxy;)
    });
    let functions = methods.iter().map(|method| function(header, method, methods, place));
    let stubs = left_out(header, methods).map(stub);
    quote! {
        #attribute
        #unsafety impl<#generics __V: __spi::View<Declared: #own> + ?::core::marker::Sized> #real for #proxy<__V>
        where
            #conditions
        {
            #(#values)*
            #(#objects)*
            #(#functions)*
            #(#stubs)*
        }
    }
}

/// For a method that does not cross.
fn stub(item: &TraitItemFn) -> TokenStream {
    let mut item = item.clone();
    remove_options(&mut item);
    let conditions = item.attrs.iter().filter(|attribute| attribute.path().is_ident("cfg"));
    let signature = item.sig;
    if is_upcast(&signature) {
        let this = signature.receiver().map(|receiver| receiver.self_token);
        return quote!(#(#conditions)* #signature { #this });
    }
    // The constant depends on the view, so it fails to compile only if something calls the method.
    let message = format!(
        "`{}` does not cross between a host and a connector, so a handle lacks it: give it `&self`, or a default body",
        signature.ident
    );
    quote!(#(#conditions)* #signature {
        const { ::core::assert!(__spi::is_never::<__V>(), #message) };
        ::core::unreachable!()
    })
}

fn proxy_of(object: &AssociatedObject) -> TokenStream {
    if let Some(pinned) = &object.pinned {
        return quote!(#pinned);
    }
    let interface = &object.checked;
    quote!(<#interface as __spi::Proxied>::Proxy<__spi::Unique<#interface>>)
}

/// What the implementation rests on. With `for`, a bound that does not hold is no error, and only makes it unusable.
fn conditions(header: &Header<'_>, methods: &[Method<'_>], place: Place) -> TokenStream {
    let checks = &header.checks;
    let mut conditions = Vec::new();
    for supertrait in &header.supertraits {
        let bound = &supertrait.bound;
        conditions.push(quote!(Self: #bound));
        if header.options.is_for_handle && place == Place::Handle && !is_named(&bound.path, &["Display"]) {
            checks.checked("is_for_handle", &supertrait.interface, &quote!());
        }
    }
    for object in header.objects.iter().filter(|_| place == Place::Own) {
        let proxy = proxy_of(object);
        let bounds = &object.bounds;
        conditions.push(quote!(for<'__any> #proxy: #bounds));
    }
    for target in methods.iter().flat_map(|method| &method.output.returning.kept) {
        conditions.push(quote!(for<'__any> #target: __spi::Keepable));
        if place != Place::Own {
            checks.checked("is_kept", target, &quote!());
        }
    }
    quote!(#(#conditions,)*)
}

fn function(header: &Header<'_>, method: &Method<'_>, all: &[Method<'_>], place: Place) -> TokenStream {
    let keeps = all.iter().any(|method| !method.output.returning.kept.is_empty());
    let signature = signature(header, method);
    // It has the span that the default body's `self` has.
    let this = signature.receiver().map(|receiver| receiver.self_token);
    let typed = match method.receiver {
        Receiver::Moved => quote!(__spi::typed(__spi::handle_ref(&#this))),
        _ => quote!(__spi::typed(__spi::handle_ref(&*#this))),
    };
    let kept = local("kept");
    let forget = (keeps && method.receiver == Receiver::Exclusive)
        .then(|| quote!(__spi::typed_mut(__spi::handle_mut(#this)).forget_kept();));
    let keep = (!method.receiver.is_by_value() && !method.output.returning.kept.is_empty())
        .then(|| quote!(let #kept = #typed.kept();));
    let check = (place != Place::Own).then(|| check(header, method));
    let unwrapped = method.converting(|argument| Some(&argument.passing.unwrap));
    let converted = method.converting(|argument| Some(&argument.passing.send));
    let copied = method.converting(|argument| argument.outlasting.as_ref());
    let copies = local("copies");
    let keeper = if copied.is_empty() {
        quote!(())
    } else {
        quote!(__spi::Copies)
    };
    let copies = quote!(let mut #copies = <#keeper as ::core::default::Default>::default(););
    let call = call::expression(header, method, call::Signature::Declared, &typed, |outcome| {
        settled(method, &outcome)
    });
    let call = match method.output.future.as_ref().map(|future| future.form) {
        Some(Form::AsyncFn) => quote!((#call).await),
        Some(Form::Boxed) => quote!(::std::boxed::Box::pin(#call)),
        Some(Form::Opaque) | None => call,
    };
    let untied = refuse_tied(method, place).map(|message| quote!(::core::assert!(!#typed.is_tied(), #message);));
    let mut body = quote!(#check #untied #forget #keep #unwrapped #converted #copies #copied #call);
    let stubs: Vec<_> = left_out(header, all)
        .filter(|item| !is_upcast(&item.sig))
        .map(|item| &item.sig.ident)
        .collect();
    if !calls_any(method.item, &stubs) {
        body = or_default(header, method, &typed, body);
    }
    // A report then says where the engine has taken a lease.
    let tracked = (signature.asyncness.is_none() && signature.abi.is_none()).then(|| quote!(#[track_caller]));
    quote!(#tracked #signature { #body })
}

/// Why this method must not be called on an object that borrows, if its result could outlive what that borrows.
fn refuse_tied(method: &Method<'_>, place: Place) -> Option<String> {
    let name = method.name;
    // Nothing holds a description's `where` clause to that of the trait that it repeats.
    if place == Place::Shared && !method.keeps_receiver_for().is_empty() {
        return Some(format!(
            "`{name}` cannot be called on another crate's object that borrows"
        ));
    }
    let message = format!("`{name}` needs `where Self: 'a` for each lifetime of its result, since this object borrows");
    method.may_outlive_receiver().then_some(message)
}

/// The declared one, with a plain name for each argument.
fn signature(header: &Header<'_>, method: &Method<'_>) -> Signature {
    /// `use<Self>` is for a trait. An implementation names its own parameters.
    struct Capturing(TokenStream);

    impl VisitMut for Capturing {
        fn visit_precise_capture_mut(&mut self, capture: &mut PreciseCapture) {
            let lifetimes = capture
                .params
                .iter()
                .filter(|parameter| matches!(parameter, CapturedParam::Lifetime(_)));
            let parameters = &self.0;
            *capture = parse_quote!(use<#(#lifetimes,)* #parameters __V>);
        }
    }

    let mut signature = method.item.sig.clone();
    Capturing(header.arguments()).visit_return_type_mut(&mut signature.output);
    let typed = signature.inputs.iter_mut().filter_map(|input| match input {
        FnArg::Typed(typed) => Some(typed),
        FnArg::Receiver(_) => None,
    });
    for (typed, argument) in typed.zip(&method.arguments) {
        let name = &argument.name;
        typed.attrs = Vec::new();
        typed.pat = parse_quote!(#name);
    }
    signature
}

/// Has the compiler refuse an error that could not say that the call has failed.
fn check(header: &Header<'_>, method: &Method<'_>) -> Option<TokenStream> {
    let crossing = &method.output.returning.crossing;
    let result = match &header.checks.with {
        _ if header.checks.is_generic(crossing) || method.uses_serde => return None,
        Some(with) => {
            let crossing = header.checks.value(crossing);
            quote!(<#crossing as __spi::Described<#with>>::Form)
        }
        None => {
            let value = &method.output.value;
            quote!(#value)
        }
    };
    let span = syn::spanned::Spanned::span(crossing);
    Some(quote::quote_spanned!(span=> __spi::Settle::<#result>(::core::marker::PhantomData).check();))
}

/// Runs the trait's default body instead, for an object that is older than the method.
fn or_default(header: &Header<'_>, method: &Method<'_>, typed: &TokenStream, body: TokenStream) -> TokenStream {
    let Some(default) = method.item.default.as_ref().filter(|_| !method.output.is_opaque) else {
        return body;
    };
    let interface = header.interface();
    let index = method.index;
    let lacks = quote!(#typed.lacks::<#interface>(#index));
    let bindings = method.arguments.iter().map(|argument| {
        let name = &argument.name;
        let pattern = &argument.declared.pat;
        quote!(let #pattern = #name;)
    });
    let default = quote!({ #(#bindings)* #default });
    if method
        .output
        .future
        .as_ref()
        .is_none_or(|future| future.form != Form::Opaque)
    {
        return quote!(if #lacks #default else { #body });
    }
    let it = it();
    quote! {
        let #it = if #lacks { ::core::result::Result::Err(#default) } else { ::core::result::Result::Ok({ #body }) };
        async move {
            match #it {
                ::core::result::Result::Ok(#it) => #it.await,
                ::core::result::Result::Err(#it) => #it.await,
            }
        }
    }
}

/// From a call's outcome to what the trait's method gives.
fn settled(method: &Method<'_>, outcome: &TokenStream) -> TokenStream {
    let output = &method.output;
    let value = &output.value;
    let it = it();
    let settle = quote!(__spi::Settle::<#value>(::core::marker::PhantomData).settle);
    let restore = output.open.then(&output.returning.restore);
    let Some(stream) = &output.stream else {
        return restore.of(quote!(#settle(#outcome)));
    };
    let mut items = quote!(__spi::Settled::new(#outcome, |#it| #settle(#it)));
    if !restore.is_nothing() {
        let restore = restore.closure();
        items = quote!(__spi::Mapped::new(#items, move #restore));
    }
    if output.keeps_receiver.is_some() {
        let this = method.item.sig.receiver().map(|receiver| receiver.self_token);
        items = quote!(__spi::Mapped::new(#items, move |#it| { let _kept = &#this; #it }));
    }
    if stream.form == Form::Boxed {
        quote!(::std::boxed::Box::pin(#items) as _)
    } else {
        items
    }
}
