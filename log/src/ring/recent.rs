//! The latest messages, for an error to show those just before it.

use crate::model::error::MAX_LAST_MESSAGES;
use crate::model::message::{Message, MessageExt};
use crate::model::records::Records;
use std::collections::VecDeque;
use std::sync::Arc;

/// The bytes of records that are kept, beside the newest batch.
const KEPT: usize = 2 << 20;
/// How many of an error's last messages are the failing thread's own, if it printed any.
const OWN: usize = 2;

/// The latest batches.
#[derive(Debug, Default)]
pub struct Recent {
    batches: VecDeque<Arc<Records>>,
    bytes: usize,
}

impl Recent {
    /// Adds a batch, and forgets old ones.
    pub fn push(&mut self, records: Arc<Records>) {
        while self.bytes > KEPT
            && let Some(oldest) = self.batches.pop_front()
        {
            self.bytes -= oldest.weight();
        }
        self.bytes += records.weight();
        self.batches.push_back(records);
    }

    /// The last messages from before `failure`, or with none the very last, oldest first.
    pub fn before(&self, failure: Option<&Message>) -> Vec<Message> {
        let failed = failure.map(|failure| (failure.head().header, failure.lane()));
        let (mut own, mut any) = (Vec::new(), Vec::new());
        let records =
            self.batches.iter().rev().flat_map(|batch| (0..batch.heads.len()).rev().map(move |at| (batch, at)));
        for (age, (batch, index)) in records.enumerate() {
            let header = batch.heads[index].header;
            let own_lane = match failed {
                Some((failed, _)) if header.time > failed.time => continue,
                Some((failed, lane)) if (failed.launch, failed.warp) == (header.launch, header.warp) => Some(lane),
                _ => None,
            };
            if any.len() >= MAX_LAST_MESSAGES && (own_lane.is_none() || own.len() == OWN) {
                continue;
            }
            let mut message = Message::first_of(Arc::clone(batch), index);
            let mut lanes = vec![message.clone()];
            while message.advance_in_record() {
                lanes.push(message.clone());
            }
            for message in lanes.into_iter().rev() {
                let list = if Some(message.lane()) == own_lane && own.len() < OWN { &mut own } else { &mut any };
                list.push((age, message));
            }
        }
        any.truncate(MAX_LAST_MESSAGES - own.len());
        any.append(&mut own);
        any.sort_by_key(|(age, message)| (std::cmp::Reverse(*age), message.lane()));
        any.iter().map(|(_, message)| message.detached()).collect()
    }
}
