//! Puts the keys of `connector!` in the one order that a declarative macro can match.

use proc_macro2::{TokenStream, TokenTree};
use quote::quote;
use syn::parse::ParseStream;
use syn::{Error, Expr, Ident, Result, Token};

use crate::options::refuse;

const KEYS: [&str; 9] = [
    "name",
    "parents",
    "vouch",
    "runtime",
    "init",
    "allocator",
    "logs",
    "isolation",
    "requires",
];

/// `input` is that macro's path, a semicolon, and the keys.
pub fn sort(input: ParseStream<'_>) -> Result<TokenStream> {
    let mut then = TokenStream::new();
    while input.parse::<Option<Token![;]>>()?.is_none() {
        then.extend([input.parse::<TokenTree>()?]);
    }
    let mut entries = [const { None }; KEYS.len()];
    let expected = |span| {
        Error::new(
            span,
            format!("expected `key = value`, and the keys are `{}`", KEYS.join("`, `")),
        )
    };
    while !input.is_empty() {
        let key: Ident = input.parse().map_err(|error| expected(error.span()))?;
        let entry = &mut entries[KEYS
            .iter()
            .position(|known| key == known)
            .ok_or_else(|| expected(key.span()))?];
        let (_, value): (Token![=], Expr) = (input.parse()?, input.parse()?);
        if entry.replace(quote!(#key = #value)).is_some() {
            return refuse(&key, &format!("`{key}` is given twice"));
        }
        if !input.is_empty() {
            input.parse::<Token![,]>()?;
        }
    }
    if entries[0].is_none() {
        return Err(input.error("a connector needs a `name = \"...\"`"));
    }
    let entries = entries.into_iter().flatten();
    Ok(quote!(#then!(#(#entries),*);))
}
