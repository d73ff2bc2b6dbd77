//! Modules, libraries and launches. An image is read only to learn whether gpulog's writer is in it.

use crate::asserts::Check;
use crate::boundary::{functions, text};
use crate::kernels::{self, Kernel};
use crate::state::*;
use gpulog_cubin::image::{self, Kind};
use gpulog_cubin::{Arch, fatbin};
use gpulog_device::cpu::Launch;
use gpulog_protocol::control::{LINK_CONTROL, LINK_VERSION};
use gpulog_protocol::{WIRE_VERSION, capture};
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// How a module's kernels print.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Sort {
    Macros,
    Vendors,
    /// The vendor's way until it is attached.
    Captured,
}

/// Indices into a module's words.
const VERSION: usize = LINK_VERSION as usize / 8;
const CONTROL: usize = LINK_CONTROL as usize / 8;
const GATE: usize = capture::LINK_GATE as usize / 8;
const CATALOGUE: usize = capture::LINK_CATALOGUE as usize / 8;

/// Its handle is its address, and so is its link's.
#[repr(C)]
pub struct Module {
    /// Laid out as a captured module's symbol is, which has room for the link and the gate of the macros too.
    words: [AtomicU64; capture::LINK_BYTES as usize / 8],
    sort: Sort,
}

impl Module {
    /// The control block that its link leads to, and the level in its gate.
    pub fn control_and_level(&self) -> (u64, u32) {
        (self.words[CONTROL].load(SeqCst), self.words[GATE].load(SeqCst) as u32)
    }

    fn global(&self, name: &CStr) -> Result<*const AtomicU64, Code> {
        match (self.sort, name.to_bytes()) {
            (Sort::Macros, b"gpulog_link") | (Sort::Captured, b"gpulog_capture") => Ok(self.words.as_ptr()),
            (Sort::Macros, b"gpulog_gate") => Ok(&self.words[GATE]),
            (_, b"variable") => Ok(self.words.as_ptr()),
            _ => Err(NOT_FOUND),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Function {
    module: &'static Module,
    kernel: Kernel,
}

pub struct Library {
    /// It is read only when a context needs it.
    image: Vec<u8>,
    modules: Mutex<BTreeMap<usize, &'static Module>>,
}

/// A `CUfunction` or a `CUkernel`.
pub enum Handle {
    Function(Function),
    Kernel(&'static Library, Kernel),
}

/// Those that were unloaded, whose addresses the next ones get.
static UNLOADED: Mutex<Vec<&Module>> = Mutex::new(Vec::new());
/// By a module's address and a name, so that functions' handles are used again too.
static FUNCTIONS: Mutex<BTreeMap<(usize, CString), &Handle>> = Mutex::new(BTreeMap::new());

/// The wire version in the link of a module that is loaded now.
fn wire_version() -> u64 {
    std::env::var("MOCK_CUDA_WIRE_VERSION").map_or(WIRE_VERSION.into(), |asked| asked.parse().unwrap())
}

fn new_module(sort: Sort) -> Result<&'static Module, Code> {
    let unloaded = UNLOADED.lock().unwrap().pop_if(|module| module.sort == sort);
    let module = unloaded.unwrap_or_else(|| Box::leak(Box::new(Module { words: Default::default(), sort })));
    module.words.iter().for_each(|word| word.store(0, SeqCst));
    if sort == Sort::Macros {
        module.words[VERSION].store(wire_version(), SeqCst);
    }
    lock().modules.insert(module.words.as_ptr().expose_provenance(), current()?);
    Ok(module)
}

fn copy_of(address: *const u8) -> Result<Vec<u8>, Code> {
    let mut bytes = text(address.cast()).to_bytes();
    while let Some(length) =
        Some(image::least_length(bytes).or(Err(INVALID_IMAGE))?).filter(|&least| least > bytes.len())
    {
        // SAFETY: as for the real driver, an image is as long as it says.
        bytes = unsafe { std::slice::from_raw_parts(address, length) };
    }
    Ok(bytes.to_vec())
}

fn load(image: &[u8]) -> Result<&'static Module, Code> {
    let gpu = Arch(arch(in_context(|context| context.device)?));
    let code = match Kind::of(image) {
        Kind::Fatbin => {
            let best = fatbin::best_for(fatbin::entries(image).or(Err(INVALID_IMAGE))?, gpu);
            best.and_then(|entry| entry.unpack().ok()).ok_or(INVALID_IMAGE)?
        }
        Kind::Text if Arch::of_ptx(image).is_none() => return Err(INVALID_IMAGE),
        Kind::Cubin | Kind::Text => image.into(),
    };
    let has = |name: &str| code.windows(name.len()).any(|bytes| bytes == name.as_bytes());
    if has(capture::SYMBOL) {
        lock().injected("loading the writer")?;
        return new_module(Sort::Captured);
    }
    new_module(if has("gpulog_link") { Sort::Macros } else { Sort::Vendors })
}

fn read(path: &CStr) -> Result<Vec<u8>, Code> {
    // The suites of the library name a file that only a GPU's bundle has.
    if path.to_bytes().ends_with(b"cpp-nvrtc.ptx") {
        return Ok(b".version 8.0\n.target sm_75\n.global .u64 gpulog_link[3];\n".to_vec());
    }
    std::fs::read(&*path.to_string_lossy()).or(Err(FILE_NOT_FOUND))
}

fn library(image: Vec<u8>) -> &'static Library {
    Box::leak(Box::new(Library { image, modules: Mutex::default() }))
}

impl Handle {
    pub fn name(&self) -> &'static CStr {
        let (Handle::Function(Function { kernel, .. }) | Handle::Kernel(_, kernel)) = self;
        kernel.name
    }

    fn in_this_context(&self) -> Result<Function, Code> {
        match *self {
            Handle::Function(function) => Ok(function),
            Handle::Kernel(library, kernel) => Ok(Function { module: library.in_this_context()?, kernel }),
        }
    }
}

impl Library {
    fn in_this_context(&self) -> Result<&'static Module, Code> {
        let mut modules = self.modules.lock().unwrap();
        if !modules.contains_key(&current()?) && std::env::var_os("MOCK_CUDA_LOADS_WAIT").is_some() {
            wait(None)?;
        }
        let module = modules.get(&current()?).copied().map_or_else(|| load(&self.image), Ok)?;
        modules.insert(current()?, module);
        Ok(module)
    }
}

functions! {
    fn cuModuleLoad(module: &mut &'static Module, path: *const c_char) { *module = load(&read(text(path))?)? }
    fn cuModuleLoadData(module: &mut &'static Module, image: *const u8) { *module = load(&copy_of(image)?)? }
    fn cuModuleLoadDataEx(module: &mut &'static Module, image: *const u8) { *module = load(&copy_of(image)?)? }
    fn cuModuleLoadFatBinary(module: &mut &'static Module, image: *const u8) { *module = load(&copy_of(image)?)? }
    fn cuModuleUnload(module: &'static Module) { UNLOADED.lock().unwrap().push(module) }
    fn cuLibraryLoadData(loaded: &mut &'static Library, image: *const u8) { *loaded = library(copy_of(image)?) }
    fn cuLibraryLoadFromFile(loaded: &mut &'static Library, path: *const c_char) { *loaded = library(read(text(path))?) }
    fn cuLibraryUnload(_: &Library) {}

    fn cuModuleGetGlobal_v2(address: &mut *const AtomicU64, bytes: Option<&mut usize>, module: &Module, name: *const c_char) {
        current()?;
        *bytes.unwrap_or(&mut 0) = size_of::<AtomicU64>();
        *address = module.global(text(name))?
    }
    fn cuLibraryGetGlobal(address: &mut *const AtomicU64, _: &mut usize, library: &Library, name: *const c_char) {
        *address = library.in_this_context()?.global(text(name))?
    }
    fn cuModuleGetFunction(found: &mut &'static Handle, module: &'static Module, name: *const c_char) {
        let function = Function { module, kernel: kernels::find(text(name)).ok_or(NOT_FOUND)? };
        let key = (module.words.as_ptr().addr(), text(name).to_owned());
        *found = FUNCTIONS.lock().unwrap().entry(key).or_insert_with(|| Box::leak(Box::new(Handle::Function(function))))
    }
    fn cuLibraryGetKernel(found: &mut &'static Handle, library: &'static Library, name: *const c_char) {
        *found = Box::leak(Box::new(Handle::Kernel(library, kernels::find(text(name)).ok_or(NOT_FOUND)?)))
    }
    fn cuKernelGetFunction(found: &mut &'static Handle, kernel: &Handle) {
        *found = Box::leak(Box::new(Handle::Function(kernel.in_this_context()?)))
    }
    fn cuFuncGetModule(module: &mut &'static Module, function: &Handle) {
        let Handle::Function(function) = function else { return Err(INVALID_HANDLE) };
        *module = function.module
    }
    fn cuFuncGetName(name: &mut *const c_char, function: &Handle) {
        let Handle::Function(function) = function else { return Err(INVALID_HANDLE) };
        *name = function.kernel.name.as_ptr()
    }
    fn cuKernelGetName(name: &mut *const c_char, kernel: &Handle) {
        let Handle::Kernel(_, kernel) = kernel else { return Err(INVALID_HANDLE) };
        *name = kernel.name.as_ptr()
    }
    fn cuFuncGetAttribute(value: &mut u32, attribute: u32, function: &Handle) {
        const MAX_THREADS_PER_BLOCK: u32 = 0;
        *value = if attribute == MAX_THREADS_PER_BLOCK { crate::causes::max_threads(function.name()) } else { 32 }
    }
}

/// A launch.
#[derive(Clone, Copy)]
pub struct Job {
    function: Function,
    blocks: u32,
    threads: u32,
    argument: u32,
}

impl Job {
    /// In the current context.
    pub fn new(handle: &'static Handle, blocks: u32, threads: u32, argument: u32) -> Result<Job, Code> {
        Ok(Job { function: handle.in_this_context()?, blocks, threads, argument })
    }

    pub fn run(&self, number: u64) -> Result<(), Code> {
        let Job { function: Function { module, kernel }, blocks, threads, argument, .. } = *self;
        let (control, level) = module.control_and_level();
        (kernel.first)(argument)?;
        if control == 0 {
            if module.sort != Sort::Macros {
                (0..threads).for_each(|thread| (kernel.vendors)(argument, thread));
            }
            return Ok(());
        }
        let launch = Launch { control, level, number, grid: [blocks, 1, 1], block: [threads, 1, 1] };
        let catalogue = module.words[CATALOGUE].load(SeqCst);
        if let Some(check) = Check::find(kernel.name, argument, catalogue) {
            return check.run(launch, argument, catalogue);
        }
        // SAFETY: a `Logger` has set the link, and whether it keeps its memory long enough is what is tested.
        match unsafe { launch.run(&|| (kernel.attached)(argument)) }.unwrap() {
            true if module.sort == Sort::Captured => Err(ASSERT),
            true => Err(LAUNCH_FAILED),
            false => Ok(()),
        }
    }
}
