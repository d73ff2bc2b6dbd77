//! What sibling crates and tests need of the stable types, as functions that `gpulog` does not re-export.

use crate::logger::Logger;
use crate::logger::core::Core;
use crate::model::error::{Error, ErrorKind};
use crate::model::message::Message;
use crate::model::records::Head;
use gpulog_decode::Site;

/// All that a `Logger` can do.
pub fn core(logger: &Logger) -> &Core {
    &logger.core
}

/// Its control block's address, for tests that number their own launches.
pub fn control(logger: &Logger) -> u64 {
    logger.core.control_address()
}

/// An error with a kind and a text, and nothing else.
pub fn error(kind: ErrorKind, text: impl Into<String>) -> Error {
    Error::new(kind, text)
}

/// The site and arguments of the first thread to fail.
pub fn message_of(error: &Error) -> Option<&Message> {
    error.details().message.as_ref()
}

/// A message's record.
#[inline]
pub fn head(message: &Message) -> &Head {
    message.head()
}

/// Its lane in that record.
#[inline]
pub fn lane(message: &Message) -> u32 {
    message.lane()
}

/// Its site, unless the file is damaged.
#[inline]
pub fn site(message: &Message) -> Option<&Site> {
    message.site()
}

/// Its arguments, as the kernel wrote them.
pub fn words(message: &Message) -> &[u32] {
    message.words()
}

/// Whether it is a piece of a line, as `printf`'s messages are.
#[inline]
pub fn is_fragment(message: &Message) -> bool {
    message.is_fragment()
}

/// Its time, in nanoseconds since 1970.
#[inline]
pub fn nanoseconds(message: &Message) -> u64 {
    message.nanoseconds()
}

/// Appends its exact text.
#[inline]
pub fn write_text(message: &Message, out: &mut Vec<u8>) {
    message.write_text(gpulog_decode::Escaping::None, out);
}
