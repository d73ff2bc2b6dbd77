//! Loading an image with the writer in it, or else as it is.

use crate::handles::{Handles, Image, WriterUse};
use crate::images::{self, Source};
use crate::settings;
use gpulog_capture::catalogue::Gate;
use gpulog_capture::compiler;
use gpulog_capture::plan::Plan;
use gpulog_capture::prepare::{Findings, Load, Preparer, Why};
use gpulog_cubin::{Caller, MAX_NAME};
use gpulog_cuda::{Device, Opaque, OrRefused, Status};
use gpulog_process::sync::Mutex;
use gpulog_protocol::filter::Filter;
use gpulog_settings::FILTER;
use std::collections::{BTreeSet, HashMap};
use std::ffi::{c_uint, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// What a load makes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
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

    /// # Safety
    /// Each array must be null, or have `count` entries.
    unsafe fn read(self) -> Vec<(c_uint, usize)> {
        let count = if self.names.is_null() || self.values.is_null() { 0 } else { self.count as usize };
        // SAFETY: neither array is null here, so the caller promises that many entries.
        (0..count).map(|index| unsafe { (*self.names.add(index), *self.values.add(index)) }).collect()
    }
}

/// A program's call.
#[derive(Clone, Copy)]
pub struct Call {
    pub source: Source,
    pub options: Options,
    pub kind: Kind,
    /// Where its handle goes.
    pub handle: *mut Opaque,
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
fn gpus_for(kind: Kind) -> Vec<Device> {
    let mut gpus: Vec<Device> = Device::current().into_iter().collect();
    if kind == Kind::Library {
        gpus.extend(Device::all().unwrap_or_default());
    }
    let mut seen = BTreeSet::new();
    gpus.retain(|gpu| seen.insert(gpu.compute_capability()));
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
    pub unsafe fn try_linked(&self, call: Call, load: impl FnOnce(*const c_void) -> Status) -> Outcome {
        self.has_seen_any.store(true, Relaxed);
        // SAFETY: the driver would read the same image and options, which the program keeps during its call.
        let (source, options) = unsafe { (call.source.read(), call.options.read()) };
        let mut findings = Findings::default();
        let prepared = source.and_then(|source| self.prepare(source, options.clone(), call.kind, &mut findings));
        let mut image = Image { links: findings.links, launches_others: findings.launches, ..Image::default() };
        let linked = match prepared {
            Ok(Some(linked)) => linked,
            other => return Outcome::Unchanged { image, why: other.err() },
        };
        if let Err(refused) = load(linked.as_ptr().cast()).or_refused("load a module with the writer in it") {
            return Outcome::Unchanged { image, why: Some(refused.into()) };
        }
        // SAFETY: the driver has just taken these options, and may itself write to their values and their log.
        unsafe { compiler::write_info_log(&findings.info_log, &options, call.options.values.cast_mut()) };
        self.stacks.lock().extend(findings.grown.into_iter().map(|grown| ((grown.kernel, grown.after), grown.before)));
        findings.literals.iter().for_each(|literal| gpulog_trail::note_text(&literal.text, literal.is_final));
        image.has_writer = true;
        image.gate = if findings.has_wanted_prints { Gate::Open } else { Gate::Closed };
        for Caller { kernel, prints } in findings.callers {
            image.add_caller(kernel, if prints { WriterUse::Prints } else { WriterUse::Asserts });
        }
        // SAFETY: the load has succeeded, so the driver has written the handle there.
        let handle = unsafe { *call.handle };
        self.handles.note_loaded(handle, image);
        if call.kind == Kind::Library {
            self.images.lock().insert(handle.addr(), linked);
        }
        Outcome::Loaded
    }

    /// The image to load instead.
    fn prepare(
        &self,
        image: images::Image<'_>,
        options: Vec<(c_uint, usize)>,
        kind: Kind,
        findings: &mut Findings,
    ) -> Result<Option<Vec<u8>>, Why> {
        // A bad filter is for the `Logger` to refuse.
        let filter = settings::flags(self.plan).text(FILTER).and_then(|text| Filter::parse(text.to_str()?).ok());
        let filter = filter.unwrap_or_default();
        let load = Load { image: &image.bytes, objects: image.objects, options, gpus: gpus_for(kind), filter };
        if load.gpus.is_empty() {
            return Err("an image is loaded before the driver has started".into());
        }
        self.preparer.prepare(&load, findings)
    }

    /// The program's own call has succeeded. An image that the driver refuses too needs no notice.
    pub fn note_unchanged(&self, handle: Opaque, image: Image, why: Option<Why>) {
        self.handles.note_loaded(handle, image);
        if let Some(why) = why {
            self.plan.journal.say_unchanged(why);
        }
    }

    /// A kernel is about to be launched, so its module was loaded.
    pub fn note_launch(&self) {
        if !self.has_seen_any.swap(true, Relaxed) {
            self.plan.journal.say_unchanged(
                "they were loaded without passing through gpulog, as CUDA runtimes before version 12 do",
            );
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
    pub fn take_image(&self, library: Opaque) -> Option<Vec<u8>> {
        self.images.lock().remove(&library.addr())
    }
}
