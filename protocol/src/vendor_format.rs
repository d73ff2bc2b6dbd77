//! The grammar of CUDA's own `printf`, which knows less than C's and refuses nothing.
//!
//! A conversion is `%`, flags, a width or `*`, a precision, `h`, `l` or `ll`, and one of `cdiouxXpeEfFgGaAs`. Anything
//! else takes no argument and stands for itself, as does a conversion past the 32nd argument. A format may hold any
//! bytes. `capture/writer/scanner.hpp` reads the same grammar on the device.

use crate::capture::MAX_ARGS;
use crate::printf_format::{self, Conversion, Count, Parsed};
use std::mem;

/// Parses a format.
pub fn parse(mut format: &[u8]) -> Parsed {
    let (mut parsed, mut taken) = (Parsed::default(), 0);
    while let Some(at) = format.iter().position(|&byte| byte == b'%') {
        parsed.tail.extend(&format[..at]);
        format = &format[at..];
        match conversion(format, taken) {
            Some((conversion, length)) => {
                taken = conversion.argument + 1;
                parsed.pieces.push((mem::take(&mut parsed.tail), conversion));
                format = &format[length..];
            }
            None => {
                parsed.tail.push(b'%');
                format = format.strip_prefix(b"%%").unwrap_or(&format[1..]);
            }
        }
    }
    parsed.tail.extend(format);
    parsed
}

/// The conversion that starts `text`, and its length, if the arguments before it are `taken`.
fn conversion(text: &[u8], taken: usize) -> Option<(Conversion, usize)> {
    let past = |at: usize, wanted: &[u8]| at + text[at..].iter().take_while(|byte| wanted.contains(byte)).count();
    let mut at = past(1, b"-+ #0");
    at = if text.get(at) == Some(&b'*') { at + 1 } else { past(at, b"0123456789") };
    if text.get(at) == Some(&b'.') {
        at = past(at + 1, b"0123456789");
    }
    at += ["ll", "l", "h"].iter().find(|size| text[at..].starts_with(size.as_bytes())).map_or(0, |size| size.len());
    text.get(at).filter(|letter| b"cdiouxXpeEfFgGaAs".contains(letter))?;

    let (_, mut conversion) = printf_format::parse(str::from_utf8(&text[..=at]).ok()?).ok()?.pieces.pop()?;
    conversion.argument += taken;
    if let Some(Count::From(index)) = &mut conversion.width {
        *index += taken;
    }
    (conversion.argument < MAX_ARGS as usize).then_some((conversion, at + 1))
}
