//! `#[derive(Format)]`.

use gpulog_protocol::types::MAX_FIELDS;
use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::parse_quote;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{Attribute, Data, DeriveInput, Error, Expr, Fields, Generics, Ident, Member, Meta, Result, Token, Type};

use crate::attributes::{self, Treatment};
use crate::precedence::Parenthesize;
use crate::site::hidden;

/// A struct, or one variant of an enum.
struct Case<'a> {
    /// `Self` or `Self::Variant`.
    path: TokenStream,
    name: &'a Ident,
    /// Without those that are skipped.
    fields: Vec<Field<'a>>,
    /// The word that opens a variant.
    index: Option<u32>,
}

struct Field<'a> {
    member: Member,
    of: &'a Type,
    /// The function whose result is sent in the field's place.
    conversion: Option<Box<Expr>>,
}

pub fn expand(input: ParseStream) -> Result<TokenStream> {
    let mut item = input.parse()?;
    Parenthesize.visit_derive_input_mut(&mut item);
    let DeriveInput { attrs, ident, mut generics, data, .. } = item;
    attributes::refuse(&attrs)?;
    let cases = cases(&ident, &data)?;

    let private = quote!(::gpulog::__private);
    let is_packed = attrs.iter().any(is_packed);
    add_bounds(&mut generics, &cases, is_packed);
    let described = cases.iter().map(describe);
    let (of, fixed_words) = if let Data::Struct(_) = &data {
        let words = cases[0].fields.iter().map(Field::fixed_words);
        (quote!(Struct(#(#described)*)), quote!(#private::total_words(&[#(#words),*])))
    } else {
        let name = ident.unraw().to_string();
        (quote!(Enum(#name, &[#(#described),*])), quote!(#private::Option::None))
    };

    let out = hidden("out");
    let (mut count_arms, mut encode_arms) = (Vec::new(), Vec::new());
    for Case { path, fields, index, .. } in &cases {
        let members = fields.iter().map(|field| &field.member);
        let names: Vec<_> = (0..fields.len()).map(|at| hidden(&at.to_string())).collect();
        // A packed field can't be borrowed, so it is copied.
        let (bind, borrow) = if is_packed { (quote!(), quote!(&)) } else { (quote!(ref), quote!()) };
        let pattern = quote!(#path { #(#members: #bind #names,)* .. });
        let calls = |method: TokenStream, rest: TokenStream| -> Vec<_> {
            fields.iter().zip(&names).map(|(field, name)| field.call(&method, quote!(#borrow #name), &rest)).collect()
        };
        let (words, encode) = (calls(quote!(__words), quote!()), calls(quote!(__encode), quote!(#out)));
        let (opening, index) = (u32::from(index.is_some()), index.iter());
        count_arms.push(quote!(#pattern => #opening #(.saturating_add(#words))*,));
        encode_arms.push(quote!(#pattern => { #(#private::Words::put(#out, #index);)* #(#encode;)* }));
    }

    let (parameters, arguments, bounds) = generics.split_for_impl();
    Ok(quote! {
        #[automatically_derived]
        impl #parameters #private::Format for #ident #arguments #bounds {
            const __TYPE: #private::Type<'static> = #private::Type::#of;
            const __WORDS: #private::Option<#private::u32> = #fixed_words;

            #[inline(always)]
            fn format_as(&self) -> impl #private::Format {
                self
            }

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
        impl #parameters #private::Known for #ident #arguments #bounds {
            type Like = #private::DebugOnly;
        }
    })
}

fn cases<'a>(name: &'a Ident, data: &'a Data) -> Result<Vec<Case<'a>>> {
    match data {
        Data::Struct(data) => Ok(vec![Case::new(quote!(Self), name, &data.fields, None)?]),
        Data::Enum(data) => (data.variants.iter().zip(0..))
            .map(|(syn::Variant { attrs, ident, fields, .. }, index)| {
                attributes::refuse(attrs)?;
                Case::new(quote!(Self::#ident), ident, fields, Some(index))
            })
            .collect(),
        Data::Union(data) => {
            let why = "a union can't derive `Format`: implement it by hand, and return the field that is in use";
            Err(Error::new_spanned(data.union_token, why))
        }
    }
}

impl<'a> Case<'a> {
    fn new(path: TokenStream, name: &'a Ident, all: &'a Fields, index: Option<u32>) -> Result<Self> {
        let mut fields = Vec::new();
        for (field, member) in all.iter().zip(all.members()) {
            let conversion = match attributes::of_field(&field.attrs)? {
                Treatment::Skipped => continue,
                Treatment::Sent => None,
                Treatment::Converted(function) => Some(function),
            };
            fields.push(Field { member, of: &field.ty, conversion });
        }
        if fields.len() > MAX_FIELDS as usize {
            return Err(Error::new_spanned(name, format!("`Format` takes at most {MAX_FIELDS} fields")));
        }
        Ok(Case { path, name, fields, index })
    }
}

impl Field<'_> {
    /// An item of the field's own `Format`. Every use has the type's span, so that a missing impl is reported once.
    fn item(&self, item: TokenStream) -> TokenStream {
        let of = self.of;
        quote_spanned!(of.span()=> <#of as ::gpulog::__private::Format>::#item)
    }

    /// The conversion as a closure. A function is called from one, so that a `&[u8; 4]` can become a `&[u8]`.
    fn closure(&self) -> Option<TokenStream> {
        let field = hidden("field");
        Some(match self.conversion.as_deref()? {
            Expr::Closure(closure) => closure.to_token_stream(),
            function => quote_spanned!(generated_at(function)=> |#field| (#function)(#field)),
        })
    }

    /// The constant that describes what is sent.
    fn sent_type(&self) -> TokenStream {
        let of = self.of;
        match self.closure() {
            Some(closure) => {
                quote_spanned!(generated_at(&closure)=> ::gpulog::__private::type_of_result::<#of, _>(#closure))
            }
            None => self.item(quote!(__TYPE)),
        }
    }

    /// See `Format::__WORDS` for why a conversion has none.
    fn fixed_words(&self) -> TokenStream {
        match self.conversion {
            Some(_) => quote!(::gpulog::__private::Option::None),
            None => self.item(quote!(__WORDS)),
        }
    }

    /// Calls a method of `Format` on what is sent for the field that `reference` refers to.
    fn call(&self, method: &TokenStream, reference: TokenStream, rest: &TokenStream) -> TokenStream {
        let Some(closure) = self.closure() else {
            let method = self.item(method.clone());
            return quote!(#method(#reference, #rest));
        };
        let of = self.of;
        let sent =
            quote_spanned!(generated_at(&closure)=> ::gpulog::__private::convert::<#of, _>(#reference, #closure));
        quote!(::gpulog::__private::Format::#method(&#sent, #rest))
    }
}

/// A span at which errors point to `code`, and which lints know to be a macro's.
fn generated_at(code: &impl Spanned) -> Span {
    Span::mixed_site().located_at(code.span())
}

fn describe(case: &Case) -> TokenStream {
    let name = case.name.unraw().to_string();
    let fields = case.fields.iter().map(|field| {
        let name = match &field.member {
            Member::Named(name) => name.unraw().to_string(),
            Member::Unnamed(_) => String::new(),
        };
        let of = field.sent_type();
        quote!(::gpulog::__private::Field(#name, #of))
    });
    quote!(::gpulog::__private::Named(#name, &[#(#fields),*]))
}

fn is_packed(attribute: &Attribute) -> bool {
    attribute.path().is_ident("repr")
        && (attribute.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated))
            .is_ok_and(|hints| hints.iter().any(|hint| hint.path().is_ident("packed")))
}

/// Bounds the type parameters, and fields that are their associated types, as std's derives do. As in serde's, a
/// parameter that stands only in fields that are skipped or converted need not be `Format`.
fn add_bounds(generics: &mut Generics, cases: &[Case], is_packed: bool) {
    let parameters: Vec<Ident> = generics.type_params().map(|parameter| parameter.ident.clone()).collect();
    let bounds = &mut generics.make_where_clause().predicates;
    for Field { of, conversion, .. } in cases.iter().flat_map(|case| &case.fields) {
        let mentioned = parameters.iter().filter(|parameter| mentions(of.to_token_stream(), parameter));
        let is_associated =
            matches!(of, Type::Path(of) if of.qself.is_some() || parameters.contains(&of.path.segments[0].ident));
        for bounded in mentioned.map(ToTokens::to_token_stream).chain(is_associated.then(|| of.to_token_stream())) {
            if conversion.is_none() {
                bounds.push(parse_quote!(#bounded: ::gpulog::__private::Format));
            }
            if is_packed {
                bounds.push(parse_quote!(#bounded: ::core::marker::Copy));
            }
        }
    }
}

/// Whether `tokens` may name the type parameter. A macro call can stand for any.
fn mentions(tokens: TokenStream, parameter: &Ident) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(name) => name == *parameter,
        TokenTree::Group(group) => mentions(group.stream(), parameter),
        TokenTree::Punct(mark) => mark.as_char() == '!',
        TokenTree::Literal(_) => false,
    })
}
