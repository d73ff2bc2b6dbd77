//! Keeps text from forging a line or steering a terminal.

use std::io::Write;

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

fn write_escaping(text: &str, needs_it: impl Fn(char) -> bool, out: &mut Vec<u8>) {
    for character in text.chars() {
        if needs_it(character) {
            let _ = write!(out, "{}", character.escape_debug());
        } else {
            out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        }
    }
}
