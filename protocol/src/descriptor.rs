//! Descriptors: all that is constant about a site, as bytes. Written by `const fn`, so that a compiler can do it.

use crate::site::{Kind, Level, MAX_ARGS, Syntax};
use crate::types::{self, Field, Named, Type};

/// What a descriptor says, in the order of its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Descriptor<'a> {
    /// What the site does.
    pub kind: Kind,
    /// How much it matters.
    pub level: Level,
    /// The grammar of `format`.
    pub syntax: Syntax,
    /// [`FLAG_CODE`](crate::site::FLAG_CODE), or zero.
    pub flags: u8,
    /// The line of the call.
    pub line: u32,
    /// The file of the call.
    pub file: &'a str,
    /// The module of the call.
    pub module: &'a str,
    /// The format.
    pub format: &'a str,
    /// The source text of the condition that failed, or empty.
    pub condition: &'a str,
    /// The type of a C++ exception, or empty.
    pub exception: &'a str,
    /// The arguments, in the order of their words.
    pub args: &'a [Field<'a>],
}

impl<'a> Descriptor<'a> {
    /// A message at level `Info` in Rust's syntax, from nowhere. Other sites are this one with fields replaced.
    pub const fn new(format: &'a str, args: &'a [Field<'a>]) -> Descriptor<'a> {
        Descriptor {
            kind: Kind::Message,
            level: Level::Info,
            syntax: Syntax::Rust,
            flags: 0,
            line: 0,
            file: "",
            module: "",
            format,
            condition: "",
            exception: "",
            args,
        }
    }

    /// The number of its bytes.
    pub const fn length(&self) -> usize {
        self.write(&mut [])
    }

    /// Returns the number of its bytes, and stores them if `room` holds that many.
    ///
    /// # Panics
    /// If the arguments, or the fields, variants or nesting of a type, pass their limit.
    pub const fn write(&self, room: &mut [u8]) -> usize {
        assert!(self.args.len() <= MAX_ARGS as usize, "gpulog: a site takes at most 64 arguments");
        let mut out = Bytes { room, length: 0 };
        out.put(&[self.kind as u8, self.level as u8, self.syntax as u8, self.flags]);
        out.put(&self.line.to_le_bytes());
        out.text(self.file);
        out.text(self.module);
        out.text(self.format);
        out.text(self.condition);
        out.text(self.exception);
        out.fields(self.args, 0);
        out.length
    }

    /// Its bytes.
    #[cfg(not(target_arch = "nvptx64"))]
    pub fn to_bytes(&self) -> std::vec::Vec<u8> {
        let mut bytes = std::vec![0; self.length()];
        self.write(&mut bytes);
        bytes
    }
}

/// Counts every byte, and stores those for which there is room.
struct Bytes<'a> {
    room: &'a mut [u8],
    length: usize,
}

impl Bytes<'_> {
    const fn put(&mut self, bytes: &[u8]) {
        if self.length + bytes.len() <= self.room.len() {
            self.room.split_at_mut(self.length).1.split_at_mut(bytes.len()).0.copy_from_slice(bytes);
        }
        self.length += bytes.len();
    }

    /// A length that overflows here makes the descriptor longer than any reader takes.
    const fn text(&mut self, text: &str) {
        self.put(&(text.len() as u16).to_le_bytes());
        self.put(text.as_bytes());
    }

    const fn count(&mut self, fields: usize) {
        assert!(fields <= types::MAX_FIELDS as usize, "gpulog: a type has at most 255 fields");
        self.put(&[fields as u8]);
    }

    const fn fields(&mut self, mut fields: &[Field], depth: u32) {
        self.count(fields.len());
        while let [Field(name, of), rest @ ..] = fields {
            self.text(name);
            self.type_code(of, depth);
            fields = rest;
        }
    }

    const fn type_code(&mut self, of: &Type, depth: u32) {
        assert!(depth <= types::MAX_DEPTH, "gpulog: types nest at most 16 deep");
        match *of {
            Type::Leaf(leaf) => self.put(&[leaf as u8]),
            Type::Array(length, element) => {
                self.put(&[types::TYPE_ARRAY]);
                self.put(&length.to_le_bytes());
                self.type_code(element, depth + 1);
            }
            Type::Slice(element) => {
                self.put(&[types::TYPE_SLICE]);
                self.type_code(element, depth + 1);
            }
            Type::LimitedSlice(limit, element) => {
                self.put(&[types::TYPE_LIMITED_SLICE]);
                self.put(&limit.to_le_bytes());
                self.type_code(element, depth + 1);
            }
            Type::Tuple(mut fields) => {
                self.put(&[types::TYPE_TUPLE]);
                self.count(fields.len());
                while let [field, rest @ ..] = fields {
                    self.type_code(field, depth + 1);
                    fields = rest;
                }
            }
            Type::Struct(Named(name, fields)) => {
                self.put(&[types::TYPE_STRUCT]);
                self.text(name);
                self.fields(fields, depth + 1);
            }
            Type::Enum(name, mut variants) => {
                self.put(&[types::TYPE_ENUM]);
                self.text(name);
                self.put(&(variants.len() as u16).to_le_bytes());
                while let [Named(name, fields), rest @ ..] = variants {
                    self.text(name);
                    self.fields(fields, depth + 1);
                    variants = rest;
                }
            }
            Type::Option(some) => {
                self.put(&[types::TYPE_OPTION]);
                self.type_code(some, depth + 1);
            }
            Type::Result(ok, error) => {
                self.put(&[types::TYPE_RESULT]);
                self.type_code(ok, depth + 1);
                self.type_code(error, depth + 1);
            }
            Type::Complex(part) => {
                self.put(&[types::TYPE_COMPLEX]);
                self.type_code(part, depth + 1);
            }
        }
    }
}
