//! A message's words as typed values. Nothing here allocates: composite values are views of the words.

use std::{fmt, slice};

use gpulog_protocol::site::MAX_STRING;
use gpulog_protocol::types::{Leaf, NULL_STRING};
use half::{bf16, f16};

use crate::shape::{Field, Shape};

/// The most elements and fields in one message, at all depths together. A message with more counts as damaged.
///
/// The words alone set no bound, since elements such as `()` take none.
pub const MAX_VALUES: u32 = 1 << 18;

// Strings are read in place.
const _: () = assert!(cfg!(target_endian = "little"), "gpulog needs a little-endian host");

/// The value of a message argument. The variants are named after the Rust types.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// A `bool`.
    Bool(bool),
    /// A `char`.
    Char(char),
    /// A `u8`.
    U8(u8),
    /// A `u16`.
    U16(u16),
    /// A `u32`.
    U32(u32),
    /// A `u64`.
    U64(u64),
    /// A `u128`.
    U128(u128),
    /// A `usize`, which has 64 bits on the device.
    Usize(u64),
    /// An `i8`.
    I8(i8),
    /// An `i16`.
    I16(i16),
    /// An `i32`.
    I32(i32),
    /// An `i64`.
    I64(i64),
    /// An `i128`.
    I128(i128),
    /// An `isize`, which has 64 bits on the device.
    Isize(i64),
    /// An `f16`, or a C++ float type of 8, 6 or 4 bits, converted to `f32` without rounding.
    F16(f32),
    /// A `bf16`, or the C++ float type that has only an exponent (E8M0), converted to `f32` without rounding.
    Bf16(f32),
    /// An `f32`.
    F32(f32),
    /// An `f64`.
    F64(f64),
    /// An address. A null C string is `Pointer(0)`.
    Pointer(u64),
    /// A string. [`Arg::omitted`] reports whether the string was truncated.
    Str(&'a str),
    /// A C string that is not valid UTF-8.
    Bytes(&'a [u8]),
    /// The elements of an array or a slice. [`Arg::omitted`] reports whether the list was truncated.
    List(Args<'a>),
    /// The fields of a tuple. `()` is a tuple with no fields.
    Tuple(Args<'a>),
    /// The fields of a struct. [`Arg::type_name`] returns the struct's name. A complex number is a struct with the
    /// fields `re` and `im`.
    Struct(Args<'a>),
    /// The name and the fields of an enum variant. `Option` and `Result` values also use this variant.
    Enum(&'a str, Args<'a>),
    /// The received bytes are not a valid value of the argument's type, for example because a faulty kernel wrote over
    /// the ring.
    Damaged,
}

impl<'a> Value<'a> {
    /// Returns the value as a `u64` if it is an integer of any type that fits. Otherwise returns `None`.
    #[inline(always)]
    pub fn as_u64(&self) -> Option<u64> {
        self.as_integer()
    }

    /// Returns the value as an `i64` if it is an integer of any type that fits. Otherwise returns `None`.
    #[inline(always)]
    pub fn as_i64(&self) -> Option<i64> {
        self.as_integer()
    }

    /// Returns the value as an `f64`, without rounding, if it is a float of any type. Otherwise returns `None`.
    #[inline(always)]
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Value::F16(value) | Value::Bf16(value) | Value::F32(value) => Some(value.into()),
            Value::F64(value) => Some(value),
            _ => None,
        }
    }

    /// Returns the text if the value is a [`Value::Str`]. Otherwise returns `None`.
    #[inline(always)]
    pub fn as_str(&self) -> Option<&'a str> {
        match *self {
            Value::Str(text) => Some(text),
            _ => None,
        }
    }

    #[inline(always)]
    pub(crate) fn as_integer<T: TryFrom<i128> + TryFrom<u128>>(&self) -> Option<T> {
        let wide: i128 = match *self {
            Value::U8(value) => value.into(),
            Value::U16(value) => value.into(),
            Value::U32(value) => value.into(),
            Value::U64(value) | Value::Usize(value) => value.into(),
            Value::U128(value) => return value.try_into().ok(),
            Value::I8(value) => value.into(),
            Value::I16(value) => value.into(),
            Value::I32(value) => value.into(),
            Value::I64(value) | Value::Isize(value) => value.into(),
            Value::I128(value) => value,
            _ => return None,
        };
        wide.try_into().ok()
    }
}

/// An argument of a message, or an element or a field inside an argument.
#[derive(Clone, Copy)]
pub struct Arg<'a> {
    pub(crate) field: &'a Field,
    /// They start with this value's, and `None` if those were not all there.
    pub(crate) words: Option<&'a [u32]>,
}

impl<'a> Arg<'a> {
    /// Returns the name of a named argument, of a variable that the format captures, or of a struct field. Otherwise
    /// returns `None`.
    #[inline]
    pub fn name(&self) -> Option<&'a str> {
        self.field.name.as_deref()
    }

    /// Returns the name of the type, such as `u32`, `str`, `[f32; 3]`, `Option<u8>` or `Point`. For a reference,
    /// returns the name of the type that it refers to.
    #[inline]
    pub fn type_name(&self) -> &'a str {
        &self.field.type_name
    }

    /// Returns the value.
    #[inline(always)]
    pub fn value(&self) -> Value<'a> {
        self.read().unwrap_or(Value::Damaged)
    }

    /// Returns how many bytes of a long string, or elements of a long slice, the kernel omitted. Returns zero if the
    /// value was not truncated.
    pub fn omitted(&self) -> usize {
        let omitted = match (&self.field.shape, self.words) {
            (Shape::Leaf(Leaf::CStr), Some([NULL_STRING, ..])) => 0,
            (Shape::Leaf(Leaf::Str | Leaf::CStr), Some(&[length, ..])) => match self.value() {
                Value::Str(kept) => length - kept.len() as u32,
                Value::Bytes(kept) => length - kept.len() as u32,
                _ => 0,
            },
            (Shape::Slice(limit, _), Some([length, ..])) => length.saturating_sub(*limit),
            _ => 0,
        };
        omitted as usize
    }

    /// Every variant is built here, in line, so that the caller's `match` on it folds into this one.
    #[inline(always)]
    fn read(&self) -> Option<Value<'a>> {
        let words = self.words?;
        let one = || words.first().copied();
        let two = || words.first_chunk::<2>().map(|&pair| bytemuck::cast::<_, u64>(pair));
        let four = || words.first_chunk::<4>().map(|&quad| bytemuck::cast::<_, u128>(quad));
        let Some(leaf) = self.field.leaf else {
            let (variant, parts) = parts(&self.field.shape, words)?;
            return Some(match self.field.shape {
                Shape::Tuple(_) => Value::Tuple(parts),
                Shape::Struct(_) | Shape::Complex(_) => Value::Struct(parts),
                Shape::Enum { .. } => Value::Enum(variant, parts),
                _ => Value::List(parts),
            });
        };
        Some(match leaf {
            Leaf::Bool => Value::Bool(one().filter(|&word| word <= 1)? == 1),
            Leaf::Char => Value::Char(char::from_u32(one()?)?),
            Leaf::U8 => Value::U8(one()?.try_into().ok()?),
            Leaf::U16 => Value::U16(one()?.try_into().ok()?),
            Leaf::U32 => Value::U32(one()?),
            Leaf::U64 => Value::U64(two()?),
            Leaf::U128 => Value::U128(four()?),
            Leaf::Usize => Value::Usize(two()?),
            Leaf::I8 => Value::I8((one()? as i32).try_into().ok()?),
            Leaf::I16 => Value::I16((one()? as i32).try_into().ok()?),
            Leaf::I32 => Value::I32(one()? as i32),
            Leaf::I64 => Value::I64(two()? as i64),
            Leaf::I128 => Value::I128(four()? as i128),
            Leaf::Isize => Value::Isize(two()? as i64),
            Leaf::F16 => Value::F16(widen_f16(one()?.try_into().ok()?)),
            Leaf::Bf16 => Value::Bf16(bf16::from_bits(one()?.try_into().ok()?).to_f32()),
            Leaf::F8E4m3 => Value::F16(widen_e4m3(one()?.try_into().ok()?)),
            Leaf::F8E5m2 => Value::F16(widen_f16(u16::from(u8::try_from(one()?).ok()?) << 8)),
            Leaf::F8E8m0 => Value::Bf16(widen_e8m0(one()?.try_into().ok()?)),
            Leaf::F6E2m3 => Value::F16(widen_finite(one()?.try_into().ok()?, 2, 3)),
            Leaf::F6E3m2 => Value::F16(widen_finite(one()?.try_into().ok()?, 3, 2)),
            Leaf::F4E2m1 => Value::F16(widen_finite(one()?.try_into().ok()?, 2, 1)),
            Leaf::F32 => Value::F32(f32::from_bits(one()?)),
            Leaf::F64 => Value::F64(f64::from_bits(two()?)),
            Leaf::Pointer => Value::Pointer(two()?),
            Leaf::CStr if one()? == NULL_STRING => Value::Pointer(0),
            Leaf::Str | Leaf::CStr => match string(words)? {
                Ok(text) => Value::Str(text),
                Err(bytes) if leaf == Leaf::CStr => Value::Bytes(bytes),
                Err(_) => return None,
            },
        })
    }
}

impl fmt::Debug for Arg<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(name) = self.name() {
            write!(f, "{name}: ")?;
        }
        self.value().fmt(f)
    }
}

impl PartialEq for Arg<'_> {
    fn eq(&self, other: &Self) -> bool {
        (self.name(), self.type_name(), self.value(), self.omitted())
            == (other.name(), other.type_name(), other.value(), other.omitted())
    }
}

/// An iterator over the arguments of a message, or over the elements or fields of one argument. It does not allocate.
///
/// The arguments of a message come in the order in which the macro call lists them, followed by the variables that the
/// format captures.
#[derive(Clone)]
pub struct Args<'a> {
    fields: &'a [Field],
    words: &'a [u32],
    /// How many more times the first field comes, after the next: a list is one field, repeated.
    repeats: u32,
    /// What is left of `MAX_VALUES`.
    budget: u32,
}

impl<'a> Args<'a> {
    #[inline]
    pub(crate) fn new(fields: &'a [Field], words: &'a [u32]) -> Args<'a> {
        Args { fields, words, repeats: 0, budget: MAX_VALUES }
    }

    fn list(element: &'a Field, length: u32, words: &'a [u32]) -> Args<'a> {
        match length.checked_sub(1) {
            Some(repeats) => Args { repeats, ..Args::new(slice::from_ref(element), words) },
            None => Args::new(&[], words),
        }
    }
}

impl<'a> Iterator for Args<'a> {
    type Item = Arg<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Arg<'a>> {
        let (field, others) = self.fields.split_first()?;
        match self.repeats {
            0 => self.fields = others,
            _ => self.repeats -= 1,
        }
        let words = self.words;
        let rest = if field.scalar_words != 0 {
            words.get(field.scalar_words.into()..)
        } else {
            // Through a copy, so that the iterator itself can stay in registers.
            let mut budget = self.budget;
            let rest = skip(field, words, &mut budget);
            self.budget = budget;
            rest
        };
        // Behind a damaged value, nobody knows where the next one starts.
        self.words = rest.unwrap_or_default();
        Some(Arg { field, words: rest.map(|_| words) })
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        let left = self.fields.len() + self.repeats as usize;
        (left, Some(left))
    }
}

impl ExactSizeIterator for Args<'_> {}

impl std::iter::FusedIterator for Args<'_> {}

impl fmt::Debug for Args<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.clone()).finish()
    }
}

impl PartialEq for Args<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.clone().eq(other.clone())
    }
}

/// Out of line, since it tests for processor features.
#[inline(never)]
fn widen_f16(bits: u16) -> f32 {
    f16::from_bits(bits).to_f32()
}

/// Its bits are those of an `f16` that is 256 times smaller, but it has no infinity and only one NaN of each sign.
fn widen_e4m3(bits: u8) -> f32 {
    let magnitude = if bits & 0x7f == 0x7f { f32::NAN } else { widen_f16(u16::from(bits & 0x7f) << 7) * 256.0 };
    if bits >> 7 == 0 { magnitude } else { -magnitude }
}

/// Two to the power of `bits - 127`. It has no sign, no zero and no infinity.
fn widen_e8m0(bits: u8) -> f32 {
    match bits {
        0 => f32::MIN_POSITIVE / 2.0,
        0xff => f32::NAN,
        _ => f32::from_bits(u32::from(bits) << 23),
    }
}

/// A float of six or four bits, which has no infinity and no NaN. As in CUDA, the bits above its sign are ignored.
#[inline(never)]
fn widen_finite(bits: u8, exponent_bits: u32, fraction_bits: u32) -> f32 {
    const F16_FRACTION_BITS: u32 = 10;
    const F16_BIAS: u32 = 15;
    let sign_bit = 1 << (exponent_bits + fraction_bits);
    let bias = (1 << (exponent_bits - 1)) - 1;
    // As an `f16`, the same exponent and fraction differ only by the bias.
    let unscaled = widen_f16(u16::from(bits & (sign_bit - 1)) << (F16_FRACTION_BITS - fraction_bits));
    let magnitude = unscaled * f32::from(1u16 << (F16_BIAS - bias));
    if bits & sign_bit == 0 { magnitude } else { -magnitude }
}

/// The string that `words` start with: its text, or its bytes if they are not UTF-8.
fn string(words: &[u32]) -> Option<Result<&str, &[u8]>> {
    let (&length, rest) = words.split_first()?;
    let bytes: &[u8] = bytemuck::cast_slice(rest).get(..length.min(MAX_STRING) as usize)?;
    Some(match str::from_utf8(bytes) {
        Ok(text) => Ok(text),
        // The cut fell inside a character.
        Err(error) if length > MAX_STRING && error.error_len().is_none() => {
            str::from_utf8(&bytes[..error.valid_up_to()]).map_err(|_| bytes)
        }
        Err(_) => Err(bytes),
    })
}

/// The elements or fields of the composite that `words` start with, and the name of its variant if it is an enum.
fn parts<'a>(shape: &'a Shape, words: &'a [u32]) -> Option<(&'a str, Args<'a>)> {
    Some(match shape {
        Shape::Leaf(_) => return None,
        Shape::Array(length, element) => ("", Args::list(element, *length, words)),
        Shape::Slice(limit, element) => ("", Args::list(element, *limit.min(words.first()?), &words[1..])),
        Shape::Tuple(fields) | Shape::Struct(fields) | Shape::Complex(fields) => ("", Args::new(fields, words)),
        Shape::Enum { variants, .. } => {
            let variant = variants.get(*words.first()? as usize)?;
            (&variant.name, Args::new(&variant.fields, &words[1..]))
        }
    })
}

/// The words behind the string or composite that `words` start with, if it is all there and within the budget.
fn skip<'a>(field: &'a Field, words: &'a [u32], budget: &mut u32) -> Option<&'a [u32]> {
    match (field.leaf, words) {
        (Some(Leaf::CStr), [NULL_STRING, rest @ ..]) => Some(rest),
        (Some(_), [length, rest @ ..]) => rest.get(MAX_STRING.min(*length).div_ceil(4) as usize..),
        _ => {
            let (_, mut parts) = parts(&field.shape, words)?;
            parts.budget = budget.checked_sub(parts.len().try_into().ok()?)?;
            let whole = parts.all(|part| part.words.is_some());
            *budget = parts.budget;
            whole.then_some(parts.words)
        }
    }
}
