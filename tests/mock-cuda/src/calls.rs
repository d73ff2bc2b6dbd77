//! The driver's functions for devices, contexts, waits and memory. Handles are numbers.

use crate::boundary::{functions, words};
use crate::memory;
use crate::state::*;
use crate::streams::enqueue;
use std::ffi::c_char;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

/// As the real one does at an exit, when no other thread may call it.
extern "C" fn take_itself_apart() {
    lock().is_coming_apart = true;
    std::thread::sleep(std::time::Duration::from_millis(300));
    lock().is_coming_apart = false;
}

fn copy(to: u64, from: u64, bytes: usize) -> Result<(), Code> {
    in_context(|_| ())?;
    words(to, bytes).iter().zip(words(from, bytes)).for_each(|(to, from)| to.store(from.load(SeqCst), SeqCst));
    Ok(())
}

/// How often each device's primary context is retained.
static RETAINS: [AtomicUsize; DEVICES as usize] = [const { AtomicUsize::new(0) }; DEVICES as usize];

fn end_primary_context(device: i32) {
    let mut state = lock();
    let ended = state.primaries.remove(&device);
    state.destroyed.extend(ended);
}

functions! {
    fn cuInit(_: u32) {
        crate::dumps::listen();
        if std::env::var_os("MOCK_CUDA_SLOW_EXIT").is_some() {
            // SAFETY: the hook takes nothing and does not unwind.
            unsafe { libc::atexit(take_itself_apart) };
        }
    }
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
        RETAINS[device as usize].fetch_add(1, SeqCst);
    }
    fn cuDevicePrimaryCtxRelease_v2(device: i32) {
        let was_last = RETAINS[device as usize].fetch_sub(1, SeqCst) == 1;
        // Other tests go on to use the context.
        if was_last && std::env::var_os("MOCK_CUDA_LAST_RELEASE_ENDS").is_some() {
            end_primary_context(device);
        }
    }
    fn cuDevicePrimaryCtxReset_v2(device: i32) { end_primary_context(device) }
    fn cuCtxCreate_v2(context: &mut usize, _: u32, device: i32) {
        *context = lock().new_context(device);
        cuCtxPushCurrent_v2(*context);
    }
    fn cuCtxCreate_v4(context: &mut usize, _: usize, flags: u32, device: i32) { cuCtxCreate_v2(context, flags, device); }
    fn cuCtxDestroy_v2(context: usize) {
        let _ = wait(None);
        STACK.with(|stack| stack.borrow_mut().retain(|&other| other != context));
        // The real one would read freed memory.
        lock().destroyed.insert(context);
    }
    fn cuCtxAttach(context: &mut usize, _: u32) {
        in_context(|context| context.attachments += 1)?;
        *context = current()?
    }
    fn cuCtxDetach(context: usize) {
        if in_context(|context| context.attachments.checked_sub(1).map(|left| context.attachments = left))?.is_none() {
            cuCtxDestroy_v2(context);
        }
    }
    fn cuCtxGetCurrent(context: &mut usize) { *context = current().unwrap_or(0) }
    fn cuCtxGetDevice(device: &mut i32) { *device = in_context(|context| context.device)? }
    fn cuCtxPushCurrent_v2(context: usize) {
        assert!(!lock().destroyed.contains(&context), "a context is used after its end");
        STACK.with(|stack| stack.borrow_mut().push(context))
    }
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
    fn cuStreamCreate(stream: &mut usize, flags: u32) {
        let (context, mut state) = (current()?, lock());
        *stream = state.new_number();
        state.streams.insert(*stream, (context, flags));
    }
    fn cuStreamCreateWithPriority(stream: &mut usize, flags: u32, _: i32) { cuStreamCreate(stream, flags); }
    fn cuStreamGetFlags(stream: usize, flags: &mut u32) { *flags = lock().streams.get(&stream).map_or(0, |known| known.1) }
    fn cuStreamDestroy_v2(_: usize) {}
    fn cuStreamIsCapturing(stream: usize, status: &mut u32) {
        *status = in_context_of(stream, || in_context(|context| context.captures.contains_key(&stream)))?.into()
    }
    fn cuStreamQuery(stream: usize) {
        in_context(|context| context.running.values().all(|&on| on != canonical(stream)))?.then_some(()).ok_or(NOT_READY)?
    }
    fn cuStreamSynchronize(stream: usize) {
        if let Some(()) = in_context(|context| context.captures.get_mut(&stream).map(|code| *code = CAPTURE_INVALIDATED))? {
            return Err(CAPTURE_UNSUPPORTED);
        }
        in_context_of(stream, || wait(Some(stream)))?
    }

    fn cuMemHostRegister_v2(host: usize, _: usize, _: u32) { lock().registered.insert(host); }
    // Only gpulog calls it, and only for a page that the GPU may not write to.
    fn cuStreamWriteValue32_v2(stream: usize, _: usize, _: u32, _: u32) {
        enqueue(stream, Box::new(|_| Err(LAUNCH_FAILED)))?
    }
    fn cuMemHostGetDevicePointer_v2(address: &mut usize, host: usize, _: u32) {
        // Any address within the memory will do. Its end is not checked.
        *address = lock().registered.range(..=host).next().map(|_| host).ok_or(INVALID_VALUE)?
    }
    fn cuMemHostUnregister(host: usize) { lock().registered.remove(&host); }
    fn cuMemAlloc_v2(address: &mut usize, bytes: usize) {
        in_context(|_| ())?;
        *address = match bytes {
            memory::LARGE.. => memory::reserve(bytes)?,
            _ => vec![0u8; bytes + 256].leak().as_mut_ptr().expose_provenance().next_multiple_of(256),
        }
    }
    fn cuMemFree_v2(address: u64) {
        crate::controls::count_free(address)?;
        wait(None)?
    }
    fn cuMemcpyDtoHAsync_v2(to: u64, from: u64, bytes: usize, _: usize) { copy(to, from, bytes)? }
    fn cuMemcpyDtoH_v2(to: *mut u8, _: u64, bytes: usize) {
        wait(None)?;
        // SAFETY: the caller gives room for that many bytes, as the real driver requires. No kernel here writes to
        // memory.
        unsafe { to.write_bytes(0, bytes) }
    }
    fn cuMemcpyHtoDAsync_v2(to: u64, from: u64, bytes: usize, _: usize) { copy(to, from, bytes)? }
    fn cuMemcpyDtoDAsync_v2(to: u64, _: u64, _: usize, stream: usize) {
        // No other address faults, and nothing is copied.
        enqueue(stream, Box::new(move |_| if to == 0 { Err(ILLEGAL_ADDRESS) } else { Ok(()) }))?
    }
    fn cuMemsetD16Async(_: usize, _: u16, _: usize, stream: usize) {
        enqueue(stream, Box::new(|_| Err(ILLEGAL_ADDRESS)))?
    }
    fn cuPointerGetAttribute(context: &mut usize, _: u32, address: usize) {
        *context = *lock().modules.get(&address).ok_or(INVALID_VALUE)?
    }
}
