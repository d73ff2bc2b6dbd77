//! The text of a C++ site with braces that runs in host code, outside any launch.

use gpulog_decode::{Escaping, Site};
use gpulog_protocol::site::{ENTRY_DESCRIPTOR, ENTRY_LENGTH};
use std::ffi::c_char;
use std::slice;

/// Internal to gpulog's headers. Formats a message, and returns the length of its text in bytes. Copies the text to
/// `text` if it fits in `room` bytes, with no terminating zero. The text omits an assertion's condition.
///
/// # Safety
/// `entry` must point to a complete entry, `words` to `count` words, and `text` to `room` bytes.
///
/// cbindgen:prefix=GPULOG_WEAK
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpulog_format(
    entry: *const u32,
    words: *const u32,
    count: usize,
    text: *mut c_char,
    room: usize,
) -> usize {
    // SAFETY: the caller gives a whole entry, which states its own length, and `count` words.
    let (descriptor, words) = unsafe {
        let length = *entry.add(ENTRY_LENGTH as usize / 4) as usize;
        let words = if count == 0 { &[] } else { slice::from_raw_parts(words, count) };
        (slice::from_raw_parts(entry.cast::<u8>().add(ENTRY_DESCRIPTOR as usize), length), words)
    };
    let mut bytes = Vec::new();
    match Site::parse_as_message(descriptor) {
        Ok(site) => site.write_text(words, Escaping::None, &mut bytes),
        Err(error) => bytes = error.to_string().into_bytes(),
    }
    if (1..=room).contains(&bytes.len()) {
        // SAFETY: the caller gives `room` bytes, and the text has just been found to fit them.
        unsafe { text.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len()) };
    }
    bytes.len()
}
