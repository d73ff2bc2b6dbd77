//! A failed assertion whose threads wait, as a hook sees it. Later launches of its stream have not run, so memory still
//! has the values that have failed.

use gpulog_capture::mailbox::Mailbox;
use gpulog_cuda::Device;
use gpulog_log::Error;
use gpulog_trail::TrailWriter;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// How long a hook may read. It has to be well below the time after which the threads give up.
const LONGEST_READING: Duration = Duration::from_secs(2);

static HOOK: OnceLock<fn(&Held<'_>)> = OnceLock::new();

/// Has `hook` called for each failed assertion, before its report is made. It holds for contexts that get their first
/// launch later. The hook must not call the driver or take the GIL, since the program may be waiting for this kernel.
pub fn on_held(hook: fn(&Held<'_>)) {
    let _ = HOOK.set(hook);
}

pub fn has_hook() -> bool {
    HOOK.get().is_some()
}

/// Why memory was not read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadError {
    /// The range is not within allocations that are live.
    NotAllocated,
    /// The hook has had its time, or the context has ended.
    TimedOut,
}

/// See the module.
pub struct Held<'a> {
    pub trail: &'a Arc<TrailWriter>,
    /// The assertion as its report will have it.
    pub error: &'a Error,
    /// The GPU that reads. A read of another GPU's memory may end the context.
    pub device: Device,
    reader: Reader<'a>,
    began: Instant,
}

/// What reads memory for a hook.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub mailbox: &'a Mailbox,
    pub is_allocated: &'a dyn Fn(Range<u64>) -> bool,
}

/// Returns whether there is a hook.
pub fn call_hook(trail: &Arc<TrailWriter>, error: &Error, device: Device, reader: Reader<'_>) -> bool {
    let held = Held { trail, error, device, reader, began: Instant::now() };
    HOOK.get().map(|hook| catch_unwind(AssertUnwindSafe(|| hook(&held)))).is_some()
}

impl Held<'_> {
    /// Reads device memory, at any alignment.
    pub fn read(&self, address: u64, into: &mut [u8]) -> Result<(), ReadError> {
        let end = address.checked_add(into.len() as u64).ok_or(ReadError::NotAllocated)?;
        if !(self.reader.is_allocated)(address..end) {
            return Err(ReadError::NotAllocated);
        }
        let mut done = 0;
        while done < into.len() {
            if self.began.elapsed() >= LONGEST_READING {
                return Err(ReadError::TimedOut);
            }
            done +=
                self.reader.mailbox.read_some(address + done as u64, &mut into[done..]).or(Err(ReadError::TimedOut))?;
        }
        Ok(())
    }
}
