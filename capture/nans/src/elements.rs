//! A tensor's numbers as they lie in memory, and counting the special ones on the host.

use gpulog_torch::{Dtype, Tensor};
use smallvec::{SmallVec, smallvec};

/// Which bits of a floating-point type are no number. The kernel has the same list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Encoding {
    Ieee,
    /// It has no infinity.
    LargestIsNan,
    /// Nor has this.
    NegativeZeroIsNan,
}

/// A real floating-point type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub bytes: u8,
    pub mantissa_bits: u8,
    pub encoding: Encoding,
}

impl Format {
    /// For a complex type, that of its parts. `None` for a type that has no NaN.
    pub fn of(dtype: Dtype) -> Option<Format> {
        let (bytes, mantissa_bits, encoding) = match dtype {
            Dtype::Float16 | Dtype::Complex32 => (2, 10, Encoding::Ieee),
            Dtype::Bfloat16 => (2, 7, Encoding::Ieee),
            Dtype::Float32 | Dtype::Complex64 => (4, 23, Encoding::Ieee),
            Dtype::Float64 | Dtype::Complex128 => (8, 52, Encoding::Ieee),
            Dtype::Float8E5m2 => (1, 2, Encoding::Ieee),
            Dtype::Float8E4m3fn => (1, 3, Encoding::LargestIsNan),
            Dtype::Float8E5m2fnuz => (1, 2, Encoding::NegativeZeroIsNan),
            Dtype::Float8E4m3fnuz => (1, 3, Encoding::NegativeZeroIsNan),
            _ => return None,
        };
        Some(Format { bytes, mantissa_bits, encoding })
    }

    fn sign(self) -> u64 {
        1 << (8 * self.bytes - 1)
    }

    /// The least magnitude that is not finite.
    fn limit(self) -> u64 {
        match self.encoding {
            Encoding::Ieee => self.sign() - (1 << self.mantissa_bits),
            Encoding::LargestIsNan => self.sign() - 1,
            Encoding::NegativeZeroIsNan => self.sign(),
        }
    }

    /// The least magnitude that counts as *huge*: 2^65 in float32's range, where a square overflows, 2^513 in
    /// float64's, and 2^15 in float16, whose ordinary values reach much nearer to its limit. No finite number of one
    /// byte is huge.
    fn least_huge(self) -> u64 {
        match (self.bytes, self.mantissa_bits) {
            (1, _) => self.limit(),
            (_, 10) => self.sign() - (1 << 11),
            _ => self.sign() - (self.sign() >> 2),
        }
    }
}

/// So many numbers of one kind, and the index of the first in the order of [`Elements`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub count: u64,
    pub first: u64,
}

impl Tally {
    fn add(&mut self, index: u64) {
        if self.count == 0 {
            self.first = index;
        }
        self.count += 1;
    }
}

/// What a scan has found in one tensor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub nans: Tally,
    pub infinities: Tally,
    /// The NaNs that have every bit but the sign, as those from a GPU's arithmetic do.
    pub computed_nans: u64,
    /// The finite numbers from which an overflow is only a step away.
    pub huge: u64,
    /// A scan looks for zeros only in a divisor.
    pub has_zero: bool,
}

impl Counts {
    /// Whether every number is finite, and none is huge.
    pub fn is_ordinary(&self) -> bool {
        self.nans.count == 0 && self.infinities.count == 0 && self.huge == 0
    }

    pub fn is_empty(&self) -> bool {
        self.is_ordinary() && !self.has_zero
    }

    fn add(&mut self, format: Format, bits: u64, index: u64) {
        let magnitude = bits & !format.sign();
        let is_nan = match format.encoding {
            Encoding::Ieee => magnitude > format.limit(),
            Encoding::LargestIsNan => magnitude == format.limit(),
            Encoding::NegativeZeroIsNan => bits == format.sign(),
        };
        if is_nan {
            self.nans.add(index);
            self.computed_nans += u64::from(bits == format.sign() - 1);
        } else if magnitude == format.limit() {
            self.infinities.add(index);
        } else if magnitude >= format.least_huge() {
            self.huge += 1;
        } else if magnitude == 0 {
            self.has_zero = true;
        }
    }
}

/// In real numbers, of which a complex one is two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimension {
    pub size: u64,
    pub stride: u64,
}

/// A tensor's real numbers in the order of their addresses. Those that a stride of zero repeats count once.
#[derive(Clone, Debug)]
pub struct Elements {
    pub address: u64,
    pub format: Format,
    /// The outermost first, and as few as possible, but at least one.
    pub dimensions: SmallVec<[Dimension; 2]>,
}

/// The tensor's dimensions that lead to other elements, from the largest stride to the least.
fn axes(tensor: &Tensor) -> SmallVec<[usize; 8]> {
    let (sizes, strides) = (tensor.sizes(), tensor.strides());
    let mut axes: SmallVec<_> = (0..sizes.len()).filter(|&axis| sizes[axis] > 1 && strides[axis] != 0).collect();
    axes.sort_by_key(|&axis| std::cmp::Reverse(strides[axis]));
    axes
}

fn parts(tensor: &Tensor) -> u64 {
    if matches!(tensor.dtype, Dtype::Complex32 | Dtype::Complex64 | Dtype::Complex128) { 2 } else { 1 }
}

/// The tensor's own index of the number that has this index among its [`Elements`].
pub fn position(tensor: &Tensor, index: u64) -> Vec<u64> {
    let (mut position, mut rest) = (vec![0; tensor.sizes().len()], index / parts(tensor));
    for axis in axes(tensor).into_iter().rev() {
        let size = tensor.sizes()[axis].cast_unsigned();
        (position[axis], rest) = (rest % size, rest / size);
    }
    position
}

/// Whether no magnitude reaches `limit`. It has no branch, so that it compiles to vector instructions.
fn is_below<const BYTES: usize>(numbers: &[u8], limit: u64) -> bool {
    let sign = 1 << (8 * BYTES - 1);
    let carries = numbers.as_chunks::<BYTES>().0.iter().map(|number| (bits_of(number) & !sign) + (sign - limit));
    carries.fold(0, |all, carry| all | carry) & sign == 0
}

#[inline(always)]
fn bits_of(number: &[u8]) -> u64 {
    let mut bytes = [0; 8];
    bytes[..number.len()].copy_from_slice(number);
    u64::from_le_bytes(bytes)
}

impl Elements {
    /// `None` if the tensor has no floating-point numbers in memory.
    pub fn of(tensor: &Tensor) -> Option<Elements> {
        let (address, format, parts) = (tensor.address?, Format::of(tensor.dtype)?, parts(tensor));
        let step = |count: i64, (&size, &stride): (&i64, &i64)| (size == 1 || stride == count).then(|| count * size);
        if let Some(count) = tensor.sizes().iter().zip(tensor.strides()).rev().try_fold(1, step) {
            let contiguous = Dimension { size: count.cast_unsigned() * parts, stride: 1 };
            return Some(Elements { address, format, dimensions: smallvec![contiguous] });
        }
        let outer = axes(tensor).into_iter().map(|axis| Dimension {
            size: tensor.sizes()[axis].cast_unsigned(),
            stride: tensor.strides()[axis].cast_unsigned() * parts,
        });
        let mut dimensions = SmallVec::<[Dimension; 2]>::new();
        for inner in outer.chain((parts == 2).then_some(Dimension { size: 2, stride: 1 })) {
            match dimensions.last_mut() {
                Some(last) if last.stride == inner.size * inner.stride => {
                    *last = Dimension { size: last.size * inner.size, ..inner };
                }
                _ => dimensions.push(inner),
            }
        }
        if dimensions.is_empty() {
            dimensions.push(Dimension { size: 1, stride: 1 });
        }
        Some(Elements { address, format, dimensions })
    }

    pub fn count(&self) -> u64 {
        self.dimensions.iter().map(|dimension| dimension.size).product()
    }

    /// From the first number's first byte to the last one's last.
    pub fn span_bytes(&self) -> usize {
        let last: u64 = self.dimensions.iter().map(|dimension| (dimension.size - 1) * dimension.stride).sum();
        (last + 1) as usize * usize::from(self.format.bytes)
    }

    /// Counts them in `span`, which holds those bytes.
    pub fn count_in(&self, span: &[u8], wants_zeros: bool) -> Counts {
        let mut counts = Counts::default();
        let Some((row, outer)) = self.dimensions.split_last() else { return counts };
        let (bytes, limit) = (usize::from(self.format.bytes), self.format.least_huge());
        for row_index in 0..self.count() / row.size {
            let step = |(start, rest): (u64, u64), dimension: &Dimension| {
                (start + rest % dimension.size * dimension.stride, rest / dimension.size)
            };
            let numbers = &span[outer.iter().rev().fold((0, row_index), step).0 as usize * bytes..];
            let dense = (row.stride == 1 && !wants_zeros).then(|| &numbers[..row.size as usize * bytes]);
            let is_ordinary = dense.is_some_and(|dense| match bytes {
                2 => is_below::<2>(dense, limit),
                4 => is_below::<4>(dense, limit),
                8 => is_below::<8>(dense, limit),
                _ => false,
            });
            for column in (0..row.size).take_while(|_| !is_ordinary) {
                let bits = bits_of(&numbers[(column * row.stride) as usize * bytes..][..bytes]);
                counts.add(self.format, bits, row_index * row.size + column);
            }
        }
        Counts { has_zero: counts.has_zero && wants_zeros, ..counts }
    }

    /// The same where they are.
    ///
    /// # Safety
    /// They must be in the host's memory, and their tensor must stay alive meanwhile.
    pub unsafe fn count_in_place(&self, wants_zeros: bool) -> Counts {
        let start = std::ptr::with_exposed_provenance(self.address as usize);
        // SAFETY: a tensor has an address only if its storage holds this whole span, and the caller keeps that alive.
        self.count_in(unsafe { std::slice::from_raw_parts(start, self.span_bytes()) }, wants_zeros)
    }
}
