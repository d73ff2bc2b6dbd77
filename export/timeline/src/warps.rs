//! A track for each warp, on which a message lasts until that warp's next.

use crate::choice::{Choice, UNKNOWN_KERNEL, Warp, kernel_of};
use crate::launches::Span;
use crate::perfetto::{Label, Trace, Track};
use gpulog_log::model::trail::{Launch, Progress};
use gpulog_log::render::wording::Coords;
use gpulog_log::{Message, MessageExt, Postmortem, State, postmortem};
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;

/// One warp of a kernel, in all its launches.
struct Row {
    track: Track,
    /// Its latest time. The threads of a warp need not be in step, and a track's slices must be.
    time: u64,
    /// The launch of its open slice.
    open: Option<Rc<Span>>,
}

struct Kernel {
    rows: BTreeMap<Warp, Row>,
    /// The launch and the time of its latest message.
    latest: Option<(u64, u64)>,
}

pub struct Warps(BTreeMap<String, Kernel>);

impl Row {
    /// The warp has gone on to `next`. A slice does not outlast its launch.
    fn close(&mut self, next: Option<&Message>, trace: &mut Trace) -> io::Result<()> {
        let Some(span) = self.open.take() else { return Ok(()) };
        let end = match next {
            Some(next) if next.launch() == span.number => next.nanoseconds(),
            Some(next) => span.last.get().min(next.nanoseconds()),
            None => span.last.get(),
        };
        self.time = self.time.max(end);
        trace.end(self.track, self.time)
    }
}

/// Whether, for all that the file says, a launch of this kernel had not ended.
fn may_be_running(log: &Postmortem, kernel: &str) -> bool {
    let may_run_it = |launch: &Launch| {
        let names = launch.kernels.names();
        kernel == UNKNOWN_KERNEL || launch.kernels.has_unknown() || names.iter().any(|name| name == kernel)
    };
    let is_unfinished = |launch: &Launch| launch.progress != Progress::Finished && may_run_it(launch);
    log.state() != State::Exited
        && postmortem::trail(log).is_none_or(|trail| trail.has_gaps || trail.launches.iter().any(is_unfinished))
}

impl Warps {
    pub fn new(choice: Choice, parent: Track, trace: &mut Trace) -> io::Result<Warps> {
        let mut kernels = BTreeMap::new();
        for ((name, warps), rank) in choice.into_iter().zip(0..) {
            let (group, mut rows) = (trace.track(parent, name.clone(), rank)?, BTreeMap::new());
            for (warp, rank) in warps.into_iter().zip(0..) {
                let track = trace.track(group, format!("block {} warp {}", Coords(warp.block()), warp.index), rank)?;
                rows.insert(warp, Row { track, time: 0, open: None });
            }
            kernels.insert(name, Kernel { rows, latest: None });
        }
        Ok(Warps(kernels))
    }

    /// Its warp's, if that has one.
    pub fn track(&self, message: &Message) -> Option<Track> {
        Some(self.0.get(kernel_of(message))?.rows.get(&Warp::of(message))?.track)
    }

    /// Ends the slice of the warp of `message`, whether that is shown or not.
    pub fn pass(&mut self, message: &Message, trace: &mut Trace) -> io::Result<()> {
        let Some(kernel) = self.0.get_mut(kernel_of(message)) else { return Ok(()) };
        let time = message.nanoseconds();
        if kernel.latest.is_none_or(|(_, latest)| time >= latest) {
            kernel.latest = Some((message.launch(), time));
        }
        kernel.rows.get_mut(&Warp::of(message)).map_or(Ok(()), |row| row.close(Some(message), trace))
    }

    /// Begins its next one. Returns `false` if it has no track.
    pub fn show(
        &mut self,
        message: &Message,
        span: Rc<Span>,
        label: impl FnOnce() -> Label,
        trace: &mut Trace,
    ) -> io::Result<bool> {
        let row = self.0.get_mut(kernel_of(message)).and_then(|kernel| kernel.rows.get_mut(&Warp::of(message)));
        let Some(row) = row else { return Ok(false) };
        (row.time, row.open) = (row.time.max(message.nanoseconds()), Some(span));
        trace.begin(row.track, row.time, label()).map(|()| true)
    }

    /// Ends the slices of the launches that are known to be over. The others stay open.
    pub fn finish(self, log: &Postmortem, trace: &mut Trace) -> io::Result<()> {
        for (name, Kernel { rows, latest }) in self.0 {
            let running = latest.filter(|_| may_be_running(log, &name)).map(|(launch, _)| launch);
            for mut row in rows.into_values() {
                if row.open.as_ref().map(|span| span.number) != running {
                    row.close(None, trace)?;
                }
            }
        }
        Ok(())
    }
}
