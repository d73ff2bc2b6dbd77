//! What a `Logger` needs of the machine that runs its kernels.

pub(crate) mod control;
pub mod cpu;
pub mod modules;

use crate::error::{Error, ErrorKind};
use std::any::Any;

/// A driver's refusal, or the fault that ended its context.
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
    /// What a trap causes.
    Trap,
    /// The process is ending, and the driver has gone first.
    ShutDown,
    /// Anything else.
    Other,
}

impl DriverError {
    /// The error of a program for which gpulog could not `what`.
    pub fn while_trying_to(self, what: &str) -> Error {
        let mut error = Error::new(ErrorKind::Driver, format!("gpulog could not {what}"));
        error.details_mut().driver_error = Some(self.words);
        error
    }
}

/// A context of CUDA or HIP, or the CPU. Any thread may call; only `wait_idle` may wait for a kernel.
pub trait Driver: Any + Send + Sync {
    /// The device's ordinal, with none for the CPU, and its name.
    fn device(&self) -> (Option<u32>, String);

    /// Added to the device's clock, wrapping, it gives nanoseconds since 1970.
    fn clock_offset(&self) -> u64 {
        0
    }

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

    /// Waits until every kernel that was launched has ended.
    fn wait_idle(&self) -> Result<(), DriverError>;
}
