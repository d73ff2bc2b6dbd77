//! Records on their way into a batch.

use crate::model::origin::Origin;
use crate::model::records::{Calibration, Context, Records};
use gpulog_protocol::record::Header;
use std::sync::Arc;

/// The latest sources of a batch that are searched before a new one is listed.
const SOURCES_SEARCHED: usize = 8;

/// What a record says about where it comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Source {
    pub(crate) site: u32,
    /// The record's launch number.
    pub launch: u64,
}

/// Needs no site table until it is finished, so any thread can fill one.
#[derive(Debug)]
pub struct Gather {
    records: Records,
    /// One for each context that the batch will have.
    sources: Vec<Source>,
    /// The latest time of a record, on the device's clock.
    newest: u64,
}

impl Gather {
    /// It allocates nothing until it gets a record.
    pub(crate) fn new(origin: &Arc<Origin>) -> Gather {
        Gather { records: Records::new(Arc::clone(origin)), sources: Vec::new(), newest: 0 }
    }

    /// For a whole batch of the drain's.
    pub fn with_buffers(origin: &Arc<Origin>) -> Gather {
        Gather { records: Records::with_buffers(Arc::clone(origin)), sources: Vec::new(), newest: 0 }
    }

    /// Whether it has no message yet.
    pub fn is_empty(&self) -> bool {
        self.records.messages == 0
    }

    /// The latest time of its records, on the device's clock.
    pub fn newest(&self) -> u64 {
        self.newest
    }

    /// Where the next record's cells go.
    #[inline]
    pub(super) fn cells(&mut self) -> &mut Vec<[u32; 3]> {
        &mut self.records.cells
    }

    /// Adds the record whose cells were just read, and which ends at the position `end`.
    #[inline]
    pub(super) fn push(&mut self, header: Header, end: u64) {
        let source = Source { site: header.site, launch: header.launch };
        let back = self.sources.iter().rev().take(SOURCES_SEARCHED).position(|&other| other == source);
        if back.is_none() {
            self.sources.push(source);
        }
        self.newest = self.newest.max(header.time);
        self.records.push(header, self.sources.len() - 1 - back.unwrap_or(0), end);
    }

    /// The batch, with what `look_up` finds of its sources.
    pub fn finish(mut self, clock: Calibration, look_up: impl FnMut(Source) -> Context) -> Arc<Records> {
        self.records.contexts = self.sources.into_iter().map(look_up).collect();
        self.records.clock = clock;
        self.records.fit();
        Arc::new(self.records)
    }
}
