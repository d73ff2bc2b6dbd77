//! Keeping a program from running past a fault while the driver dumps core.
//!
//! With core dumps on, a kernel that faults finishes as if it had not, and a wait for it succeeds. Only later kernels
//! are held, until the dump ends the process. So each wait is followed by an empty kernel, which has to finish too.

use gpulog_cuda::{Context, Error, Function, OrRefused, Refused, Status, Stream};
use gpulog_process::sync::Mutex;
use gpulog_trail::{Markers, TrailWriter};
use std::ffi::CStr;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{env, process, thread};

const KERNEL: &CStr = c".version 6.3\n.target sm_70\n.address_size 64\n.visible .entry gpulog_dump_guard() { ret; }\n";
/// The empty kernel may also wait because others fill the GPU. It is given up on if no dump has begun after this long.
const DUMP_BEGINS_WITHIN: Duration = Duration::from_secs(1);
/// It usually takes some microseconds, so the wait spins at first.
const SPIN: Duration = Duration::from_micros(200);

#[derive(Default)]
struct Checked {
    /// Every launch up to this number had finished before the last empty kernel.
    launched: u64,
    /// Whether that kernel was given up on, and may still wait.
    is_overdue: bool,
}

/// See the module. It serves one context.
pub struct DumpGuard<'a> {
    context: Context<'a>,
    kernel: Function<'a>,
    stream: Stream<'a>,
    /// Where the driver writes this process's dump.
    dump: PathBuf,
    checked: Mutex<Checked>,
}

impl<'a> DumpGuard<'a> {
    /// Make it before the context's first launch, since loading a module waits for the kernels that run.
    pub fn new(context: Context<'a>) -> Result<DumpGuard<'a>, Refused> {
        let current = context.enter_relaxed().or_refused("use the context")?;
        let module = current.load_ptx(KERNEL).or_refused("load a kernel")?;
        let kernel = module.function(c"gpulog_dump_guard").or_refused("load a kernel")?;
        let stream = current.new_urgent_stream().or_refused("make a stream")?;
        let dump = env::var("CUDA_COREDUMP_FILE").unwrap_or_default().replace("%p", &process::id().to_string()).into();
        Ok(DumpGuard { context, kernel, stream, dump, checked: Mutex::default() })
    }

    /// After a wait that has succeeded. If a launch has faulted, this does not return.
    pub fn hold_if_faulted(&self, trail: &TrailWriter) {
        let mut checked = self.checked.lock();
        let (launched, is_idle) = (trail.launched(), trail.markers() == Markers::On && !trail.is_busy());
        if launched == checked.launched {
            return;
        }
        checked.is_overdue = self.run_kernel(checked.is_overdue) == Err(Error::NOT_READY);
        if is_idle && !checked.is_overdue {
            checked.launched = launched;
        }
    }

    /// Runs the empty kernel, and gives `NOT_READY` if that is given up on.
    fn run_kernel(&self, is_overdue: bool) -> Status {
        let _current = self.context.enter_relaxed()?;
        let patience = if is_overdue && self.stream.query() == Err(Error::NOT_READY) {
            Duration::ZERO
        } else {
            // SAFETY: the kernel takes no argument, and touches no memory.
            let _ = unsafe { self.kernel.launch_block(1, self.stream, &[]) };
            DUMP_BEGINS_WITHIN
        };
        let began = Instant::now();
        loop {
            let status = self.stream.query();
            if status != Err(Error::NOT_READY) || (began.elapsed() >= patience && !self.dump.exists()) {
                return status;
            }
            if began.elapsed() >= SPIN {
                thread::sleep(SPIN);
            }
        }
    }
}
