//! The thread that moves a slow consumer's messages to disk. It holds no lock while it writes, so the drain never
//! blocks on the disk.

use super::chunk::Chunk;
use super::codec;
use super::store::Store;
use crate::delivery::outlet::Outlet;
use crate::delivery::queue::{Entry, Queue};
use gpulog_process::threads;
use std::sync::Arc;
use std::time::Duration;

/// The memory that the entries of one chunk take, about.
const CHUNK_BYTES: usize = 1 << 20;
/// How often the thread tries a full disk again, and looks whether its consumer is gone.
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// Starts the thread, if the queue needs one and has none.
pub(crate) fn start_if_needed(outlet: &Arc<Outlet>) {
    let mut queue = outlet.lock();
    if !queue.needs_spill_thread() || outlet.is_abandoned() {
        return;
    }
    let outlet = Arc::clone(outlet);
    match threads::spawn("gpulog-spill", move || run(&outlet)) {
        Ok(_) => queue.spill.has_thread = true,
        Err(error) => queue.spill.refusal = Some(format!("there is no thread to write it: {error}")),
    }
}

fn run(outlet: &Outlet) {
    let mut store = outlet.store.clone();
    loop {
        let mut queue = outlet.await_change(LOOK_EVERY, Queue::should_spill);
        if !queue.lags || queue.closed || outlet.is_abandoned() {
            (queue.spill.has_thread, queue.spill.refusal, queue.spill.awaited) = (false, None, None);
            return;
        }
        let entries = next_entries(&mut queue);
        drop(queue);
        if !entries.is_empty() && !spill(outlet, &entries, &mut store) {
            std::thread::sleep(LOOK_EVERY);
        }
    }
}

/// Copies of the oldest entries that are still to be spilled, for one chunk.
fn next_entries(queue: &mut Queue) -> Vec<Entry> {
    if !queue.should_spill() {
        return Vec::new();
    }
    let Queue { entries, spill, .. } = queue;
    spill.passed += entries.range(spill.passed..).take_while(|entry| !codec::can_hold(entry)).count();
    spill.is_overtaken = false;
    let (mut copies, mut bytes) = (Vec::new(), 0);
    for entry in entries.range(spill.passed..) {
        if bytes >= CHUNK_BYTES || !codec::can_hold(entry) {
            break;
        }
        bytes += entry.weight;
        copies.push(entry.clone());
    }
    copies
}

/// Writes the entries, and replaces them in the queue. Returns whether the disk took them.
fn spill(outlet: &Outlet, entries: &[Entry], store: &mut Store) -> bool {
    let written = Chunk::write(entries, store);
    let mut queue = outlet.lock();
    queue.spill.refusal = written.as_ref().err().cloned();
    if let Ok(chunk) = &written
        && !queue.spill.is_overtaken
        && !queue.broken
    {
        let first = queue.spill.passed;
        queue.replace(first..first + entries.len(), chunk.clone());
        queue.spill.passed += 1;
    }
    written.is_ok()
}
