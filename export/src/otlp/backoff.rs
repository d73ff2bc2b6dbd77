//! The pauses between the tries of one request.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

const FIRST: Duration = Duration::from_millis(100);
const LONGEST: Duration = Duration::from_secs(5);

/// The pauses so far.
#[derive(Debug, Default)]
pub struct Backoff {
    last: Duration,
}

impl Backoff {
    /// About twice the last. It is shortened at random, so that a thousand ranks do not come back at once.
    pub fn next_pause(&mut self) -> Duration {
        self.last = (self.last * 2).clamp(FIRST, LONGEST);
        let share = RandomState::new().hash_one(()) as f64 / u64::MAX as f64;
        self.last.mul_f64(0.5 + share / 2.0)
    }
}
