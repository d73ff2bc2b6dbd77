//! Messages and errors out of GPU kernels: fast, never silently lossy, and readable after a trap, a hang or a kill.
//!
//! A kernel writes a site's number and its raw arguments into a ring in host memory. A thread on the host drains it.
//!
//! # Guarantees
//! - Every message is delivered once and whole, or counted as lost. One thread's messages arrive in its order.
//! - A message whose call has returned survives a later trap, illegal address, hang or `SIGKILL`.
//! - Logging never hangs a kernel: every wait on the device is bounded.
//! - The text is what `format!` gives for the same values.
//!
//! # Map
//! - In a kernel: [`dprint!`] and its levels, [`dthrow!`], [`dassert!`], [`kernel`], [`thread`] and
//!   [`Format`](derive@Format). Built for the GPU, this crate is `no_std` and holds only these. The feature
//!   `num-complex` lets kernels print that crate's `Complex`.
//! - In `build.rs`: the crate `gpulog-build` turns a kernel crate into PTX.
//! - On the host: a `Logger` prints `Event`s, hands them to each `Subscription` and `Sink`, and returns a kernel's
//!   `Error`.
//! - After a fault, a hang or a kill: a `Postmortem` reads the ring file or a recording, as `gpulog dump` does.
//!
//! # Example
//! The same kernel builds for the GPU. Here it runs on the CPU.
//! ```
//! use gpulog::{CpuBuffer, ErrorKind, Logger, OnThrow, dassert, dprint, kernel, thread};
//!
//! #[kernel]
//! pub unsafe fn double(data: *mut f32, len: u32) {
//!     let i = thread::global_index();
//!     dassert!(i < len.into(), "index {i} of {len}");
//!     let x = unsafe { &mut *data.add(i as usize) };
//!     *x *= 2.0;
//!     dprint!("x[{i}] = {x:.1}");
//! }
//!
//! let log = Logger::builder().on_throw(OnThrow::Exit).cpu()?;
//! let data = CpuBuffer::new([1.0, 2.0, 3.0]);
//! let error = log.run(1, 4, || unsafe { double(data.as_ptr(), 3) }).unwrap_err();
//! assert_eq!((error.kind(), error.text()), (ErrorKind::Assertion, "i < len.into(): index 3 of 3"));
//! assert_eq!(data.into_vec(), [2.0, 4.0, 6.0]);
//! # Ok::<(), gpulog::Error>(())
//! ```
#![no_std]

#[doc(hidden)]
pub use gpulog_device::__private;
pub use gpulog_device::{
    Format, Level, dassert, dassert_eq, dassert_ne, ddbg, ddebug, debug_dassert, derror, dprint, dthrow, dtrace, dwarn,
    half, kernel, thread,
};
#[cfg(not(target_arch = "nvptx64"))]
pub use gpulog_headers::DEVICE_HEADER;
#[cfg(all(feature = "tracing", not(target_arch = "nvptx64")))]
pub use gpulog_host::TracingSink;
#[cfg(not(target_arch = "nvptx64"))]
pub use gpulog_host::{Builder, CpuBuffer, Dim, Logger, Sink, Subscription};
#[cfg(all(feature = "cuda", not(target_arch = "nvptx64")))]
pub use gpulog_host::{check_launch, cuda_context, cudarc, explain_launch};
#[cfg(not(target_arch = "nvptx64"))]
pub use gpulog_log::{
    Arg, Args, Batch, Error, ErrorKind, Event, FirstNan, LineFormat, LossCause, Lost, Message, OnThrow, Origin,
    Postmortem, State, Stats, Thread, Value, WarpGroup, WhenFull, Whereabouts,
};
