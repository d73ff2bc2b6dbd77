//! What each of the printing and failing macros puts around its site.

use proc_macro2::{TokenStream, TokenTree};
use quote::quote;
use syn::parse::ParseStream;
use syn::spanned::Spanned;
use syn::{BinOp, Expr, Ident, Result, Token};

use crate::message::Message;
use crate::precedence::parse_expression;
use crate::site::{Action, Site, hidden};

syn::custom_keyword!(code);
syn::custom_keyword!(first);
syn::custom_keyword!(once);

/// An expression's text is cut at this many bytes, so that a long condition still fits an error slot.
const MAX_SOURCE: usize = 800;

pub fn message(input: ParseStream) -> Result<TokenStream> {
    print(private(input)?, input.parse()?, cap(input)?, Message::parse(input)?)
}

pub fn inspect(input: ParseStream) -> Result<TokenStream> {
    let (private, expression, value) = (private(input)?, input.parse()?, hidden("value"));
    let mut message = Message::default();
    let placeholder = message.add_debug("", quote!(#value), TokenTree::span(&expression))?;
    message.format = format!("{} = {placeholder}", source(&expression).replace('{', "{{").replace('}', "}}"));
    let print = print(private, syn::parse_quote!(Info), None, message)?;
    Ok(quote!(match #expression { #value => { #print; #value } }))
}

pub fn throw(input: ParseStream) -> Result<TokenStream> {
    let mut site = failure(private(input)?, Action::Throw, input)?;
    if site.message.format.is_empty() {
        site.message.format = "explicit throw".to_string();
    }
    site.expand()
}

pub fn assertion(input: ParseStream) -> Result<TokenStream> {
    let (private, condition) = (private(input)?, input.parse()?);
    let fail = failure(private, Action::Assert(source(&condition)), input)?.expand()?;
    Ok(quote!(match (#condition) { true => {} false => #fail }))
}

pub fn comparison(input: ParseStream) -> Result<TokenStream> {
    let private = private(input)?;
    let (left, operator, right): (TokenTree, BinOp, TokenTree) = (input.parse()?, input.parse()?, input.parse()?);
    let condition = format!("{} {} {}", source(&left), quote!(#operator), source(&right));
    let mut site = failure(private, Action::Assert(condition), input)?;

    // They go last, so that the indices in the user's format hold.
    let (left_value, right_value, message) = (hidden("left"), hidden("right"), &mut site.message);
    let values = format!(
        "left {}, right {}",
        message.add_debug("left", quote!(*#left_value), Spanned::span(&left))?,
        message.add_debug("right", quote!(*#right_value), Spanned::span(&right))?
    );
    message.format = if message.format.is_empty() { values } else { format!("{} ({values})", message.format) };
    let fail = site.expand()?;
    Ok(quote! {
        match (&(#left), &(#right)) {
            (#left_value, #right_value) => if !(*#left_value #operator *#right_value) { #fail }
        }
    })
}

/// Takes the `$crate` that every call starts with.
fn private(input: ParseStream) -> Result<TokenStream> {
    let root: TokenTree = input.parse()?;
    Ok(quote!(#root::__private))
}

/// Parses an optional `once,` or `first = count,`.
fn cap(input: ParseStream) -> Result<Option<Expr>> {
    let count = if input.peek(once) && input.peek2(Token![,]) {
        input.parse::<once>()?;
        syn::parse_quote!(1)
    } else if input.peek(first) && input.peek2(Token![=]) {
        input.parse::<first>()?;
        input.parse::<Token![=]>()?;
        parse_expression(input)?
    } else {
        return Ok(None);
    };
    input.parse::<Token![,]>()?;
    Ok(Some(count))
}

fn print(private: TokenStream, level: Ident, cap: Option<Expr>, message: Message) -> Result<TokenStream> {
    let enabled = quote!(#private::a_const_fn_cannot_print::enabled(#private::Level::#level));
    let write = Site { private, action: Action::Print(level, cap), code: None, message }.expand()?;
    Ok(quote!({ if #enabled { #write } }))
}

/// Parses an optional `code = expression`, then an optional message.
fn failure(private: TokenStream, action: Action, input: ParseStream) -> Result<Site> {
    let mut user_code = None;
    if input.peek(code) && input.peek2(Token![=]) {
        input.parse::<code>()?;
        input.parse::<Token![=]>()?;
        user_code = Some(parse_expression(input)?);
        if !input.is_empty() {
            input.parse::<Token![,]>()?;
        }
    }
    Ok(Site { private, action, code: user_code, message: Message::parse(input)? })
}

/// The text of an `$expression`, on one line.
fn source(expression: &TokenTree) -> String {
    let text = expression.to_string().lines().map(str::trim).collect::<Vec<_>>().join(" ");
    if text.len() > MAX_SOURCE { format!("{}...", &text[..text.floor_char_boundary(MAX_SOURCE)]) } else { text }
}
