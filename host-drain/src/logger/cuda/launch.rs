//! Explaining a launch from the attributes of its function and its device.

use crate::driver::launch_limits::{DeviceLimits, FunctionLimits, LaunchShape, is_about_shape, unexplained};
use cudarc::driver::sys::{self, CUdevice_attribute as Device, CUfunction_attribute as Function};
use cudarc::driver::{CudaFunction, DriverError, LaunchConfig, result};
use gpulog_log::model::error::Error;

/// One of cudarc's errors as gpulog's own.
pub(super) fn describe(error: DriverError) -> crate::driver::DriverError {
    let known = gpulog_cuda::Error::from_code(error.0 as u32).map(Into::into);
    known.unwrap_or_else(|| crate::driver::DriverError::passing("no error (CUDA_SUCCESS)"))
}

fn limits(function: &CudaFunction) -> Result<(DeviceLimits, FunctionLimits), DriverError> {
    // This also makes the function's context current, which the lines below rely on.
    let of_function = |attribute: Function| function.get_attribute(attribute).map(|value| value as u32);
    let function = FunctionLimits {
        registers: of_function(Function::CU_FUNC_ATTRIBUTE_NUM_REGS)?,
        threads: of_function(Function::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
        static_shared_bytes: of_function(Function::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?.into(),
        dynamic_shared_bytes: of_function(Function::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)?.into(),
    };
    let mut device = 0;
    // SAFETY: the driver writes one `CUdevice`, to a local of that type.
    unsafe { sys::cuCtxGetDevice(&raw mut device) }.result()?;
    // SAFETY: the driver has just named this device.
    let get = |attribute: Device| unsafe { result::device::get_attribute(device, attribute) }.map(|value| value as u32);
    let device = DeviceLimits {
        grid: [
            get(Device::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
            get(Device::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y)?,
            get(Device::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)?,
        ],
        block: [
            get(Device::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X)?,
            get(Device::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y)?,
            get(Device::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)?,
        ],
        threads: get(Device::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
        registers: get(Device::CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK)?,
        shared_bytes: get(Device::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?.into(),
    };
    Ok((device, function))
}

fn shape(config: LaunchConfig) -> LaunchShape {
    LaunchShape {
        grid: config.grid_dim.into(),
        block: config.block_dim.into(),
        shared_bytes: config.shared_mem_bytes.into(),
    }
}

/// Checks whether the driver would reject a launch because of its registers, block size, grid size or shared memory.
///
/// # Errors
/// [`ErrorKind::Launch`](gpulog_log::ErrorKind::Launch) if the launch would be rejected. The error shows the requested
/// numbers and what would fit. Also fails if the driver cannot report the kernel's attributes.
pub fn check_launch(function: &CudaFunction, config: LaunchConfig) -> Result<(), Error> {
    let (device, function) =
        limits(function).map_err(|error| describe(error).while_trying_to("read the kernel's attributes"))?;
    device.check(Some(function), shape(config))
}

/// Returns an error that explains why the driver rejected a launch with `error`.
///
/// The explanation is the one that [`check_launch`] reports. If gpulog cannot find the cause, the returned error says
/// so and includes the driver's message.
pub fn explain_launch(error: DriverError, function: &CudaFunction, config: LaunchConfig) -> Error {
    let about_shape = gpulog_cuda::Error::from_code(error.0 as u32).is_some_and(is_about_shape);
    let words = describe(error).words;
    match limits(function) {
        Ok((device, function)) => device.explain(function, shape(config), words, about_shape),
        Err(_) => unexplained(&words),
    }
}
