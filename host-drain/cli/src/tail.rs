//! `gpulog tail`.

use crate::arguments::Tail;
use crate::printer::Printer;
use crate::{dump, files};
use anyhow::Result;
use gpulog_log::Event;
use gpulog_log::postmortem::follow::Follower;
use std::time::Duration;

/// How long it sleeps when the ring has nothing new.
const PAUSE: Duration = Duration::from_millis(50);

pub fn run(tail: &Tail) -> Result<bool> {
    let (log, mut follower) = Follower::open(&tail.ring.clone().map_or_else(files::newest_ring, Ok)?)?;
    let (logs, selection) = ([log], tail.filters.selection());
    selection.check_all(&logs)?;
    let mut printer = Printer::new(tail.look, &logs);
    printer.verdict(&logs[0], None)?;
    let mut selected = dump::messages(&logs, &selection, Some(tail.last), &mut printer)?;
    let mut total = logs[0].messages();
    drop(logs);
    let state = loop {
        printer.flush()?;
        match (follower.poll()?, follower.ended()) {
            (Some(batch), _) => {
                total += batch.messages() as u64;
                batch.try_for_each(|event| -> Result<()> {
                    if let Event::Message(message) = event {
                        if let Err(refusal) = selection.check(message) {
                            printer.flush()?;
                            return Err(refusal.into());
                        }
                        if !selection.has(message) {
                            return Ok(());
                        }
                        selected += 1;
                    }
                    Ok(printer.event(0, event)?)
                })?;
            }
            (None, Some(state)) => break state,
            (None, None) => std::thread::sleep(PAUSE),
        }
    };
    printer.finish_lines(0);
    printer.event(0, &Event::Notice(format!("the log has ended: {}", state.as_str())))?;
    printer.flush()?;
    dump::say_if_none_matched(selected, total);
    Ok(true)
}
