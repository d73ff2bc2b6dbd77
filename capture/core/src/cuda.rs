//! Calls of NVIDIA's own driver, past any shim. A function that the driver is too old to have gives `NOT_FOUND`.
#![allow(non_snake_case, reason = "the names are the driver's")]

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// The name by which programs ask the dynamic loader for the driver.
pub const SONAME: &CStr = c"libcuda.so.1";

/// A `CUresult`.
pub type Code = c_uint;
/// A context, a module, a library, a function or a stream.
pub type Object = *mut c_void;

/// `CUDA_SUCCESS`.
pub const SUCCESS: Code = 0;
/// `CUDA_ERROR_OUT_OF_MEMORY`.
pub const OUT_OF_MEMORY: Code = 2;
/// `CUDA_ERROR_NOT_FOUND`.
pub const NOT_FOUND: Code = 500;
/// `CUDA_ERROR_NOT_READY`.
pub const NOT_READY: Code = 600;
/// `CUDA_ERROR_ASSERT`.
pub const ASSERT: Code = 710;

/// The path from which the dynamic loader has loaded the driver. It loads the driver if nothing has yet.
pub fn loaded_path() -> Option<CString> {
    // SAFETY: NVIDIA's library, whose constructors any CUDA program runs. It is never unloaded, so the name in the
    // `Dl_info` stays valid. Zeros are a valid `Dl_info`.
    unsafe {
        let handle = libc::dlopen(SONAME.as_ptr(), libc::RTLD_LAZY);
        if handle.is_null() {
            libc::dlerror();
            return None;
        }
        // The handle may be a shim's facade, so this has to be a function that no shim defines.
        let (function, mut found) = (find_in(handle, c"cuDriverGetVersion")?, std::mem::zeroed::<libc::Dl_info>());
        (libc::dladdr(function, &raw mut found) != 0).then(|| CStr::from_ptr(found.dli_fname).to_owned())
    }
}

/// The driver's library. These caches are atomics, and no locks: a library's constructor may come here, with the
/// loader's lock held.
fn library() -> Option<Object> {
    static HANDLE: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
    if HANDLE.load(Relaxed).is_null() {
        let (path, flags) = (loaded_path()?, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        // SAFETY: this only looks a loaded library up. Unlike `dlopen`, no shim stands in front of `dlmopen`.
        HANDLE.store(unsafe { libc::dlmopen(libc::LM_ID_BASE, path.as_ptr(), flags) }, Relaxed);
    }
    Some(HANDLE.load(Relaxed)).filter(|handle| !handle.is_null())
}

/// A failure leaves nothing for the program's next `dlerror` to find.
///
/// # Safety
/// The library must be loaded.
unsafe fn find_in(library: Object, name: &CStr) -> Option<Object> {
    // SAFETY: the caller's promise.
    unsafe {
        let address = libc::dlsym(library, name.as_ptr());
        if address.is_null() {
            libc::dlerror();
            return None;
        }
        Some(address)
    }
}

/// The handle of the library that Nsight Compute puts in front of the driver, if that is loaded.
pub fn profiler() -> Option<Object> {
    // SAFETY: this only looks a loaded library up. A failure leaves nothing for the program's next `dlerror` to find.
    unsafe {
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD;
        let handle = libc::dlmopen(libc::LM_ID_BASE, c"libcuda-injection.so".as_ptr(), flags);
        libc::dlerror();
        (!handle.is_null()).then_some(handle)
    }
}

/// The address of the function that the driver exports under this name, or the profiler in its place.
pub fn find_export(name: &CStr) -> Option<Object> {
    // SAFETY: neither library is ever unloaded.
    unsafe {
        let drivers = find_in(library()?, name)?;
        profiler().and_then(|profiler| find_in(profiler, name)).or(Some(drivers))
    }
}

/// One of the driver's functions, which is looked up when it is first needed.
#[derive(Debug)]
pub struct Function {
    /// With a zero behind it.
    name: &'static str,
    address: AtomicPtr<c_void>,
}

impl Function {
    /// `name` must end with a zero.
    pub const fn named(name: &'static str) -> Function {
        Function { name, address: AtomicPtr::new(null_mut()) }
    }

    /// The name that the driver exports it under.
    pub fn name(&self) -> &'static str {
        self.name.trim_end_matches('\0')
    }

    /// `None` if the driver does not have it.
    #[inline]
    pub fn address(&self) -> Option<Object> {
        if self.address.load(Relaxed).is_null() {
            let name = CStr::from_bytes_with_nul(self.name.as_bytes()).ok()?;
            self.address.store(find_export(name)?, Relaxed);
        }
        Some(self.address.load(Relaxed)).filter(|address| !address.is_null())
    }
}

/// Calls a [`Function`] that takes arguments of these types.
#[macro_export]
macro_rules! call {
    ($function:expr, $($argument:ident: $type:ty),*) => {
        match $function.address() {
            Some(address) => {
                type Signature = unsafe extern "C" fn($($type),*) -> $crate::cuda::Code;
                std::mem::transmute::<$crate::cuda::Object, Signature>(address)($($argument),*)
            }
            None => $crate::cuda::NOT_FOUND,
        }
    };
}

macro_rules! functions {
    ($(fn $name:ident($($argument:ident: $type:ty),*);)*) => {$(
        /// The driver's function of this name.
        ///
        /// # Safety
        /// As `cuda.h` says of it.
        #[allow(clippy::too_many_arguments, reason = "they are the driver's")]
        pub unsafe fn $name($($argument: $type),*) -> Code {
            static FUNCTION: Function = Function::named(concat!(stringify!($name), "\0"));
            // SAFETY: the signature is that of `cuda.h`, and the rest is the caller's promise.
            unsafe { call!(FUNCTION, $($argument: $type),*) }
        }
    )*};
}

functions! {
    fn cuInit(flags: c_uint);
    fn cuDriverGetVersion(version: *mut c_int);
    fn cuGetProcAddress(name: *const c_char, found: *mut Object, version: c_int, flags: u64);
    fn cuDeviceGetCount(count: *mut c_int);
    fn cuDeviceGetName(name: *mut u8, room: c_int, device: c_int);
    fn cuDeviceGetAttribute(value: *mut c_int, attribute: c_uint, device: c_int);
    fn cuDeviceGetUuid(uuid: *mut [u8; 16], device: c_int);
    fn cuDeviceGetUuid_v2(uuid: *mut [u8; 16], device: c_int);
    fn cuDevicePrimaryCtxRetain(context: *mut Object, device: c_int);
    fn cuDevicePrimaryCtxGetState(device: c_int, flags: *mut c_uint, is_active: *mut c_int);
    fn cuCtxGetCurrent(context: *mut Object);
    fn cuCtxPushCurrent_v2(context: Object);
    fn cuCtxPopCurrent_v2(context: *mut Object);
    fn cuDevicePrimaryCtxRelease_v2(device: c_int);
    fn cuCtxGetDevice(device: *mut c_int);
    fn cuCtxSynchronize();
    fn cuThreadExchangeStreamCaptureMode(mode: *mut c_uint);
    fn cuPointerGetAttribute(value: *mut Object, attribute: c_uint, address: u64);
    fn cuMemAlloc_v2(address: *mut u64, bytes: usize);
    fn cuMemcpyDtoH_v2(to: *mut u32, from: u64, bytes: usize);
    fn cuLinkCreate_v2(count: c_uint, options: *const c_uint, values: *const usize, link: *mut Object);
    fn cuLinkAddData_v2(
        link: Object, kind: c_uint, data: *const u8, bytes: usize, name: *const c_char, count: c_uint,
        options: *const c_uint, values: *const usize
    );
    fn cuLinkComplete(link: Object, cubin: *mut *const u8, bytes: *mut usize);
    fn cuLinkDestroy(link: Object);
    fn cuModuleLoadData(module: *mut Object, image: *const c_void);
    fn cuModuleLoadDataEx(
        module: *mut Object, image: *const c_void, count: c_uint, options: *const c_uint, values: *const usize
    );
    fn cuModuleGetFunction(function: *mut Object, module: Object, name: *const c_char);
    fn cuModuleGetGlobal_v2(address: *mut u64, bytes: *mut usize, module: Object, name: *const c_char);
    fn cuLibraryLoadData(
        library: *mut Object, image: *const c_void, options: *const c_uint, values: *const usize, count: c_uint,
        library_options: *const c_uint, library_values: *const usize, library_count: c_uint
    );
    fn cuLibraryGetKernelCount(count: *mut c_uint, library: Object);
    fn cuKernelGetFunction(function: *mut Object, kernel: Object);
    fn cuKernelGetName(name: *mut *const c_char, kernel: Object);
    fn cuFuncGetName(name: *mut *const c_char, function: Object);
    fn cuFuncGetModule(module: *mut Object, function: Object);
    fn cuFuncGetAttribute(value: *mut c_int, attribute: c_uint, function: Object);
    fn cuStreamIsCapturing(stream: Object, status: *mut c_uint);
    fn cuStreamGetId(stream: Object, id: *mut u64);
    fn cuStreamGetCtx(stream: Object, context: *mut Object);
    fn cuStreamGetGreenCtx(stream: Object, context: *mut Object);
    fn cuStreamGetFlags(stream: Object, flags: *mut c_uint);
    fn cuStreamCreateWithPriority(stream: *mut Object, flags: c_uint, priority: c_int);
    fn cuStreamQuery(stream: Object);
    fn cuEventCreate(event: *mut Object, flags: c_uint);
    fn cuEventRecord(event: Object, stream: Object);
    fn cuEventQuery(event: Object);
    fn cuGraphGetNodes(graph: Object, nodes: *mut Object, count: *mut usize);
    fn cuGraphNodeGetType(node: Object, kind: *mut c_uint);
    fn cuGraphKernelNodeGetParams_v2(node: Object, kernel: *mut c_void);
    fn cuGraphChildGraphNodeGetGraph(node: Object, graph: *mut Object);
    fn cuLaunchKernel(
        function: Object, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint, block_y: c_uint,
        block_z: c_uint, shared: c_uint, stream: Object, arguments: *const *const u64, extra: Object
    );
}

/// The driver's file, or `None` on a machine without one.
pub fn path() -> Option<PathBuf> {
    Path::new(OsStr::from_bytes(loaded_path()?.as_bytes())).canonicalize().ok()
}

/// The newest CUDA that the driver supports: 12,060 is 12.6. Asking does not start the driver.
pub fn version() -> Option<c_int> {
    let mut version = 0;
    // SAFETY: writes to a local.
    (unsafe { cuDriverGetVersion(&raw mut version) } == SUCCESS).then_some(version)
}

/// A call that has failed.
#[derive(Clone, Debug)]
pub struct Refused {
    /// What it gave.
    pub code: Code,
    /// What could not be done, and the driver's words.
    pub text: String,
}

/// Makes an error of any `code` but success. `what` follows "the driver would not".
pub fn check(what: &str, code: Code) -> Result<(), Refused> {
    if code == SUCCESS {
        return Ok(());
    }
    let words = gpulog_host::driver::cuda::describe(code).words;
    Err(Refused { code, text: format!("the driver would not {what}: {words}") })
}

/// The address of a module's variable, if it has one of this name.
///
/// # Safety
/// The module must be valid.
pub unsafe fn find_global(module: Object, name: &str) -> Option<u64> {
    let (name, mut address) = (CString::new(name).ok()?, 0);
    // SAFETY: the caller's promise; the rest are locals.
    (unsafe { cuModuleGetGlobal_v2(&raw mut address, &mut 0, module, name.as_ptr()) } == SUCCESS).then_some(address)
}
