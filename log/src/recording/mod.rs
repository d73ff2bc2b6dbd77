//! Recordings: a whole stream of events in a file, as frames. `docs/postmortem.md` gives the format.
//!
//! - `frame`: the format. `encoder` writes events in it, and `decoder` reads them back, with `trail` for launches.
//! - `path`: naming and creating the file. `writer`: filling it. `input`: reading a file that can't be trusted.

pub mod decoder;
pub mod encoder;
pub mod frame;
pub(crate) mod input;
pub mod path;
mod trail;
pub mod writer;
