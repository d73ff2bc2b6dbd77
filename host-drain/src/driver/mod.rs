//! What a `Logger` needs of the machine that runs its kernels.
//!
//! - [`Driver`]: the trait, with `cpu` and `cuda`. The C interface adds one over HIP's runtime.
//! - `control` and `modules`: what gpulog keeps in a device's memory. `launch_limits`: why a launch is refused.

pub mod control;
pub mod cpu;
pub mod cuda;
pub mod launch_limits;
pub mod modules;

use gpulog_log::model::error::{Error, ErrorExt, ErrorKind};
use gpulog_process::threads::Background;
use std::any::Any;
use std::ffi::c_void;
use std::sync::Arc;
use std::time::Duration;

/// A driver's refusal, or what ended its context.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DriverError {
    /// What gpulog makes of it.
    pub kind: DriverErrorKind,
    /// The driver's name and description of it.
    pub words: String,
}

/// See [`DriverError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DriverErrorKind {
    /// A kernel trapped.
    Trap,
    /// The hardware stopped a kernel for another cause.
    Fault,
    /// The program has reset the device, or destroyed the context.
    Destroyed,
    /// The process is ending, and the driver has gone first.
    ShutDown,
    /// This call failed, and the next may work. It says nothing of the kernels. So does an error that is unknown.
    Passing,
}

impl DriverError {
    /// An error that says nothing of the kernels.
    pub fn passing(words: impl Into<String>) -> DriverError {
        DriverError { kind: DriverErrorKind::Passing, words: words.into() }
    }

    /// What every call gives once the device was reset.
    pub fn reset() -> DriverError {
        DriverError { kind: DriverErrorKind::Destroyed, words: "the device was reset".to_owned() }
    }

    /// Whether the context has ended for good, so that none of its kernels runs any more.
    pub fn is_sticky(&self) -> bool {
        self.kind != DriverErrorKind::Passing
    }

    /// Whether something on the GPU has failed, and so ended the context.
    pub fn is_fault(&self) -> bool {
        matches!(self.kind, DriverErrorKind::Trap | DriverErrorKind::Fault)
    }

    /// The error of a program for which gpulog could not `what`.
    pub fn while_trying_to(self, what: &str) -> Error {
        self.explained(ErrorKind::Driver, format!("gpulog could not {what}"))
    }

    /// An error with this text, which keeps the driver's words.
    pub fn explained(self, kind: ErrorKind, text: String) -> Error {
        let mut error = Error::new(kind, text);
        error.details_mut().driver_error = Some(self.words);
        error
    }
}

/// The clock by which kernels stamp their messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// The host's own, in nanoseconds since 1970.
    Host,
    /// One that drifts.
    Device {
        /// The best guess of what to add to it, wrapping, to get the host's.
        offset: u64,
    },
}

/// A stream or a module, as the vendor's interface names it.
#[derive(Clone, Copy, Debug)]
pub struct Handle(pub *mut c_void);

// SAFETY: a driver takes its handles from any thread.
unsafe impl Send for Handle {}

/// One of a module's two symbols.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symbol {
    /// `gpulog_link`.
    Link,
    /// `gpulog_gate`.
    Gate,
}

/// A context of CUDA or HIP, or the CPU. Any thread may call. Only `free`, `unregister` and the waits may wait for
/// a kernel.
pub trait Driver: Any + Send + Sync {
    /// The device's ordinal, with none for the CPU, and its name.
    fn device(&self) -> (Option<u32>, String);

    /// Its kernels' clock.
    fn clock(&self) -> Clock;

    /// Lets kernels reach host memory, and returns its address for them.
    ///
    /// # Safety
    /// The memory must stay mapped until `unregister`, or for ever.
    unsafe fn register(&self, host: *mut u8, bytes: usize) -> Result<u64, DriverError>;

    /// Undoes `register`.
    ///
    /// # Safety
    /// No kernel may use the memory any more.
    unsafe fn unregister(&self, host: *mut u8);

    /// Allocates device memory, aligned to 256 bytes.
    fn allocate(&self, bytes: usize) -> Result<u64, DriverError>;

    /// Undoes `allocate`.
    ///
    /// # Safety
    /// No kernel may use the memory any more.
    unsafe fn free(&self, address: u64);

    /// Copies whole words from device memory. It fails once a fault has ended the context.
    ///
    /// # Safety
    /// The range must be within an allocation or a symbol, and aligned to 8 bytes.
    unsafe fn read(&self, address: u64, words: &mut [u64]) -> Result<(), DriverError>;

    /// Copies to device memory, and returns when kernels that start later will see it.
    ///
    /// # Safety
    /// The range must be within an allocation or a symbol, and aligned to 8 bytes.
    unsafe fn write(&self, address: u64, words: &[u64]) -> Result<(), DriverError>;

    /// Waits until every kernel that was launched has ended. Only `Ok` and a sticky error say that they have.
    fn wait_idle(&self) -> Result<(), DriverError>;

    /// Waits for the kernels of one stream.
    ///
    /// # Safety
    /// The stream must be valid.
    unsafe fn wait_stream(&self, _stream: Handle) -> Result<(), DriverError> {
        self.wait_idle()
    }

    /// The same, or `None` once `limit` has passed.
    ///
    /// # Safety
    /// The stream must be valid until its kernels have ended.
    unsafe fn wait_stream_within(self: Arc<Self>, stream: Handle, limit: Duration) -> Option<Result<(), DriverError>> {
        // SAFETY: the caller keeps the stream valid until its kernels have ended, and the thread's wait ends with them.
        Background::start(move || unsafe { self.wait_stream(stream) }).wait(limit).ok()
    }

    /// The address of a module's symbol, if it has that.
    ///
    /// # Safety
    /// The module must be valid.
    unsafe fn find_symbol(&self, _module: Handle, _symbol: Symbol) -> Result<Option<u64>, DriverError> {
        Ok(None)
    }

    /// Whether this address is known to belong to another context.
    fn is_foreign(&self, _address: u64) -> bool {
        false
    }

    /// Whether the process may use graphs. Then launches can share a number, and `wait_idle` may hold up the calls of
    /// other threads.
    fn may_have_graphs(&self) -> bool {
        false
    }

    /// Whether a copy would now have to wait for kernels, behind such a `wait_idle`.
    fn is_held_up(&self) -> bool {
        false
    }

    /// Whether the program has undone all that was set up.
    fn was_reset(&self) -> bool {
        false
    }
}
