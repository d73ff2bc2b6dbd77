//! A site, as the host knows it.

use gpulog_protocol::site::{
    FLAG_CODE, FLAG_FIRST, FLAG_OWN_FORMAT, Kind, LEVELS, Level, MAX_ARGS, MAX_DESCRIPTOR, Syntax,
};
use gpulog_protocol::types::Leaf;

use crate::escape::Escaping;
use crate::json;
use crate::shape::{BadDescriptor, Field, Reader, refuse};
use crate::text::{QuickText, Template};
use crate::value::{Args, Value};

/// A parsed descriptor, with its format compiled. It decodes the words of that site's messages.
#[derive(Debug)]
pub struct Site {
    descriptor: Box<[u8]>,
    kind: Kind,
    level: Level,
    syntax: Syntax,
    has_code: bool,
    /// Each message brings its format, as a string in front of its arguments.
    has_own_formats: bool,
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
            return refuse(format!("its {} bytes exceed the limit of {MAX_DESCRIPTOR}", descriptor.len()));
        }
        let mut reader = Reader(descriptor);
        let [kind, level, syntax, flags] = reader.bytes()?;
        let kinds = [Kind::Message, Kind::Throw, Kind::Assertion, Kind::Panic, Kind::Kernel];
        let (Some(kind), Some(level), Some(syntax), 0 | FLAG_CODE | FLAG_OWN_FORMAT | FLAG_FIRST) = (
            kinds.into_iter().find(|&known| known as u8 == kind),
            LEVELS.into_iter().find(|&known| known as u8 == level),
            [Syntax::Rust, Syntax::Printf, Syntax::Vendor, Syntax::Braces]
                .into_iter()
                .find(|&known| known as u8 == syntax),
            flags,
        ) else {
            return refuse(format!("one of kind {kind}, level {level}, syntax {syntax} and flags {flags} is unknown"));
        };
        let line = u32::from_le_bytes(reader.bytes()?);
        let (file, module, format) = (reader.text()?, reader.text()?, reader.text_as_it_is()?);
        let (condition, exception) = (reader.text()?, reader.text()?);
        let (args, has_own_formats) = (reader.fields(0)?, flags == FLAG_OWN_FORMAT);
        if has_own_formats
            && (syntax, args.first().and_then(|format| format.leaf)) != (Syntax::Vendor, Some(Leaf::CStr))
        {
            return refuse("its messages can't bring their formats");
        }
        if args.len() > MAX_ARGS as usize {
            return refuse(format!("its {} arguments exceed the limit of {MAX_ARGS}", args.len()));
        }
        if !reader.0.is_empty() {
            return refuse("bytes follow its last argument");
        }
        let template = Template::compile(kind, syntax, format, &condition, &args)
            .or_else(|reason| refuse(format!("the format at {file}:{line}: {reason}")))?;
        let (descriptor, has_code) = (descriptor.into(), flags == FLAG_CODE);
        let format = String::from_utf8_lossy(format).into();
        Ok(Site {
            descriptor,
            kind,
            level,
            syntax,
            has_code,
            has_own_formats,
            line,
            file,
            module,
            format,
            exception,
            args,
            template,
        })
    }

    /// The same as if it only printed, so that its text lacks an assertion's condition.
    pub fn parse_as_message(descriptor: &[u8]) -> Result<Site, BadDescriptor> {
        Site::parse(&[&[Kind::Message as u8], descriptor.get(1..).unwrap_or_default()].concat())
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

    /// Whether its file and line are known. Those of a captured `printf` are not.
    pub fn has_place(&self) -> bool {
        self.syntax != Syntax::Vendor || self.line != 0
    }

    /// The line of the call.
    #[inline]
    pub fn line(&self) -> u32 {
        self.line
    }

    /// The module of the call.
    #[inline]
    pub fn module(&self) -> &str {
        if self.syntax == Syntax::Vendor { "" } else { &self.module }
    }

    /// The function of a captured assertion.
    pub fn function(&self) -> Option<&str> {
        Some(&*self.module).filter(|name| self.syntax == Syntax::Vendor && !name.is_empty())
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
        self.template.is_single_line && !self.has_own_formats
    }

    /// Whether every message ends its line.
    #[inline]
    pub fn ends_its_line(&self) -> bool {
        !self.syntax.has_fragments() || self.template.ends_with_newline
    }

    /// The arguments of the message with these words. Padding may follow them.
    #[inline]
    pub fn args<'a>(&'a self, words: &'a [u32]) -> Args<'a> {
        let mut args = Args::new(&self.args, self.without_code(words));
        if self.has_own_formats {
            args.next();
        }
        args
    }

    /// The format of the message with these words, which may have brought its own.
    pub fn format_of<'a>(&'a self, words: &'a [u32]) -> &'a str {
        let own = || Args::new(&self.args, words).next()?.value().as_str();
        if self.has_own_formats { own().unwrap_or_default() } else { self.format() }
    }

    /// Appends the message's text: what `format!` or `snprintf` gives, behind the condition of an assertion. Words
    /// that don't fit the site's types give a text that starts with `<damaged message`.
    #[inline]
    pub fn write_text(&self, words: &[u32], escaping: Escaping, out: &mut Vec<u8>) {
        if self.has_own_formats {
            return self.write_by_own_format(words, escaping, out);
        }
        self.template.write(&self.args, self.without_code(words), escaping, out);
    }

    /// The fast path for the commonest formats: it writes a message's text, escaped, as one line with its newline.
    #[inline]
    pub fn quick_line(&self) -> Option<QuickText<'_>> {
        self.template.quick_line().filter(|_| self.has_only_arguments())
    }

    /// The same for the text that [`Escaping::Raw`] gives.
    #[inline]
    pub fn quick_raw(&self) -> Option<QuickText<'_>> {
        self.template.quick_text(false).filter(|_| self.has_only_arguments())
    }

    /// Whether a message's words start with its first argument.
    #[inline]
    fn has_only_arguments(&self) -> bool {
        !self.has_own_formats && !self.has_code
    }

    #[inline(never)]
    fn write_by_own_format(&self, words: &[u32], escaping: Escaping, out: &mut Vec<u8>) {
        let format = Args::new(&self.args, words).next().and_then(|format| match format.value() {
            Value::Str(text) => Some(text.as_bytes()),
            Value::Bytes(bytes) => Some(bytes),
            _ => None,
        });
        let compile = |format| Template::compile(self.kind, self.syntax, format, "", &self.args[1..]).ok();
        match format.and_then(|format| Some((compile(format)?, words.get(1 + format.len().div_ceil(4)..)?))) {
            Some((template, words)) => template.write(&self.args[1..], words, escaping, out),
            None => out.extend_from_slice(b"<damaged message: its values don't fit its format>"),
        }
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
