//! Sending records and waiting for each request: all of them arrive, or there is an error.

use super::backoff::Backoff;
use super::client::{Answer, Client};
use super::records::Record;
use super::request::Request;
use super::settings::Settings;
use gpulog_log::model::origin::Origin;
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
        if self.client.is_full(&self.request) || self.origin != *origin {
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
        if self.request.records() == 0 {
            return Ok(());
        }
        let mut unsent = vec![std::mem::take(&mut self.request)];
        while let Some(request) = unsent.pop() {
            self.post(request, &mut unsent)?;
        }
        Ok(())
    }

    /// If the request is too large, its halves go to `unsent`.
    fn post(&mut self, request: Request, unsent: &mut Vec<Request>) -> Result<(), String> {
        let body = request.into_body(&self.origin, &self.client.settings);
        let (began, mut backoff) = (Instant::now(), Backoff::default());
        loop {
            let (after, why) = match self.client.post(&body) {
                Answer::Taken => {
                    self.taken += body.records();
                    return Ok(());
                }
                Answer::TooLarge => {
                    body.split_onto(unsent);
                    return Ok(());
                }
                Answer::Rejected { records, why } => {
                    self.taken += body.records() - records;
                    return Err(why);
                }
                Answer::NotNow { after, why } => (after, why),
                Answer::Unreachable { why } => (None, why),
            };
            let pause = backoff.next_pause().max(after.unwrap_or(Duration::ZERO));
            if began.elapsed() + pause > self.patience {
                return Err(why);
            }
            std::thread::sleep(pause);
        }
    }
}
