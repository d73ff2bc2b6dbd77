//! gpulog's procedural macros. They parse their input and generate calls to `gpulog_device::__private`.
//!
//! The modules, in the order that data flows:
//! - `message` matches a format with its arguments, as `format!` does. `precedence` preserves each argument's grouping.
//! - `site` generates the code that describes a macro call and passes its arguments to the ring's writer.
//! - `calls` generates the code that each printing or failing macro adds around that.
//! - `kernel` implements `#[kernel]`, and `derive` implements `#[derive(Format)]`. `attributes` parses the options on a
//!   derived type's fields.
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

/// Turns a function into a kernel. On the GPU, the function becomes an entry point with the same name. On the CPU, it
/// stays a plain function.
///
/// Each launch records the kernel's name in the log, so that messages and errors can name their kernel. The function
/// cannot be generic or return a value.
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, function: TokenStream) -> TokenStream {
    expand(function, |function| kernel::expand(options.into(), function))
}

/// Derives `Format`, so that kernels can print a struct or an enum with `{:?}`. The text matches a derived `Debug`.
///
/// Every field must implement `Format`, or have one of these attributes:
/// - `#[gpulog(skip)]` omits the field.
/// - `#[gpulog(with = function)]` prints the result of `function(&field)`. The function may be a closure. It can run
///   twice for one message, so it must have no side effects.
///
/// Each type parameter that appears in a field without these attributes gets the bound `Format`. Recursive types are
/// not supported.
#[proc_macro_derive(Format, attributes(gpulog))]
pub fn format(input: TokenStream) -> TokenStream {
    expand(input, derive::expand)
}
