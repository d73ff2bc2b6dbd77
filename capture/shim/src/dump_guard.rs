//! Keeping a program from running past a fault while the driver dumps core.
//!
//! With core dumps on, a kernel that faults finishes as if it had not, and a wait for it succeeds. Only later kernels
//! are held, until the dump ends the process. So each wait is followed by an empty kernel, which has to finish too.

use crate::streams::{in_context, leaving_captures_intact};
use gpulog_capture::cuda::{self, Code, NOT_READY, Object, Refused, check};
use gpulog_process::sync::Mutex;
use gpulog_trail::{Markers, TrailWriter};
use std::path::PathBuf;
use std::ptr::{null, null_mut, with_exposed_provenance_mut};
use std::time::{Duration, Instant};
use std::{env, process, thread};

const KERNEL: &str = ".version 6.3\n.target sm_70\n.address_size 64\n.visible .entry gpulog_dump_guard() { ret; }\n\0";
const STREAM_NON_BLOCKING: u32 = 1;
/// The driver clamps it to the highest that the GPU has.
const HIGHEST_PRIORITY: i32 = -100;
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

/// See the module. It serves one context, and its handles go with that.
pub struct DumpGuard {
    context: usize,
    function: usize,
    stream: usize,
    /// Where the driver writes this process's dump.
    dump: PathBuf,
    checked: Mutex<Checked>,
}

fn handle(address: usize) -> Object {
    with_exposed_provenance_mut(address)
}

impl DumpGuard {
    /// Make it before the context's first launch, since loading a module waits for the kernels that run.
    ///
    /// # Safety
    /// The context must be valid.
    pub unsafe fn new(context: Object) -> Result<DumpGuard, Refused> {
        let (mut module, mut function, mut stream) = (null_mut(), null_mut(), null_mut());
        // SAFETY: the text ends with a zero, and each call writes to a local.
        let prepare = || unsafe {
            check("load a kernel", cuda::cuModuleLoadData(&raw mut module, KERNEL.as_ptr().cast()))?;
            check(
                "load a kernel",
                cuda::cuModuleGetFunction(&raw mut function, module, c"gpulog_dump_guard".as_ptr()),
            )?;
            check(
                "make a stream",
                cuda::cuStreamCreateWithPriority(&raw mut stream, STREAM_NON_BLOCKING, HIGHEST_PRIORITY),
            )
        };
        // SAFETY: the caller's promise.
        unsafe { in_context(context, || leaving_captures_intact(prepare)) }
            .unwrap_or_else(|code| check("use the context", code))?;
        let dump = env::var("CUDA_COREDUMP_FILE").unwrap_or_default().replace("%p", &process::id().to_string()).into();
        let [context, function, stream] = [context, function, stream].map(Object::expose_provenance);
        Ok(DumpGuard { context, function, stream, dump, checked: Mutex::default() })
    }

    /// After a wait that has succeeded. If a launch has faulted, it does not return.
    ///
    /// # Safety
    /// The context must be valid.
    pub unsafe fn hold_if_faulted(&self, trail: &TrailWriter) {
        let mut checked = self.checked.lock();
        let (launched, is_idle) = (trail.launched(), trail.markers() == Markers::On && !trail.is_busy());
        if launched == checked.launched {
            return;
        }
        // SAFETY: the caller's promise.
        let ran =
            unsafe { in_context(handle(self.context), || leaving_captures_intact(|| self.run(checked.is_overdue))) };
        checked.is_overdue = ran == Ok(NOT_READY);
        if is_idle && !checked.is_overdue {
            checked.launched = launched;
        }
    }

    /// Runs the empty kernel in the current context, which must be this guard's, and returns how it stands.
    unsafe fn run(&self, is_overdue: bool) -> Code {
        let (function, stream) = (handle(self.function), handle(self.stream));
        // SAFETY: the caller's promise keeps the stream valid.
        let query = || unsafe { cuda::cuStreamQuery(stream) };
        let patience = if is_overdue && query() == NOT_READY {
            Duration::ZERO
        } else {
            // SAFETY: the same keeps the function valid, which takes no argument.
            unsafe { cuda::cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, null(), null_mut()) };
            DUMP_BEGINS_WITHIN
        };
        let began = Instant::now();
        loop {
            let code = query();
            if code != NOT_READY || (began.elapsed() >= patience && !self.dump.exists()) {
                return code;
            }
            if began.elapsed() >= SPIN {
                thread::sleep(SPIN);
            }
        }
    }
}
