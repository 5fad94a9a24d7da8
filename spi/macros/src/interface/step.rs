//! Conversions of an argument or a result, which can be put inside each other.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::{Ident, Type};

use crate::types::bare;

/// An expression of [`it`], or nothing if the value stays as it is.
#[derive(Clone, Default)]
pub struct Step(Option<TokenStream>);

/// A name that a user's code cannot see or hide.
pub fn local(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}

pub fn it() -> Ident {
    local("it")
}

impl Step {
    pub fn new(expression: TokenStream) -> Self {
        Self(Some(expression))
    }

    /// One that calls `function`.
    pub fn calling(function: &TokenStream) -> Self {
        let it = it();
        Self::new(quote!(#function(#it)))
    }

    /// For a container, given one for each of its `parts`.
    pub fn inside(container: &Type, parts: Vec<Self>) -> Self {
        let it = it();
        if parts.iter().all(Self::is_nothing) {
            return Self::default();
        }
        if let Type::Tuple(_) = bare(container) {
            let names: Vec<_> = (0..parts.len())
                .map(|index| format_ident!("part{index}", span = Span::mixed_site()))
                .collect();
            let converted = parts.iter().zip(&names).map(|(step, name)| step.of(name));
            return Self::new(quote!({ let (#(#names,)*) = #it; (#(#converted,)*) }));
        }
        let mappers = [
            quote!(__spi::Contains::map_items),
            quote!(::core::result::Result::map_err),
        ];
        let mut whole = quote!(#it);
        for (step, map) in parts.iter().zip(mappers).filter(|(step, _)| !step.is_nothing()) {
            let closure = step.closure();
            whole = quote!(#map(#whole, #closure));
        }
        Self::new(whole)
    }

    pub fn is_nothing(&self) -> bool {
        self.0.is_none()
    }

    pub fn then(&self, next: &Self) -> Self {
        match &self.0 {
            Some(first) => Self::new(next.of(first)),
            None => next.clone(),
        }
    }

    /// Its result for `value`.
    pub fn of(&self, value: impl ToTokens) -> TokenStream {
        let it = it();
        match &self.0 {
            Some(expression) => quote!((match #value { #it => #expression })),
            None => quote!(#value),
        }
    }

    /// Statements that give `name` to its result. The old value stays, so the new one may borrow from it.
    pub fn rebinding(&self, name: &Ident) -> Option<TokenStream> {
        let it = it();
        self.0
            .as_ref()
            .map(|expression| quote!(let #it = #name; let #name = #expression;))
    }

    pub fn closure(&self) -> TokenStream {
        let it = it();
        let expression = self.of(&it);
        quote!(|#it| #expression)
    }
}
