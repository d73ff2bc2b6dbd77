//! The digits of numbers, without sign or padding, exactly as std gives them.

use std::io::Write;

/// No `f64` has more significant digits, so those past it are zeros.
const MAX_SIGNIFICANT: usize = 800;

#[inline]
pub(crate) fn write_decimal(value: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// In base `1 << shift`.
pub(crate) fn write_radix(value: u128, shift: u32, upper: bool, out: &mut Vec<u8>) {
    let alphabet = if upper { b"0123456789ABCDEF" } else { b"0123456789abcdef" };
    let digits = (u128::BITS - (value | 1).leading_zeros()).div_ceil(shift);
    out.extend((0..digits).rev().map(|place| alphabet[(value >> (place * shift)) as usize & ((1 << shift) - 1)]));
}

pub(crate) fn write_zeros(count: usize, out: &mut Vec<u8>) {
    out.resize(out.len() + count, b'0');
}

/// Puts `count` times `byte` before `out[at]`.
#[inline]
pub(crate) fn insert(byte: u8, count: usize, at: usize, out: &mut Vec<u8>) {
    if count > 0 {
        let end = out.len();
        out.resize(end + count, byte);
        out.copy_within(at..end, at + count);
        out[at..at + count].fill(byte);
    }
}

/// A finite value that is not negative, as `mantissa * 2^exponent` with the mantissa odd or zero.
#[inline]
fn dyadic(value: f64) -> (u64, i32) {
    let (fraction, biased) = (value.to_bits() & ((1 << 52) - 1), (value.to_bits() >> 52) as i32);
    let (mantissa, exponent) = if biased == 0 { (fraction, -1074) } else { (fraction | 1 << 52, biased - 1075) };
    if mantissa == 0 {
        (0, 0)
    } else {
        (mantissa >> mantissa.trailing_zeros(), exponent + mantissa.trailing_zeros() as i32)
    }
}

/// How the shortest digits of a float are laid out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Layout {
    /// `1`, `0.00001`.
    Plain,
    /// `1.0`, `0.00001`.
    Pointed,
    /// `1e0`, `1e-5`, with this letter.
    Exponent(u8),
}

/// The fewest digits that tell a finite `value`, not negative, from its neighbours.
#[inline]
pub(crate) fn write_shortest<F: zmij::Float + Into<f64> + Copy>(value: F, layout: Layout, out: &mut Vec<u8>) {
    let mut buffer = zmij::Buffer::new();
    let text = buffer.format_finite(value).as_bytes();
    let wide: f64 = value.into();
    // In this range zmij writes no exponent, for either type.
    if !(1e-4..1e12).contains(&wide) || matches!(layout, Layout::Exponent(_)) {
        return lay_out(text, wide, layout, out);
    }
    let exponent = dyadic(wide).1;
    if exponent >= 0 {
        // A whole number, which zmij ends with `.0`.
        return out.extend_from_slice(&text[..text.len() - if layout == Layout::Plain { 2 } else { 0 }]);
    }
    out.extend_from_slice(text);
    // The value has exactly `-exponent` decimals. With one fewer shown, it is a tie: see `break_tie`.
    if text.get(text.len().wrapping_sub(exponent.unsigned_abs() as usize)) == Some(&b'.') {
        break_tie(out);
    }
}

/// A value whose exact digits end in 25 or 75 is halfway between two that are one digit shorter. If both would do,
/// zmij takes the even one and std the greater.
#[inline]
fn break_tie(digits: &mut [u8]) {
    if let [.., last @ b'2'] = digits {
        *last = b'3';
    }
}

/// Takes zmij's text apart, and writes its digits in any layout.
fn lay_out(text: &[u8], value: f64, layout: Layout, out: &mut Vec<u8>) {
    let (mantissa, power) = split_exponent(text);
    let mut room = [0; 32];
    let mut length = 0;
    // The value is `0.digits * 10^point`.
    let mut point = power + mantissa.iter().position(|&byte| byte == b'.').unwrap_or(mantissa.len()) as i32;
    for &digit in mantissa.iter().filter(|&&byte| byte != b'.') {
        if digit == b'0' && length == 0 {
            point -= 1;
        } else {
            room[length] = digit;
            length += 1;
        }
    }
    match room[..length].iter().rposition(|&digit| digit != b'0') {
        Some(last) => length = last + 1,
        None => (room[0], length, point) = (b'0', 1, 1),
    }
    let digits = &mut room[..length];
    let exponent = dyadic(value).1;
    if exponent < 0 && point - length as i32 == exponent + 1 {
        break_tie(digits);
    }

    if let Layout::Exponent(letter) = layout {
        out.push(digits[0]);
        if length > 1 {
            out.push(b'.');
            out.extend_from_slice(&digits[1..]);
        }
        out.push(letter);
        write_decimal(point - 1, out);
    } else if point <= 0 {
        out.extend_from_slice(b"0.");
        write_zeros(point.unsigned_abs() as usize, out);
        out.extend_from_slice(digits);
    } else if (point as usize) < length {
        out.extend_from_slice(&digits[..point as usize]);
        out.push(b'.');
        out.extend_from_slice(&digits[point as usize..]);
    } else {
        out.extend_from_slice(digits);
        write_zeros(point as usize - length, out);
        if layout == Layout::Pointed {
            out.extend_from_slice(b".0");
        }
    }
}

/// `1.5e-7` as `1.5` and -7.
fn split_exponent(text: &[u8]) -> (&[u8], i32) {
    let Some(at) = text.iter().rposition(|&byte| byte == b'e') else { return (text, 0) };
    (&text[..at], str::from_utf8(&text[at + 1..]).ok().and_then(|power| power.parse().ok()).unwrap_or(0))
}

/// A finite `value`, not negative, rounded half to even at `decimals` places.
#[inline]
pub(crate) fn write_fixed(value: f64, decimals: u16, out: &mut Vec<u8>) {
    let Some(scaled) = scale(value, decimals) else {
        let _ = write!(out, "{value:.*}", usize::from(decimals));
        return;
    };
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(scaled).as_bytes();
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(decimals.into()));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if decimals > 0 {
        out.push(b'.');
        write_zeros(usize::from(decimals) - fraction.len(), out);
        out.extend_from_slice(fraction);
    }
}

/// `value * 10^decimals`, rounded exactly, where machine integers can do it.
#[inline]
fn scale(value: f64, decimals: u16) -> Option<u64> {
    let (mantissa, exponent) = dyadic(value);
    // At most 53 + 64 bits.
    let product = u128::from(mantissa) * u128::from(10u64.checked_pow(decimals.into())?);
    let shift = exponent.unsigned_abs();
    let scaled = match exponent {
        0.. if shift < product.leading_zeros() => product << shift,
        0.. => return None,
        ..=-120 => 0,
        _ => (product + (1 << (shift - 1)) - 1 + (product >> shift & 1)) >> shift,
    };
    scaled.try_into().ok()
}

/// Writes a finite `value`, not negative, as one digit and `decimals` more, and returns its power of ten.
pub(crate) fn write_significand(value: f64, decimals: usize, out: &mut Vec<u8>) -> i32 {
    let start = out.len();
    // Capped also because std panics at a precision of 65,535.
    let _ = write!(out, "{value:.*e}", decimals.min(MAX_SIGNIFICANT));
    let (significand, power) = split_exponent(&out[start..]);
    out.truncate(start + significand.len());
    write_zeros(decimals.saturating_sub(MAX_SIGNIFICANT), out);
    power
}
