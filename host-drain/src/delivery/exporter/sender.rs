//! The thread that takes one lane of the backlog to the collector, a request at a time.

use super::backlog::{Backlog, InHand, Lane, Load, Trouble};
use super::shared::Exporter;
use gpulog_export::otlp::backoff::Backoff;
use gpulog_export::otlp::client::Answer;
use gpulog_export::otlp::records::Record;
use gpulog_export::otlp::request::Request;
use gpulog_log::model::batch::{Batch, BatchExt};
use gpulog_log::model::origin::Origin;
use std::sync::Arc;
use std::time::Instant;

struct Sender<'a> {
    exporter: &'a Exporter,
    lane: Lane,
    origin: Arc<Origin>,
    /// What did not fit the last request.
    rest: Option<Batch>,
}

/// Returns once the backlog is closed.
pub(super) fn run(exporter: &Exporter, lane: Lane) {
    let (origin, settings) = (exporter.backlog.lock().origin(), &exporter.client.settings);
    let mut sender = Sender { exporter, lane, origin, rest: None };
    while sender.wait(|backlog| backlog.due(lane, settings.delay, settings.batch)) {
        let load = exporter.backlog.lock().next_load(lane);
        let mut unsent = vec![sender.gather(load)];
        while let Some(request) = unsent.pop() {
            sender.deliver(load, request, &mut unsent);
        }
    }
}

impl Sender<'_> {
    /// Waits until the time that is `due`, and until this lane may send. Returns `false` if it never may.
    fn wait(&self, due: impl Fn(&Backlog) -> Option<Instant>) -> bool {
        let mut backlog = self.exporter.backlog.lock();
        while !backlog.is_closed {
            let due = due(&backlog).filter(|_| !backlog.must_yield(self.lane));
            let left = due.map(|due| backlog.throttled_until.map_or(due, |until| until.max(due)) - Instant::now());
            if left.is_some_and(|left| left.is_zero()) {
                return true;
            }
            backlog = self.exporter.changed.wait_once(backlog, left);
        }
        false
    }

    /// The lock is not held while messages are formatted.
    fn gather(&mut self, load: Load) -> Request {
        let (mut request, Exporter { backlog, client, .. }) = (Request::default(), self.exporter);
        while !client.is_full(&request) {
            let record = if load == Load::Messages { self.next_message() } else { backlog.lock().take_record(load) };
            let Some(record) = record else { break };
            request.add(record, &client.settings);
        }
        request
    }

    fn next_message(&mut self) -> Option<Record> {
        let batch = self.rest.take().or_else(|| self.exporter.backlog.lock().take_messages())?;
        let message;
        (message, self.rest) = batch.split_first();
        Some(Record::of_event(&message, &self.origin))
    }

    /// Tries until the collector takes it or refuses it for good, or the backlog is closed. If the request is too large,
    /// its halves go to `unsent`.
    fn deliver(&self, load: Load, request: Request, unsent: &mut Vec<Request>) {
        let body = request.into_body(&self.origin, &self.exporter.client.settings);
        let in_hand = if unsent.is_empty() { InHand::Rest(self.rest.as_ref()) } else { InHand::SplitRequest };
        let (mut backoff, mut nudges) = (Backoff::default(), self.exporter.backlog.lock().nudges);
        let mut next_try = Instant::now();
        while self.wait(|backlog| Some(if backlog.nudges == nudges { next_try } else { Instant::now() })) {
            let latest = self.exporter.backlog.lock().nudges;
            if latest != nudges {
                nudges = latest;
                backoff = Backoff::default();
            }
            let settle = |rejected| self.exporter.change(|all| all.settle(load, body.records(), rejected, in_hand));
            let (after, trouble) = match self.exporter.client.post(&body) {
                Answer::Taken => return settle(None),
                Answer::TooLarge => return body.split_onto(unsent),
                Answer::Rejected { records, why } => return settle(Some((records, why))),
                Answer::NotNow { after, why } => (after, Trouble { why, is_unreachable: false }),
                Answer::Unreachable { why } => (None, Trouble { why, is_unreachable: true }),
            };
            next_try = Instant::now() + backoff.next_pause();
            self.exporter.change(|backlog| {
                backlog.throttled_until = backlog.throttled_until.max(after.map(|after| Instant::now() + after));
                backlog.note_trouble(trouble);
            });
        }
    }
}
