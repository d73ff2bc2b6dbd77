//! The calls of CUDA or HIP that a translation unit supplies, and a driver over them for where NVIDIA's does not serve.

use crate::boundary::from_c;
use gpulog_host::driver::{Clock, Driver, DriverError, DriverErrorKind, Handle, Symbol};
use gpulog_host::registry::Vendor;
use gpulog_log::Error;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// The cause in a `gpulog_status` when the call succeeded. Any value that is not a `GPULOG_CAUSE_` constant means a
/// failure for which only the runtime's message is known.
pub const GPULOG_CAUSE_NONE: u32 = 0;
/// Cause: the error that the runtime reports after a trap.
pub const GPULOG_CAUSE_TRAP: u32 = 1;
/// Cause: the process is exiting, and the runtime has already shut down.
pub const GPULOG_CAUSE_SHUT_DOWN: u32 = 2;
/// Cause: a launch was rejected.
pub const GPULOG_CAUSE_LAUNCH: u32 = 3;
/// Cause: an argument of a launch or of another call was not valid.
pub const GPULOG_CAUSE_VALUE: u32 = 4;
/// Cause: the runtime does not know the symbol, or does not know it yet.
pub const GPULOG_CAUSE_SYMBOL: u32 = 5;

/// Runtime vendor: NVIDIA, with CUDA.
#[expect(dead_code, reason = "only the header names it")]
pub const GPULOG_VENDOR_NVIDIA: u32 = 0;
/// Runtime vendor: AMD, with HIP.
pub const GPULOG_VENDOR_AMD: u32 = 1;

/// Internal to gpulog's headers. The result of a call to the CUDA or HIP runtime.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct gpulog_status {
    pub(crate) cause: u32,
    name: *const c_char,
    text: *const c_char,
}

/// Internal to gpulog's headers. The device that a ring belongs to.
#[repr(C)]
pub struct gpulog_device {
    ordinal: c_int,
    name: [c_char; 256],
    /// The offset that converts the device's clock to nanoseconds since 1970.
    clock_offset: u64,
    /// The nanoseconds per tick of the device's clock, or zero if the clock counts nanoseconds.
    clock_scale: u64,
    /// The stream for gpulog's copies, so that they do not wait for any kernel.
    stream: *mut c_void,
}

/// Internal to gpulog's headers. A translation unit, with functions that call the runtime that the unit was compiled
/// with. No function changes the calling thread's current device.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct gpulog_unit {
    /// This field and `wire_version` come first in every release, so that the library can reject a unit from another
    /// release.
    pub(crate) vendor: u32,
    /// The wire protocol version of the header that the unit was compiled with.
    pub(crate) wire_version: u32,
    pub(crate) current_device: unsafe extern "C" fn(ordinal: *mut c_int) -> gpulog_status,
    /// Fills in every field of `device` except the ordinal.
    open: unsafe extern "C" fn(device: *mut gpulog_device) -> gpulog_status,
    close: unsafe extern "C" fn(device: *const gpulog_device) -> gpulog_status,
    map: unsafe extern "C" fn(device: *const gpulog_device, host: *mut c_void, bytes: usize) -> gpulog_status,
    mapped_at: unsafe extern "C" fn(
        device: *const gpulog_device,
        host: *mut c_void,
        address: *mut *mut c_void,
    ) -> gpulog_status,
    unmap: unsafe extern "C" fn(device: *const gpulog_device, host: *mut c_void) -> gpulog_status,
    allocate:
        unsafe extern "C" fn(device: *const gpulog_device, bytes: usize, address: *mut *mut c_void) -> gpulog_status,
    release: unsafe extern "C" fn(device: *const gpulog_device, address: *mut c_void) -> gpulog_status,
    copy: unsafe extern "C" fn(
        device: *const gpulog_device,
        to: *mut c_void,
        from: *const c_void,
        bytes: usize,
    ) -> gpulog_status,
    /// Waits for `*stream`, or for the whole device if `stream` is null.
    wait: unsafe extern "C" fn(device: *const gpulog_device, stream: *const *mut c_void) -> gpulog_status,
    /// Finds the addresses of gpulog's two device symbols, the link and the gate. Searches `module`, or this unit if
    /// `module` is null.
    locate: unsafe extern "C" fn(
        device: *const gpulog_device,
        module: *mut c_void,
        symbols: *mut *mut c_void,
    ) -> gpulog_status,
    /// Returns the calling thread's last runtime error. If `take` is true, also clears the error.
    pub(crate) last_error: unsafe extern "C" fn(take: bool) -> gpulog_status,
}

/// The ends of the names, in CUDA and in HIP, of the errors that leave a context useless and have no cause of their
/// own.
const FAULTS: [&str; 5] = ["IllegalAddress", "MisalignedAddress", "Assert", "LaunchTimeOut", "ECCNotCorrectable"];

impl gpulog_status {
    pub(crate) fn checked(self) -> Result<(), DriverError> {
        if self.cause == GPULOG_CAUSE_NONE {
            return Ok(());
        }
        // SAFETY: a unit sets each pointer to null, or to one of its runtime's static texts.
        let [name, text] = [self.name, self.text].map(|text| unsafe { from_c(text) }.unwrap_or(c"").to_string_lossy());
        let kind = match self.cause {
            GPULOG_CAUSE_TRAP => DriverErrorKind::Trap,
            GPULOG_CAUSE_SHUT_DOWN => DriverErrorKind::ShutDown,
            _ if FAULTS.iter().any(|fault| name.ends_with(fault)) => DriverErrorKind::Fault,
            _ => DriverErrorKind::Passing,
        };
        Err(DriverError { kind, words: if name == text { name.into() } else { format!("{text} ({name})") } })
    }
}

impl gpulog_device {
    /// All that a unit of CUDA needs to know of it.
    pub(crate) fn new(ordinal: u32) -> gpulog_device {
        gpulog_device { ordinal: ordinal as c_int, name: [0; 256], clock_offset: 0, clock_scale: 0, stream: null_mut() }
    }
}

/// For one of the `GPULOG_VENDOR_` values.
pub(crate) fn vendor_of(value: u32) -> Vendor {
    if value == GPULOG_VENDOR_AMD { Vendor::Amd } else { Vendor::Nvidia }
}

impl gpulog_unit {
    pub(crate) fn vendor(&self) -> Vendor {
        vendor_of(self.vendor)
    }

    /// The addresses of the link and the gate of `module` or, with null, of this unit, if the runtime knows them.
    ///
    /// # Safety
    /// The unit must be loaded, and `module` be null or valid.
    pub(crate) unsafe fn find(
        &self,
        device: &gpulog_device,
        module: *mut c_void,
    ) -> Result<Option<[u64; 2]>, DriverError> {
        let mut symbols = [null_mut(); 2];
        // SAFETY: the caller keeps the unit and the module loaded, and the unit writes the two symbols that there is
        // room for.
        match unsafe { (self.locate)(device, module, symbols.as_mut_ptr()) } {
            status if status.cause == GPULOG_CAUSE_SYMBOL => Ok(None),
            status => status.checked().map(|()| Some(symbols.map(|symbol| symbol as u64))),
        }
    }

    /// Waits for a stream as this unit's code names it, or with none for the device.
    ///
    /// # Safety
    /// The unit must be loaded, and the stream valid.
    pub(crate) unsafe fn wait_for(&self, device: &gpulog_device, stream: Option<Handle>) -> Result<(), DriverError> {
        let stream = stream.as_ref().map_or(std::ptr::null(), |stream| &raw const stream.0);
        // SAFETY: the caller keeps the unit loaded and the stream valid.
        unsafe { (self.wait)(device, stream) }.checked()
    }
}

/// One device, through one unit's runtime.
pub(crate) struct Runtime {
    unit: gpulog_unit,
    pub(crate) device: gpulog_device,
    /// The ring, while it is mapped for the device.
    mapped: AtomicPtr<c_void>,
}

// SAFETY: any thread may call a runtime, with any of its handles.
unsafe impl Send for Runtime {}
// SAFETY: only `mapped` changes after `open`, and that is an atomic.
unsafe impl Sync for Runtime {}

impl Runtime {
    /// # Safety
    /// The unit's code must stay loaded for ever.
    pub(crate) unsafe fn open(unit: gpulog_unit, ordinal: u32) -> Result<Runtime, Error> {
        let mut device = gpulog_device::new(ordinal);
        // SAFETY: the caller keeps the unit loaded, and the unit fills in a whole `gpulog_device`.
        unsafe { (unit.open)(&raw mut device) }.checked().map_err(|error| error.while_trying_to("use the GPU"))?;
        Ok(Runtime { unit, device, mapped: AtomicPtr::default() })
    }

    fn usable(&self) -> Result<&gpulog_device, DriverError> {
        if self.was_reset() { Err(DriverError::reset()) } else { Ok(&self.device) }
    }

    fn call(&self, call: impl FnOnce(&gpulog_device) -> gpulog_status) -> Result<(), DriverError> {
        call(self.usable()?).checked()
    }
}

impl Driver for Runtime {
    fn device(&self) -> (Option<u32>, String) {
        let name = self.device.name.map(|byte| byte as u8);
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
        (Some(self.device.ordinal as u32), name.to_string_lossy().into_owned())
    }

    fn clock(&self) -> Clock {
        Clock::Device { offset: self.device.clock_offset }
    }

    unsafe fn register(&self, host: *mut u8, bytes: usize) -> Result<u64, DriverError> {
        let mut address = null_mut();
        // SAFETY: the caller keeps the memory mapped, and no kernel can have used it while it has no address.
        unsafe {
            self.call(|device| (self.unit.map)(device, host.cast(), bytes))?;
            self.call(|device| (self.unit.mapped_at)(device, host.cast(), &raw mut address))
                .inspect_err(|_| self.unregister(host))?;
        }
        self.mapped.store(host.cast(), Relaxed);
        Ok(address as u64)
    }

    unsafe fn unregister(&self, host: *mut u8) {
        // SAFETY: the caller promises that no kernel uses the memory any more.
        // The call fails only in a dead context, which holds nothing that matters.
        if self.call(|device| unsafe { (self.unit.unmap)(device, host.cast()) }).is_ok() {
            self.mapped.store(null_mut(), Relaxed);
        }
    }

    fn allocate(&self, bytes: usize) -> Result<u64, DriverError> {
        let mut address = null_mut();
        // SAFETY: the unit stays loaded for ever, and writes one pointer to `address`.
        self.call(|device| unsafe { (self.unit.allocate)(device, bytes, &raw mut address) }).map(|()| address as u64)
    }

    unsafe fn free(&self, address: u64) {
        // SAFETY: the caller promises that no kernel uses the memory any more.
        let _ = self.call(|device| unsafe { (self.unit.release)(device, address as _) });
    }

    unsafe fn read(&self, address: u64, words: &mut [u64]) -> Result<(), DriverError> {
        // SAFETY: the caller promises a range of device memory as long as `words`, and the copy ends before the call
        // returns.
        self.call(|device| unsafe {
            (self.unit.copy)(device, words.as_mut_ptr().cast(), address as _, size_of_val(words))
        })
    }

    unsafe fn write(&self, address: u64, words: &[u64]) -> Result<(), DriverError> {
        // SAFETY: the caller promises a range that gpulog may change, and the copy ends before the call returns.
        self.call(|device| unsafe { (self.unit.copy)(device, address as _, words.as_ptr().cast(), size_of_val(words)) })
    }

    fn wait_idle(&self) -> Result<(), DriverError> {
        // SAFETY: the unit stays loaded for ever, and is given no stream.
        unsafe { self.unit.wait_for(self.usable()?, None) }
    }

    unsafe fn wait_stream(&self, stream: Handle) -> Result<(), DriverError> {
        // SAFETY: the unit stays loaded for ever, and the caller keeps the stream valid.
        unsafe { self.unit.wait_for(self.usable()?, Some(stream)) }
    }

    unsafe fn find_symbol(&self, module: Handle, symbol: Symbol) -> Result<Option<u64>, DriverError> {
        // SAFETY: the unit stays loaded for ever, and the caller keeps the module loaded.
        let found = unsafe { self.unit.find(self.usable()?, module.0) }?;
        Ok(found.map(|[link, gate]| if symbol == Symbol::Link { link } else { gate }))
    }

    /// The stream and every address are stale then.
    fn was_reset(&self) -> bool {
        let host = self.mapped.load(Relaxed);
        // SAFETY: it only looks the address up.
        !host.is_null()
            && unsafe { (self.unit.mapped_at)(&self.device, host, &mut null_mut()) }.cause == GPULOG_CAUSE_VALUE
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        // A ring that is still mapped means a context that died or was reset, and took the stream with it.
        if self.mapped.get_mut().is_null() {
            // SAFETY: the stream is this driver's own, and idle.
            unsafe { (self.unit.close)(&self.device) };
        }
    }
}
