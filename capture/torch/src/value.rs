//! An operator's arguments and results.

use gpulog_log::model::operator::BadValue;
use smallvec::SmallVec;
use std::sync::OnceLock;

/// An argument or a result.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// Python's `None`, or an undefined tensor.
    None,
    /// An ordinary tensor.
    Tensor(Tensor),
    /// A tensor whose elements are not simply in memory: a fake, meta, sparse, nested, quantized or batched one, a
    /// subclass with `__torch_dispatch__`, a lazy conjugate or negation, or one on another kind of device.
    OpaqueTensor,
    /// An integer, which may stand for a dtype or a layout.
    Int(i64),
    /// A real number.
    Float(f64),
    /// A truth value.
    Bool(bool),
    /// The first 4,096 items of a list that has more than integers.
    List(Vec<Value>),
    /// Anything else, such as a string, a device, a symbolic size or a list of integers.
    Other,
}

impl Value {
    /// The value itself if it is an ordinary tensor, or those among its items.
    pub fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        self.items().iter().filter_map(Value::as_tensor)
    }

    /// Whether it is an opaque tensor, or has one among its items.
    pub fn has_opaque_tensor(&self) -> bool {
        self.items().iter().any(|item| matches!(item, Value::OpaqueTensor))
    }

    /// The value itself, or the items of a list with their indices.
    pub fn indexed_items(&self) -> impl Iterator<Item = (Option<usize>, &Value)> {
        let is_list = matches!(self, Value::List(_));
        self.items().iter().enumerate().map(move |(index, item)| (is_list.then_some(index), item))
    }

    fn items(&self) -> &[Value] {
        if let Value::List(items) = self { items } else { std::slice::from_ref(self) }
    }

    /// `None` unless it is an ordinary tensor.
    pub fn as_tensor(&self) -> Option<&Tensor> {
        if let Value::Tensor(tensor) = self { Some(tensor) } else { None }
    }

    /// `None` unless it is an integer.
    pub fn as_int(&self) -> Option<i64> {
        if let Value::Int(number) = *self { Some(number) } else { None }
    }
}

/// Where a tensor's elements are. It does not keep them alive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tensor {
    /// Of its first element. `None` if it has none, or if its storage does not hold them all, as when FSDP has freed it.
    pub address: Option<u64>,
    /// The address of its storage, which its views share.
    pub storage: u64,
    /// The type of its elements.
    pub dtype: Dtype,
    /// Whose memory the addresses are in.
    pub device: Device,
    /// The sizes, and then the strides.
    geometry: SmallVec<[i64; 10]>,
    /// For an index on the CPU into a tensor on a GPU: its first bad element, as found while it was alive.
    pub(crate) verdict: OnceLock<Option<Box<BadValue>>>,
}

impl Tensor {
    /// One that starts where its storage does.
    ///
    /// # Panics
    /// If there is not one stride for each size.
    pub fn new(address: Option<u64>, dtype: Dtype, device: Device, sizes: &[i64], strides: &[i64]) -> Tensor {
        assert_eq!(sizes.len(), strides.len());
        let mut geometry = SmallVec::from_slice(sizes);
        geometry.extend_from_slice(strides);
        Tensor { address, storage: address.unwrap_or(0), dtype, device, geometry, verdict: OnceLock::new() }
    }

    /// Its shape.
    pub fn sizes(&self) -> &[i64] {
        &self.geometry[..self.geometry.len() / 2]
    }

    /// In elements. None is negative.
    pub fn strides(&self) -> &[i64] {
        &self.geometry[self.geometry.len() / 2..]
    }

    /// How many elements it has.
    pub fn numel(&self) -> u64 {
        self.sizes().iter().fold(1, |product, &size| product.saturating_mul(size.cast_unsigned()))
    }

    /// How many elements lie from its first to its last, with both. `None` if it has none.
    pub(crate) fn span(&self) -> Option<u64> {
        self.sizes().iter().zip(self.strides()).try_fold(1u64, |span, (&size, &stride)| {
            let steps = u64::try_from(size).ok()?.checked_sub(1)?;
            span.checked_add(steps.checked_mul(u64::try_from(stride).ok()?)?)
        })
    }
}

/// Where a tensor is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Device {
    /// In the host's memory.
    Cpu,
    /// On the GPU of this ordinal.
    Cuda(u8),
}

macro_rules! dtypes {
    ($($variant:ident $name:literal $bytes:literal,)*) => {
        /// The type of a tensor's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Dtype {
            $(#[doc = concat!("`torch.", $name, "`.")] $variant,)*
            /// Any that is not listed. Such a tensor has no address.
            Other,
        }

        impl Dtype {
            pub(crate) const LISTED: &[Dtype] = &[$(Dtype::$variant),*];

            /// PyTorch's name for it, as in `float32`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Dtype::$variant => $name,)*
                    Dtype::Other => "other",
                }
            }

            /// The size of one element.
            pub fn bytes(self) -> Option<u64> {
                match self {
                    $(Dtype::$variant => Some($bytes),)*
                    Dtype::Other => None,
                }
            }
        }
    };
}

dtypes! {
    Bool "bool" 1,
    Uint8 "uint8" 1,
    Uint16 "uint16" 2,
    Uint32 "uint32" 4,
    Uint64 "uint64" 8,
    Int8 "int8" 1,
    Int16 "int16" 2,
    Int32 "int32" 4,
    Int64 "int64" 8,
    Float16 "float16" 2,
    Bfloat16 "bfloat16" 2,
    Float32 "float32" 4,
    Float64 "float64" 8,
    Complex32 "complex32" 4,
    Complex64 "complex64" 8,
    Complex128 "complex128" 16,
    Float8E5m2 "float8_e5m2" 1,
    Float8E4m3fn "float8_e4m3fn" 1,
    Float8E5m2fnuz "float8_e5m2fnuz" 1,
    Float8E4m3fnuz "float8_e4m3fnuz" 1,
}
