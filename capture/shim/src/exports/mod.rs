//! The driver's functions that the shim stands in front of. Each makes the program's own call, unless it has loaded
//! another image in its place.
#![allow(non_snake_case, reason = "the names are the driver's")]

/// Defines functions, and lists them in `HOOKS`. The names in one pair of brackets share a signature and a body. Behind
/// the arrow the body names up to three things that it is given:
/// 1. a closure that calls the driver's function with the program's arguments;
/// 2. the [`DefaultStream`](crate::streams::DefaultStream) of that function;
/// 3. a closure that calls the driver's function with other arguments.
///
/// A signature's typed handles are where the shim takes the program's word that they are valid during the call.
///
/// Names behind a semicolon get no symbol, and are handed out only by `cuGetProcAddress`. Most drivers lack them, and a
/// program that tries `dlsym` first must find that out.
macro_rules! exports {
    ($([$($name:ident)* $(; $($newer:ident)*)?] $arguments:tt => $names:tt $body:block)*) => {
        $(
            $(exports!(@one [#[unsafe(no_mangle)]] $name $arguments $names $body);)*
            $($(exports!(@one [] $newer $arguments $names $body);)*)?
        )*

        pub(super) static HOOKS: &[crate::lookup::Hook] = &[$(
            $(exports!(@hook $name),)*
            $($(exports!(@hook $newer),)*)?
        )*];
    };
    (@hook $name:ident) => {
        crate::lookup::Hook { real: &$name::REAL, ours: || $name as gpulog_cuda::Opaque }
    };
    (@one $symbol:tt $name:ident $arguments:tt $real:ident $body:block) => {
        exports!(@one $symbol $name $arguments ($real, _default) $body);
    };
    (@one $symbol:tt $name:ident $arguments:tt ($real:ident, $default:ident) $body:block) => {
        exports!(@one $symbol $name $arguments ($real, $default, _real_with) $body);
    };
    (
        @one [$($symbol:tt)*] $name:ident ($($argument:ident: $type:ty),*)
        ($real:ident, $default:ident, $real_with:ident) $body:block
    ) => {
        mod $name {
            use gpulog_cuda::library::Export;
            pub static REAL: Export = Export::named(concat!(stringify!($name), "\0"));
        }

        $($symbol)*
        #[allow(unused_unsafe, reason = "only the bodies that follow a pointer need it")]
        #[allow(clippy::too_many_arguments, reason = "they are the driver's")]
        unsafe extern "C" fn $name($($argument: $type),*) -> gpulog_cuda::Status {
            let $default = const { crate::streams::DefaultStream::of_function(stringify!($name)) };
            // SAFETY: the signature is that of `cuda.h`, and the arguments are the program's or stand for those.
            let $real_with = |$($argument: $type),*| unsafe { gpulog_cuda::call!($name::REAL, $($argument: $type),*) };
            let $real = move || $real_with($($argument),*);
            // SAFETY: a body follows only pointers that the program has given for the driver to follow, and reads an
            // output only after a call that has succeeded.
            unsafe { $body }
        }
    };
}

mod contexts;
mod executables;
mod graphs;
mod launches;
mod memory;
mod modules;
mod transfers;
mod waits;

use crate::lookup::{self, Hook};
use crate::state;
use gpulog_cuda::{Opaque, Status};
use std::ffi::{CStr, c_char, c_int, c_uint};
use std::sync::LazyLock;

static ALL: LazyLock<Vec<Hook>> = LazyLock::new(|| {
    [
        HOOKS,
        contexts::HOOKS,
        executables::HOOKS,
        graphs::HOOKS,
        launches::HOOKS,
        memory::HOOKS,
        modules::HOOKS,
        transfers::HOOKS,
        waits::HOOKS,
    ]
    .concat()
});

exports! {
    // The runtime asks for every function this way, this one too.
    [cuGetProcAddress] (name: *const c_char, found: *mut Opaque, version: c_int, flags: u64) => real {
        look_up(real(), name, found, version, flags)
    }
    [cuGetProcAddress_v2] (
        name: *const c_char, found: *mut Opaque, version: c_int, flags: u64, status: Opaque
    ) => real {
        look_up(real(), name, found, version, flags)
    }
    [cuInit] (flags: c_uint) => real {
        // With this, a failed run's verdict also knows that the shim was reached.
        state::with(|state| state.torch.look());
        real()
    }
}

/// # Safety
/// As for [`lookup::substitute`].
unsafe fn look_up(status: Status, name: *const c_char, found: *mut Opaque, version: c_int, flags: u64) -> Status {
    // SAFETY: the arguments are those of the driver's call. After a success it has read the name and written `found`.
    unsafe {
        lookup::substitute(status, name, found, version, flags, &ALL)?;
        if !name.is_null() && !found.is_null() {
            executables::note_lookup(CStr::from_ptr(name), *found);
        }
    }
    Ok(())
}
