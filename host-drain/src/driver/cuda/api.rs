//! NVIDIA's driver, loaded at run time. Nothing of CUDA is needed to build this, and any driver of CUDA 11.3 or later
//! has these functions.

use crate::driver::{DriverError, DriverErrorKind};
use gpulog_log::model::error::{Error, ErrorExt, ErrorKind};
use libloading::Library;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::null;
use std::sync::OnceLock;

/// A `CUresult`.
pub type Code = c_uint;
/// A context, a stream, an event, a module, a function or a graph.
pub(super) type Object = *mut c_void;

pub(super) const SUCCESS: Code = 0;
pub(super) const INVALID_VALUE: Code = 1;
const DEINITIALIZED: Code = 4;
pub(super) const INVALID_CONTEXT: Code = 201;
pub(super) const NOT_FOUND: Code = 500;
pub(super) const NOT_READY: Code = 600;
pub(super) const CONTEXT_IS_DESTROYED: Code = 709;
const ASSERT: Code = 710;
const ILLEGAL_INSTRUCTION: Code = 715;
const LAUNCH_FAILED: Code = 719;
/// The other errors after which a context is useless: of ECC, NVLink and containment; an illegal address and a
/// timeout; a bad stack, alignment, address space or program counter; a leak of tensor memory; a client that MPS
/// ended; and a fault of an external device.
const FAULTS: [Code; 12] = [214, 220, 226, 700, 702, 714, 716, 717, 718, 721, 810, 911];

pub(super) const STREAM_NON_BLOCKING: c_uint = 1;
pub(super) const CAPTURE_MODE_RELAXED: c_uint = 2;
pub(super) const CAPTURE_STATUS_NONE: c_uint = 0;
pub(super) const HOST_REGISTER_DEVICE_MAP: c_uint = 2;
pub(super) const POINTER_ATTRIBUTE_CONTEXT: c_uint = 1;
pub(super) const EVENT_BLOCKING_SYNC: c_uint = 1;
pub(super) const EVENT_DISABLE_TIMING: c_uint = 2;

macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        #[allow(non_snake_case, reason = "the names are the driver's")]
        #[derive(Debug)]
        pub(super) struct Api {
            $(pub(super) $name: unsafe extern "C" fn($($argument),*) -> Code,)*
        }

        impl Api {
            fn find_in(library: &Library) -> Result<Api, String> {
                let missing = |name| format!("the CUDA driver is older than 11.3: it has no {name}");
                // SAFETY: each has the signature that `cuda.h` gives it.
                Ok(unsafe { Api { $($name: *library.get(stringify!($name)).map_err(|_| missing(stringify!($name)))?,)* } })
            }
        }
    };
}

functions! {
    cuInit(c_uint);
    cuGetErrorName(Code, *mut *const c_char);
    cuGetErrorString(Code, *mut *const c_char);
    cuDeviceGet(*mut c_int, c_int);
    cuDeviceGetName(*mut c_char, c_int, c_int);
    cuDevicePrimaryCtxGetState(c_int, *mut c_uint, *mut c_int);
    cuDevicePrimaryCtxRetain(*mut Object, c_int);
    cuDevicePrimaryCtxRelease_v2(c_int);
    cuCtxGetCurrent(*mut Object);
    cuCtxGetDevice(*mut c_int);
    cuCtxPushCurrent_v2(Object);
    cuCtxPopCurrent_v2(*mut Object);
    cuCtxSynchronize();
    cuThreadExchangeStreamCaptureMode(*mut c_uint);
    cuStreamCreate(*mut Object, c_uint);
    cuStreamDestroy_v2(Object);
    cuStreamIsCapturing(Object, *mut c_uint);
    cuStreamQuery(Object);
    cuStreamSynchronize(Object);
    cuEventCreate(*mut Object, c_uint);
    cuEventRecord(Object, Object);
    cuEventSynchronize(Object);
    cuEventDestroy_v2(Object);
    cuMemHostRegister_v2(*mut u8, usize, c_uint);
    cuMemHostGetDevicePointer_v2(*mut u64, *mut u8, c_uint);
    cuMemHostUnregister(*mut u8);
    cuMemAlloc_v2(*mut u64, usize);
    cuMemFree_v2(u64);
    cuMemcpyDtoHAsync_v2(*mut u64, u64, usize, Object);
    cuMemcpyHtoDAsync_v2(u64, *const u64, usize, Object);
    cuPointerGetAttribute(*mut Object, c_uint, u64);
    cuModuleGetGlobal_v2(*mut u64, *mut usize, Object, *const c_char);
    cuFuncGetModule(*mut Object, Object);
    cuGraphCreate(*mut Object, c_uint);
    cuGraphDebugDotPrint(Object, *const c_char, c_uint);
    cuGraphDestroy(Object);
}

impl Api {
    pub(super) fn load() -> Result<&'static Api, Error> {
        Api::load_first_from("libcuda.so.1")
    }

    /// `name` counts only in the first call that succeeds.
    pub(super) fn load_first_from(name: &str) -> Result<&'static Api, Error> {
        static LOADED: OnceLock<Api> = OnceLock::new();
        if let Some(api) = LOADED.get() {
            return Ok(api);
        }
        // Outside the `OnceLock`: a library's constructor may come here with the loader's lock held.
        // SAFETY: NVIDIA's library, whose constructors any CUDA program runs.
        let library = unsafe { Library::new(name) }.map_err(|_| {
            Error::new(
                ErrorKind::Driver,
                "there is no CUDA driver here: libcuda.so.1 was not found; `cpu()` needs none",
            )
        })?;
        let api = Api::find_in(&library).map_err(|why| Error::new(ErrorKind::Driver, why));
        // Unloading the driver is not safe.
        std::mem::forget(library);
        api.map(|api| LOADED.get_or_init(|| api))
    }

    pub(super) fn describe(&self, code: Code) -> DriverError {
        let kind = match code {
            LAUNCH_FAILED | ILLEGAL_INSTRUCTION | ASSERT => DriverErrorKind::Trap,
            CONTEXT_IS_DESTROYED => DriverErrorKind::Destroyed,
            DEINITIALIZED => DriverErrorKind::ShutDown,
            _ if FAULTS.contains(&code) => DriverErrorKind::Fault,
            _ => DriverErrorKind::Passing,
        };
        let [text, name] = [self.cuGetErrorString, self.cuGetErrorName].map(|look_up| {
            let mut text = null();
            // SAFETY: it writes a pointer to a static text, or null, to a local.
            unsafe { (look_up(code, &raw mut text) == SUCCESS).then(|| CStr::from_ptr(text).to_string_lossy()) }
        });
        let words =
            text.zip(name).map_or_else(|| format!("CUDA error {code}"), |(text, name)| format!("{text} ({name})"));
        DriverError { kind, words }
    }

    pub(super) fn checked(&self, code: Code) -> Result<(), DriverError> {
        if code == SUCCESS { Ok(()) } else { Err(self.describe(code)) }
    }
}
