//! What the writers of all syntaxes share: a message's arguments, and the bounded place where its text goes.

use crate::escape::write_escaped;
use crate::shape::Field;
use crate::value::Arg;

/// A message's text, and its JSON, are cut once they have passed this many bytes.
pub const MAX_TEXT: usize = 4 << 20;

/// Why a message's text was not finished.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Stop {
    /// The words are not values of the site's types.
    Damaged,
    /// A width or a precision from an argument is past the limit.
    TooWide,
    /// The text has passed `MAX_TEXT`.
    TooLong,
}

/// Where a message's text goes.
pub(crate) struct Output<'a> {
    pub bytes: &'a mut Vec<u8>,
    pub escape: bool,
    /// The length of `bytes` at which the text is too long.
    end: usize,
}

impl<'a> Output<'a> {
    #[inline]
    pub fn new(bytes: &'a mut Vec<u8>, escape: bool) -> Output<'a> {
        Output { end: bytes.len() + MAX_TEXT, bytes, escape }
    }

    /// Called before each value, and no value writes more than a bounded amount.
    #[inline]
    pub fn check_length(&self) -> Result<(), Stop> {
        if self.bytes.len() > self.end { Err(Stop::TooLong) } else { Ok(()) }
    }

    /// Text that needs no escaping.
    #[inline]
    pub fn put(&mut self, text: &str) {
        self.bytes.extend_from_slice(text.as_bytes());
    }

    /// Text from an argument.
    pub fn put_untrusted(&mut self, text: &str) {
        if self.escape { write_escaped(text, self.bytes) } else { self.put(text) }
    }
}

/// What stands for the part of a string or a slice that the kernel left out.
pub fn cut_mark(omitted: usize, unit: &str) -> String {
    format!("...<{omitted} more {unit}{}>", if omitted == 1 { "" } else { "s" })
}

/// The arguments of one message, by index.
#[derive(Clone, Copy)]
pub(crate) struct Message<'a> {
    pub fields: &'a [Field],
    /// Where each starts in `words`, which hold them all.
    pub offsets: &'a [u32],
    pub words: &'a [u32],
}

impl<'a> Message<'a> {
    #[inline]
    pub fn arg(&self, index: usize) -> Arg<'a> {
        Arg { field: &self.fields[index], words: Some(&self.words[self.offsets[index] as usize..]) }
    }
}
