//! Shows one value as a placeholder of `format!` does.

use std::io::Write;
use std::iter;
use std::ops::Range;

use gpulog_protocol::rust_format::{Align, Argument, Count, Flags, Placeholder, Style};
use gpulog_protocol::types::{Leaf, PHANTOM, RANGE};

use crate::digits::{self, Layout};
use crate::output::{Message, Output, Stop, cut_mark};
use crate::quick::Quick;
use crate::shape::{Field, Shape};
use crate::value::{Arg, Args, Value};

/// A placeholder, with its arguments found and their types checked.
#[derive(Debug)]
pub(crate) struct Step {
    arg: usize,
    spec: Spec,
    /// The arguments that replace the width and the precision of `spec`.
    width_from: Option<usize>,
    precision_from: Option<usize>,
}

/// How to show a value. It passes unchanged to the fields of a composite.
#[derive(Clone, Copy, Debug)]
struct Spec {
    flags: Flags,
    width: Option<u16>,
    precision: Option<u16>,
}

impl Step {
    pub fn compile(placeholder: &Placeholder, args: &[Field]) -> Result<Step, String> {
        let find = |argument| match argument {
            Argument::Index(index) if index < args.len() => Ok(index),
            Argument::Index(index) => Err(format!("there is no argument {index}")),
            Argument::Name(name) => (args.iter().position(|arg| arg.name.as_deref() == Some(name)))
                .ok_or_else(|| format!("there is no argument `{name}`")),
        };
        let count = |count| match count {
            None => Ok((None, None)),
            Some(Count::Is(number)) => Ok((Some(number), None)),
            Some(Count::From(argument)) => match find(argument)? {
                index if args[index].leaf == Some(Leaf::Usize) => Ok((None, Some(index))),
                index => Err(format!("argument {index} is a width or a precision, but is not a usize")),
            },
        };
        let (arg, flags) = (find(placeholder.argument)?, placeholder.flags);
        if !flags.style.is_debug() && !shape_suits(flags.style, &args[arg].shape) {
            return Err(format!("argument {arg}, a {}, can't be shown as {:?}", args[arg].type_name, flags.style));
        }
        let ((width, width_from), (precision, precision_from)) =
            (count(placeholder.width)?, count(placeholder.precision)?);
        Ok(Step { arg, spec: Spec { flags, width, precision }, width_from, precision_from })
    }

    pub fn is_single_line(&self, args: &[Field]) -> bool {
        !self.spec.flags.alternate || args[self.arg].leaf.is_some()
    }

    pub fn shortcut(&self, args: &[Field]) -> Option<Quick> {
        let is_plain = self.spec.flags == Flags::PLAIN && self.spec.width.is_none();
        Quick::new(self.arg, args[self.arg].leaf?, self.spec.precision)
            .filter(|_| is_plain && self.width_from.or(self.precision_from).is_none())
    }

    #[inline(never)]
    pub fn write(&self, message: &Message, out: &mut Output) -> Result<(), Stop> {
        let count = |from: Option<usize>, fixed| match from {
            None => Ok(fixed),
            Some(index) => message.arg(index).value().as_integer().map(Some).ok_or(Stop::TooWide),
        };
        let width = count(self.width_from, self.spec.width)?;
        let precision = count(self.precision_from, self.spec.precision)?;
        Painter { spec: Spec { width, precision, ..self.spec }, out, indent: 0 }.value(message.arg(self.arg))
    }
}

/// Whether the type has the formatting trait, other than `Debug`, that `style` asks for.
fn shape_suits(style: Style, shape: &Shape) -> bool {
    match shape {
        Shape::Leaf(leaf) => suits(style, *leaf),
        Shape::Complex(parts) => match parts[0].leaf {
            None | Some(Leaf::Bool | Leaf::Char | Leaf::Str | Leaf::Pointer) => false,
            Some(number) => suits(style, number),
        },
        _ => false,
    }
}

fn suits(style: Style, leaf: Leaf) -> bool {
    match leaf {
        Leaf::Pointer => style == Style::Pointer,
        Leaf::Bool | Leaf::Char | Leaf::Str => style == Style::Display,
        Leaf::CStr => false,
        _ if leaf.is_narrow_float() => false,
        Leaf::F32 | Leaf::F64 => matches!(style, Style::Display | Style::LowerExp | Style::UpperExp),
        _ => style != Style::Pointer,
    }
}

/// The prefix that `#` adds, and the bits of a digit; none for base ten.
fn radix(style: Style) -> (&'static str, u32) {
    match style {
        Style::LowerHex | Style::UpperHex | Style::DebugLowerHex | Style::DebugUpperHex => ("0x", 4),
        Style::Octal => ("0o", 3),
        Style::Binary => ("0b", 1),
        _ => ("", 0),
    }
}

/// The sign bit of an `f16` and of a `bf16`.
const HALF_SIGN: u32 = 1 << 15;

trait Float: Copy + Into<f64> {
    /// `Debug` shows an exponent outside this range, whose ends are rounded to the float's own type.
    const MODERATE: Range<f64>;

    fn write_magnitude(self, layout: Layout, out: &mut Vec<u8>);
}

impl Float for f32 {
    const MODERATE: Range<f64> = 1e-4f32 as f64..1e16f32 as f64;

    fn write_magnitude(self, layout: Layout, out: &mut Vec<u8>) {
        digits::write_shortest_f32(self.abs(), layout, out);
    }
}

impl Float for f64 {
    const MODERATE: Range<f64> = 1e-4..1e16;

    fn write_magnitude(self, layout: Layout, out: &mut Vec<u8>) {
        digits::write_shortest(self.abs(), layout, out);
    }
}

struct Painter<'a, 'b> {
    spec: Spec,
    out: &'a mut Output<'b>,
    /// How many composites of a `{:#?}` are open.
    indent: usize,
}

impl Painter<'_, '_> {
    fn value(&mut self, arg: Arg) -> Result<(), Stop> {
        let is_debug = self.spec.flags.style.is_debug();
        match arg.value() {
            Value::Bool(value) => self.string(if value { "true" } else { "false" }, 0),
            Value::Char(value) if is_debug => drop(write!(self.out.bytes, "{value:?}")),
            Value::Char(value) => self.string(value.encode_utf8(&mut [0; 4]), 0),
            Value::U8(value) => self.unsigned(value.into()),
            Value::U16(value) => self.unsigned(value.into()),
            Value::U32(value) => self.unsigned(value.into()),
            Value::U64(value) | Value::Usize(value) => self.unsigned(value.into()),
            Value::U128(value) => self.unsigned(value),
            Value::I8(value) => self.signed(value.into(), 8),
            Value::I16(value) => self.signed(value.into(), 16),
            Value::I32(value) => self.signed(value.into(), 32),
            Value::I64(value) | Value::Isize(value) => self.signed(value.into(), 64),
            Value::I128(value) => self.signed(value, 128),
            Value::F16(value) | Value::Bf16(value) => self.half(value, arg.words.map_or(0, |words| words[0])),
            Value::F32(value) => self.float(value),
            Value::F64(value) => self.float(value),
            Value::Pointer(address) => self.pointer(address),
            Value::Str(text) if is_debug => self.quoted(format_args!("{text:?}"), arg.omitted()),
            Value::Str(text) => self.string(text, arg.omitted()),
            Value::Bytes(bytes) => self.quoted(format_args!("\"{}\"", bytes.escape_ascii()), arg.omitted()),
            Value::List(elements) => self.parts(["[", "]"], elements, arg.omitted())?,
            Value::Tuple(fields) => match fields.len() {
                0 => self.string("()", 0),
                1 if !self.spec.flags.alternate => self.parts(["(", ",)"], fields, 0)?,
                _ => self.parts(["(", ")"], fields, 0)?,
            },
            Value::Struct(mut ends) if arg.type_name() == RANGE => {
                self.value(ends.next().ok_or(Stop::Damaged)?)?;
                self.out.put("..");
                self.value(ends.next().ok_or(Stop::Damaged)?)?;
            }
            Value::Struct(mut fields) if arg.type_name() == PHANTOM => {
                let parameter = fields.next().and_then(|name| name.value().as_str()).ok_or(Stop::Damaged)?;
                self.out.put("PhantomData<");
                self.out.put_untrusted(parameter);
                self.out.put(">");
            }
            Value::Struct(parts) if matches!(arg.field.shape, Shape::Complex(_)) => {
                if is_debug {
                    self.named("Complex", parts)?
                } else {
                    self.complex(parts)?
                }
            }
            Value::Struct(fields) => self.named(arg.type_name(), fields)?,
            Value::Enum(variant, fields) => self.named(variant, fields)?,
            Value::Damaged => return Err(Stop::Damaged),
        }
        Ok(())
    }

    /// As the crate `num-complex` does it: `1-2i`. A width pads on the left with spaces, whatever the flags say.
    fn complex(&mut self, parts: Args) -> Result<(), Stop> {
        let Spec { flags, width, precision } = self.spec;
        let start = self.out.bytes.len();
        let spec = Spec { flags: Flags { style: flags.style, ..Flags::PLAIN }, width: None, precision };
        for (part, shows_plus) in parts.zip([flags.plus, true]) {
            let value = part.value();
            let is_negative = match value.as_integer::<i128>() {
                Some(integer) => integer < 0,
                None => value.as_f64().is_some_and(|float| float < 0.0),
            };
            if is_negative || shows_plus {
                self.out.put(if is_negative { "-" } else { "+" });
            }
            if flags.alternate {
                self.out.put(radix(flags.style).0);
            }
            let mut painter = Painter { spec, out: self.out, indent: 0 };
            match value {
                _ if !is_negative => painter.value(part)?,
                Value::F16(value) | Value::Bf16(value) => {
                    painter.half(-value, part.words.map_or(0, |words| words[0] & !HALF_SIGN))
                }
                Value::F32(value) => painter.float(-value),
                Value::F64(value) => painter.float(-value),
                _ => painter.unsigned(value.as_integer::<i128>().ok_or(Stop::Damaged)?.unsigned_abs()),
            }
        }
        self.out.put("i");
        let missing = usize::from(width.unwrap_or(0)).saturating_sub(self.out.bytes.len() - start);
        digits::insert(b' ', missing, start, self.out.bytes);
        Ok(())
    }

    fn named(&mut self, name: &str, fields: Args) -> Result<(), Stop> {
        self.out.put(name);
        match fields.clone().next().map(|first| first.name()) {
            None => Ok(()),
            Some(None) => self.parts(["(", ")"], fields, 0),
            Some(_) if self.spec.flags.alternate => self.parts([" {", "}"], fields, 0),
            Some(_) => self.parts([" { ", " }"], fields, 0),
        }
    }

    fn parts(&mut self, [open, close]: [&str; 2], parts: Args, omitted: usize) -> Result<(), Stop> {
        let is_tall = self.spec.flags.alternate && parts.len() > 0;
        self.out.put(open);
        self.indent += usize::from(is_tall);
        for (index, part) in parts.map(Some).chain((omitted > 0).then_some(None)).enumerate() {
            if index > 0 {
                self.out.put(if is_tall { "," } else { ", " });
            }
            if is_tall {
                self.new_line();
            }
            self.out.check_length()?;
            let Some(part) = part else {
                self.out.put(&cut_mark(omitted, "element"));
                break;
            };
            if let Some(name) = part.name() {
                self.out.put(name);
                self.out.put(": ");
            }
            self.value(part)?;
        }
        if is_tall {
            self.indent -= 1;
            self.out.put(",");
            self.new_line();
        }
        self.out.put(close);
        Ok(())
    }

    fn new_line(&mut self) {
        self.out.bytes.push(b'\n');
        self.out.bytes.extend(iter::repeat_n(b' ', 4 * self.indent));
    }

    /// `Debug` of a string heeds no flag, and escapes more than `escape` does.
    fn quoted(&mut self, text: std::fmt::Arguments, omitted: usize) {
        let _ = self.out.bytes.write_fmt(text);
        if omitted > 0 {
            self.out.put(&cut_mark(omitted, "byte"));
        }
    }

    fn string(&mut self, mut text: &str, mut omitted: usize) {
        if let Some(precision) = self.spec.precision
            && let Some(end) = text.char_indices().map(|(at, _)| at).chain([text.len()]).nth(precision.into())
        {
            // The precision hides whatever was cut.
            (text, omitted) = (&text[..end], 0);
        }
        let mark = if omitted > 0 { cut_mark(omitted, "byte") } else { String::new() };
        let start = self.out.bytes.len();
        self.out.put_untrusted(text);
        self.out.put(&mark);
        if let Some(width) = self.spec.width {
            self.pad(start, usize::from(width).saturating_sub(text.chars().count() + mark.len()), Align::Left);
        }
    }

    fn unsigned(&mut self, value: u128) {
        self.integer(false, value, value);
    }

    fn signed(&mut self, value: i128, bits: u32) {
        self.integer(value < 0, value.unsigned_abs(), value as u128 & u128::MAX >> (128 - bits));
    }

    /// Bases other than ten show `bits`, the two's complement.
    fn integer(&mut self, is_negative: bool, magnitude: u128, bits: u128) {
        let style = self.spec.flags.style;
        let (prefix, shift) = radix(style);
        let start = self.out.bytes.len();
        self.sign(is_negative && shift == 0);
        if self.spec.flags.alternate {
            self.out.put(prefix);
        }
        let body = self.out.bytes.len();
        let out = &mut *self.out.bytes;
        match (style, self.spec.precision.map(usize::from)) {
            _ if shift > 0 => {
                digits::write_radix(bits, shift, matches!(style, Style::UpperHex | Style::DebugUpperHex), out)
            }
            (Style::LowerExp, None) => drop(write!(out, "{magnitude:e}")),
            (Style::UpperExp, None) => drop(write!(out, "{magnitude:E}")),
            (Style::LowerExp, Some(precision)) => drop(write!(out, "{magnitude:.precision$e}")),
            (Style::UpperExp, Some(precision)) => drop(write!(out, "{magnitude:.precision$E}")),
            _ => match u64::try_from(magnitude) {
                Ok(narrow) => digits::write_u64(narrow, out),
                Err(_) => digits::write_decimal(magnitude, out),
            },
        }
        self.pad_number(start, body);
    }

    fn pointer(&mut self, address: u64) {
        let Spec { mut flags, mut width, precision } = self.spec;
        if flags.alternate {
            (flags.zero, width) = (true, width.or(Some(18)));
        }
        (flags.alternate, flags.style) = (true, Style::LowerHex);
        Painter { spec: Spec { flags, width, precision }, out: self.out, indent: self.indent }.unsigned(address.into());
    }

    /// As the crate `half` does it: `{}` and `{:?}` are those of `f32`, and the other traits drop their flags.
    fn half(&mut self, value: f32, bits: u32) {
        let style = self.spec.flags.style;
        let spec = Spec { flags: Flags { style, ..Flags::PLAIN }, width: None, precision: None };
        match style {
            _ if style == Style::Display || style.is_debug() => self.float(value),
            Style::LowerExp | Style::UpperExp => Painter { spec, out: self.out, indent: 0 }.float(value),
            _ => Painter { spec, out: self.out, indent: 0 }.unsigned(bits.into()),
        }
    }

    fn float<F: Float>(&mut self, value: F) {
        let wide: f64 = value.into();
        let start = self.out.bytes.len();
        if !wide.is_nan() {
            self.sign(wide.is_sign_negative());
        }
        let body = self.out.bytes.len();
        let layout = match self.spec.flags.style {
            Style::Display => Layout::Plain,
            Style::LowerExp => Layout::Exponent(b'e'),
            Style::UpperExp => Layout::Exponent(b'E'),
            _ if self.spec.precision.is_some() || wide == 0.0 || F::MODERATE.contains(&wide.abs()) => Layout::Pointed,
            _ => Layout::Exponent(b'e'),
        };
        let out = &mut *self.out.bytes;
        match (self.spec.precision, layout) {
            _ if !wide.is_finite() => out.extend_from_slice(if wide.is_nan() { b"NaN" } else { b"inf" }),
            (None, _) => value.write_magnitude(layout, out),
            (Some(decimals), Layout::Exponent(letter)) => {
                let power = digits::write_significand(wide.abs(), decimals.into(), out);
                out.push(letter);
                digits::write_decimal(power, out);
            }
            (Some(decimals), _) => digits::write_fixed(wide.abs(), decimals, out),
        }
        self.pad_number(start, body);
    }

    #[inline]
    fn sign(&mut self, is_negative: bool) {
        if is_negative || self.spec.flags.plus {
            self.out.bytes.push(if is_negative { b'-' } else { b'+' });
        }
    }

    /// Pads the number that was written from `start`, whose digits begin at `body`.
    #[inline]
    fn pad_number(&mut self, start: usize, body: usize) {
        let Some(width) = self.spec.width else { return };
        let missing = usize::from(width).saturating_sub(self.out.bytes.len() - start);
        if self.spec.flags.zero {
            digits::insert(b'0', missing, body, self.out.bytes);
        } else {
            self.pad(start, missing, Align::Right);
        }
    }

    /// Puts `missing` fill characters around what was written from `start`.
    fn pad(&mut self, start: usize, missing: usize, default: Align) {
        let before = match self.spec.flags.align.unwrap_or(default) {
            Align::Left => 0,
            Align::Center => missing / 2,
            Align::Right => missing,
        };
        if let fill @ ' '..='~' = self.spec.flags.fill {
            digits::insert(fill as u8, before, start, self.out.bytes);
        } else {
            let end = self.out.bytes.len();
            self.fill(before);
            let added = self.out.bytes.len() - end;
            self.out.bytes[start..].rotate_right(added);
        }
        self.fill(missing - before);
    }

    fn fill(&mut self, count: usize) {
        match self.spec.flags.fill {
            fill @ ' '..='~' => self.out.bytes.extend(iter::repeat_n(fill as u8, count)),
            // `{:#?}` indents every line, even one that padding starts.
            '\n' if !self.out.escape => (0..count).for_each(|_| self.new_line()),
            fill => (0..count).for_each(|_| self.out.put_untrusted(fill.encode_utf8(&mut [0; 4]))),
        }
    }
}
