//! A CUDA context as a [`Driver`], over the driver's library alone. Rust, C and C++ all use this one.
//!
//! `context` holds the context, and `graphs` says which way to wait for it.

mod context;
mod graphs;

use super::{Clock, Driver, DriverError, DriverErrorKind, Handle, Symbol};
pub use context::{KeptContext, require_library};
use gpulog_cuda::{self as cuda, Current, DevicePtr, Event, EventWait, Function, Library, Module, Stream};
use gpulog_log::model::error::Error;
use gpulog_protocol::control::{GATE_SYMBOL, LINK_SYMBOL};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

impl From<cuda::Error> for DriverError {
    fn from(error: cuda::Error) -> DriverError {
        let kind = match error {
            cuda::Error::CONTEXT_IS_DESTROYED => DriverErrorKind::Destroyed,
            cuda::Error::DEINITIALIZED => DriverErrorKind::ShutDown,
            _ if error.is_trap() => DriverErrorKind::Trap,
            _ if error.is_fault() => DriverErrorKind::Fault,
            _ => DriverErrorKind::Passing,
        };
        DriverError { kind, words: error.to_string() }
    }
}

/// The name of a module's symbol.
pub const fn symbol_name(symbol: Symbol) -> &'static str {
    match symbol {
        Symbol::Link => LINK_SYMBOL,
        Symbol::Gate => GATE_SYMBOL,
    }
}

fn if_found(lookup: Result<DevicePtr, cuda::Error>) -> Result<Option<u64>, cuda::Error> {
    match lookup {
        Err(cuda::Error::NOT_FOUND) => Ok(None),
        found => found.map(|address| Some(address.0)),
    }
}

/// See the module.
pub struct CudaDriver {
    context: KeptContext,
    /// For copies. It is non-blocking, so they wait for no kernel. It is used only within `call`.
    stream: Stream<'static>,
    /// The ring, while it is registered.
    registered: AtomicPtr<u8>,
    /// The threads that are waiting for kernels in `cuMemFree`.
    freeing: AtomicUsize,
    /// The context's handle may not be used any more.
    destroyed: AtomicBool,
    /// The fault that has ended the context, if the program was seen to get it.
    fault: OnceLock<DriverError>,
}

/// An event that [`CudaDriver::record`] has put in a stream.
#[derive(Debug)]
pub struct RecordedEvent(Event<'static>);

impl CudaDriver {
    /// A driver for this context.
    pub fn new(context: KeptContext) -> Result<CudaDriver, Error> {
        let stream = context.call(Current::new_stream);
        let stream = stream.map_err(|error| DriverError::from(error).while_trying_to("use the context"))?;
        Ok(CudaDriver {
            // SAFETY: the stream lasts as long as the context, and `call` refuses once that has ended.
            stream: unsafe { Stream::from_raw(stream.as_raw()) },
            context,
            registered: AtomicPtr::default(),
            freeing: AtomicUsize::new(0),
            destroyed: AtomicBool::new(false),
            fault: OnceLock::new(),
        })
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
    pub fn context(&self) -> &KeptContext {
        &self.context
    }

    /// Runs other bindings' calls in this context, and leaves the thread's own as it was.
    pub fn enter<R>(&self, body: impl FnOnce() -> R) -> Result<R, DriverError> {
        self.call(|_| Ok(body()))
    }

    /// Makes calls in the context, unless it has ended.
    fn call<'a, T>(&'a self, calls: impl FnOnce(&Current<'a>) -> Result<T, cuda::Error>) -> Result<T, DriverError> {
        // After a reset the stream and every address are stale, though the context's handle works again.
        if self.was_reset() {
            return Err(DriverError::reset());
        }
        if let Some(fault) = self.fault.get() {
            return Err(fault.clone());
        }
        Ok(self.context.call(calls)?)
    }

    /// Waiting for a stream that captures would ruin the capture.
    fn refuse_capturing(&self, stream: Stream<'_>) -> Result<(), DriverError> {
        if self.call(|_| stream.is_capturing())? {
            Err(DriverError::passing("it is capturing a graph"))
        } else {
            Ok(())
        }
    }

    /// Marks the end of `stream` now, on this thread: each thread has a default stream of its own.
    pub fn record(&self, stream: Stream<'_>) -> Result<RecordedEvent, DriverError> {
        self.refuse_capturing(stream)?;
        let event = self.call(|current| current.new_event(EventWait::Sleep))?;
        // SAFETY: the event lasts as long as the context, and is used only within `call`.
        let event = RecordedEvent(unsafe { Event::from_raw(event.as_raw()) });
        if let Err(error) = self.call(|_| event.0.record(stream)) {
            self.destroy(event);
            return Err(error);
        }
        Ok(event)
    }

    /// Waits until its stream has come to an event of this driver's.
    pub fn wait_for(&self, event: RecordedEvent) -> Result<(), DriverError> {
        let waited = self.call(|_| event.0.synchronize());
        self.destroy(event);
        waited
    }

    fn destroy(&self, event: RecordedEvent) {
        // SAFETY: a `RecordedEvent` has the only copy of its handle, and ends here.
        let _ = self.call(|_| unsafe { event.0.destroy() });
    }

    /// The module that has a function.
    pub fn module_of(&self, function: Function<'_>) -> Result<Handle, DriverError> {
        self.call(|_| function.module()).map(|module| Handle(module.as_raw()))
    }

    /// The address that a library's symbol has in this context, if the library has that symbol.
    pub fn find_library_symbol(&self, library: Library<'_>, symbol: Symbol) -> Result<Option<u64>, DriverError> {
        self.call(|_| if_found(library.global(symbol_name(symbol))))
    }

    /// `cuMemFree` waits for every stream and leaves captures alone. Meanwhile other threads can't launch or copy.
    fn wait_idle_by_freeing(&self) -> Result<(), DriverError> {
        let scratch = self.call(|current| current.allocate(1))?;
        self.freeing.fetch_add(1, Relaxed);
        // SAFETY: nothing else knows of this allocation.
        let waited = self.call(|_| unsafe { scratch.free() });
        self.freeing.fetch_sub(1, Relaxed);
        waited
    }
}

impl Driver for CudaDriver {
    fn device(&self) -> (Option<u32>, String) {
        (Some(self.context.ordinal()), self.context.device.name())
    }

    /// `%globaltimer` is set from the wall clock when the driver starts.
    fn clock(&self) -> Clock {
        Clock::Device { offset: 0 }
    }

    unsafe fn register(&self, host: *mut u8, bytes: usize) -> Result<u64, DriverError> {
        // SAFETY: the caller keeps the memory mapped until `unregister`.
        self.call(|_| unsafe { cuda::register_host_memory(host, bytes) })?;
        let address = self.call(|_| cuda::device_address_of(host));
        // SAFETY: with no address, no kernel can have used the memory.
        let DevicePtr(address) = address.inspect_err(|_| unsafe { self.unregister(host) })?;
        self.registered.store(host, Relaxed);
        Ok(address)
    }

    /// It fails only in a dead context, which holds nothing that matters.
    unsafe fn unregister(&self, host: *mut u8) {
        // SAFETY: the caller promises that no kernel uses the memory any more.
        if self.call(|_| unsafe { cuda::unregister_host_memory(host) }).is_ok() {
            self.registered.store(null_mut(), Relaxed);
        }
    }

    fn allocate(&self, bytes: usize) -> Result<u64, DriverError> {
        self.call(|current| current.allocate(bytes)).map(|address| address.0)
    }

    unsafe fn free(&self, address: u64) {
        // SAFETY: the caller promises that no kernel uses the memory any more.
        let _ = self.call(|_| unsafe { DevicePtr(address).free() });
    }

    unsafe fn read(&self, address: u64, words: &mut [u64]) -> Result<(), DriverError> {
        self.call(|_| self.stream.read(DevicePtr(address), words))
    }

    unsafe fn write(&self, address: u64, words: &[u64]) -> Result<(), DriverError> {
        // SAFETY: the caller promises a range within one of gpulog's allocations or symbols.
        self.call(|_| unsafe { self.stream.write(DevicePtr(address), words) })
    }

    fn wait_idle(&self) -> Result<(), DriverError> {
        if self.may_have_graphs() { self.wait_idle_by_freeing() } else { self.call(Current::synchronize) }
    }

    unsafe fn wait_stream(&self, stream: Handle) -> Result<(), DriverError> {
        // SAFETY: the caller keeps the stream valid during this call.
        let stream = unsafe { Stream::from_raw(stream.0) };
        self.refuse_capturing(stream)?;
        self.call(|_| stream.synchronize())
    }

    unsafe fn wait_stream_within(self: Arc<Self>, stream: Handle, limit: Duration) -> Option<Result<(), DriverError>> {
        // SAFETY: the caller keeps the stream valid during this call, and no thread is left behind with it.
        let stream = unsafe { Stream::from_raw(stream.0) };
        let began = Instant::now();
        loop {
            match self.refuse_capturing(stream).and_then(|()| self.enter(|| stream.query())) {
                Ok(Err(cuda::Error::NOT_READY)) if began.elapsed() >= limit => return None,
                Ok(Err(cuda::Error::NOT_READY)) => {
                    std::thread::sleep((began.elapsed() / 8).min(Duration::from_millis(1)))
                }
                Ok(status) => return Some(status.map_err(DriverError::from)),
                Err(refusal) => return Some(Err(refusal)),
            }
        }
    }

    unsafe fn find_symbol(&self, module: Handle, symbol: Symbol) -> Result<Option<u64>, DriverError> {
        // SAFETY: the caller keeps the module loaded during this call.
        let module = unsafe { Module::from_raw(module.0) };
        self.call(|_| if_found(module.global(symbol_name(symbol))))
    }

    fn is_foreign(&self, address: u64) -> bool {
        // SAFETY: the handle is only compared.
        let owner = self.enter(|| unsafe { DevicePtr(address).context() });
        matches!(owner, Ok(Some(owner)) if owner != self.context.handle())
    }

    fn may_have_graphs(&self) -> bool {
        self.call(|current| Ok(graphs::may_exist(current))).unwrap_or(true)
    }

    fn is_held_up(&self) -> bool {
        self.freeing.load(Relaxed) != 0
    }

    fn was_reset(&self) -> bool {
        if self.destroyed.load(Relaxed) {
            return true;
        }
        let host = self.registered.load(Relaxed);
        // Behind a wait in `cuMemFree` the lookup could block, and so could a reset.
        if host.is_null() || self.fault.get().is_some() || self.is_held_up() {
            return false;
        }
        matches!(
            self.context.call(|_| cuda::device_address_of(host)),
            Err(cuda::Error::INVALID_VALUE | cuda::Error::INVALID_CONTEXT | cuda::Error::CONTEXT_IS_DESTROYED)
        )
    }
}

impl Drop for CudaDriver {
    fn drop(&mut self) {
        // A ring that is still registered means a context that died or was reset, and took the stream with it.
        if self.registered.get_mut().is_null() && !*self.destroyed.get_mut() {
            // SAFETY: no copy of the stream's handle leaves this struct, which ends here.
            let _ = self.context.call(|_| unsafe { self.stream.destroy() });
        }
    }
}
