//! Keeps text from forging a line or steering a terminal.

use std::borrow::Cow;
use std::io::Write;

const ESC: char = '\u{1b}';

/// What becomes of the control characters in a message's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Escaping {
    /// They stay, and so do bytes that are not UTF-8.
    Raw,
    /// They stay. Bytes that are not UTF-8 become U+FFFD.
    None,
    /// They are escaped, but for the newlines and tabs of a format and the newlines of `{:#?}`. A `printf` site also
    /// keeps the newlines and tabs of its arguments, and the colours of its format.
    Whole,
    /// The same for a piece of a line, which may end within a character or a colour. It is safe to show only after
    /// [`finish_escaping`].
    Fragment,
}

/// C0, DEL, C1, and the line and paragraph separators.
pub(crate) fn is_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}' | '\u{2029}')
}

/// Appends `text` with its control characters written as in a Rust literal: `\n`, `\t`, `\u{1b}`.
pub fn write_escaped(text: &str, out: &mut Vec<u8>) {
    if text.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~')) {
        out.extend_from_slice(text.as_bytes());
    } else {
        write_escaping(text, is_control, out);
    }
}

/// A format's own text keeps its newlines and tabs.
pub(crate) fn write_escaped_literal(text: &str, out: &mut Vec<u8>) {
    write_escaping(text, |character| is_control(character) && !matches!(character, '\n' | '\t'), out);
}

/// The first half of escaping for `printf`, a byte at a time: what is left is a matter of sequences.
fn write_bytes_escaping(bytes: &[u8], kept: &[u8], out: &mut Vec<u8>) {
    for &byte in bytes {
        if byte.is_ascii_control() && !kept.contains(&byte) {
            let _ = write!(out, "{}", char::from(byte).escape_debug());
        } else {
            out.push(byte);
        }
    }
}

/// An argument of `printf`, for [`finish_escaping`].
pub(crate) fn write_printf_argument(bytes: &[u8], out: &mut Vec<u8>) {
    write_bytes_escaping(bytes, b"\n\t", out);
}

/// A `printf` format's own text, for [`finish_escaping`]. Only from here can an escape character come.
pub(crate) fn write_printf_literal(text: &[u8], out: &mut Vec<u8>) {
    write_bytes_escaping(text, b"\n\t\x1b", out);
}

/// Whether [`finish_escaping`] has anything to judge in these bytes.
pub(crate) fn has_sequences(bytes: &[u8]) -> bool {
    !bytes.iter().fold(true, |plain, &byte| plain & byte.is_ascii() & (byte != ESC as u8))
}

/// Escapes what is left in text of [`Escaping::Fragment`], once its pieces are joined: bytes that make no character,
/// control characters of several bytes, and sequences that set no colour or style.
pub fn finish_escaping(text: &[u8]) -> Cow<'_, [u8]> {
    if !has_sequences(text) {
        return Cow::Borrowed(text);
    }
    let mut out = Vec::with_capacity(text.len());
    for chunk in text.utf8_chunks() {
        for (index, part) in chunk.valid().split(ESC).enumerate() {
            if index != 0 {
                write_escaping("\u{1b}", |_| !selects_graphics(part), &mut out);
            }
            write_escaped_literal(part, &mut out);
        }
        out.extend(chunk.invalid().escape_ascii());
    }
    Cow::Owned(out)
}

/// Whether this text, behind an escape character, is ECMA-48's SGR.
fn selects_graphics(text: &str) -> bool {
    let is_parameter = |character: char| character.is_ascii_digit() || matches!(character, ';' | ':');
    text.strip_prefix('[').is_some_and(|rest| rest.trim_start_matches(is_parameter).starts_with('m'))
}

fn write_escaping(text: &str, needs_it: impl Fn(char) -> bool, out: &mut Vec<u8>) {
    for character in text.chars() {
        if needs_it(character) {
            let _ = write!(out, "{}", character.escape_debug());
        } else {
            out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
    }
}
