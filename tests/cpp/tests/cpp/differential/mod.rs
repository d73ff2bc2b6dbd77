//! The Rust writer and the C++ writer get the same calls, and must leave the same bytes after each.
//!
//! - `calls` makes up settings, sites and calls from a seed.
//! - `warp` runs a call in either language, on the lanes of `writer.cpp`.
//! - `memory` is what each writer writes to. This file plays the reader, and compares.

mod calls;
mod memory;
mod warp;

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use gpulog_protocol::record::{LONE, PACKED};
use gpulog_protocol::{control as ctl, file};

use crate::folder;
use calls::{Action, Call, pick};
use memory::{HEADER, Memory, Settings};
use warp::{Harness, Language, Outcome};

const SEEDS: u64 = 60;
const CALLS_OF_A_SEED: u32 = 100;

/// Counters that only move when a writer takes some rare path, and what that path is.
const RARE_PATHS: [(u64, &str); 10] = [
    (ctl::LOST + ctl::LOST_FULL as u64 * 8, "a loss to a full ring"),
    (ctl::LOST + ctl::LOST_TOO_LARGE as u64 * 8, "a message that is too large"),
    (ctl::LOST + ctl::LOST_NO_SITE as u64 * 8, "a site with no number"),
    (ctl::STALLED_AT, "a wait that gives up"),
    (ctl::STOPPED_AT, "a wait for a stopped process"),
    (ctl::MOVED_AT, "a new limit"),
    (ctl::CAP_MET_AT, "a site over its cap"),
    (ctl::SLOTS_TAKEN, "a failure in a slot"),
    (ctl::UNLISTED, "a failure with no slot"),
    (HEADER + file::SENT, "a count of what was sent, under overwrite"),
];
/// The paths that [`Writers::make_call`] tells by other signs.
const OTHER_PATHS: [&str; 7] = [
    "a lone record",
    "a packed record",
    "a trap",
    "the end of a grant",
    "a new grant",
    "a captured call in a grant",
    "a wait past every bound",
];

/// Both writers' memories.
struct Writers<'a> {
    harness: &'a Harness,
    rust: Memory,
    cpp: Memory,
    paths_taken: BTreeSet<&'static str>,
}

impl<'a> Writers<'a> {
    fn new(harness: &'a Harness, settings: &Settings) -> Writers<'a> {
        Writers { harness, rust: Memory::new(settings), cpp: Memory::new(settings), paths_taken: BTreeSet::new() }
    }

    fn set(&mut self, offset: u64, value: u64) {
        self.rust.set(offset, value);
        self.cpp.set(offset, value);
    }

    /// Stores one of the reader's words in the file's header.
    fn set_in_header(&mut self, offset: u64, value: u64) {
        self.set(HEADER + offset, value);
    }

    /// Fails if the writers differ afterwards.
    fn compare(&mut self, for_rust: &Call, for_cpp: &Call) -> Result<Outcome> {
        // SAFETY: each control block leads only into its own `Memory`, which this borrows mutably.
        let (rust, cpp) = unsafe {
            (
                self.harness.make_call(Language::Rust, self.rust.control(), for_rust)?,
                self.harness.make_call(Language::Cpp, self.cpp.control(), for_cpp)?,
            )
        };
        if let Some(difference) = Memory::first_difference(&self.rust, &self.cpp) {
            bail!(difference);
        }
        ensure!(rust == cpp, "Rust gave {rust:?} and C++ gave {cpp:?}");
        Ok(rust)
    }

    /// Compares the writers on one call, and notes the paths that they took. Returns the time at its end.
    fn make_call(&mut self, call: &Call) -> Result<u64> {
        let (head, had_grant) = (self.rust.head(), self.rust.has_grant());
        let outcome = self.compare(call, call)?;
        let (has_written, has_grant) = (self.rust.head() != head, self.rust.has_grant());
        let [site, _, shape] = self.rust.cell(head);
        let is_lone = has_written && site & LONE != 0;
        let signs = [
            is_lone,
            has_written && !is_lone && shape & PACKED != 0,
            outcome.trapped_lanes != 0,
            had_grant && !has_grant,
            !had_grant && has_grant,
            has_written && had_grant && call.action == Action::PrintCaptured && call.active == u32::MAX,
            outcome.ended_at - call.time > ctl::MAX_WAIT,
        ];
        let counted = RARE_PATHS.map(|(offset, path)| (self.rust.get(offset) != 0, path));
        let taken = signs.into_iter().zip(OTHER_PATHS).chain(counted).filter(|&(is_taken, _)| is_taken);
        self.paths_taken.extend(taken.map(|(_, path)| path));
        Ok(outcome.ended_at)
    }

    /// What the reader does before a call, and during it. Unless it `is_eager`, it sleeps through most waits.
    fn play_the_reader(&mut self, rng: &mut Rng, ring_cells: u64, is_eager: bool, call: &mut Call) {
        let (limit, all_free) = (self.rust.get(HEADER + file::LIMIT), self.rust.head() + ring_cells);
        if rng.u32(..16) == 0 {
            self.set_in_header(file::SLOTS_FREED, self.rust.get(ctl::SLOTS_TAKEN));
        }
        if rng.u32(..24) == 0 {
            self.set_in_header(file::LIMIT, rng.u64(limit..=all_free));
        } else if is_eager || rng.u32(..5) == 0 {
            // Before a waiter queues, after that, and after it would give up unless the process is stopped.
            let delay = pick(rng, &[5_000, 3 * ctl::QUEUE_AFTER, ctl::MAX_WAIT + ctl::STALL]);
            (call.reader_wakes_at, call.limit_after_waking) = (call.time + delay, rng.u64(limit..=all_free));
        }
        // A heartbeat that stands still is a stopped process, for which writers wait until it wakes.
        let is_stopped = call.reader_wakes_at != u64::MAX && rng.bool();
        self.set_in_header(file::HEARTBEAT, is_stopped.into());
    }
}

/// Returns the paths that the writers took.
fn compare_seed(harness: &Harness, seed: u64) -> Result<BTreeSet<&'static str>> {
    let mut rng = Rng::with_seed(seed);
    let (settings, sites) = (calls::settings(&mut rng), calls::sites(&mut rng));
    let mut writers = Writers::new(harness, &settings);
    // A lone record has no room for a launch from 2^32 on, and no record has room for one from 2^48 on.
    let mut launch = pick(&mut rng, &[1, (1 << 32) - 5, (1 << 48) - 5]);
    let is_reader_eager = rng.bool();
    let mut time = 1_700_000_000_123_456_789;
    for number in 0..CALLS_OF_A_SEED {
        launch += u64::from(rng.u32(..8) == 0);
        let mut call = calls::call(&mut rng, &sites, launch, time);
        writers.play_the_reader(&mut rng, settings.ring_cells, is_reader_eager, &mut call);
        let Call { action, active, .. } = call;
        let place = || format!("seed {seed}, call {number}: {action:?} in lanes {active:#010x}, with {settings:?}");
        time = writers.make_call(&call).with_context(place)? + pick(&mut rng, &[10, 3_000, 2 * ctl::LINGER]);
    }
    Ok(writers.paths_taken)
}

/// Gives C++ one word with another bit, which the comparison has to find.
fn check_that_a_difference_shows(harness: &Harness) {
    let mut rng = Rng::with_seed(0);
    let settings = Settings { filter: Default::default(), ..calls::settings(&mut rng) };
    let sites = calls::sites(&mut rng);
    let mut call = Call { action: Action::Fail, active: 1, ..calls::call(&mut rng, &sites, 1, 0) };
    call.messages[0].1 = vec![7, 8];
    let mut changed = call.clone();
    changed.messages[0].1[1] ^= 1;
    let found = Writers::new(harness, &settings).compare(&call, &changed).unwrap_err().to_string();
    assert!(found.contains("of the error slots"), "{found}");
}

/// The reader frees the ring while another process has the GPU, for longer than a writer waits for a stalled reader.
fn check_that_time_away_is_no_stall(harness: &Harness) -> Result<()> {
    let mut rng = Rng::with_seed(0);
    let settings = Settings { filter: Default::default(), when_full: ctl::WHEN_FULL_WAIT, ..calls::settings(&mut rng) };
    let sites = calls::sites(&mut rng);
    let mut writers = Writers::new(harness, &settings);
    let mut call = Call { action: Action::Print, active: 1, ..calls::call(&mut rng, &sites, 1, 1 << 60) };
    call.messages[0].1 = vec![7, 8];
    call.time_away = 2 * ctl::STALL;
    while writers.rust.head() < settings.start + 3 * settings.ring_cells {
        (call.reader_wakes_at, call.limit_after_waking) = (call.time + 1, writers.rust.head() + settings.ring_cells);
        call.time = writers.make_call(&call)? + 10;
        assert_eq!(writers.rust.get(ctl::LOST + u64::from(ctl::LOST_FULL) * 8), 0);
    }
    assert!(call.time > (1 << 60) + call.time_away, "no call has waited");
    Ok(())
}

/// Another warp has begun to announce the site, and another process then has the GPU. That warp never finishes.
fn check_that_time_away_does_not_shorten_a_wait_for_a_warp(harness: &Harness) -> Result<()> {
    let mut rng = Rng::with_seed(0);
    let settings = Settings { filter: Default::default(), ..calls::settings(&mut rng) };
    let sites = calls::sites(&mut rng);
    let mut call = Call { action: Action::Mark, active: 1, ..calls::call(&mut rng, &sites, 1, 1 << 60) };
    let mut writers = Writers::new(harness, &settings);
    writers.make_call(&call)?;
    for place in 0..u64::from(ctl::SET_PLACES) {
        writers.set(ctl::SET + place * ctl::PLACE_BYTES + ctl::PLACE_SITE, 0);
    }
    let tick = 1 << ctl::TICK_SHIFT;
    for time_away in [0, 3 * tick, 2 * ctl::STALL, 100 * ctl::STALL] {
        call.time_away = time_away;
        let waited = writers.make_call(&call)? - call.time - time_away;
        assert!((ctl::STALL - 2 * tick..ctl::STALL + 3 * tick).contains(&waited), "{waited} ns beside {time_away}");
    }
    Ok(())
}

#[test]
fn both_writers_leave_the_same_bytes() -> Result<()> {
    let Some(folder) = folder("both_writers_leave_the_same_bytes", &[])? else { return Ok(()) };
    let (source, library) = ("tests/cpp/differential/writer.cpp", folder.objects.join("writer.so"));
    folder
        .compiler("g++")
        .args(["-O1", "-fno-strict-aliasing", "-shared", "-fPIC", source, "-o"])
        .arg(&library)
        .run()?;
    // SAFETY: it has just been built from that file.
    let harness = unsafe { Harness::load(&library) }?;
    check_that_a_difference_shows(&harness);
    check_that_time_away_is_no_stall(&harness)?;
    check_that_time_away_does_not_shorten_a_wait_for_a_warp(&harness)?;

    let mut taken = BTreeSet::new();
    for seed in 0..SEEDS {
        taken.extend(compare_seed(&harness, seed)?);
    }
    let paths = RARE_PATHS.into_iter().map(|(_, path)| path).chain(OTHER_PATHS);
    let missed: Vec<_> = paths.filter(|path| !taken.contains(path)).collect();
    assert!(missed.is_empty(), "no seed leads to: {missed:?}");
    Ok(())
}
