//! Lets the shim of `gpulog run` observe PyTorch in its process, if the process uses PyTorch.
//!
//! This crate neither links to PyTorch nor loads it. Like PyTorch's profiler, it observes operators through a
//! `RecordFunction` callback, which does not change how operators are dispatched.
//!
//! Each module uses only the modules that are listed after it:
//! - `registration` waits for libtorch to be loaded, tests it, and registers the `callbacks`.
//! - `describe` converts an operator call to the form that a report shows.
//! - `callbacks` tracks each thread's running calls, and notifies the [`Observer`].
//! - `modules` finds the PyTorch module that made a call.
//! - `reader` copies a call out of PyTorch's objects. `schemas` keeps one [`Schema`] for each operator.
//! - `bad_values` finds the tensor element that caused a failed assertion.
//! - `self_test` finds the `layout`: the field offsets that PyTorch's headers compile inline.
//! - `libtorch` binds PyTorch's exported functions.
//! - `call`, `schema` and `value` define the copied calls, which are plain data.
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
