//! What the shim does with the PyTorch that runs in its process, if one does. It links to no PyTorch and loads none.
//! It sees operators through a `RecordFunction` callback, as PyTorch's profiler does, which changes no dispatch.
//!
//! Each part uses only those that are listed below it:
//! - `registration` waits for libtorch to be loaded, tests it, and registers the `callbacks`.
//! - `describe` gives a call as a report shows it.
//! - `callbacks` keeps each thread's running calls, and tells the [`Observer`].
//! - `modules` finds the module that a call runs for.
//! - `reader` copies a call out of PyTorch's objects. `schemas` keeps one [`Schema`] for each operator.
//! - `bad_values` finds the element that has failed an assertion.
//! - `self_test` finds the `layout`: the offsets that PyTorch's headers have inline.
//! - `libtorch` binds the exported functions.
//! - `call`, `schema` and `value`: the copies, which are plain data.
//!
//! This crate is internal to gpulog: depend on `gpulog`.

mod bad_values;
mod call;
mod callbacks;
mod describe;
mod layout;
mod libtorch;
mod modules;
mod reader;
mod registration;
mod schema;
mod schemas;
mod self_test;
mod value;

pub use bad_values::{Finding, ReadMemory, find_bad_value, has_rule_in};
pub use call::{Call, Sequence};
pub use callbacks::{Observer, current};
pub use describe::{current_module, current_operator, describe};
pub use registration::observe;
pub use schema::{Aliasing, Kind, Parameter, Schema};
pub use value::{Device, Dtype, Tensor, Value};
