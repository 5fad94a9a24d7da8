//! Reads what an interface has besides methods: its type parameters, associated types and supertraits.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::visit_mut::VisitMut;
use syn::{GenericArgument, GenericParam, Ident, ItemTrait, Result, TraitBound, TraitItemType, Type, parse_quote};

use super::items::{MARKERS, OF_VALUES, associated_name, associated_types, interface_of, methods, types_of};
use super::options::{Options, remote_name};
use crate::checks::Checks;
use crate::options::refuse;
use crate::types::{Bounds, Substitute, arguments, bare, find, has, is_named, parts, starts_with, traits};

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
            let supertrait = header.supertrait(bound)?;
            header.supertraits.push(supertrait);
        }
        for associated in associated_types(item) {
            if let Some(bound) = interface_of(associated)? {
                let object = header.associated_object(associated, bound);
                header.objects.push(object);
            }
        }
        Ok(header)
    }

    fn supertrait(&self, bound: &TraitBound) -> Result<Supertrait> {
        if is_named(&bound.path, &OF_VALUES) {
            let message = "neither a `dyn Trait` nor a handle can have this supertrait: remove it, and if it has a method, \
                           declare that in this trait";
            return refuse(bound, message);
        }
        Ok(Supertrait {
            interface: self
                .checks
                .checked("is_interface", &self.interface_for(bound), &quote!()),
            bound: self.resolved(bound, VisitMut::visit_trait_bound_mut),
        })
    }

    fn associated_object(&self, associated: &TraitItemType, bound: &TraitBound) -> AssociatedObject {
        let resolve = |bound| self.resolved(bound, VisitMut::visit_type_param_bound_mut);
        let interface = self.interface_for(bound);
        let mut object = AssociatedObject {
            name: associated.ident.clone(),
            bounds: associated.bounds.iter().map(resolve).collect(),
            interface: interface.clone(),
            checked: interface.clone(),
            pinned: None,
        };
        if is_named(&bound.path, &["Future", "Stream"]) {
            object.pinned = Some(parse_quote!(::core::pin::Pin<::std::boxed::Box<#interface + ::core::marker::Send>>));
        } else {
            object.checked = self.checks.checked("is_interface", &interface, &quote!());
        }
        object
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

    /// The interfaces of its supertraits.
    pub fn extended(&self) -> Vec<&Type> {
        self.supertraits
            .iter()
            .map(|supertrait| &supertrait.interface)
            .collect()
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
        let is_copied = |ty: &Type| has(ty, is_it) && !has(ty, |ty| matches!(ty, Type::TraitObject(_)));
        let is_referred = |ty: &Type| matches!(ty, Type::Reference(reference) if is_copied(&reference.elem));
        if signature_types(item).any(|ty| has(ty, is_referred)) {
            parameter.bounds.push(parse_quote!(::core::clone::Clone));
        }
    }
    Ok(parameters)
}

fn signature_types(item: &ItemTrait) -> impl Iterator<Item = &Type> {
    methods(item).flat_map(|method| types_of(&method.sig))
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
