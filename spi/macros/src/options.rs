//! The attribute `cross`, and what every expansion is wrapped in.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Attribute, Error, Expr, Path, Result, Token, parse_quote};

pub fn refuse<T>(at: impl ToTokens, message: &str) -> Result<T> {
    Err(Error::new_spanned(at, message))
}

#[derive(Default)]
pub struct Cross {
    pub root: Root,
    pub with: Option<Path>,
    pub is_serde: bool,
    pub is_skipped: bool,
    pub is_value: bool,
    pub grows: bool,
    pub is_other: bool,
    pub default: Option<Expr>,
    pub into: Option<Expr>,
    pub from: Option<Expr>,
    pub otherwise: Option<Expr>,
    pub call_error: Option<Expr>,
}

/// The path of `unmoor_spi`. By default that is relative, so that a glob import from an SDK can provide it.
#[derive(Clone, Default)]
pub struct Root(pub Option<Path>);

pub fn is_cross(attribute: &Attribute) -> bool {
    attribute.path().is_ident("cross")
}

impl Cross {
    /// `allowed` has the options that mean something in this place.
    pub fn parse(attributes: &[Attribute], allowed: &[&str]) -> Result<Self> {
        let mut cross = Self::default();
        for attribute in attributes.iter().filter(|attribute| is_cross(attribute)) {
            attribute.parse_nested_meta(|meta| {
                match allowed.iter().copied().find(|name| meta.path.is_ident(name)) {
                    Some("crate") => cross.root = Root(Some(meta.value()?.parse()?)),
                    Some("with") => cross.with = Some(meta.value()?.parse()?),
                    Some("serde") => cross.is_serde = true,
                    Some("skip") => cross.is_skipped = true,
                    Some("value") => cross.is_value = true,
                    Some("grows") => cross.grows = true,
                    Some("other") => cross.is_other = true,
                    Some("default") if meta.input.peek(Token![=]) => cross.default = Some(meta.value()?.parse()?),
                    Some("default") => cross.default = Some(parse_quote!(::core::default::Default::default())),
                    Some("into") => cross.into = Some(meta.value()?.parse()?),
                    Some("from") => cross.from = Some(meta.value()?.parse()?),
                    Some("otherwise") => cross.otherwise = Some(meta.value()?.parse()?),
                    Some("call_error") => cross.call_error = Some(meta.value()?.parse()?),
                    _ => return Err(meta.error(format!("here `cross` takes only `{}`", allowed.join("`, `")))),
                }
                Ok(())
            })?;
        }
        Ok(cross)
    }
}

impl Root {
    pub fn private(&self) -> TokenStream {
        self.0
            .as_ref()
            .map_or(quote!(unmoor_spi::__private), |root| quote!(#root::__private))
    }

    /// Lets `items` call the SPI's private module `__spi`.
    pub fn scope(&self, items: TokenStream, uses_serde: bool) -> TokenStream {
        let private = self.private();
        let items = quote! {
            #[allow(clippy::all, clippy::pedantic, deprecated, mismatched_lifetime_syntaxes, missing_docs, non_local_definitions, unnameable_types, unreachable_patterns, unreachable_pub, unused)]
            const _: () = {
                use #private as __spi;
                use __spi::{Lacking as _, SettleAnyValue as _};
                #items
            };
        };
        if uses_serde {
            quote!(#private::with_serde! { #items })
        } else {
            items
        }
    }
}
