//! The names of functions and files, each kept once.

use crate::errors::past_limit;
use std::collections::HashSet;
use std::io;
use std::sync::Arc;

/// A name is cut here.
pub(crate) const MAX_NAME: usize = 8 << 10;
const MAX_BYTES: usize = 64 << 20;

#[derive(Debug, Default)]
pub(crate) struct Texts {
    known: HashSet<Arc<str>>,
    bytes: usize,
}

/// The text that starts at `offset` of a table of strings. It is empty if that lies outside.
pub(crate) fn string_at(table: &[u8], offset: u64) -> &[u8] {
    let rest = table.get(offset as usize..).unwrap_or_default();
    rest[..rest.len().min(MAX_NAME)].split(|&byte| byte == 0).next().unwrap_or_default()
}

impl Texts {
    /// `None` for an empty one.
    pub(crate) fn keep(&mut self, bytes: &[u8]) -> io::Result<Option<Arc<str>>> {
        let text = String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_NAME)]);
        if !text.is_empty() && !self.known.contains(&*text) {
            self.bytes += text.len();
            self.known.insert(Arc::from(&*text));
        }
        if self.bytes > MAX_BYTES {
            Err(past_limit("bytes of names", MAX_BYTES))
        } else {
            Ok(self.known.get(&*text).cloned())
        }
    }
}
