//! A type with a lifetime is no value. It is an argument, made of the ways in which its fields are passed.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{DeriveInput, GenericParam, Result, Type, parse_quote};

use super::shape::{Field, Shape, choices, describe, pairs, text, tree};
use crate::checks::Checks;
use crate::options::refuse;
use crate::types::find;

pub fn implementation(
    item: &DeriveInput,
    name: &TokenStream,
    shapes: &[Shape<'_>],
    checks: &Checks,
) -> Result<TokenStream> {
    let ident = &item.ident;
    let fields = || shapes.iter().flat_map(|shape| &shape.fields);
    let is_own = |ty: &Type| {
        matches!(ty, Type::Path(path) if path.path.segments.first().is_some_and(|first| first.ident == *ident || first.ident == "Self")).then_some(())
    };
    if let Some((at, ())) = fields().find_map(|field| find(field.ty, is_own)) {
        return refuse(at, "a type that borrows cannot contain itself: own its fields");
    }

    if let Some(field) = fields().find(|field| field.is_skipped) {
        return refuse(field.ty, "a type that borrows cannot skip a field");
    }

    let params_of = |shape: &Shape<'_>| {
        shape
            .fields
            .iter()
            .map(|field| checks.param(field.ty, field.is_serde).map(ToTokens::into_token_stream))
            .collect()
    };
    let params = shapes.iter().map(params_of).collect::<Result<Vec<Vec<_>>>>()?;
    let parts: Vec<_> = params
        .iter()
        .map(|params| tree(params, |a, b| quote!(__spi::Pair<#a, #b>)))
        .collect();
    let parts = tree(&parts, |a, b| quote!(__spi::Either<#a, #b>));
    let wholes: Vec<_> = shapes.iter().map(Shape::whole).collect();
    let bindings = |shape: &Shape<'_>| pairs(&shape.fields.iter().map(|field| &field.binding).collect::<Vec<_>>());
    let pieces = choices(shapes.iter().map(bindings).collect());
    let definition = describe(&text(shapes), &params.concat());

    let erased = with_lifetime(item, &quote!('static));
    let lent = with_lifetime(item, &quote!('__call));
    let mut generics = item.generics.clone();
    generics.params = generics
        .params
        .into_iter()
        .filter(|parameter| !matches!(parameter, GenericParam::Lifetime(_)))
        .collect();
    let (header, _, bounds) = generics.split_for_impl();
    let param = quote! {
        unsafe impl #header __spi::Param for #erased #bounds {
            type Sent<'__call> = #lent;
            type Wire = <#parts as __spi::Param>::Wire;
            type Held = <#parts as __spi::Param>::Held;
            type Codec = <#parts as __spi::Param>::Codec;

            fn name(catalog: &mut __spi::Catalog) -> ::std::string::String {
                let name = #name;
                catalog.borrowing::<Self>(name, |catalog| ::std::vec![__spi::Catalog::member::<#parts>(#definition)])
            }
            #[inline]
            fn send(argument: Self::Sent<'_>) -> Self::Wire {
                <#parts as __spi::Param>::send(match argument { #(#wholes => #pieces,)* })
            }
            #[inline]
            unsafe fn receive(wire: Self::Wire, place: &::core::panic::Location<'_>) -> Self::Held {
                unsafe { <#parts as __spi::Param>::receive(wire, place) }
            }
            #[inline]
            fn view(held: &mut Self::Held) -> Self::Sent<'_> {
                match <#parts as __spi::Param>::view(held) { #(#pieces => #wholes,)* }
            }
        }
    };

    let is_mutable =
        |ty: &Type| matches!(ty, Type::Reference(reference) if reference.mutability.is_some()).then_some(());
    if fields().any(|field| find(field.ty, is_mutable).is_some()) {
        return Ok(param);
    }
    for parameter in generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(::core::clone::Clone));
    }
    let (header, _, bounds) = generics.split_for_impl();
    let copies = shapes.iter().zip(&params).map(|(Shape { path, fields, .. }, params)| {
        let copy = |(Field { member, binding, .. }, param): (&Field<'_>, _)| quote!(#member: <#param as __spi::Lend>::lend(#binding));
        let fields = fields.iter().zip(params).map(copy);
        quote!(#path { #(#fields),* })
    });
    Ok(quote! {
        #param

        impl #header __spi::Lend for #erased #bounds {
            #[inline]
            fn lend<'__call>(argument: &'__call Self::Sent<'__call>) -> Self::Sent<'__call> {
                match argument { #(#wholes => #copies,)* }
            }
        }
    })
}

fn with_lifetime(item: &DeriveInput, lifetime: &TokenStream) -> TokenStream {
    let arguments = item.generics.params.iter().map(|parameter| match parameter {
        GenericParam::Lifetime(_) => lifetime.clone(),
        GenericParam::Type(syn::TypeParam { ident, .. }) | GenericParam::Const(syn::ConstParam { ident, .. }) => {
            quote!(#ident)
        }
    });
    let ident = &item.ident;
    quote!(#ident<#(#arguments),*>)
}
