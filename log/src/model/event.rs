//! What subscribers and sinks get.

use super::error::Error;
use super::message::Message;
use super::nan::FirstNan;
use super::origin::Origin;
use std::sync::Arc;

/// One thing that happened.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// A thread printed.
    Message(Message),
    /// Messages are missing from this stream.
    Lost(Lost),
    /// A kernel failed.
    Error(Error),
    /// gpulog has something to say about itself, such as that a sink broke.
    Notice(String),
    /// `gpulog run --nans` has found a NaN. Only the files of such a run have this event.
    Nan(FirstNan),
}

/// Messages that are missing. Each is counted in one `Lost` only, so counts add up.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lost {
    /// How many.
    pub count: u64,
    /// `false` if there may be more, which no later event will count: after a fault or a kill.
    pub exact: bool,
    /// Why.
    pub cause: LossCause,
    /// The file and line of their site, for [`LossCause::Limit`].
    pub place: Option<(String, u32)>,
    pub(crate) origin: Arc<Origin>,
}

/// Why messages are missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LossCause {
    /// The ring was full.
    RingFull,
    /// One message was larger than a record may be.
    TooLarge,
    /// The site table was full.
    SiteTableFull,
    /// Newer messages took their place.
    Overwritten,
    /// Their record was cut short by a fault or a kill, or damaged.
    Incomplete,
    /// Their site was over the filter's `limit`, or prints only its first messages.
    Limit,
    /// This subscriber or sink did not keep up. Others may have had them.
    Slow,
}

impl LossCause {
    /// The name that JSON uses.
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
    /// The process and device whose messages they were.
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

/// What has become of the messages so far. After a flush, `delivered + lost + limited` is what kernels sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Read from the ring, and handed to subscribers and sinks.
    pub delivered: u64,
    /// Never read from the ring.
    pub lost: u64,
    /// `false` if `lost` is a lower bound, as after a fault.
    pub exact: bool,
    /// Held back by the filter's `limit`.
    pub limited: u64,
    /// Delivered, but missed by a subscriber or sink that was stuck or broken; once for each that missed it.
    pub skipped: u64,
}
