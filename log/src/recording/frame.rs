//! What a recording's frames hold. A payload is one `Frame` in CBOR, where variants and fields go by their numbers.
//!
//! The format grows without a new version, by these rules:
//! - A new kind of frame takes the next number, and a name in `NAMES`.
//! - A new field takes the next number of its struct or variant, at any depth, and is an `Option`.
//! - No number is ever reused, and an existing field gets no new value, since an older reader would take that value for
//!   damage. Store the nearest old value there, and the exact one in a new field.
//!
//! An older reader then skips what it does not know, and says so.

use super::details;
use crate::model::error::{ErrorKind, MAX_LAST_KERNELS, MAX_LAST_MESSAGES, MAX_PRINTED};
use crate::model::event::LossCause;
use crate::model::kernel_log::Xid;
use crate::model::nan::NanDetails;
use crate::model::skipped::Skipped;
use crate::model::trail::{Basis, LaunchDetails, StoredLaunch};
use gpulog_protocol::{capture, trail};
use minicbor::bytes::ByteSlice;
use minicbor::{Decode, Decoder, Encode, decode};
use std::collections::BTreeMap;

/// The kinds of frame that this gpulog knows, by their numbers.
const NAMES: [&str; 12] =
    ["Start", "Site", "Records", "Lost", "Error", "Notice", "End", "Trail", "Starts", "LastWords", "Threads", "Nan"];

/// Each is stored as its index here.
pub(super) const ERROR_KINDS: [ErrorKind; 4] =
    [ErrorKind::Throw, ErrorKind::Assertion, ErrorKind::Panic, ErrorKind::Fault];
/// Each is stored as its index here.
pub(super) const LOSS_CAUSES: [LossCause; 7] = [
    LossCause::RingFull,
    LossCause::TooLarge,
    LossCause::SiteTableFull,
    LossCause::Overwritten,
    LossCause::Incomplete,
    LossCause::Limit,
    LossCause::Slow,
];

/// The most items of each list. With these limits, a small frame can't make its reader allocate much.
pub(crate) const MAX_LAUNCHES: usize = trail::MAX_LAUNCHES as usize;
pub(crate) const MAX_TRAIL_TEXTS: usize = 2 * MAX_LAUNCHES;
const MAX_OTHER_TEXTS: usize = capture::MAX_ASSERTION_TEXTS as usize;
const MAX_LEFT_OUT: usize = Skipped::MAX;

#[derive(Debug, Encode, Decode)]
#[cbor(flat)]
pub(crate) enum Frame<'a> {
    #[n(0)]
    Start(#[b(0)] Start<'a>),
    /// A descriptor, before the first record that needs it. Numbers start at one.
    #[n(1)]
    Site {
        #[n(0)]
        number: u32,
        #[cbor(b(1), with = "minicbor::bytes")]
        descriptor: &'a [u8],
    },
    /// For each record, cells of three little-endian words: the numbers of its site and its kernel's, with zero for
    /// unknown, and a zero; its header, with the time since 1970; then one message after another, never packed.
    #[n(2)]
    Records(#[cbor(b(0), with = "minicbor::bytes")] &'a [u8]),
    #[n(3)]
    Lost {
        /// An index in [`LOSS_CAUSES`].
        #[n(0)]
        cause: u8,
        #[n(1)]
        count: u64,
        #[n(2)]
        exact: bool,
        #[b(3)]
        place: Option<(&'a str, u32)>,
    },
    #[n(4)]
    Error(#[b(0)] Failure<'a>),
    #[n(5)]
    Notice(#[b(0)] &'a str),
    #[n(6)]
    End(#[n(0)] Ending),
    /// The launches as they stand for the errors that follow, and for the end.
    #[n(7)]
    Trail(#[b(0)] Option<StoredTrail<'a>>),
    /// For each marked launch, two little-endian `u64`: its number, and when it last started, since 1970.
    #[n(8)]
    Starts(#[cbor(b(0), with = "minicbor::bytes")] &'a [u8]),
    /// Frames of their own, with the last messages of warps that a saved ring had lapped over.
    #[n(9)]
    LastWords(#[cbor(b(0), with = "minicbor::bytes")] &'a [u8]),
    /// The ring's latest snapshot of the host's threads, packed.
    #[n(10)]
    Threads(#[cbor(b(0), with = "minicbor::bytes")] &'a [u8]),
    #[n(11)]
    Nan(#[cbor(n(0), decode_with = "details::decode_nan")] Box<NanDetails>),
}

/// When the `Logger` started, in nanoseconds since 1970, and its `Origin`.
#[derive(Debug, Encode, Decode)]
pub(crate) struct Start<'a> {
    #[n(0)]
    pub(crate) created: u64,
    #[b(1)]
    pub(crate) program: &'a str,
    #[b(2)]
    pub(crate) host: &'a str,
    #[n(3)]
    pub(crate) pid: u32,
    #[n(4)]
    pub(crate) rank: Option<u32>,
    #[n(5)]
    pub(crate) device: Option<u32>,
    #[b(6)]
    pub(crate) device_name: &'a str,
}

/// A message that brings its own descriptors. An empty descriptor stands for an unknown one.
#[derive(Debug, Encode, Decode)]
pub(crate) struct LoneMessage<'a> {
    #[cbor(b(0), with = "minicbor::bytes")]
    pub(crate) site: &'a [u8],
    #[cbor(b(1), with = "minicbor::bytes")]
    pub(crate) kernel: &'a [u8],
    #[n(2)]
    pub(crate) header: [[u32; 3]; 3],
    #[cbor(n(3), with = "minicbor::bytes")]
    pub(crate) words: Vec<u8>,
}

/// An `Error`.
#[derive(Debug, Encode, Decode)]
pub(crate) struct Failure<'a> {
    /// An index in [`ERROR_KINDS`].
    #[n(0)]
    pub(crate) kind: u8,
    /// Empty beside a message, which gives the text.
    #[b(1)]
    pub(crate) text: &'a str,
    #[cbor(b(2), decode_with = "list::<_, _, MAX_OTHER_TEXTS>")]
    pub(crate) other_texts: Vec<&'a str>,
    #[b(3)]
    pub(crate) message: Option<LoneMessage<'a>>,
    /// Six little-endian words each: the block, then the thread.
    #[cbor(n(4), with = "minicbor::bytes")]
    pub(crate) threads: Vec<u8>,
    #[n(5)]
    pub(crate) count: u64,
    #[n(6)]
    pub(crate) exact: bool,
    #[b(7)]
    pub(crate) driver_error: Option<&'a str>,
    #[cbor(b(8), decode_with = "list::<_, _, MAX_LAST_MESSAGES>")]
    pub(crate) last_messages: Vec<LoneMessage<'a>>,
    #[cbor(b(9), decode_with = "list::<_, _, MAX_LAST_KERNELS>")]
    pub(crate) last_kernels: Vec<&'a str>,
    /// Whether it has ended a GPU's context. Without this, a fault or a trap on a GPU has.
    #[n(10)]
    pub(crate) is_sticky: Option<bool>,
    /// The path of the ring file. Only a stream that stays in its process has it, since a file would outlive the ring.
    #[b(11)]
    pub(crate) kept_file: Option<&'a ByteSlice>,
    /// What the first thread printed on its way to the failure, if it printed anything.
    #[cbor(b(12), decode_with = "optional_list::<_, _, MAX_PRINTED>", nil = "Option::default")]
    pub(crate) printed: Option<Vec<LoneMessage<'a>>>,
}

/// A `Trail`, whose launches give their texts as indices in `texts`.
#[derive(Debug, Encode, Decode)]
pub(crate) struct StoredTrail<'a> {
    #[cbor(b(0), decode_with = "list::<_, _, MAX_TRAIL_TEXTS>")]
    pub(crate) texts: Vec<&'a str>,
    #[cbor(n(1), decode_with = "list::<_, _, MAX_LAUNCHES>")]
    pub(crate) launches: Vec<StoredLaunch>,
    #[n(2)]
    pub(crate) has_gaps: bool,
    #[n(3)]
    pub(crate) basis: Basis,
    #[cbor(n(4), decode_with = "details::decode_launches")]
    pub(crate) details: Option<BTreeMap<u64, LaunchDetails>>,
    #[cbor(n(5), decode_with = "details::decode_xid")]
    pub(crate) xid: Option<Box<Xid>>,
    /// Without this, core dumps were off.
    #[n(6)]
    pub(crate) dumps_core: Option<bool>,
}

/// What a recording's events don't tell. It is the last frame.
#[derive(Debug, Default, Encode, Decode)]
pub struct Ending {
    /// Whether this is a ring that was saved while it was in use.
    #[n(0)]
    pub saved: bool,
    /// Whether the file that it was saved from lacked its end.
    #[n(1)]
    pub incomplete: bool,
    /// The marked kernels that last started, newest first.
    #[cbor(n(2), decode_with = "list::<_, _, MAX_LAST_KERNELS>")]
    pub last_kernels: Vec<String>,
    /// The number of the launch that was marked last.
    #[n(3)]
    pub last_launch: Option<u64>,
    /// The messages that the program may not have written out.
    #[n(4)]
    pub unwritten: u64,
    /// The older messages that a saved ring no longer held.
    #[n(5)]
    pub overwritten: u64,
    /// The parts of the original that this copy lacks, because the gpulog that saved it did not know them.
    #[cbor(n(6), decode_with = "list::<_, _, MAX_LEFT_OUT>")]
    pub left_out: Vec<String>,
}

/// Decodes a list, and refuses one of more than `MAX` items.
fn list<'b, C, T: Decode<'b, C>, const MAX: usize>(
    decoder: &mut Decoder<'b>,
    context: &mut C,
) -> Result<Vec<T>, decode::Error> {
    match decoder.probe().array()? {
        Some(length) if length <= MAX as u64 => Vec::decode(decoder, context),
        _ => Err(decode::Error::message("a list is too long")),
    }
}

/// The same for a list that may be absent.
fn optional_list<'b, C, T: Decode<'b, C>, const MAX: usize>(
    decoder: &mut Decoder<'b>,
    context: &mut C,
) -> Result<Option<Vec<T>>, decode::Error> {
    if decoder.datatype()? == minicbor::data::Type::Null {
        return decoder.null().map(|()| None);
    }
    list::<C, T, MAX>(decoder, context).map(Some)
}

/// A frame that no gpulog wrote, of any version.
#[derive(Clone, Copy, Debug)]
pub struct Damaged;

impl<'a> Frame<'a> {
    pub(super) fn to_payload(&self) -> Vec<u8> {
        // Neither a `Vec` nor these types can fail.
        minicbor::to_vec(self).unwrap_or_default()
    }

    /// `None` for a kind of frame that this gpulog does not know. Such a frame, or unknown fields, go in `skipped`.
    pub(super) fn from_payload(payload: &'a [u8], skipped: &mut Skipped) -> Result<Option<Frame<'a>>, Damaged> {
        let mut start = Decoder::new(payload);
        let kind = start.array().and_then(|_| start.u32()).map_err(|_| Damaged)?;
        let Some(name) = NAMES.get(kind as usize) else {
            skipped.add(&format!("frames of kind {kind}"));
            return Ok(None);
        };
        let frame: Frame = minicbor::decode(payload).map_err(|_| Damaged)?;
        // Decoding passes over unknown fields without a word. But a value has only one encoding, and absent fields at
        // the end take no room, so the payload is longer than what was understood exactly if it has such fields.
        if frame.to_payload().len() < payload.len() {
            skipped.add(&format!("fields of `{name}` frames"));
        }
        Ok(Some(frame))
    }
}
