//! Which GPU a logger is for, and over which driver.

use crate::runtime::{Runtime, gpulog_device, gpulog_unit};
use gpulog_host::driver::cuda::{CudaDriver, KeptContext};
use gpulog_host::driver::{Driver, DriverError};
use gpulog_host::logger::options::Options;
use gpulog_host::registry::{DeviceId, Lease, Vendor};
use gpulog_log::Error;
use std::any::Any;
use std::sync::Arc;

/// A lease on the NVIDIA GPU of this context, with no runtime.
pub(crate) fn over_the_driver(context: KeptContext, options: &Options) -> Result<Lease, Error> {
    let id = DeviceId { vendor: Vendor::Nvidia, ordinal: context.ordinal(), context: context.own_address() };
    Lease::on_gpu(id, options, || Ok(Arc::new(CudaDriver::new(context)?)))
}

/// A lease on a device of a unit's runtime: this one, or with none the thread's current one.
///
/// # Safety
/// The unit's code must stay loaded for ever.
pub(crate) unsafe fn of_unit(unit: gpulog_unit, ordinal: Option<i32>, options: &Options) -> Result<Lease, Error> {
    let mut current = 0;
    // SAFETY: the caller keeps the unit's code loaded, and the unit writes one ordinal.
    let found = unsafe { (unit.current_device)(&raw mut current) };
    found.checked().map_err(|error| error.while_trying_to("find a GPU"))?;
    let ordinal = ordinal.unwrap_or(current);
    // That call has made CUDA's runtime load the driver. Calls of the driver can leave another thread's graph
    // capture intact, which the runtime's wait for the device can't.
    if unit.vendor() == Vendor::Nvidia && gpulog_cuda::library::is_loaded() {
        return over_the_driver(KeptContext::primary(ordinal)?, options);
    }
    let id = DeviceId { vendor: unit.vendor(), ordinal: ordinal.cast_unsigned(), context: None };
    // SAFETY: the caller keeps the unit's code loaded for ever, as `open` requires.
    Lease::on_gpu(id, options, || Ok(Arc::new(unsafe { Runtime::open(unit, id.ordinal) }?)))
}

/// Makes a call of a unit's, for the device of `driver`.
pub(crate) fn call_unit<T>(
    driver: &dyn Driver,
    call: impl FnOnce(&gpulog_device) -> Result<T, DriverError>,
) -> Result<T, DriverError> {
    let driver: &dyn Any = driver;
    match (driver.downcast_ref::<CudaDriver>(), driver.downcast_ref::<Runtime>()) {
        // Within its context: on a thread that has none, the runtime would first make one on GPU 0.
        (Some(cuda), _) => cuda.enter(|| call(&gpulog_device::new(cuda.context().ordinal())))?,
        (_, Some(runtime)) => call(&runtime.device),
        (None, None) => Err(DriverError::passing("the CPU has no runtime")),
    }
}
