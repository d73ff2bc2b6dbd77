//! A stand-in for `libcuda.so.1` with four GPUs. Device memory is the host's, and kernels run on the CPU.
//!
//! It copies what was measured of the real driver: `cuCtxSynchronize` ruins a capture and `cuMemFree` does not, graphs
//! are numbered from one, and a trap ends its context.
//!
//! - `state`: what it knows. `kernels`: those of every module, with `triton`, `causes` and `asserts`.
//! - `identity`, `calls`, `memory`, `streams`, `graphs`, `executables`, `modules` and `compiler`: the driver's
//!   functions, behind `boundary`. `dumps`: its core dumps.
//! - `controls`: functions for the tests themselves. These variables are for them too:
//!
//! | `MOCK_CUDA_` | Effect |
//! |---|---|
//! | `FAIL=NAME=CODE` | That function always fails so. With a word for a code, it crashes. |
//! | `SHOW_ERRORS` | Each call that fails says so on stderr, as under compute-sanitizer. |
//! | `LOG=FILE` | Each run of a compiler adds a line there. |
//! | `CORE=FILE` | What a core dump is a copy of. |
//! | `XID_LOG=FILE` | A fault or a trap writes this file, as the real driver logs an Xid. |
//! | `LOADS_WAIT` | A library's first use in a context waits for that context's kernels. |
//! | `RECORDS_WAIT` | An event is recorded once the context's kernels have ended, as by a thread that was descheduled. |
//! | `MIXED` | The last GPU is an sm_80, where the others are sm_90. |
//! | `EXCLUSIVE` | The GPUs say that they take one process at a time. |
//! | `NO_CONCURRENT_ACCESS` | The GPUs say that the host may not touch managed memory while a kernel runs. |
//! | `VERSION=12040` | The CUDA version that the driver gives. |
//! | `WIRE_VERSION=1` | Modules with gpulog's macros that are loaded from now on state this version, and not today's. |
//! | `FORWARDS` | `cuGetProcAddress` gives other addresses than those of the exports. |
#![allow(non_snake_case, reason = "the names are the driver's")]

mod asserts;
mod boundary;
mod calls;
mod causes;
mod compiler;
mod controls;
mod dumps;
mod executables;
mod graphs;
mod identity;
mod kernels;
mod memory;
mod modules;
mod state;
mod streams;
mod triton;
