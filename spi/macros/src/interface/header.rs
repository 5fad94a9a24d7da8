//! Reads what an interface has besides methods: its options, type parameters, associated types and supertraits.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::visit_mut::VisitMut;
use syn::{
    FnArg, GenericArgument, GenericParam, Ident, ItemTrait, LitStr, Path, PredicateType, Result, ReturnType, Signature,
    TraitBound, TraitItem, TraitItemFn, TraitItemType, Type, WherePredicate, parse_quote,
};

use crate::checks::Checks;
use crate::options::{Cross, Root, refuse};
use crate::types::{Bounds, Substitute, arguments, bare, find, has, is_named, parts, starts_with, traits};

/// A proxy has these without any call.
const MARKERS: [&str; 7] = ["Any", "Debug", "RefUnwindSafe", "Send", "Sync", "Unpin", "UnwindSafe"];

/// These are about a value itself, so a trait object cannot have them, and an associated type that does is a value.
const OF_VALUES: [&str; 25] = [
    "AsRef",
    "Borrow",
    "Clone",
    "Copy",
    "Default",
    "Deref",
    "Deserialize",
    "DeserializeOwned",
    "Eq",
    "Error",
    "From",
    "FromStr",
    "Hash",
    "Into",
    "IntoIterator",
    "Ord",
    "PartialEq",
    "PartialOrd",
    "Serialize",
    "Sized",
    "StdError",
    "ToString",
    "TryFrom",
    "TryInto",
    "Value",
];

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

pub struct Header<'a> {
    pub item: &'a ItemTrait,
    pub options: &'a Options,
    /// The trait that names the interface. For another crate's, that is one of our own with no methods.
    pub own: Ident,
    /// The type parameters, and then one for each associated type that is a value.
    pub parameters: Vec<Parameter>,
    pub objects: Vec<AssociatedObject>,
    pub supertraits: Vec<Supertrait>,
    pub checks: Checks,
    /// What each `Self::Name` stands for, but for the objects.
    known: Vec<(Ident, Type)>,
}

pub struct Parameter {
    pub name: Ident,
    pub associated: Option<Ident>,
    bounds: Bounds,
}

/// An associated type that stays with its maker.
pub struct AssociatedObject {
    pub name: Ident,
    pub bounds: Bounds,
    /// The `dyn` type of that interface, as it is written and by way of its check.
    pub interface: Type,
    pub checked: Type,
    /// The box that it crosses in, if it is a future or a stream instead.
    pub pinned: Option<Type>,
}

pub struct Supertrait {
    pub bound: TraitBound,
    /// The `dyn` type that it crosses as.
    pub interface: Type,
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

fn remote_name(name: &Ident) -> Ident {
    format_ident!("Remote{}", name.unraw(), span = name.span())
}

pub fn associated_types(item: &ItemTrait) -> impl Iterator<Item = &TraitItemType> {
    item.items.iter().filter_map(|item| match item {
        TraitItem::Type(associated) => Some(associated),
        _ => None,
    })
}

/// The interface that an associated type is bound by, unless it is a value.
pub fn interface_of(associated: &TraitItemType) -> Result<Option<&TraitBound>> {
    if !associated.generics.params.is_empty() {
        let message = "an associated type with parameters cannot cross: return a `Box<dyn Trait + '_>` instead";
        return refuse(&associated.generics, message);
    }
    if Cross::parse(&associated.attrs, &["value"])?.is_value {
        return Ok(None);
    }
    let is_known = |bound: &&TraitBound| {
        [&MARKERS[..], &OF_VALUES, &["Display"]]
            .iter()
            .any(|names| is_named(&bound.path, names))
    };
    let mut others = traits(&associated.bounds).filter(|bound| !is_known(bound));
    let first = others.next();
    match others.next() {
        Some(second) => refuse(
            second,
            "an associated type can be bound by one interface: declare one that extends both, or for a value write `#[cross(value)]`",
        ),
        None => Ok(first),
    }
}

/// The `Name` of `Self::Name` or `<Self as Trait>::Name`.
pub fn associated_name(ty: &Type) -> Option<&Ident> {
    let Type::Path(path) = ty else { return None };
    let segments = &path.path.segments;
    let is_own = match &path.qself {
        Some(qualified) => matches!(&*qualified.ty, Type::Path(own) if own.path.is_ident("Self")),
        None => segments.len() == 2 && segments[0].ident == "Self",
    };
    segments.last().map(|last| &last.ident).filter(|_| is_own)
}

impl<'a> Header<'a> {
    pub fn parse(item: &'a ItemTrait, options: &'a Options) -> Result<Self> {
        let parameters = parameters(item)?;
        let names = parameters.iter().map(|parameter| parameter.name.clone()).collect();
        let mut header = Self {
            item,
            options,
            own: if options.is_remote() {
                remote_name(&item.ident)
            } else {
                item.ident.clone()
            },
            known: known(item, &parameters),
            parameters,
            objects: Vec::new(),
            supertraits: Vec::new(),
            checks: Checks::new(options.with.clone(), names, None),
        };
        for bound in traits(&item.supertraits).filter(|bound| !is_named(&bound.path, &MARKERS)) {
            if is_named(&bound.path, &OF_VALUES) {
                let message = "neither a `dyn Trait` nor a handle can have this supertrait: remove it, and if it has a method, \
                               declare that in this trait";
                return refuse(bound, message);
            }
            let interface = header.interface_for(bound);
            let interface = header.checks.checked("is_interface", &interface, &quote!());
            let bound = header.resolved(bound, VisitMut::visit_trait_bound_mut);
            header.supertraits.push(Supertrait { bound, interface });
        }
        for associated in associated_types(item) {
            if let Some(bound) = interface_of(associated)? {
                let bounds = associated
                    .bounds
                    .iter()
                    .map(|bound| header.resolved(bound, VisitMut::visit_type_param_bound_mut));
                let interface = header.interface_for(bound);
                let is_polled = is_named(&bound.path, &["Future", "Stream"]);
                header.objects.push(AssociatedObject {
                    name: associated.ident.clone(),
                    bounds: bounds.collect(),
                    checked: if is_polled {
                        interface.clone()
                    } else {
                        header.checks.checked("is_interface", &interface, &quote!())
                    },
                    pinned: is_polled
                        .then(|| parse_quote!(::core::pin::Pin<::std::boxed::Box<#interface + ::core::marker::Send>>)),
                    interface,
                });
            }
        }
        Ok(header)
    }

    fn interface_for(&self, bound: &TraitBound) -> Type {
        if is_named(&bound.path, &["Display"]) {
            return parse_quote!(dyn __spi::Shown);
        }
        let bound = self.resolved(&self.options.own_bound(bound), VisitMut::visit_trait_bound_mut);
        syn::parse_quote_spanned!(syn::spanned::Spanned::span(&bound)=> dyn #bound)
    }

    /// `node` without a `Self::Name` that is a value.
    fn resolved<T: Clone>(&self, node: &T, visit: fn(&mut Resolver<'a>, &mut T)) -> T {
        let known = self.known.clone();
        let resolve = move |ty: &Type| {
            let name = associated_name(ty)?;
            known.iter().find(|(known, _)| known == name).map(|(_, ty)| ty.clone())
        };
        let mut node = node.clone();
        visit(&mut Substitute(Box::new(resolve)), &mut node);
        node
    }

    pub fn resolve(&self, ty: &Type) -> Type {
        self.resolved(ty, VisitMut::visit_type_mut)
    }

    /// The associated object that `ty` names.
    pub fn object(&self, ty: &Type) -> Option<&AssociatedObject> {
        let name = associated_name(ty)?;
        self.objects.iter().find(|object| object.name == *name)
    }

    /// Refuses one that is within a type that the macro cannot take apart.
    pub fn refuse_hidden_object(&self, ty: &Type) -> Result<()> {
        let is_opened = !parts(ty).is_empty() || matches!(bare(ty), Type::Reference(_) | Type::ImplTrait(_));
        match find(ty, |ty| self.object(ty).map(|_| ())) {
            Some((object, ())) if !is_opened => refuse(
                object,
                "this associated type can be within only a `Result`, an `Option`, a `Vec` or a tuple: use one of those, or an `Arc<dyn Trait>`",
            ),
            _ => Ok(()),
        }
    }

    /// What a caller has for one.
    pub fn handle_to(&self, object: &AssociatedObject) -> Type {
        let private = self.options.root.private();
        let interface = &object.interface;
        parse_quote!(#private::Handle<#private::Unique<#interface>>)
    }

    /// The parameters with their bounds, each followed by a comma.
    pub fn generics(&self) -> TokenStream {
        let private = self.options.root.private();
        // What borrows crosses by way of its description, and so do its items.
        let crossing = match &self.options.with {
            Some(with) => quote!(#private::Described<#with>),
            None if self.options.is_standard => quote!(#private::Value),
            None => quote!(#private::Value + #private::Described<()>),
        };
        let declare = |Parameter { name, bounds, .. }: &Parameter| {
            let bounds = bounds
                .iter()
                .map(|bound| self.resolved(bound, VisitMut::visit_type_param_bound_mut));
            quote!(#name: #crossing #(+ #bounds)*,)
        };
        self.parameters.iter().map(declare).collect()
    }

    /// The parameters' names, each followed by a comma.
    pub fn arguments(&self) -> TokenStream {
        let names = self.parameters.iter().map(|parameter| &parameter.name);
        quote!(#(#names,)*)
    }

    /// The trait whose methods are called, as an `impl` names it.
    pub fn real(&self) -> TokenStream {
        let ident = &self.item.ident;
        let names = self.item.generics.type_params().map(|parameter| &parameter.ident);
        quote!(#ident<#(#names),*>)
    }

    pub fn real_bound(&self) -> TokenStream {
        self.bound(&self.item.ident)
    }

    pub fn own_bound(&self) -> TokenStream {
        self.bound(&self.own)
    }

    /// `dyn Trait`.
    pub fn interface(&self) -> TokenStream {
        let bound = self.own_bound();
        quote!((dyn #bound + 'static))
    }

    fn bound(&self, ident: &Ident) -> TokenStream {
        let argument = |Parameter { name, associated, .. }: &Parameter| match associated {
            Some(associated) => quote!(#associated = #name),
            None => quote!(#name),
        };
        let arguments = self.parameters.iter().map(argument);
        quote!(#ident<#(#arguments),*>)
    }
}

type Resolver<'a> = Substitute<Box<dyn Fn(&Type) -> Option<Type> + 'a>>;

fn parameters(item: &ItemTrait) -> Result<Vec<Parameter>> {
    let mut parameters = Vec::new();
    for parameter in &item.generics.params {
        let GenericParam::Type(parameter) = parameter else {
            return refuse(
                parameter,
                "an interface can be generic only over types, which have to be values",
            );
        };
        parameters.push(Parameter {
            name: parameter.ident.clone(),
            associated: None,
            bounds: parameter.bounds.clone(),
        });
    }
    for associated in associated_types(item) {
        if interface_of(associated)?.is_none() {
            parameters.push(Parameter {
                name: format_ident!("__{}", associated.ident.unraw()),
                associated: Some(associated.ident.clone()),
                bounds: associated.bounds.clone(),
            });
        }
    }
    for parameter in &mut parameters {
        // The other side gets a copy of what is behind a reference.
        let is_it = |ty: &Type| match &parameter.associated {
            Some(associated) => associated_name(ty) == Some(associated),
            None => starts_with(ty, &parameter.name.to_string()),
        };
        let is_referred = |ty: &Type| matches!(ty, Type::Reference(reference) if has(&reference.elem, is_it));
        if signature_types(item).any(|ty| has(ty, is_referred)) {
            parameter.bounds.push(parse_quote!(::core::clone::Clone));
        }
    }
    Ok(parameters)
}

fn signature_types(item: &ItemTrait) -> impl Iterator<Item = &Type> {
    methods(item).flat_map(|method| types_of(&method.sig))
}

pub fn methods(item: &ItemTrait) -> impl Iterator<Item = &TraitItemFn> {
    item.items.iter().filter_map(|item| match item {
        TraitItem::Fn(method) => Some(method),
        _ => None,
    })
}

/// Those of its arguments, and its result.
pub fn types_of(signature: &Signature) -> impl Iterator<Item = &Type> {
    let inputs = signature.inputs.iter().filter_map(|input| match input {
        FnArg::Typed(typed) => Some(&*typed.ty),
        FnArg::Receiver(_) => None,
    });
    let output = match &signature.output {
        ReturnType::Type(_, ty) => Some(&**ty),
        ReturnType::Default => None,
    };
    inputs.chain(output)
}

/// `item` with each bound of its `where` clause beside what it is about.
pub fn without_where(mut item: ItemTrait) -> Result<ItemTrait> {
    for predicate in item
        .generics
        .where_clause
        .take()
        .into_iter()
        .flat_map(|clause| clause.predicates)
    {
        let Some((place, bounds)) = place_of(&mut item, &predicate) else {
            return refuse(
                predicate,
                "an interface can have bounds only on `Self`, its type parameters and its associated types",
            );
        };
        place.extend(bounds.iter().cloned());
    }
    Ok(item)
}

fn place_of<'a, 'b>(item: &'a mut ItemTrait, predicate: &'b WherePredicate) -> Option<(&'a mut Bounds, &'b Bounds)> {
    let WherePredicate::Type(PredicateType {
        bounded_ty: Type::Path(path),
        bounds,
        ..
    }) = predicate
    else {
        return None;
    };
    if path.path.is_ident("Self") {
        return Some((&mut item.supertraits, bounds));
    }
    if let Some(parameter) = item
        .generics
        .type_params_mut()
        .find(|parameter| path.path.is_ident(&parameter.ident))
    {
        return Some((&mut parameter.bounds, bounds));
    }
    let name = associated_name(&Type::Path(path.clone()))?.clone();
    item.items.iter_mut().find_map(|member| match member {
        TraitItem::Type(associated) if associated.ident == name => Some((&mut associated.bounds, bounds)),
        _ => None,
    })
}

/// The trait's own associated values, and those of its supertraits that it fixes.
fn known(item: &ItemTrait, parameters: &[Parameter]) -> Vec<(Ident, Type)> {
    let mut known = Vec::new();
    for Parameter { name, associated, .. } in parameters {
        known.extend(associated.clone().map(|associated| (associated, parse_quote!(#name))));
    }
    for argument in traits(&item.supertraits).flat_map(|bound| arguments(&bound.path)) {
        if let GenericArgument::AssocType(binding) = argument {
            known.push((binding.ident.clone(), binding.ty.clone()));
        }
    }
    known
}
