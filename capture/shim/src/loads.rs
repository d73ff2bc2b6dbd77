//! Loading an image with the writer in it, or else as it is.

use crate::handles::{Handles, Image, WriterUse};
use crate::images::Given;
use gpulog_capture::compiler;
use gpulog_capture::cuda::{self, Code, Object};
use gpulog_capture::gpu::Gpu;
use gpulog_capture::plan::Plan;
use gpulog_capture::prepare::{Findings, Load, Preparer, Why};
use gpulog_cubin::{Caller, MAX_NAME};
use gpulog_process::sync::Mutex;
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
    /// The program's own call is to be made.
    Unchanged {
        image: Image,
        /// If it calls the vendor's functions: why they stay.
        why: Option<Why>,
    },
}

pub struct Loads {
    plan: &'static Plan,
    preparer: Preparer,
    /// Whether any load call has come here, or the user was told that none has.
    has_seen_any: AtomicBool,
    pub handles: Handles,
    /// What a kernel's stack was, by its name and what that is now.
    stacks: Mutex<HashMap<(Vec<u8>, u32), u32>>,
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
        Loads {
            plan,
            preparer: Preparer::new(plan.clone()),
            has_seen_any: AtomicBool::new(false),
            handles: Handles::default(),
            stacks: Mutex::default(),
            images: Mutex::default(),
        }
    }

    /// Has `load` load the image with the writer in it, if there is to be one.
    ///
    /// # Safety
    /// The call's arguments must be valid for the driver.
    pub unsafe fn try_linked(&self, call: Call, load: impl FnOnce(*const c_void) -> Code) -> Outcome {
        self.has_seen_any.store(true, Relaxed);
        // SAFETY: the caller's promise.
        let (options, mut findings) = (unsafe { call.options.read() }, Findings::default());
        // SAFETY: the caller's promise.
        let prepared = unsafe { self.prepare(call, &mut findings) };
        let mut image = Image { links: findings.links, launches_others: findings.launches, ..Image::default() };
        let linked = match prepared {
            Ok(Some(linked)) => linked,
            other => return Outcome::Unchanged { image, why: other.err() },
        };
        if let Err(refused) = cuda::check("load a module with the writer in it", load(linked.as_ptr().cast())) {
            return Outcome::Unchanged { image, why: Some(refused.text.into()) };
        }
        // SAFETY: the caller's promise. The driver's functions take the values as an array that they may write to.
        unsafe { compiler::write_info_log(&findings.info_log, &options, call.options.values.cast_mut()) };
        self.stacks.lock().extend(findings.grown.into_iter().map(|grown| ((grown.kernel, grown.after), grown.before)));
        image.has_writer = true;
        for Caller { kernel, prints } in findings.callers {
            image.add_caller(kernel, if prints { WriterUse::Prints } else { WriterUse::Asserts });
        }
        // SAFETY: the driver has just written it.
        let handle = unsafe { *call.handle };
        self.handles.note_loaded(handle, image);
        if call.target == Target::Library {
            self.images.lock().insert(handle.addr(), linked);
        }
        Outcome::Loaded
    }

    /// The image to load instead.
    unsafe fn prepare(&self, call: Call, findings: &mut Findings) -> Result<Option<Vec<u8>>, Why> {
        // SAFETY: the caller's promise.
        let (image, options) = unsafe { (call.given.read()?, call.options.read()) };
        let load = Load { image: &image.bytes, objects: image.objects, options, gpus: gpus_for(call.target) };
        if load.gpus.is_empty() {
            return Err("an image is loaded before the driver has started".into());
        }
        self.preparer.prepare(&load, findings)
    }

    /// The program's own call has succeeded. An image that the driver refuses too needs no notice.
    pub fn note_unchanged(&self, handle: Object, image: Image, why: Option<Why>) {
        self.handles.note_loaded(handle, image);
        why.inspect(|why| self.plan.journal.say_unchanged(why));
    }

    /// A kernel is about to be launched, so its module was loaded.
    pub fn note_launch(&self) {
        if !self.has_seen_any.swap(true, Relaxed) {
            self.plan.journal.say_unchanged("they were loaded past gpulog, as runtimes before CUDA 12 load theirs");
        }
    }

    /// Whether the writer runs on any kernel's own stack.
    pub fn has_grown_stacks(&self) -> bool {
        !self.stacks.lock().is_empty()
    }

    /// A kernel's stack without the writer's. Triton takes it for spills, by which PyTorch chooses among kernels.
    pub fn own_stack(&self, kernel: &[u8], bytes: u32) -> u32 {
        self.stacks.lock().get(&(kernel[..kernel.len().min(MAX_NAME)].to_vec(), bytes)).copied().unwrap_or(bytes)
    }

    /// A library's image, which is to outlast its unloading. Afterwards the handle may be another's at once.
    pub fn take_image(&self, library: Object) -> Option<Vec<u8>> {
        self.images.lock().remove(&library.addr())
    }
}
