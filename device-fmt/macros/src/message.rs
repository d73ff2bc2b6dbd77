//! A format and its arguments, matched up as `format!` matches them.

use gpulog_protocol::rust_format::{self, Argument, Count, Style};
use gpulog_protocol::site::MAX_ARGS;
use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::spanned::Spanned;
use syn::{Error, Ident, LitStr, Result, Token};
use unicode_ident::{is_xid_continue, is_xid_start};

use crate::precedence::parse_expression;

/// What a placeholder does with an argument.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Shown(Style),
    Count,
}

pub struct Arg {
    /// Empty for a positional argument.
    pub name: String,
    pub value: TokenStream,
    /// Where errors about it point.
    pub span: Span,
    pub uses: Vec<Use>,
}

#[derive(Default)]
pub struct Message {
    pub format: String,
    /// Those that the call lists, then those that the format captures.
    pub args: Vec<Arg>,
}

impl Message {
    /// Parses what `format!` takes, or nothing at all.
    pub fn parse(input: ParseStream) -> Result<Message> {
        if input.is_empty() {
            return Ok(Message::default());
        }
        let format: LitStr =
            input.parse().map_err(|error| Error::new(error.span(), "the format must be a string literal"))?;
        let mut message = Message { format: format.value(), args: Vec::new() };
        while !input.is_empty() {
            input.parse::<Token![,]>()?;
            if !input.is_empty() {
                message.parse_arg(input)?;
            }
        }
        message.match_up(format.span())?;
        Ok(message)
    }

    /// Adds an argument that `{:?}` shows, and returns its placeholder.
    pub fn add_debug(&mut self, name: &str, value: TokenStream, span: Span) -> Result<String> {
        let index = self.add(Arg { name: name.into(), value, span, uses: vec![Use::Shown(Style::Debug)] })?;
        Ok(format!("{{{index}:?}}"))
    }

    fn add(&mut self, arg: Arg) -> Result<usize> {
        if self.args.len() == MAX_ARGS as usize {
            return Err(Error::new(arg.span, format!("a message takes at most {MAX_ARGS} arguments")));
        }
        self.args.push(arg);
        Ok(self.args.len() - 1)
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.args.iter().position(|arg| arg.name == name)
    }

    fn parse_arg(&mut self, input: ParseStream) -> Result<()> {
        let mut name = String::new();
        if input.peek(Ident::peek_any) && input.peek2(Token![=]) && !input.peek2(Token![==]) {
            let ident = Ident::parse_any(input)?;
            input.parse::<Token![=]>()?;
            name = ident.unraw().to_string();
            if self.find(&name).is_some() {
                return Err(Error::new(ident.span(), format!("duplicate argument named `{name}`")));
            }
        } else if self.args.last().is_some_and(|last| !last.name.is_empty()) {
            return Err(input.error("positional arguments can't follow named ones"));
        }
        let value = parse_expression(input)?;
        self.add(Arg { name, span: value.span(), value: value.into_token_stream(), uses: Vec::new() }).map(drop)
    }

    /// Notes each use of an argument, and captures the names that the call does not list.
    fn match_up(&mut self, span: Span) -> Result<()> {
        let format = self.format.clone();
        let parsed = rust_format::parse(&format).map_err(|why| Error::new(span, format!("invalid format: {why}")))?;
        let listed = self.args.len();
        for (_, placeholder) in parsed.pieces {
            let counts = [placeholder.width, placeholder.precision].into_iter().filter_map(|count| match count {
                Some(Count::From(argument)) => Some((argument, Use::Count)),
                _ => None,
            });
            for (argument, how) in
                [(placeholder.argument, Use::Shown(placeholder.flags.style))].into_iter().chain(counts)
            {
                let index = match argument {
                    Argument::Index(index) if index < listed => index,
                    Argument::Index(index) => {
                        let why =
                            format!("the format needs argument {index}, counted from 0, but the call has {listed}");
                        return Err(Error::new(span, why));
                    }
                    Argument::Name(name) => match self.find(name) {
                        Some(index) => index,
                        None => {
                            self.add(Arg { name: name.into(), value: capture(name, span)?, span, uses: Vec::new() })?
                        }
                    },
                };
                if !self.args[index].uses.contains(&how) {
                    self.args[index].uses.push(how);
                }
            }
        }
        match self.args.iter().find(|arg| arg.uses.is_empty()) {
            Some(unused) => Err(Error::new_spanned(&unused.value, "the format never uses this argument")),
            None => Ok(()),
        }
    }
}

/// The variable that `{name}` means. With the literal's span, it is looked up where the literal was written.
fn capture(name: &str, span: Span) -> Result<TokenStream> {
    let is_name = name.starts_with(|first| first == '_' || is_xid_start(first)) && name.chars().all(is_xid_continue);
    if !is_name || matches!(name, "_" | "super" | "crate") {
        return Err(Error::new(span, format!("invalid format: `{name}` can't name an argument")));
    }
    // Raw, since `{type}` means `r#type`.
    let ident = if matches!(name, "self" | "Self") { Ident::new(name, span) } else { Ident::new_raw(name, span) };
    Ok(ident.into_token_stream())
}
