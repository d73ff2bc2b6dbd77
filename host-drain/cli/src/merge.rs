//! Several files as one stream, by time. Each keeps its own order, so a thread's messages keep theirs.

use anyhow::Result;
use gpulog_log::{ErrorExt, Event, MessageExt, Postmortem};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Calls `visit` with each event and the index of its file.
pub fn for_each(logs: &[Postmortem], mut visit: impl FnMut(usize, &Event) -> Result<()>) -> Result<()> {
    if let [log] = logs {
        return log.batches().try_for_each(|batch| batch?.try_for_each(|event| visit(0, event)));
    }
    let mut streams: Vec<_> = logs.iter().map(|log| (log.events(), None)).collect();
    let mut due: BinaryHeap<_> = (0..logs.len()).map(|index| Reverse((0, index))).collect();
    while let Some(Reverse((_, index))) = due.pop() {
        let (events, held) = &mut streams[index];
        while let Some(event) = held.take().map(Ok).or_else(|| events.next()).transpose()? {
            let message = match &event {
                Event::Message(message) => Some(message),
                Event::Error(error) => error.message(),
                // It has no time, and stays behind the event before it.
                _ => None,
            };
            let turn = (message.map_or(0, MessageExt::nanoseconds), index);
            if message.is_some() && due.peek().is_some_and(|next| next.0 < turn) {
                *held = Some(event);
                due.push(Reverse(turn));
                break;
            }
            visit(index, &event)?;
        }
    }
    Ok(())
}
