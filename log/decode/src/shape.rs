//! Reads a descriptor's bytes, and turns its type codes into the shapes by which words are read.

use std::fmt;

use gpulog_protocol::site::MAX_SLICE;
use gpulog_protocol::types::{self, Leaf};

use crate::escape::is_control;

/// Why some bytes are not a descriptor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadDescriptor(pub(crate) String);

impl fmt::Display for BadDescriptor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The reason may quote the descriptor.
        write!(f, "bad site descriptor: {}", self.0.replace(is_control, "\u{fffd}"))
    }
}

impl std::error::Error for BadDescriptor {}

pub(crate) fn refuse<T>(reason: impl Into<String>) -> Result<T, BadDescriptor> {
    Err(BadDescriptor(reason.into()))
}

/// An argument, a field, or the elements of a list.
#[derive(Clone, Debug)]
pub(crate) struct Field {
    pub name: Option<Box<str>>,
    pub type_name: Box<str>,
    /// The shape again if it is a leaf, so that reading a scalar tests one byte.
    pub leaf: Option<Leaf>,
    /// The words of a scalar; zero for any other shape.
    pub scalar_words: u8,
    pub shape: Shape,
}

impl Field {
    fn holds_a_complex_number(&self) -> bool {
        let any = |fields: &[Field]| fields.iter().any(Field::holds_a_complex_number);
        match &self.shape {
            Shape::Leaf(_) => false,
            Shape::Array(_, element) | Shape::Slice(_, element) => element.holds_a_complex_number(),
            Shape::Tuple(fields) | Shape::Struct(fields) => any(fields),
            Shape::Enum { variants, .. } => variants.iter().any(|variant| any(&variant.fields)),
            Shape::Complex(_) => true,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Shape {
    Leaf(Leaf),
    Array(u32, Box<Field>),
    /// The most elements that travel, and their type.
    Slice(u32, Box<Field>),
    Tuple(Box<[Field]>),
    Struct(Box<[Field]>),
    /// The fields `re` and `im`.
    Complex(Box<[Field]>),
    Enum {
        variants: Box<[Variant]>,
        is_option: bool,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct Variant {
    pub name: Box<str>,
    pub fields: Box<[Field]>,
}

impl Variant {
    fn new<const N: usize>(name: &str, fields: [Field; N]) -> Variant {
        Variant { name: name.into(), fields: fields.into() }
    }
}

/// The bytes of a descriptor that are yet to be read.
pub(crate) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn bytes<const N: usize>(&mut self) -> Result<[u8; N], BadDescriptor> {
        let Some((bytes, rest)) = self.0.split_first_chunk() else { return refuse("it ends early") };
        self.0 = rest;
        Ok(*bytes)
    }

    /// A C++ source need not be UTF-8, so other bytes are replaced rather than refused.
    pub fn text(&mut self) -> Result<Box<str>, BadDescriptor> {
        Ok(String::from_utf8_lossy(self.text_as_it_is()?).into())
    }

    pub fn text_as_it_is(&mut self) -> Result<&'a [u8], BadDescriptor> {
        let length = u16::from_le_bytes(self.bytes()?);
        self.0.split_off(..usize::from(length)).map_or_else(|| refuse("it ends early"), Ok)
    }

    /// Names are shown without escaping, so they must need none.
    fn optional_name(&mut self) -> Result<Option<Box<str>>, BadDescriptor> {
        let name = self.text()?;
        if name.contains(is_control) {
            return refuse("a name holds a control character");
        }
        Ok(Some(name).filter(|name| !name.is_empty()))
    }

    fn name(&mut self) -> Result<Box<str>, BadDescriptor> {
        self.optional_name()?.map_or_else(|| refuse("a type or a variant has no name"), Ok)
    }

    pub fn fields(&mut self, depth: u32) -> Result<Box<[Field]>, BadDescriptor> {
        let [count] = self.bytes()?;
        (0..count).map(|_| Ok(Field { name: self.optional_name()?, ..self.unnamed(depth)? })).collect()
    }

    fn unnamed(&mut self, depth: u32) -> Result<Field, BadDescriptor> {
        if depth > types::MAX_DEPTH {
            return refuse(format!("its types nest more than {} deep", types::MAX_DEPTH));
        }
        let [code] = self.bytes()?;
        let (type_name, shape) = match code {
            types::TYPE_ARRAY => {
                let length = u32::from_le_bytes(self.bytes()?);
                let element = self.unnamed(depth + 1)?;
                (format!("[{}; {length}]", element.type_name), Shape::Array(length, element.into()))
            }
            types::TYPE_SLICE | types::TYPE_LIMITED_SLICE => {
                let limit = if code == types::TYPE_SLICE { MAX_SLICE } else { u32::from_le_bytes(self.bytes()?) };
                if !(1..=MAX_SLICE).contains(&limit) {
                    return refuse(format!("a slice's limit is {limit}, and must be from 1 to {MAX_SLICE}"));
                }
                let element = self.unnamed(depth + 1)?;
                (format!("[{}]", element.type_name), Shape::Slice(limit, element.into()))
            }
            types::TYPE_TUPLE => {
                let [count] = self.bytes()?;
                let fields = (0..count).map(|_| self.unnamed(depth + 1)).collect::<Result<Box<[_]>, _>>()?;
                let names = fields.iter().map(|field| &*field.type_name).collect::<Vec<_>>().join(", ");
                (format!("({names}{})", if count == 1 { "," } else { "" }), Shape::Tuple(fields))
            }
            types::TYPE_STRUCT => (self.name()?.into(), Shape::Struct(self.fields(depth + 1)?)),
            types::TYPE_ENUM => {
                let name = self.name()?;
                let variants = (0..u16::from_le_bytes(self.bytes()?))
                    .map(|_| Ok(Variant { name: self.name()?, fields: self.fields(depth + 1)? }))
                    .collect::<Result<_, _>>()?;
                (name.into(), Shape::Enum { variants, is_option: false })
            }
            types::TYPE_OPTION => {
                let some = self.unnamed(depth + 1)?;
                let name = format!("Option<{}>", some.type_name);
                let variants = [Variant::new("None", []), Variant::new("Some", [some])].into();
                (name, Shape::Enum { variants, is_option: true })
            }
            types::TYPE_RESULT => {
                let (ok, error) = (self.unnamed(depth + 1)?, self.unnamed(depth + 1)?);
                let name = format!("Result<{}, {}>", ok.type_name, error.type_name);
                let variants = [Variant::new("Ok", [ok]), Variant::new("Err", [error])].into();
                (name, Shape::Enum { variants, is_option: false })
            }
            types::TYPE_COMPLEX => {
                let re = self.unnamed(depth + 1)?;
                // The part's shape is held twice, so nesting would double a descriptor's shapes at each level.
                if re.holds_a_complex_number() {
                    return refuse("a complex number holds another");
                }
                let im = re.clone();
                let name = format!("Complex<{}>", re.type_name);
                let parts = [Field { name: Some("re".into()), ..re }, Field { name: Some("im".into()), ..im }];
                (name, Shape::Complex(parts.into()))
            }
            _ => match Leaf::from_code(code) {
                Some(leaf) => (leaf.name().into(), Shape::Leaf(leaf)),
                None => return refuse(format!("{code} is not a type code")),
            },
        };
        let leaf = Leaf::from_code(code);
        let scalar_words = leaf.and_then(Leaf::words).unwrap_or(0) as u8;
        Ok(Field { name: None, type_name: type_name.into(), leaf, scalar_words, shape })
    }
}
