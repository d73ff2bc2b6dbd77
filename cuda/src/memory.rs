//! Device memory, and host memory that kernels can reach. All of this acts in the current context.

use crate::api::{self, output};
use crate::context::Current;
use crate::error::{Error, Status};
use crate::handles::{Context, DevicePtr, Stream};
use std::ffi::c_uint;

const HOST_REGISTER_DEVICE_MAP: c_uint = 2;
const HOST_REGISTER_READ_ONLY: c_uint = 8;
const POINTER_ATTRIBUTE_CONTEXT: c_uint = 1;

/// Lets kernels reach host memory.
///
/// # Safety
/// The memory must stay mapped until it is unregistered.
pub unsafe fn register_host_memory(host: *mut u8, bytes: usize) -> Status {
    // SAFETY: the caller keeps the memory mapped.
    unsafe { api::cuMemHostRegister_v2(host, bytes, HOST_REGISTER_DEVICE_MAP) }
}

/// The same for memory that the GPU may only read. Not every GPU offers that.
///
/// # Safety
/// The memory must stay mapped until it is unregistered.
pub unsafe fn register_read_only_host_memory(host: *mut u8, bytes: usize) -> Status {
    // SAFETY: the caller keeps the memory mapped.
    unsafe { api::cuMemHostRegister_v2(host, bytes, HOST_REGISTER_DEVICE_MAP | HOST_REGISTER_READ_ONLY) }
}

/// Undoes [`register_host_memory`].
///
/// # Safety
/// No kernel may use the memory any more.
pub unsafe fn unregister_host_memory(host: *mut u8) -> Status {
    // SAFETY: the caller promises that no kernel uses the memory.
    unsafe { api::cuMemHostUnregister(host) }
}

/// Where kernels find registered host memory. The driver only looks the address up.
pub fn device_address_of(host: *mut u8) -> Result<DevicePtr, Error> {
    output(|address| api::cuMemHostGetDevicePointer_v2(address, host, 0))
}

impl Current<'_> {
    /// Allocates device memory, aligned to 256 bytes.
    pub fn allocate(&self, bytes: usize) -> Result<DevicePtr, Error> {
        output(|address| api::cuMemAlloc_v2(address, bytes))
    }
}

impl DevicePtr {
    /// Frees an allocation, once all of the context's work has finished. Unlike a synchronize, this ruins no capture.
    ///
    /// # Safety
    /// No later kernel or copy may use the memory.
    pub unsafe fn free(self) -> Status {
        // SAFETY: the caller promises that nothing uses the memory afterwards.
        unsafe { api::cuMemFree_v2(self) }
    }

    /// The context that has the memory, if the driver knows it.
    ///
    /// # Safety
    /// The memory must stay allocated while the result is used for more than its address.
    pub unsafe fn context<'a>(self) -> Option<Context<'a>> {
        let mut context = Context::NULL;
        // SAFETY: the value of this attribute is a `CUcontext`.
        unsafe { api::cuPointerGetAttribute((&raw mut context).cast(), POINTER_ATTRIBUTE_CONTEXT, self) }.ok()?;
        context.non_null()
    }

    /// The bytes from here to the end of the allocation.
    pub fn bytes_to_end(self) -> Result<u64, Error> {
        let mut start = DevicePtr::default();
        let bytes = output(|bytes| api::cuMemGetAddressRange_v2(&mut start, bytes, self))?;
        Ok(start.0.saturating_add(bytes).saturating_sub(self.0))
    }

    /// Copies to the host, behind the work of the legacy default stream. The driver refuses a range that is not
    /// allocated.
    pub fn read(self, words: &mut [u32]) -> Status {
        // SAFETY: the driver writes only the bytes of `words`, and has finished when it returns.
        unsafe { api::cuMemcpyDtoH_v2(words.as_mut_ptr(), self, size_of_val(words)) }
    }
}

impl Stream<'_> {
    /// Copies to the host in this stream, and waits for the stream. The driver refuses a range that is not allocated.
    pub fn read(self, from: DevicePtr, words: &mut [u64]) -> Status {
        // SAFETY: the driver writes only the bytes of `words`, which stay borrowed until the wait has ended.
        unsafe { api::cuMemcpyDtoHAsync_v2(words.as_mut_ptr(), from, size_of_val(words), self) }?;
        self.synchronize()
    }

    /// Has the stream store a word, with no kernel and no copy engine.
    ///
    /// # Safety
    /// The word must be the caller's to change.
    pub unsafe fn store(self, to: DevicePtr, value: u32) -> Status {
        // SAFETY: the caller answers for the target.
        unsafe { api::cuStreamWriteValue32_v2(self, to, value, 0) }
    }

    /// Copies to the device in this stream, and waits for the stream.
    ///
    /// # Safety
    /// The range must be the caller's to change.
    pub unsafe fn write(self, to: DevicePtr, words: &[u64]) -> Status {
        // SAFETY: the caller answers for the target, and `words` stay borrowed until the wait has ended.
        unsafe { api::cuMemcpyHtoDAsync_v2(to, words.as_ptr(), size_of_val(words), self) }?;
        self.synchronize()
    }
}
