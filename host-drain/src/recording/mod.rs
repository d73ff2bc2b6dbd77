//! Recordings: a whole stream of events in a file, as frames. `docs/postmortem.md` gives the format.
//!
//! - `frame`: the format. `encoder` writes events in it, and `decoder` reads them back.
//! - `recorder`: the output that records a live `Logger`, to the file that `path` names.

pub(crate) mod decoder;
pub(crate) mod encoder;
pub(crate) mod frame;
pub(crate) mod path;
pub(crate) mod recorder;
