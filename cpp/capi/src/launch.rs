//! Explaining a launch, from the numbers that the header has asked the runtime for.

use crate::boundary::required;
use crate::error::{fallible, gpulog_error};
use crate::runtime::{GPULOG_CAUSE_LAUNCH, GPULOG_CAUSE_VALUE, gpulog_status};
use gpulog_host::driver::launch_limits::{DeviceLimits, FunctionLimits, LaunchShape, unexplained};

/// Internal to gpulog's headers. The configuration of a launch, and the limits of its kernel and its device.
#[repr(C)]
pub struct gpulog_launch {
    /// The result of querying the limits. If the query failed, the limits are not valid.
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
    /// Zero if the device does not allocate registers as NVIDIA GPUs do.
    device_registers: u32,
    device_shared_bytes: u64,
}

/// Internal to gpulog's headers. Returns an error that explains why `launch` was rejected with the status `refusal`. If
/// `refusal` is null, returns an error only if the launch would be rejected.
///
/// # Safety
/// The strings in each status must be valid.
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
