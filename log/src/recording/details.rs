//! Keeping a trail's stacks and arguments within one frame, and a frame's within a reader's memory.
//!
//! Both are measured on their CBOR, so the limits hold for lists at any depth and for fields that are added later.

use crate::model::arguments::Argument;
use crate::model::call::Call;
use crate::model::graph::{GraphProgress, Node};
use crate::model::kernel_log::Xid;
use crate::model::memory::Pointee;
use crate::model::nan::NanDetails;
use crate::model::operator::Operator;
use crate::model::stack::Stack;
use crate::model::trail::{LaunchDetails, MAX_DETAILS};
use minicbor::data::Type;
use minicbor::{Decode, Decoder, Encode, decode};
use std::collections::BTreeMap;

/// The room of a trail's details, and that of its entry from the kernel log. The rest of a trail takes under 4 MiB of
/// a frame's 8.
const DETAILS: Size = Size { bytes: 3 << 20, lists: 32_768 };
const XID: Size = Size { bytes: 512 << 10, lists: 4_096 };
/// The room of the first NaN. A ring file has room for two.
const NAN: Size = Size { bytes: 240 << 10, lists: 4_096 };
/// The room of a snapshot of threads, before it is compressed.
pub(super) const SNAPSHOT_BYTES: usize = 4 << 20;
const SNAPSHOT: Size = Size { bytes: SNAPSHOT_BYTES, lists: 32_768 };
/// What calls leave of the room, so that later launches and nodes can still be listed.
const RESERVE: Size = Size { bytes: 1 << 20, lists: 8_192 };
const NO_ROOM: &str = "the recording had no room for this stack";
const NO_ROOM_FOR_ARGUMENTS: &str = "the recording had no room for the arguments";
const NO_ROOM_FOR_EITHER: &str = "the recording had no room for this stack and the arguments";
/// The bytes of each text of an entry that does not fit. The kernel log's lines are shorter.
const XID_TEXT: usize = 4 << 10;

/// How much a value takes.
#[derive(Clone, Copy, Debug)]
struct Size {
    bytes: usize,
    /// Arrays and maps, and so structs too. An empty one takes a byte here and up to a few hundred in memory.
    lists: usize,
}

impl Size {
    /// Passes over one value. It allocates nothing, and does not recurse.
    fn of_next(decoder: &mut Decoder<'_>) -> Result<Size, decode::Error> {
        let (start, mut lists, mut pending) = (decoder.position(), 0, 1u64);
        let unsized_list = || decode::Error::message("a list has no length");
        while pending != 0 {
            let items = match decoder.datatype()? {
                Type::Array | Type::ArrayIndef => Some(decoder.array()?.ok_or_else(unsized_list)?),
                Type::Map | Type::MapIndef => Some(decoder.map()?.ok_or_else(unsized_list)?.saturating_mul(2)),
                _ => decoder.skip().map(|()| None)?,
            };
            lists += usize::from(items.is_some());
            pending = (pending - 1).saturating_add(items.unwrap_or(0));
        }
        Ok(Size { bytes: decoder.position() - start, lists })
    }

    fn of(value: &impl Encode<()>) -> Option<Size> {
        Size::of_next(&mut Decoder::new(&minicbor::to_vec(value).ok()?)).ok()
    }

    fn less(self, other: Size) -> Option<Size> {
        Some(Size { bytes: self.bytes.checked_sub(other.bytes)?, lists: self.lists.checked_sub(other.lists)? })
    }

    /// Takes the room for `value` out of this, if that leaves `reserve`.
    fn take(&mut self, value: &impl Encode<()>, reserve: Option<Size>) -> bool {
        let left = Size::of(value).and_then(|size| self.less(size));
        let left = left.filter(|left| reserve.is_none_or(|reserve| left.less(reserve).is_some()));
        left.map(|left| *self = left).is_some()
    }
}

fn within<'b, C, T: Decode<'b, C>>(room: Size, decoder: &mut Decoder<'b>, context: &mut C) -> Result<T, decode::Error> {
    match room.less(Size::of_next(&mut decoder.probe())?) {
        Some(_) => T::decode(decoder, context),
        None => Err(decode::Error::message("a trail's details are too large")),
    }
}

/// Decodes a trail's details, and refuses more than [`fitted`] gives.
pub(super) fn decode_launches<'b, C, T: Decode<'b, C>>(
    decoder: &mut Decoder<'b>,
    context: &mut C,
) -> Result<T, decode::Error> {
    within(DETAILS, decoder, context)
}

/// Decodes an entry of the kernel log, and refuses more than [`fitted_xid`] gives.
pub(super) fn decode_xid<'b, C, T: Decode<'b, C>>(
    decoder: &mut Decoder<'b>,
    context: &mut C,
) -> Result<T, decode::Error> {
    within(XID, decoder, context)
}

/// Decodes the first NaN, and refuses more than [`fitted_nan`] gives.
pub(super) fn decode_nan<'b, C, T: Decode<'b, C>>(
    decoder: &mut Decoder<'b>,
    context: &mut C,
) -> Result<T, decode::Error> {
    within(NAN, decoder, context)
}

/// Whether this is one whole value, within the room of a snapshot of threads.
pub(super) fn fits_snapshot(cbor: &[u8]) -> bool {
    Size::of_next(&mut Decoder::new(cbor)).is_ok_and(|size| SNAPSHOT.less(size).is_some())
}

fn left_out(why: &str) -> Stack {
    Stack { missing: Some(why.to_owned()), ..Stack::default() }
}

fn leave_out_stacks(pointee: &mut Pointee) {
    if let Pointee::Within(allocation) | Pointee::Near(allocation) = pointee {
        let stacks = [&mut allocation.allocated_at, &mut allocation.freed_at].into_iter().flatten();
        stacks.for_each(|stack| *stack = left_out(NO_ROOM));
    }
}

/// A call with nothing but the words that say so.
fn emptied(call: &Call) -> Call {
    let stack = (call.stack.is_some() || call.arguments.is_some()).then(|| left_out(NO_ROOM_FOR_EITHER));
    Call { stack, arguments: None, operator: call.operator.as_ref().map(|_| Operator::default()), ..*call }
}

/// The most of a call that fits. The stacks of its allocations go first, and then its arguments.
fn fitted_call(call: &Call, room: &mut Size) -> Option<Call> {
    let mut call = call.clone();
    if room.take(&call, Some(RESERVE)) {
        return Some(call);
    }
    let pointers = call.arguments.iter_mut().flatten().flat_map(|argument: &mut Argument| &mut argument.pointers);
    pointers.for_each(|pointer| leave_out_stacks(&mut pointer.pointee));
    if room.take(&call, Some(RESERVE)) {
        return Some(call);
    }
    call.arguments.take()?;
    let missing = &mut call.stack.get_or_insert_default().missing;
    *missing = Some(missing.iter().map(String::as_str).chain([NO_ROOM_FOR_ARGUMENTS]).collect::<Vec<_>>().join("; "));
    room.take(&call, Some(RESERVE)).then_some(call)
}

fn fitted_graph(graph: &GraphProgress, room: &mut Size) -> GraphProgress {
    let mut candidates = Vec::new();
    for node in &graph.candidates {
        let bare = Node { call: emptied(&node.call), symbol: node.symbol.clone(), ..*node };
        if !room.take(&bare, None) {
            break;
        }
        candidates.push(match fitted_call(&node.call, room) {
            Some(call) => Node { call, ..bare },
            None => bare,
        });
    }
    let unlisted = graph.unlisted.saturating_add((graph.candidates.len() - candidates.len()) as u32);
    GraphProgress { candidates, unlisted, ..*graph }
}

/// As much of `details` as a frame has room for, the oldest launch first. What is left out says so in its stack.
pub(super) fn fitted(details: &BTreeMap<u64, LaunchDetails>) -> BTreeMap<u64, LaunchDetails> {
    if Size::of(details).and_then(|size| DETAILS.less(size)).is_some() {
        return details.clone();
    }
    // For each launch's number, its lists' heads and an emptied call.
    const BARE_LAUNCHES: Size = Size { bytes: 256 * MAX_DETAILS, lists: 10 * MAX_DETAILS };
    let mut room = Size { bytes: DETAILS.bytes - BARE_LAUNCHES.bytes, lists: DETAILS.lists - BARE_LAUNCHES.lists };
    let fit = |(&number, LaunchDetails { call, graph }): (&u64, &LaunchDetails)| {
        let graph = graph.as_ref().map(|graph| fitted_graph(graph, &mut room));
        (number, LaunchDetails { call: fitted_call(call, &mut room).unwrap_or_else(|| emptied(call)), graph })
    };
    details.iter().take(MAX_DETAILS).map(fit).collect()
}

/// The same for an entry of the kernel log.
pub(super) fn fitted_xid(xid: &Xid) -> Xid {
    let mut xid = xid.clone();
    if Size::of(&xid).and_then(|size| XID.less(size)).is_none() {
        xid.access.iter_mut().for_each(|access| leave_out_stacks(&mut access.pointee));
        for text in xid.hardware_error.iter_mut().chain([&mut xid.text]) {
            text.truncate(text.floor_char_boundary(XID_TEXT));
        }
    }
    xid
}

/// The same for the first NaN, of which only the stack can be large.
pub(super) fn fitted_nan(nan: &NanDetails) -> NanDetails {
    let fits = Size::of(nan).and_then(|size| NAN.less(size)).is_some();
    NanDetails { stack: if fits { nan.stack.clone() } else { Some(left_out(NO_ROOM)) }, ..nan.clone() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::batch::Batch;
    use crate::model::error::{Error, ErrorExt};
    use crate::model::event::Event;
    use crate::model::kernel_log::Access;
    use crate::model::samples::*;
    use crate::model::skipped::Skipped;
    use crate::model::trail::Trail;
    use crate::recording::decoder::Decoder;
    use crate::recording::encoder::Encoder;
    use crate::recording::frame::Frame;

    fn through(mut encoder: Encoder, error: &Error) -> Error {
        let (mut decoder, mut events) = (Decoder::default(), Vec::new());
        encoder.write(&Batch { first: Event::Error(error.clone()) });
        decoder.decode_all(encoder.pending_frames(), &mut events).unwrap();
        assert!(decoder.skipped.is_empty());
        let [Event::Error(read)] = &events[..] else { panic!("{events:?}") };
        read.clone()
    }

    fn trail_of(error: &Error) -> &Trail {
        error.details().trail.as_ref().unwrap()
    }

    fn xid(depth: u32) -> Option<Xid> {
        let access = Access { page: ADDRESS, is_write: None, pointee: Pointee::Within(allocation(true, depth)) };
        Some(Xid { number: 31, access: Some(access), ..Xid::default() })
    }

    fn with_pointers(count: usize) -> Call {
        call(stack(100, 100), vec![pointer_to(allocation(true, 100)); count])
    }

    #[test]
    fn details_come_back_whole_and_only_a_stream_within_the_process_names_the_ring() {
        let trail = Trail::default().with_graph(1, vec![node(5, "k", with_pointers(3))], 2);
        let error = fault(Trail { xid: xid(9), ..trail.with_candidate("k", 2, with_pointers(5)) });
        let read = through(Encoder::new(&origin(), 0), &error);
        assert_eq!((&trail_of(&read).details, &trail_of(&read).xid), (&trail_of(&error).details, &xid(9)));
        assert_eq!(format!("{read}\nthe log is kept: gpulog dump /dev/shm/a.ring"), error.to_string());
        assert_eq!(through(Encoder::within_process(&origin()), &error).to_string(), error.to_string());
    }

    #[test]
    fn details_past_a_frames_room_are_cut_and_say_so() {
        let long_source = || {
            let mut call = call(stack(1, 1), Vec::new());
            call.stack.as_mut().unwrap().frames[0].source = Some("x".repeat(300 << 10));
            call
        };
        let calls: [&dyn Fn() -> Call; 2] = [&|| with_pointers(12), &long_source];
        for call in calls {
            let add = |trail: Trail, stream| trail.with_candidate("k", stream, call());
            let error = fault(Trail { xid: xid(5_000), ..(0..MAX_DETAILS as u32).fold(Trail::default(), add) });
            let read = through(Encoder::new(&origin(), 0), &error);
            let Trail { details, xid, .. } = trail_of(&read);
            assert_eq!((details.len(), &details[&1].call, read.kernel()), (MAX_DETAILS, &call(), Some("k")));
            let says_so = |text: String| text.contains("the recording had no room");
            assert!(details.values().all(|one| one.call == call() || says_so(format!("{one:?}"))));
            assert!(says_so(format!("{:?}", details[&64])) && says_so(format!("{xid:?}")));
        }
    }

    #[test]
    fn nodes_that_find_no_room_are_counted() {
        let nodes = (0..600).map(|number| node(number, &"k".repeat(8_000), Call::default())).collect();
        let read = through(Encoder::new(&origin(), 0), &fault(Trail::default().with_graph(1, nodes, 5)));
        let graph = trail_of(&read).details[&1].graph.as_ref().unwrap();
        assert!(graph.unlisted > 5 && graph.candidates.len() as u32 + graph.unlisted == 605);
    }

    #[test]
    fn a_small_frame_that_stands_for_much_memory_is_refused() {
        // [7, [[], [], false, [0], {1: [[[[FRAMES]], null, 0]]}]], where each frame is [0].
        let with_frames = |count: u16| {
            let head =
                [&b"\x82\x07\x85\x80\x80\xf4\x81\x00\xa1\x01\x81\x83\x81\x99"[..], &count.to_be_bytes()].concat();
            [head, b"\x81\x00".repeat(count.into()), b"\xf6\x00".to_vec()].concat()
        };
        let is_read = |payload: &[u8]| Frame::from_payload(payload, &mut Skipped::default()).is_ok();
        assert!(is_read(&with_frames(1_000)) && !is_read(&with_frames(40_000)));
    }
}
