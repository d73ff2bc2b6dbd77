//! Compiles a `no_std` kernel crate to PTX from `build.rs`. Start with [`Kernels`].
//!
//! The build needs stable Rust with the `rust-src` component. It does not need the CUDA toolkit.
//!
//! ```no_run
//! // build.rs. The program then has the PTX as `include_str!(concat!(env!("OUT_DIR"), "/kernels.ptx"))`.
//! gpulog_build::Kernels::new("kernels").arch("sm_80").build()?;
//! # Ok::<(), gpulog_build::Error>(())
//! ```
//!
//! The private modules, in the order that data flows:
//! - `kernels` holds the options. `switches` holds the options that gpulog's device code reads, and `arch` the GPU
//!   architecture.
//! - `package` finds the kernel crate, and `toolchain` finds the compiler.
//! - `compile` runs a second cargo, and `report` parses its output. `paths` makes the paths in that output absolute,
//!   and `inputs` lists the files that cargo must watch.
//! - `lines` rewrites the PTX's line information, and `undefined` looks for undefined symbols.
//! - `error` describes a failed build.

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
