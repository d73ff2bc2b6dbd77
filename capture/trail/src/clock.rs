//! The wall clock for launches that follow each other within microseconds.
//!
//! The system's clock would be an eighth of the shim's cost for such a launch, because its code is seldom in the
//! processor's first cache. So between two readings of that clock, x86-64's time-stamp counter gives the time. The
//! arithmetic is in integers, because the program may test or trap its thread's floating-point exceptions.

use gpulog_process::clock::unix_nanos;

/// The system's clock is read again after this many ticks, which is about 100 µs. A rate is measured over no fewer.
const READ_EVERY: u64 = 1 << 18;
/// If a reading takes more ticks than this, the thread was interrupted, and the counter and the clock don't match.
const MAX_READING_TICKS: u64 = 1_000;
/// The counter is used only if it has predicted the latest reading to within this many nanoseconds. Otherwise the clock
/// may have been set, and the measured rate would be wrong.
const TOLERANCE: u64 = 1_000;
/// The bits of a rate that are its fraction.
const FRACTION_BITS: u32 = 32;

/// See the module. Its times are within about a microsecond of the system's clock.
#[derive(Debug, Default)]
pub struct LaunchClock {
    /// The counter and the system's clock at the latest reading that was kept.
    ticks: u64,
    nanos: u64,
    /// Nanoseconds per tick, between that reading and the one before.
    rate: u64,
    is_rate_trusted: bool,
}

#[inline(always)]
fn read_counter() -> Option<u64> {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the instruction only reads the counter, as the C library's own clock does.
    return Some(unsafe { std::arch::x86_64::_rdtsc() });
    #[cfg(not(target_arch = "x86_64"))]
    None
}

impl LaunchClock {
    /// Now, in nanoseconds since 1970.
    #[inline(always)]
    pub fn now(&mut self) -> u64 {
        let Some(ticks) = read_counter() else { return unix_nanos() };
        self.at(ticks, || (unix_nanos(), read_counter().unwrap_or(ticks)))
    }

    /// `read` gives the system's clock, and then the counter again.
    #[inline(always)]
    fn at(&mut self, ticks: u64, read: impl FnOnce() -> (u64, u64)) -> u64 {
        let elapsed = ticks.wrapping_sub(self.ticks);
        if self.is_rate_trusted && elapsed < READ_EVERY {
            return self.predict(elapsed);
        }
        let (nanos, ticks_after) = read();
        if elapsed >= READ_EVERY && ticks_after.wrapping_sub(ticks) <= MAX_READING_TICKS {
            self.keep_reading(ticks, nanos);
        }
        nanos
    }

    #[inline(always)]
    fn predict(&self, elapsed: u64) -> u64 {
        self.nanos.wrapping_add(((u128::from(elapsed) * u128::from(self.rate)) >> FRACTION_BITS) as u64)
    }

    #[cold]
    fn keep_reading(&mut self, ticks: u64, nanos: u64) {
        let elapsed = ticks.wrapping_sub(self.ticks);
        let is_rate_trusted = self.predict(elapsed).abs_diff(nanos) <= TOLERANCE;
        let interval = u128::from(nanos.saturating_sub(self.nanos)) << FRACTION_BITS;
        *self = LaunchClock { ticks, nanos, rate: (interval / u128::from(elapsed)) as u64, is_rate_trusted };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: u64 = 1_800_000_000_000_000_000;

    /// A counter of 2.7 GHz.
    fn ticks_at(time: u64) -> u64 {
        time * 27 / 10
    }

    #[test]
    fn launches_back_to_back_seldom_read_the_system_clock() {
        let (mut clock, mut readings) = (LaunchClock::default(), 0);
        for time in (0..10_000).map(|launch| launch * 4_003) {
            let read = || {
                readings += 1;
                (START + time, ticks_at(time))
            };
            assert!(clock.at(ticks_at(time), read).abs_diff(START + time) <= 2, "at {time}");
        }
        assert!((400..500).contains(&readings), "{readings}");
    }

    #[test]
    fn pauses_and_interruptions_leave_its_times_right() {
        let (mut clock, mut time, mut random) = (LaunchClock::default(), 0, fastrand::Rng::with_seed(1));
        for _ in 0..200_000 {
            let is_pause = random.u64(..200) == 0;
            time += 2_000 + random.u64(..if is_pause { 2_000_000_000 } else { 10_000 });
            let (began, is_interrupted) = (time, random.u64(..20) == 0);
            let delay = random.u64(..if is_interrupted { 1_000_000 } else { 500 });
            let read = || {
                time += delay;
                (START + time, ticks_at(time))
            };
            let given = clock.at(ticks_at(began), read);
            assert!((START + began - 1_000..=START + time + 1_000).contains(&given), "{given} at {began}");
        }
    }

    #[test]
    fn it_follows_a_clock_that_is_set_and_a_counter_that_jumps() {
        const HOUR: i64 = 3_600_000_000_000;
        for (clock_step, counter_step) in [(HOUR, 0), (-HOUR, 0), (0, 1 << 40), (0, -1 << 40)] {
            let mut clock = LaunchClock::default();
            for time in (0..1_000).map(|launch| launch * 4_000) {
                let steps = i64::from(time >= 1_000_000);
                let now = (START + time).wrapping_add_signed(steps * clock_step);
                let ticks = (time * 2).wrapping_add_signed(steps * counter_step);
                let given = clock.at(ticks, || (now, ticks));
                let may_lag = time < 1_000_000 + READ_EVERY / 2;
                assert!(given == now || (may_lag && given == START + time), "{given} at {time}");
            }
        }
    }

    #[test]
    fn this_processors_counter_agrees_with_the_system_clock() {
        let mut clock = LaunchClock::default();
        for _ in 0..100_000 {
            let (before, given, after) = (unix_nanos(), clock.now(), unix_nanos());
            assert!((before - 10_000..=after + 10_000).contains(&given), "{before} {given} {after}");
        }
    }
}
