//! Shows one value as a conversion of glibc's `snprintf` does, in the C locale.

use std::io::Write;
use std::iter;

use gpulog_protocol::printf_format::{Conversion, Count};
use gpulog_protocol::types::Leaf;

use crate::digits;
use crate::escape::write_printf_argument;
use crate::output::{Message, Output, Stop, cut_mark};
use crate::quick::Quick;
use crate::shape::Field;
use crate::value::{Arg, Value};

/// Checks that each argument of a conversion is there, with a type that it can take.
pub(crate) fn check(conversion: &Conversion, args: &[Field]) -> Result<(), String> {
    let counts = [conversion.width, conversion.precision].into_iter().filter_map(|count| match count {
        Some(Count::From(index)) => Some((index, b'*')),
        _ => None,
    });
    for (index, letter) in counts.chain([(conversion.argument, conversion.letter)]) {
        let arg = args.get(index).ok_or_else(|| format!("there is no argument {}", index + 1))?;
        let letters = match arg.leaf {
            Some(Leaf::F16 | Leaf::Bf16 | Leaf::F32 | Leaf::F64) => "fFeEgGaA",
            Some(leaf) if leaf.is_narrow_float() => "fFeEgGaA",
            Some(Leaf::Str | Leaf::CStr) => "s",
            Some(_) => "diuoxXbBcp*",
            None => "",
        };
        if !letters.contains(char::from(letter)) {
            return Err(format!("`%{}` can't take argument {}, a {}", char::from(letter), index + 1, arg.type_name));
        }
    }
    Ok(())
}

/// For a conversion that has passed [`check`].
pub(crate) fn shortcut(conversion: &Conversion, args: &[Field]) -> Option<Quick> {
    let Conversion { argument, plus: false, space: false, alternate: false, .. } = *conversion else {
        return None;
    };
    let kind = (conversion.letter, conversion.bits, args[argument].leaf?, conversion.precision);
    if let Some(width) = conversion.width {
        let is_plain = matches!(kind, (b'u', 32, Leaf::I32 | Leaf::U32, None)) && !conversion.left && !conversion.zero;
        return match width {
            Count::Is(width) if is_plain => Quick::padded(argument, width),
            _ => None,
        };
    }
    let (leaf, decimals) = match kind {
        (b'd' | b'i', 32, Leaf::I32 | Leaf::U32, None) => (Leaf::I32, None),
        (b'u', 32, Leaf::I32 | Leaf::U32, None) => (Leaf::U32, None),
        (b'd' | b'i', 64, Leaf::I64 | Leaf::U64, None) => (Leaf::I64, None),
        (b'u', 64, Leaf::I64 | Leaf::U64, None) => (Leaf::U64, None),
        (b'f', _, leaf, None) => (leaf, Some(6)),
        (b'f', _, leaf, Some(Count::Is(decimals))) => (leaf, Some(decimals)),
        (b'g', _, leaf, None) => return Quick::general(argument, leaf),
        (b's', _, _, None) => return Some(Quick::text(argument)),
        _ => return None,
    };
    Quick::new(argument, leaf, decimals)
}

/// With `%c` or `%s`, what this writes need not be UTF-8.
#[inline(never)]
pub(crate) fn write(conversion: &Conversion, message: &Message, out: &mut Output) -> Result<(), Stop> {
    let count = |count| match count {
        None => Ok(None),
        Some(Count::Is(number)) => Ok(Some(i32::from(number))),
        Some(Count::From(index)) => integer_bits(message.arg(index)).map(|bits| Some(bits as i32)),
    };
    let narrow = |count: i32| u16::try_from(count.unsigned_abs()).map_err(|_| Stop::TooWide);
    let width = count(conversion.width)?.unwrap_or(0);
    // From an argument, a negative precision means none, and a negative width means `-`.
    let precision = count(conversion.precision)?.filter(|&precision| precision >= 0);
    let mut painter = Painter {
        flags: Conversion { left: conversion.left || width < 0, ..*conversion },
        width: narrow(width)?.into(),
        // That of a string adds no text, and so has no limit.
        precision: precision.filter(|_| !b"sc".contains(&conversion.letter)).map(narrow).transpose()?,
        out,
    };
    let arg = message.arg(conversion.argument);
    match conversion.letter.to_ascii_lowercase() {
        b's' => painter.string(arg, precision.map_or(usize::MAX, |most| most as usize))?,
        b'c' => painter.character(integer_bits(arg)? as u32),
        b'f' | b'e' | b'g' | b'a' => painter.float(arg.value().as_f64().ok_or(Stop::Damaged)?),
        _ => painter.integer(integer_bits(arg)?),
    }
    Ok(())
}

/// A float's magnitude as a conversion with this letter shows it, but with no `0x`.
pub(crate) fn write_magnitude(value: f64, letter: u8, precision: Option<u16>, alternate: bool, out: &mut Output) {
    let (argument, bits, width) = (0, 64, None);
    let [left, plus, space, zero] = [false; 4];
    let flags = Conversion { argument, left, plus, space, alternate, zero, width, precision: None, bits, letter };
    let start = out.bytes.len();
    Painter { flags, width: 0, precision, out }.float(value.abs());
    if letter.eq_ignore_ascii_case(&b'a') && value.is_finite() {
        out.bytes.drain(start..start + "0x".len());
    }
}

/// An integer as C converts it to `uint64_t`.
fn integer_bits(arg: Arg) -> Result<u64, Stop> {
    Ok(match arg.value() {
        Value::Bool(value) => value.into(),
        Value::Char(value) => value.into(),
        Value::Pointer(address) => address,
        Value::U128(value) => value as u64,
        other => other.as_integer::<i128>().ok_or(Stop::Damaged)? as u64,
    })
}

struct Painter<'a, 'b> {
    flags: Conversion,
    width: usize,
    precision: Option<u16>,
    out: &'a mut Output<'b>,
}

impl Painter<'_, '_> {
    fn string(&mut self, arg: Arg, most: usize) -> Result<(), Stop> {
        let bytes = match arg.value() {
            Value::Str(text) => text.as_bytes(),
            Value::Bytes(bytes) => bytes,
            Value::Pointer(_) if most >= "(null)".len() => b"(null)",
            Value::Pointer(_) => b"",
            _ => return Err(Stop::Damaged),
        };
        let omitted = arg.omitted().min(most.saturating_sub(bytes.len()));
        self.bytes(
            &bytes[..bytes.len().min(most)],
            &if omitted > 0 { cut_mark(omitted, "byte") } else { String::new() },
        );
        Ok(())
    }

    fn character(&mut self, code: u32) {
        if self.flags.bits == 64 {
            let wide = char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER);
            self.bytes(wide.encode_utf8(&mut [0; 4]).as_bytes(), "");
        } else {
            self.bytes(&[code as u8], "");
        }
    }

    fn bytes(&mut self, bytes: &[u8], mark: &str) {
        let start = self.out.bytes.len();
        if self.out.escape {
            write_printf_argument(bytes, self.out.bytes);
        } else {
            self.out.bytes.extend_from_slice(bytes);
        }
        self.out.put(mark);
        self.pad(start, bytes.len() + mark.len(), None);
    }

    fn integer(&mut self, bits: u64) {
        let Conversion { letter, alternate, .. } = self.flags;
        let unused = if letter == b'p' { 0 } else { 64 - self.flags.bits };
        let signed = (bits << unused) as i64 >> unused;
        let magnitude = if matches!(letter, b'd' | b'i') { signed.unsigned_abs() } else { bits << unused >> unused };
        let start = self.out.bytes.len();
        match letter {
            b'd' | b'i' => self.sign(signed < 0),
            b'p' if magnitude == 0 => return self.bytes(b"(nil)", ""),
            b'p' => {
                self.sign(false);
                self.out.put("0x");
            }
            b'x' | b'X' | b'b' | b'B' if alternate && magnitude != 0 => self.out.bytes.extend([b'0', letter]),
            _ => {}
        }

        let out = &mut *self.out.bytes;
        let body = out.len();
        match letter {
            // The zeros below stand for it, if the precision asks for any.
            _ if magnitude == 0 => {}
            b'x' | b'X' | b'p' => digits::write_radix(magnitude.into(), 4, letter == b'X', out),
            b'o' => digits::write_radix(magnitude.into(), 3, false, out),
            b'b' | b'B' => digits::write_radix(magnitude.into(), 1, false, out),
            _ => digits::write_u64(magnitude, out),
        }
        let missing = usize::from(self.precision.unwrap_or(1)).saturating_sub(out.len() - body);
        digits::insert(b'0', missing.max(usize::from(letter == b'o' && alternate)), body, out);
        self.pad_number(start, self.precision.is_none().then_some(body));
    }

    fn float(&mut self, value: f64) {
        let start = self.out.bytes.len();
        self.sign(value.is_sign_negative());
        let letter = self.flags.letter.to_ascii_lowercase();
        if letter == b'a' && value.is_finite() {
            self.out.put("0x");
        }
        let body = self.out.bytes.len();
        let decimals = self.precision.unwrap_or(6);
        match letter {
            _ if !value.is_finite() => self.out.put(if value.is_nan() { "nan" } else { "inf" }),
            b'f' => {
                digits::write_fixed(value.abs(), decimals, self.out.bytes);
                self.keep_point(body);
            }
            b'e' => {
                let power = digits::write_significand(value.abs(), decimals.into(), self.out.bytes);
                self.keep_point(body);
                self.exponent(power);
            }
            b'g' => self.general(value.abs(), decimals.max(1)),
            _ => self.hexadecimal(value.abs()),
        }
        if self.flags.letter.is_ascii_uppercase() {
            self.out.bytes[start..].make_ascii_uppercase();
        }
        self.pad_number(start, value.is_finite().then_some(body));
    }

    /// Both forms of `%g` have the same digits, so the fixed one is made by moving the point.
    fn general(&mut self, value: f64, significant: u16) {
        let out = &mut *self.out.bytes;
        let body = out.len();
        let power = digits::write_significand(value, usize::from(significant) - 1, out);
        if significant == 1 {
            out.push(b'.');
        }
        let is_fixed = (-4..significant.into()).contains(&power);
        if is_fixed && power >= 0 {
            out[body + 1..][..=power as usize].rotate_left(1);
        } else if is_fixed {
            digits::insert(b'0', power.unsigned_abs() as usize, body, out);
            out[body + 1..][..=power.unsigned_abs() as usize].rotate_right(1);
        }
        if !self.flags.alternate {
            trim_fraction(out);
        }
        if !is_fixed {
            self.exponent(power);
        }
    }

    fn hexadecimal(&mut self, value: f64) {
        /// The hexadecimal places of an `f64`.
        const PLACES: usize = 13;
        let biased = (value.to_bits() >> 52) as i32;
        let mut mantissa = value.to_bits() & ((1 << 52) - 1) | u64::from(biased != 0) << 52;
        let wanted = self.precision.map_or(PLACES, usize::from);
        let places = wanted.min(PLACES);
        if let dropped @ 1.. = 4 * (PLACES - places) {
            // Half to even. As in glibc, a carry makes the first digit 2.
            mantissa = (mantissa + (1 << (dropped - 1)) - 1 + (mantissa >> dropped & 1)) >> dropped;
        }
        let out = &mut *self.out.bytes;
        let body = out.len();
        let _ = write!(out, "{mantissa:0width$x}", width = places + 1);
        out.insert(body + 1, b'.');
        digits::write_zeros(wanted - places, out);
        if self.precision.unwrap_or(0) == 0 {
            trim_fraction(out);
        }
        self.keep_point(body);
        let _ = write!(self.out.bytes, "p{:+}", if value == 0.0 { 0 } else { biased.max(1) - 1023 });
    }

    /// `#` shows the point even with no digit behind it.
    fn keep_point(&mut self, body: usize) {
        if self.flags.alternate && !self.out.bytes[body..].contains(&b'.') {
            self.out.put(".");
        }
    }

    fn exponent(&mut self, power: i32) {
        self.out.put(if power < 0 { "e-" } else { "e+" });
        digits::write_zeros(usize::from(power.abs() < 10), self.out.bytes);
        digits::write_decimal(power.abs(), self.out.bytes);
    }

    fn sign(&mut self, is_negative: bool) {
        let signs = [(is_negative, b'-'), (self.flags.plus, b'+'), (self.flags.space, b' ')];
        self.out.bytes.extend(signs.into_iter().find(|&(applies, _)| applies).map(|(_, sign)| sign));
    }

    fn pad_number(&mut self, start: usize, zeros_at: Option<usize>) {
        self.pad(start, self.out.bytes.len() - start, zeros_at);
    }

    /// Pads what was written from `start`, counted as `length` bytes. `zeros_at` is where the `0` flag applies.
    fn pad(&mut self, start: usize, length: usize, zeros_at: Option<usize>) {
        let missing = self.width.saturating_sub(length);
        match zeros_at {
            _ if self.flags.left => self.out.bytes.extend(iter::repeat_n(b' ', missing)),
            Some(body) if self.flags.zero => digits::insert(b'0', missing, body, self.out.bytes),
            _ => digits::insert(b' ', missing, start, self.out.bytes),
        }
    }
}

/// Drops the last zeros of a number that has a point, then the point if nothing follows it.
fn trim_fraction(out: &mut Vec<u8>) {
    while out.pop_if(|last| *last == b'0').is_some() {}
    out.pop_if(|last| *last == b'.');
}
