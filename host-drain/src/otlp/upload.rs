//! Sending records and waiting for each request: all of them arrive, or there is an error.

use super::backoff::Backoff;
use super::client::{Answer, Client};
use super::records::Record;
use super::request::{Body, Request};
use super::settings::Settings;
use crate::model::origin::Origin;
use std::time::{Duration, Instant};

/// See the module.
pub struct Upload {
    client: Client,
    patience: Duration,
    request: Request,
    /// Whose records that has.
    origin: Origin,
    taken: u64,
}

impl Upload {
    /// A request is not tried again once `patience` has passed since its first try.
    pub fn new(settings: Settings, patience: Duration) -> Upload {
        let (client, request) = (Client::new(settings), Request::default());
        Upload { client, patience, request, origin: Origin::default(), taken: 0 }
    }

    /// Adds a record of the process `origin`.
    ///
    /// # Errors
    /// As for [`flush`](Self::flush).
    pub fn add(&mut self, record: Record, origin: &Origin) -> Result<(), String> {
        if self.request.is_full(&self.client.settings) || self.origin != *origin {
            self.flush()?;
            self.origin.clone_from(origin);
        }
        self.request.add(record, &self.client.settings);
        Ok(())
    }

    /// How many records the collector has taken.
    pub fn taken(&self) -> u64 {
        self.taken
    }

    /// Sends what has been added.
    ///
    /// # Errors
    /// Why the collector did not take all of it.
    pub fn flush(&mut self) -> Result<(), String> {
        if self.request.is_empty() {
            return Ok(());
        }
        let body = std::mem::take(&mut self.request).into_body(&self.origin, &self.client.settings);
        let result = self.post(&body);
        self.taken += body.records - result.as_ref().err().map_or(0, |&(missed, _)| missed);
        result.map_err(|(_, why)| why)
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
            if began.elapsed() + pause > self.patience {
                return Err((body.records, why));
            }
            std::thread::sleep(pause);
        }
    }
}
