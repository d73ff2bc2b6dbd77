//! Measuring how long something has kept gpulog waiting.

use std::time::{Duration, Instant};

/// How often a wait is to read its stopwatch.
pub const TICK: Duration = Duration::from_millis(20);
/// The most that counts between two readings. A longer gap means that the process was stopped, by Ctrl-Z or a
/// debugger, and then so was whatever it waits for.
const LONGEST_GAP: Duration = Duration::from_millis(100);

/// The time for which the process has run.
#[derive(Clone, Copy, Debug)]
pub struct Stopwatch {
    read_at: Instant,
    elapsed: Duration,
}

impl Stopwatch {
    /// One that starts at zero now.
    pub fn start() -> Stopwatch {
        Stopwatch { read_at: Instant::now(), elapsed: Duration::ZERO }
    }

    /// The time since the start, less the gaps in which the process was stopped.
    pub fn elapsed(&mut self) -> Duration {
        let now = Instant::now();
        self.elapsed += (now - std::mem::replace(&mut self.read_at, now)).min(LONGEST_GAP);
        self.elapsed
    }
}
