//! From the image that a program loads to the one that the driver gets.

use crate::cache::Cache;
use crate::compiler::{self, arch_of};
use crate::plan::Plan;
use crate::{trust, wanted};
use gpulog_cubin::fatbin::{self, Code, Entry};
use gpulog_cubin::image::{self, Kind};
use gpulog_cubin::{Arch, Caller, Growth, Linked, Literal, Reach, Silenced, Uses, Writer};
use gpulog_cuda::compiler::{Compiled, Input, PtxCompiler};
use gpulog_cuda::{self as cuda, Device, OrRefused, PrimaryContext, Refused};
use gpulog_process::sync::Mutex;
use gpulog_protocol::filter::Filter;
use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::env;
use std::error::Error;
use std::ffi::c_uint;
use std::sync::Arc;

/// The CUDA version that brought `nvcc -concat`.
const FIRST_TO_READ_CONCATENATED: i32 = 13_040;

/// Why an image is left as it is.
pub type Why = Box<dyn Error>;

/// A load call.
#[derive(Debug)]
pub struct Load<'a> {
    /// A cubin, a fatbin or PTX.
    pub image: &'a [u8],
    /// With `-rdc`, the fatbins that it was linked from. The driver links them anew for a GPU that it has no code for.
    pub objects: Vec<&'a [u8]>,
    /// Each `CUjit_option`, with its value.
    pub options: Vec<(c_uint, usize)>,
    /// One GPU of each architecture on which it may run.
    pub gpus: Vec<Device>,
    /// Which of its messages are wanted.
    pub filter: Filter,
}

/// What the shim has to know of an image later, whether or not it gets the writer.
#[derive(Debug, Default)]
pub struct Findings {
    /// The names of the links of gpulog's own macros.
    pub links: BTreeSet<String>,
    /// The kernels whose stacks have grown.
    pub grown: Vec<Growth>,
    /// The kernels that may call the writer.
    pub callers: Vec<Caller>,
    /// The texts that may be formats.
    pub literals: Vec<Literal>,
    /// Whether the filter may want any of its `printf`s, on any of the GPUs.
    pub has_wanted_prints: bool,
    /// Whether its kernels may launch others.
    pub launches: bool,
    /// What the compiler said of its PTX, for [`compiler::write_info_log`].
    pub info_log: Vec<u8>,
}

/// Links the writer into images.
#[derive(Debug)]
pub struct Preparer {
    plan: Plan,
    cache: Mutex<Option<Cache>>,
    writers: Mutex<HashMap<Arch, Result<Arc<Writer>, String>>>,
}

/// What the driver would run on one GPU.
enum Source<'a> {
    Cubin(Cow<'a, [u8]>),
    /// With the assembler's options.
    Ptx(Cow<'a, [u8]>, Vec<&'a str>),
    /// The PTX of several objects, each with its own.
    Objects(Uses),
}

/// Whether one of the driver's own variables is on.
fn is_set(variable: &str) -> bool {
    env::var_os(variable).is_some_and(|value| value == "1")
}

fn best_entry(image: &[u8], gpu: Arch) -> Result<Option<Entry<'_>>, Why> {
    let mut entries = fatbin::entries(image)?;
    if entries.iter().any(Entry::is_concatenated) && cuda::version() < Some(FIRST_TO_READ_CONCATENATED) {
        return Err("a fatbin has concatenated entries, which this driver is too old to load".into());
    }
    if is_set("CUDA_FORCE_PTX_JIT") {
        entries.retain(|entry| entry.code != Code::Cubin);
    }
    Ok(fatbin::best_for(entries, gpu))
}

fn without_zeros(ptx: &[u8]) -> &[u8] {
    ptx.split(|&byte| byte == 0).next().unwrap_or(ptx)
}

/// Links in this thread's context if that is on the GPU, and otherwise in the GPU's primary context. A primary context
/// that is made for this ends again.
fn link_objects(objects: &[&[u8]], gpu: Device) -> Result<Vec<u8>, Refused> {
    let inputs: Vec<Input<'_>> = objects.iter().copied().map(Input::Fatbin).collect();
    if Device::current() == Some(gpu) {
        return cuda::compiler::link(&inputs, None);
    }
    let primary = PrimaryContext::retain(gpu).or_refused("open the GPU")?;
    let _current = primary.context().enter().or_refused("open the GPU")?;
    cuda::compiler::link(&inputs, None)
}

impl<'a> Source<'a> {
    /// `None` if it has no code for this GPU.
    fn of(load: &Load<'a>, gpu: Arch) -> Result<Option<Source<'a>>, Why> {
        match Kind::of(load.image) {
            Kind::Cubin => {
                let suits = image::arch_of(load.image)?.suits(Reach::Family, gpu);
                Ok(suits.then_some(Source::Cubin(load.image.into())))
            }
            Kind::Text => match Arch::of_ptx(without_zeros(load.image)) {
                Some((arch, reach)) => Ok(arch.suits(reach, gpu).then(|| Source::Ptx(load.image.into(), Vec::new()))),
                None => Err("an image is not a cubin, a fatbin or PTX".into()),
            },
            Kind::Fatbin => match best_entry(load.image, gpu)? {
                Some(entry) => Source::of_entry(entry).map(Some),
                None => Source::of_objects(&load.objects, gpu),
            },
        }
    }

    fn of_entry(entry: Entry<'a>) -> Result<Source<'a>, Why> {
        match entry.code {
            Code::Cubin => Ok(Source::Cubin(entry.unpack()?)),
            Code::Ptx => Ok(Source::Ptx(entry.unpack()?, entry.options()?)),
            Code::Other => Err("a fatbin's code is neither a cubin nor PTX".into()),
        }
    }

    fn of_objects(objects: &[&'a [u8]], gpu: Arch) -> Result<Option<Source<'a>>, Why> {
        let mut all = Uses::default();
        for object in objects {
            if let Some(entry) = best_entry(object, gpu)? {
                let uses = Source::of_entry(entry)?.uses()?;
                all.vendor_calls |= uses.vendor_calls;
                all.launches |= uses.launches;
                all.links.extend(uses.links);
            }
        }
        Ok((!objects.is_empty()).then_some(Source::Objects(all)))
    }

    fn uses(&self) -> Result<Uses, Why> {
        Ok(match self {
            Source::Cubin(cubin) => Uses::of_cubin(cubin)?,
            Source::Ptx(ptx, _) => Uses::of_ptx(ptx),
            Source::Objects(uses) => uses.clone(),
        })
    }
}

impl Preparer {
    /// For the processes of this run.
    pub fn new(plan: Plan) -> Preparer {
        Preparer { plan, cache: Mutex::default(), writers: Mutex::default() }
    }

    /// The image to load instead, or `None` if this one does not call the vendor's functions.
    pub fn prepare(&self, load: &Load<'_>, findings: &mut Findings) -> Result<Option<Vec<u8>>, Why> {
        let (mut sources, mut has_calls) = (Vec::new(), false);
        for &gpu in &load.gpus {
            if let Some(source) = Source::of(load, arch_of(gpu))? {
                let uses = source.uses()?;
                has_calls |= uses.vendor_calls;
                findings.launches |= uses.launches;
                findings.links.extend(uses.links);
                sources.push((gpu, source));
            }
        }
        if !has_calls {
            return Ok(None);
        }
        let mut cubins = Vec::new();
        for (gpu, source) in sources {
            let Linked { cubin, grown, callers } = self.link(load, gpu, source, findings)?;
            findings.grown.extend(grown);
            findings.callers.extend(callers);
            cubins.push((arch_of(gpu), cubin));
        }
        if cubins.len() == 1 {
            return Ok(cubins.pop().map(|(_, cubin)| cubin));
        }
        Ok(Some(fatbin::of_cubins(cubins.iter().map(|(arch, cubin)| (*arch, &cubin[..])))))
    }

    fn writer(&self, gpu: Device, cache: &Cache) -> Result<Arc<Writer>, String> {
        // Held throughout, so that one thread runs the trial.
        let mut writers = self.writers.lock();
        writers.entry(arch_of(gpu)).or_insert_with(|| trust::writer_for(gpu, &self.plan, cache).map(Arc::new)).clone()
    }

    /// No `OnceLock`, since opening it takes the loader's lock, whose holder may come here too.
    fn cache(&self) -> Result<Cache, String> {
        if let Some(cache) = self.cache.lock().clone() {
            return Ok(cache);
        }
        let cache = Cache::open(&self.plan.cache)?;
        Ok(self.cache.lock().insert(cache).clone())
    }

    fn link(&self, load: &Load<'_>, gpu: Device, source: Source<'_>, findings: &mut Findings) -> Result<Linked, Why> {
        let writer = self.writer(gpu, &self.cache()?)?;
        let cubin = match source {
            Source::Cubin(cubin) => cubin,
            _ if is_set("CUDA_DISABLE_PTX_JIT") => return Err("CUDA_DISABLE_PTX_JIT forbids compiling PTX".into()),
            Source::Ptx(ptx, options) => {
                let compiled = self.compile(without_zeros(&ptx), &options, load, gpu)?;
                findings.info_log.extend(compiled.info_log);
                compiled.cubin.into()
            }
            // A context there could keep another process from having its own.
            Source::Objects(_) if gpu.is_exclusive() && Device::current() != Some(gpu) => {
                return Err("relocatable PTX is loaded before there is a context to link it in".into());
            }
            Source::Objects(_) => link_objects(&load.objects, gpu)?.into(),
        };
        let arch = image::arch_of(&cubin)?;
        if arch.has_code_twice() && arch != writer.arch() {
            // It would do that from the copy that linking leaves alone.
            return Err(format!(
                "a cubin for {arch} must first be finalized by the driver to run on an {}",
                writer.arch()
            )
            .into());
        }
        if !Uses::of_cubin(&cubin)?.vendor_calls {
            return Ok(Linked { cubin: cubin.into_owned(), grown: Vec::new(), callers: Vec::new() });
        }
        // Without them its prints are ordinary ones, which is no reason to leave it unchanged.
        findings.literals.extend(gpulog_cubin::literals(&cubin).unwrap_or_default());
        let silenced = wanted::silenced(&cubin, &load.filter);
        findings.has_wanted_prints |= silenced != Some(Silenced::ByGate);
        let cubin = if let Some(Silenced::InCode(silenced)) = silenced { silenced.into() } else { cubin };
        Ok(gpulog_cubin::link(&cubin, &writer)?)
    }

    fn compile(&self, ptx: &[u8], own_options: &[&str], load: &Load<'_>, gpu: Device) -> Result<Compiled, String> {
        let mut options: Vec<String> = own_options.iter().map(|&option| option.to_owned()).collect();
        options.extend(compiler::options_for(&load.options)?);
        let compile = || compiler::compile(&PtxCompiler::load()?, ptx, arch_of(gpu), &options);
        if is_set("CUDA_CACHE_DISABLE") {
            return compile();
        }
        let (options, arch) = (options.join(" "), arch_of(gpu).0.to_le_bytes());
        let bytes = self.cache()?.compiled(&[ptx, options.as_bytes(), &arch], || compile().map(compiler::to_bytes))?;
        Ok(compiler::from_bytes(&bytes))
    }
}
