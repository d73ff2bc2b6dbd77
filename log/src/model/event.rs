//! What subscribers and sinks get.

use super::error::Error;
use super::message::Message;
use super::nan::FirstNan;
use super::origin::Origin;
use std::sync::Arc;

/// An item in the log: a message, a loss, an error, a notice or a NaN report. Subscribers and sinks receive events.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// A kernel thread printed a message.
    Message(Message),
    /// Messages are missing from this stream.
    Lost(Lost),
    /// A kernel failed.
    Error(Error),
    /// A notice from gpulog about its own operation, for example that a sink failed.
    Notice(String),
    /// `gpulog run --nans` found a NaN. This event appears only in the files that such a run writes.
    Nan(FirstNan),
}

/// A report of messages that are missing from the log.
///
/// Each missing message is counted in only one `Lost`, so you can add the counts.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lost {
    /// The number of missing messages.
    pub count: u64,
    /// `false` if `count` is a lower bound, as it can be after a fault or a kill. No later event counts the rest.
    pub exact: bool,
    /// The reason why the messages are missing.
    pub cause: LossCause,
    /// For [`LossCause::Limit`], the source file and line of the macro call that printed the messages.
    pub place: Option<(String, u32)>,
    pub(crate) origin: Arc<Origin>,
}

/// The reason why messages are missing from the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LossCause {
    /// The ring was full.
    RingFull,
    /// The message was larger than the maximum size of a record: an eighth of the ring, and at most 128 KiB.
    TooLarge,
    /// The site table was full. This table in the ring file stores the format and location of each macro call.
    SiteTableFull,
    /// Newer messages overwrote these messages in the ring.
    Overwritten,
    /// The record that held the messages was damaged, or a fault or a kill interrupted its writing.
    Incomplete,
    /// The macro call exceeded the filter's `limit`, or its own limit from `once` or `first`.
    Limit,
    /// This subscriber or sink did not keep up. Other subscribers and sinks may have received the messages.
    Slow,
}

impl LossCause {
    /// Returns the name of this cause in JSON output, such as `ring_full`.
    pub const fn as_str(self) -> &'static str {
        match self {
            LossCause::RingFull => "ring_full",
            LossCause::TooLarge => "too_large",
            LossCause::SiteTableFull => "site_table_full",
            LossCause::Overwritten => "overwritten",
            LossCause::Incomplete => "incomplete",
            LossCause::Limit => "limit",
            LossCause::Slow => "slow",
        }
    }
}

impl Lost {
    /// Returns the process and the device that the missing messages came from.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }
}

/// What gpulog's other crates need of a [`Lost`]. `gpulog` does not re-export it.
pub trait LostExt {
    /// A loss whose count is exact.
    fn exactly(count: u64, cause: LossCause, origin: &Arc<Origin>) -> Lost;

    /// A loss whose count is a lower bound.
    fn at_least(count: u64, cause: LossCause, origin: &Arc<Origin>) -> Lost;

    /// Adds another loss of the same cause.
    fn add(&mut self, other: &Lost);
}

impl LostExt for Lost {
    fn exactly(count: u64, cause: LossCause, origin: &Arc<Origin>) -> Lost {
        Lost { count, exact: true, cause, place: None, origin: Arc::clone(origin) }
    }

    fn at_least(count: u64, cause: LossCause, origin: &Arc<Origin>) -> Lost {
        Lost { exact: false, ..Lost::exactly(count, cause, origin) }
    }

    fn add(&mut self, other: &Lost) {
        (self.count, self.exact) = (self.count.saturating_add(other.count), self.exact && other.exact);
        self.place = self.place.take().filter(|place| Some(place) == other.place.as_ref());
    }
}

/// The message counts of a `Logger`. After a flush, `delivered + lost + limited` is the number that kernels sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The number of messages that were read from the ring and passed to subscribers and sinks.
    pub delivered: u64,
    /// The number of messages that were lost before they could be read from the ring.
    pub lost: u64,
    /// `false` if `lost` is only a lower bound, for example after a fault.
    pub exact: bool,
    /// The number of messages that the filter's `limit` suppressed.
    pub limited: u64,
    /// The number of delivered messages that a stuck or failed subscriber or sink missed. A message counts once for
    /// each subscriber or sink that missed it.
    pub skipped: u64,
}
