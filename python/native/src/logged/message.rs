//! A logged tensor is one message, so it arrives whole or is counted as lost.
//!
//! The arguments are the summary. The values stand behind the last argument, where the protocol has every other reader
//! ignore them. So they reach no console, JSON or collector, but rings and recordings keep them.

use super::dtype::Dtype;
use super::tensor::NamedTensor;
use gpulog_log::{Message, MessageExt, Value};
use gpulog_protocol::descriptor::Descriptor;
use gpulog_protocol::types::{Field, Leaf, Type};
use pyo3::prelude::*;

/// It stands for the site's file, and tells these messages from others.
const FILE: &str = "gpulog.log_tensor";

pub fn descriptor(tensor: &NamedTensor) -> Vec<u8> {
    let format = if tensor.elements() == 0 {
        "{name}: {dtype} {shape:?}, empty"
    } else if tensor.dtype.is_float() {
        "{name}: {dtype} {shape:?}, min {min:?}, max {max:?}, {nans} NaN, {infinities} inf"
    } else {
        "{name}: {dtype} {shape:?}, min {min}, max {max}"
    };
    let args = [
        Field("name", Type::Leaf(Leaf::Str)),
        Field("dtype", Type::Leaf(Leaf::Str)),
        Field("shape", Type::Slice(&Type::Leaf(Leaf::U64))),
        Field("min", Type::Leaf(tensor.dtype.widened)),
        Field("max", Type::Leaf(tensor.dtype.widened)),
        Field("nans", Type::Leaf(Leaf::U64)),
        Field("infinities", Type::Leaf(Leaf::U64)),
        Field("values_kept", Type::Leaf(Leaf::U32)),
    ];
    let args = if tensor.elements() == 0 { &args[..3] } else { &args };
    Descriptor { file: FILE, ..Descriptor::new(format, args) }.to_bytes()
}

/// Appends bytes, and zeros up to a whole word.
pub fn put_bytes(bytes: &[u8], words: &mut Vec<u32>) {
    let start = words.len();
    words.resize(start + bytes.len().div_ceil(4), 0);
    bytemuck::cast_slice_mut(&mut words[start..])[..bytes.len()].copy_from_slice(bytes);
}

/// The words of the first three arguments.
pub fn label(tensor: &NamedTensor) -> Vec<u32> {
    let mut words = Vec::new();
    for text in [&tensor.name, tensor.dtype.name] {
        words.push(text.len() as u32);
        put_bytes(text.as_bytes(), &mut words);
    }
    words.push(tensor.shape.len() as u32);
    words.extend(bytemuck::cast_slice::<u64, u32>(&tensor.shape));
    words
}

/// For `gpulog.Tensor`.
#[derive(Clone, IntoPyObject)]
pub struct Logged {
    name: String,
    dtype: &'static str,
    shape: Vec<u64>,
    /// The type of `extremes` and `values`.
    widened_dtype: &'static str,
    /// The least and the greatest value, or nothing for an empty tensor.
    extremes: Vec<u8>,
    nans: u64,
    infinities: u64,
    values: Vec<u8>,
}

impl Logged {
    /// `None` for any other message, and for a damaged one.
    pub fn read(message: &Message) -> Option<Logged> {
        if message.file() != FILE {
            return None;
        }
        let mut args = message.args().map(|arg| arg.value());
        let (name, dtype) = (args.next()?.as_str()?.to_owned(), Dtype::named(args.next()?.as_str()?)?);
        let Value::List(sizes) = args.next()? else { return None };
        let tensor =
            NamedTensor { name, dtype, shape: sizes.map(|size| size.value().as_u64()).collect::<Option<_>>()? };
        let (mut extremes, mut values, mut counts) = (&[][..], &[][..], [0; 2]);
        if tensor.elements() != 0 {
            let rest;
            (extremes, rest) = message.words().get(label(&tensor).len()..)?.split_at_checked(2 * dtype.words())?;
            let (&[counted @ .., kept], rest) = rest.split_first_chunk::<5>()?;
            counts = bytemuck::cast::<[u32; 4], [u64; 2]>(counted);
            values = rest.get(..tensor.kept().min(kept as usize) * dtype.words())?;
        }
        Some(Logged {
            name: tensor.name,
            dtype: dtype.name,
            shape: tensor.shape,
            widened_dtype: dtype.widened_name(),
            extremes: bytemuck::cast_slice(extremes).to_vec(),
            nans: counts[0],
            infinities: counts[1],
            values: bytemuck::cast_slice(values).to_vec(),
        })
    }
}
