//! The grammar of `printf`, with glibc's `%b` and POSIX's numbered arguments, less `%n`, `%m` and `%ls`.

use std::string::{String, ToString};
use std::vec::Vec;
use std::{format, mem};

/// A parsed format: each conversion with the literal text before it, then the text after the last.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Parsed {
    /// Literal text, with `%%` as `%`, and the conversion that follows it.
    pub pieces: Vec<(Vec<u8>, Conversion)>,
    /// The literal text at the end.
    pub tail: Vec<u8>,
}

/// What stands between a `%` and its letter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conversion {
    /// The index of the value to show.
    pub argument: usize,
    /// `-`.
    pub left: bool,
    /// `+`.
    pub plus: bool,
    /// A space.
    pub space: bool,
    /// `#`.
    pub alternate: bool,
    /// `0`.
    pub zero: bool,
    /// The fewest bytes.
    pub width: Option<Count>,
    /// The digits of a number, or the most bytes of a string.
    pub precision: Option<Count>,
    /// The bits of the integer type that the length modifier names, with `long` at 64.
    pub bits: u32,
    /// One of `diuoxXbBcspfFeEgGaA`.
    pub letter: u8,
}

/// A width or a precision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    /// Written in the format.
    Is(u16),
    /// Given by the `int` argument with this index.
    From(usize),
}

/// Parses a format, or says what is wrong with it.
pub fn parse(format: &str) -> Result<Parsed, String> {
    let mut parser = Parser { rest: format, next_index: 0 };
    let mut parsed = Parsed::default();
    while let Some((text, rest)) = parser.rest.split_once('%') {
        parsed.tail.extend(text.as_bytes());
        parser.rest = rest;
        if parser.eat("%") {
            parsed.tail.push(b'%');
        } else {
            parsed.pieces.push((mem::take(&mut parsed.tail), parser.conversion()?));
        }
    }
    parsed.tail.extend(parser.rest.as_bytes());
    Ok(parsed)
}

struct Parser<'a> {
    rest: &'a str,
    /// The argument that the next conversion or `*` takes.
    next_index: usize,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, wanted: &str) -> bool {
        self.rest.strip_prefix(wanted).map(|rest| self.rest = rest).is_some()
    }

    fn take_any_of(&mut self, wanted: &str) -> &'a str {
        let (taken, rest) =
            self.rest.split_at(self.rest.find(|next| !wanted.contains(next)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn number(&mut self) -> Result<Option<u16>, String> {
        match self.take_any_of("0123456789") {
            "" => Ok(None),
            digits => digits.parse().map(Some).map_err(|_| format!("{digits} is past the limit of 65535")),
        }
    }

    /// The index that `1$` and the like give.
    fn numbered(&mut self) -> Option<usize> {
        let before = self.rest;
        if let Ok(Some(number @ 1..)) = self.number()
            && self.eat("$")
        {
            return Some(usize::from(number) - 1);
        }
        self.rest = before;
        None
    }

    fn implicit(&mut self) -> usize {
        self.next_index += 1;
        self.next_index - 1
    }

    fn count(&mut self) -> Result<Option<Count>, String> {
        if self.eat("*") {
            return Ok(Some(Count::From(self.numbered().unwrap_or_else(|| self.implicit()))));
        }
        Ok(self.number()?.map(Count::Is))
    }

    /// Parses from behind the `%` to behind the letter.
    fn conversion(&mut self) -> Result<Conversion, String> {
        let numbered = self.numbered();
        // `'` groups digits, which the C locale never does.
        let flags = self.take_any_of("-+ #0'");
        let [left, plus, space, alternate, zero] = ['-', '+', ' ', '#', '0'].map(|flag| flags.contains(flag));
        let width = self.count()?;
        let precision = if self.eat(".") { self.count()?.or(Some(Count::Is(0))) } else { None };
        let bits = match self.take_any_of("hljztqL") {
            "hh" => 8,
            "h" => 16,
            "" => 32,
            "l" | "ll" | "j" | "z" | "t" | "q" | "L" => 64,
            other => return Err(format!("`{other}` is not a length modifier")),
        };
        let letter = match self.rest.chars().next() {
            None => return Err("it ends inside a conversion; write `%%` to show a `%`".to_string()),
            Some('n') => return Err("`%n` is refused".to_string()),
            Some('s') if bits != 32 => return Err("wide strings are refused".to_string()),
            Some(letter) if "diuoxXbBcspfFeEgGaA".contains(letter) => letter as u8,
            Some(other) => return Err(format!("{other:?} is not a conversion; write `%%` to show a `%`")),
        };
        self.rest = &self.rest[1..];
        // Taken last, since each `*` comes before its value.
        let argument = numbered.unwrap_or_else(|| self.implicit());
        Ok(Conversion { argument, left, plus, space, alternate, zero, width, precision, bits, letter })
    }
}
