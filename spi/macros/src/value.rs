//! Expands `#[derive(Value)]`: fields become a tree of pairs, and variants a tree of `Result`s.
//!
//! The trees are balanced, so that a type with hundreds of variants stays shallow.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::{Data, DeriveInput, Fields, Result, Type, parse_quote};

use crate::method::{owned, refuse};

pub fn expand(mut item: DeriveInput) -> Result<TokenStream> {
    if let Some(lifetime) = item.generics.lifetimes().next() {
        return refuse(lifetime, "a value cannot borrow, since it may outlive the connector that made it");
    }
    for parameter in item.generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(::unmoor_spi::Value));
    }
    let ident = &item.ident;
    let shapes = match &item.data {
        Data::Struct(data) => vec![Shape::new(quote!(Self), String::new(), &data.fields)?],
        Data::Enum(data) if data.variants.is_empty() => return refuse(ident, "an enum needs a variant to be a value"),
        Data::Enum(data) => (data.variants.iter().map(|variant| (&variant.ident, &variant.fields)))
            .map(|(name, fields)| Shape::new(quote!(Self::#name), name.unraw().to_string(), fields))
            .collect::<Result<_>>()?,
        Data::Union(data) => return refuse(data.union_token, "a union cannot be a value: use an enum"),
    };

    let parts = tree(
        &shapes.iter().map(|shape| shape.parts.clone()).collect::<Vec<_>>(),
        |a, b| quote!(::core::result::Result<#a, #b>),
    );
    let wholes: Vec<_> = shapes.iter().map(|shape| &shape.whole).collect();
    let pieces: Vec<_> =
        shapes.iter().enumerate().map(|(index, shape)| choice(index, shapes.len(), &shape.pieces)).collect();

    let text = shapes.iter().map(|shape| shape.text.as_str()).collect::<Vec<_>>().join(" | ");
    let definition = describe(&text, shapes.iter().flat_map(|shape| &shape.types));
    let parameters: Vec<_> = item.generics.type_params().map(|parameter| &parameter.ident).collect();
    let name = match parameters.len() {
        0 => ident.unraw().to_string(),
        count => format!("{}<{}>", ident.unraw(), vec!["{}"; count].join(", ")),
    };
    let name = describe(&name, parameters);
    let (generics, arguments, bounds) = item.generics.split_for_impl();

    Ok(quote! {
        #[allow(clippy::all)]
        impl #generics ::unmoor_spi::__private::Record for #ident #arguments #bounds {
            type Parts = #parts;

            fn name(_catalog: &mut ::unmoor_spi::__private::Catalog) -> ::std::string::String {
                #name
            }
            fn definition(_catalog: &mut ::unmoor_spi::__private::Catalog) -> ::std::string::String {
                #definition
            }
            fn into_parts(self) -> Self::Parts {
                match self { #(#wholes => #pieces,)* }
            }
            fn from_parts(parts: Self::Parts) -> Self {
                match parts { #(#pieces => #wholes,)* }
            }
        }
    })
}

/// A struct or one variant. `whole` and `pieces` each serve as a pattern and as an expression.
struct Shape {
    whole: TokenStream,
    pieces: TokenStream,
    parts: TokenStream,
    /// A format string with a hole for each of `types`.
    text: String,
    types: Vec<Type>,
}

impl Shape {
    fn new(path: TokenStream, label: String, fields: &Fields) -> Result<Self> {
        let types: Vec<_> = fields.iter().map(|field| field.ty.clone()).collect();
        for ty in &types {
            owned(
                ty,
                "a value cannot hold a reference, even a `'static` one, whose image may go: use `String` or `Vec`",
            )?;
        }
        let names: Vec<_> =
            (0..types.len()).map(|index| format_ident!("field{index}", span = Span::mixed_site())).collect();
        let members = fields.members();
        let holes = fields.iter().map(|field| match &field.ident {
            Some(name) => format!("{}: {{}}", name.unraw()),
            None => "{}".to_owned(),
        });
        let holes = holes.collect::<Vec<_>>().join(", ");
        let text = match fields {
            Fields::Named(_) => format!("{label} {{{{ {holes} }}}}").trim_start().to_owned(),
            Fields::Unnamed(_) => format!("{label}({holes})"),
            Fields::Unit => label,
        };
        let pair = |a, b| quote!((#a, #b));
        Ok(Self {
            whole: quote!(#path { #(#members: #names),* }),
            pieces: tree(&names, pair),
            parts: tree(&types, pair),
            text,
            types,
        })
    }
}

fn tree<T: ToTokens>(leaves: &[T], join: fn(TokenStream, TokenStream) -> TokenStream) -> TokenStream {
    match leaves {
        [] => quote!(()),
        [leaf] => leaf.to_token_stream(),
        _ => {
            let (left, right) = leaves.split_at(leaves.len() / 2);
            join(tree(left, join), tree(right, join))
        }
    }
}

/// `leaf` at position `index` of a [`tree`] of `count` `Result`s.
fn choice(index: usize, count: usize, leaf: &TokenStream) -> TokenStream {
    let half = count / 2;
    let (side, inner) = match count {
        1 => return leaf.clone(),
        _ if index < half => (quote!(Ok), choice(index, half, leaf)),
        _ => (quote!(Err), choice(index - half, count - half, leaf)),
    };
    quote!(::core::result::Result::#side(#inner))
}

fn describe(text: &str, types: impl IntoIterator<Item = impl ToTokens>) -> TokenStream {
    let types = types.into_iter();
    quote!(::std::format!(#text #(, <#types as ::unmoor_spi::Value>::describe(_catalog))*))
}
