//! All that readers need for files of versions 1 and 2, which nothing writes any more.
//!
//! It turns their parts into today's, so that no other code knows of them. The layouts here must never change.

use crate::model::trail::{Basis, Launch, Operation, Progress, StoredLaunch, Text, Traits};
use crate::recording::frame::{self, Frame};
use crate::ring::directory::{Directory, Section};
use crate::ring::region::Region;
use gpulog_protocol::capture::MAX_ASSERTION_TEXTS;
use serde::Deserialize;

/// The last version, of ring files and of recordings, that is read through this module.
pub(crate) const LAST_VERSION: u32 = 2;

/// These ring files have no directory. A word of the header has each section's size, or zero if the file lacks it.
pub(crate) fn directory(header: &Region) -> Directory {
    let words = [(112, Section::TRAIL), (120, Section::LAST_WORDS)];
    let present = words.into_iter().filter(|&(offset, section)| header.get(offset) == section.bytes);
    Directory::of(present.map(|(_, section)| section))
}

/// The payloads of these recordings are in postcard, which knows variants and fields by their order alone.
#[derive(Deserialize)]
enum OldFrame<'a> {
    Start {
        _wire_version: u32,
        created: u64,
        program: &'a str,
        host: &'a str,
        pid: u32,
        rank: Option<u32>,
        device: Option<u32>,
        device_name: &'a str,
    },
    Site(u32, &'a [u8]),
    Records(&'a [u8]),
    Lost(u8, u64, bool, Option<(&'a str, u32)>),
    Error(#[serde(borrow)] Box<OldFailure<'a>>),
    Notice(&'a str),
    End {
        saved: bool,
        incomplete: bool,
        last_kernels: [Option<String>; 4],
        last_launch: Option<u64>,
        unwritten: u64,
        overwritten: u64,
    },
    Trail(#[serde(borrow)] Option<OldTrail<'a>>),
    Starts(&'a [u8]),
    LastWords(&'a [u8]),
}

/// The descriptors of the site and the kernel, the record's header, and the arguments.
#[derive(Deserialize)]
struct OldMessage<'a>(&'a [u8], &'a [u8], [[u32; 3]; 3], &'a [u8]);

#[derive(Deserialize)]
struct OldFailure<'a> {
    kind: u8,
    /// Beside a message, these are the other texts of the same assertion, each ended by a zero.
    text: &'a str,
    #[serde(borrow)]
    message: Option<OldMessage<'a>>,
    threads: &'a [u8],
    count: u64,
    exact: bool,
    driver_error: Option<&'a str>,
    last_messages: [Option<OldMessage<'a>>; 8],
    last_kernels: [Option<&'a str>; 4],
}

#[derive(Deserialize)]
struct OldTrail<'a> {
    /// Each is ended by a zero.
    texts: &'a str,
    launches: Vec<OldLaunch>,
    has_gaps: bool,
}

#[derive(Deserialize)]
struct OldLaunch {
    number: u64,
    time: u64,
    stream: u32,
    kernels: u32,
    caller: u32,
    is_graph: bool,
    can_fail: bool,
    grid: [u32; 3],
    block: [u32; 3],
    progress: u8,
}

/// `None` for a payload that no gpulog wrote.
pub(crate) fn frame(payload: &[u8]) -> Option<Frame<'_>> {
    Some(match postcard::from_bytes(payload).ok()? {
        OldFrame::Start { created, program, host, pid, rank, device, device_name, .. } => {
            Frame::Start(frame::Start { created, program, host, pid, rank, device, device_name })
        }
        OldFrame::Site(number, descriptor) => Frame::Site { number, descriptor },
        OldFrame::Records(cells) => Frame::Records(cells),
        OldFrame::Lost(cause, count, exact, place) => Frame::Lost { cause, count, exact, place },
        OldFrame::Error(old) => Frame::Error(failure(*old)),
        OldFrame::Notice(notice) => Frame::Notice(notice),
        OldFrame::End { saved, incomplete, last_kernels, last_launch, unwritten, overwritten } => {
            let (last_kernels, left_out) = (last_kernels.into_iter().flatten().collect(), Vec::new());
            Frame::End(frame::Ending { saved, incomplete, last_kernels, last_launch, unwritten, overwritten, left_out })
        }
        OldFrame::Trail(None) => Frame::Trail(None),
        OldFrame::Trail(Some(old)) => Frame::Trail(Some(trail(old)?)),
        OldFrame::Starts(pairs) => Frame::Starts(pairs),
        OldFrame::LastWords(frames) => Frame::LastWords(frames),
    })
}

fn message(OldMessage(site, kernel, header, words): OldMessage<'_>) -> frame::LoneMessage<'_> {
    frame::LoneMessage { site, kernel, header, words: words.to_vec() }
}

fn failure(old: OldFailure<'_>) -> frame::Failure<'_> {
    let (text, other_texts) = if old.message.is_some() { ("", old.text) } else { (old.text, "") };
    frame::Failure {
        kind: old.kind,
        text,
        other_texts: other_texts.split_terminator('\0').take(MAX_ASSERTION_TEXTS as usize).collect(),
        message: old.message.map(message),
        threads: old.threads.to_vec(),
        count: old.count,
        exact: old.exact,
        driver_error: old.driver_error,
        last_messages: old.last_messages.into_iter().flatten().map(message).collect(),
        last_kernels: old.last_kernels.into_iter().flatten().collect(),
        is_sticky: None,
        kept_file: None,
        printed: None,
    }
}

fn trail(old: OldTrail<'_>) -> Option<frame::StoredTrail<'_>> {
    if old.launches.len() > frame::MAX_LAUNCHES {
        return None;
    }
    Some(frame::StoredTrail {
        texts: old.texts.split_terminator('\0').take(frame::MAX_TRAIL_TEXTS).collect(),
        launches: old.launches.iter().map(launch).collect::<Option<_>>()?,
        has_gaps: old.has_gaps,
        // The GPU stored these markers itself.
        basis: Basis::Exact,
        details: None,
        xid: None,
        dumps_core: None,
    })
}

fn launch(old: &OldLaunch) -> Option<StoredLaunch> {
    const PROGRESS: [Progress; 4] = [Progress::Finished, Progress::Candidate, Progress::Queued, Progress::Unknown];
    let &OldLaunch { number, time, stream, kernels, caller, is_graph, can_fail, grid, block, progress } = old;
    let operation = if is_graph { Operation::Graph } else { Operation::Kernel };
    let traits = Traits { operation, can_fail, ..Traits::default() };
    let progress = *PROGRESS.get(usize::from(progress))?;
    Some(Launch { number, time, stream, kernels: Text(kernels), caller: Text(caller), traits, grid, block, progress })
}
