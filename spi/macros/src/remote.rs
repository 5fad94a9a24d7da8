//! Expands `remote!`, whose items repeat those of another crate.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{DeriveInput, Fields, File, Item, ItemStruct, ItemTrait, Meta, Path, Result, TraitItem};

use crate::interface::{self, Options};
use crate::options::{Cross, Root, is_cross, refuse};
use crate::types::{is_named, traits};
use crate::value;

pub fn expand(file: File) -> Result<TokenStream> {
    let (mut set, items) = match &file.items[..] {
        [
            Item::Struct(
                set @ ItemStruct {
                    fields: Fields::Unit, ..
                },
            ),
            items @ ..,
        ] => (set.clone(), items),
        _ => {
            return refuse(
                file.items.first(),
                "start with a name for these descriptions, such as `pub struct Stores;`",
            );
        }
    };
    let root = Cross::parse(&set.attrs, &["crate"])?.root;
    set.attrs.retain(|attribute| !is_cross(attribute));
    let with: Path = set.ident.clone().into();
    let all_traits: Vec<_> = items.iter().filter_map(as_trait).collect();

    let mut named = quote!(#[allow(dead_code)] #set);
    let mut unnamed = interface::proxy_declaration(true, true);
    unnamed.extend(quote!(impl __spi::Descriptions for #with {}));
    let mut uses_serde = false;
    for item in items {
        let (implementations, has_serde) = match item {
            Item::Struct(item) => value::remote(DeriveInput::from(item.clone()), &with)?,
            Item::Enum(item) => value::remote(DeriveInput::from(item.clone()), &with)?,
            Item::Type(item) => (value::converted(item, &with)?, false),
            Item::Trait(item) => {
                let options = options(item, &all_traits, &with, &root)?;
                let expansion = interface::additions(item, &options, has_objects(item, &all_traits))?;
                named.extend(expansion.named);
                (expansion.unnamed, expansion.uses_serde)
            }
            _ => {
                return refuse(
                    item,
                    "`remote!` takes structs, enums, traits, and `type Theirs = Form;`",
                );
            }
        };
        unnamed.extend(quote!(const _: () = { #implementations };));
        uses_serde |= has_serde;
    }
    let unnamed = root.scope(unnamed, uses_serde);
    Ok(quote!(#named #unnamed))
}

fn as_trait(item: &Item) -> Option<&ItemTrait> {
    match item {
        Item::Trait(item) => Some(item),
        _ => None,
    }
}

fn options(item: &ItemTrait, all: &[&ItemTrait], with: &Path, root: &Root) -> Result<Options> {
    let mut options = Options {
        root: root.clone(),
        with: Some(with.clone()),
        remotes: all.iter().map(|item| item.ident.clone()).collect(),
        ..Options::default()
    };
    for attribute in &item.attrs {
        if let Meta::List(list) = &attribute.meta
            && is_named(&list.path, &["interface"])
        {
            options.parse(list.tokens.clone())?;
        }
    }
    Ok(options)
}

/// Whether the other crate's trait can be a `dyn` type with nothing more said. Nothing can be added to it to make it so.
fn has_objects(item: &ItemTrait, all: &[&ItemTrait]) -> bool {
    let is_in_dyn = |member: &TraitItem| match member {
        TraitItem::Fn(method) => !interface::lacks_in_dyn(item, method) || interface::is_for_sized(&method.sig),
        _ => false,
    };
    let is_supertrait =
        |other: &&&ItemTrait| traits(&item.supertraits).any(|bound| is_named(&bound.path, &[&other.ident.to_string()]));
    let mut supertraits = all
        .iter()
        .filter(|other| other.ident != item.ident)
        .filter(is_supertrait);
    item.items.iter().all(is_in_dyn) && supertraits.all(|supertrait| has_objects(supertrait, all))
}
