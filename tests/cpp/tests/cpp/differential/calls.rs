//! Random settings, sites and calls.
//!
//! The writers choose different forms for the same text in three cases, all of which a reader takes alike. The calls
//! leave those out:
//! - At `debug` and `trace`, Rust's leaner writer never makes a packed or a lone record.
//! - C++ never does for a message with a string, however short. Here every argument is plain words.
//! - C++ pads a failure of one word to two.

use fastrand::Rng;
use gpulog_device::encode::Site;
use gpulog_protocol::control as ctl;
use gpulog_protocol::descriptor::Descriptor;
use gpulog_protocol::filter::Filter;
use gpulog_protocol::record::Warp;
use gpulog_protocol::site::{self, Level};

use super::memory::Settings;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Print,
    /// Three words, which C++ sends as it does for `gpulog run`.
    PrintCaptured,
    Fail,
    Mark,
}

/// The lanes of one warp reach the writer together.
#[derive(Clone)]
pub struct Call {
    pub action: Action,
    pub active: u32,
    /// Each lane's site and words.
    pub messages: [(Site, Vec<u32>); 32],
    pub warp: Warp,
    pub launch: u64,
    pub time: u64,
    /// If the call still waits at this time, the reader frees the ring up to `limit_after_waking`.
    pub reader_wakes_at: u64,
    pub limit_after_waking: u64,
    /// How long another process has the GPU in the call's first pause. Another warp then begins to read the limit.
    pub time_away: u64,
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

pub fn settings(rng: &mut Rng) -> Settings {
    let narrow = ["thread=5..70", "file=b/solver.cu", "file=SOLVER.cu:2", "limit=20", "thread=32..96,limit=0"];
    let filter = if rng.u32(..3) == 0 { pick(rng, &narrow) } else { "info" };
    Settings {
        when_full: pick(
            rng,
            &[ctl::WHEN_FULL_WAIT, ctl::WHEN_FULL_WAIT, ctl::WHEN_FULL_DROP, ctl::WHEN_FULL_OVERWRITE],
        ),
        on_throw: pick(rng, &[ctl::ON_THROW_TRAP, ctl::ON_THROW_EXIT]),
        ring_cells: pick(rng, &[256, 256, 512, 2_048]),
        // The second is just short of a carry out of a position's low half, and the third of one out of a tag.
        start: pick(rng, &[0, (1 << 32) - 301, (1 << 41) - 702]),
        site_bytes: pick(rng, &[400, 16 << 10, 16 << 10]),
        filter: Filter::parse(filter).unwrap(),
    }
}

/// A few sites, or else more sites than the set has places for with their hashes.
pub fn sites(rng: &mut Rng) -> Vec<Site> {
    let is_crowded = rng.u32(..6) == 0;
    let count = if is_crowded { 2 * ctl::SET_PROBES } else { 6 };
    (0..count).map(|_| random_site(rng, is_crowded)).collect()
}

fn random_site(rng: &mut Rng, is_crowded: bool) -> Site {
    let own_cap = (rng.u32(..6) == 0).then(|| rng.u32(..50));
    let format = "x".repeat(rng.usize(..30));
    let mut bytes = Descriptor {
        level: pick(rng, &[Level::Error, Level::Warn, Level::Info]),
        flags: if own_cap.is_some() { site::FLAG_FIRST } else { 0 },
        line: rng.u32(1..3),
        file: pick(rng, &["solver.cu", "a/b/Solver.cu", "ab/solver.cu", "resolver.cu", "k.rs"]),
        ..Descriptor::new(&format, &[])
    }
    .to_bytes();
    let length = bytes.len() as u32;
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    // No writer checks an ID against its hash. The high half chooses the first place to try in the set.
    let place = if is_crowded || rng.bool() { ctl::SET_PLACES - 2 } else { rng.u32(..) };
    let opening = [rng.u32(1..), place, length];
    let descriptor = bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes);
    let entry: Vec<u32> = opening.into_iter().chain(descriptor).chain(own_cap).collect();
    Site { id: u64::from(place) << 32 | u64::from(entry[0]), entry: entry.leak() }
}

/// The reader sleeps through the call.
pub fn call(rng: &mut Rng, sites: &[Site], launch: u64, time: u64) -> Call {
    let action = match rng.u32(..20) {
        0 => Action::Mark,
        1..4 => Action::Fail,
        4..7 => Action::PrintCaptured,
        _ => Action::Print,
    };
    let one_lane = 1 << rng.u32(..32);
    let [few, many] = [rng.u32(..) & rng.u32(..) & rng.u32(..) & rng.u32(..), rng.u32(..)].map(|some| some | one_lane);
    let active = if action == Action::Mark { 1 } else { pick(rng, &[one_lane, one_lane, few, few, many, u32::MAX]) };

    // Lanes differ in their length only if all messages are long: a short one takes another branch.
    let lengths: &[usize] = match action {
        Action::Mark => &[0],
        Action::PrintCaptured => &[3],
        Action::Fail => pick(rng, &[&[0][..], &[2], &[3], &[4, 9], &[2_500]]),
        Action::Print => pick(rng, &[&[0][..], &[1], &[2], &[2], &[3], &[4], &[5], &[6], &[4, 7, 20], &[8, 8, 8, 200]]),
    };
    // Lanes of several sites arrive together when a compiler merges their code.
    let site_count = pick(rng, &[1, 1, 1, 2, 12]);
    let sites: Vec<Site> = (0..site_count).map(|_| pick(rng, sites)).collect();
    let messages = std::array::from_fn(|lane| {
        let length = if active >> lane & 1 == 0 { 0 } else { pick(rng, lengths) };
        (pick(rng, &sites), (0..length).map(|_| rng.u32(..)).collect())
    });
    let block = [rng.u32(..1 << 31), rng.u32(..1 << 16), rng.u32(..1 << 16)];
    let warp = Warp { block, block_dim: pick(rng, &[[1_024, 1], [16, 8], [1, 1_024]]), index: rng.u32(..4) };
    let (reader_wakes_at, limit_after_waking, time_away) = (u64::MAX, 0, 0);
    Call { action, active, messages, warp, launch, time, reader_wakes_at, limit_after_waking, time_away }
}
