//! Writing entries of a queue to a chunk, and reading them back.
//!
//! Only this process reads them back, so the sites stay in memory and the file holds their indices. Unlike a recording,
//! a chunk keeps each record's position in the ring, which the outlet's account needs.

use super::chunk::Chunk;
use super::store::Store;
use crate::delivery::queue::{Entry, Item, Task};
use gpulog_decode::Site;
use gpulog_log::MessageExt;
use gpulog_log::model::batch::BatchExt;
use gpulog_log::model::event::Event;
use gpulog_log::model::origin::Origin;
use gpulog_log::model::records::{Calibration, Context, Records};
use gpulog_protocol::record::Header;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

/// The first word of each entry.
const FLUSH: u32 = 0;
const MESSAGES: u32 = 1;
/// In place of a site's index.
const UNKNOWN_SITE: u32 = u32::MAX;

fn records_of(entry: &Entry) -> Option<&Records> {
    match &entry.item {
        Item::Task(Task::Write(batch)) if let Event::Message(first) = batch.first() => Some(first.records()),
        _ => None,
    }
}

/// Whether a chunk can hold `entry`. Errors, losses and notices are few, and stay in memory.
pub(super) fn can_hold(entry: &Entry) -> bool {
    matches!(entry.item, Item::Task(Task::Flush)) || records_of(entry).is_some()
}

impl Chunk {
    /// Stores entries that it [`can_hold`], and returns the entry that stands for them.
    pub(super) fn write(entries: &[Entry], store: &mut Store) -> Result<Entry, String> {
        let (mut packer, mut flushes) = (Packer::default(), 0);
        packer.bytes.reserve(entries.iter().map(|entry| entry.weight).sum());
        for entry in entries {
            if let Some(records) = records_of(entry) {
                packer.put(&[MESSAGES]);
                packer.put_messages(records, &entry.span);
            } else {
                packer.put(&[FLUSH]);
                flushes += 1;
            }
        }
        let chunk = Chunk { extent: store.write(&packer.bytes)?, sites: packer.sites, flushes };
        let start = entries.iter().find_map(Entry::start).unwrap_or(0);
        Ok(Entry {
            messages: entries.iter().map(|entry| entry.messages).sum(),
            weight: size_of::<Entry>() + size_of::<Chunk>() + size_of_val(&*chunk.sites),
            // It has no cells in memory.
            span: start..start,
            item: Item::Spilled(Arc::new(chunk)),
        })
    }

    /// The entries again. The error is a phrase for a notice.
    pub(crate) fn read(&self, origin: &Arc<Origin>) -> Result<Vec<Entry>, String> {
        let bytes = self.extent.read()?;
        let mut unpacker = Unpacker { words: bytes.as_chunks().0, sites: &self.sites, origin };
        let mut entries = Vec::new();
        while !unpacker.words.is_empty() {
            entries.push(unpacker.entry().ok_or("it is damaged")?);
        }
        Ok(entries)
    }
}

#[derive(Default)]
struct Packer {
    bytes: Vec<u8>,
    sites: Vec<Arc<Site>>,
    index_by_address: HashMap<usize, u32>,
}

impl Packer {
    fn put(&mut self, words: &[u32]) {
        // SAFETY: these are the words' own bytes, and a `u32` has no padding.
        let bytes = unsafe { std::slice::from_raw_parts(words.as_ptr().cast::<u8>(), size_of_val(words)) };
        self.bytes.extend_from_slice(bytes);
    }

    fn put_u64(&mut self, value: u64) {
        self.put(&[value as u32, (value >> 32) as u32]);
    }

    fn put_site(&mut self, site: Option<&Arc<Site>>) {
        let Some(site) = site else { return self.put(&[UNKNOWN_SITE]) };
        let index = *self.index_by_address.entry(Arc::as_ptr(site).addr()).or_insert_with(|| {
            self.sites.push(Arc::clone(site));
            self.sites.len() as u32 - 1
        });
        self.put(&[index]);
    }

    fn put_messages(&mut self, records: &Records, span: &Range<u64>) {
        for value in [span.start, span.end, records.clock.offset, records.clock.earliest] {
            self.put_u64(value);
        }
        self.put(&[records.contexts.len(), records.heads.len(), records.cells.len()].map(|count| count as u32));
        for context in &records.contexts {
            self.put_site(context.site.as_ref());
            self.put_site(context.kernel.as_ref());
        }
        for head in &records.heads {
            // A lone lane's header is `packed` too, which the long form of a header can't say.
            self.put(Header { packed: false, ..head.header }.pack().as_flattened());
            self.put(&[head.context << 1 | u32::from(head.header.packed)]);
            self.put_u64(head.end);
        }
        self.put(records.cells.as_flattened());
    }
}

/// The reverse of [`Packer`]. Each method gives `None` for bytes that no packer writes.
struct Unpacker<'a> {
    words: &'a [[u8; 4]],
    sites: &'a [Arc<Site>],
    origin: &'a Arc<Origin>,
}

impl Unpacker<'_> {
    fn take<const N: usize>(&mut self) -> Option<[u32; N]> {
        let (first, rest) = self.words.split_first_chunk()?;
        self.words = rest;
        Some(first.map(u32::from_ne_bytes))
    }

    fn take_u64(&mut self) -> Option<u64> {
        self.take().map(|[low, high]| u64::from(high) << 32 | u64::from(low))
    }

    fn entry(&mut self) -> Option<Entry> {
        match self.take()? {
            [FLUSH] => Some(Entry::of_flush()),
            [MESSAGES] => self.messages(),
            _ => None,
        }
    }

    fn messages(&mut self) -> Option<Entry> {
        let (span, mut records) = (self.take_u64()?..self.take_u64()?, Records::new(Arc::clone(self.origin)));
        records.clock = Calibration { offset: self.take_u64()?, earliest: self.take_u64()? };
        let [contexts, heads, cells] = self.take()?.map(|count| count as usize);
        if heads == 0 || contexts + heads + cells > self.words.len() {
            return None;
        }
        for _ in 0..contexts {
            let [site, kernel] = self.take()?.map(|index| self.sites.get(index as usize).cloned());
            records.contexts.push(Context { site, kernel });
        }
        records.heads.reserve_exact(heads);
        for _ in 0..heads {
            let header = Header::unpack([self.take()?, self.take()?, self.take()?])?;
            let [context_and_packed] = self.take()?;
            let header = Header { packed: context_and_packed & 1 != 0, ..header };
            records.push(header, context_and_packed as usize >> 1, self.take_u64()?);
        }
        records.cells.reserve_exact(cells);
        for _ in 0..cells {
            records.cells.push(self.take()?);
        }
        Some(Entry::of_records(Arc::new(records), span))
    }
}
