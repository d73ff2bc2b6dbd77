//! A format, compiled once into steps, and run for each message.

use std::borrow::Cow;
use std::io::Write;
use std::mem;

use gpulog_protocol::site::{Kind, MAX_ARGS, Syntax};
use gpulog_protocol::{brace_format, printf_format, rust_format, vendor_format};

use crate::append::Append;
use crate::escape::{self, Escaping, finish_escaping, write_escaped};
use crate::output::{Message, Output, Stop};
use crate::quick::Quick;
use crate::shape::Field;
use crate::value::Args;
use crate::{brace_text, printf_text, rust_text};

/// Text that is the same in every message.
#[derive(Clone, Debug)]
struct Literal {
    plain: Box<[u8]>,
    escaped: Box<[u8]>,
    /// Both again, with zeros behind, if they are the same and short.
    short: Option<[u8; 16]>,
}

impl Literal {
    /// A format's own `text`, behind a `prefix` that keeps no control character when escaped.
    fn new(prefix: &str, text: &[u8], syntax: Syntax) -> Literal {
        let plain = [prefix.as_bytes(), text].concat();
        let mut escaped = Vec::new();
        write_escaped(prefix, &mut escaped);
        match syntax {
            Syntax::Rust | Syntax::Braces => {
                escape::write_escaped_literal(&String::from_utf8_lossy(text), &mut escaped)
            }
            Syntax::Printf | Syntax::Vendor => escape::write_printf_literal(text, &mut escaped),
        }
        Literal::of(plain, escaped)
    }

    fn of(plain: Vec<u8>, escaped: Vec<u8>) -> Literal {
        let short = std::array::from_fn(|at| plain.get(at).copied().unwrap_or(0));
        let short = Some(short).filter(|short| plain.len() <= short.len() && plain == escaped);
        Literal { plain: plain.into(), escaped: escaped.into(), short }
    }

    #[inline(always)]
    fn write(&self, escape: bool, out: &mut impl Append) {
        match self.short {
            Some(short) => out.put_first(short, self.plain.len()),
            None => out.put(if escape { &self.escaped } else { &self.plain }),
        }
    }
}

/// A placeholder, with the text before it.
#[derive(Debug)]
struct Piece {
    before: Literal,
    shortcut: Option<Quick>,
    step: Step,
}

#[derive(Debug)]
enum Step {
    Rust(rust_text::Step),
    Printf(printf_format::Conversion),
    Braces(brace_format::Placeholder),
}

/// The fast path of a format whose placeholders all have shortcuts.
#[derive(Clone, Copy, Debug)]
pub struct QuickText<'a> {
    shortcuts: &'a [(Literal, Quick, usize)],
    tail: &'a Literal,
    escape: bool,
}

impl QuickText<'_> {
    /// Appends the text of the message with these words. It returns `None` for a value that needs the general path, and
    /// what it has appended by then is to be dropped.
    #[inline(always)]
    pub fn write(self, words: &[u32], out: &mut impl Append) -> Option<()> {
        let mut in_strings = 0;
        for (before, quick, offset) in self.shortcuts {
            before.write(self.escape, out);
            in_strings += quick.write(words.get(offset + in_strings..)?, out)?;
        }
        self.tail.write(self.escape, out);
        Some(())
    }
}

/// A compiled format.
#[derive(Debug)]
pub(crate) struct Template {
    pieces: Vec<Piece>,
    /// The pieces again, each with the offset of its words, if all have shortcuts.
    shortcuts: Option<Box<[(Literal, Quick, usize)]>>,
    tail: Literal,
    /// The tail, escaped and with one newline, if what the shortcuts write is then one line that is safe to show.
    line_end: Option<Literal>,
    /// If every argument is a scalar: where each starts, then where the last ends.
    offsets: Option<Box<[u32]>>,
    /// The condition and the format, quoted, to tell which message it was that could not be shown.
    quoted: Box<str>,
    /// Whether the text may hold bytes that can be judged only beside their neighbours: parts of a character or of a
    /// colour.
    has_sequences: bool,
    /// Whether `%c` or `%s` may add any.
    takes_bytes: bool,
    pub is_single_line: bool,
    pub ends_with_newline: bool,
}

impl Template {
    /// Only the vendor's syntax keeps a format's bytes that are not UTF-8.
    pub fn compile(kind: Kind, syntax: Syntax, bytes: &[u8], condition: &str, args: &[Field]) -> Result<Self, String> {
        let format = &*String::from_utf8_lossy(bytes);
        let mut prefix = match (kind, format) {
            (Kind::Assertion, "") => condition.to_string(),
            (Kind::Assertion, _) if !condition.is_empty() => format!("{condition}: "),
            _ => String::new(),
        };
        let quoted = format!("{:?}", prefix.clone() + format).into();
        let mut literal = |text: &[u8]| Literal::new(&mem::take(&mut prefix), text, syntax);

        let mut pieces = Vec::new();
        let (mut is_single_line, mut takes_bytes) = (true, false);
        let has_sequences = syntax.has_fragments() && escape::has_sequences(bytes);
        let tail = match syntax {
            _ if kind == Kind::Kernel => literal(format.as_bytes()),
            Syntax::Rust => {
                let parsed = rust_format::parse(format)?;
                for (before, placeholder) in &parsed.pieces {
                    let step = rust_text::Step::compile(placeholder, args)?;
                    is_single_line &= step.is_single_line(args);
                    pieces.push(Piece {
                        before: literal(before.as_bytes()),
                        shortcut: step.shortcut(args),
                        step: Step::Rust(step),
                    });
                }
                literal(parsed.tail.as_bytes())
            }
            Syntax::Braces => {
                // A message is a line in any case, so one who writes `std::print`'s newline gets no empty one.
                let format = format.strip_suffix('\n').filter(|_| kind == Kind::Message).unwrap_or(format);
                let is_composite = |index: usize| args.get(index).is_some_and(|arg| arg.leaf.is_none());
                let parsed = brace_format::parse(format, is_composite)?;
                for (before, placeholder) in &parsed.pieces {
                    brace_text::check(placeholder, args)?;
                    let shortcut = brace_text::shortcut(placeholder, args);
                    pieces.push(Piece {
                        before: literal(before.as_bytes()),
                        shortcut,
                        step: Step::Braces(*placeholder),
                    });
                }
                literal(parsed.tail.as_bytes())
            }
            Syntax::Printf | Syntax::Vendor => {
                let parsed =
                    if syntax == Syntax::Vendor { vendor_format::parse(bytes) } else { printf_format::parse(format)? };
                for (before, conversion) in &parsed.pieces {
                    printf_text::check(conversion, args)?;
                    let is_text = matches!(conversion.letter.to_ascii_lowercase(), b'c' | b's');
                    takes_bytes |= is_text;
                    is_single_line &= !is_text;
                    let shortcut = printf_text::shortcut(conversion, args);
                    pieces.push(Piece { before: literal(before), shortcut, step: Step::Printf(*conversion) });
                }
                literal(&parsed.tail)
            }
        };

        let has_newline = |text: &Literal| text.escaped.contains(&b'\n');
        let breaks_early = pieces.iter().any(|piece| has_newline(&piece.before));
        is_single_line &= !has_newline(&tail) && !breaks_early;
        let line_end = line_end(&tail, syntax).filter(|_| !breaks_early && !has_sequences);
        let offsets: Option<Box<[u32]>> = args.iter().all(|arg| arg.scalar_words != 0).then(|| {
            (0..=args.len()).map(|end| args[..end].iter().map(|arg| u32::from(arg.scalar_words)).sum()).collect()
        });
        let shortcuts = shortcuts(&pieces, args);
        let ends_with_newline = tail.plain.ends_with(b"\n");
        Ok(Template {
            pieces,
            shortcuts,
            tail,
            line_end,
            offsets,
            quoted,
            has_sequences,
            takes_bytes,
            is_single_line,
            ends_with_newline,
        })
    }

    pub fn write(&self, fields: &[Field], words: &[u32], escaping: Escaping, bytes: &mut Vec<u8>) {
        let (start, escape) = (bytes.len(), !matches!(escaping, Escaping::Raw | Escaping::None));
        let is_quick = self.quick_text(escape).and_then(|quick| quick.write(words, bytes)).is_some();
        if !is_quick {
            bytes.truncate(start);
            self.write_generally(fields, words, escape, bytes);
        }
        if self.has_sequences || (self.takes_bytes && !is_quick) {
            settle_sequences(escaping, start, bytes);
        }
    }

    /// See [`Site::quick_line`](crate::Site::quick_line).
    pub fn quick_line(&self) -> Option<QuickText<'_>> {
        Some(QuickText { shortcuts: self.shortcuts.as_deref()?, tail: self.line_end.as_ref()?, escape: true })
    }

    /// The fast path for the whole text, if every placeholder has a shortcut.
    #[inline]
    pub fn quick_text(&self, escape: bool) -> Option<QuickText<'_>> {
        Some(QuickText { shortcuts: self.shortcuts.as_deref()?, tail: &self.tail, escape })
    }

    #[inline(never)]
    fn write_generally(&self, fields: &[Field], words: &[u32], escape: bool, bytes: &mut Vec<u8>) {
        let start = bytes.len();
        if let Err(stop) = self.run(fields, words, &mut Output::new(bytes, escape)) {
            self.explain(stop, start, bytes);
        }
    }

    #[inline]
    fn run(&self, fields: &[Field], words: &[u32], out: &mut Output) -> Result<(), Stop> {
        let mut found;
        let offsets = match &self.offsets {
            Some(offsets) if offsets[fields.len()] as usize <= words.len() => &offsets[..],
            _ => {
                found = [0; MAX_ARGS as usize];
                for (offset, arg) in found.iter_mut().zip(Args::new(fields, words)) {
                    *offset = (words.len() - arg.words.ok_or(Stop::Damaged)?.len()) as u32;
                }
                &found[..]
            }
        };
        for Piece { before, shortcut, step } in &self.pieces {
            before.write(out.escape, out.bytes);
            out.check_length()?;
            if shortcut.and_then(|quick| quick.write(&words[offsets[quick.arg] as usize..], out.bytes)).is_some() {
                continue;
            }
            let message = Message { fields, offsets, words };
            match step {
                Step::Rust(step) => step.write(&message, out)?,
                Step::Printf(conversion) => printf_text::write(conversion, &message, out)?,
                Step::Braces(placeholder) => brace_text::write(placeholder, &message, out)?,
            }
        }
        self.tail.write(out.escape, out.bytes);
        Ok(())
    }

    #[cold]
    fn explain(&self, stop: Stop, start: usize, bytes: &mut Vec<u8>) {
        let reason = match stop {
            Stop::Damaged => "its values don't fit",
            Stop::TooWide => "a width or a precision exceeds 65535 in",
            Stop::TooLong => return bytes.extend_from_slice(b"...<the text is too long>"),
        };
        // What was written so far may have come from the same damage.
        bytes.truncate(start);
        let _ = write!(bytes, "<damaged message: {reason} {}>", self.quoted);
    }
}

/// `tail` as the end of a line, unless it would break that line. `printf`'s last newline is the line's own.
fn line_end(tail: &Literal, syntax: Syntax) -> Option<Literal> {
    let text = tail.escaped.strip_suffix(b"\n").filter(|_| syntax.has_fragments()).unwrap_or(&tail.escaped);
    let end = [text, b"\n"].concat();
    (!text.contains(&b'\n')).then(|| Literal::of(end.clone(), end))
}

/// Each piece's shortcut and the offset of its value, not counting strings' bytes, if all have one.
fn shortcuts(pieces: &[Piece], args: &[Field]) -> Option<Box<[(Literal, Quick, usize)]>> {
    let quick: Vec<Quick> = pieces.iter().map(|piece| piece.shortcut).collect::<Option<_>>()?;
    let is_in_order = quick.iter().map(|quick| quick.arg).eq(0..args.len());
    let can_be_found = is_in_order || args.iter().all(|arg| arg.scalar_words != 0);
    let with_offset = |(piece, quick): (&Piece, Quick)| {
        let offset = args[..quick.arg].iter().map(|arg| usize::from(arg.scalar_words.max(1))).sum();
        (piece.before.clone(), quick, offset)
    };
    // That path does not watch the text's length, so the number of its pieces has to bound it.
    (can_be_found && pieces.len() <= MAX_ARGS as usize).then(|| pieces.iter().zip(quick).map(with_offset).collect())
}

/// Makes the text from `start` on what `escaping` promises.
#[inline(never)]
fn settle_sequences(escaping: Escaping, start: usize, bytes: &mut Vec<u8>) {
    let settled = match escaping {
        Escaping::None if str::from_utf8(&bytes[start..]).is_err() => {
            Cow::Owned(String::from_utf8_lossy(&bytes[start..]).into_owned().into_bytes())
        }
        Escaping::Whole => finish_escaping(&bytes[start..]),
        Escaping::Raw | Escaping::None | Escaping::Fragment => return,
    };
    if let Cow::Owned(settled) = settled {
        bytes.splice(start.., settled);
    }
}
