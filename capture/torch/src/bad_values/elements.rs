//! Going through a tensor's elements in the order of their indices, whatever its strides, with a limit on what is read.

use crate::value::{Device, Dtype, Tensor};
use foldhash::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;

/// For all tensors of one failure together.
const MAX_BYTES: u64 = 64 << 20;
/// For one tensor. Overlapping strides can make any number of elements from few bytes.
const MAX_ELEMENTS: u64 = 16 << 20;
/// How much is read at a time, if most of it is wanted and if it is not. Both are multiples of every element's size.
const LARGE_PIECE: u64 = 256 << 10;
const SMALL_PIECE: u64 = 1 << 10;

/// Fills the bytes from a device's memory. Its error completes "`indices` could not be read, since".
pub type ReadMemory<'a> = &'a dyn Fn(Device, u64, &mut [u8]) -> Result<(), &'static str>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Int(i64),
    Float(f64),
}

/// As Python prints it, but with no more digits than a `float32` needs.
impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Number::Int(number) => write!(f, "{number}"),
            Number::Float(number) if number.is_nan() => f.write_str("nan"),
            Number::Float(number) if f64::from(number as f32) == number => write!(f, "{:?}", number as f32),
            Number::Float(number) => write!(f, "{number:?}"),
        }
    }
}

/// What makes a number of an element's bits. `None` for the types that no index and no probability can have.
fn decoder(dtype: Dtype) -> Option<fn(u64) -> Number> {
    Some(match dtype {
        Dtype::Uint8 => |bits| Number::Int((bits as u8).into()),
        Dtype::Int32 => |bits| Number::Int((bits as i32).into()),
        Dtype::Int64 => |bits| Number::Int(bits as i64),
        Dtype::Float16 => |bits| Number::Float(half::f16::from_bits(bits as u16).to_f64()),
        Dtype::Bfloat16 => |bits| Number::Float(half::bf16::from_bits(bits as u16).to_f64()),
        Dtype::Float32 => |bits| Number::Float(f32::from_bits(bits as u32).into()),
        Dtype::Float64 => |bits| Number::Float(f64::from_bits(bits)),
        _ => return None,
    })
}

/// Reads the tensors of one failure.
pub struct Elements<'a> {
    read: ReadMemory<'a>,
    bytes_left: u64,
}

impl<'a> Elements<'a> {
    pub fn new(read: ReadMemory<'a>) -> Elements<'a> {
        Elements { read, bytes_left: MAX_BYTES }
    }

    /// The first result that `judge` has for an element and its position. Along a dimension that is broadcast, it sees
    /// only the first element.
    ///
    /// # Errors
    /// A sentence on why not all elements were judged.
    pub fn find<T>(
        &mut self,
        name: &str,
        tensor: &Tensor,
        mut judge: impl FnMut(&[u64], Number) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let Some(span) = tensor.span() else { return Ok(None) };
        let (Some(decode), Some(width)) = (decoder(tensor.dtype), tensor.dtype.bytes()) else {
            return Err(format!("gpulog does not read `{name}` as {}", tensor.dtype.name()));
        };
        let address = tensor.address.ok_or_else(|| format!("the storage of `{name}` does not hold its elements"))?;
        let mut walk = Walk::new(tensor);
        let piece_bytes = if span / 4 <= walk.count() { LARGE_PIECE } else { SMALL_PIECE };
        let mut pieces: HashMap<u64, Vec<u8>> = HashMap::default();
        let past_limit = |judged| format!("only the first {judged} elements of `{name}` were read");
        let mut judged = 0;
        loop {
            let start = walk.offset * width / piece_bytes * piece_bytes;
            let piece = match pieces.entry(start) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let bytes = piece_bytes.min(span * width - start);
                    self.bytes_left = self.bytes_left.checked_sub(bytes).ok_or_else(|| past_limit(judged))?;
                    let piece = new.insert(vec![0; bytes as usize]);
                    (self.read)(tensor.device, address + start, piece).map_err(|why| match judged {
                        0 => format!("`{name}` could not be read, since {why}"),
                        _ => format!("{}, since {why}", past_limit(judged)),
                    })?;
                    piece
                }
            };
            while let Some(element) = piece.chunks(width as usize).nth(walk.offset.wrapping_sub(start / width) as usize)
            {
                if judged == MAX_ELEMENTS {
                    return Err(past_limit(judged));
                }
                let bits = element.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
                if let Some(result) = judge(&walk.position, decode(bits)) {
                    return Ok(Some(result));
                }
                judged += 1;
                if !walk.step() {
                    return Ok(None);
                }
            }
        }
    }
}

/// A place in a tensor that has elements.
struct Walk<'a> {
    /// With 1 for each dimension that is broadcast.
    sizes: Vec<u64>,
    strides: &'a [i64],
    position: Vec<u64>,
    /// In elements, from the first.
    offset: u64,
}

impl Walk<'_> {
    fn new(tensor: &Tensor) -> Walk<'_> {
        let (sizes, strides) = (tensor.sizes(), tensor.strides());
        let sizes: Vec<u64> =
            sizes.iter().zip(strides).map(|(&size, &stride)| if stride == 0 { 1 } else { size as u64 }).collect();
        Walk { position: vec![0; sizes.len()], sizes, strides, offset: 0 }
    }

    fn count(&self) -> u64 {
        self.sizes.iter().fold(1, |count, &size| count.saturating_mul(size))
    }

    /// Returns whether there was another element.
    fn step(&mut self) -> bool {
        for dimension in (0..self.sizes.len()).rev() {
            let (index, stride) = (&mut self.position[dimension], self.strides[dimension] as u64);
            if *index + 1 < self.sizes[dimension] {
                *index += 1;
                self.offset += stride;
                return true;
            }
            self.offset -= std::mem::take(index) * stride;
        }
        false
    }
}
