//! Several files as one stream, by time. Each keeps its own order, so a thread's messages keep theirs.

use crate::model::error::{Error, ErrorExt};
use crate::model::event::Event;
use crate::model::message::MessageExt;
use crate::postmortem::Postmortem;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// In nanoseconds since 1970. Only what a kernel has written has a time.
pub(super) fn time_of(event: &Event) -> Option<u64> {
    match event {
        Event::Message(message) => Some(message.nanoseconds()),
        Event::Error(error) => error.message().map(MessageExt::nanoseconds),
        _ => None,
    }
}

/// Calls `visit` with each event and the index of its file. An event with no time stays behind the event before it.
///
/// # Errors
/// Those of `visit`, or a file can't be read.
pub fn for_each<E: From<Error>>(
    logs: &[Postmortem],
    mut visit: impl FnMut(usize, &Event) -> Result<(), E>,
) -> Result<(), E> {
    if let [log] = logs {
        return log.batches().try_for_each(|batch| batch?.try_for_each(|event| visit(0, event)));
    }
    // Each file's events, and the one that has been read and waits for its turn.
    let mut streams: Vec<_> = logs.iter().map(|log| (log.events(), None)).collect();
    let mut turns: BinaryHeap<_> = (0..logs.len()).map(|file| Reverse((0, file))).collect();
    while let Some(Reverse((_, file))) = turns.pop() {
        let (events, waiting) = &mut streams[file];
        while let Some(event) = waiting.take().map(Ok).or_else(|| events.next()).transpose()? {
            if let Some(time) = time_of(&event)
                && turns.peek().is_some_and(|&Reverse(next)| next < (time, file))
            {
                *waiting = Some(event);
                turns.push(Reverse((time, file)));
                break;
            }
            visit(file, &event)?;
        }
    }
    Ok(())
}
