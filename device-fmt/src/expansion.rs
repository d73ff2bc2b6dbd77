//! All that the macros' expansions name, under one path: `__private`.

pub use core::option::Option;
pub use core::primitive::{i32, u32};
pub use core::{file, line, module_path};

pub use gpulog_macros::{assertion, comparison, inspect, message, throw};
pub use gpulog_protocol::descriptor::Descriptor;
pub use gpulog_protocol::site::{FLAG_CODE, FLAG_FIRST, Kind, Level};
pub use gpulog_protocol::types::{Field, Named, Type};

pub use crate::__entry_point as entry_point;
pub use crate::call;
pub use crate::check::*;
pub use crate::describe::{Arguments, Describe, UNTYPED, first};
pub use crate::encode::Words;
pub use crate::format::{Format, convert, total_words, type_of_result};
pub use crate::not_const::{a_const_fn_cannot_print, in_a_const_fn_write_assert_or_panic};
pub use crate::styles::*;
