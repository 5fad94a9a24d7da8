//! Reads one method of an interface, and refuses what could not cross safely.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit::Visit;
use syn::{Attribute, Error, FnArg, GenericArgument, Ident, Pat, PathArguments, Result, ReturnType, TraitItem, Type};

pub struct Method {
    pub name: Ident,
    pub docs: Vec<Attribute>,
    pub is_exclusive: bool,
    pub arguments: Vec<(Ident, Type)>,
    /// The arguments' `Param` types, as `(first, rest)`.
    pub params: TokenStream,
    pub output: TokenStream,
}

pub fn refuse<T>(at: impl ToTokens, message: &str) -> Result<T> {
    Err(Error::new_spanned(at, message))
}

impl Method {
    pub fn parse(item: &TraitItem) -> Result<Self> {
        let TraitItem::Fn(method) = item else {
            return refuse(item, "an interface can have only methods");
        };
        let signature = &method.sig;
        if let Some(keyword) = signature.asyncness {
            return refuse(
                keyword,
                "an interface method cannot be `async`: block in it, and call it with `spawn_blocking`",
            );
        }
        if let Some(keyword) = signature.unsafety {
            return refuse(keyword, "an interface method cannot be `unsafe`");
        }
        if !signature.generics.params.is_empty() {
            return refuse(
                &signature.generics,
                "an interface method cannot be generic, since its caller is compiled separately",
            );
        }
        if let Some(cfg) = method.attrs.iter().find(|attribute| attribute.path().is_ident("cfg")) {
            return refuse(cfg, "an interface method cannot be conditional, since methods are matched by position");
        }
        let receiver = match signature.receiver() {
            Some(receiver) if matches!(receiver.reference, Some((_, None))) => receiver,
            _ => return refuse(&signature.ident, "an interface method must take `&self` or `&mut self`"),
        };

        let typed = signature.inputs.iter().filter_map(|input| match input {
            FnArg::Typed(typed) => Some(typed),
            FnArg::Receiver(_) => None,
        });
        let arguments: Vec<_> = typed
            .enumerate()
            .map(|(index, typed)| match &*typed.pat {
                Pat::Ident(pattern) => (pattern.ident.clone(), (*typed.ty).clone()),
                _ => (format_ident!("argument{index}", span = Span::mixed_site()), (*typed.ty).clone()),
            })
            .collect();
        let params =
            arguments.iter().try_rfold(quote!(()), |rest, (_, ty)| param(ty).map(|first| quote!((#first, #rest))))?;

        let output = match &signature.output {
            ReturnType::Default => quote!(()),
            ReturnType::Type(_, ty) => {
                owned(
                    ty,
                    "a returned reference would outlive the connector's code: return an owned value, such as `String` or `Vec`",
                )?;
                ty.to_token_stream()
            }
        };
        let docs = method.attrs.iter().filter(|attribute| attribute.path().is_ident("doc")).cloned().collect();
        Ok(Self {
            name: signature.ident.clone(),
            docs,
            is_exclusive: receiver.mutability.is_some(),
            arguments,
            params,
            output,
        })
    }

    /// The arguments' names, nested as `params` is.
    pub fn names(&self) -> TokenStream {
        self.arguments.iter().rfold(quote!(()), |rest, (name, _)| quote!((#name, #rest)))
    }
}

fn param(ty: &Type) -> Result<TokenStream> {
    const NESTED: &str = "a reference cannot cross inside another type: use an owned value, such as `String`";
    if let Type::Reference(reference) = ty {
        if let Some(lifetime) = reference.lifetime.as_ref().filter(|lifetime| lifetime.ident != "_") {
            return refuse(
                lifetime,
                "an argument is lent for one call only: remove this lifetime, or take an owned value",
            );
        }
        let target = &reference.elem;
        owned(target, NESTED)?;
        return Ok(match reference.mutability {
            Some(_) => quote_spanned!(ty.span()=> ::unmoor_spi::__private::Mutable<#target>),
            None => quote_spanned!(ty.span()=> ::unmoor_spi::__private::Shared<#target>),
        });
    }
    if let Some(reference) = optional_reference(ty) {
        let inner = param(reference)?;
        return Ok(quote!(::unmoor_spi::__private::Optional<#inner>));
    }
    owned(ty, NESTED)?;
    Ok(quote_spanned!(ty.span()=> ::unmoor_spi::__private::Owned<#ty>))
}

fn optional_reference(ty: &Type) -> Option<&Type> {
    let Type::Path(path) = ty else { return None };
    let segment = path.path.segments.last().filter(|segment| segment.ident == "Option")?;
    let PathArguments::AngleBracketed(generics) = &segment.arguments else { return None };
    match generics.args.first()? {
        GenericArgument::Type(inner @ Type::Reference(_)) => Some(inner),
        _ => None,
    }
}

/// Gives the common mistakes a better message than the missing `Value` bound would, which still
/// stops whatever an alias hides from this.
pub fn owned(ty: &Type, about_references: &str) -> Result<()> {
    struct Search<'a>(&'a str, Result<()>);

    impl Visit<'_> for Search<'_> {
        fn visit_type(&mut self, ty: &Type) {
            let message = match ty {
                Type::Reference(_) => self.0,
                Type::Ptr(_) => "a raw pointer could point into an image that is gone: pass the data itself",
                Type::BareFn(_) | Type::ImplTrait(_) => {
                    "code cannot cross by itself: declare an interface, and pass a `Handle<dyn Trait>`"
                }
                _ => return syn::visit::visit_type(self, ty),
            };
            self.1 = refuse(ty, message);
        }
    }

    let mut search = Search(about_references, Ok(()));
    search.visit_type(ty);
    search.1
}
