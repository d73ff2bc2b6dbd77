//! The grammar of `format!`. The macros and the decoder both parse with this, so a format that compiles decodes.

use std::string::{String, ToString};
use std::vec::Vec;
use std::{format, mem};

/// A parsed format: each placeholder with the literal text before it, then the text after the last.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Parsed<'a> {
    /// Literal text, with its braces undoubled, and the placeholder that follows it.
    pub pieces: Vec<(String, Placeholder<'a>)>,
    /// The literal text at the end.
    pub tail: String,
}

/// What stands between a pair of braces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placeholder<'a> {
    /// The value to show.
    pub argument: Argument<'a>,
    /// How to show it.
    pub flags: Flags,
    /// The fewest characters.
    pub width: Option<Count<'a>>,
    /// The digits of a number, or the most characters of a string.
    pub precision: Option<Count<'a>>,
}

/// Names an argument. Those that the format leaves implicit have been given their index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument<'a> {
    /// By position, among all arguments.
    Index(usize),
    /// By name.
    Name(&'a str),
}

/// A width or a precision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count<'a> {
    /// Written in the format.
    Is(u16),
    /// Given by a `usize` argument.
    From(Argument<'a>),
}

/// The parts of a placeholder that no argument can change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flags {
    /// What pads.
    pub fill: char,
    /// Where the value stands in its width; by default numbers go right and the rest left.
    pub align: Option<Align>,
    /// `+`.
    pub plus: bool,
    /// `#`.
    pub alternate: bool,
    /// `0`.
    pub zero: bool,
    /// The letter at the end.
    pub style: Style,
}

impl Flags {
    /// Those of `{}`.
    pub const PLAIN: Flags =
        Flags { fill: ' ', align: None, plus: false, alternate: false, zero: false, style: Style::Display };
}

/// Where a value stands in its width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Align {
    /// `<`.
    Left,
    /// `^`.
    Center,
    /// `>`.
    Right,
}

/// The formatting trait that a placeholder asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// No letter.
    Display,
    /// `?`.
    Debug,
    /// `x?`.
    DebugLowerHex,
    /// `X?`.
    DebugUpperHex,
    /// `x`.
    LowerHex,
    /// `X`.
    UpperHex,
    /// `o`.
    Octal,
    /// `b`.
    Binary,
    /// `e`.
    LowerExp,
    /// `E`.
    UpperExp,
    /// `p`.
    Pointer,
}

impl Style {
    /// Whether it ends in `?`, and so suits every type.
    pub const fn is_debug(self) -> bool {
        matches!(self, Style::Debug | Style::DebugLowerHex | Style::DebugUpperHex)
    }
}

/// Parses a format, or says what is wrong with it.
pub fn parse(format: &str) -> Result<Parsed<'_>, String> {
    let mut parser = Parser { rest: format, next_index: 0 };
    let mut parsed = Parsed::default();
    while let Some(next) = parser.rest.chars().next() {
        parser.eat(next);
        match next {
            '{' if !parser.eat('{') => parsed.pieces.push((mem::take(&mut parsed.tail), parser.placeholder()?)),
            '}' if !parser.eat('}') => return Err("unmatched `}`; write `}}` to show one".to_string()),
            _ => parsed.tail.push(next),
        }
    }
    Ok(parsed)
}

struct Parser<'a> {
    rest: &'a str,
    /// The argument that the next `{}` or `.*` takes.
    next_index: usize,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, wanted: char) -> bool {
        self.rest.strip_prefix(wanted).map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|next| !wanted(next)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn word(&mut self) -> &'a str {
        self.take_while(|next| next == '_' || next.is_alphanumeric() || !(next.is_ascii() || next.is_whitespace()))
    }

    fn implicit(&mut self) -> Argument<'a> {
        self.next_index += 1;
        Argument::Index(self.next_index - 1)
    }

    fn number(&mut self) -> Result<Option<u16>, String> {
        match self.take_while(|next| next.is_ascii_digit()) {
            "" => Ok(None),
            digits => digits.parse().map(Some).map_err(|_| format!("{digits} is past the limit of 65535")),
        }
    }

    fn count(&mut self) -> Result<Option<Count<'a>>, String> {
        if let Some(number) = self.number()? {
            return Ok(Some(if self.eat('$') {
                Count::From(Argument::Index(number.into()))
            } else {
                Count::Is(number)
            }));
        }
        let before = self.rest;
        let name = self.word();
        if !name.is_empty() && self.eat('$') {
            return Ok(Some(Count::From(Argument::Name(name))));
        }
        self.rest = before;
        Ok(None)
    }

    fn align(&mut self) -> Option<Align> {
        let signs = [('<', Align::Left), ('^', Align::Center), ('>', Align::Right)];
        signs.into_iter().find(|&(sign, _)| self.eat(sign)).map(|(_, align)| align)
    }

    fn style(&mut self) -> Result<Style, String> {
        Ok(match self.word() {
            "" if self.eat('?') => Style::Debug,
            "x" if self.eat('?') => Style::DebugLowerHex,
            "X" if self.eat('?') => Style::DebugUpperHex,
            "" => Style::Display,
            "x" => Style::LowerHex,
            "X" => Style::UpperHex,
            "o" => Style::Octal,
            "b" => Style::Binary,
            "e" => Style::LowerExp,
            "E" => Style::UpperExp,
            "p" => Style::Pointer,
            other => return Err(format!("unknown format trait `{other}`; there are ?, x, X, o, b, e, E and p")),
        })
    }

    /// Parses from behind the opening brace to behind the closing one.
    fn placeholder(&mut self) -> Result<Placeholder<'a>, String> {
        let explicit = match self.number()? {
            Some(index) => Some(Argument::Index(index.into())),
            None => Some(self.word()).filter(|name| !name.is_empty()).map(Argument::Name),
        };
        self.take_while(char::is_whitespace);

        let (mut flags, mut width, mut precision) = (Flags::PLAIN, None, None);
        if self.eat(':') {
            let mut ahead = self.rest.chars();
            if let (Some(fill), Some('<' | '^' | '>')) = (ahead.next(), ahead.next()) {
                self.eat(fill);
                flags.fill = fill;
            }
            flags.align = self.align();
            flags.plus = self.eat('+');
            if !flags.plus {
                self.eat('-');
            }
            flags.alternate = self.eat('#');
            // `0$` is a width from argument 0.
            flags.zero = !self.rest.starts_with("0$") && self.eat('0');
            width = self.count()?;
            if self.eat('.') {
                precision = if self.eat('*') { Some(Count::From(self.implicit())) } else { self.count()? };
            }
            flags.style = self.style()?;
            self.take_while(char::is_whitespace);
        }

        if !self.eat('}') {
            return Err(match self.rest.chars().next() {
                Some(found) => format!("expected `}}`, found {found:?}; write `{{{{` to show a brace"),
                None => "expected `}` before the end; write `{{` to show a brace".to_string(),
            });
        }
        // Taken last, since `.*` comes before its value.
        let argument = explicit.unwrap_or_else(|| self.implicit());
        Ok(Placeholder { argument, flags, width, precision })
    }
}
