//! `#[kernel]`.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::visit_mut::VisitMut;
use syn::{Attribute, Error, GenericParam, Result, ReturnType, Signature, Type, Visibility};

use crate::message::Message;
use crate::precedence::Parenthesize;
use crate::site::{Action, Site};

pub fn expand(options: TokenStream, function: ParseStream) -> Result<TokenStream> {
    let (attrs, vis) = (Attribute::parse_outer(function)?, Visibility::parse(function)?);
    // The body passes through unparsed, so it means just what it did.
    let (mut sig, body) = (Signature::parse(function)?, TokenTree::parse(function)?);
    Parenthesize.visit_signature_mut(&mut sig);
    let generic = sig.generics.params.iter().find(|param| !matches!(param, GenericParam::Lifetime(_)));
    let opaque = sig
        .inputs
        .iter()
        .find(|input| matches!(input, syn::FnArg::Typed(arg) if matches!(*arg.ty, Type::ImplTrait(_))));
    let result = match &sig.output {
        ReturnType::Type(_, of) if !matches!(&**of, Type::Tuple(unit) if unit.elems.is_empty()) => Some(of),
        _ => None,
    };
    let faults = [
        (options, "`#[kernel]` takes no options"),
        (quote!(#generic #opaque), "a kernel can't be generic: write one for each type, and call a generic function"),
        (result.to_token_stream(), "a kernel can't return a value"),
        (sig.receiver().to_token_stream(), "a kernel can't be a method"),
        (sig.asyncness.to_token_stream(), "a kernel can't be `async`"),
        (sig.constness.to_token_stream(), "a kernel can't be `const`"),
        (sig.abi.to_token_stream(), "`#[kernel]` chooses the ABI: remove this"),
    ];
    if let Some((tokens, why)) = faults.into_iter().find(|(tokens, _)| !tokens.is_empty()) {
        return Err(Error::new_spanned(tokens, why));
    }

    let private = quote!(::gpulog::__private);
    let message = Message { format: sig.ident.unraw().to_string(), args: Vec::new() };
    let mark = Site { private: private.clone(), action: Action::Mark, code: None, message }.expand()?;
    let body =
        match [("ddebug", quote!(Debug)), ("dtrace", quote!(Trace))].into_iter().find(|(name, _)| names(&body, name)) {
            Some((_, level)) => {
                quote!(#private::call::with_quiet_copy(#private::Level::#level, #[inline(always)] || #body))
            }
            None => body.into_token_stream(),
        };
    let unsafety = sig.unsafety.take();
    Ok(quote!(#private::entry_point! { [#(#attrs)* #[allow(unused_braces)] #vis #unsafety] #sig { #mark; #body } }))
}

fn names(tree: &TokenTree, name: &str) -> bool {
    match tree {
        TokenTree::Ident(ident) => ident == name,
        TokenTree::Group(group) => group.stream().into_iter().any(|tree| names(&tree, name)),
        _ => false,
    }
}
