//! The threads and buffers that turn batches into text, for every output of the process. They never write, so an
//! output that is stuck holds none of them up.

use super::pieces::Text;
use crossbeam_channel::{Receiver, Sender};
use gpulog_log::model::batch::Batch;
use gpulog_log::model::settings::LineFormat;
use gpulog_process::fork::PerProcess;
use gpulog_process::sync::Mutex;
use gpulog_process::threads;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Weak};

/// With the drain, that is eight cores.
const MAX_THREADS: usize = 7;
const MAX_SPARE_BUFFERS: usize = 32;

type Spare = Arc<Mutex<Vec<Text>>>;

struct Job {
    format: LineFormat,
    batch: Batch,
    reply: Sender<Prepared>,
}

/// Its threads start when they are needed, and end with it.
pub(super) struct FormatPool {
    jobs: Sender<Job>,
    queue: Receiver<Job>,
    threads: Mutex<usize>,
    max_threads: usize,
    spare: Spare,
}

/// A batch's text, which is on its way.
pub(super) struct Formatting(Receiver<Prepared>);

impl Formatting {
    /// `None` if the text is too long for one buffer.
    pub(super) fn finish(self) -> Option<Prepared> {
        self.0.recv().ok()
    }
}

/// Text whose buffer goes back to the pool.
pub(super) struct Prepared {
    text: Text,
    spare: Spare,
}

impl Deref for Prepared {
    type Target = Text;

    fn deref(&self) -> &Text {
        &self.text
    }
}

impl DerefMut for Prepared {
    fn deref_mut(&mut self) -> &mut Text {
        &mut self.text
    }
}

impl Drop for Prepared {
    fn drop(&mut self) {
        self.text.clear();
        let mut spare = self.spare.lock();
        if spare.len() < MAX_SPARE_BUFFERS {
            spare.push(std::mem::take(&mut self.text));
        }
    }
}

impl FormatPool {
    pub(super) fn shared() -> Arc<FormatPool> {
        static SHARED: PerProcess<Mutex<Weak<FormatPool>>> = PerProcess::new();
        let mut shared = SHARED.get().lock();
        shared.upgrade().unwrap_or_else(|| {
            let (jobs, queue) = crossbeam_channel::unbounded();
            let max_threads = (threads::cores() - 1).clamp(1, MAX_THREADS);
            let pool =
                Arc::new(FormatPool { jobs, queue, threads: Mutex::new(0), max_threads, spare: Spare::default() });
            *shared = Arc::downgrade(&pool);
            pool
        })
    }

    /// `None` with no thread to be had.
    pub(super) fn start(&self, format: LineFormat, batch: Batch) -> Option<Formatting> {
        let mut threads = self.threads.lock();
        if *threads == 0 || (*threads < self.max_threads && !self.queue.is_empty()) {
            let (queue, spare) = (self.queue.clone(), Arc::clone(&self.spare));
            *threads += usize::from(threads::spawn("gpulog-format", move || work(&queue, &spare)).is_ok());
        }
        let (reply, text) = crossbeam_channel::bounded(1);
        (*threads != 0 && self.jobs.send(Job { format, batch, reply }).is_ok()).then_some(Formatting(text))
    }
}

fn work(queue: &Receiver<Job>, spare: &Spare) {
    for Job { format, batch, reply } in queue {
        let text = spare.lock().pop().unwrap_or_default();
        let mut prepared = Prepared { text, spare: Arc::clone(spare) };
        if prepared.prepare(format, &batch) {
            let _ = reply.send(prepared);
        }
    }
}
