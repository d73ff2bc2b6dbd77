//! The code that describes a site and hands its arguments to the writer.

use gpulog_protocol::rust_format::Style;
use gpulog_protocol::site::{MAX_DESCRIPTOR, MAX_FAILURE_DESCRIPTOR};
use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{format_ident, quote, quote_spanned};
use syn::{Error, Expr, Ident, Index, Result};

use crate::message::{Arg, Message, Use};

/// Arguments travel as a tuple of tuples, each of at most this many.
const GROUP: usize = 8;

/// What a site does, and so which of the writer's functions it calls.
pub enum Action {
    /// Prints at the level with this name: every message, or only the first so many.
    Print(Ident, Option<Expr>),
    Throw,
    /// Fails for the condition with this text.
    Assert(String),
    Mark,
}

pub struct Site {
    /// The path of `gpulog_device::__private`.
    pub private: TokenStream,
    pub action: Action,
    pub code: Option<Expr>,
    pub message: Message,
}

/// A name that the user's code neither sees nor shadows. The prefix is for constants, which hygiene does not cover.
pub fn hidden(name: &str) -> Ident {
    format_ident!("__gpulog_{name}", span = Span::mixed_site())
}

impl Site {
    /// An expression that evaluates the code and the arguments, in order, and calls the writer.
    pub fn expand(&self) -> Result<TokenStream> {
        let Site { private, message, .. } = self;
        let (values, arguments) = (hidden("values"), hidden("arguments"));
        let code = match &self.code {
            Some(code) => quote!(::core::convert::identity::<#private::i32>(#code)),
            None => quote!(()),
        };
        let borrows = message.args.iter().map(|Arg { value, .. }| quote!(&(#value)));
        let (checks, sent): (Vec<_>, Vec<_>) =
            message.args.iter().zip(1..).map(|(arg, index)| self.check(arg, &values, index)).unzip();
        let groups = sent.chunks(GROUP).map(|group| quote!((#(#group,)*)));
        let descriptor = self.descriptor()?;
        let first = match &self.action {
            Action::Print(_, Some(count)) => quote!(const FIRST: #private::u32 = #private::first(#count);),
            _ => TokenStream::new(),
        };
        let site = quote!(#arguments.site::<__GpulogSite>());
        let call = match self.action {
            Action::Print(..) => quote!(#private::a_const_fn_cannot_print::write(#site, &#arguments)),
            Action::Throw | Action::Assert(_) => {
                quote!(#private::in_a_const_fn_write_assert_or_panic::fail(#site, &#arguments))
            }
            Action::Mark => quote!(#private::call::mark(#site)),
        };
        // A `match` keeps the arguments' temporaries alive, and keeps the user's code outside the site's block.
        Ok(quote! {
            match (#code, #(#borrows,)*) {
                #values => {
                    struct __GpulogSite;
                    impl #private::Describe for __GpulogSite {
                        const DESCRIPTOR: #private::Descriptor<'static> = #descriptor;
                        #first
                    }
                    #(#checks)*
                    let #arguments = #private::Arguments(#values.0, (#(#groups,)*));
                    #call
                }
            }
        })
    }

    /// Statements that hold an argument to its uses, and the expression that travels for it.
    fn check(&self, arg: &Arg, values: &Ident, index: usize) -> (TokenStream, TokenStream) {
        // Every token is placed at the argument, so that errors point there.
        let span = Span::mixed_site().located_at(arg.span);
        let place = |mut token: TokenTree| {
            token.set_span(token.span().located_at(arg.span));
            token
        };
        let private: TokenStream = self.private.clone().into_iter().map(place).collect();
        let (values, index) = (place(values.clone().into()), Index { index: index as u32, span });
        let value = quote_spanned!(span=> #values.#index);
        if arg.uses == [Use::Shown(Style::Pointer)] {
            return (TokenStream::new(), quote_spanned!(span=> #private::address(#value)));
        }
        let checks = arg.uses.iter().map(|how| {
            let function = match how {
                Use::Count => "count",
                Use::Shown(Style::Display) => "display",
                Use::Shown(Style::Debug | Style::DebugLowerHex | Style::DebugUpperHex) => "debug",
                Use::Shown(Style::LowerHex) => "lower_hex",
                Use::Shown(Style::UpperHex) => "upper_hex",
                Use::Shown(Style::Octal) => "octal",
                Use::Shown(Style::Binary) => "binary",
                Use::Shown(Style::LowerExp) => "lower_exp",
                Use::Shown(Style::UpperExp) => "upper_exp",
                Use::Shown(Style::Pointer) => "raw_pointer",
            };
            let function = Ident::new(function, span);
            match how {
                Use::Count | Use::Shown(Style::Pointer) => quote_spanned!(span=> #private::#function(#value);),
                Use::Shown(style) if style.is_debug() => quote_spanned!(span=> #private::#function(#value);),
                // `gpulog_device`'s `styles.rs` says what the branch and the literal are for.
                Use::Shown(_) => quote_spanned!(span=> if false { #private::#function(#value, 0); }),
            }
        });
        (checks.collect(), value)
    }

    fn descriptor(&self) -> Result<TokenStream> {
        let Site { private, message: Message { format, args }, .. } = self;
        let (kind, level, condition, limit) = match &self.action {
            Action::Print(level, _) => (quote!(Message), quote!(#level), "", MAX_DESCRIPTOR),
            Action::Throw => (quote!(Throw), quote!(Error), "", MAX_FAILURE_DESCRIPTOR),
            Action::Assert(condition) => (quote!(Assertion), quote!(Error), &**condition, MAX_FAILURE_DESCRIPTOR),
            Action::Mark => (quote!(Kernel), quote!(Info), "", MAX_DESCRIPTOR),
        };
        // The exact test needs the types, so `cargo check` misses it. This one catches the likely cause.
        if format.len() + condition.len() > limit as usize {
            let why = format!("the format is too long: the site's format, names and types must fit in {limit} bytes");
            return Err(Error::new(Span::call_site(), why));
        }
        let flags = match (&self.action, &self.code) {
            (Action::Print(_, Some(_)), _) => quote!(#private::FLAG_FIRST),
            (_, Some(_)) => quote!(#private::FLAG_CODE),
            _ => quote!(0),
        };
        let names = args.iter().map(|arg| &arg.name);
        Ok(quote! {
            #private::Descriptor {
                kind: #private::Kind::#kind,
                level: #private::Level::#level,
                flags: #flags,
                line: #private::line!(),
                file: #private::file!(),
                module: #private::module_path!(),
                condition: #condition,
                ..#private::Descriptor::new(#format, &[#(#private::Field(#names, #private::UNTYPED)),*])
            }
        })
    }
}
