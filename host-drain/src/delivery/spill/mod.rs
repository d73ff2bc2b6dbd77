//! Spilling: what a slow consumer has not taken yet goes to disk, so that memory stays bounded and no kernel waits.
//!
//! - `store`: the temporary files, and the limit on them.
//! - `chunk`: consecutive entries of a queue, as they are stored there. `codec` writes and reads them.
//! - `thread`: the thread that replaces a queue's entries by chunks, and its `progress`. The consumer reads them back
//!   itself.

pub(super) mod chunk;
mod codec;
pub(super) mod progress;
pub mod store;
pub(super) mod thread;
