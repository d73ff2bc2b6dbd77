//! A site, as the host knows it.

use gpulog_protocol::site::{FLAG_CODE, Kind, LEVELS, Level, MAX_ARGS, MAX_DESCRIPTOR, Syntax};

use crate::escape::Escaping;
use crate::json;
use crate::shape::{BadDescriptor, Field, Reader, refuse};
use crate::text::Template;
use crate::value::Args;

/// A parsed descriptor, with its format compiled. It decodes the words of that site's messages.
#[derive(Debug)]
pub struct Site {
    descriptor: Box<[u8]>,
    kind: Kind,
    level: Level,
    syntax: Syntax,
    has_code: bool,
    line: u32,
    file: Box<str>,
    module: Box<str>,
    format: Box<str>,
    exception: Box<str>,
    args: Box<[Field]>,
    template: Template,
}

impl Site {
    /// Parses a descriptor, and checks that its format suits its arguments. Any bytes are safe.
    pub fn parse(descriptor: &[u8]) -> Result<Site, BadDescriptor> {
        if descriptor.len() > MAX_DESCRIPTOR as usize {
            return refuse(format!("its {} bytes pass the limit of {MAX_DESCRIPTOR}", descriptor.len()));
        }
        let mut reader = Reader(descriptor);
        let [kind, level, syntax, flags] = reader.bytes()?;
        let kinds = [Kind::Message, Kind::Throw, Kind::Assertion, Kind::Panic, Kind::Kernel];
        let (Some(kind), Some(level), Some(syntax), 0 | FLAG_CODE) = (
            kinds.into_iter().find(|&known| known as u8 == kind),
            LEVELS.into_iter().find(|&known| known as u8 == level),
            [Syntax::Rust, Syntax::Printf].into_iter().find(|&known| known as u8 == syntax),
            flags,
        ) else {
            return refuse(format!("one of kind {kind}, level {level}, syntax {syntax} and flags {flags} is unknown"));
        };
        let line = u32::from_le_bytes(reader.bytes()?);
        let (file, module, format) = (reader.text()?, reader.text()?, reader.text()?);
        let (condition, exception) = (reader.text()?, reader.text()?);
        let args = reader.fields(0)?;
        if args.len() > MAX_ARGS as usize {
            return refuse(format!("its {} arguments pass the limit of {MAX_ARGS}", args.len()));
        }
        if !reader.0.is_empty() {
            return refuse("bytes follow its last argument");
        }
        let template = Template::compile(kind, syntax, &format, &condition, &args)
            .or_else(|reason| refuse(format!("the format at {file}:{line}: {reason}")))?;
        let (descriptor, has_code) = (descriptor.into(), flags == FLAG_CODE);
        Ok(Site { descriptor, kind, level, syntax, has_code, line, file, module, format, exception, args, template })
    }

    /// The bytes that it was parsed from.
    #[inline]
    pub fn descriptor(&self) -> &[u8] {
        &self.descriptor
    }

    /// What it does.
    #[inline]
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// How much its messages matter.
    #[inline]
    pub fn level(&self) -> Level {
        self.level
    }

    /// The grammar of its format.
    #[inline]
    pub fn syntax(&self) -> Syntax {
        self.syntax
    }

    /// The file of the call. It may hold any character: show it through [`write_escaped`](crate::write_escaped).
    #[inline]
    pub fn file(&self) -> &str {
        &self.file
    }

    /// The line of the call.
    #[inline]
    pub fn line(&self) -> u32 {
        self.line
    }

    /// The module of the call.
    #[inline]
    pub fn module(&self) -> &str {
        &self.module
    }

    /// The format; for a launch mark, the kernel's name.
    #[inline]
    pub fn format(&self) -> &str {
        &self.format
    }

    /// The type that a C++ throw names.
    #[inline]
    pub fn exception(&self) -> Option<&str> {
        Some(&*self.exception).filter(|name| !name.is_empty())
    }

    /// The user's code, if this failure has one.
    #[inline]
    pub fn code(&self, words: &[u32]) -> Option<i32> {
        words.first().filter(|_| self.has_code).map(|&code| code as i32)
    }

    /// Whether its escaped text can never hold a newline.
    #[inline]
    pub fn is_single_line(&self) -> bool {
        self.template.is_single_line
    }

    /// The arguments of the message with these words. Padding may follow them.
    #[inline]
    pub fn args<'a>(&'a self, words: &'a [u32]) -> Args<'a> {
        Args::new(&self.args, self.without_code(words))
    }

    /// Appends the message's text: what `format!` or `snprintf` gives, behind the condition of an assertion. Words
    /// that don't fit the site's types give a text that starts with `<damaged message`.
    #[inline]
    pub fn write_text(&self, words: &[u32], escaping: Escaping, out: &mut Vec<u8>) {
        self.template.write(&self.args, self.without_code(words), escaping, out);
    }

    /// Appends the message's arguments as a JSON array of `{name, type, value}`.
    pub fn write_json_args(&self, words: &[u32], out: &mut Vec<u8>) {
        json::write_args(self.args(words), out);
    }

    #[inline]
    fn without_code<'a>(&self, words: &'a [u32]) -> &'a [u32] {
        words.get(usize::from(self.has_code)..).unwrap_or_default()
    }
}
