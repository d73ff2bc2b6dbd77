//! The thread that takes an outlet's events to its output. It alone has the output, so no lock is held around that.

use super::format_pool::{FormatPool, Formatting};
use super::outlet::{Consumer, Outlet, Taken};
use super::pieces::Text;
use super::queue::Task;
use gpulog_log::model::batch::Batch;
use gpulog_log::model::settings::LineFormat;
use gpulog_process::threads;
use std::collections::VecDeque;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

/// The most batches of one output that are being formatted at once.
const FORMATTED_AHEAD: usize = 16;
/// Fewer messages than this are formatted sooner than another thread wakes.
const WORTH_A_THREAD: u64 = 256;

/// Something that events are written to. It keeps its outlet's account of them. An error or a panic ends it.
pub trait Output: Send {
    /// The format in which batches may be prepared for it, if any.
    fn format(&self) -> Option<LineFormat> {
        None
    }

    /// Writes a batch so that it would survive a kill. `prepared` is its text, if another thread has made that.
    fn write(&mut self, batch: &Batch, prepared: Option<&mut Text>, outlet: &Outlet) -> io::Result<()>;

    /// The program asked for a flush.
    fn flush(&mut self, _outlet: &Outlet) -> io::Result<()> {
        Ok(())
    }
}

/// An output that keeps events of its own, after its outlet has nothing left.
pub(crate) trait Straggler: Send + Sync {
    /// Gives it a last, bounded time. Returns a notice of what it has lost, if anything.
    fn finish(&self) -> Option<String>;
}

struct Writer {
    outlet: Arc<Outlet>,
    output: Box<dyn Output>,
    pool: Option<(Arc<FormatPool>, LineFormat)>,
    /// Taken and not finished, oldest first.
    in_hand: VecDeque<(Task, Option<Formatting>)>,
}

/// Starts the thread, which ends behind the outlet's last event.
pub(crate) fn start(outlet: &Arc<Outlet>, output: Box<dyn Output>) -> io::Result<()> {
    let pool = output.format().map(|format| (FormatPool::shared(), format));
    let mut writer = Writer { outlet: Arc::clone(outlet), output, pool, in_hand: VecDeque::new() };
    let run = move || {
        let outlet = Arc::clone(&writer.outlet);
        let failure = match catch_unwind(AssertUnwindSafe(|| writer.write_all())) {
            Ok(result) => result.err().map(|error| format!("failed: {error}")),
            Err(_) => Some("panicked".to_owned()),
        };
        if let Some(failure) = failure {
            outlet.break_off(format!("{} gets no more events, since it {failure}", outlet.consumer.name()));
        }
        let _ = catch_unwind(AssertUnwindSafe(|| drop(writer)));
        outlet.end();
    };
    let started = match outlet.consumer {
        Consumer::Console => threads::spawn("gpulog-output", run),
        _ => threads::spawn_for_users_code("gpulog-output", run),
    };
    started.map(drop)
}

impl Writer {
    fn write_all(&mut self) -> io::Result<()> {
        while let Some((task, formatting)) = self.next() {
            let mut prepared = formatting.and_then(Formatting::finish);
            match &task {
                Task::Write(batch) => self.output.write(batch, prepared.as_deref_mut(), &self.outlet)?,
                Task::Flush => self.output.flush(&self.outlet)?,
            }
            self.outlet.finish(&task);
        }
        Ok(())
    }

    /// The next task to finish; `None` at the end.
    fn next(&mut self) -> Option<(Task, Option<Formatting>)> {
        if self.in_hand.is_empty() {
            self.outlet.await_task();
        }
        let most = if self.pool.is_some() { FORMATTED_AHEAD } else { 1 };
        while self.in_hand.len() < most
            && let Some(taken) = self.outlet.take()
        {
            let formatting = self.format_ahead(&taken);
            self.in_hand.push_back((taken.task, formatting));
        }
        self.in_hand.pop_front()
    }

    fn format_ahead(&self, taken: &Taken) -> Option<Formatting> {
        let (Some((pool, format)), Task::Write(batch)) = (&self.pool, &taken.task) else { return None };
        let is_behind = taken.backlog || !self.in_hand.is_empty();
        if !is_behind || taken.messages < WORTH_A_THREAD || !Text::can_prepare(*format, batch) {
            return None;
        }
        pool.start(*format, batch.clone())
    }
}
