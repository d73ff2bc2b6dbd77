//! The messages of Triton's `device_print`: one for each element of a tensor that a thread holds.
//!
//! Their format is `pid (%u, %u, %u) idx (%1u, %2u) NAME: (operand 1) %f`, with an operand only if there are several.

use gpulog_log::{Message, MessageExt, Value};

/// An element's type, by NumPy's names. `printf` has widened anything smaller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dtype {
    Float64,
    Int32,
    Uint32,
    Int64,
    Uint64,
}

impl Dtype {
    /// A number's type, and its 64 bits.
    pub fn of(value: &Value<'_>) -> Option<(Dtype, u64)> {
        Some(match *value {
            Value::I32(number) => (Dtype::Int32, i64::from(number) as u64),
            Value::U32(number) => (Dtype::Uint32, number.into()),
            Value::I64(number) => (Dtype::Int64, number as u64),
            Value::U64(number) | Value::Pointer(number) => (Dtype::Uint64, number),
            _ => (Dtype::Float64, value.as_f64()?.to_bits()),
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Dtype::Float64 => "float64",
            Dtype::Int32 => "int32",
            Dtype::Uint32 => "uint32",
            Dtype::Int64 => "int64",
            Dtype::Uint64 => "uint64",
        }
    }
}

/// What a format says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Print {
    pub name: String,
    pub operand: u32,
    /// The value's, such as `%f` or `0x%08x`.
    pub conversion: String,
    /// For each axis, the least size that its index's width allows.
    pub least_shape: Vec<u32>,
}

/// What a message says.
#[derive(Debug)]
pub struct Element {
    pub program: [u32; 3],
    pub index: Vec<u32>,
    pub dtype: Dtype,
    pub bits: u64,
}

pub fn format_of(message: &Message) -> &str {
    message.site().map_or("", |site| site.format_of(message.words()))
}

/// The width is the size's logarithm to the base ten, rounded up, and every size is a power of two.
fn least_size(conversion: &str) -> Option<u32> {
    let width: u32 = conversion.strip_prefix('%')?.strip_suffix('u')?.parse().ok()?;
    width.checked_sub(1).map_or(Some(1), |digits| (10u32.checked_pow(digits)? + 1).checked_next_power_of_two())
}

impl Print {
    pub fn parse(format: &str) -> Option<Print> {
        let (indices, rest) = format.strip_prefix("pid (%u, %u, %u) idx (")?.split_once(')')?;
        let (label, conversion) = rest.strip_suffix('\n')?.rsplit_once(' ')?;
        let operand = label.strip_suffix(')').and_then(|label| label.rsplit_once(" (operand "));
        let (label, operand) =
            operand.and_then(|(label, number)| Some((label, number.parse().ok()?))).unwrap_or((label, 0));
        let least_shape =
            indices.split(", ").filter(|conversion| !conversion.is_empty()).map(least_size).collect::<Option<_>>()?;
        let name = label.strip_suffix(':').unwrap_or(label).trim().replace("%%", "%");
        Some(Print { name, operand, conversion: conversion.to_owned(), least_shape })
    }

    /// `None` if its arguments don't fit, as when a name has a `%` that `printf` took for a conversion.
    pub fn read(&self, message: &Message) -> Option<Element> {
        let mut values = message.args().map(|arg| arg.value());
        let mut number = || u32::try_from(values.next()?.as_u64()?).ok();
        let program = [number()?, number()?, number()?];
        let index = self.least_shape.iter().map(|_| number()).collect::<Option<_>>()?;
        let (dtype, bits) = Dtype::of(&values.next()?)?;
        values.next().is_none().then_some(Element { program, index, dtype, bits })
    }

    pub fn element(message: &Message) -> Option<Element> {
        Print::parse(format_of(message))?.read(message)
    }
}
