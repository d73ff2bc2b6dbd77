//! Calibrating a device's clock against the host's, from the messages themselves.
//!
//! A message was stamped after the drain's last read that did not find it, and before the read that did. The offset
//! stays while it agrees with that, and otherwise moves until it does. So it follows drift, and needs no kernel of
//! gpulog's own, whose loading would wait for the program's.

use crate::driver::Clock;
use gpulog_log::model::records::Calibration;

/// The nanoseconds that may pass between a stamp and its arrival.
const TRANSIT: u64 = 100_000;

#[derive(Debug)]
pub(super) struct Calibrator {
    clock: Clock,
    calibration: Calibration,
    /// The latest time that it has given out.
    latest: Option<u64>,
}

impl Calibrator {
    pub(super) fn new(clock: Clock) -> Calibrator {
        let offset = if let Clock::Device { offset } = clock { offset } else { 0 };
        Calibrator { clock, calibration: Calibration { offset, earliest: 0 }, latest: None }
    }

    pub(super) fn calibration(&self) -> Calibration {
        self.calibration
    }

    /// A stamp of `device_time` has arrived between these two readings of the wall clock.
    pub(super) fn observe(&mut self, device_time: u64, absent_at: u64, found_at: u64) {
        if self.clock == Clock::Host {
            return;
        }
        let (time, soonest) = (device_time.wrapping_add(self.calibration.offset), absent_at.saturating_sub(TRANSIT));
        let corrected = match self.latest {
            _ if (soonest..=found_at).contains(&time) => time,
            // It has drifted behind. Moving no further than need be keeps what earlier reads have found.
            Some(_) if time < soonest => soonest.min(found_at),
            _ => found_at,
        };
        if corrected < time {
            self.calibration.earliest = self.latest.unwrap_or(0).min(found_at);
        }
        self.calibration.offset = corrected.wrapping_sub(device_time);
        self.latest = Some(self.latest.map_or(corrected, |latest| latest.clamp(corrected, found_at)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: u64 = 1_800_000_000_000_000_000;
    const SLEEP: u64 = 1_300_000;

    /// The errors of a message every 1.7 ms or so, on a clock that starts `ahead` and gains `drift` parts in a million.
    fn errors(ahead: i64, drift: i64) -> Vec<i64> {
        let (mut calibrator, mut last) = (Calibrator::new(Clock::Device { offset: 0 }), 0);
        let error_of = |message: u64| {
            let wall = START + message * 1_712_345;
            let device = wall.wrapping_add_signed(ahead + (wall - START) as i64 * drift / 1_000_000);
            let found_at = (wall + 5_000).next_multiple_of(SLEEP);
            calibrator.observe(device, found_at - SLEEP, found_at);
            let time = calibrator.calibration().to_host(device);
            assert!(std::mem::replace(&mut last, time) <= time, "time went back");
            time.wrapping_sub(wall) as i64
        };
        (0..100_000).map(error_of).collect()
    }

    #[test]
    fn a_clock_that_is_right_is_left_alone() {
        assert!(errors(0, 0).iter().all(|&error| error == 0));
    }

    #[test]
    fn an_offset_and_a_drift_are_followed() {
        for (ahead, drift) in [(37_000_000_000, 50), (-37_000_000_000, -50), (-(START as i64), 0), (400_000, 100)] {
            let errors = errors(ahead, drift);
            assert!(errors.iter().all(|error| error.abs() <= (SLEEP + TRANSIT) as i64), "{ahead} {drift}");
            assert!(errors[200..].iter().all(|error| error.abs() <= 2 * TRANSIT as i64), "{ahead} {drift}");
        }
    }
}
