//! Every setting, defined once. The flags of `gpulog run`, the `GPULOG_` variables, the arguments of Python's `enable`
//! and `docs/reference/settings.md` all come from that definition.
//!
//! - `setting`: what a definition says. `values`: how each kind of value is read.
//! - `definitions`: the list, and [`Settings`], which has a typed field for each.
//! - `flags`: settings as they were typed, which is how they travel to the processes of a run.
//!
//! To add a setting, add it to the list and run this crate's tests with `GPULOG_BLESS=1`.
//!
//! This crate is internal to gpulog: depend on `gpulog`.

mod definitions;
mod flags;
mod setting;
mod values;

pub use definitions::*;
pub use flags::Flags;
pub use setting::{Kind, Scope, Setting};
pub use values::{OnAssert, parse_format, parse_switch, ring_cells};
