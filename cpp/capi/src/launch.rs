//! Explaining a launch, from the numbers that the header has asked the runtime for.

use crate::boundary::required;
use crate::error::{fallible, gpulog_error};
use crate::runtime::{GPULOG_CAUSE_LAUNCH, GPULOG_CAUSE_VALUE, gpulog_status};
use gpulog_host::driver::launch_limits::{DeviceLimits, FunctionLimits, LaunchShape, unexplained};

/// For gpulog's own headers: what a launch asks for, and what its kernel and its device allow.
#[repr(C)]
pub struct gpulog_launch {
    /// How the asking went. If it failed, the numbers mean nothing.
    asked: gpulog_status,
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u64,
    kernel_registers: u32,
    kernel_threads: u32,
    kernel_static_shared_bytes: u64,
    kernel_dynamic_shared_bytes: u64,
    device_grid: [u32; 3],
    device_block: [u32; 3],
    device_threads: u32,
    /// Zero where they are not handed out as NVIDIA does it.
    device_registers: u32,
    device_shared_bytes: u64,
}

/// For gpulog's own headers: says why a launch met `refusal` or, with null, whether it would be refused.
///
/// # Safety
/// The texts of each status must be valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpulog_launch_explain(
    launch: Option<&gpulog_launch>,
    refusal: Option<&gpulog_status>,
) -> *mut gpulog_error {
    fallible(|| {
        let launch = required(launch, "launch")?;
        let shape = LaunchShape { grid: launch.grid, block: launch.block, shared_bytes: launch.shared_bytes };
        let function = FunctionLimits {
            registers: launch.kernel_registers,
            threads: launch.kernel_threads,
            static_shared_bytes: launch.kernel_static_shared_bytes,
            dynamic_shared_bytes: launch.kernel_dynamic_shared_bytes,
        };
        let device = DeviceLimits {
            grid: launch.device_grid,
            block: launch.device_block,
            threads: launch.device_threads,
            registers: launch.device_registers,
            shared_bytes: launch.device_shared_bytes,
        };
        let Some(refusal) = refusal else {
            launch.asked.checked().map_err(|error| error.while_trying_to("read the kernel's attributes"))?;
            return device.check(Some(function), shape);
        };
        let words = refusal.checked().map_or_else(|error| error.words, |()| "the runtime gave no error".to_owned());
        let about_shape = matches!(refusal.cause, GPULOG_CAUSE_LAUNCH | GPULOG_CAUSE_VALUE);
        Err(match launch.asked.checked() {
            Ok(()) => device.explain(function, shape, words, about_shape),
            Err(_) => unexplained(&words),
        })
    })
}
