//! Loading an image with the writer in it, or else as it is.

use crate::images::Given;
use gpulog_capture::cuda::{self, Code, Object, SUCCESS};
use gpulog_capture::gpu::Gpu;
use gpulog_capture::plan::Plan;
use gpulog_capture::prepare::{Findings, Load, Preparer, Why};
use gpulog_cubin::{Caller, MAX_NAME};
use gpulog_host::process::sync::Mutex;
use std::collections::{BTreeSet, HashMap};
use std::ffi::{c_uint, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// What a load makes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    /// For the current context.
    Module,
    /// For every context, now or later.
    Library,
}

/// A load call's `CUjit_option`s.
#[derive(Clone, Copy)]
pub struct Options {
    pub count: c_uint,
    pub names: *const c_uint,
    pub values: *const usize,
}

impl Options {
    pub const NONE: Options = Options { count: 0, names: std::ptr::null(), values: std::ptr::null() };

    unsafe fn read(self) -> Vec<(c_uint, usize)> {
        let count = if self.names.is_null() || self.values.is_null() { 0 } else { self.count as usize };
        // SAFETY: the driver would read the same.
        (0..count).map(|index| unsafe { (*self.names.add(index), *self.values.add(index)) }).collect()
    }
}

/// A program's call.
#[derive(Clone, Copy)]
pub struct Call {
    pub given: Given,
    pub options: Options,
    pub target: Target,
    /// Where its handle goes.
    pub handle: *mut Object,
}

/// How far the shim has come with a call.
pub enum Outcome {
    Loaded,
    /// The program's own call is to be made. If that works, the user is told why it had to be.
    Unchanged(Option<Why>),
}

pub struct Loads {
    plan: &'static Plan,
    preparer: Preparer,
    /// Whether any load call has come here, or the user was told that none has.
    has_seen_any: AtomicBool,
    /// Whether any module may need attaching.
    has_any: AtomicBool,
    /// The names of the links of gpulog's macros, in all that was ever loaded.
    links: Mutex<BTreeSet<String>>,
    /// What a kernel's stack was, by its name and what that is now.
    stacks: Mutex<HashMap<(Vec<u8>, u32), u32>>,
    /// The kernels that may call the writer, and whether each may print.
    callers: Mutex<HashMap<Vec<u8>, bool>>,
    /// Whether any kernel may launch others.
    has_launchers: AtomicBool,
    /// By handle. A library may read its image until it is unloaded.
    images: Mutex<HashMap<usize, Vec<u8>>>,
}

/// One of each architecture, the current one first.
fn gpus_for(target: Target) -> Vec<Gpu> {
    let mut gpus: Vec<Gpu> = Gpu::current().into_iter().collect();
    if target == Target::Library {
        gpus.extend(Gpu::all().unwrap_or_default());
    }
    let mut seen = BTreeSet::new();
    gpus.retain(|gpu| seen.insert(gpu.arch()));
    gpus
}

impl Loads {
    pub fn new(plan: &'static Plan) -> Loads {
        let (has_seen_any, has_any, links, stacks, callers, has_launchers, images) = Default::default();
        let preparer = Preparer::new(plan.clone());
        Loads { plan, preparer, has_seen_any, has_any, links, stacks, callers, has_launchers, images }
    }

    /// Has `load` load the image with the writer in it, if there is to be one.
    ///
    /// # Safety
    /// The call's arguments must be valid for the driver.
    pub unsafe fn try_linked(&self, call: Call, load: impl FnOnce(*const c_void) -> Code) -> Outcome {
        self.has_seen_any.store(true, Relaxed);
        // SAFETY: the caller's promise.
        let image = match unsafe { self.prepare(call) } {
            Ok(Some(image)) => image,
            other => return Outcome::Unchanged(other.err()),
        };
        if let Err(refused) = cuda::check("load a module with the writer in it", load(image.as_ptr().cast())) {
            return Outcome::Unchanged(Some(refused.text.into()));
        }
        self.has_any.store(true, Relaxed);
        if call.target == Target::Library {
            // SAFETY: the driver has just written it.
            self.images.lock().insert(unsafe { *call.handle }.addr(), image);
        }
        Outcome::Loaded
    }

    unsafe fn prepare(&self, call: Call) -> Result<Option<Vec<u8>>, Why> {
        // SAFETY: the caller's promise.
        let (image, options) = unsafe { (call.given.read()?, call.options.read()) };
        let load = Load { image: &image.bytes, objects: image.objects, options, gpus: gpus_for(call.target) };
        if load.gpus.is_empty() {
            return Err("an image is loaded before the driver has started".into());
        }
        let mut findings = Findings::default();
        let prepared = self.preparer.prepare(&load, &mut findings);
        self.has_any.fetch_or(!findings.links.is_empty(), Relaxed);
        self.links.lock().extend(findings.links);
        self.stacks.lock().extend(findings.grown.into_iter().map(|grown| ((grown.kernel, grown.after), grown.before)));
        self.has_launchers.fetch_or(findings.launches, Relaxed);
        let mut callers = self.callers.lock();
        for Caller { kernel, prints } in findings.callers {
            *callers.entry(kernel).or_default() |= prints;
        }
        prepared
    }

    /// The program's own call has given `code`. An image that the driver refuses too needs no notice.
    pub fn explain(&self, why: Why, code: Code) {
        if code == SUCCESS {
            self.plan.journal.say_unchanged(why);
        }
    }

    /// For a launch: whether any module may need attaching.
    #[inline]
    pub fn has_any(&self) -> bool {
        if !self.has_seen_any.load(Relaxed) {
            self.has_seen_any.store(true, Relaxed);
            self.plan.journal.say_unchanged("they were loaded past gpulog, as runtimes before CUDA 12 load theirs");
        }
        self.has_any.load(Relaxed)
    }

    pub fn links(&self) -> BTreeSet<String> {
        self.links.lock().clone()
    }

    /// A kernel's stack without the writer's. Triton takes it for spills, by which PyTorch chooses among kernels.
    pub fn own_stack(&self, kernel: &[u8], bytes: u32) -> u32 {
        self.stacks.lock().get(&(kernel[..kernel.len().min(MAX_NAME)].to_vec(), bytes)).copied().unwrap_or(bytes)
    }

    /// `None` if no kernel of this name calls the writer, and otherwise whether one may print.
    pub fn may_print(&self, kernel: &[u8]) -> Option<bool> {
        self.callers.lock().get(&kernel[..kernel.len().min(MAX_NAME)]).copied()
    }

    /// Whether a launch may run other kernels than its own.
    pub fn has_launchers(&self) -> bool {
        self.has_launchers.load(Relaxed)
    }

    /// A library's image, which is to outlast its unloading. Afterwards the handle may be another's at once.
    pub fn take_image(&self, library: Object) -> Option<Vec<u8>> {
        self.images.lock().remove(&library.addr())
    }
}
