//! The grammar of C++'s `std::format`. The C++ header checks the same while compiling.

use crate::printf_format::Count;
use crate::rust_format::Align;
use std::string::{String, ToString};
use std::vec::Vec;
use std::{format, mem};

/// A parsed format: each placeholder with the literal text before it, then the text after the last.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Parsed {
    /// Literal text, with its braces undoubled, and the placeholder that follows it.
    pub pieces: Vec<(String, Placeholder)>,
    /// The literal text at the end.
    pub tail: String,
}

/// What stands between a pair of braces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placeholder {
    /// The index of the value to show.
    pub argument: usize,
    /// What pads.
    pub fill: char,
    /// Where the value stands in its width; by default numbers go right and the rest left.
    pub align: Option<Align>,
    /// What stands before a number that is not negative: `+` or a space.
    pub sign: Option<char>,
    /// `#`.
    pub alternate: bool,
    /// `0`.
    pub zero: bool,
    /// The fewest characters.
    pub width: Option<Count>,
    /// The digits of a float, or the most characters of a string.
    pub precision: Option<Count>,
    /// One of `aAbBcdeEfFgGopPsxX?`.
    pub letter: Option<char>,
}

/// Parses a format, or says what is wrong with it. A colon is a fill only for an argument that is not composite.
pub fn parse(format: &str, is_composite: impl Fn(usize) -> bool) -> Result<Parsed, String> {
    let mut parser = Parser { rest: format, next_index: 0 };
    let mut parsed = Parsed::default();
    while let Some(next) = parser.eat_if(|_| true) {
        match next {
            '{' if !parser.eat('{') => {
                parsed.pieces.push((mem::take(&mut parsed.tail), parser.placeholder(&is_composite)?));
            }
            '}' if !parser.eat('}') => return Err("unmatched `}`".to_string()),
            _ => parsed.tail.push(next),
        }
    }
    Ok(parsed)
}

struct Parser<'a> {
    rest: &'a str,
    /// The argument that the next `{}` takes.
    next_index: usize,
}

impl Parser<'_> {
    fn eat_if(&mut self, wanted: impl Fn(char) -> bool) -> Option<char> {
        let next = self.rest.chars().next().filter(|&next| wanted(next))?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    fn eat(&mut self, wanted: char) -> bool {
        self.eat_if(|next| next == wanted).is_some()
    }

    fn close(&mut self) -> Result<(), String> {
        if self.eat('}') { Ok(()) } else { Err("expected `}`".to_string()) }
    }

    fn number(&mut self) -> Result<Option<u16>, String> {
        let digits;
        (digits, self.rest) =
            self.rest.split_at(self.rest.find(|next: char| !next.is_ascii_digit()).unwrap_or(self.rest.len()));
        let number = (!digits.is_empty()).then(|| digits.parse());
        number.transpose().map_err(|_| format!("{digits} is past the limit of 65535"))
    }

    fn argument(&mut self) -> Result<usize, String> {
        let implicit = self.next_index;
        self.next_index += 1;
        Ok(self.number()?.map_or(implicit, usize::from))
    }

    fn count(&mut self) -> Result<Option<Count>, String> {
        if !self.eat('{') {
            return Ok(self.number()?.map(Count::Is));
        }
        let argument = self.argument()?;
        self.close().map(|()| Some(Count::From(argument)))
    }

    fn fill_and_align(&mut self) -> (char, Option<Align>) {
        let has_fill = matches!(self.rest.chars().nth(1), Some('<' | '^' | '>'));
        let fill = self.eat_if(|fill| has_fill && !"{}".contains(fill)).unwrap_or(' ');
        let signs = [('<', Align::Left), ('^', Align::Center), ('>', Align::Right)];
        (fill, signs.into_iter().find(|&(sign, _)| self.eat(sign)).map(|(_, align)| align))
    }

    /// Parses from behind the opening brace to behind the closing one.
    fn placeholder(&mut self, is_composite: impl Fn(usize) -> bool) -> Result<Placeholder, String> {
        let argument = self.argument()?;
        if !self.eat(':') && !self.rest.starts_with('}') {
            return Err("expected `:` or `}`".to_string());
        }
        while is_composite(argument) && self.eat(':') {}
        let (fill, align) = self.fill_and_align();
        let sign = self.eat_if(|sign| "+- ".contains(sign)).filter(|&sign| sign != '-');
        let (alternate, zero, width) = (self.eat('#'), self.eat('0'), self.count()?);
        let precision = if self.eat('.') { self.count()? } else { None };
        // The locale is always C's.
        self.eat('L');
        let letter = self.eat_if(|letter| "aAbBcdeEfFgGopPsxX?".contains(letter));
        self.close()?;
        Ok(Placeholder { argument, fill, align, sign, alternate, zero, width, precision, letter })
    }
}
