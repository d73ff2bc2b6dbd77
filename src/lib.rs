//! Gets messages and errors out of GPU kernels. Logging is fast, no message is lost silently, and the log can be read
//! after a trap, a hang or a kill.
//!
//! A kernel does not format text. Each call of a gpulog macro in the source is a *site*. The kernel writes the site's
//! ID and the raw arguments into the *ring*, a ring buffer in host memory. A background thread on the host reads the
//! ring, and the host formats the messages.
//!
//! # Guarantees
//! - Every message is either delivered once and complete, or counted as lost. The messages of one thread arrive in the
//!   order in which the thread printed them.
//! - After a print call has returned, its message survives a later trap, illegal address, hang or `SIGKILL`.
//! - Logging never hangs a kernel: every wait on the device has a time limit.
//! - A message has the same text that `format!` produces for the same values.
//!
//! # Where to start
//! - In a kernel, print with [`dprint!`] or the macro for another level, and report failures with [`dthrow!`] and
//!   [`dassert!`]. See also [`kernel`], [`thread`] and [`Format`](derive@Format). When this crate is built for the GPU,
//!   it is `no_std` and contains only the items for kernels. The feature `num-complex` lets kernels print that crate's
//!   `Complex` type.
//! - In `build.rs`, use the crate `gpulog-build` to compile a kernel crate to PTX.
//! - On the host, create a `Logger`. The `Logger` prints each `Event`, passes it to every `Subscription` and `Sink`,
//!   and returns a kernel's failure as an `Error`.
//! - After a fault, a hang or a kill, use `Postmortem` to read the ring file or a recording, as `gpulog dump` does.
//!
//! This example runs a kernel on the CPU. The same kernel also builds for the GPU.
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
