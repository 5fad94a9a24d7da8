//! Each method of a proxy.

use proc_macro2::TokenStream;
use quote::quote;
use syn::visit_mut::VisitMut;
use syn::{CapturedParam, FnArg, PreciseCapture, Signature, TraitItemFn, parse_quote};

use super::call;
use super::declaration::remove_options;
use super::header::Header;
use super::items;
use super::method::{Method, Receiver, is_upcast};
use super::output::Form;
use super::place::Place;
use super::sized::calls_any;
use super::step::{it, local};
use crate::types::unwrap;

/// The methods that do not cross, and have no default.
pub fn left_out<'a>(header: &'a Header<'_>, methods: &'a [Method<'_>]) -> impl Iterator<Item = &'a TraitItemFn> {
    let crosses = |item: &TraitItemFn| methods.iter().any(|method| *method.name == item.sig.ident);
    items::methods(header.item).filter(move |item| item.default.is_none() && !crosses(item))
}

/// For a method that does not cross.
pub fn stub(item: &TraitItemFn) -> TokenStream {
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

/// For a method that crosses.
pub fn function(header: &Header<'_>, method: &Method<'_>, all: &[Method<'_>], place: Place) -> TokenStream {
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
        _ if header.checks.is_generic(crossing) || unwrap(&method.output.value, &["Serde"]).is_some() => return None,
        _ if unwrap(&method.output.value, &["SerdeOk"]).is_some() => quote!(#crossing),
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
