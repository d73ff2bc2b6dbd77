//! The driver's functions, and loading them.
//!
//! A function is declared `safe` where the types of its arguments rule out all that `cuda.h` forbids. The method that
//! calls such a function still has to give a handle that comes back the right lifetime.
#![allow(non_snake_case, reason = "the names are the driver's")]

use crate::error::{Error, Status};
use crate::handles::{
    Context, Device, DevicePtr, Event, Function, Graph, GraphNode, Kernel, Library, Module, Opaque, Stream,
};
use crate::library::{self, Export, Loaded};
use crate::nodes::{AttributeValue, CopyParams, EdgeData, MemsetParams};
use crate::params::{KernelNodeParams, NodeKind};
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::fmt;
use std::ptr::null_mut;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

/// Defines a function for each signature, and a module of the same name with its `EXPORT`. A name in front of the
/// signatures becomes the list of those exports.
macro_rules! functions {
    ($list:ident: $($safety:ident fn $name:ident $arguments:tt;)*) => {
        functions!($($safety fn $name $arguments;)*);
        static $list: &[&Export] = &[$(&$name::EXPORT),*];
    };
    ($($safety:ident fn $name:ident $arguments:tt;)*) => {$(
        mod $name {
            pub(super) static EXPORT: super::Export = super::Export::named(concat!(stringify!($name), "\0"));
        }
        functions!(@define $safety $name $arguments);
    )*};
    (@define safe $name:ident ($($argument:ident: $type:ty),*)) => {
        #[inline]
        pub(crate) fn $name($($argument: $type),*) -> Status {
            // SAFETY: the signature is that of `cuda.h`, in types of which the driver can take any value.
            unsafe { crate::call!($name::EXPORT, $($argument: $type),*) }
        }
    };
    (@define unsafe $name:ident ($($argument:ident: $type:ty),*)) => {
        /// The driver's function of this name.
        ///
        /// # Safety
        /// The arguments must be as `cuda.h` requires.
        #[allow(clippy::too_many_arguments, reason = "they are the driver's")]
        pub unsafe fn $name($($argument: $type),*) -> Status {
            // SAFETY: the signature is that of `cuda.h`, and the caller answers for the arguments.
            unsafe { crate::call!($name::EXPORT, $($argument: $type),*) }
        }
    };
}

// What a `Logger` calls. Every driver of CUDA 11.3 or later has these.
functions! {
    REQUIRED:
    safe fn cuInit(flags: c_uint);
    safe fn cuGetErrorName(error: Error, name: &mut *const c_char);
    safe fn cuGetErrorString(error: Error, text: &mut *const c_char);
    safe fn cuDeviceGet(device: &mut Device, ordinal: c_int);
    unsafe fn cuDeviceGetName(name: *mut u8, room: c_int, device: Device);
    safe fn cuDevicePrimaryCtxGetState(device: Device, flags: &mut c_uint, is_active: &mut c_int);
    safe fn cuDevicePrimaryCtxRetain(context: &mut Context, device: Device);
    unsafe fn cuDevicePrimaryCtxRelease_v2(device: Device);
    safe fn cuCtxGetCurrent(context: &mut Context);
    safe fn cuCtxGetDevice(device: &mut Device);
    safe fn cuCtxPushCurrent_v2(context: Context);
    safe fn cuCtxPopCurrent_v2(context: &mut Context);
    safe fn cuCtxSynchronize();
    safe fn cuThreadExchangeStreamCaptureMode(mode: &mut c_uint);
    safe fn cuStreamCreate(stream: &mut Stream, flags: c_uint);
    unsafe fn cuStreamDestroy_v2(stream: Stream);
    safe fn cuStreamIsCapturing(stream: Stream, status: &mut c_uint);
    safe fn cuStreamQuery(stream: Stream);
    safe fn cuStreamSynchronize(stream: Stream);
    safe fn cuEventCreate(event: &mut Event, flags: c_uint);
    safe fn cuEventRecord(event: Event, stream: Stream);
    safe fn cuEventSynchronize(event: Event);
    unsafe fn cuEventDestroy_v2(event: Event);
    unsafe fn cuMemHostRegister_v2(host: *mut u8, bytes: usize, flags: c_uint);
    safe fn cuMemHostGetDevicePointer_v2(address: &mut DevicePtr, host: *mut u8, flags: c_uint);
    unsafe fn cuMemHostUnregister(host: *mut u8);
    safe fn cuMemAlloc_v2(address: &mut DevicePtr, bytes: usize);
    unsafe fn cuMemFree_v2(address: DevicePtr);
    unsafe fn cuMemcpyDtoHAsync_v2(to: *mut u64, from: DevicePtr, bytes: usize, stream: Stream);
    unsafe fn cuMemcpyHtoDAsync_v2(to: DevicePtr, from: *const u64, bytes: usize, stream: Stream);
    unsafe fn cuPointerGetAttribute(value: *mut c_void, attribute: c_uint, address: DevicePtr);
    unsafe fn cuModuleGetGlobal_v2(address: &mut DevicePtr, bytes: &mut usize, module: Module, name: *const c_char);
    safe fn cuFuncGetModule(module: &mut Module, function: Function);
    safe fn cuGraphCreate(graph: &mut Graph, flags: c_uint);
    unsafe fn cuGraphDebugDotPrint(graph: Graph, path: *const c_char, flags: c_uint);
    unsafe fn cuGraphDestroy(graph: Graph);
}

// What a `Logger` calls where the driver has it: the first from CUDA 12.0 on, and the second from 13.1 on.
functions! {
    OPTIONAL:
    unsafe fn cuLibraryGetGlobal(address: &mut DevicePtr, bytes: &mut usize, library: Library, name: *const c_char);
    safe fn cuGraphGetId(graph: Graph, id: &mut c_uint);
}

// What only `gpulog run` calls. Each is looked up at its first call, and an older driver may lack it.
functions! {
    safe fn cuDriverGetVersion(version: &mut c_int);
    unsafe fn cuGetProcAddress(name: *const c_char, found: &mut Opaque, version: c_int, flags: u64);
    safe fn cuDeviceGetCount(count: &mut c_int);
    safe fn cuDeviceGetAttribute(value: &mut c_uint, attribute: c_uint, device: Device);
    safe fn cuDeviceGetUuid(uuid: &mut [u8; 16], device: Device);
    safe fn cuDeviceGetUuid_v2(uuid: &mut [u8; 16], device: Device);
    unsafe fn cuMemcpyDtoH_v2(to: *mut u32, from: DevicePtr, bytes: usize);
    unsafe fn cuLinkCreate_v2(count: c_uint, options: *const c_uint, values: *const usize, link: &mut Opaque);
    unsafe fn cuLinkAddData_v2(
        link: Opaque, kind: c_uint, data: *const u8, bytes: usize, name: *const c_char, count: c_uint,
        options: *const c_uint, values: *const usize
    );
    unsafe fn cuLinkComplete(link: Opaque, cubin: &mut *const u8, bytes: &mut usize);
    unsafe fn cuLinkDestroy(link: Opaque);
    unsafe fn cuModuleLoadData(module: *mut Opaque, image: *const c_void);
    unsafe fn cuModuleLoadDataEx(
        module: *mut Opaque, image: *const c_void, count: c_uint, options: *const c_uint, values: *const usize
    );
    unsafe fn cuModuleGetFunction(function: &mut Function, module: Module, name: *const c_char);
    unsafe fn cuLibraryLoadData(
        library: *mut Opaque, image: *const c_void, options: *const c_uint, values: *const usize, count: c_uint,
        library_options: *const c_uint, library_values: *const usize, library_count: c_uint
    );
    safe fn cuLibraryGetKernelCount(count: &mut c_uint, library: Library);
    safe fn cuKernelGetFunction(function: &mut Function, kernel: Kernel);
    safe fn cuKernelGetName(name: &mut *const c_char, kernel: Kernel);
    safe fn cuFuncGetName(name: &mut *const c_char, function: Function);
    safe fn cuFuncGetAttribute(value: &mut c_int, attribute: c_uint, function: Function);
    safe fn cuFuncGetParamInfo(function: Function, index: usize, offset: &mut usize, bytes: &mut usize);
    safe fn cuMemGetAddressRange_v2(start: &mut DevicePtr, bytes: &mut u64, address: DevicePtr);
    safe fn cuStreamGetId(stream: Stream, id: &mut u64);
    safe fn cuStreamGetCtx(stream: Stream, context: &mut Context);
    safe fn cuStreamGetGreenCtx(stream: Stream, context: &mut Opaque);
    safe fn cuStreamGetFlags(stream: Stream, flags: &mut c_uint);
    safe fn cuStreamCreateWithPriority(stream: &mut Stream, flags: c_uint, priority: c_int);
    safe fn cuEventQuery(event: Event);
    unsafe fn cuStreamWriteValue32_v2(stream: Stream, to: DevicePtr, value: u32, flags: c_uint);
    safe fn cuCtxCreate_v2(context: &mut Context, flags: c_uint, device: Device);
    unsafe fn cuGraphGetNodes(graph: Graph, nodes: *mut GraphNode, count: &mut usize);
    safe fn cuGraphNodeGetType(node: GraphNode, kind: &mut NodeKind);
    safe fn cuGraphKernelNodeGetParams_v2(node: GraphNode, params: &mut KernelNodeParams);
    safe fn cuGraphChildGraphNodeGetGraph(node: GraphNode, graph: &mut Graph);
    safe fn cuGraphMemcpyNodeGetParams(node: GraphNode, params: &mut CopyParams);
    safe fn cuGraphMemsetNodeGetParams(node: GraphNode, params: &mut MemsetParams);
    safe fn cuGraphKernelNodeGetAttribute(node: GraphNode, attribute: c_uint, value: &mut AttributeValue);
    unsafe fn cuGraphKernelNodeSetAttribute(node: GraphNode, attribute: c_uint, value: *const c_void);
    safe fn cuGraphClone(clone: &mut Graph, original: Graph);
    unsafe fn cuGraphDestroyNode(node: GraphNode);
    safe fn cuGraphNodeFindInClone(twin: &mut GraphNode, node: GraphNode, clone: Graph);
    unsafe fn cuGraphNodeGetDependencies_v2(
        node: GraphNode, on: *mut GraphNode, data: *mut EdgeData, count: &mut usize
    );
    unsafe fn cuGraphAddDependencies_v2(
        graph: Graph, from: &GraphNode, to: &GraphNode, data: *const EdgeData, count: usize
    );
    unsafe fn cuGraphAddKernelNode_v2(
        node: &mut GraphNode, graph: Graph, after: *const GraphNode, count: usize, params: &KernelNodeParams
    );
    safe fn cuStreamGetCaptureInfo_v2(
        stream: Stream, status: &mut c_uint, id: &mut u64, graph: &mut Graph, last: &mut *const GraphNode,
        count: &mut usize
    );
    safe fn cuStreamGetCaptureInfo_v3(
        stream: Stream, status: &mut c_uint, id: &mut u64, graph: &mut Graph, last: &mut *const GraphNode,
        data: &mut *const EdgeData, count: &mut usize
    );
    unsafe fn cuLaunchKernel(
        function: Function, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint, block_y: c_uint,
        block_z: c_uint, shared: c_uint, stream: Stream, arguments: *const &DevicePtr, extra: Opaque
    );
}

/// The value that `call` has the driver write.
#[inline]
pub(crate) fn output<T: Default>(call: impl FnOnce(&mut T) -> Status) -> Result<T, Error> {
    let mut value = T::default();
    call(&mut value).map(|()| value)
}

/// Why the driver can't be used.
#[derive(Clone, Copy, Debug)]
pub enum LoadError {
    /// The dynamic loader finds no driver.
    NoDriver,
    /// The driver lacks this function.
    TooOld(&'static CStr),
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            LoadError::NoDriver => write!(f, "there is no CUDA driver here: libcuda.so.1 was not found"),
            LoadError::TooOld(name) => {
                write!(f, "the CUDA driver is older than 11.3: it has no {}", name.to_string_lossy())
            }
        }
    }
}

/// Whether [`load`] or [`load_past_shim`] has succeeded. Later calls of either change nothing.
static IS_LOADED: AtomicBool = AtomicBool::new(false);

/// Binds all that a `Logger` calls to the library that the program has as `libcuda.so.1`. Under `gpulog run` that leads
/// to the shim, which so sees a `Logger`'s waits as it sees the program's.
///
/// No later call of a `Logger`'s then needs the loader's lock, whose holder may be waiting for that `Logger`.
pub fn load() -> Result<(), LoadError> {
    if IS_LOADED.load(Acquire) {
        return Ok(());
    }
    let library = Loaded::by_soname().ok_or(LoadError::NoDriver)?;
    bind_all(&|name| library.symbol(name))
}

/// The same for a library that has kernels of its own. The shim then sees their loads and launches too.
pub fn load_for_own_kernels() -> Result<(), LoadError> {
    load()?;
    let library = Loaded::by_soname().ok_or(LoadError::NoDriver)?;
    for export in [&cuModuleLoadData::EXPORT, &cuLaunchKernel::EXPORT] {
        export.bind(&|name| library.symbol(name)).ok_or(LoadError::TooOld(export.name()))?;
    }
    Ok(())
}

/// As [`load`], with the driver's own functions, for the shim, which would otherwise call itself.
pub fn load_past_shim() -> Result<(), LoadError> {
    if IS_LOADED.load(Acquire) {
        return Ok(());
    }
    library::real_driver().ok_or(LoadError::NoDriver)?;
    bind_all(&library::find_export)
}

fn bind_all(find: &dyn Fn(&CStr) -> Option<Opaque>) -> Result<(), LoadError> {
    for export in REQUIRED {
        export.bind(find).ok_or(LoadError::TooOld(export.name()))?;
    }
    for export in OPTIONAL {
        export.bind(find);
    }
    IS_LOADED.store(true, Release);
    Ok(())
}

/// Whether the driver that was loaded has `cuGraphGetId`.
pub(crate) fn has_graph_ids() -> bool {
    cuGraphGetId::EXPORT.bound().is_some()
}

/// Whether the driver that was loaded knows libraries, as those of CUDA 12 and later do.
pub fn has_libraries() -> bool {
    cuLibraryGetGlobal::EXPORT.bound().is_some()
}

/// Starts the driver.
pub fn init() -> Status {
    cuInit(0)
}

/// The newest CUDA that the driver supports: 12,060 is 12.6. Asking does not start the driver.
pub fn version() -> Option<c_int> {
    output(cuDriverGetVersion).ok()
}

/// What the driver's `cuGetProcAddress` gives a program that was built for this CUDA version.
pub fn get_proc_address(name: &CStr, version: c_int, flags: u64) -> Option<Opaque> {
    let mut found = null_mut();
    // SAFETY: the name ends with a zero.
    unsafe { cuGetProcAddress(name.as_ptr(), &mut found, version, flags) }.ok()?;
    (!found.is_null()).then_some(found)
}
