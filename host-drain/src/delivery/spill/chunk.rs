//! Consecutive entries of a queue, which are on disk.

use super::store::Extent;
use gpulog_decode::Site;
use std::sync::Arc;

/// What stays in memory of the entries.
#[derive(Debug)]
pub(crate) struct Chunk {
    pub(super) extent: Extent,
    pub(super) sites: Vec<Arc<Site>>,
    /// The flushes among the entries. They have to be served even if the file can't be read.
    pub(crate) flushes: usize,
}
