//! The kernels of `device/tensors.cu`. They are loaded and launched through the shim, as a program's own would be.

use super::dtype::{Dtype, Widening};
use super::message;
use super::tensor::{MAX_RANK, NamedTensor, VALUE_WORDS};
use crate::shim::Shim;
use gpulog_cuda::{self as cuda, Context, Device, Function, OrRefused, PrimaryContext, Refused, Stream, library};
use gpulog_process::fork::PerProcess;
use gpulog_process::sync::Mutex;
use gpulog_protocol::descriptor::Descriptor;
use gpulog_protocol::site::{self, Kind};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use std::collections::HashMap;
use std::error::Error;
use std::ffi::{CString, c_int};
use std::panic::catch_unwind;

const PTX: &str = include_str!("../../device/tensors.ptx");

const THREADS: u32 = 256;
const MAX_BLOCKS: u64 = 1024;
/// A scan gets a block for so many elements.
const ELEMENTS_OF_A_BLOCK: u64 = 4 * THREADS as u64;
/// The size of `Scratch`: five totals for each block, and the values.
pub const SCRATCH_BYTES: usize = MAX_BLOCKS as usize * 5 * 8 + VALUE_WORDS * 4;

// The kernels' parameters. The device's source describes their fields.

#[repr(C)]
struct Layout {
    address: u64,
    element_bytes: u32,
    rank: u32,
    sizes: [u64; MAX_RANK],
    strides: [u64; MAX_RANK],
}

#[repr(C)]
struct Widened {
    words: u32,
    is_signed: u32,
    is_float: u32,
}

#[repr(C)]
struct Scan {
    layout: Layout,
    scratch: u64,
    elements: u64,
    widened: Widened,
    widening: Widening,
    kept: u64,
}

#[repr(C)]
struct Log {
    scratch: u64,
    widened: Widened,
    blocks: u32,
    kept: u32,
    label_words: u32,
    kernel_entry: [u32; 16],
    message_entry: [u32; 64],
    label: [u32; 200],
}

#[repr(C)]
struct Check {
    scratch: u64,
    elements: u64,
    blocks: u32,
    rank: u32,
    shape: [u64; MAX_RANK],
    label: [u8; 640],
}

const _: () = assert!(SCRATCH_BYTES == 106_496);
const _: () = assert!(size_of::<Scan>() == 1080 && size_of::<Log>() == 1152 && size_of::<Check>() == 1176);

/// With zeros behind. The limits of a name and a shape make everything fit.
fn padded<T: Copy + Default, const N: usize>(items: &[T]) -> [T; N] {
    let mut array = [T::default(); N];
    array[..items.len()].copy_from_slice(items);
    array
}

/// A site's entry, as the writer takes it.
fn entry<const N: usize>(descriptor: &[u8]) -> [u32; N] {
    let id = site::id(descriptor);
    let mut words = vec![id as u32, (id >> 32) as u32, descriptor.len() as u32];
    message::put_bytes(descriptor, &mut words);
    padded(&words)
}

impl Widened {
    fn of(dtype: Dtype) -> Widened {
        Widened { words: dtype.words() as u32, is_signed: dtype.is_signed().into(), is_float: dtype.is_float().into() }
    }
}

impl Layout {
    /// With as few dimensions as keep the elements' order, since each one costs a division for every element.
    fn of(tensor: &NamedTensor, place: &Place) -> Layout {
        let mut merged = vec![(1, 0)];
        for (&size, &stride) in tensor.shape.iter().zip(&place.strides).filter(|&(&size, _)| size > 1) {
            let outer = merged.pop_if(|outer| outer.0 == 1 || Some(outer.1) == size.checked_mul(stride));
            merged.push((outer.map_or(size, |outer| size.saturating_mul(outer.0)), stride));
        }
        let (sizes, strides): (Vec<u64>, Vec<u64>) = merged.into_iter().unzip();
        Layout {
            address: place.address,
            element_bytes: tensor.dtype.bytes,
            rank: sizes.len() as u32,
            sizes: padded(&sizes),
            strides: padded(&strides),
        }
    }
}

/// The kernels in one GPU's primary context, which is the one that PyTorch uses.
#[derive(Clone, Copy)]
struct Kernels {
    context: Context<'static>,
    scan: Function<'static>,
    log: Function<'static>,
    assert_finite: Function<'static>,
}

/// By the GPU's ordinal.
static LOADED: PerProcess<Mutex<HashMap<c_int, Kernels>>> = PerProcess::new();

impl Kernels {
    fn load(device: Device) -> Result<Kernels, Box<dyn Error>> {
        if Shim::find().is_none() {
            return Err("call gpulog.enable() above `import torch`, or start the program with `gpulog run`".into());
        }
        cuda::load_for_own_kernels().map_err(|why| why.to_string())?;
        let context = PrimaryContext::retain(device).or_refused("open the GPU")?.leak();
        let current = context.enter_relaxed().or_refused("open the GPU")?;
        let module = current.load_ptx(&CString::new(PTX)?).or_refused("load gpulog's kernels")?;
        let function = |name| module.function(name).or_refused("load gpulog's kernels");
        Ok(Kernels {
            context,
            scan: function(c"gpulog_scan_tensor")?,
            log: function(c"gpulog_log_tensor")?,
            assert_finite: function(c"gpulog_assert_finite")?,
        })
    }

    fn of(device: Device) -> Result<Kernels, Box<dyn Error>> {
        if let Some(&known) = LOADED.get_quickly().lock().get(&device.0) {
            return Ok(known);
        }
        // With no lock held, since a load may wait for kernels. A thread that loses this race leaves a module unused.
        let loaded = Kernels::load(device)?;
        Ok(*LOADED.get_quickly().lock().entry(device.0).or_insert(loaded))
    }
}

/// The shim calls this before a context's first launch, when a load has no kernel to wait for.
extern "C" fn preload(ordinal: c_int) {
    // A failure is left for the first call that needs the kernels, which tries again.
    let _ = catch_unwind(|| {
        let device = Device(ordinal);
        if library::Loaded::find(c"libc10_cuda.so").is_some() && device.has_primary_context() == Ok(true) {
            let _ = Kernels::of(device);
        }
    });
}

/// Has the kernels loaded early, if the program turns out to use PyTorch.
#[pyfunction]
pub fn preload_tensor_kernels(shim: &Shim) {
    (shim.0.before_first_launch)(preload);
}

/// Where a tensor lies, and where its kernels are to run.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Place {
    device: c_int,
    stream: usize,
    address: u64,
    /// In elements.
    strides: Vec<u64>,
    /// The address of `SCRATCH_BYTES` that only this call's kernels use.
    scratch: u64,
}

impl Place {
    /// Launches the scan, which keeps so many values, and then the kernel that `last` chooses, given the scan's blocks.
    fn launch<T>(
        &self,
        tensor: &NamedTensor,
        kept: usize,
        last: impl FnOnce(Kernels, u32) -> (Function<'static>, T),
    ) -> PyResult<()> {
        let failed = |why: String| PyRuntimeError::new_err(format!("gpulog can't read a tensor on the GPU: {why}"));
        let kernels = Kernels::of(Device(self.device)).map_err(|why| failed(why.to_string()))?;
        let scan = Scan {
            layout: Layout::of(tensor, self),
            scratch: self.scratch,
            elements: tensor.elements(),
            widened: Widened::of(tensor.dtype),
            widening: tensor.dtype.widening,
            kept: kept as u64,
        };
        let blocks = scan.elements.div_ceil(ELEMENTS_OF_A_BLOCK).clamp(1, MAX_BLOCKS) as u32;
        let (function, parameter) = last(kernels, blocks);
        let launch_both = || -> Result<(), Refused> {
            let _current = kernels.context.enter().or_refused("open the GPU")?;
            // SAFETY: the package's operators give PyTorch's current stream, a tensor whose storage holds all of its
            // elements, and scratch memory. PyTorch reuses neither before the stream's later work. Each struct is that
            // kernel's one parameter.
            let launched = unsafe {
                let stream = Stream::from_raw(std::ptr::with_exposed_provenance_mut(self.stream));
                kernels
                    .scan
                    .launch(blocks, THREADS, stream, &scan)
                    .and_then(|()| function.launch(1, THREADS, stream, &parameter))
            };
            launched.or_refused("launch a kernel")
        };
        launch_both().map_err(|why| failed(why.to_string()))
    }
}

#[pyfunction]
pub fn log_on_gpu(py: Python<'_>, tensor: &NamedTensor, place: Place) -> PyResult<()> {
    let label = message::label(tensor);
    let log = |blocks| Log {
        scratch: place.scratch,
        widened: Widened::of(tensor.dtype),
        blocks,
        kept: tensor.kept() as u32,
        label_words: label.len() as u32,
        kernel_entry: entry(&Descriptor { kind: Kind::Kernel, ..Descriptor::new("gpulog_log_tensor", &[]) }.to_bytes()),
        message_entry: entry(&message::descriptor(tensor)),
        label: padded(&label),
    };
    py.detach(|| place.launch(tensor, tensor.kept(), |kernels, blocks| (kernels.log, log(blocks))))
}

#[pyfunction]
pub fn assert_finite_on_gpu(py: Python<'_>, tensor: &NamedTensor, place: Place) -> PyResult<()> {
    let check = |blocks| Check {
        scratch: place.scratch,
        elements: tensor.elements(),
        blocks,
        rank: tensor.shape.len() as u32,
        shape: padded(&tensor.shape),
        label: padded(tensor.start_of_failure().as_bytes()),
    };
    py.detach(|| place.launch(tensor, 0, |kernels, blocks| (kernels.assert_finite, check(blocks))))
}
