//! The commonest placeholders, straight from words to text: a number of 32 or 64 bits, or a plain string, with no
//! flag. Only an unsigned number of 32 bits may have a width, as the indices in Triton's prints do.

use gpulog_protocol::site::MAX_STRING;
use gpulog_protocol::types::Leaf;

use crate::append::Append;
use crate::digits::{self, Layout};

/// A placeholder that needs none of the general path.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Quick {
    pub arg: usize,
    how: How,
}

#[derive(Clone, Copy, Debug)]
enum How {
    U32,
    /// With spaces in front, up to this width.
    PaddedU32(u8),
    I32,
    U64,
    I64,
    ShortestF32,
    ShortestF64,
    FixedF32(u16),
    FixedF64(u16),
    GeneralF32,
    GeneralF64,
    Text,
}

impl Quick {
    /// For an integer in decimal, or a float with so many decimals or else its shortest digits.
    pub fn new(arg: usize, leaf: Leaf, decimals: Option<u16>) -> Option<Quick> {
        let how = match (leaf, decimals) {
            (Leaf::U32, None) => How::U32,
            (Leaf::I32, None) => How::I32,
            (Leaf::U64 | Leaf::Usize, None) => How::U64,
            (Leaf::I64 | Leaf::Isize, None) => How::I64,
            (Leaf::F32, _) => decimals.map_or(How::ShortestF32, How::FixedF32),
            (Leaf::F64, _) => decimals.map_or(How::ShortestF64, How::FixedF64),
            _ => return None,
        };
        Some(Quick { arg, how })
    }

    /// For `%u` with a width.
    pub fn padded(arg: usize, width: u16) -> Option<Quick> {
        (width <= 8).then_some(Quick { arg, how: How::PaddedU32(width as u8) })
    }

    /// For `%g`.
    pub fn general(arg: usize, leaf: Leaf) -> Option<Quick> {
        let how = match leaf {
            Leaf::F32 => How::GeneralF32,
            Leaf::F64 => How::GeneralF64,
            _ => return None,
        };
        Some(Quick { arg, how })
    }

    /// For `%s`.
    pub fn text(arg: usize) -> Quick {
        Quick { arg, how: How::Text }
    }

    /// Writes the value that `words` start with, and returns how many words a string's bytes take. It writes nothing
    /// for a value that needs the general path, such as NaN or a string with anything but printable ASCII.
    #[inline(always)]
    pub fn write(self, words: &[u32], out: &mut impl Append) -> Option<usize> {
        let low = *words.first()?;
        let both = || Some(u64::from(low) | u64::from(*words.get(1)?) << 32);
        let narrow = || Some(f32::from_bits(low)).filter(|value| value.is_finite());
        let wide = || both().map(f64::from_bits).filter(|value| value.is_finite());
        match self.how {
            How::U32 => digits::write_u64(low.into(), out),
            How::PaddedU32(width) => digits::write_padded(low.into(), width.into(), out),
            How::I32 => digits::write_u64(integer_sign((low as i32).into(), out), out),
            How::U64 => digits::write_u64(both()?, out),
            How::I64 => digits::write_u64(integer_sign(both()? as i64, out), out),
            How::ShortestF32 => {
                let value = narrow()?;
                sign(value.is_sign_negative(), out);
                digits::write_shortest_f32(value.abs(), Layout::Plain, out);
            }
            How::ShortestF64 => digits::write_shortest(float_sign(wide()?, out), Layout::Plain, out.as_vec()),
            How::FixedF32(decimals) => digits::write_fixed(float_sign(narrow()?.into(), out), decimals, out),
            How::FixedF64(decimals) => digits::write_fixed(float_sign(wide()?, out), decimals, out),
            How::GeneralF32 => digits::write_general(narrow()?.into(), out)?,
            How::GeneralF64 => digits::write_general(wide()?, out)?,
            How::Text => return text(low, &words[1..], out),
        }
        Some(0)
    }
}

#[inline(always)]
fn text(length: u32, words: &[u32], out: &mut impl Append) -> Option<usize> {
    let bytes: &[u8] = bytemuck::cast_slice(words).get(..length as usize).filter(|_| length <= MAX_STRING)?;
    bytes.iter().all(|byte| (b' '..=b'~').contains(byte)).then(|| out.put(bytes))?;
    Some(bytes.len().div_ceil(4))
}

/// With no branch, since signs are often as good as random.
#[inline(always)]
fn sign(is_negative: bool, out: &mut impl Append) {
    out.put_first([b'-'], is_negative.into());
}

/// Writes the sign, and returns the magnitude.
#[inline(always)]
fn integer_sign(value: i64, out: &mut impl Append) -> u64 {
    sign(value < 0, out);
    value.unsigned_abs()
}

/// Writes the sign, and returns the magnitude.
#[inline(always)]
fn float_sign(value: f64, out: &mut impl Append) -> f64 {
    sign(value.is_sign_negative(), out);
    value.abs()
}
