//! `#[derive(Format)]`.

use gpulog_protocol::types::MAX_FIELDS;
use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{Attribute, Data, DeriveInput, Error, Fields, Generics, Ident, Meta, Result, Token, Type, parse_quote};

use crate::precedence::Parenthesize;
use crate::site::hidden;

/// A struct, or one variant of an enum.
struct Case<'a> {
    /// `Self` or `Self::Variant`.
    path: TokenStream,
    name: &'a Ident,
    fields: &'a Fields,
    /// The word that opens a variant.
    index: Option<u32>,
}

pub fn expand(input: ParseStream) -> Result<TokenStream> {
    let mut item = input.parse()?;
    Parenthesize.visit_derive_input_mut(&mut item);
    let DeriveInput { attrs, ident, mut generics, data, .. } = item;
    let cases: Vec<Case> = match &data {
        Data::Struct(data) => vec![Case { path: quote!(Self), name: &ident, fields: &data.fields, index: None }],
        Data::Enum(data) => (data.variants.iter().zip(0..))
            .map(|(syn::Variant { ident, fields, .. }, index)| Case {
                path: quote!(Self::#ident),
                name: ident,
                fields,
                index: Some(index),
            })
            .collect(),
        Data::Union(data) => return Err(Error::new_spanned(data.union_token, "a union can't derive `Format`")),
    };
    if let Some(case) = cases.iter().find(|case| case.fields.len() > MAX_FIELDS as usize) {
        return Err(Error::new_spanned(case.name, format!("`Format` takes at most {MAX_FIELDS} fields")));
    }

    let private = quote!(::gpulog::__private);
    let is_packed = attrs.iter().any(is_packed);
    add_bounds(&mut generics, &cases, is_packed);
    let described = cases.iter().map(describe);
    let (of, fixed_words) = if let Data::Struct(data) = &data {
        let words = data.fields.iter().map(|field| member(&field.ty, quote!(__WORDS)));
        (quote!(Struct(#(#described)*)), quote!(#private::total_words(&[#(#words),*])))
    } else {
        let name = ident.unraw().to_string();
        (quote!(Enum(#name, &[#(#described),*])), quote!(#private::Option::None))
    };

    let out = hidden("out");
    let (mut count_arms, mut encode_arms) = (Vec::new(), Vec::new());
    for Case { path, fields, index, .. } in &cases {
        let members = fields.members();
        let names: Vec<_> = (0..fields.len()).map(|at| hidden(&at.to_string())).collect();
        // A packed field can't be borrowed, so it is copied.
        let (bind, borrow) = if is_packed { (quote!(), quote!(&)) } else { (quote!(ref), quote!()) };
        let pattern = quote!(#path { #(#members: #bind #names),* });
        let calls = |method: TokenStream| fields.iter().map(move |field| member(&field.ty, method.clone()));
        let (words, encode) = (calls(quote!(__words)), calls(quote!(__encode)));
        let (opening, index) = (u32::from(index.is_some()), index.iter());
        count_arms.push(quote!(#pattern => #opening #(.saturating_add(#words(#borrow #names)))*,));
        encode_arms
            .push(quote!(#pattern => { #(#private::Words::put(#out, #index);)* #(#encode(#borrow #names, #out);)* }));
    }

    let (parameters, arguments, bounds) = generics.split_for_impl();
    Ok(quote! {
        #[automatically_derived]
        impl #parameters #private::Format for #ident #arguments #bounds {
            const __TYPE: #private::Type<'static> = #private::Type::#of;
            const __WORDS: #private::Option<#private::u32> = #fixed_words;

            #[inline(always)]
            fn __words(&self) -> #private::u32 {
                match *self { #(#count_arms)* }
            }

            #[inline(always)]
            fn __encode<__GpulogWords: #private::Words>(&self, #out: &mut __GpulogWords) {
                match *self { #(#encode_arms)* }
            }
        }

        #[automatically_derived]
        impl #parameters #private::Derived for #ident #arguments #bounds {}
    })
}

/// An item of a field's `Format`. Every use has the type's span, so that a missing impl is reported once, there.
fn member(of: &Type, item: TokenStream) -> TokenStream {
    quote_spanned!(of.span()=> <#of as ::gpulog::__private::Format>::#item)
}

fn describe(case: &Case) -> TokenStream {
    let name = case.name.unraw().to_string();
    let fields = case.fields.iter().map(|field| {
        let name = field.ident.as_ref().map(|ident| ident.unraw().to_string()).unwrap_or_default();
        let of = member(&field.ty, quote!(__TYPE));
        quote!(::gpulog::__private::Field(#name, #of))
    });
    quote!(::gpulog::__private::Named(#name, &[#(#fields),*]))
}

fn is_packed(attribute: &Attribute) -> bool {
    attribute.path().is_ident("repr")
        && (attribute.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated))
            .is_ok_and(|hints| hints.iter().any(|hint| hint.path().is_ident("packed")))
}

/// Bounds the type parameters, and fields that are their associated types, as std's derives do.
fn add_bounds(generics: &mut Generics, cases: &[Case], is_packed: bool) {
    let parameters: Vec<Ident> = generics.type_params().map(|parameter| parameter.ident.clone()).collect();
    let associated = cases.iter().flat_map(|case| case.fields).map(|field| &field.ty).filter(
        |of| matches!(of, Type::Path(of) if of.qself.is_some() || parameters.contains(&of.path.segments[0].ident)),
    );
    let copy = is_packed.then(|| quote!(+ ::core::marker::Copy));
    for of in parameters.iter().map(|name| quote!(#name)).chain(associated.map(|of| quote!(#of))) {
        generics.make_where_clause().predicates.push(parse_quote!(#of: ::gpulog::__private::Format #copy));
    }
}
