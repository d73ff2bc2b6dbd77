//! Recordings: a whole stream of events in a file, as frames. `docs/postmortem.md` gives the format.
//!
//! - `frame`: the format. `encoder` writes events in it, and `decoder` reads them back, with `trail` for launches.
//! - `path`: naming and creating the file. `writer`: filling it. `input`: reading a file that can't be trusted.

pub(crate) mod decoder;
pub(crate) mod encoder;
pub(crate) mod frame;
pub(crate) mod input;
pub(crate) mod path;
mod trail;
pub(crate) mod writer;
