//! Expands `#[derive(Value)]`: fields become a tree of pairs, and variants a tree of `Result`s.

mod borrowing;
mod growing;
mod shape;

use proc_macro2::TokenStream;
use quote::quote;
use shape::{Shape, choices, tree};
use syn::ext::IdentExt;
use syn::{Data, DeriveInput, Expr, Generics, Ident, ItemType, Path, Result, parse_quote};

use crate::checks::Checks;
use crate::options::{Cross, refuse};

pub fn expand(mut item: DeriveInput) -> Result<TokenStream> {
    let cross = Cross::parse(&item.attrs, &["serde", "grows", "with", "crate"])?;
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
    let checks = bounded(&item.ident, &mut item.generics, cross.with);
    let shapes = shapes(&item, &checks, cross.grows)?;
    let name = name(&item.ident, &item.generics, &checks);
    let implementation = match (lifetime, cross.grows, &item.data) {
        (Some(_), ..) => borrowing::implementation(&item, &name, &shapes, &checks)?,
        (None, false, _) => record(&item, &name, &fixed(&shapes, &quote!())?),
        (None, true, Data::Struct(_)) => record(&item, &name, &growing::fields(&shapes[0])?),
        (None, true, _) => record(&item, &name, &growing::variants(&item.ident, &shapes)?),
    };
    let constants = checks.constants();
    Ok(cross
        .root
        .scope(quote!(#constants #implementation), uses_serde(&shapes)))
}

/// For another crate's struct or enum. Also says whether that uses serde.
pub fn remote(mut item: DeriveInput, with: &Path) -> Result<(TokenStream, bool)> {
    let cross = Cross::parse(&item.attrs, &["otherwise", "call_error"])?;
    if let Some(lifetime) = item.generics.lifetimes().next() {
        return refuse(lifetime, "another crate's type that borrows cannot be described");
    }
    let checks = bounded(&item.ident, &mut item.generics, Some(with.clone()));
    let shapes = shapes(&item, &checks, false)?;
    let is_partial = item
        .attrs
        .iter()
        .any(|attribute| attribute.path().is_ident("non_exhaustive"));
    let unlisted = format!("`remote!` does not list this variant of `{}`", item.ident.unraw());
    let rest = match &cross.otherwise {
        Some(otherwise) => {
            let listed = shapes.iter().map(|shape| &shape.path);
            quote! {
                other => match __spi::apply::<Self, Self>(other, #otherwise) {
                    listed @ (#(#listed { .. })|*) => <Self as __spi::Record<#with>>::into_parts(listed),
                    _ => __spi::refuse(#unlisted),
                }
            }
        }
        None if is_partial => quote!(_ => __spi::refuse(#unlisted)),
        None => quote!(),
    };
    let body = fixed(&shapes, &rest)?;
    Ok((
        mirror(&item.ident, &item.generics, &checks, &body, cross.call_error),
        uses_serde(&shapes),
    ))
}

/// For `type Theirs = Form;`.
pub fn converted(item: &ItemType, with: &Path) -> Result<TokenStream> {
    let cross = Cross::parse(&item.attrs, &["into", "from", "call_error"])?;
    let mut generics = item.generics.clone();
    let checks = bounded(&item.ident, &mut generics, Some(with.clone()));
    let form = checks.value(&item.ty);
    let convert = || syn::parse_quote_spanned!(item.ident.span()=> ::core::convert::Into::into);
    let into: Expr = cross.into.unwrap_or_else(convert);
    let from: Expr = cross.from.unwrap_or_else(convert);
    let body = quote! {
        type Parts = __spi::With<#with, #form>;

        fn into_parts(self) -> Self::Parts {
            __spi::With(__spi::apply::<Self, #form>(self, #into), ::core::marker::PhantomData)
        }
        fn from_parts(parts: Self::Parts) -> Self {
            __spi::apply::<#form, Self>(parts.0, #from)
        }
    };
    Ok(mirror(&item.ident, &generics, &checks, &body, cross.call_error))
}

/// Gives each type parameter its bound.
fn bounded(ident: &Ident, generics: &mut Generics, with: Option<Path>) -> Checks {
    let types = generics.type_params().map(|parameter| parameter.ident.clone());
    let constants = generics.const_params().map(|parameter| parameter.ident.clone());
    let parameters = types.chain(constants).collect();
    let (_, arguments, _) = generics.split_for_impl();
    let checks = Checks::new(with, parameters, Some(parse_quote!(#ident #arguments)));
    for parameter in generics.type_params_mut() {
        parameter.bounds.push(checks.value_bound());
    }
    checks
}

fn shapes<'a>(item: &'a DeriveInput, checks: &'a Checks, grows: bool) -> Result<Vec<Shape<'a>>> {
    let ident = &item.ident;
    let shapes: Vec<_> = match &item.data {
        Data::Struct(data) => vec![Shape::of_struct(ident, &data.fields, checks)?],
        Data::Enum(data) if data.variants.is_empty() => return refuse(ident, "an enum needs a variant to be a value"),
        Data::Enum(data) => data
            .variants
            .iter()
            .map(|variant| Shape::of_variant(ident, variant, checks))
            .collect::<Result<_>>()?,
        Data::Union(data) => return refuse(data.union_token, "a union cannot be a value: use an enum"),
    };
    let is_for_growth = |shape: &Shape<'_>| shape.is_other || shape.fields.iter().any(|field| field.default.is_some());
    if !grows && shapes.iter().any(is_for_growth) {
        return refuse(ident, "`default` and `other` are for a type with `#[cross(grows)]`");
    }
    Ok(shapes)
}

fn uses_serde(shapes: &[Shape<'_>]) -> bool {
    shapes
        .iter()
        .flat_map(|shape| &shape.fields)
        .any(|field| field.is_serde)
}

/// An expression for its name, with those of its type arguments.
fn name(ident: &Ident, generics: &Generics, checks: &Checks) -> TokenStream {
    let as_value = |ident| match &checks.with {
        Some(with) => quote!(__spi::With<#with, #ident>),
        None => quote!(#ident),
    };
    let parameters: Vec<_> = generics
        .type_params()
        .map(|parameter| as_value(&parameter.ident))
        .collect();
    let name = match parameters.len() {
        0 => ident.unraw().to_string(),
        count => format!("{}<{}>", ident.unraw(), vec!["{}"; count].join(", ")),
    };
    shape::describe(&name, &parameters)
}

fn record(item: &DeriveInput, name: &TokenStream, body: &TokenStream) -> TokenStream {
    let ident = &item.ident;
    let (generics, arguments, bounds) = item.generics.split_for_impl();
    let mut parameters = item.generics.clone();
    parameters.params.push(parse_quote!(__D));
    let (parameters, ..) = parameters.split_for_impl();
    quote! {
        impl #generics __spi::Record for #ident #arguments #bounds {
            fn name(catalog: &mut __spi::Catalog) -> ::std::string::String {
                #name
            }
            fn carrying(error: __spi::CallError) -> ::core::result::Result<Self, __spi::CallError> {
                __spi::Probe::<Self>::carry(error)
            }
            #body
        }

        #[diagnostic::do_not_recommend]
        impl #parameters __spi::Described<__D> for #ident #arguments #bounds {
            type Form = Self;

            fn into_form(self) -> Self { self }
            fn from_form(form: Self) -> Self { form }
        }
    }
}

/// The implementations for another crate's type, given the `body` of its `Record`.
fn mirror(
    ident: &Ident,
    generics: &Generics,
    checks: &Checks,
    body: &TokenStream,
    call_error: Option<Expr>,
) -> TokenStream {
    let with = checks.descriptions();
    let name = name(ident, generics, checks);
    let (generics, arguments, bounds) = generics.split_for_impl();
    let carries = call_error
        .is_some()
        .then(|| quote!(impl #generics __spi::Carries<#with> for #ident #arguments #bounds {}));
    let carrying = call_error.map(|convert| {
        quote! {
            fn carrying(error: __spi::CallError) -> ::core::result::Result<Self, __spi::CallError> {
                ::core::result::Result::Ok(__spi::apply(error, #convert))
            }
        }
    });
    let constants = checks.constants();
    quote! {
        #constants
        #carries

        impl #generics __spi::Record<#with> for #ident #arguments #bounds {
            fn name(catalog: &mut __spi::Catalog) -> ::std::string::String {
                #name
            }
            #carrying
            #body
        }

        impl #generics __spi::Described<#with> for #ident #arguments #bounds {
            type Form = __spi::Mirror<#with, Self>;

            fn into_form(self) -> Self::Form {
                __spi::Mirror(self, ::core::marker::PhantomData)
            }
            fn from_form(form: Self::Form) -> Self {
                form.0
            }
        }
    }
}

/// `rest` is an arm for the variants that `shapes` lacks.
fn fixed(shapes: &[Shape<'_>], rest: &TokenStream) -> Result<TokenStream> {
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
            match self { #(#wholes => #pieces,)* #rest }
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
