//! The self-test: gpulog links its writer into kernels of its own, and runs them on one GPU.
//!
//! It has a process to itself, since a wrong cubin could do anything.

use crate::catalogue::{Assertions, Catalogue, Reads};
use crate::compiler::{self, Compiler, Input};
use crate::cuda::{self, Object, Refused, check};
use crate::gpu::Gpu;
use crate::{cache, syscall_stack};
use gpulog_cubin::{SyscallStack, Writer};
use gpulog_host::Logger;
use gpulog_host::driver::Handle;
use gpulog_host::driver::cuda::{Context, CudaDriver};
use gpulog_host::logger::{builder, core_of};
use gpulog_log::{ErrorKind, Event};
use gpulog_protocol::capture;
use std::ffi::{CStr, c_uint};
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

/// `capture/writer/trial.cu`, compiled.
const KERNELS: &str = include_str!("../device/trial.ptx");
const THREADS: u32 = 64;
const FUNCTION_REGISTERS: c_uint = 4;

/// How far a trial goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Its kernels print. The one that asserts is linked and loaded, but not launched.
    Harmless,
    /// It ends with a failed assertion. The driver logs that as an Xid, which a cluster's health check may act on.
    WithTrap,
}

/// How a trial has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The writer can be used.
    Works {
        /// As the driver has compiled it.
        cubin: Vec<u8>,
        /// Where it can run without touching its caller's stack.
        stack: SyscallStack,
    },
    /// With why. Another try would end the same.
    Fails(String),
    /// The GPU could not be had, for this reason.
    Busy(String),
}

impl Answer {
    /// As a file holds it.
    pub fn to_bytes(&self) -> Vec<u8> {
        match self {
            Answer::Works { cubin, stack } => {
                [b"works\n", &stack.printf.to_le_bytes()[..], &stack.assert.to_le_bytes(), cubin].concat()
            }
            Answer::Fails(why) => format!("fails\n{why}").into_bytes(),
            Answer::Busy(why) => format!("busy\n{why}").into_bytes(),
        }
    }

    /// Undoes that.
    pub fn from_bytes(bytes: &[u8]) -> Option<Answer> {
        let why = |word: &[u8]| bytes.strip_prefix(word).map(|why| String::from_utf8_lossy(why).into_owned());
        if let Some(rest) = bytes.strip_prefix(b"works\n") {
            let (&printf, rest) = rest.split_first_chunk()?;
            let (&assert, cubin) = rest.split_first_chunk()?;
            let stack = SyscallStack { printf: u32::from_le_bytes(printf), assert: u32::from_le_bytes(assert) };
            return Some(Answer::Works { cubin: cubin.to_vec(), stack });
        }
        why(b"fails\n").map(Answer::Fails).or_else(|| why(b"busy\n").map(Answer::Busy))
    }
}

/// Why a trial stops early.
struct Stop(Answer);

impl From<Refused> for Stop {
    fn from(Refused { code, text }: Refused) -> Stop {
        Stop(if code == cuda::OUT_OF_MEMORY { Answer::Busy(text) } else { Answer::Fails(text) })
    }
}

impl From<gpulog_cubin::Error> for Stop {
    fn from(error: gpulog_cubin::Error) -> Stop {
        Stop(Answer::Fails(error.to_string()))
    }
}

/// What the machine lacks for now says nothing of the linking.
fn busy(why: impl ToString) -> Stop {
    Stop(Answer::Busy(why.to_string()))
}

fn expect(holds: bool, otherwise: &str) -> Result<(), Stop> {
    if holds { Ok(()) } else { Err(Stop(Answer::Fails(otherwise.to_owned()))) }
}

/// Runs the trial with the library `driver`, on the GPU with this UUID. The file `answer` always says how the trial would
/// stand if the process died now.
pub fn run(driver: &Path, uuid: u128, scope: Scope, answer: &Path) -> io::Result<()> {
    let outcome = load_driver(driver).and_then(|()| Trial::start(uuid)).and_then(|trial| {
        let dying = Answer::Fails("its process crashed or hung".to_owned());
        fs::write(answer, dying.to_bytes()).map_err(busy)?;
        trial.run(scope)
    });
    let bytes = outcome.unwrap_or_else(|Stop(answer)| answer).to_bytes();
    // Half of the writer's cubin must not pass for an answer.
    cache::write_atomically(answer, &bytes, 0o600)
        .or_else(|error| fs::write(answer, Answer::Busy(format!("its answer could not be saved: {error}")).to_bytes()))
}

/// Every later request for the driver's soname then gets this library.
fn load_driver(driver: &Path) -> Result<(), Stop> {
    // SAFETY: the process that started the trial has loaded the same library as its driver.
    unsafe { libloading::Library::new(driver) }.map(std::mem::forget).map_err(busy)
}

struct Trial {
    gpu: Gpu,
    logger: Logger,
    catalogue: Catalogue,
    /// The messages' texts.
    captured: Arc<Mutex<String>>,
    /// What C's `stdout` now leads to.
    stdout: File,
    /// A word for each thread.
    results: u64,
}

impl Trial {
    fn start(uuid: u128) -> Result<Trial, Stop> {
        let (mut context, mut results, stdout) = (null_mut(), 0, tempfile::tempfile().map_err(busy)?);
        // SAFETY: each writes to a local, and this process has no use for its own stdout.
        let mut open = || unsafe {
            libc::dup2(stdout.as_raw_fd(), libc::STDOUT_FILENO);
            check("start", cuda::cuInit(0))?;
            let gpu = Gpu::all()?.into_iter().find(|gpu| gpu.uuid() == uuid).unwrap_or(Gpu(-1));
            check("open the GPU", cuda::cuDevicePrimaryCtxRetain(&raw mut context, gpu.0))?;
            check("open the GPU", cuda::cuCtxPushCurrent_v2(context))?;
            check("allocate", cuda::cuMemAlloc_v2(&raw mut results, THREADS as usize * 4)).map(|()| gpu)
        };
        let gpu = open().map_err(|refused| busy(refused.text))?;

        let captured = Arc::<Mutex<String>>::default();
        let texts = Arc::clone(&captured);
        let sink = move |event: &Event| {
            if let (Event::Message(message), Ok(mut texts)) = (event, texts.lock()) {
                *texts += &message.text();
            }
        };
        // SAFETY: the context is retained for the rest of the process.
        let driver = unsafe { Context::borrowed(Handle(context), None) }.and_then(CudaDriver::new).map_err(busy)?;
        let settings = Logger::builder().console(false).capacity(1 << 16).sink(sink);
        let logger = builder::build(settings, Arc::new(driver)).map_err(busy)?;
        // Nobody wants the post-mortem of this fault.
        logger.path().into_iter().try_for_each(fs::remove_file).map_err(busy)?;
        let catalogue = Catalogue::new(core_of(&logger), Reads::Words, Assertions::PassOn).map_err(busy)?;
        Ok(Trial { gpu, logger, catalogue, captured, stdout, results })
    }

    fn run(self, scope: Scope) -> Result<Answer, Stop> {
        let (stack, cubin) = (syscall_stack::measure(self.results)?, compiler::writer()?);
        let writer = Writer::parse(&cubin, stack)?;
        // With `-rdc` a relocation names the call itself, and otherwise a slot in a constant bank.
        let mut module =
            self.try_printing(&compiler::link(Input::Ptx, &[&[KERNELS.as_bytes(), &[0]].concat()])?, &writer)?;
        if let Ok(compiler) = Compiler::load() {
            let whole = compiler.compile(KERNELS.as_bytes(), self.gpu.arch(), &[]);
            module = self.try_printing(&whole.map_err(|why| Stop(Answer::Fails(why)))?.cubin, &writer)?;
        }
        // With lazy loading, the driver relocates a kernel's calls only now.
        let asserting = function(module, c"trial_assert")?;
        if scope == Scope::WithTrap && !self.gpu.may_share_faults() {
            self.try_asserting(asserting)?;
        }
        Ok(Answer::Works { cubin, stack })
    }

    /// Returns the linked module.
    fn try_printing(&self, cubin: &[u8], writer: &Writer) -> Result<Object, Stop> {
        let [original, linked] = [load(cubin)?, load(&gpulog_cubin::link(cubin, writer)?.cubin)?];
        let expected = self.print(original)?;
        expect(!expected.vendors_lines.is_empty(), "the vendor's own printf printed nothing")?;
        expect(self.print(linked)? == expected, "a kernel ran differently with the writer linked in")?;

        // SAFETY: the module stays loaded, and its symbol is the writer's.
        let attached = unsafe {
            let link = cuda::find_global(linked, capture::SYMBOL);
            link.map(|link| self.catalogue.attach(core_of(&self.logger), link))
        };
        expect(attached.transpose().map_err(busy)?.is_some(), "the driver does not find the writer's symbol")?;
        let expected =
            Printed { vendors_lines: Vec::new(), captured_lines: expected.vendors_lines.clone(), ..expected };
        expect(self.print(linked)? == expected, "a kernel's printf gave other lines or results through the writer")?;
        Ok(linked)
    }

    fn print(&self, module: Object) -> Result<Printed, Stop> {
        let (function, mut registers, mut results) = (function(module, c"trial_print")?, 0, vec![0; THREADS as usize]);
        check("run a kernel", self.launch(function))?;
        // SAFETY: each writes to a local of the size that it is told. `fflush` takes null for all streams.
        unsafe {
            check("copy", cuda::cuMemcpyDtoH_v2(results.as_mut_ptr(), self.results, size_of_val(&results[..])))?;
            check("describe a kernel", cuda::cuFuncGetAttribute(&raw mut registers, FUNCTION_REGISTERS, function))?;
            libc::fflush(null_mut());
        }
        self.logger.flush().map_err(busy)?;
        let captured = self.captured.lock().map(|mut texts| std::mem::take(&mut *texts)).unwrap_or_default();
        let vendors = self.take_stdout().map_err(busy)?;
        Ok(Printed {
            registers,
            results,
            vendors_lines: sorted_lines(&vendors),
            captured_lines: sorted_lines(&captured),
        })
    }

    fn take_stdout(&self) -> io::Result<String> {
        let (mut file, mut text) = (&self.stdout, String::new());
        file.rewind()?;
        file.read_to_string(&mut text)?;
        file.set_len(0)?;
        file.rewind().map(|()| text)
    }

    fn try_asserting(&self, kernel: Object) -> Result<(), Stop> {
        let code = self.launch(kernel);
        expect(code == cuda::ASSERT, &format!("a failed assertion gave CUDA error {code}, and not {}", cuda::ASSERT))?;
        let report = self.logger.check().err().filter(|error| error.kind() == ErrorKind::Assertion);
        expect(report.is_some_and(|error| error.text() == "results == nullptr"), "a failed assertion left no report")
    }

    /// Waits for it too.
    fn launch(&self, function: Object) -> cuda::Code {
        let arguments = [&raw const self.results];
        // SAFETY: both kernels take one pointer, to a word for each thread.
        unsafe {
            match cuda::cuLaunchKernel(function, 1, 1, 1, THREADS, 1, 1, 0, null_mut(), arguments.as_ptr(), null_mut())
            {
                cuda::SUCCESS => cuda::cuCtxSynchronize(),
                refused => refused,
            }
        }
    }
}

/// All that shows of one launch.
#[derive(PartialEq, Eq)]
struct Printed {
    registers: i32,
    results: Vec<u32>,
    vendors_lines: Vec<String>,
    captured_lines: Vec<String>,
}

fn sorted_lines(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = text.split_inclusive('\n').map(str::to_owned).collect();
    lines.sort();
    lines
}

fn load(cubin: &[u8]) -> Result<Object, Refused> {
    let mut module = null_mut();
    // SAFETY: the image is a whole cubin, which the driver copies.
    check("load a cubin", unsafe { cuda::cuModuleLoadData(&raw mut module, cubin.as_ptr().cast()) }).map(|()| module)
}

fn function(module: Object, name: &CStr) -> Result<Object, Refused> {
    let mut function = null_mut();
    // SAFETY: `load` gave the module, which stays loaded.
    check("find a kernel", unsafe { cuda::cuModuleGetFunction(&raw mut function, module, name.as_ptr()) })?;
    Ok(function)
}
