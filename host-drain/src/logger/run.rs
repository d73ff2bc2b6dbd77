//! Launching a kernel on the CPU.

use super::Logger;
use super::core::Core;
use super::flush::Waited;
use crate::driver::cpu::CpuDriver;
use crate::driver::launch_limits::{DeviceLimits, LaunchShape};
use crate::driver::{DriverError, DriverErrorKind};
use futures_channel::oneshot;
use gpulog_device::cpu::Launch;
use gpulog_log::model::error::{Error, ErrorExt, ErrorKind};
use gpulog_process::threads;
use std::any::Any;
use std::cell::UnsafeCell;
use std::sync::Arc;

/// The dimensions of a grid or a block. Convert from a `u32`, or from a tuple or an array of three `u32` values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dim([u32; 3]);

impl From<u32> for Dim {
    fn from(x: u32) -> Dim {
        Dim([x, 1, 1])
    }
}

impl From<(u32, u32, u32)> for Dim {
    fn from(sides: (u32, u32, u32)) -> Dim {
        Dim(sides.into())
    }
}

impl From<[u32; 3]> for Dim {
    fn from(sides: [u32; 3]) -> Dim {
        Dim(sides)
    }
}

/// A buffer for a kernel that runs on the CPU. Unlike a raw pointer, it can be shared with the kernel's threads.
///
/// Create the buffer from a `Vec`, get a pointer in each thread with [`as_ptr`](Self::as_ptr), and convert the buffer
/// back to a `Vec` after the launch.
#[derive(Debug)]
pub struct CpuBuffer<T>(Box<[UnsafeCell<T>]>);

// SAFETY: a shared buffer gives out only a raw pointer. Whoever uses that takes on keeping the threads apart.
unsafe impl<T: Send + Sync> Sync for CpuBuffer<T> {}

impl<T> CpuBuffer<T> {
    /// Creates a buffer that owns `elements`.
    pub fn new(elements: impl IntoIterator<Item = T>) -> CpuBuffer<T> {
        CpuBuffer(elements.into_iter().map(UnsafeCell::new).collect())
    }

    /// Returns a pointer to the first element. A kernel may read and write every element through this pointer.
    pub fn as_ptr(&self) -> *mut T {
        UnsafeCell::raw_get(self.0.as_ptr())
    }

    /// Consumes the buffer and returns its elements, including the changes that kernels made.
    pub fn into_vec(self) -> Vec<T> {
        self.0.into_iter().map(UnsafeCell::into_inner).collect()
    }
}

impl Logger {
    /// Runs `kernel` on the CPU, once for each thread of a grid. Then delivers the messages and returns the kernel's
    /// error, as a synchronize does.
    ///
    /// `blocks` is the size of the grid, and `threads` is the size of each block.
    ///
    /// After a trap, no more blocks start, and running threads end at a print or a barrier. A thread that spins without
    /// reaching either is not stopped. Unlike a GPU context, the `Logger` can run more kernels after a trap.
    ///
    /// # Errors
    /// Returns the kernel's failure. Also fails if CUDA would reject the size of the grid or the block, or if the
    /// `Logger` was not created by [`cpu`](super::builder::Builder::cpu).
    pub fn run(&self, blocks: impl Into<Dim>, threads: impl Into<Dim>, kernel: impl Fn() + Sync) -> Result<(), Error> {
        self.core.run(blocks.into().0, threads.into().0, &kernel)
    }

    /// The async form of [`run`](Self::run), for any executor. The launch starts at once, and continues if the future
    /// is dropped.
    pub fn run_async<B: Into<Dim>, T: Into<Dim>, K: Fn() + Send + Sync + 'static>(
        &self,
        blocks: B,
        threads: T,
        kernel: K,
    ) -> impl Future<Output = Result<(), Error>> + Send + use<B, T, K> {
        super::answer(self.core.run_on_a_thread(blocks.into().0, threads.into().0, kernel))
    }
}

impl Core {
    /// As [`Logger::run`].
    pub fn run(&self, grid: [u32; 3], block: [u32; 3], kernel: &(dyn Fn() + Sync)) -> Result<(), Error> {
        self.run_launch(self.begin_launch(grid, block)?, kernel)
    }

    fn run_on_a_thread(
        self: &Arc<Self>,
        grid: [u32; 3],
        block: [u32; 3],
        kernel: impl Fn() + Send + Sync + 'static,
    ) -> Result<oneshot::Receiver<Result<(), Error>>, Error> {
        // On the caller's thread, so that a `Logger` that is dropped next waits for this launch.
        let launch = self.begin_launch(grid, block)?;
        let (core, (sender, receiver)) = (Arc::clone(self), oneshot::channel());
        let run = move || drop(sender.send(core.run_launch(launch, &kernel)));
        if let Err(error) = threads::spawn_for_users_code("gpulog-run", run) {
            self.cpu()?.end_launch(launch.number);
            return Err(Error::no_thread(error));
        }
        Ok(receiver)
    }

    fn cpu(&self) -> Result<&CpuDriver, Error> {
        (&*self.driver as &dyn Any).downcast_ref().ok_or_else(|| {
            Error::new(ErrorKind::Setting, "`run` is for a Logger made with `cpu()`; on a GPU, launch and synchronize")
        })
    }

    /// From here on the launch counts as running.
    fn begin_launch(&self, grid: [u32; 3], block: [u32; 3]) -> Result<Launch, Error> {
        self.usable()?;
        let cpu = self.cpu()?;
        DeviceLimits::CUDA.check(None, LaunchShape { grid, block, shared_bytes: 0 })?;
        let level = self.attached.lock().modules.gate() as u32;
        Ok(Launch { control: self.memory.control.address(), level, number: cpu.begin_launch(), grid, block })
    }

    fn run_launch(&self, launch: Launch, kernel: &(dyn Fn() + Sync)) -> Result<(), Error> {
        // SAFETY: the control block and the ring are freed only with this, which the call borrows.
        let trapped = unsafe { launch.run(kernel) };
        self.cpu()?.end_launch(launch.number);
        let trap = || DriverError { kind: DriverErrorKind::Trap, words: "a thread trapped".to_owned() };
        let ended = if matches!(trapped, Ok(true)) { Err(trap()) } else { Ok(()) };
        // A launch that lacked threads may have printed and failed too.
        self.conclude(Waited::Launch(launch.number, ended)).and(trapped.map(drop).map_err(Error::no_thread))
    }
}
