//! Arguments as OpenTelemetry's values. Composites take the shapes that they have in JSON.

use gpulog_decode::{Arg, Args, Value, cut_mark};
use opentelemetry_proto::tonic::common::v1::any_value::Value as Any;
use opentelemetry_proto::tonic::common::v1::{AnyValue, ArrayValue, KeyValue, KeyValueList};

/// Protobuf's readers refuse a whole request for nesting past 100, and a struct takes three of those.
const DEEPEST: usize = 24;

pub(super) fn text(text: impl Into<String>) -> AnyValue {
    AnyValue { value: Some(Any::StringValue(text.into())) }
}

/// One that 64 bits with a sign can't hold is its digits.
pub(super) fn integer(number: impl TryInto<i64> + ToString + Copy) -> AnyValue {
    number.try_into().map_or_else(|_| text(number.to_string()), |fits| AnyValue { value: Some(Any::IntValue(fits)) })
}

pub(super) fn boolean(flag: bool) -> AnyValue {
    AnyValue { value: Some(Any::BoolValue(flag)) }
}

pub(super) fn array(values: impl IntoIterator<Item = AnyValue>) -> AnyValue {
    AnyValue { value: Some(Any::ArrayValue(ArrayValue { values: values.into_iter().collect() })) }
}

fn map(values: Vec<KeyValue>) -> AnyValue {
    AnyValue { value: Some(Any::KvlistValue(KeyValueList { values })) }
}

pub(super) fn pair(key: impl Into<String>, value: AnyValue) -> KeyValue {
    KeyValue { key: key.into(), value: Some(value), ..KeyValue::default() }
}

/// Nothing is the empty value, as is what arrived damaged.
pub(super) fn of_arg(arg: Arg<'_>) -> AnyValue {
    at_depth(arg, 0)
}

fn at_depth(arg: Arg<'_>, depth: usize) -> AnyValue {
    let mark = |unit: &str| (arg.omitted() != 0).then(|| cut_mark(arg.omitted(), unit));
    let marked = |kept: &str| text(kept.to_owned() + &mark("byte").unwrap_or_default());
    match arg.value() {
        Value::Bool(flag) => boolean(flag),
        Value::Char(character) => text(character),
        Value::U128(number) => integer(number),
        Value::I128(number) => integer(number),
        Value::Pointer(_) if arg.type_name() == "cstr" => AnyValue::default(),
        Value::Pointer(address) => text(format!("{address:#x}")),
        Value::Str(kept) => marked(kept),
        Value::Bytes(kept) => marked(&String::from_utf8_lossy(kept)),
        deep if depth == DEEPEST => text(format!("{deep:?}")),
        Value::List(all) => array(all.map(|element| at_depth(element, depth + 1)).chain(mark("element").map(text))),
        Value::Tuple(all) if all.len() != 0 => array(all.map(|field| at_depth(field, depth + 1))),
        Value::Tuple(all) | Value::Struct(all) => fields(all, depth + 1),
        Value::Enum(_, all) if arg.type_name().starts_with("Option<") => fields(all, depth + 1),
        Value::Enum(variant, all) if all.len() == 0 => text(variant),
        Value::Enum(variant, all) => map(vec![pair(variant, fields(all, (depth + 2).min(DEEPEST)))]),
        number => {
            let float = || AnyValue { value: number.as_f64().map(Any::DoubleValue) };
            number.as_i64().map(integer).or_else(|| number.as_u64().map(integer)).unwrap_or_else(float)
        }
    }
}

/// A map if they have names, else the only one or an array.
fn fields(all: Args<'_>, depth: usize) -> AnyValue {
    match all.clone().next() {
        None => AnyValue::default(),
        Some(first) if first.name().is_some() => {
            map(all.map(|field| pair(field.name().unwrap_or_default(), at_depth(field, depth))).collect())
        }
        Some(only) if all.len() == 1 => at_depth(only, depth),
        Some(_) => array(all.map(|field| at_depth(field, depth))),
    }
}

/// Cuts every string in it to so many characters.
pub(super) fn cut(value: &mut AnyValue, longest: usize) {
    match &mut value.value {
        Some(Any::StringValue(text)) => {
            text.truncate(text.char_indices().nth(longest).map_or(text.len(), |(at, _)| at))
        }
        Some(Any::ArrayValue(array)) => array.values.iter_mut().for_each(|element| cut(element, longest)),
        Some(Any::KvlistValue(map)) => {
            map.values.iter_mut().filter_map(|pair| pair.value.as_mut()).for_each(|field| cut(field, longest));
        }
        _ => {}
    }
}
