//! A struct or one variant, and the trees that its fields are put in.
//!
//! The trees are balanced, so that a type with hundreds of variants stays shallow.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::visit_mut::VisitMut;
use syn::{Expr, Fields, Ident, Member, Result, Type, Variant};

use crate::checks::Checks;
use crate::options::{Cross, refuse};
use crate::types::{Substitute, is_static, owned};

pub struct Shape<'a> {
    pub path: TokenStream,
    /// A variant's name.
    label: String,
    declared: &'a Fields,
    pub fields: Vec<Field<'a>>,
    pub is_other: bool,
    checks: &'a Checks,
}

pub struct Field<'a> {
    pub member: Member,
    /// What a pattern binds it to.
    pub binding: Ident,
    pub ty: &'a Type,
    pub is_serde: bool,
    pub is_skipped: bool,
    pub default: Option<Expr>,
}

impl<'a> Shape<'a> {
    pub fn of_struct(name: &Ident, fields: &'a Fields, checks: &'a Checks) -> Result<Self> {
        Self::new(
            quote!(#name),
            String::new(),
            fields,
            &["serde", "skip", "default"],
            checks,
        )
    }

    pub fn of_variant(
        name: &Ident,
        Variant {
            attrs, ident, fields, ..
        }: &'a Variant,
        checks: &'a Checks,
    ) -> Result<Self> {
        let is_other = Cross::parse(attrs, &["other"])?.is_other;
        if is_other && !fields.is_empty() {
            return refuse(fields, "the variant that stands for unknown ones can have no fields");
        }
        Ok(Self {
            is_other,
            ..Self::new(
                quote!(#name::#ident),
                ident.unraw().to_string(),
                fields,
                &["serde", "skip"],
                checks,
            )?
        })
    }

    fn new(
        path: TokenStream,
        label: String,
        declared: &'a Fields,
        options: &[&str],
        checks: &'a Checks,
    ) -> Result<Self> {
        let field = |(index, (field, member)): (usize, (&'a syn::Field, _))| {
            let Cross {
                is_serde,
                is_skipped,
                default,
                ..
            } = Cross::parse(&field.attrs, options)?;
            let binding = format_ident!("field{index}", span = Span::mixed_site());
            Ok(Field {
                member,
                binding,
                ty: &field.ty,
                is_serde,
                is_skipped,
                default,
            })
        };
        let fields = declared
            .iter()
            .zip(declared.members())
            .enumerate()
            .map(field)
            .collect::<Result<_>>()?;
        Ok(Self {
            path,
            label,
            declared,
            fields,
            is_other: false,
            checks,
        })
    }

    /// It serves as a pattern and as an expression.
    pub fn whole(&self) -> TokenStream {
        let path = &self.path;
        let fields = self
            .fields
            .iter()
            .map(|Field { member, binding, .. }| quote!(#member: #binding));
        quote!(#path { #(#fields),* })
    }

    /// What its fields cross as, in a type that does not borrow.
    pub fn value_types(&self) -> Result<Vec<TokenStream>> {
        self.fields.iter().map(|field| self.value_type(field)).collect()
    }

    fn value_type(&self, field: &Field<'_>) -> Result<TokenStream> {
        const BORROWS: &str = "a value cannot hold a reference, even a `'static` one, whose image may go: \
                               use `String`, `Vec` or `Cow<'static, _>`";
        let ty = field.ty;
        if field.is_skipped {
            return Ok(quote!(__spi::Skipped<#ty>));
        }
        let with = self.checks.with.as_ref().filter(|_| !field.is_serde);
        // Another crate's `&'static str` is copied and kept.
        let is_name =
            |ty: &Type| with.is_some() && matches!(ty, Type::Reference(name) if is_static(name.lifetime.as_ref()));
        let mut rest = ty.clone();
        Substitute(|ty: &Type| is_name(ty).then(|| syn::parse_quote!(()))).visit_type_mut(&mut rest);
        owned(&rest, BORROWS)?;
        if field.is_serde {
            let ty = self.checks.serde(ty);
            return Ok(quote!(__spi::Serde<#ty>));
        }
        let ty = self.checks.value(ty);
        Ok(with.map_or(quote!(#ty), |with| quote!(__spi::With<#with, #ty>)))
    }

    /// A pattern and an expression for each of those.
    pub fn value_pieces(&self) -> Vec<TokenStream> {
        let piece = |field: &Field<'_>| {
            let binding = &field.binding;
            match &self.checks.with {
                _ if field.is_skipped => quote!(__spi::Skipped(#binding)),
                _ if field.is_serde => quote!(__spi::Serde(#binding)),
                Some(_) => quote!(__spi::With(#binding, ::core::marker::PhantomData)),
                None => quote!(#binding),
            }
        };
        self.fields.iter().map(piece).collect()
    }

    /// A format string with a hole for the type of each field.
    pub fn text(&self) -> String {
        self.around(&self.fields.iter().map(Field::text).collect::<Vec<_>>())
    }

    pub fn around(&self, fields: &[String]) -> String {
        let label = &self.label;
        let fields = fields.join(", ");
        match self.declared {
            Fields::Unnamed(_) => format!("{label}({fields})"),
            Fields::Unit if fields.is_empty() => label.clone(),
            _ => format!("{label} {{{{ {fields} }}}}").trim_start().to_owned(),
        }
    }
}

impl Field<'_> {
    pub fn text(&self) -> String {
        match &self.member {
            Member::Named(name) => format!("{}: {{}}", name.unraw()),
            Member::Unnamed(_) => "{}".to_owned(),
        }
    }
}

pub fn text(shapes: &[Shape<'_>]) -> String {
    shapes.iter().map(Shape::text).collect::<Vec<_>>().join(" | ")
}

/// An expression that fills the holes of `text` with the names of these `Param`s, from a `catalog` in scope.
pub fn describe(text: &str, params: &[TokenStream]) -> TokenStream {
    quote!(::std::format!(#text #(, <#params as __spi::Param>::name(catalog))*))
}

pub fn pairs<T: ToTokens>(leaves: &[T]) -> TokenStream {
    tree(leaves, |a, b| quote!((#a, #b)))
}

pub fn tree<T: ToTokens>(leaves: &[T], join: fn(TokenStream, TokenStream) -> TokenStream) -> TokenStream {
    match leaves {
        [] => quote!(()),
        [leaf] => leaf.to_token_stream(),
        _ => {
            let (left, right) = leaves.split_at(leaves.len() / 2);
            join(tree(left, join), tree(right, join))
        }
    }
}

/// The way to leaf `index` of a [`tree`] of `count`: `true` for each step to the right.
pub fn turns(index: usize, count: usize) -> Vec<bool> {
    let half = count / 2;
    match count {
        1 => Vec::new(),
        _ if index < half => [vec![false], turns(index, half)].concat(),
        _ => [vec![true], turns(index - half, count - half)].concat(),
    }
}

/// Each leaf in its place in a [`tree`] of `Result`s.
pub fn choices(leaves: Vec<TokenStream>) -> Vec<TokenStream> {
    let count = leaves.len();
    let wrap = |inner, is_right| {
        if is_right {
            quote!(::core::result::Result::Err(#inner))
        } else {
            quote!(::core::result::Result::Ok(#inner))
        }
    };
    leaves
        .into_iter()
        .enumerate()
        .map(|(index, leaf)| turns(index, count).into_iter().rfold(leaf, wrap))
        .collect()
}
