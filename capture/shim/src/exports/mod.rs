//! The driver's functions that the shim stands in front of. Each makes the program's own call, unless it has loaded
//! another image in its place.
#![allow(non_snake_case, reason = "the names are the driver's")]

/// Defines functions, and lists them in `EXPORTS`. Those in one pair of brackets share a signature and a body, in which
/// the closure that is named behind the arrow calls the driver's function with the same arguments. A second name there
/// is for what that function takes a null stream for, and a third for a closure that takes other arguments.
///
/// Names behind a semicolon get no symbol, and are handed out only by `cuGetProcAddress`. Most drivers lack them, and a
/// program that tries `dlsym` first must find that out.
macro_rules! exports {
    ($([$($name:ident)* $(; $($newer:ident)*)?] $arguments:tt => $names:tt $body:block)*) => {
        $(
            $(exports!(@one [#[unsafe(no_mangle)]] $name $arguments $names $body);)*
            $($(exports!(@one [] $newer $arguments $names $body);)*)?
        )*

        pub(super) static EXPORTS: &[crate::lookup::Export] = &[$(
            $((&$name::REAL, || $name as Object),)*
            $($((&$newer::REAL, || $newer as Object),)*)?
        )*];
    };
    (@one $symbol:tt $name:ident $arguments:tt $real:ident $body:block) => {
        exports!(@one $symbol $name $arguments ($real, _null) $body);
    };
    (@one $symbol:tt $name:ident $arguments:tt ($real:ident, $null:ident) $body:block) => {
        exports!(@one $symbol $name $arguments ($real, $null, _with) $body);
    };
    (@one [$($symbol:tt)*] $name:ident ($($argument:ident: $type:ty),*) ($real:ident, $null:ident, $with:ident) $body:block) => {
        mod $name {
            use gpulog_capture::cuda::Function;
            pub static REAL: Function = Function::named(concat!(stringify!($name), "\0"));
        }

        $($symbol)*
        #[allow(unused_unsafe, reason = "only some bodies need it")]
        #[allow(clippy::too_many_arguments, reason = "they are the driver's")]
        unsafe extern "C" fn $name($($argument: $type),*) -> Code {
            let $null = const { crate::arguments::NullStream::in_function(stringify!($name)) };
            // SAFETY: the signature is that of `cuda.h`, and the arguments are the program's or stand for those.
            let $with = |$($argument: $type),*| unsafe { gpulog_capture::call!($name::REAL, $($argument: $type),*) };
            let $real = || $with($($argument),*);
            // SAFETY: the program has given these arguments to the driver, so they are as valid as that needs them.
            unsafe { $body }
        }
    };
}

mod contexts;
mod graphs;
mod launches;
mod modules;
mod transfers;
mod waits;

use crate::lookup::{self, Export};
use crate::state;
use gpulog_capture::cuda::{Code, Object};
use std::ffi::{c_char, c_int, c_uint};
use std::sync::LazyLock;

static ALL: LazyLock<Vec<Export>> = LazyLock::new(|| {
    [
        EXPORTS,
        contexts::EXPORTS,
        graphs::EXPORTS,
        launches::EXPORTS,
        modules::EXPORTS,
        transfers::EXPORTS,
        waits::EXPORTS,
    ]
    .concat()
});

exports! {
    // The runtime asks for every function this way, this one too.
    [cuGetProcAddress] (name: *const c_char, found: *mut Object, version: c_int, flags: u64) => real {
        lookup::substitute(real(), name, found, version, flags, &ALL)
    }
    [cuGetProcAddress_v2] (name: *const c_char, found: *mut Object, version: c_int, flags: u64, status: Object) => real {
        lookup::substitute(real(), name, found, version, flags, &ALL)
    }
    [cuInit] (flags: c_uint) => real {
        // So that a failed run's verdict knows that the shim was reached.
        state::with(|_| ());
        real()
    }
}
