//! Where the NaNs and the infinities in each storage came from.

use crate::elements::{Format, Tally};
use crate::site::Site;
use foldhash::HashMap;
use gpulog_process::sync::Mutex;
use gpulog_torch::{Device, Dtype, Tensor};
use std::sync::Arc;

/// Past this many storages, those with no marks are forgotten. If most have marks, all are.
const MAX_STORAGES: usize = 1 << 17;

/// What an argument or a result is called, as in `self`, `result[1]` or `tensors[3]`.
#[derive(Clone, Copy, Debug)]
pub struct Name {
    pub stem: &'static str,
    pub indices: [Option<usize>; 2],
}

/// Some special numbers in a call's argument or result.
#[derive(Clone, Debug)]
pub struct Spot {
    pub name: Name,
    pub tensor: Tensor,
    pub tally: Tally,
}

/// A gradient may have grown too large for its type, as a gradient scaler expects now and then.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Overflow {
    /// Programs seldom scale gradients of a type with float32's range.
    Wide,
    Float16,
}

#[derive(Clone, Debug, Default)]
pub struct Infinity {
    /// The first call whose result had it. `None` if that was out of sight.
    pub source: Option<Arc<Site>>,
    pub overflow: Option<Overflow>,
    /// It comes of a division by zero, or the like.
    pub is_pole: bool,
    /// It comes from memory that nothing has written.
    pub is_garbage: bool,
}

/// The first sight of a NaN that the program has not asked for.
#[derive(Debug)]
pub struct Birth {
    pub site: Arc<Site>,
    /// The result that has it; or if it was made out of sight, the input.
    pub spot: Spot,
    pub maker: Maker,
    pub overflow: Option<Overflow>,
    /// Whether it was seen in a replay of a CUDA graph.
    pub is_in_graph: bool,
}

#[derive(Debug)]
pub enum Maker {
    /// The call's operator, with those of its inputs that have infinities.
    Operator(Vec<(Spot, Infinity)>),
    /// Code that is no operator. The call that allocated the memory may be known.
    Unseen(Option<Arc<Site>>),
}

#[derive(Clone, Debug)]
pub enum Nan {
    Born(Arc<Birth>),
    /// The memory came with NaNs, of which so many had the bits of a computed one.
    Garbage {
        computed: u64,
    },
    /// It is the program's own, or comes from such a NaN or from garbage, or may.
    Excused,
}

/// Each kind of number comes with the most of them that the mark can explain.
#[derive(Debug, Default)]
pub struct Marks {
    pub nan: Option<(Nan, u64)>,
    pub infinity: Option<(Infinity, u64)>,
    /// Huge numbers that come from memory that nothing has written.
    pub huge_garbage: u64,
}

/// One storage, from its allocation on. A scan's finding comes long after its launch, and by then the address may be
/// another storage's. So each check keeps the storages that its tensors had.
#[derive(Debug, Default)]
pub struct Storage {
    /// The call of `empty` or its kin that made it.
    pub allocated_by: Option<Arc<Site>>,
    /// Whether it may hold any bits for a reason that no scan has seen.
    pub is_arbitrary: bool,
    /// The format of the result that it was made for, and where that ends. `None` if it was made out of sight.
    pub extent: Option<(Option<Format>, u64)>,
    /// Exact copies share them.
    pub marks: Arc<Mutex<Marks>>,
}

/// The address behind a tensor's last element.
fn end_of(tensor: &Tensor) -> Option<u64> {
    let last: i64 = tensor.sizes().iter().zip(tensor.strides()).map(|(size, stride)| (size - 1) * stride).sum();
    Some(tensor.address? + (last.cast_unsigned() + 1) * tensor.dtype.bytes()?)
}

impl Storage {
    pub fn of_result(tensor: &Tensor) -> Storage {
        Storage { extent: end_of(tensor).map(|end| (Format::of(tensor.dtype), end)), ..Storage::default() }
    }

    /// Whether a tensor at its address can be a view of that result. If not, it may have been allocated out of sight:
    /// by compiled code, or inside an operator.
    pub fn was_made_for(&self, tensor: &Tensor) -> bool {
        self.extent
            .zip(end_of(tensor))
            .is_some_and(|((format, end), own)| format == Format::of(tensor.dtype) && own <= end)
    }
}

/// The latest storage at each address. PyTorch does not say when one is freed.
#[derive(Default)]
pub struct Storages(HashMap<(Device, u64), Arc<Storage>>);

impl Storages {
    pub fn of(&mut self, tensor: &Tensor) -> Arc<Storage> {
        match self.0.get(&(tensor.device, tensor.storage)) {
            Some(known) if known.extent.is_none() || known.was_made_for(tensor) => Arc::clone(known),
            _ => self.replace(tensor, Storage::default()),
        }
    }

    pub fn replace(&mut self, tensor: &Tensor, storage: Storage) -> Arc<Storage> {
        let storage = Arc::new(storage);
        self.insert(tensor, Arc::clone(&storage));
        storage
    }

    fn insert(&mut self, tensor: &Tensor, storage: Arc<Storage>) {
        if self.0.len() >= MAX_STORAGES {
            self.make_room();
        }
        self.0.insert((tensor.device, tensor.storage), storage);
    }

    /// Lets a copy share the marks of its source, if it has exactly the numbers of a result that has been scanned.
    /// Returns whether it has.
    pub fn note_copy(&mut self, source: &Tensor, copy: &Tensor) -> bool {
        let is_widened = matches!((source.dtype, copy.dtype), (Dtype::Float16 | Dtype::Bfloat16, Dtype::Float32));
        let is_exact = (is_widened || source.dtype == copy.dtype) && source.device == copy.device;
        let is_expanded = source.sizes().iter().zip(source.strides()).any(|(&size, &stride)| size > 1 && stride == 0);
        let known = self.0.get(&(source.device, source.storage));
        let scanned = known.filter(|known| known.allocated_by.is_none() && known.was_made_for(source));
        let Some(scanned) = scanned.filter(|_| is_exact && !is_expanded && copy.address.is_some()) else {
            return false;
        };
        let storage = Storage { marks: Arc::clone(&scanned.marks), ..Storage::of_result(copy) };
        self.insert(copy, Arc::new(storage));
        true
    }

    /// The tensor's storage is new, and nothing is known of it.
    pub fn forget(&mut self, tensor: &Tensor) {
        self.0.remove(&(tensor.device, tensor.storage));
    }

    #[cold]
    fn make_room(&mut self) {
        self.0.retain(|_, storage| {
            let awaits_findings = Arc::strong_count(storage) > 1 || Arc::strong_count(&storage.marks) > 1;
            let marks = storage.marks.lock();
            awaits_findings
                || storage.is_arbitrary
                || marks.nan.is_some()
                || marks.infinity.is_some()
                || marks.huge_garbage != 0
        });
        if self.0.len() > MAX_STORAGES / 4 * 3 {
            self.0.clear();
        }
    }
}
