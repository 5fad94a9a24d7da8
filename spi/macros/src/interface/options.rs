//! What `#[interface(..)]` or `remote!` says of one trait.

use proc_macro2::TokenStream;
use quote::format_ident;
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::{Ident, LitStr, Path, Result, TraitBound};

use crate::options::Root;

#[derive(Default)]
pub struct Options {
    pub name: Option<String>,
    pub root: Root,
    pub with: Option<Path>,
    pub is_for_handle: bool,
    pub is_without_proxy: bool,
    /// The trait is not declared here: it is the one of that name in scope. The orphan rule leaves that to the SPI.
    pub is_standard: bool,
    /// In a `remote!`, the names of all its traits.
    pub remotes: Vec<Ident>,
}

impl Options {
    pub fn parse(&mut self, arguments: TokenStream) -> Result<()> {
        let parser = syn::meta::parser(|meta| {
            match meta.path.get_ident().map(ToString::to_string).as_deref() {
                Some("name") => self.name = Some(meta.value()?.parse::<LitStr>()?.value()),
                Some("crate") => self.root = Root(Some(meta.value()?.parse()?)),
                Some("with") => self.with = Some(meta.value()?.parse()?),
                Some("impl_for_handle") => self.is_for_handle = true,
                Some("without_proxy") => self.is_without_proxy = true,
                Some("standard") => self.is_standard = true,
                _ => {
                    return Err(meta.error(
                        "the options are `name = \"...\"`, `impl_for_handle`, `without_proxy`, `with = Type` and `crate = path`",
                    ));
                }
            }
            Ok(())
        });
        parser.parse2(arguments)
    }

    pub fn is_remote(&self) -> bool {
        !self.remotes.is_empty()
    }

    /// `bound`, as that of the trait that names its interface.
    pub fn own_bound(&self, bound: &TraitBound) -> TraitBound {
        let mut bound = bound.clone();
        if let Some(mut last) = bound.path.segments.last().cloned()
            && self.remotes.contains(&last.ident)
        {
            last.ident = remote_name(&last.ident);
            bound.path = last.into();
        }
        bound
    }
}

pub fn remote_name(name: &Ident) -> Ident {
    format_ident!("Remote{}", name.unraw(), span = name.span())
}
