//! Expands `#[derive(Value)]`: fields become a tree of pairs, and variants a tree of `Result`s.

mod borrowing;
mod growing;
mod shape;

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use shape::{Shape, choices, tree};
use syn::ext::IdentExt;
use syn::{Data, DeriveInput, Result, parse_quote};

use crate::options::{Cross, refuse};

pub fn expand(mut item: DeriveInput) -> Result<TokenStream> {
    let cross = Cross::parse(&item.attrs, &["serde", "grows", "crate"])?;
    let lifetime = item.generics.lifetimes().next().cloned();
    if let (Some(lifetime), true) = (&lifetime, cross.is_serde || cross.grows) {
        return refuse(
            lifetime,
            "a type that borrows can neither grow nor cross by serde: own its fields, or add a new type and method",
        );
    }
    if cross.is_serde {
        return Ok(cross.root.scope(by_serde(item), true));
    }
    for parameter in item.generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(__spi::Value));
    }

    let ident = &item.ident;
    let shapes = match &item.data {
        Data::Struct(data) => vec![Shape::of_struct(ident, &data.fields)?],
        Data::Enum(data) if data.variants.is_empty() => return refuse(ident, "an enum needs a variant to be a value"),
        Data::Enum(data) => data
            .variants
            .iter()
            .map(|variant| Shape::of_variant(ident, variant))
            .collect::<Result<_>>()?,
        Data::Union(data) => return refuse(data.union_token, "a union cannot be a value: use an enum"),
    };
    if !cross.grows
        && shapes
            .iter()
            .any(|shape| shape.is_other || shape.fields.iter().any(|field| field.default.is_some()))
    {
        return refuse(ident, "`default` and `other` are for a type with `#[cross(grows)]`");
    }
    let name = name(&item);
    let implementation = match (lifetime, cross.grows, &item.data) {
        (Some(_), ..) => borrowing::implementation(&item, &name, &shapes)?,
        (None, false, _) => record(&item, &name, &fixed(&shapes)?),
        (None, true, Data::Struct(_)) => record(&item, &name, &growing::fields(&shapes[0])?),
        (None, true, _) => record(&item, &name, &growing::variants(ident, &shapes)?),
    };
    Ok(cross.root.scope(
        implementation,
        shapes
            .iter()
            .flat_map(|shape| &shape.fields)
            .any(|field| field.is_serde),
    ))
}

/// An expression for its name, with those of its type arguments.
fn name(item: &DeriveInput) -> TokenStream {
    let parameters: Vec<_> = item
        .generics
        .type_params()
        .map(|parameter| parameter.ident.to_token_stream())
        .collect();
    let name = match parameters.len() {
        0 => item.ident.unraw().to_string(),
        count => format!("{}<{}>", item.ident.unraw(), vec!["{}"; count].join(", ")),
    };
    shape::describe(&name, &parameters)
}

fn record(item: &DeriveInput, name: &TokenStream, body: &TokenStream) -> TokenStream {
    let ident = &item.ident;
    let (generics, arguments, bounds) = item.generics.split_for_impl();
    quote! {
        impl #generics __spi::Record for #ident #arguments #bounds {
            fn name(catalog: &mut __spi::Catalog) -> ::std::string::String {
                #name
            }
            #body
        }
    }
}

fn fixed(shapes: &[Shape<'_>]) -> Result<TokenStream> {
    let types = shapes.iter().map(Shape::value_types).collect::<Result<Vec<_>>>()?;
    let parts = tree(
        &types.iter().map(|types| shape::pairs(types)).collect::<Vec<_>>(),
        |a, b| quote!(::core::result::Result<#a, #b>),
    );
    let wholes: Vec<_> = shapes.iter().map(Shape::whole).collect();
    let pieces = choices(shapes.iter().map(|shape| shape::pairs(&shape.value_pieces())).collect());
    let definition = shape::describe(&shape::text(shapes), &types.concat());
    Ok(quote! {
        type Parts = #parts;

        fn definition(catalog: &mut __spi::Catalog) -> ::std::string::String {
            #definition
        }
        fn into_parts(self) -> Self::Parts {
            match self { #(#wholes => #pieces,)* }
        }
        fn from_parts(parts: Self::Parts) -> Self {
            match parts { #(#pieces => #wholes,)* }
        }
    })
}

fn by_serde(mut item: DeriveInput) -> TokenStream {
    if !item.generics.params.is_empty() {
        item.generics
            .make_where_clause()
            .predicates
            .extend::<[syn::WherePredicate; 2]>([
                parse_quote!(Self: 'static),
                parse_quote!(__spi::Serde<Self>: __spi::Value),
            ]);
    }
    let name = item.ident.unraw().to_string();
    let body = quote! {
        type Parts = __spi::Serde<Self>;

        fn into_parts(self) -> Self::Parts {
            __spi::Serde(self)
        }
        fn from_parts(parts: Self::Parts) -> Self {
            parts.0
        }
    };
    record(&item, &quote!(::std::string::String::from(#name)), &body)
}
