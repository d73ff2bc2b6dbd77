//! What the handles of modules, libraries and kernels stand for.
//!
//! The shim notes them as the program gets them. To ask the driver would take calls that fail, which compute-sanitizer
//! reports as errors of the program's.

use crate::streams::in_context;
use foldhash::HashMap;
use gpulog_capture::cuda::{self, Object, SUCCESS};
use gpulog_cubin::MAX_NAME;
use gpulog_process::sync::Mutex;
use gpulog_protocol::capture;
use gpulog_protocol::control::{GATE_SYMBOL, LINK_SYMBOL};
use std::collections::BTreeSet;
use std::ffi::CStr;
use std::ptr::{null, null_mut};
use std::sync::Arc;

/// A module's symbols.
#[derive(Clone, Copy)]
pub enum Link {
    /// That of the writer that was linked in.
    Captured(u64),
    /// Those of gpulog's own macros.
    Macros { link: u64, gate: u64 },
}

/// What a kernel may have the linked writer do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WriterUse {
    Nothing,
    Asserts,
    Prints,
}

/// What in a loaded image concerns gpulog.
#[derive(Clone, Debug, Default)]
pub struct Image {
    /// Whether the writer was linked into it.
    pub has_writer: bool,
    /// The kernels that may call that, by their names.
    pub callers: HashMap<Vec<u8>, WriterUse>,
    /// The names of the links of gpulog's macros.
    pub links: BTreeSet<String>,
    /// Whether its kernels may launch others.
    pub launches_others: bool,
}

impl Image {
    pub fn writer_use(&self, kernel: &[u8]) -> WriterUse {
        self.callers.get(&kernel[..kernel.len().min(MAX_NAME)]).copied().unwrap_or(WriterUse::Nothing)
    }

    fn add(&mut self, other: &Image) {
        self.has_writer |= other.has_writer;
        self.launches_others |= other.launches_others;
        self.links.extend(other.links.iter().cloned());
        other.callers.iter().for_each(|(kernel, &used)| self.add_caller(kernel.clone(), used));
    }

    pub fn add_caller(&mut self, kernel: Vec<u8>, used: WriterUse) {
        let known = self.callers.entry(kernel).or_insert(used);
        *known = used.max(*known);
    }

    /// # Safety
    /// The module must be valid, and of the current context.
    pub unsafe fn links_in(&self, module: Object) -> Vec<Link> {
        // SAFETY: the caller's promise.
        let find = |name: &str| unsafe { cuda::find_global(module, name) };
        let of_macros = |name: &String| {
            Some(Link::Macros { link: find(name)?, gate: find(&name.replace(LINK_SYMBOL, GATE_SYMBOL))? })
        };
        let captured = if self.has_writer { find(capture::SYMBOL).map(Link::Captured) } else { None };
        self.links.iter().filter_map(of_macros).chain(captured).collect()
    }
}

/// A kernel, as it is loaded in one context.
pub struct Loaded {
    pub module: Object,
    pub image: Arc<Image>,
    /// Empty if it is unknown. Drivers before CUDA 12.3 give none.
    pub symbol: Vec<u8>,
}

#[derive(Default)]
struct Known {
    /// By the handle of a module or a library that the program has loaded.
    images: HashMap<usize, Arc<Image>>,
    /// The library of each `CUkernel`, and of each module that a library has in some context.
    library_of_kernel: HashMap<usize, usize>,
    library_of_module: HashMap<usize, usize>,
    /// All images that were ever loaded, as one. It stands for that of a module which is not known.
    any: Arc<Image>,
}

/// See the module.
#[derive(Default)]
pub struct Handles(Mutex<Known>);

impl Handles {
    /// The program has loaded a module or a library.
    pub fn note_loaded(&self, handle: Object, image: Image) {
        let mut known = self.0.lock();
        Arc::make_mut(&mut known.any).add(&image);
        known.library_of_module.remove(&handle.addr());
        known.images.insert(handle.addr(), Arc::new(image));
    }

    /// Before the call that unloads it, since its handles may be used again at once.
    pub fn note_unloading(&self, handle: Object) {
        let mut known = self.0.lock();
        known.images.remove(&handle.addr());
        known.library_of_kernel.retain(|_, library| *library != handle.addr());
        known.library_of_module.retain(|_, library| *library != handle.addr());
    }

    /// A context may have ended, and the modules that libraries had in it.
    pub fn note_context_ended(&self) {
        self.0.lock().library_of_module.clear();
    }

    pub fn note_kernels(&self, kernels: &[Object], library: Object) {
        self.0.lock().library_of_kernel.extend(kernels.iter().map(|kernel| (kernel.addr(), library.addr())));
    }

    pub fn note_module(&self, module: Object, library: Object) {
        self.0.lock().library_of_module.insert(module.addr(), library.addr());
    }

    /// The driver has given `function` for a `CUkernel`. Returns its module.
    ///
    /// # Safety
    /// The function must be valid.
    pub unsafe fn note_function(&self, function: Object, kernel: Object) -> Option<Object> {
        // SAFETY: the caller's promise.
        let module = unsafe { module_of(function) }?;
        let mut known = self.0.lock();
        if let Some(&library) = known.library_of_kernel.get(&kernel.addr()) {
            known.library_of_module.insert(module.addr(), library);
        }
        Some(module)
    }

    fn image_of(&self, module: Object) -> Arc<Image> {
        let known = self.0.lock();
        let owner = known.library_of_module.get(&module.addr()).copied().unwrap_or(module.addr());
        Arc::clone(known.images.get(&owner).unwrap_or(&known.any))
    }

    /// `None` if its module can't be had now. The driver may load it, and wait for kernels to do that.
    ///
    /// # Safety
    /// The context must be valid, and so must `handle`, which is a `CUfunction` or a `CUkernel`.
    pub unsafe fn resolve(&self, handle: Object, context: Object) -> Option<Loaded> {
        let is_kernel = self.0.lock().library_of_kernel.contains_key(&handle.addr());
        let (mut function, mut name) = (handle, null());
        // SAFETY: the caller's promise. The driver tells a kernel's handle from a function's, and keeps the name.
        let find = || unsafe {
            let module = match if is_kernel { None } else { module_of(handle) } {
                Some(module) => module,
                None if cuda::cuKernelGetFunction(&raw mut function, handle) == SUCCESS => {
                    self.note_function(function, handle)?
                }
                None => return None,
            };
            let is_named = cuda::cuFuncGetName(&raw mut name, function) == SUCCESS;
            let symbol = if is_named { CStr::from_ptr(name).to_bytes().to_vec() } else { Vec::new() };
            Some(Loaded { module, image: self.image_of(module), symbol })
        };
        // SAFETY: the caller's promise.
        unsafe { in_context(context, find) }.ok()?
    }
}

/// The handle must be valid.
unsafe fn module_of(function: Object) -> Option<Object> {
    let mut module = null_mut();
    // SAFETY: the caller's promise, and the call writes to a local.
    (unsafe { cuda::cuFuncGetModule(&raw mut module, function) } == SUCCESS).then_some(module)
}
