//! The driver's functions. Handles are numbers, but for a module's, which is the address of its symbols.

use crate::kernels::{self, Kernel};
use crate::state::*;
use gpulog_device::cpu::Launch;
use gpulog_protocol::WIRE_VERSION;
use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// The link's two words, then the gate.
type Module = [AtomicU64; 3];

struct Function {
    module: &'static Module,
    kernel: Kernel,
}

fn words(address: u64, bytes: usize) -> &'static [AtomicU64] {
    // SAFETY: as for the real driver, the caller passes memory that it was given. None is ever freed.
    unsafe { std::slice::from_raw_parts(address as *const AtomicU64, bytes / 8) }
}

fn text<'a>(text: *const c_char) -> &'a CStr {
    // SAFETY: as for the real driver, the caller passes a text.
    unsafe { CStr::from_ptr(text) }
}

fn run(call: impl FnOnce() -> Result<(), Code>) -> Code {
    call().err().unwrap_or(0)
}

/// Defines functions whose bodies may fail with `?`, and which a test can make fail.
macro_rules! functions {
    ($(fn $name:ident($($argument:tt: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $type),*) -> Code {
            run(|| {
                lock().injected(stringify!($name))?;
                $body;
                Ok(())
            })
        }
    )*};
}

functions! {
    fn cuInit(_: u32) {}
    fn cuGetErrorName(_: Code, name: &mut *const c_char) { *name = c"MOCK_ERROR".as_ptr() }
    fn cuGetErrorString(code: Code, text: &mut *const c_char) { *text = format!("error {code}\0").leak().as_ptr().cast() }
    fn cuDeviceGet(device: &mut i32, ordinal: i32) {
        *device = Some(ordinal).filter(|ordinal| (0..DEVICES).contains(ordinal)).ok_or(INVALID_DEVICE)?
    }
    fn cuDeviceGetName(name: &mut [u8; 5], _: i32, _: i32) { *name = *b"Mock\0" }
    fn cuDevicePrimaryCtxGetState(device: i32, _: &mut u32, active: &mut i32) {
        *active = lock().primaries.contains_key(&device).into()
    }
    fn cuDevicePrimaryCtxRetain(context: &mut usize, device: i32) {
        let mut state = lock();
        *context = state.primaries.get(&device).copied().unwrap_or_else(|| state.new_context(device));
        state.primaries.insert(device, *context);
    }
    fn cuDevicePrimaryCtxRelease_v2(_: i32) {}
    fn cuCtxCreate_v2(context: &mut usize, _: u32, device: i32) {
        *context = lock().new_context(device);
        cuCtxPushCurrent_v2(*context);
    }
    fn cuCtxGetCurrent(context: &mut usize) { *context = current().unwrap_or(0) }
    fn cuCtxGetDevice(device: &mut i32) { *device = in_context(|context| context.device)? }
    fn cuCtxPushCurrent_v2(context: usize) { STACK.with(|stack| stack.borrow_mut().push(context)) }
    fn cuCtxPopCurrent_v2(context: &mut usize) {
        *context = STACK.with(|stack| stack.borrow_mut().pop()).ok_or(INVALID_CONTEXT)?
    }
    fn cuCtxSynchronize() {
        let ruin = |context: &mut Context| {
            context.captures.values_mut().for_each(|code| *code = CAPTURE_INVALIDATED);
            if context.captures.is_empty() { Ok(()) } else { Err(CAPTURE_UNSUPPORTED) }
        };
        in_context(ruin)??;
        wait(None)?
    }

    fn cuThreadExchangeStreamCaptureMode(_: &mut u32) {}
    fn cuStreamCreate(stream: &mut usize, _: u32) { *stream = lock().new_number() }
    fn cuStreamDestroy_v2(_: usize) {}
    fn cuStreamBeginCapture_v2(stream: usize, _: u32) {
        lock().graphs += 1;
        in_context(|context| context.captures.insert(stream, 0))?;
    }
    fn cuStreamEndCapture(stream: usize, _: &mut usize) {
        in_context(|context| context.captures.remove(&stream))?.filter(|&code| code != 0).map_or(Ok(()), Err)?
    }
    fn cuStreamIsCapturing(stream: usize, status: &mut u32) {
        *status = in_context(|context| context.captures.contains_key(&stream))?.into()
    }
    fn cuStreamQuery(stream: usize) {
        in_context(|context| context.running.values().all(|&on| on != stream))?.then_some(()).ok_or(NOT_READY)?
    }
    fn cuStreamSynchronize(stream: usize) {
        if let Some(()) = in_context(|context| context.captures.get_mut(&stream).map(|code| *code = CAPTURE_INVALIDATED))? {
            return Err(CAPTURE_UNSUPPORTED);
        }
        wait(Some(stream))?
    }
    fn cuEventCreate(event: &mut &'static AtomicU64, _: u32) { *event = Box::leak(Box::default()) }
    fn cuEventRecord(event: &AtomicU64, stream: u64) { event.store(stream, SeqCst) }
    fn cuEventSynchronize(event: &AtomicU64) { wait(Some(event.load(SeqCst) as usize))? }
    fn cuEventDestroy_v2(_: usize) {}

    fn cuMemHostRegister_v2(host: usize, _: usize, _: u32) { lock().registered.insert(host); }
    fn cuMemHostGetDevicePointer_v2(address: &mut usize, host: usize, _: u32) {
        *address = *lock().registered.get(&host).ok_or(INVALID_VALUE)?
    }
    fn cuMemHostUnregister(host: usize) { lock().registered.remove(&host); }
    fn cuMemAlloc_v2(address: &mut usize, bytes: usize) {
        in_context(|_| ())?;
        *address = vec![0u8; bytes + 256].leak().as_mut_ptr().expose_provenance().next_multiple_of(256)
    }
    fn cuMemFree_v2(_: usize) { wait(None)? }
    fn cuMemcpyDtoHAsync_v2(to: u64, from: u64, bytes: usize, _: usize) {
        in_context(|_| ())?;
        words(to, bytes).iter().zip(words(from, bytes)).for_each(|(to, from)| to.store(from.load(SeqCst), SeqCst))
    }
    fn cuMemcpyHtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: usize) {
        Some(cuMemcpyDtoHAsync_v2(to, from, bytes, stream)).filter(|&code| code != 0).map_or(Ok(()), Err)?
    }
    fn cuPointerGetAttribute(context: &mut usize, _: u32, address: usize) {
        *context = *lock().modules.get(&address).ok_or(INVALID_VALUE)?
    }

    fn cuModuleLoad(module: &mut &'static Module, _: usize) {
        *module = Box::leak(Box::new([WIRE_VERSION.into(), 0, 0].map(AtomicU64::new)));
        lock().modules.insert(module.as_ptr().expose_provenance(), current()?);
    }
    fn cuModuleGetGlobal_v2(address: &mut usize, _: &mut usize, module: usize, name: *const c_char) {
        current()?;
        *address = match text(name).to_bytes() {
            b"gpulog_link" => module,
            b"gpulog_gate" => module + 16,
            _ => return Err(NOT_FOUND),
        }
    }
    fn cuModuleGetFunction(function: &mut &'static Function, module: &'static Module, name: *const c_char) {
        *function = Box::leak(Box::new(Function { module, kernel: kernels::find(text(name)).ok_or(NOT_FOUND)? }))
    }
    fn cuFuncGetModule(module: &mut &'static Module, function: &Function) { *module = function.module }
    fn cuLaunchKernel(
        function: &'static Function, blocks: u32, _: u32, _: u32, threads: u32, _: u32, _: u32, _: u32, stream: usize,
        arguments: &&u32, _: usize
    ) {
        launch(function, blocks, threads, stream, **arguments)?
    }

    fn cuGraphCreate(graph: &mut usize, _: u32) {
        let mut state = lock();
        state.graphs += 1;
        *graph = state.graphs
    }
    fn cuGraphDebugDotPrint(graph: usize, path: *const c_char, _: u32) {
        let drawing = format!("digraph dot {{\nsubgraph cluster_{graph} {{\n}}\n}}\n");
        std::fs::write(&*text(path).to_string_lossy(), drawing).map_err(|_| INVALID_VALUE)?
    }
    fn cuGraphDestroy(_: usize) {}
}

/// Launches of one stream are not kept in order, so a test waits between them.
fn launch(function: &'static Function, blocks: u32, threads: u32, stream: usize, argument: u32) -> Result<(), Code> {
    let (handle, number) = (current()?, lock().new_number() as u64);
    let [_, control, gate] = function.module.each_ref().map(|word| word.load(SeqCst));
    if control == 0 {
        return Ok(());
    }
    in_context(|context| context.running.insert(number, stream))?;
    std::thread::spawn(move || {
        let launch = Launch { control, level: gate as u32, number, grid: [blocks, 1, 1], block: [threads, 1, 1] };
        // SAFETY: a `Logger` has set the link, and whether it keeps its memory long enough is what is tested.
        let trapped = unsafe { launch.run(&|| (function.kernel)(argument)) }.unwrap();
        lock().contexts.entry(handle).and_modify(|context| {
            context.running.remove(&number);
            context.fault = context.fault.or(trapped.then_some(LAUNCH_FAILED));
        });
        LAUNCH_ENDED.notify_all();
    });
    Ok(())
}
