//! The GPUs that this process sees. Asking about them makes no context.

use crate::cuda::{self, Refused, SUCCESS, check};
use gpulog_cubin::Arch;
use std::ffi::{CStr, c_int, c_uint};
use std::ptr::null_mut;

const COMPUTE_MODE: c_uint = 20;
const COMPUTE_CAPABILITY_MAJOR: c_uint = 75;
const COMPUTE_CAPABILITY_MINOR: c_uint = 76;
const MPS_ENABLED: c_uint = 133;

/// A GPU, by its ordinal. The driver must have been started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gpu(pub c_int);

impl Gpu {
    /// Every one.
    pub fn all() -> Result<Vec<Gpu>, Refused> {
        let mut count = 0;
        // SAFETY: writes to a local.
        check("count the GPUs", unsafe { cuda::cuDeviceGetCount(&raw mut count) })?;
        Ok((0..count).map(Gpu).collect())
    }

    /// That of this thread's context.
    pub fn current() -> Option<Gpu> {
        let (mut context, mut device) = (null_mut(), 0);
        // SAFETY: each writes to a local. compute-sanitizer would report a call that fails as the program's error.
        unsafe {
            cuda::cuCtxGetCurrent(&raw mut context);
            (!context.is_null() && cuda::cuCtxGetDevice(&raw mut device) == SUCCESS).then_some(Gpu(device))
        }
    }

    /// Makes `calls` in a context on this GPU: this thread's, or else the primary one, which ends again if that made it.
    pub fn in_context<R>(self, calls: impl FnOnce() -> Result<R, Refused>) -> Result<R, Refused> {
        if Gpu::current() == Some(self) {
            return calls();
        }
        let mut context = null_mut();
        // SAFETY: the context is retained, made current, and let go again.
        unsafe {
            check("open the GPU", cuda::cuDevicePrimaryCtxRetain(&raw mut context, self.0))?;
            cuda::cuCtxPushCurrent_v2(context);
            let result = calls();
            cuda::cuCtxPopCurrent_v2(&raw mut context);
            cuda::cuDevicePrimaryCtxRelease_v2(self.0);
            result
        }
    }

    fn attribute(self, attribute: c_uint) -> Option<u32> {
        let mut value = 0;
        // SAFETY: writes to a local.
        (unsafe { cuda::cuDeviceGetAttribute(&raw mut value, attribute, self.0) } == SUCCESS).then_some(value as u32)
    }

    /// Its compute capability.
    pub fn arch(self) -> Arch {
        let [major, minor] = [COMPUTE_CAPABILITY_MAJOR, COMPUTE_CAPABILITY_MINOR].map(|part| self.attribute(part));
        Arch(major.unwrap_or(0) * 10 + minor.unwrap_or(0))
    }

    /// Its model.
    pub fn name(self) -> String {
        let mut name = [0; 256];
        // SAFETY: writes to a local, of this length.
        unsafe { cuda::cuDeviceGetName(name.as_mut_ptr(), name.len() as c_int, self.0) };
        CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
    }

    /// What names it in another process, which may see other GPUs or another order.
    pub fn uuid(self) -> u128 {
        let mut uuid = [0; 16];
        // SAFETY: each writes to a local.
        unsafe {
            // Under MIG the first version names the whole GPU, and not the instance. The second came with CUDA 11.4.
            if cuda::cuDeviceGetUuid_v2(&raw mut uuid, self.0) == cuda::NOT_FOUND {
                cuda::cuDeviceGetUuid(&raw mut uuid, self.0);
            }
        }
        u128::from_be_bytes(uuid)
    }

    /// Whether only one process at a time can have a context on it.
    pub fn is_exclusive(self) -> bool {
        self.attribute(COMPUTE_MODE).is_some_and(|mode| mode != 0) && !self.may_share_faults()
    }

    /// Whether a fault may end other processes' kernels too, as under MPS. Drivers before CUDA 12.3 don't say.
    pub fn may_share_faults(self) -> bool {
        self.attribute(MPS_ENABLED) != Some(0)
    }
}
