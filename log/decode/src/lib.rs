//! Decodes a message's raw arguments into values and text, using the *descriptor* of the macro call that printed it.
//!
//! No input makes this crate panic, hang or allocate without limit.
//!
//! The modules, in the order that data flows:
//! - `site` and `shape` parse a descriptor once into a [`Site`] and the types of its arguments.
//! - `value` reads a message's words as [`Args`] and [`Value`]s.
//! - `text` formats those values with `rust_text`, `printf_text`, `brace_text` or the fast path `quick`. These use
//!   `digits` and `escape`, and write to an `output`. The fast path can also write to the buffer in `append`.
//! - `json` writes the same values as JSON.
//!
//! This crate is internal to gpulog: depend on `gpulog`.
#![forbid(unsafe_code)]

mod append;
mod brace_text;
mod digits;
mod escape;
mod json;
mod output;
mod printf_text;
mod quick;
mod rust_text;
mod shape;
mod site;
mod text;
mod value;

pub use append::{Append, Buffer, Buffered};
pub use escape::{Escaping, finish_escaping, write_escaped};
pub use output::{MAX_TEXT, cut_mark};
pub use shape::BadDescriptor;
pub use site::Site;
pub use text::QuickText;
pub use value::{Arg, Args, MAX_VALUES, Value};

/// Builds descriptors at run time: `Descriptor::new("{}", &[Field("", Type::Leaf(Leaf::U32))]).to_bytes()`.
pub mod build {
    pub use gpulog_protocol::descriptor::Descriptor;
    pub use gpulog_protocol::types::{Field, Leaf, Named, Type};
}
