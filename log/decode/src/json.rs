//! Arguments as JSON. Composites take the shapes that serde gives them.

use std::io::Write;

use gpulog_protocol::types::PHANTOM;

use crate::digits::write_decimal;
use crate::output::{Output, Stop, cut_mark};
use crate::shape::Shape;
use crate::value::{Arg, Args, Value};

pub(crate) fn write_args(args: Args, bytes: &mut Vec<u8>) {
    let out = &mut Output::new(bytes, false);
    out.put("[");
    for (index, arg) in args.enumerate() {
        out.put(if index == 0 { "{\"name\":" } else { ",{\"name\":" });
        match arg.name() {
            Some(name) => string(name, out),
            None => out.put("null"),
        }
        out.put(",\"type\":");
        string(arg.type_name(), out);
        out.put(",\"value\":");
        let start = out.bytes.len();
        if value(arg, out).is_err() {
            out.bytes.truncate(start);
            out.put("null");
        }
        out.put("}");
    }
    out.put("]");
}

fn value(arg: Arg, out: &mut Output) -> Result<(), Stop> {
    out.check_length()?;
    match arg.value() {
        Value::Bool(value) => out.put(if value { "true" } else { "false" }),
        Value::Char(value) => string(value.encode_utf8(&mut [0; 4]), out),
        Value::U128(value) => write_decimal(value, out.bytes),
        Value::F16(value) | Value::Bf16(value) | Value::F32(value) => float(value, out),
        Value::F64(value) => float(value, out),
        Value::Pointer(_) if arg.type_name() == "cstr" => out.put("null"),
        Value::Pointer(address) => drop(write!(out.bytes, "\"{address:#x}\"")),
        Value::Str(text) => marked_string(text, arg.omitted(), out),
        Value::Bytes(bytes) => marked_string(&String::from_utf8_lossy(bytes), arg.omitted(), out),
        Value::List(elements) => array(elements, arg.omitted(), out)?,
        Value::Tuple(fields) if fields.len() > 0 => array(fields, 0, out)?,
        Value::Struct(_) if arg.type_name() == PHANTOM => out.put("null"),
        Value::Tuple(parts) | Value::Struct(parts) => fields(parts, out)?,
        Value::Enum(_, parts) if matches!(arg.field.shape, Shape::Enum { is_option: true, .. }) => fields(parts, out)?,
        Value::Enum(variant, parts) if parts.len() == 0 => string(variant, out),
        Value::Enum(variant, parts) => {
            out.put("{");
            string(variant, out);
            out.put(":");
            fields(parts, out)?;
            out.put("}");
        }
        other => write_decimal(other.as_integer::<i128>().ok_or(Stop::Damaged)?, out.bytes),
    }
    Ok(())
}

/// The fields of a struct or a variant: null for none, an object if they have names, else the only one or an array.
fn fields(fields: Args, out: &mut Output) -> Result<(), Stop> {
    match fields.clone().next() {
        None => out.put("null"),
        Some(only) if only.name().is_none() && fields.len() == 1 => value(only, out)?,
        Some(first) if first.name().is_none() => array(fields, 0, out)?,
        Some(_) => {
            for (index, field) in fields.enumerate() {
                out.put(if index == 0 { "{" } else { "," });
                string(field.name().unwrap_or_default(), out);
                out.put(":");
                value(field, out)?;
            }
            out.put("}");
        }
    }
    Ok(())
}

fn array(elements: Args, omitted: usize, out: &mut Output) -> Result<(), Stop> {
    out.put("[");
    for (index, element) in elements.enumerate() {
        if index > 0 {
            out.put(",");
        }
        value(element, out)?;
    }
    if omitted > 0 {
        out.put(",");
        string(&cut_mark(omitted, "element"), out);
    }
    out.put("]");
    Ok(())
}

fn float<F: zmij::Float + Into<f64> + Copy>(value: F, out: &mut Output) {
    let mut buffer = zmij::Buffer::new();
    let text = buffer.format(value);
    if value.into().is_finite() { out.put(text) } else { string(text, out) }
}

fn marked_string(text: &str, omitted: usize, out: &mut Output) {
    if omitted > 0 { string(&(text.to_string() + &cut_mark(omitted, "byte")), out) } else { string(text, out) }
}

fn string(text: &str, out: &mut Output) {
    // Writing a string to a vector can't fail.
    let _ = serde_json::to_writer(&mut *out.bytes, text);
}
