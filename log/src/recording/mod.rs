//! Recordings: a whole stream of events in a file, as frames. `docs/reference/files.md` gives the format.
//!
//! - `layout`: the file's header, and the head of each frame. `frame`: what the frames hold.
//!   `details` keeps a trail's stacks and arguments within one frame. `snapshot` packs the stacks of the host's threads.
//! - `encoder` turns events into frames, and `decoder` turns frames into events. Neither does any I/O.
//! - `path` names and creates the file, `writer` fills it, and `reader` reads it back.

pub mod decoder;
mod details;
pub mod encoder;
pub mod frame;
pub(crate) mod layout;
pub mod path;
pub(crate) mod reader;
pub mod snapshot;
pub mod writer;
