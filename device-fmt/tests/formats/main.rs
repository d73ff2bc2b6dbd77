//! From a macro call to words, and from those to text, with no ring between.

#![allow(named_arguments_used_positionally)]

// The derive and the attribute name `::gpulog::__private`, and the macros in `wire` name `crate::__private`.
extern crate self as gpulog;

#[macro_use]
mod wire;

mod arguments;
mod bytes;
#[cfg(feature = "num-complex")]
mod complex;
mod conversions;
mod failures;
mod hygiene;
mod values;

mod __private {
    pub use gpulog_device::__private::*;

    pub(crate) use crate::wire as call;
    pub(crate) use crate::wire as a_const_fn_cannot_print;
    pub(crate) use crate::wire as in_a_const_fn_write_assert_or_panic;
}
