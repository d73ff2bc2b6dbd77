//! Sending records and waiting for each request: all of them arrive, or there is an error.

use super::backoff::Backoff;
use super::client::{Answer, Client};
use super::records::Record;
use super::request::{Body, Request};
use super::settings::Settings;
use crate::model::origin::Origin;
use crate::render::wording::{Count, Grouped};
use std::time::{Duration, Instant};

/// A request is tried for so many times its timeout.
const TIMEOUTS_OF_A_REQUEST: u32 = 3;

/// See the module.
pub struct Upload {
    client: Client,
    request: Request,
    /// Whose records that has.
    origin: Origin,
    taken: u64,
}

impl Upload {
    /// Nothing is sent yet.
    pub fn new(settings: Settings) -> Upload {
        Upload { client: Client::new(settings), request: Request::default(), origin: Origin::default(), taken: 0 }
    }

    /// Adds a record of the process `origin`.
    ///
    /// # Errors
    /// As for [`finish`](Self::finish).
    pub fn add(&mut self, record: Record, origin: &Origin) -> Result<(), String> {
        if self.request.is_full(&self.client.settings) || self.origin != *origin {
            self.send()?;
            self.origin.clone_from(origin);
        }
        self.request.add(record, &self.client.settings);
        Ok(())
    }

    /// Sends the rest, and returns how many records the collector has taken.
    ///
    /// # Errors
    /// A sentence that says how far it got, and why no further.
    pub fn finish(mut self) -> Result<u64, String> {
        self.send().map(|()| self.taken)
    }

    fn send(&mut self) -> Result<(), String> {
        if self.request.is_empty() {
            return Ok(());
        }
        let body = std::mem::take(&mut self.request).into_body(&self.origin, &self.client.settings);
        let (missed, why) = self.post(&body).err().unwrap_or_default();
        self.taken += body.records - missed;
        if missed == 0 {
            return Ok(());
        }
        let (collector, taken) = (self.client.settings.collector(), Count(self.taken, "record"));
        Err(format!("{collector} took {taken} and not {} more, so no others were sent: {why}", Grouped(missed)))
    }

    /// Fails with the records that were not taken, and why.
    fn post(&self, body: &Body) -> Result<(), (u64, String)> {
        let (began, mut backoff) = (Instant::now(), Backoff::default());
        loop {
            let (after, why) = match self.client.post(body) {
                Answer::Taken => return Ok(()),
                Answer::Rejected { records, why } => return Err((records, why)),
                Answer::NotNow { after, why } => (after, why),
                Answer::Unreachable { why } => (None, why),
            };
            let pause = backoff.next().max(after.unwrap_or(Duration::ZERO));
            if began.elapsed() + pause > self.client.settings.timeout * TIMEOUTS_OF_A_REQUEST {
                return Err((body.records, why));
            }
            std::thread::sleep(pause);
        }
    }
}
