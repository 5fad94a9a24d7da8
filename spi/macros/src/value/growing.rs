//! `#[cross(grows)]`: the fields with a default, or all the variants, cross as additions.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::ext::IdentExt;
use syn::{Ident, Index, Result};

use super::shape::{Field, Shape, describe, pairs, turns};
use crate::options::refuse;

pub fn fields(shape: &Shape<'_>) -> Result<TokenStream> {
    let count = shape.fields.iter().take_while(|field| field.default.is_none()).count();
    let (first, added) = shape.fields.split_at(count);
    if let Some(field) = added.iter().find(|field| field.default.is_none()) {
        return refuse(
            field.ty,
            "a field after one with a default needs `#[cross(default)]` too",
        );
    }
    let types = shape.value_types()?;
    let pieces = shape.value_pieces();
    let whole = shape.whole();
    let (first_types, added_types) = types.split_at(count);
    let (first_pieces, added_pieces) = pieces.split_at(count);

    let text = shape.around(
        &first
            .iter()
            .map(Field::text)
            .chain(["..".to_owned()])
            .collect::<Vec<_>>(),
    );
    let additions = added
        .iter()
        .zip(added_types)
        .map(|(field, ty)| (describe(&field.text(), std::slice::from_ref(ty)), ty.clone()));
    let description = description(&describe(&text, first_types), additions);
    let first_types = pairs(first_types);
    let first_pieces = pairs(first_pieces);
    let slots = slots(added.iter().map(Field::text), added_types, &quote!(__spi::FIELDS));
    let filled = pairs(
        &added_pieces
            .iter()
            .map(|piece| quote!(::core::option::Option::Some((__spi::Named, #piece))))
            .collect::<Vec<_>>(),
    );
    let bindings: Vec<_> = added.iter().map(|field| &field.binding).collect();
    let received = pairs(&bindings);
    let defaults = added.iter().map(|field| &field.default);
    Ok(quote! {
        type Parts = (#first_types, #slots);

        #description

        fn into_parts(self) -> Self::Parts {
            let #whole = self;
            (#first_pieces, __spi::Added(#filled))
        }
        fn from_parts((#first_pieces, __spi::Added(#received)): Self::Parts) -> Self {
            #(let #bindings = match #bindings {
                ::core::option::Option::Some((_, #added_pieces)) => #bindings,
                ::core::option::Option::None => #defaults,
            };)*
            #whole
        }
    })
}

pub fn variants(name: &Ident, shapes: &[Shape<'_>]) -> Result<TokenStream> {
    let types = shapes.iter().map(Shape::value_types).collect::<Result<Vec<_>>>()?;
    let parts: Vec<_> = types.iter().map(|types| pairs(types)).collect();
    // The bar keeps a variant's name from being taken for a type's.
    let texts = shapes
        .iter()
        .zip(&types)
        .map(|(shape, types)| describe(&format!("| {}", shape.text()), types));
    let description = description(&describe("| ..", &[]), texts.zip(parts.clone()));

    let other_index = shapes
        .iter()
        .position(|shape| shape.is_other)
        .map_or(quote!(__spi::NO_OTHER), |at| quote!(#at));
    let slots = slots(shapes.iter().map(Shape::text), &parts, &other_index);
    let added = Ident::new("added", Span::mixed_site());
    let place = |index| {
        let steps = turns(index, shapes.len())
            .into_iter()
            .map(|is_right| Index::from(usize::from(is_right)));
        quote!(#added.0 #(.#steps)*)
    };
    let places: Vec<_> = (0..shapes.len()).map(place).collect();
    let wholes: Vec<_> = shapes.iter().map(Shape::whole).collect();
    let pieces: Vec<_> = shapes.iter().map(|shape| pairs(&shape.value_pieces())).collect();
    let unknown = format!(
        "`{}` has a variant that the receiver lacks, and none that is `#[cross(other)]`",
        name.unraw()
    );
    let other = shapes
        .iter()
        .find(|shape| shape.is_other)
        .map_or(quote!(__spi::refuse(#unknown)), Shape::whole);
    Ok(quote! {
        type Parts = #slots;

        #description

        fn into_parts(self) -> Self::Parts {
            let mut #added = <Self::Parts as ::core::default::Default>::default();
            match self { #(#wholes => #places = ::core::option::Option::Some((__spi::Named, #pieces)),)* }
            #added
        }
        fn from_parts(#added: Self::Parts) -> Self {
            #(if let ::core::option::Option::Some((_, #pieces)) = #places { return #wholes; })*
            #other
        }
    })
}

fn slots(texts: impl Iterator<Item = String>, types: &[TokenStream], other: &TokenStream) -> TokenStream {
    let slot = |(text, ty): (String, _)| {
        // The standard library's hash may differ between compilers.
        let hash = text
            .bytes()
            .fold(0_u64, |hash, byte| hash.wrapping_mul(131).wrapping_add(byte.into()));
        quote!(::core::option::Option<(__spi::Named<#hash>, #ty)>)
    };
    let tree = pairs(&texts.zip(types).map(slot).collect::<Vec<_>>());
    quote!(__spi::Added<#tree, { #other }>)
}

/// Each addition is an expression for its text, and the type that it crosses as.
fn description(definition: &TokenStream, additions: impl Iterator<Item = (TokenStream, TokenStream)>) -> TokenStream {
    let additions = additions.map(|(text, ty)| quote!(__spi::Catalog::member::<#ty>(#text)));
    quote! {
        fn definition(catalog: &mut __spi::Catalog) -> ::std::string::String {
            #definition
        }
        fn additions(catalog: &mut __spi::Catalog) -> ::std::vec::Vec<__spi::Member> {
            ::std::vec![#(#additions),*]
        }
    }
}
