//! PyTorch's types of elements. Each is widened exactly to a number of 32 or 64 bits, and readers know only those.

use gpulog_protocol::types::Leaf;

/// How the device widens an element. `device/tensors.cu` has the same list.
#[derive(Clone, Copy, Debug)]
#[repr(u32)]
pub enum Widening {
    None,
    Boolean,
    Int8,
    Int16,
    Float16,
    Bfloat16,
    Float8E4m3fn,
    Float8E4m3fnuz,
    Float8E5m2,
    Float8E5m2fnuz,
    Float8E8m0fnu,
}

#[derive(Clone, Copy, Debug)]
pub struct Dtype {
    pub name: &'static str,
    pub bytes: u32,
    pub widening: Widening,
    /// The type in a message.
    pub widened: Leaf,
}

const fn dtype(name: &'static str, bytes: u32, widening: Widening, widened: Leaf) -> Dtype {
    Dtype { name, bytes, widening, widened }
}

pub const DTYPES: [Dtype; 18] = [
    dtype("float64", 8, Widening::None, Leaf::F64),
    dtype("float32", 4, Widening::None, Leaf::F32),
    dtype("float16", 2, Widening::Float16, Leaf::F32),
    dtype("bfloat16", 2, Widening::Bfloat16, Leaf::F32),
    dtype("float8_e4m3fn", 1, Widening::Float8E4m3fn, Leaf::F32),
    dtype("float8_e4m3fnuz", 1, Widening::Float8E4m3fnuz, Leaf::F32),
    dtype("float8_e5m2", 1, Widening::Float8E5m2, Leaf::F32),
    dtype("float8_e5m2fnuz", 1, Widening::Float8E5m2fnuz, Leaf::F32),
    dtype("float8_e8m0fnu", 1, Widening::Float8E8m0fnu, Leaf::F32),
    dtype("int64", 8, Widening::None, Leaf::I64),
    dtype("int32", 4, Widening::None, Leaf::I32),
    dtype("int16", 2, Widening::Int16, Leaf::I32),
    dtype("int8", 1, Widening::Int8, Leaf::I32),
    dtype("uint64", 8, Widening::None, Leaf::U64),
    dtype("uint32", 4, Widening::None, Leaf::U32),
    dtype("uint16", 2, Widening::None, Leaf::U32),
    dtype("uint8", 1, Widening::None, Leaf::U32),
    dtype("bool", 1, Widening::Boolean, Leaf::Bool),
];

impl Dtype {
    pub fn named(name: &str) -> Option<Dtype> {
        DTYPES.into_iter().find(|dtype| dtype.name == name)
    }

    /// The words of a widened element.
    pub fn words(self) -> usize {
        if self.bytes == 8 { 2 } else { 1 }
    }

    pub fn is_float(self) -> bool {
        matches!(self.widened, Leaf::F32 | Leaf::F64)
    }

    pub fn is_signed(self) -> bool {
        self.is_float() || matches!(self.widened, Leaf::I32 | Leaf::I64)
    }

    /// The name of the widened type, which is the same in PyTorch and NumPy.
    pub fn widened_name(self) -> &'static str {
        match self.widened {
            Leaf::F64 => "float64",
            Leaf::F32 => "float32",
            Leaf::I64 => "int64",
            Leaf::I32 => "int32",
            Leaf::U64 => "uint64",
            _ => "uint32",
        }
    }
}
