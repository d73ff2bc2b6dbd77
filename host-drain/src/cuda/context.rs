//! A CUDA context as a [`Driver`]. Only long-standing driver functions are called, so that old drivers work.

use crate::driver::{Driver, DriverError, DriverErrorKind};
use crate::error::{Error, ErrorKind};
use cudarc::driver::sys::{self, CUresult};
use cudarc::driver::{CudaContext, CudaStream, result};
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Arc;

/// cudarc panics where the driver's library is missing, so this looks first.
pub(super) fn require_driver() -> Result<(), Error> {
    // SAFETY: NVIDIA's library, which cudarc is about to load anyway.
    let found = unsafe { libloading::Library::new("libcuda.so.1") };
    // Stays loaded: unloading the driver is not safe.
    found.map(std::mem::forget).map_err(|_| {
        Error::new(ErrorKind::Driver, "there is no CUDA driver here: libcuda.so.1 was not found; `cpu()` needs none")
    })
}

pub(super) fn describe(code: CUresult) -> DriverError {
    let kind = match code {
        CUresult::CUDA_ERROR_LAUNCH_FAILED | CUresult::CUDA_ERROR_ILLEGAL_INSTRUCTION => DriverErrorKind::Trap,
        CUresult::CUDA_ERROR_DEINITIALIZED => DriverErrorKind::ShutDown,
        _ => DriverErrorKind::Other,
    };
    let error = result::DriverError(code);
    let text = error.error_string().map(|text| text.to_string_lossy()).unwrap_or_default();
    DriverError { kind, words: format!("{text} ({code:?})") }
}

pub(super) fn checked(code: CUresult) -> Result<(), DriverError> {
    if code == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(describe(code)) }
}

pub(super) struct CudaDriver {
    context: sys::CUcontext,
    device: sys::CUdevice,
    /// For copies. It is non-blocking, so they wait for no kernel.
    stream: sys::CUstream,
    owner: Option<Arc<CudaContext>>,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for CudaDriver {}
// SAFETY: as above.
unsafe impl Sync for CudaDriver {}

/// A point in a stream.
pub(super) struct Point(sys::CUevent);

// SAFETY: as above.
unsafe impl Send for Point {}

impl CudaDriver {
    /// # Safety
    /// The context must be valid while this lives.
    pub(super) unsafe fn new(context: sys::CUcontext, owner: Option<Arc<CudaContext>>) -> Result<CudaDriver, Error> {
        let mut driver = CudaDriver { context, device: 0, stream: null_mut(), owner };
        let (mut device, mut stream) = (0, null_mut());
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: both write to locals.
        let set_up = unsafe {
            driver
                .call(|| sys::cuCtxGetDevice(&raw mut device))
                .and_then(|()| driver.call(|| sys::cuStreamCreate(&raw mut stream, flags)))
        };
        (driver.device, driver.stream) = (device, stream);
        set_up.map(|()| driver).map_err(|error| error.while_trying_to("use the context"))
    }

    /// Makes a call in this context, and leaves the thread's own as it was.
    pub(super) fn with_context(&self, call: impl FnOnce() -> CUresult) -> CUresult {
        // Relaxed, or these calls would spoil a graph that some thread is capturing.
        let mut mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: the context is valid, by the promise of `new`; the rest are locals.
        unsafe {
            let pushed = sys::cuCtxPushCurrent_v2(self.context);
            if pushed != CUresult::CUDA_SUCCESS {
                return pushed;
            }
            sys::cuThreadExchangeStreamCaptureMode(&raw mut mode);
            let result = call();
            sys::cuThreadExchangeStreamCaptureMode(&raw mut mode);
            sys::cuCtxPopCurrent_v2(&mut null_mut());
            result
        }
    }

    fn call(&self, call: impl FnOnce() -> CUresult) -> Result<(), DriverError> {
        checked(self.with_context(call))
    }

    fn copy(&self, start: impl FnOnce() -> CUresult) -> Result<(), DriverError> {
        self.call(|| match start() {
            // SAFETY: the stream is this driver's own.
            CUresult::CUDA_SUCCESS => unsafe { sys::cuStreamSynchronize(self.stream) },
            error => error,
        })
    }

    /// cudarc looks a symbol up only with a stream to hand.
    pub(super) fn default_stream(&self) -> Result<Arc<CudaStream>, Error> {
        let context = match &self.owner {
            Some(owner) => Ok(Arc::clone(owner)),
            None => CudaContext::new(self.device as usize),
        };
        context
            .map(|context| context.default_stream())
            .map_err(|error| describe(error.0).while_trying_to("use the GPU"))
    }

    /// Whether the driver says that this device address belongs to another context.
    pub(super) fn is_foreign(&self, address: u64) -> bool {
        let mut context: sys::CUcontext = null_mut();
        let attribute = sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_CONTEXT;
        // SAFETY: that attribute is a context handle, and it is written to a local.
        let asked = self.call(|| unsafe { sys::cuPointerGetAttribute((&raw mut context).cast(), attribute, address) });
        asked.is_ok() && !context.is_null() && context != self.context
    }

    /// Notes the end of `stream` now, on this thread: its default stream may be another thread's.
    ///
    /// # Safety
    /// The stream must be valid.
    pub(super) unsafe fn record(&self, stream: sys::CUstream) -> Result<Point, DriverError> {
        let mut event = null_mut();
        let flags =
            sys::CUevent_flags::CU_EVENT_BLOCKING_SYNC as u32 | sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        // SAFETY: the caller's promise, and an event that is made here.
        unsafe {
            self.call(|| sys::cuEventCreate(&raw mut event, flags))?;
            let recorded = self.call(|| sys::cuEventRecord(event, stream));
            recorded.map(|()| Point(event)).inspect_err(|_| drop(self.call(|| sys::cuEventDestroy_v2(event))))
        }
    }

    pub(super) fn wait_for(&self, point: Point) -> Result<(), DriverError> {
        // SAFETY: `record` made the event, and this is its only use.
        unsafe {
            let waited = self.call(|| sys::cuEventSynchronize(point.0));
            self.with_context(|| sys::cuEventDestroy_v2(point.0));
            waited
        }
    }
}

impl Driver for CudaDriver {
    fn device(&self) -> (Option<u32>, String) {
        (Some(self.device as u32), result::device::get_name(self.device).unwrap_or_default())
    }

    unsafe fn register(&self, host: *mut u8, bytes: usize) -> Result<u64, DriverError> {
        let (host, mut address) = (host.cast::<c_void>(), 0);
        // SAFETY: the caller's promise.
        unsafe {
            self.call(|| sys::cuMemHostRegister_v2(host, bytes, sys::CU_MEMHOSTREGISTER_DEVICEMAP))?;
            let found = self.call(|| sys::cuMemHostGetDevicePointer_v2(&raw mut address, host, 0));
            found.map(|()| address).inspect_err(|_| self.unregister(host.cast()))
        }
    }

    unsafe fn unregister(&self, host: *mut u8) {
        // SAFETY: the caller's promise. It fails only in a dead context, which holds nothing that matters.
        self.with_context(|| unsafe { sys::cuMemHostUnregister(host.cast()) });
    }

    fn allocate(&self, bytes: usize) -> Result<u64, DriverError> {
        let mut address = 0;
        // SAFETY: writes to a local.
        self.call(|| unsafe { sys::cuMemAlloc_v2(&raw mut address, bytes) }).map(|()| address)
    }

    unsafe fn free(&self, address: u64) {
        // SAFETY: as for `unregister`.
        self.with_context(|| unsafe { sys::cuMemFree_v2(address) });
    }

    unsafe fn read(&self, address: u64, words: &mut [u64]) -> Result<(), DriverError> {
        // SAFETY: the caller's promise; `copy` waits for it.
        self.copy(|| unsafe {
            sys::cuMemcpyDtoHAsync_v2(words.as_mut_ptr().cast(), address, size_of_val(words), self.stream)
        })
    }

    unsafe fn write(&self, address: u64, words: &[u64]) -> Result<(), DriverError> {
        // SAFETY: as above.
        self.copy(|| unsafe {
            sys::cuMemcpyHtoDAsync_v2(address, words.as_ptr().cast(), size_of_val(words), self.stream)
        })
    }

    fn wait_idle(&self) -> Result<(), DriverError> {
        // SAFETY: takes no argument.
        self.call(|| unsafe { sys::cuCtxSynchronize() })
    }
}

impl Drop for CudaDriver {
    fn drop(&mut self) {
        if !self.stream.is_null() {
            // SAFETY: the stream is this driver's own, and idle.
            self.with_context(|| unsafe { sys::cuStreamDestroy_v2(self.stream) });
        }
    }
}
