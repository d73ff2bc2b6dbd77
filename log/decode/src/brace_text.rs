//! Shows one value as a placeholder of C++'s `std::format` does, or as the fmt library does for complex numbers and
//! optionals, which the standard can't show. Within a composite, a letter or a precision that does not suit a value
//! leaves it alone.

use std::fmt::LowerExp;
use std::io::Write;
use std::ops::Range;

use gpulog_protocol::brace_format::Placeholder;
use gpulog_protocol::printf_format::Count;
use gpulog_protocol::rust_format::Align;
use gpulog_protocol::types::Leaf;

use crate::output::{Message, Output, Stop, cut_mark};
use crate::quick::Quick;
use crate::shape::{Field, Shape};
use crate::value::{Arg, Args, Value};
use crate::{digits, printf_text};

/// Checks that each argument of a placeholder is there.
pub(crate) fn check(placeholder: &Placeholder, args: &[Field]) -> Result<(), String> {
    let counts = [placeholder.width, placeholder.precision].into_iter().filter_map(|count| match count {
        Some(Count::From(index)) => Some(index),
        _ => None,
    });
    let missing = counts.chain([placeholder.argument]).find(|&index| index >= args.len());
    missing.map_or(Ok(()), |index| Err(format!("there is no argument {index}")))
}

/// For a placeholder that has passed [`check`].
pub(crate) fn shortcut(placeholder: &Placeholder, args: &[Field]) -> Option<Quick> {
    let Placeholder { argument, sign: None, alternate: false, width: None, .. } = *placeholder else { return None };
    let leaf = args[argument].leaf?;
    match (matches!(leaf, Leaf::F32 | Leaf::F64), placeholder.letter, placeholder.precision) {
        (false, None | Some('d'), None) => Quick::new(argument, leaf, None),
        (true, Some('f'), Some(Count::Is(decimals))) => Quick::new(argument, leaf, Some(decimals)),
        _ => None,
    }
}

#[inline(never)]
pub(crate) fn write(placeholder: &Placeholder, message: &Message, out: &mut Output) -> Result<(), Stop> {
    let count = |count| match count {
        None => Ok(None),
        Some(Count::Is(number)) => Ok(Some(number)),
        Some(Count::From(index)) => message.arg(index).value().as_integer().map(Some).ok_or(Stop::TooWide),
    };
    let (width, precision) = (count(placeholder.width)?.map_or(0, usize::from), count(placeholder.precision)?);
    let is_quoted = placeholder.letter == Some('?');
    let mut painter = Painter { spec: *placeholder, width, precision, is_quoted, library: Library::Standard, out };
    painter.value(message.arg(placeholder.argument))
}

/// Whose text a float gets. The two differ in when they show an exponent, and in the `0x` of `{:a}`.
#[derive(Clone, Copy, PartialEq)]
enum Library {
    Standard,
    Fmt,
}

struct Painter<'a, 'b> {
    spec: Placeholder,
    width: usize,
    precision: Option<u16>,
    /// Whether strings and characters are, as they are within a composite.
    is_quoted: bool,
    library: Library,
    out: &'a mut Output<'b>,
}

impl Painter<'_, '_> {
    fn letter_among(&self, letters: &str) -> Option<char> {
        self.spec.letter.filter(|&letter| letters.contains(letter))
    }

    fn value(&mut self, arg: Arg) -> Result<(), Stop> {
        let as_number = self.letter_among("bBdoxX").is_some();
        match arg.value() {
            Value::Bool(value) if as_number => self.integer(false, value.into()),
            Value::Bool(value) => self.text(if value { "true" } else { "false" }),
            Value::Char(value) if as_number => self.integer(false, u32::from(value).into()),
            Value::Char(value) if self.is_quoted => self.text(&format!("{value:?}").replace(r"\0", QUOTED_ZERO)),
            Value::Char(value) => self.text(value.encode_utf8(&mut [0; 4])),
            Value::F16(value) | Value::Bf16(value) | Value::F32(value) => self.float(value),
            Value::F64(value) => self.float(value),
            Value::Pointer(_) if arg.field.leaf == Some(Leaf::CStr) => self.text("(null)"),
            Value::Pointer(address) => self.pointer(address),
            Value::Str(text) => self.string(text.as_bytes(), arg.omitted()),
            Value::Bytes(bytes) => self.string(bytes, arg.omitted()),
            Value::List(elements) => self.parts(["[", "]"], elements, arg.omitted())?,
            Value::Tuple(fields) => self.parts(["(", ")"], fields, 0)?,
            Value::Struct(parts) if matches!(arg.field.shape, Shape::Complex(_)) => self.complex(parts)?,
            Value::Enum(_, mut some) if matches!(arg.field.shape, Shape::Enum { is_option: true, .. }) => {
                self.optional(some.next())?
            }
            Value::Struct(fields) => {
                self.out.put(arg.type_name());
                self.parts([" { ", " }"], fields, 0)?;
            }
            Value::U128(value) => self.integer(false, value),
            other => {
                let value = other.as_integer::<i128>().ok_or(Stop::Damaged)?;
                self.integer(value < 0, value.unsigned_abs());
            }
        }
        Ok(())
    }

    fn parts(&mut self, [open, close]: [&str; 2], parts: Args, omitted: usize) -> Result<(), Stop> {
        self.is_quoted = true;
        self.out.put(open);
        for (index, part) in parts.enumerate() {
            self.out.check_length()?;
            self.out.put(if index == 0 { "" } else { ", " });
            if let Some(name) = part.name() {
                self.out.put(name);
                self.out.put(": ");
            }
            self.value(part)?;
        }
        if omitted > 0 {
            self.out.put(", ");
            self.out.put(&cut_mark(omitted, "element"));
        }
        self.out.put(close);
        Ok(())
    }

    /// `(1+2i)`, or `2i` if the real part is zero. The width is that of the whole number.
    fn complex(&mut self, mut parts: Args) -> Result<(), Stop> {
        let (Some(re), Some(im)) = (parts.next(), parts.next()) else { return Err(Stop::Damaged) };
        let start = self.out.bytes.len();
        let mut part = Painter { width: 0, library: Library::Fmt, out: self.out, ..*self };
        let has_real_part = re.value().as_f64() != Some(0.0) && re.value().as_i64() != Some(0);
        if has_real_part {
            part.out.put("(");
            part.value(re)?;
            part.spec.sign = Some('+');
        }
        part.value(im)?;
        self.out.put(if im.value().as_f64().is_none_or(f64::is_finite) { "i" } else { " i" });
        self.out.put(if has_real_part { ")" } else { "" });

        let length = String::from_utf8_lossy(&self.out.bytes[start..]).chars().count();
        if self.pads_with_zeros() {
            digits::insert(b'0', self.width.saturating_sub(length), start, self.out.bytes);
        } else {
            self.pad(start, length, Align::Left);
        }
        Ok(())
    }

    /// `optional(1)` or `none`.
    fn optional(&mut self, value: Option<Arg>) -> Result<(), Stop> {
        let Some(value) = value else {
            self.out.put("none");
            return Ok(());
        };
        self.out.put("optional(");
        Painter { is_quoted: true, library: Library::Fmt, out: self.out, ..*self }.value(value)?;
        self.out.put(")");
        Ok(())
    }

    fn string(&mut self, bytes: &[u8], omitted: usize) {
        let mut shown = if self.is_quoted { quoted(bytes) } else { String::from_utf8_lossy(bytes).into_owned() };
        // Within a composite, a precision is meant for its floats.
        let most = self.precision.filter(|_| !self.is_quoted || self.spec.letter == Some('?'));
        match most.and_then(|most| shown.char_indices().nth(most.into())) {
            Some((end, _)) => shown.truncate(end),
            None if omitted > 0 => shown += &cut_mark(omitted, "byte"),
            None => {}
        }
        self.text(&shown);
    }

    fn text(&mut self, text: &str) {
        let start = self.out.bytes.len();
        self.out.put_untrusted(text);
        self.pad(start, text.chars().count(), Align::Left);
    }

    fn integer(&mut self, is_negative: bool, magnitude: u128) {
        if self.spec.letter == Some('c') {
            let character = u32::try_from(magnitude).ok().filter(|_| !is_negative).and_then(char::from_u32);
            return self.text(character.unwrap_or(char::REPLACEMENT_CHARACTER).encode_utf8(&mut [0; 4]));
        }
        let start = self.sign(is_negative);
        let letter = self.letter_among("bBoxX");
        match letter.filter(|_| self.spec.alternate) {
            Some('o') => self.out.put(if magnitude == 0 { "" } else { "0" }),
            Some(letter) => self.out.bytes.extend([b'0', letter as u8]),
            None => {}
        }
        let body = self.out.bytes.len();
        match letter {
            Some('b' | 'B') => digits::write_radix(magnitude, 1, false, self.out.bytes),
            Some('o') => digits::write_radix(magnitude, 3, false, self.out.bytes),
            Some(letter) => digits::write_radix(magnitude, 4, letter == 'X', self.out.bytes),
            None => digits::write_decimal(magnitude, self.out.bytes),
        }
        self.pad_number(start, Some(body));
    }

    fn pointer(&mut self, address: u64) {
        let letter = Some(if self.spec.letter == Some('P') { 'X' } else { 'x' });
        let spec = Placeholder { letter, alternate: true, sign: None, ..self.spec };
        Painter { spec, out: self.out, ..*self }.integer(false, address.into());
    }

    fn float<F: Copy + Into<f64> + LowerExp>(&mut self, value: F) {
        let (wide, letter): (f64, _) = (value.into(), self.letter_among("aAeEfFgG"));
        let start = self.sign(wide.is_sign_negative());
        let body = self.out.bytes.len();
        if let (Library::Fmt, Some(letter @ ('a' | 'A')), true) = (self.library, letter, wide.is_finite()) {
            self.out.put(if letter == 'a' { "0x" } else { "0X" });
        }
        if letter.is_some() || self.precision.is_some() || !wide.is_finite() {
            let keeps_zeros = self.spec.alternate && letter.is_some();
            printf_text::write_magnitude(wide, letter.unwrap_or('g') as u8, self.precision, keeps_zeros, self.out);
        } else {
            let fmt_powers = if size_of::<F>() == size_of::<f32>() { -4..7 } else { -4..16 };
            let fixed_powers = (self.library == Library::Fmt).then_some(fmt_powers);
            write_shortest(format!("{value:e}").trim_start_matches('-'), wide.abs(), fixed_powers, self.out.bytes);
        }
        let digits = &self.out.bytes[body..];
        if self.spec.alternate && wide.is_finite() && !digits.contains(&b'.') {
            let end = digits.iter().position(|&byte| byte == b'e').unwrap_or(digits.len());
            self.out.bytes.insert(body + end, b'.');
        }
        self.pad_number(start, wide.is_finite().then_some(body));
    }

    /// Returns where the number starts.
    fn sign(&mut self, is_negative: bool) -> usize {
        let start = self.out.bytes.len();
        self.out.bytes.extend(if is_negative { Some(b'-') } else { self.spec.sign.map(|sign| sign as u8) });
        start
    }

    fn pads_with_zeros(&self) -> bool {
        self.spec.zero && self.spec.align.is_none()
    }

    /// `zeros_at` is where the `0` flag applies.
    fn pad_number(&mut self, start: usize, zeros_at: Option<usize>) {
        let length = self.out.bytes.len() - start;
        match zeros_at.filter(|_| self.pads_with_zeros()) {
            Some(body) => digits::insert(b'0', self.width.saturating_sub(length), body, self.out.bytes),
            None => self.pad(start, length, Align::Right),
        }
    }

    /// Pads what was written from `start`, which has `length` characters.
    fn pad(&mut self, start: usize, length: usize, default: Align) {
        let missing = self.width.saturating_sub(length);
        let before = match self.spec.align.unwrap_or(default) {
            Align::Left => 0,
            Align::Center => missing / 2,
            Align::Right => missing,
        };
        let end = self.out.bytes.len();
        self.fill(before);
        self.out.bytes[start..].rotate_left(end - start);
        self.fill(missing - before);
    }

    fn fill(&mut self, count: usize) {
        (0..count).for_each(|_| self.out.put_untrusted(self.spec.fill.encode_utf8(&mut [0; 4])));
    }
}

/// A zero byte between quotes.
const QUOTED_ZERO: &str = r"\u{0}";

/// A string between quotes. C++ escapes it as Rust does, except for zero bytes and bytes that are not UTF-8.
fn quoted(bytes: &[u8]) -> String {
    let mut text = String::from('"');
    for chunk in bytes.utf8_chunks() {
        for (index, piece) in chunk.valid().split('\0').enumerate() {
            let escaped = format!("{piece:?}");
            text += if index == 0 { "" } else { QUOTED_ZERO };
            text += &escaped[1..escaped.len() - 1];
        }
        text.extend(chunk.invalid().iter().map(|byte| format!(r"\x{{{byte:x}}}")));
    }
    text + "\""
}

/// Writes the fewest digits that tell `value` apart. `shortest` is `value` as Rust's `{:e}` shows it.
///
/// There is no exponent if the power of ten is among `fixed_powers`. Without those, there is an exponent only if that
/// is shorter, as with `std::to_chars`.
fn write_shortest(shortest: &str, value: f64, fixed_powers: Option<Range<i32>>, out: &mut Vec<u8>) {
    let (significand, power) = shortest.split_once('e').unwrap_or((shortest, "0"));
    let (power, digits) = (power.parse::<i32>().unwrap_or(0), significand.replace('.', ""));
    let decimals = (digits.len() as i32 - 1 - power).max(0);
    let fixed_length = power.max(0) + 1 + i32::from(decimals != 0) + decimals;
    let has_exponent = match fixed_powers {
        Some(powers) => !powers.contains(&power),
        None => fixed_length as usize > significand.len() + "e+00".len(),
    };
    let _ = if has_exponent {
        write!(out, "{significand}e{power:+03}")
    } else if decimals == 0 {
        write!(out, "{value:.0}")
    } else {
        let padded = format!("{digits:0>width$}", width = decimals as usize + 1);
        let (whole, fraction) = padded.split_at(padded.len() - decimals as usize);
        write!(out, "{whole}.{fraction}")
    };
}
