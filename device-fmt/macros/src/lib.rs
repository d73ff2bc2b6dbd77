//! The procedural macros behind gpulog. They parse, and call functions of `gpulog_device::__private`.
//!
//! In the order that data flows:
//! - `message`: a format and its arguments, matched up as `format!` matches them; `precedence` keeps them whole.
//! - `site`: the code that describes a site and hands its arguments to the writer.
//! - `calls`: what each of the printing and failing macros puts around that.
//! - `kernel` and `derive`: the attribute and the derive; `attributes` reads the options of a derived type's fields.
//!
//! This crate is internal to gpulog: depend on `gpulog`.

mod attributes;
mod calls;
mod derive;
mod kernel;
mod message;
mod precedence;
mod site;

use proc_macro::TokenStream;
use syn::parse::{ParseStream, Parser};

fn expand(input: TokenStream, by: impl FnOnce(ParseStream) -> syn::Result<proc_macro2::TokenStream>) -> TokenStream {
    by.parse(input).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Behind `dprint!` and the level macros: `$crate Level message`.
#[doc(hidden)]
#[proc_macro]
pub fn message(input: TokenStream) -> TokenStream {
    expand(input, calls::message)
}

/// Behind `ddbg!`: `$crate $value`.
#[doc(hidden)]
#[proc_macro]
pub fn inspect(input: TokenStream) -> TokenStream {
    expand(input, calls::inspect)
}

/// Behind `dthrow!`: `$crate message`.
#[doc(hidden)]
#[proc_macro]
pub fn throw(input: TokenStream) -> TokenStream {
    expand(input, calls::throw)
}

/// Behind `dassert!`: `$crate $condition message`.
#[doc(hidden)]
#[proc_macro]
pub fn assertion(input: TokenStream) -> TokenStream {
    expand(input, calls::assertion)
}

/// Behind `dassert_eq!` and `dassert_ne!`: `$crate $left operator $right message`.
#[doc(hidden)]
#[proc_macro]
pub fn comparison(input: TokenStream) -> TokenStream {
    expand(input, calls::comparison)
}

/// Makes a function a kernel: on the GPU an entry point under its own name, and on the CPU a plain function.
///
/// Each launch leaves a mark, by which errors name their kernel. The function can't be generic or return a value.
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, function: TokenStream) -> TokenStream {
    expand(function, |function| kernel::expand(options.into(), function))
}

/// Lets kernels print a struct or an enum with `{:?}`, as a derived `Debug` shows it.
///
/// Every field must be `Format`, or have one of these attributes:
/// - `#[gpulog(skip)]` leaves the field out.
/// - `#[gpulog(with = function)]` prints what `function(&field)` returns. It may be a closure, and must have no side
///   effects, since it can run twice for one message.
///
/// Each type parameter of the other fields gets the bound `Format`. The type can't contain itself.
#[proc_macro_derive(Format, attributes(gpulog))]
pub fn format(input: TokenStream) -> TokenStream {
    expand(input, derive::expand)
}
