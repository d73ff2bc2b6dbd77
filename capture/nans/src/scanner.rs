//! The host's side of the kernel in `capture/scan/scan.cu`, which says what each field means.

use crate::elements::{Counts, Encoding, Tally};
use crate::gpu::{Capture, Failure, Finding, Gpu, MAX_DIMENSIONS, MAX_OPERANDS, Queue, Target};
use crate::history;
use foldhash::HashMap;
use gpulog_cuda::{Context, Current, DevicePtr, Error, Function, Opaque, Stream, device_address_of};
use gpulog_log::ring::directory::Section;
use gpulog_log::ring::nans::{FINDING_BYTES, QUEUE_ENTRIES};
use gpulog_log::ring::region::{Memory, Region};
use gpulog_process::libraries::Library;
use gpulog_process::sync::Mutex;
use gpulog_trail::TrailWriter;
use std::ffi::{CStr, CString};
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU64, fence};
use std::sync::{Arc, OnceLock};

/// The kernel's name.
pub const KERNEL: &CStr = c"gpulog_nan_scan";
const PTX: &str = include_str!("../device/scan.ptx");
const THREADS: u32 = 256;
/// What a block reads at a time: of vectors in bytes, and otherwise in elements.
const CHUNK_BYTES: u64 = 16 << 10;
const CHUNK_ELEMENTS: u64 = 1 << 10;
const VECTOR_BYTES: u64 = 16;
/// Measured on one Hopper GPU, 264 to 528 read at its full speed. Each block costs an atomic at its end.
const MAX_BLOCKS: u64 = 512;
const SCRATCHES: usize = 4096;

#[derive(Clone, Copy)]
#[repr(C)]
struct KernelOperand {
    address: u64,
    element_bytes: u32,
    rank: u32,
    sizes: [u64; MAX_DIMENSIONS],
    strides: [u64; MAX_DIMENSIONS],
    count: u64,
    first_chunk: u32,
    mantissa_bits: u8,
    encoding: u8,
    is_vectorized: bool,
    wants_zeros: bool,
}

#[repr(C)]
struct KernelScan {
    id: u64,
    queue: DevicePtr,
    scratch: u16,
    input_shares: u16,
    results: u8,
    operands: u8,
    announces: bool,
    operand: [KernelOperand; MAX_OPERANDS],
}

const _: () = assert!(size_of::<KernelOperand>() == 96 && size_of::<KernelScan>() == 24 + 96 * MAX_OPERANDS);

impl KernelOperand {
    const UNUSED: KernelOperand = KernelOperand {
        address: 0,
        element_bytes: 0,
        rank: 0,
        sizes: [0; _],
        strides: [0; _],
        count: 0,
        first_chunk: 0,
        mantissa_bits: 0,
        encoding: Encoding::Ieee as u8,
        is_vectorized: false,
        wants_zeros: false,
    };

    fn new(&Target { elements, wants_zeros }: &Target<'_>, first_chunk: u64) -> KernelOperand {
        let (dimensions, bytes) = (&elements.dimensions[..], u64::from(elements.format.bytes));
        let is_whole = |count: u64| (count * bytes).is_multiple_of(VECTOR_BYTES);
        let has_whole_rows = dimensions.split_last().is_some_and(|(row, outer)| {
            row.stride == 1 && outer.iter().all(|dimension| is_whole(dimension.stride) && is_whole(row.size))
        });
        let mut operand = KernelOperand {
            address: elements.address,
            element_bytes: bytes as u32,
            rank: dimensions.len() as u32,
            count: elements.count(),
            first_chunk: first_chunk as u32,
            mantissa_bits: elements.format.mantissa_bits,
            encoding: elements.format.encoding as u8,
            is_vectorized: has_whole_rows && elements.address.is_multiple_of(VECTOR_BYTES),
            wants_zeros,
            ..KernelOperand::UNUSED
        };
        for (index, dimension) in dimensions.iter().enumerate() {
            (operand.sizes[index], operand.strides[index]) = (dimension.size, dimension.stride);
        }
        operand
    }

    fn chunks(&self) -> u64 {
        self.count.div_ceil(if self.is_vectorized {
            CHUNK_BYTES / u64::from(self.element_bytes)
        } else {
            CHUNK_ELEMENTS
        })
    }
}

fn failure(what: &str, error: Error) -> Failure {
    if error.is_sticky() { Failure::Ended } else { Failure::Other(format!("the driver would not {what}: {error}")) }
}

/// The address of the stream that PyTorch uses for a GPU on this thread.
fn current_stream(ordinal: u8) -> Result<usize, Failure> {
    type Getter = unsafe extern "C" fn(i32, *mut Opaque) -> i32;
    static GETTER: OnceLock<Option<Getter>> = OnceLock::new();
    let getter = GETTER.get_or_init(|| {
        let symbol = c"aoti_torch_get_current_cuda_stream";
        // SAFETY: PyTorch keeps the parameters of its C functions stable.
        unsafe { Library::with_symbol(symbol, "libtorch_cuda")?.function(symbol) }
    });
    let mut stream = std::ptr::null_mut();
    // SAFETY: the function writes one handle, and catches its own exceptions.
    match getter.map(|getter| unsafe { getter(ordinal.into(), &raw mut stream) }) {
        Some(0) => Ok(stream.expose_provenance()),
        _ => Err(Failure::Other("this version of PyTorch does not expose its current stream".to_owned())),
    }
}

fn stream_at(address: usize) -> Stream<'static> {
    // SAFETY: the address is that of PyTorch's current stream, and is used only while an operator runs on it.
    unsafe { Stream::from_raw(std::ptr::with_exposed_provenance_mut(address)) }
}

#[derive(Default)]
struct Scratches {
    /// By a stream's address, and the ID of its capture if it has one.
    numbers: HashMap<(usize, Option<u64>), u16>,
    /// By the ID of each capture, the first stream that had an operator.
    main_streams: HashMap<u64, usize>,
}

/// The kernel in one context, and the queue of its findings in that context's ring file.
pub struct Scanner {
    ordinal: u8,
    context: Context<'static>,
    trail: Arc<TrailWriter>,
    kernel: Function<'static>,
    stop: DevicePtr,
    section: Region,
    /// Where the kernel finds the section.
    queue: DevicePtr,
    /// How many findings have been taken.
    taken: AtomicU64,
    scratches: Mutex<Scratches>,
}

impl Scanner {
    /// Make it before the context's first launch, since loading a module waits for the kernels that run.
    ///
    /// # Errors
    /// The ring file has no section for findings, or the driver refuses the kernel.
    pub fn new(context: Context<'_>, trail: &Arc<TrailWriter>) -> Result<Scanner, Failure> {
        let no_room = || Failure::Other("the ring file's folder has too little room: set GPULOG_DIR".to_owned());
        let section = trail.sections().get(Section::NANS).ok_or_else(no_room)?;
        // SAFETY: the trail is closed when its context ends, and `enter` refuses from then on.
        let context = unsafe { Context::from_raw(context.as_raw()) };
        let load = || {
            let current = context.enter_relaxed()?;
            let module = current.load_ptx(&CString::new(PTX).expect("it has no zero"))?;
            Ok(Scanner {
                ordinal: current.device()?.0 as u8,
                context,
                trail: Arc::clone(trail),
                kernel: module.function(KERNEL)?,
                stop: module.global("gpulog_scan_stop")?,
                queue: device_address_of(section.as_ptr())?,
                section,
                taken: AtomicU64::new(0),
                scratches: Mutex::default(),
            })
        };
        load().map_err(|error| failure("load its kernel", error))
    }

    /// Makes the context current, unless it is. PyTorch changes it only inside an operator.
    fn enter(&self) -> Result<Option<Current<'static>>, Failure> {
        if self.trail.is_closed() {
            return Err(Failure::Ended);
        }
        self.context.enter_unless_current().map_err(|error| failure("enter a context", error))
    }

    /// Makes the scans in graphs return at once. It waits for a copy, and so perhaps for another thread's call.
    pub fn stop(&self) {
        if self.trail.is_closed() || self.scratches.lock().main_streams.is_empty() {
            return;
        }
        // If this fails, those scans only go on.
        let _ = self.context.enter_relaxed().and_then(|current| {
            // SAFETY: the word is a variable of this module's.
            unsafe { current.new_stream()?.write(self.stop, &[1]) }
        });
    }
}

impl Gpu for Scanner {
    fn queue(&self) -> Result<Option<Queue>, Failure> {
        let _current = self.enter()?;
        let stream = current_stream(self.ordinal)?;
        let capture = match stream_at(stream).is_capturing() {
            Ok(false) => None,
            Ok(true) if let Some(capture) = stream_at(stream).capture() => Some(capture.id),
            _ => return Ok(None),
        };
        let mut scratches = self.scratches.lock();
        let Scratches { numbers, main_streams } = &mut *scratches;
        if numbers.len() == SCRATCHES {
            return Err(Failure::Other(format!("the program has used {SCRATCHES} streams and captures")));
        }
        let next = numbers.len() as u16;
        let scratch = *numbers.entry((stream, capture)).or_insert(next);
        let role = |id| if *main_streams.entry(id).or_insert(stream) == stream { Capture::Main } else { Capture::Side };
        Ok(Some(Queue { stream, scratch, capture: capture.map(role) }))
    }

    unsafe fn scan(&self, queue: Queue, id: u64, targets: &[Target<'_>], results: usize) -> Result<(), Failure> {
        let mut scan = KernelScan {
            id,
            queue: self.queue,
            scratch: queue.scratch,
            input_shares: 0,
            results: results as u8,
            operands: targets.len() as u8,
            announces: history::announces(id),
            operand: [KernelOperand::UNUSED; _],
        };
        let mut chunks = 0;
        for (index, target) in targets.iter().enumerate() {
            scan.operand[index] = KernelOperand::new(target, chunks);
            chunks += scan.operand[index].chunks();
        }
        let shares =
            |operands: &[KernelOperand]| operands.iter().map(KernelOperand::chunks).sum::<u64>().min(MAX_BLOCKS);
        let blocks = shares(&scan.operand[..results]) as u32;
        scan.input_shares = shares(&scan.operand[results..targets.len()]) as u16;
        let _current = self.enter()?;
        // SAFETY: this is the kernel's one parameter. It reads the targets, for which the caller answers, and writes
        // only its module's variables and the section, which stays mapped while the context runs kernels.
        let launched = unsafe { self.kernel.launch(blocks, THREADS, stream_at(queue.stream), &scan) };
        launched.map_err(|error| failure("launch a scan", error))
    }

    fn take_finding(&self) -> Result<Option<Finding>, Failure> {
        let taken = self.taken.load(Relaxed);
        let at = taken % QUEUE_ENTRIES * FINDING_BYTES;
        let sequence = self.section.load(at, Acquire);
        if sequence <= taken {
            return Ok(None);
        }
        let [scan, flags, nans, computed_nans, infinities, first_nan, first_infinity] =
            std::array::from_fn(|word| self.section.get(at + 8 + 8 * word as u64));
        fence(Acquire);
        if sequence != taken + 1 || self.section.get(at) != sequence {
            return Err(Failure::Other(format!(
                "more than {QUEUE_ENTRIES} tensors with NaNs, infinities or huge numbers came at once"
            )));
        }
        self.taken.store(sequence, Relaxed);
        let [operand, _, is_last, has_zero, ..] = flags.to_le_bytes();
        let counts = Counts {
            nans: Tally { count: nans, first: first_nan },
            infinities: Tally { count: infinities, first: first_infinity },
            computed_nans,
            huge: flags >> 32,
            has_zero: has_zero != 0,
        };
        Ok(Some(Finding { scan, operand: operand.into(), counts, is_last: is_last != 0 }))
    }
}
