//! Builds a `no_std` kernel crate into PTX from `build.rs`, on stable Rust with `rust-src` and no CUDA toolkit.
//!
//! ```no_run
//! // build.rs. The program then has the PTX as `include_str!(concat!(env!("OUT_DIR"), "/kernels.ptx"))`.
//! gpulog_build::Kernels::new("kernels").arch("sm_80").build()?;
//! # Ok::<(), gpulog_build::Error>(())
//! ```
//!
//! In the order that data flows: `kernels` holds the options, `switches` those that gpulog's device code reads, and
//! `arch` the GPU's. `package` finds the crate and `toolchain` the compiler. `compile` runs a second cargo, `report`
//! reads what it said, `paths` makes the paths there whole, and `inputs` lists the files to watch. `lines` rewrites the
//! PTX's line information, `undefined` looks for symbols that nothing defines, and `error` says what went wrong.

mod arch;
mod compile;
mod error;
mod inputs;
mod kernels;
mod lines;
mod package;
mod paths;
mod report;
mod switches;
mod toolchain;
mod undefined;

pub use error::Error;
pub use kernels::Kernels;
pub use switches::{MaxLevel, Panics};
