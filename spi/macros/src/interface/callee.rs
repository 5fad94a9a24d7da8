//! An object's table, for a value and for a pointer to a trait object.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::Ident;

use super::header::{AssociatedObject, Header};
use super::method::{Method, Receiver};
use super::output::{Kind, Output};
use super::step::local;

pub fn tables(header: &Header<'_>, methods: &[Method<'_>]) -> TokenStream {
    let functions = methods.iter().map(|method| function(header, method));
    let of_values = of_values(header, methods);
    let of_pointers = of_pointers(header, methods);
    quote!(#(#functions)* #of_values #of_pointers)
}

fn of_values(header: &Header<'_>, methods: &[Method<'_>]) -> TokenStream {
    let generics = header.generics();
    let arguments = header.arguments();
    let interface = header.interface();
    let real = header.real_bound();
    let supertraits = header.extended();
    let sync = methods
        .iter()
        .any(|method| method.receiver == Receiver::Shared)
        .then(|| quote!(+ ::core::marker::Sync));
    let objects = object_bounds(header, methods, &quote!(__T));
    let names = methods.iter().map(name);
    quote! {
        unsafe impl<#generics __T> __spi::ImplementedBy<__T> for #interface
        where
            __T: #real + ::core::marker::Send #sync + 'static,
            #(#supertraits: __spi::ImplementedBy<__T>,)*
            #objects
        {
            const TABLE: &'static [__spi::Method] = &[
                #(__spi::implemented_by::<#supertraits, __T>,)*
                #(#names::<#arguments __spi::Own<__T>>,)*
            ];
        }
    }
}

fn of_pointers(header: &Header<'_>, methods: &[Method<'_>]) -> TokenStream {
    let generics = header.generics();
    let arguments = header.arguments();
    let interface = header.interface();
    let real = header.real_bound();
    let supertraits = header.extended();
    let sharing = methods.iter().filter(|method| !method.needs_sized).map(sharing);
    let entry = |method: &Method<'_>| {
        let name = name(method);
        let params = &method.params;
        let returned = method.output.returned();
        if method.needs_sized {
            quote!(__spi::serve_nothing::<#params, #returned>)
        } else {
            quote!(#name::<#arguments __spi::Pointer<__T>>)
        }
    };
    let entries = methods.iter().map(entry);
    quote! {
        unsafe impl<#generics __T> __spi::ServedBy<__T> for #interface
        where
            __T: #real + ?::core::marker::Sized #(#sharing)* + 'static,
            #(#supertraits: __spi::ServedBy<__T>,)*
        {
            const TABLE: &'static [__spi::Method] = &[#(__spi::served_by::<#supertraits, __T>,)* #(#entries,)*];
        }
    }
}

fn name(method: &Method<'_>) -> Ident {
    format_ident!("__serve_{}", method.index)
}

/// An `async fn` is run by the first poll, which may be on another thread than the call.
fn sharing(method: &Method<'_>) -> Option<TokenStream> {
    let is_run_later = method.output.future.is_some() && method.output.is_lent();
    is_run_later.then(|| match method.receiver {
        Receiver::Shared => quote!(+ ::core::marker::Sync),
        _ => quote!(+ ::core::marker::Send),
    })
}

/// What the associated objects of the implementation `target` have to be, each followed by a comma.
fn object_bounds<'a>(
    header: &Header<'_>,
    methods: impl IntoIterator<Item = &'a Method<'a>> + Copy,
    target: &TokenStream,
) -> TokenStream {
    let real = header.real();
    let bound = |object: &AssociatedObject| {
        let AssociatedObject { name, checked, .. } = object;
        let is_shared = methods.into_iter().any(|method| method.shares(object));
        let sync = is_shared.then(|| quote!(+ ::core::marker::Sync));
        let ty = quote!(<#target as #real>::#name);
        let implemented = object
            .pinned
            .is_none()
            .then(|| quote!(#checked: __spi::ImplementedBy<#ty>,));
        quote!(#implemented #ty: ::core::marker::Send #sync + 'static,)
    };
    header.objects.iter().map(bound).collect()
}

/// An expression that runs `call`, and gives what crosses. A task gives that to the local `outlet`, if it has one.
fn outcome(output: &Output, call: &TokenStream) -> TokenStream {
    let [result, outlet] = ["result", "outlet"].map(local);
    let awaited =
        |future: &dyn ToTokens| quote!(__spi::is_send(::core::future::IntoFuture::into_future(#future)).await);
    let converted = |given: &TokenStream| match &output.stream {
        None => output.send.of(given),
        Some(_) if output.send.is_nothing() => given.clone(),
        Some(_) => {
            let send = output.send.closure();
            quote!(__spi::Mapped::new(#given, #send))
        }
    };
    let whole = |given: &TokenStream| {
        let converted = converted(given);
        if output.stream.is_some() {
            quote!(__spi::Items::new(#converted))
        } else {
            converted
        }
    };
    let later = awaited(&result);
    let after_a_pause = quote!({ let #result = __spi::is_send(#call); __spi::pause().await; #later });
    match output.kind() {
        Kind::Plain => whole(call),
        Kind::Future if output.makes_its_future() => whole(&after_a_pause),
        Kind::Future => whole(&awaited(call)),
        Kind::OwnedFuture => {
            let whole = whole(&later);
            quote!({ let #result = #call; __spi::OwnedFuture::new(async move { #whole }) })
        }
        Kind::LentStream => {
            let stream = converted(call);
            quote!(#outlet.drain(#stream).await)
        }
        Kind::Open => {
            // Its result may not be `Send`, so it is made by the poll that takes it.
            let given = if output.future.is_some() {
                after_a_pause
            } else {
                quote!({ __spi::pause().await; #call })
            };
            let whole = whole(&given);
            quote!({ let #result = #whole; #outlet.lend(#result).await })
        }
    }
}

/// An expression that serves one call, given the locals `data` and `held`.
///
/// The receiver and the arguments borrow from locals, so the compiler refuses a method that could keep one.
fn work(header: &Header<'_>, method: &Method<'_>) -> TokenStream {
    let [data, held, this, result, outlet] = ["data", "held", "this", "result", "outlet"].map(local);
    let Method { params, output, .. } = method;
    let outcome = outcome(output, &call(header, method, &this));
    let names = method.names();
    let converted = method.converting(|argument| Some(&argument.passing.receive));
    let body = quote!({
        let mut #this = __spi::This::<__H>::new(#data);
        let mut #held = #held;
        let #names = <#params as __spi::Param>::view(&mut #held);
        #converted
        let #result = #outcome;
        #result
    });
    let checked = quote!(let #held = __spi::is_send(#held););
    match output.kind() {
        Kind::Plain | Kind::OwnedFuture => quote!(__spi::within(#[inline(always)] move || #body)),
        Kind::Future if output.makes_its_future() => quote!({ #checked __spi::start_made_future(async move #body) }),
        Kind::Future => quote!({ #checked __spi::start_future(async move #body) }),
        Kind::LentStream | Kind::Open => quote!({ #checked __spi::start_stream(move |#outlet| async move #body) }),
    }
}

/// The method's entry in a table, for any holder of an implementation.
fn function(header: &Header<'_>, method: &Method<'_>) -> TokenStream {
    let [data, sent, returned, held] = ["data", "sent", "returned", "held"].map(local);
    let Method { params, output, .. } = method;
    let work = work(header, method);
    let name = name(method);
    let generics = header.generics();
    let real = header.real_bound();
    let sharing = sharing(method);
    let sized = method.needs_sized.then(|| {
        let objects = object_bounds(header, [method], &quote!(__H::Target));
        let sync = (method.receiver == Receiver::Shared).then(|| quote!(+ ::core::marker::Sync));
        quote!(__H::Target: ::core::marker::Sized + ::core::marker::Send #sync, #objects)
    });
    let wire = output.returned();
    quote! {
        unsafe extern "C" fn #name<#generics __H: __spi::Holder>(
            #data: *mut ::core::ffi::c_void,
            #sent: *mut ::core::ffi::c_void,
            #returned: *mut ::core::ffi::c_void,
        ) where
            __H::Target: #real #sharing + 'static,
            #sized
        {
            unsafe { __spi::serve::<#params, #wire>(#sent, #returned, move |#held| #work) }
        }
    }
}

fn call(header: &Header<'_>, method: &Method<'_>, this: &Ident) -> TokenStream {
    let receiver = match method.receiver {
        Receiver::Shared => quote!(#this.shared()),
        Receiver::Exclusive => quote!(#this.exclusive()),
        Receiver::Moved => quote!(*#this.boxed()),
        Receiver::Boxed => quote!(#this.boxed()),
    };
    let real = header.real();
    let name = method.name;
    let arguments = method.arguments.iter().map(|argument| &argument.name);
    quote!(<__H::Target as #real>::#name(#receiver, #(#arguments),*))
}
