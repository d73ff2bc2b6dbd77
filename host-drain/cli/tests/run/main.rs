//! `gpulog run` and its shim, over the mock driver. There, a kernel says `hello` through the ring, and `vendor` past it.
//!
//! - `capturing`: what a program's loads, launches and waits come to.
//! - `trusting`: the self-test, and what runs unchanged.
//! - `processes`: statuses, signals, settings and verdicts.

mod capturing;
mod machine;
mod processes;
mod trusting;
