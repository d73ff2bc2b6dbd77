//! A recording's format: the magic, a state word, then frames. Any change to a type here needs a new [`VERSION`],
//! except for a field at the very end of a frame that is read with `or_default`.

use crate::model::error::ErrorKind;
use crate::model::event::LossCause;
use crate::model::state::State;
use crate::model::trail::Progress;
use serde::{Deserialize, Deserializer, Serialize};

pub(crate) const MAGIC: [u8; 8] = *b"GPULOGRC";
/// The version of the recordings that this gpulog writes.
pub const VERSION: u32 = 2;
/// That of a recording with no frame from behind `End`, so that the first release still reads it.
pub const FIRST_VERSION: u32 = 1;
/// The version of the layout of a recording's descriptors and records.
pub(crate) const RECORD_LAYOUT: u32 = 1;
/// A `u64`: zero while the recording is open, then one more than an index in [`STATES`]. It is rewritten in place, so
/// that neither a full disk nor a cut copy can pass for a kill.
pub(crate) const STATE_AT: u64 = 8;
/// That word while the recording is open after a fault.
pub(crate) const OPEN_AND_FAULTED: u32 = 7;
pub(crate) const FRAMES_AT: u64 = 16;
/// Four `u32`: the version, the payload's length, its CRC-32, and the CRC-32 of those three.
pub(crate) const HEAD_BYTES: usize = 16;
pub(crate) const MAX_PAYLOAD: usize = 8 << 20;

pub(crate) const STATES: [State; 6] =
    [State::Exited, State::Faulted, State::Abandoned, State::Killed, State::Running, State::Unknown];
pub(crate) const KINDS: [ErrorKind; 4] = [ErrorKind::Throw, ErrorKind::Assertion, ErrorKind::Panic, ErrorKind::Fault];
pub(crate) const CAUSES: [LossCause; 7] = [
    LossCause::RingFull,
    LossCause::TooLarge,
    LossCause::SiteTableFull,
    LossCause::Overwritten,
    LossCause::Incomplete,
    LossCause::Limit,
    LossCause::Slow,
];
pub(crate) const PROGRESS: [Progress; 4] =
    [Progress::Finished, Progress::Candidate, Progress::Queued, Progress::Unknown];

/// Lists of many things are bytes, so that a frame can't unfold into much more than its own size.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Frame<'a> {
    Start(#[serde(borrow)] Start<'a>),
    /// A descriptor, before the first record that needs it. Numbers start at one.
    Site {
        number: u32,
        #[serde(with = "serde_bytes")]
        descriptor: &'a [u8],
    },
    /// For each record, cells of three little-endian words: the numbers of its site and its kernel's, with zero for
    /// unknown, and a zero; its header, with the time since 1970; then one message after another, never packed.
    Records(#[serde(with = "serde_bytes")] &'a [u8]),
    Lost {
        cause: u8,
        count: u64,
        exact: bool,
        place: Option<(&'a str, u32)>,
    },
    Error(#[serde(borrow)] Box<Failure<'a>>),
    Notice(&'a str),
    End(Ending),
    /// The launches as they stand for the errors that follow, and for the end.
    Trail(#[serde(borrow)] Option<Launches<'a>>),
    /// For each marked launch, two little-endian `u64`: its number, and when it last started, since 1970.
    Starts(#[serde(with = "serde_bytes")] &'a [u8]),
    /// Frames of their own, with the last messages of warps that a saved ring had lapped over.
    LastWords(#[serde(with = "serde_bytes")] &'a [u8]),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Launches<'a> {
    /// Each ends with a zero.
    pub(crate) texts: &'a str,
    pub(crate) launches: Vec<Launch>,
    pub(crate) has_gaps: bool,
    #[serde(deserialize_with = "or_default")]
    pub(crate) details: LaunchDetails,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct LaunchDetails {
    pub(crate) basis: Basis,
    /// For each launch, its traits as the ring file packs them.
    #[serde(with = "serde_bytes")]
    pub(crate) traits: Vec<u8>,
}

/// As the model's.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) enum Basis {
    #[default]
    Exact,
    SeenAt(u64),
    Unseen,
    CoreDump,
}

/// For a last field, in front of which the frames of earlier releases end.
fn or_default<'de, T: Deserialize<'de> + Default, D: Deserializer<'de>>(frame: D) -> Result<T, D::Error> {
    Ok(T::deserialize(frame).unwrap_or_default())
}

/// As the model's, with the indices of its texts and of its progress in [`PROGRESS`].
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Launch {
    pub(crate) number: u64,
    pub(crate) time: u64,
    pub(crate) stream: u32,
    pub(crate) kernels: u32,
    pub(crate) caller: u32,
    pub(crate) is_graph: bool,
    pub(crate) can_fail: bool,
    pub(crate) grid: [u32; 3],
    pub(crate) block: [u32; 3],
    pub(crate) progress: u8,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Start<'a> {
    /// Always [`RECORD_LAYOUT`].
    pub(crate) wire: u32,
    pub(crate) created: u64,
    pub(crate) program: &'a str,
    pub(crate) host: &'a str,
    pub(crate) pid: u32,
    pub(crate) rank: Option<u32>,
    pub(crate) device: Option<u32>,
    pub(crate) device_name: &'a str,
}

/// A message that stands alone, with its descriptors; an empty one is unknown.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Single<'a> {
    #[serde(with = "serde_bytes")]
    pub(crate) site: &'a [u8],
    #[serde(with = "serde_bytes")]
    pub(crate) kernel: &'a [u8],
    pub(crate) header: [[u32; 3]; 3],
    #[serde(with = "serde_bytes")]
    pub(crate) words: Vec<u8>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Failure<'a> {
    pub(crate) kind: u8,
    /// With a message, which has the text: the other texts of the same assertion, each ended by a zero.
    pub(crate) text: &'a str,
    #[serde(borrow)]
    pub(crate) message: Option<Single<'a>>,
    /// Six little-endian words each: the block, then the thread.
    #[serde(with = "serde_bytes")]
    pub(crate) threads: Vec<u8>,
    pub(crate) count: u64,
    pub(crate) exact: bool,
    pub(crate) driver_error: Option<&'a str>,
    pub(crate) last_messages: [Option<Single<'a>>; 8],
    pub(crate) last_kernels: [Option<&'a str>; 4],
}

/// What a recording's events don't tell. It is the last frame.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Ending {
    /// Whether this is a ring that was saved while it was in use.
    pub saved: bool,
    /// Whether the file that it was saved from was.
    pub incomplete: bool,
    /// The marked kernels that last started, newest first.
    pub last_kernels: [Option<String>; 4],
    /// The number of the launch that was marked last.
    pub last_launch: Option<u64>,
    /// The messages that the program may not have written out.
    pub unwritten: u64,
    /// The older messages that a saved ring no longer held.
    pub overwritten: u64,
}

/// The first `N` of `items`.
pub fn few<T, const N: usize>(items: impl IntoIterator<Item = T>) -> [Option<T>; N] {
    let mut items = items.into_iter().fuse();
    std::array::from_fn(|_| items.next())
}

pub(crate) fn index_in<T: PartialEq>(known: &[T], item: T) -> u8 {
    known.iter().position(|other| *other == item).unwrap_or(known.len()) as u8
}

pub(crate) fn is_known(version: u32) -> bool {
    (FIRST_VERSION..=VERSION).contains(&version)
}

pub(crate) fn head(version: u32, payload: &[u8]) -> [u8; HEAD_BYTES] {
    let mut words = [version, payload.len() as u32, crc32fast::hash(payload), 0].map(u32::to_le_bytes);
    words[3] = crc32fast::hash(words[..3].as_flattened()).to_le_bytes();
    std::array::from_fn(|at| words[at / 4][at % 4])
}

/// The payload's length and CRC, if this is a head of a known version and within the limit.
pub(crate) fn parse_head(head: &[u8; HEAD_BYTES]) -> Option<(usize, u32)> {
    let [version, length, crc, check] = words(head);
    let valid = is_known(version) && length as usize <= MAX_PAYLOAD && check == crc32fast::hash(&head[..12]);
    valid.then_some((length as usize, crc))
}

/// The first `N` little-endian words of `bytes`.
#[inline]
pub(crate) fn words<const N: usize>(bytes: &[u8]) -> [u32; N] {
    std::array::from_fn(|at| u32::from_le_bytes(bytes.as_chunks().0[at]))
}
