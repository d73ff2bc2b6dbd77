//! The digits of numbers, exactly as std gives them. Unless a function says otherwise, it adds no sign or padding.

use std::io::Write;

use crate::append::Append;

/// No `f64` has more significant digits, so those past it are zeros.
const MAX_SIGNIFICANT: usize = 800;

/// Ten to the powers 0 to 16.
const POWERS: [u64; 17] = {
    let (mut powers, mut at) = ([1; 17], 1);
    while at < powers.len() {
        powers[at] = 10 * powers[at - 1];
        at += 1;
    }
    powers
};

/// The digits of each value below 10^4, one a byte, with the first in the lowest.
static FOUR_DIGITS: [u32; 10_000] = {
    let (mut table, mut value) = ([0; 10_000], 0);
    while value < 10_000 {
        table[value as usize] =
            (value / 1_000) | (value / 100 % 10) << 8 | (value / 10 % 10) << 16 | (value % 10) << 24;
        value += 1;
    }
    table
};

/// The same for a value below 10^8.
#[inline(always)]
fn eight_digits(value: u64) -> u64 {
    let four = |value: u32| u64::from(FOUR_DIGITS[value as usize]);
    four(value as u32 / 10_000) | four(value as u32 % 10_000) << 32
}

#[inline(always)]
fn ascii(digits: u64) -> [u8; 8] {
    (digits | 0x3030_3030_3030_3030).to_le_bytes()
}

/// A point and seven decimals, from [`eight_digits`] of a value below 10^7: the zero in front becomes the point.
#[inline(always)]
fn pointed(digits: u64) -> [u8; 8] {
    (u64::from_le_bytes(ascii(digits)) - u64::from(b'0' - b'.')).to_le_bytes()
}

/// The text of a value below 10^16, with its leading zeros.
#[inline]
fn sixteen_digits(value: u64) -> [u8; 16] {
    bytemuck::cast([value / POWERS[8], value % POWERS[8]].map(|half| ascii(eight_digits(half))))
}

#[inline(always)]
pub(crate) fn write_u64(value: u64, out: &mut impl Append) {
    if value >= POWERS[8] {
        return write_long(value, out.as_vec());
    }
    let digits = eight_digits(value);
    let zeros = leading_zero_digits(digits);
    out.put_first(ascii(digits >> (8 * zeros)), 8 - zeros);
}

/// As [`write_u64`], with spaces in front up to `width`, which is at most 8.
#[inline(always)]
pub(crate) fn write_padded(value: u64, width: usize, out: &mut impl Append) {
    if value >= POWERS[8] {
        return write_long(value, out.as_vec());
    }
    let digits = eight_digits(value);
    let zeros = leading_zero_digits(digits);
    out.put_first([b' '; 8], width.saturating_sub(8 - zeros));
    out.put_first(ascii(digits >> (8 * zeros)), 8 - zeros);
}

/// Of [`eight_digits`]. The last digit does not count, even if it is a zero.
#[inline(always)]
fn leading_zero_digits(digits: u64) -> usize {
    (digits | 1 << 56).trailing_zeros() as usize / 8
}

fn write_long(value: u64, out: &mut Vec<u8>) {
    write_u64(value / POWERS[8], out);
    out.extend_from_slice(&ascii(eight_digits(value % POWERS[8])));
}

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

/// As [`write_shortest`]. From 2^-14 to 2^23, 64 bits hold the whole calculation exactly, which is faster.
#[inline(always)]
pub(crate) fn write_shortest_f32(value: f32, layout: Layout, out: &mut impl Append) {
    // The value is `mantissa / 2^shift`.
    let mantissa = u64::from(value.to_bits() & 0x7f_ffff | 0x80_0000);
    let shift = 150u32.wrapping_sub(value.to_bits() >> 23);
    if !(1..=37).contains(&shift) || matches!(layout, Layout::Exponent(_)) {
        return write_shortest(value, layout, out.as_vec());
    }
    // With this many decimals, neighbouring floats are between 1 and 10 units of the last place apart. So the
    // nearest unit always reads back as this float, and at most one multiple of ten units does.
    let places = ((shift * 1_233) >> 12) as usize + 1;
    let (whole, scale) = (mantissa >> shift, POWERS[places]);
    let exact = (mantissa - (whole << shift)) * scale;
    let tens = (exact + scale / 2) >> shift;
    let tens = tens - tens % 10;
    let nearest = (exact + (1 << (shift - 1))) >> shift;
    let fraction = std::hint::select_unpredictable((tens << shift) + scale / 2 > exact, tens, nearest);

    write_u64(whole, out);
    if places <= 7 {
        let digits = eight_digits(fraction * POWERS[7 - places]);
        let length = (8 - digits.leading_zeros() as usize / 8).max(if layout == Layout::Pointed { 2 } else { 0 });
        out.put_first(pointed(digits), length);
    } else {
        // The value is below 1, so some digit is not a zero.
        let text = sixteen_digits(fraction * POWERS[16 - places]);
        let zeros = (u128::from_le_bytes(text) ^ u128::from_le_bytes([b'0'; 16])).leading_zeros() / 8;
        out.put_first([b'.'], 1);
        out.put_first(text, 16 - zeros as usize);
    }
}

/// The fewest digits that tell a finite `value`, not negative, from its neighbours.
#[inline(never)]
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
#[inline(always)]
pub(crate) fn write_fixed(value: f64, decimals: u16, out: &mut impl Append) {
    let Some((whole, fraction)) = split_small(value, decimals) else {
        return write_any_fixed(value, decimals, out.as_vec());
    };
    write_u64(whole, out);
    let places = usize::from(decimals);
    out.put_first(pointed(eight_digits(fraction * POWERS[7 - places])), 1 + places);
}

/// Its whole part and its decimals, rounded exactly and with no division: for one to seven decimals, of zero or of a
/// value from 2^-11 to 2^52.
#[inline(always)]
fn split_small(value: f64, decimals: u16) -> Option<(u64, u64)> {
    // The value is `mantissa / 2^shift`.
    let (mantissa, shift) = (value.to_bits() & ((1 << 52) - 1) | 1 << 52, 1_075 - (value.to_bits() >> 52) as i32);
    let unit = POWERS[(1..=7).contains(&decimals).then_some(usize::from(decimals))?];
    if !(1..=63).contains(&shift) {
        return (value == 0.0).then_some((0, 0));
    }
    // The high half counts units of the last place, and the low half is the part of one that is left.
    let product = u128::from(mantissa << (64 - shift)) * u128::from(unit);
    let fraction = ((product + (1 << 63) - 1 + (product >> 64 & 1)) >> 64) as u64;
    let carries = fraction == unit;
    Some(((mantissa >> shift) + u64::from(carries), if carries { 0 } else { fraction }))
}

#[inline(never)]
fn write_any_fixed(value: f64, decimals: u16, out: &mut Vec<u8>) {
    let Some(scaled) = scale(value, decimals) else {
        let _ = write!(out, "{value:.*}", usize::from(decimals));
        return;
    };
    let places = usize::from(decimals);
    write_u64(scaled / POWERS[places], out);
    if places > 0 {
        out.push(b'.');
        out.put_first(sixteen_digits(scaled % POWERS[places] * POWERS[16 - places]), places);
    }
}

/// `value * 10^decimals`, rounded exactly, where machine integers can do it.
#[inline]
fn scale(value: f64, decimals: u16) -> Option<u64> {
    let (mantissa, exponent) = dyadic(value);
    // At most 53 + 54 bits.
    let product = u128::from(mantissa) * u128::from(*POWERS.get(usize::from(decimals))?);
    let shift = exponent.unsigned_abs();
    let scaled = match exponent {
        0.. if shift < product.leading_zeros() => product << shift,
        0.. => return None,
        ..=-120 => 0,
        _ => (product + (1 << (shift - 1)) - 1 + (product >> shift & 1)) >> shift,
    };
    scaled.try_into().ok()
}

/// `value / 10^places`, rounded exactly, where machine integers can do it. `places` is not zero.
fn shrink(value: f64, places: u32) -> Option<u64> {
    let unit = *POWERS.get(places as usize).filter(|_| value < 2f64.powi(63))?;
    let (whole, has_fraction) = (value as u64, dyadic(value).1 < 0);
    let (units, rest) = (whole / unit, whole % unit);
    Some(units + u64::from(rest + u64::from(has_fraction || units % 2 == 1) > unit / 2))
}

/// The first `1 + decimals` digits of a finite `value`, not negative, rounded half to even, and its power of ten.
#[inline(always)]
fn leading_digits(value: f64, decimals: usize) -> Option<(u64, i32)> {
    let end = *POWERS.get(decimals + 1)?;
    if value == 0.0 {
        return Some((0, 0));
    }
    // That of the power of two below the value, which is its own or one less. The fraction is the logarithm of 2.
    let mut power = (((value.to_bits() >> 52) as i32 - 1023) * 78_913) >> 18;
    loop {
        let digits = match decimals as i32 - power {
            places @ 0.. => scale(value, places as u16)?,
            places => shrink(value, places.unsigned_abs())?,
        };
        if digits < end {
            return Some((digits, power));
        }
        power += 1;
    }
}

/// Writes a finite `value`, not negative, as one digit and `decimals` more, and returns its power of ten.
pub(crate) fn write_significand(value: f64, decimals: usize, out: &mut Vec<u8>) -> i32 {
    if let Some((digits, power)) = leading_digits(value, decimals) {
        let text = u128::from_le_bytes(sixteen_digits(digits * POWERS[15 - decimals]));
        out.put_first([text as u8, b'.'], 1 + usize::from(decimals != 0));
        out.put_first((text >> 8).to_le_bytes(), decimals);
        return power;
    }
    let start = out.len();
    // Capped also because std panics at a precision of 65,535.
    let _ = write!(out, "{value:.*e}", decimals.min(MAX_SIGNIFICANT));
    let (significand, power) = split_exponent(&out[start..]);
    out.truncate(start + significand.len());
    write_zeros(decimals.saturating_sub(MAX_SIGNIFICANT), out);
    power
}

/// A finite `value` with its sign, as plain `%g` shows it; or nothing, if it is too large or small for machine integers.
#[inline(always)]
pub(crate) fn write_general(value: f64, out: &mut impl Append) -> Option<()> {
    let (digits, power) = leading_digits(value.abs(), 5)?;
    out.put_first([b'-'], value.is_sign_negative().into());
    let digits = eight_digits(digits * 100);
    let significant = 8 - digits.leading_zeros() as usize / 8;
    let is_fixed = (-4..6).contains(&power);
    if is_fixed && power < 0 {
        out.put_first(*b"0.000000", 1 + power.unsigned_abs() as usize);
        out.put_first(ascii(digits), significant);
        return Some(());
    }
    let whole = if is_fixed { power as usize + 1 } else { 1 };
    let decimals = significant.saturating_sub(whole);
    out.put_first(ascii(digits), whole);
    let fraction = u64::from_le_bytes(ascii(digits >> (8 * whole))) << 8 | u64::from(b'.');
    out.put_first(fraction.to_le_bytes(), decimals + usize::from(decimals != 0));
    if !is_fixed {
        let (sign, size) = (if power < 0 { b'-' } else { b'+' }, power.unsigned_abs() as u8);
        out.put_first([b'e', sign, b'0' + size / 10, b'0' + size % 10], 4);
    }
    Some(())
}
