//! A CUDA context as a [`Driver`], over the driver's library alone. Rust, C and C++ all use this one.
//!
//! `api` loads the library, `context` holds the context, and `graphs` says which way to wait for it.

mod api;
mod context;
mod graphs;

use super::{Clock, Driver, DriverError, Handle, Symbol};
use api::{Api, Code, Object, SUCCESS};
pub use context::Context;
use gpulog_log::model::error::Error;
use gpulog_protocol::control::{GATE_SYMBOL, LINK_SYMBOL};
use std::ffi::{CStr, CString, c_int};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// Loads the driver's library, or says that there is none.
pub fn require_library() -> Result<(), Error> {
    Api::load().map(drop)
}

/// The same by another name, for code that itself stands in front of the driver. It must come before any other call.
pub fn require_library_named(name: &str) -> Result<(), Error> {
    Api::load_first_from(name).map(drop)
}

/// Whether anything in this process has loaded the driver's library.
pub fn is_library_loaded() -> bool {
    // SAFETY: with `RTLD_NOLOAD` this only looks the name up. The driver is never unloaded, so the handle may stay.
    !unsafe { libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }.is_null()
}

/// What a `CUresult` means.
pub fn describe(code: Code) -> DriverError {
    Api::load().map_or_else(|_| DriverError::passing(format!("CUDA error {code}")), |api| api.describe(code))
}

/// The name of a module's symbol.
pub const fn symbol_name(symbol: Symbol) -> &'static str {
    match symbol {
        Symbol::Link => LINK_SYMBOL,
        Symbol::Gate => GATE_SYMBOL,
    }
}

/// See the module.
pub struct CudaDriver {
    context: Context,
    api: &'static Api,
    /// For copies. It is non-blocking, so they wait for no kernel.
    stream: Object,
    /// The ring, while it is registered.
    registered: AtomicPtr<u8>,
    /// The threads that are waiting for kernels in `cuMemFree`.
    freeing: AtomicUsize,
    /// The context's handle may not be used any more.
    destroyed: AtomicBool,
    /// The fault that has ended the context, if the program was seen to get it.
    fault: OnceLock<DriverError>,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for CudaDriver {}
// SAFETY: as above.
unsafe impl Sync for CudaDriver {}

/// A point in a stream.
#[derive(Debug)]
pub struct Point(Handle);

impl CudaDriver {
    /// A driver for this context.
    pub fn new(context: Context) -> Result<CudaDriver, Error> {
        let (api, mut stream) = (context.api, null_mut());
        // SAFETY: writes to a local.
        let created = context.call(|| unsafe { (api.cuStreamCreate)(&raw mut stream, api::STREAM_NON_BLOCKING) });
        created.map_err(|error| error.while_trying_to("use the context"))?;
        let (registered, freeing, destroyed, fault) = Default::default();
        Ok(CudaDriver { context, api, stream, registered, freeing, destroyed, fault })
    }

    /// The program has destroyed the context, or reset its device. No call is made in it from now on.
    pub fn note_destroyed(&self) {
        self.destroyed.store(true, Relaxed);
    }

    /// A call of the program's has given this fault. Every call from now on gives it too, without reaching the driver,
    /// where a tool such as compute-sanitizer would count it as one more error of the program's.
    pub fn note_fault(&self, fault: DriverError) {
        let _ = self.fault.set(fault);
    }

    /// The context that it is for.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Runs other bindings' calls in this context, and leaves the thread's own as it was.
    pub fn enter<R>(&self, body: impl FnOnce() -> R) -> Result<R, DriverError> {
        // After a reset the stream and every address are stale, though the context's handle works again.
        if self.was_reset() {
            return Err(DriverError::reset());
        }
        if let Some(fault) = self.fault.get() {
            return Err(fault.clone());
        }
        self.context.enter(body).map_err(|code| self.api.describe(code))
    }

    fn call(&self, call: impl FnOnce() -> Code) -> Result<(), DriverError> {
        self.api.checked(self.enter(call)?)
    }

    fn copy(&self, start: impl FnOnce() -> Code) -> Result<(), DriverError> {
        self.call(|| match start() {
            // SAFETY: the stream is this driver's own.
            SUCCESS => unsafe { (self.api.cuStreamSynchronize)(self.stream) },
            error => error,
        })
    }

    /// Waiting for a stream that captures would ruin the capture.
    unsafe fn refuse_capturing(&self, stream: Handle) -> Result<(), DriverError> {
        let mut status = api::CAPTURE_STATUS_NONE;
        // SAFETY: the caller vouches for the stream.
        self.call(|| unsafe { (self.api.cuStreamIsCapturing)(stream.0, &raw mut status) })?;
        if status == api::CAPTURE_STATUS_NONE { Ok(()) } else { Err(DriverError::passing("it is capturing a graph")) }
    }

    /// Notes the end of `stream` now, on this thread: its default stream may be another thread's.
    ///
    /// # Safety
    /// The stream must be valid.
    pub unsafe fn record(&self, stream: Handle) -> Result<Point, DriverError> {
        let (api, mut event) = (self.api, null_mut());
        // SAFETY: the caller's promise, and an event that is made here.
        unsafe {
            self.refuse_capturing(stream)?;
            self.call(|| (api.cuEventCreate)(&raw mut event, api::EVENT_BLOCKING_SYNC | api::EVENT_DISABLE_TIMING))?;
            let recorded = self.call(|| (api.cuEventRecord)(event, stream.0));
            recorded.map(|()| Point(Handle(event))).inspect_err(|_| drop(self.call(|| (api.cuEventDestroy_v2)(event))))
        }
    }

    /// Waits until its stream has come to `point`.
    pub fn wait_for(&self, Point(event): Point) -> Result<(), DriverError> {
        // SAFETY: `record` made the event, and this is its only use.
        unsafe {
            let waited = self.call(|| (self.api.cuEventSynchronize)(event.0));
            let _ = self.call(|| (self.api.cuEventDestroy_v2)(event.0));
            waited
        }
    }

    /// The module of a `CUfunction`.
    ///
    /// # Safety
    /// The function must be valid.
    pub unsafe fn module_of(&self, function: Handle) -> Result<Handle, DriverError> {
        let mut module = null_mut();
        // SAFETY: the caller's promise.
        self.call(|| unsafe { (self.api.cuFuncGetModule)(&raw mut module, function.0) }).map(|()| Handle(module))
    }

    /// `cuMemFree` waits for every stream and leaves captures alone. Meanwhile other threads can't launch or copy.
    fn wait_idle_by_freeing(&self) -> Result<(), DriverError> {
        let scratch = self.allocate(1)?;
        self.freeing.fetch_add(1, Relaxed);
        // SAFETY: nothing else knows of it.
        let waited = self.call(|| unsafe { (self.api.cuMemFree_v2)(scratch) });
        self.freeing.fetch_sub(1, Relaxed);
        waited
    }
}

impl Driver for CudaDriver {
    fn device(&self) -> (Option<u32>, String) {
        let mut name = [0u8; 256];
        // SAFETY: writes to a local, of this length.
        unsafe { (self.api.cuDeviceGetName)(name.as_mut_ptr().cast(), name.len() as c_int, self.context.device) };
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
        (Some(self.context.ordinal()), name.to_string_lossy().into_owned())
    }

    /// `%globaltimer` is set from the wall clock when the driver starts.
    fn clock(&self) -> Clock {
        Clock::Device { offset: 0 }
    }

    unsafe fn register(&self, host: *mut u8, bytes: usize) -> Result<u64, DriverError> {
        let mut address = 0;
        // SAFETY: the caller's promise.
        unsafe {
            self.call(|| (self.api.cuMemHostRegister_v2)(host, bytes, api::HOST_REGISTER_DEVICE_MAP))?;
            let found = self.call(|| (self.api.cuMemHostGetDevicePointer_v2)(&raw mut address, host, 0));
            found.inspect_err(|_| self.unregister(host))?;
        }
        self.registered.store(host, Relaxed);
        Ok(address)
    }

    unsafe fn unregister(&self, host: *mut u8) {
        // SAFETY: the caller's promise. It fails only in a dead context, which holds nothing that matters.
        if self.call(|| unsafe { (self.api.cuMemHostUnregister)(host) }).is_ok() {
            self.registered.store(null_mut(), Relaxed);
        }
    }

    fn allocate(&self, bytes: usize) -> Result<u64, DriverError> {
        let mut address = 0;
        // SAFETY: writes to a local.
        self.call(|| unsafe { (self.api.cuMemAlloc_v2)(&raw mut address, bytes) }).map(|()| address)
    }

    unsafe fn free(&self, address: u64) {
        // SAFETY: as for `unregister`.
        let _ = self.call(|| unsafe { (self.api.cuMemFree_v2)(address) });
    }

    unsafe fn read(&self, address: u64, words: &mut [u64]) -> Result<(), DriverError> {
        let bytes = size_of_val(words);
        // SAFETY: the caller's promise; `copy` waits for it.
        self.copy(|| unsafe { (self.api.cuMemcpyDtoHAsync_v2)(words.as_mut_ptr(), address, bytes, self.stream) })
    }

    unsafe fn write(&self, address: u64, words: &[u64]) -> Result<(), DriverError> {
        // SAFETY: as above.
        self.copy(|| unsafe {
            (self.api.cuMemcpyHtoDAsync_v2)(address, words.as_ptr(), size_of_val(words), self.stream)
        })
    }

    fn wait_idle(&self) -> Result<(), DriverError> {
        if self.may_have_graphs() {
            return self.wait_idle_by_freeing();
        }
        // SAFETY: takes no argument.
        self.call(|| unsafe { (self.api.cuCtxSynchronize)() })
    }

    unsafe fn wait_stream(&self, stream: Handle) -> Result<(), DriverError> {
        // SAFETY: the caller's promise.
        unsafe { self.refuse_capturing(stream).and_then(|()| self.call(|| (self.api.cuStreamSynchronize)(stream.0))) }
    }

    unsafe fn wait_stream_within(self: Arc<Self>, stream: Handle, limit: Duration) -> Option<Result<(), DriverError>> {
        let began = Instant::now();
        loop {
            // SAFETY: the caller's promise.
            match unsafe {
                self.refuse_capturing(stream).and_then(|()| self.enter(|| (self.api.cuStreamQuery)(stream.0)))
            } {
                Ok(api::NOT_READY) if began.elapsed() >= limit => return None,
                Ok(api::NOT_READY) => std::thread::sleep((began.elapsed() / 8).min(Duration::from_millis(1))),
                answer => return Some(answer.and_then(|code| self.api.checked(code))),
            }
        }
    }

    unsafe fn find_symbol(&self, module: Handle, symbol: Symbol) -> Result<Option<u64>, DriverError> {
        let (name, mut address, mut bytes) = (CString::new(symbol_name(symbol)).unwrap_or_default(), 0, 0);
        // SAFETY: the caller's promise; the rest are locals.
        let find =
            || unsafe { (self.api.cuModuleGetGlobal_v2)(&raw mut address, &raw mut bytes, module.0, name.as_ptr()) };
        match self.enter(find)? {
            api::NOT_FOUND => Ok(None),
            code => self.api.checked(code).map(|()| Some(address)),
        }
    }

    fn is_foreign(&self, address: u64) -> bool {
        let (mut context, attribute) = (null_mut(), api::POINTER_ATTRIBUTE_CONTEXT);
        // SAFETY: that attribute is a context handle, and it is written to a local.
        let asked = self.call(|| unsafe { (self.api.cuPointerGetAttribute)(&raw mut context, attribute, address) });
        asked.is_ok() && !context.is_null() && context != self.context.handle
    }

    fn may_have_graphs(&self) -> bool {
        self.enter(|| graphs::may_exist(self.api)).unwrap_or(true)
    }

    fn is_held_up(&self) -> bool {
        self.freeing.load(Relaxed) != 0
    }

    fn was_reset(&self) -> bool {
        if self.destroyed.load(Relaxed) {
            return true;
        }
        let host = self.registered.load(Relaxed);
        // SAFETY: it only looks the address up.
        let look_up = || unsafe { (self.api.cuMemHostGetDevicePointer_v2)(&mut 0, host, 0) };
        // Behind a wait in `cuMemFree` the lookup could block, and so could a reset.
        !host.is_null()
            && self.fault.get().is_none()
            && !self.is_held_up()
            && matches!(
                self.context.code(look_up),
                api::INVALID_VALUE | api::INVALID_CONTEXT | api::CONTEXT_IS_DESTROYED
            )
    }
}

impl Drop for CudaDriver {
    fn drop(&mut self) {
        // A ring that is still registered means a context that died or was reset, and took the stream with it.
        if self.registered.get_mut().is_null() && !*self.destroyed.get_mut() {
            // SAFETY: the stream is this driver's own, and idle.
            self.context.code(|| unsafe { (self.api.cuStreamDestroy_v2)(self.stream) });
        }
    }
}
