//! A context of the mock driver with one module in it, and a `Logger` over that.

use gpulog::{Builder, Error, Logger};
use gpulog_device::cpu::Launch;
use gpulog_host::driver::cuda::{CudaDriver, KeptContext};
use gpulog_host::driver::{Driver, Handle};
use gpulog_host::logger::{builder, core_of};
use libloading::Library;
use std::ffi::{CStr, c_char, c_void};
use std::sync::{Arc, LazyLock, Mutex};

/// A `CUresult`.
pub type Code = u32;
pub const DEINITIALIZED: Code = 4;
pub const CONTEXT_IS_DESTROYED: Code = 709;
/// A fault that leaves the other contexts of its GPU alone, which an illegal address does not.
pub const MISALIGNED_ADDRESS: Code = 716;
const LAUNCH_FAILED: Code = 719;
const UNKNOWN: Code = 999;

/// The mock's words for a call that was refused, and for a trap.
pub const REFUSED: &str = "error 999 (MOCK_ERROR)";
pub const TRAPPED: &str = "error 719 (MOCK_ERROR)";

const PTX: &CStr = c".target sm_90\n.global .u64 gpulog_link[2];";

/// It has the soname of the real driver, so gpulog gets it too once it is loaded.
static MOCK: LazyLock<Library> = LazyLock::new(|| {
    // SAFETY: the mock has no constructor. Cargo builds it beside the tests that depend on its package.
    unsafe { Library::new(std::env::current_exe().unwrap().with_file_name("libgpulog_mock_cuda.so")) }.unwrap()
});

/// Calls a function of the mock, and returns its code.
macro_rules! call {
    ($name:ident($($argument:expr => $type:ty),*)) => {
        // SAFETY: each use gives the types that the mock declares, and handles that came from the mock.
        unsafe { MOCK.get::<extern "C" fn($($type),*) -> Code>(stringify!($name)) }.unwrap()($($argument),*)
    };
}

#[derive(Clone, Copy, Debug)]
pub enum Call {
    Read,
    Write,
    Wait,
}

impl Call {
    fn function(self) -> &'static CStr {
        match self {
            Call::Read => c"cuMemcpyDtoHAsync_v2",
            Call::Write => c"cuMemcpyHtoDAsync_v2",
            Call::Wait => c"cuCtxSynchronize",
        }
    }
}

/// How often device memory was freed, and how often a kernel could still have reached it then.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Frees {
    pub all: u32,
    pub too_soon: u32,
}

/// A context, which is never destroyed, and its module.
pub struct Gpu {
    context: usize,
    module: usize,
    /// One for each launch, so that all can run at once.
    streams: Mutex<Vec<usize>>,
}

/// One block, and what each of its threads does.
struct Kernel {
    threads: u32,
    body: Box<dyn Fn() + Send + Sync>,
}

/// The mock calls this for a launch. The kernel's macros need the launch to be run by this program's copy of gpulog.
extern "C" fn run_kernel(kernel: Box<Kernel>, control: u64, level: u32, number: u64) -> Code {
    assert!(control != 0, "the module is not attached");
    let launch = Launch { control, level, number, grid: [1; 3], block: [kernel.threads, 1, 1] };
    // SAFETY: a `Logger` has set the link, and whether it keeps its memory long enough is what is tested.
    let has_trapped = unsafe { launch.run(&kernel.body) }.unwrap();
    if has_trapped { LAUNCH_FAILED } else { 0 }
}

impl Gpu {
    pub fn new(ordinal: i32) -> Arc<Gpu> {
        let (mut context, mut module) = (0, 0);
        assert_eq!(call!(cuCtxCreate_v2(&mut context => &mut usize, 0 => u32, ordinal => i32)), 0);
        assert_eq!(call!(cuModuleLoadData(&mut module => &mut usize, PTX.as_ptr() => *const c_char)), 0);
        call!(cuCtxPopCurrent_v2(&mut 0 => &mut usize));
        Arc::new(Gpu { context, module, streams: Mutex::default() })
    }

    /// Makes calls with this context as the current one.
    fn enter<R>(&self, calls: impl FnOnce() -> R) -> R {
        call!(cuCtxPushCurrent_v2(self.context => usize));
        let result = calls();
        call!(cuCtxPopCurrent_v2(&mut 0 => &mut usize));
        result
    }

    /// gpulog's driver for this context.
    pub fn driver(&self) -> CudaDriver {
        // SAFETY: the context is never destroyed.
        CudaDriver::new(unsafe { KeptContext::borrowed(Handle(self.context as *mut c_void), None) }.unwrap()).unwrap()
    }

    /// Launches one thread of a library's kernel `flood`, which prints `messages` lines, and waits.
    pub fn flood(&self, library: *mut c_void, messages: u32) {
        let (mut kernel, name, arguments) = (0, c"flood".as_ptr(), [&raw const messages]);
        let code = self.enter(|| {
            call!(cuLibraryGetKernel(&mut kernel => &mut usize, library => *mut c_void, name => *const c_char));
            call!(cuLaunchKernel(
                kernel => usize, 1 => u32, 1 => u32, 1 => u32, 1 => u32, 1 => u32, 1 => u32, 0 => u32, 0 => usize,
                arguments.as_ptr() => *const *const u32, 0 => usize
            ));
            call!(cuCtxSynchronize())
        });
        assert_eq!(code, 0);
    }

    /// The next so many calls fail, with an error that says nothing of the kernels.
    pub fn refuse(&self, call: Call, times: u32) {
        let name = call.function().as_ptr();
        let code = self.enter(|| call!(mock_fail_in_context(name => *const c_char, UNKNOWN => Code, times => u32)));
        assert_eq!(code, 0);
    }

    /// Ends the context, once its kernels have ended.
    pub fn end_with(&self, code: Code) {
        self.wait();
        self.end_at_once(code);
    }

    pub fn end_at_once(&self, code: Code) {
        assert_eq!(self.enter(|| call!(mock_end_context(code => Code))), 0);
    }

    /// Starts one block, and does not wait. A trap ends the context.
    pub fn launch(&self, threads: u32, body: impl Fn() + Send + Sync + 'static) {
        type Runner = extern "C" fn(Box<Kernel>, u64, u32, u64) -> Code;
        let (kernel, mut stream) = (Box::new(Kernel { threads, body: Box::new(body) }), 0);
        let code = self.enter(|| {
            call!(cuStreamCreate(&mut stream => &mut usize, 1 => u32));
            call!(mock_launch(self.module => usize, stream => usize, run_kernel => Runner, kernel => Box<Kernel>))
        });
        assert_eq!(code, 0);
        self.streams.lock().unwrap().push(stream);
    }

    /// Waits for the kernels, or for the context's end, with no call that a test may have asked to be refused.
    pub fn wait(&self) {
        for stream in self.streams.lock().unwrap().drain(..) {
            self.enter(|| call!(cuStreamSynchronize(stream => usize)));
        }
    }

    pub fn frees(&self) -> Frees {
        let Frees { mut all, mut too_soon } = Frees::default();
        assert_eq!(self.enter(|| call!(mock_count_frees(&mut all => &mut u32, &mut too_soon => &mut u32))), 0);
        Frees { all, too_soon }
    }
}

/// A `CUlibrary`, which is never unloaded.
pub fn load_library() -> *mut c_void {
    let mut library = std::ptr::null_mut();
    assert_eq!(call!(cuLibraryLoadData(&mut library => &mut *mut c_void, PTX.as_ptr() => *const c_char)), 0);
    library
}

/// The `Logger` is dropped first.
pub struct Rig {
    pub log: Logger,
    pub gpu: Arc<Gpu>,
    pub folder: tempfile::TempDir,
}

impl Rig {
    pub fn new(builder: Builder) -> Rig {
        let gpu = Gpu::new(0);
        Rig::on(gpu.driver(), gpu, builder)
    }

    /// `driver` is that of `gpu`, or stands in front of it.
    pub fn on(driver: impl Driver, gpu: Arc<Gpu>, builder: Builder) -> Rig {
        let folder = tempfile::tempdir().unwrap();
        let log = builder::build(builder.dir(folder.path()), Arc::new(driver)).unwrap();
        // SAFETY: the module is never unloaded.
        unsafe { core_of(&log).attach_module(Handle(gpu.module as *mut c_void)) }.unwrap();
        Rig { log, gpu, folder }
    }

    pub fn synchronize(&self) -> Result<(), Error> {
        let core = core_of(&self.log);
        // SAFETY: it names no stream.
        core.conclude(unsafe { core.wait(None, None) }?)
    }
}

pub fn quiet() -> Builder {
    Logger::builder().console(false).filter("info").capacity(64 << 10)
}
