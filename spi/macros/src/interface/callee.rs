//! The functions in an object's table.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::Ident;

use super::method::{Method, Receiver};
use super::output::Kind;

/// What an implementation has to be. A handle asks for all three anyway, but the compiler needs them here for a task.
pub fn bounds<'a>(interface: &Ident, methods: impl IntoIterator<Item = &'a Method<'a>>) -> TokenStream {
    let is_polled = |method: &Method<'_>| method.output.is_task() || matches!(method.output.kind, Kind::OwnedStream(_));
    if methods.into_iter().any(is_polled) {
        quote!(#interface + ::core::marker::Send + ::core::marker::Sync + 'static)
    } else {
        quote!(#interface)
    }
}

/// The receiver and the arguments borrow from locals, so the compiler refuses a method that could keep one.
pub fn function(interface: &Ident, method: &Method<'_>) -> TokenStream {
    let Method {
        name, params, output, ..
    } = method;
    let [data, sent, returned, held, this, result, outlet] =
        ["data", "sent", "returned", "held", "this", "result", "outlet"]
            .map(|name| Ident::new(name, Span::mixed_site()));
    let receiver = match method.receiver {
        Receiver::Shared => quote!(#this.shared()),
        Receiver::Exclusive => quote!(#this.exclusive()),
        Receiver::Moved => quote!(#this.take()),
        Receiver::Boxed => quote!(::std::boxed::Box::new(#this.take())),
    };
    let arguments = method.arguments.iter().map(|(name, _)| name);
    let mut call = quote!(<__T as #interface>::#name(#receiver, #(#arguments),*));
    if output.future.is_some() {
        call = quote!(__spi::is_send(::core::future::IntoFuture::into_future(#call)).await);
    }
    let crossing = match output.kind {
        Kind::Value => call,
        Kind::Serde => {
            let wrapper = output.serde_wrapper();
            quote!(__spi::#wrapper(#call))
        }
        Kind::Reference => quote!(::std::borrow::ToOwned::to_owned(#call)),
        Kind::Cow => quote!(::std::borrow::Cow::Owned(::std::borrow::Cow::into_owned(#call))),
        Kind::OwnedStream(_) => quote!(__spi::Items::new(#call)),
        Kind::LentStream(_) => quote!(#outlet.drain(#call).await),
    };
    let names = method.names();
    let body = quote!({
    let mut #this = __spi::This::<__T>::new(#data);
    let mut #held = #held;
            let #names = <#params as __spi::Param>::view(&mut #held);
            let #result = #crossing;
            #result
        });
    let checked = quote!(let #held = __spi::is_send(#held););
    let work = match output.kind {
        Kind::LentStream(_) => quote!({ #checked __spi::start_stream(move |#outlet| async move #body) }),
        _ if output.future.is_some() => quote!({ #checked __spi::start_future(async move #body) }),
        _ => quote!(__spi::within(#[inline(always)] move || #body)),
    };
    let bounds = bounds(interface, [method]);
    let wire = output.returned();
    quote!({
        unsafe extern "C" fn __serve<__T: #bounds>(
            #data: *mut ::core::ffi::c_void,
            #sent: *mut ::core::ffi::c_void,
            #returned: *mut ::core::ffi::c_void,
        ) {
            unsafe { __spi::serve::<#params, #wire>(#sent, #returned, move |#held| #work) }
        }
        __serve::<__T>
    })
}
