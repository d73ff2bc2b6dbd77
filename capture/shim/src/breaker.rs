//! Ending a context whose kernel waits for threads that have exited.
//!
//! A kernel of gpulog's can't do that: the stuck blocks may fill the GPU, and a launch waits behind the program's own
//! copy, free or load. A store by a stream needs no multiprocessor and waits for no other call. So a stream stores to a
//! page that the GPU may only read, and the driver answers as it does to a trap.

use crate::exiting::unless_exiting;
use gpulog_capture::journal::Journal;
use gpulog_cuda::{self as cuda, Context, Device, DevicePtr, Status, Stream};
use gpulog_log::ring::region::Region;
use gpulog_process::stopwatch::{Stopwatch, TICK};
use gpulog_process::threads::Background;
use std::ffi::CStr;
use std::time::Duration;

const PAGE_BYTES: u64 = 4_096;
const STRAY_KERNEL: &CStr = c".version 6.3\n.target sm_70\n.address_size 64\n.visible .entry gpulog_stray() \
    { .reg .u64 to; mov.u64 to, 8; st.volatile.global.u64 [to], to; ret; }\n";
/// How long each way gets. Either took under 0.4 s on an H200 with driver 580.
const STORE_ENDS_WITHIN: Duration = Duration::from_secs(2);
const STRAY_ENDS_WITHIN: Duration = Duration::from_secs(20);

/// What the store needs. It is made early, since the calls that make it can wait for kernels.
#[derive(Clone, Copy)]
struct Store {
    context: Context<'static>,
    stream: Stream<'static>,
    page: DevicePtr,
}

/// See the module. It serves one context.
pub struct Breaker {
    /// `None` if the GPU has no such pages.
    store: Option<Store>,
    _page: Option<Region>,
}

impl Store {
    /// # Safety
    /// The page must stay mapped until the context has ended.
    unsafe fn prepare(context: Context<'static>, page: &Region) -> Result<Store, cuda::Error> {
        let current = context.enter_relaxed()?;
        let stream = current.new_urgent_stream()?;
        // SAFETY: the caller keeps the page mapped.
        unsafe { cuda::register_read_only_host_memory(page.as_ptr(), page.bytes() as usize) }?;
        Ok(Store { context, stream, page: cuda::device_address_of(page.as_ptr())? })
    }

    fn make(self) -> Status {
        let _current = self.context.enter_relaxed()?;
        // SAFETY: the page is gpulog's own.
        unsafe { self.stream.store(self.page, 1) }
    }
}

/// An illegal address ends every context that the process has on that GPU, and a new context gets turns of its own.
fn stray_in_another_context(device: Device) -> Status {
    let current = device.new_context()?.enter()?;
    let kernel = current.load_ptx(STRAY_KERNEL)?.function(c"gpulog_stray")?;
    // SAFETY: the kernel takes no argument, and its one store is to the page at zero, which is never mapped.
    unsafe { kernel.launch_block(1, Stream::LEGACY, &[]) }?;
    current.synchronize()
}

/// Makes driver calls that may never return, and returns whether the context has ended within `limit`.
fn ends_context(is_over: &dyn Fn() -> bool, limit: Duration, calls: impl FnOnce() -> Status + Send + 'static) -> bool {
    let (calls, mut waited) = (Background::start(|| unless_exiting(calls)), Stopwatch::start());
    while waited.elapsed() < limit {
        if is_over() {
            return true;
        }
        match calls.wait(Duration::ZERO) {
            Ok(Err(error)) if !error.is_sticky() => return false,
            _ => std::thread::sleep(TICK),
        }
    }
    false
}

impl Breaker {
    /// # Safety
    /// It must not be dropped before the context has ended.
    pub unsafe fn new(context: Context<'static>) -> Breaker {
        let page = Region::anonymous(PAGE_BYTES).ok();
        // The driver pins only a page that exists.
        page.iter().for_each(|page| page.set(0, 0));
        // SAFETY: the result keeps the page, and the caller keeps the result.
        let store = page.as_ref().and_then(|page| unsafe { Store::prepare(context, page) }.ok());
        Breaker { store, _page: page }
    }

    /// Returns once the context `is_over`. If nothing ends it, the process is aborted, since it would hang.
    pub fn end_context(&self, device: Device, is_over: &dyn Fn() -> bool, journal: &Journal) {
        // A stream may share its queue in the hardware with one that is stuck.
        let has_ended = self.store.is_some_and(|store| ends_context(is_over, STORE_ENDS_WITHIN, move || store.make()))
            || ends_context(is_over, STRAY_ENDS_WITHIN, move || stray_in_another_context(device));
        if !has_ended {
            journal.say("the driver does not let gpulog stop that launch, so gpulog aborts the process");
            std::process::abort();
        }
    }
}
