//! Perfetto's trace format, as far as it is used. Names and tags are those of its `perfetto_trace.proto`.

use prost::{Message, Oneof};
use std::fs::File;
use std::io::{self, BufWriter, Write};

const CLOCK_REALTIME: u32 = 1;
const CLOCK_BOOTTIME: u32 = 6;
const SEQUENCE: u32 = 1;
const SEQ_INCREMENTAL_STATE_CLEARED: u32 = 1;
const CHILD_ORDERING_EXPLICIT: i32 = 3;
const TYPE_SLICE_BEGIN: i32 = 1;
const TYPE_SLICE_END: i32 = 2;
const TYPE_INSTANT: i32 = 3;

/// A `Trace` of one packet. A file is any number of these.
#[derive(Message)]
struct Frame {
    #[prost(message, required, tag = "1")]
    packet: TracePacket,
}

#[derive(Message)]
struct TracePacket {
    #[prost(message, optional, tag = "6")]
    clock_snapshot: Option<ClockSnapshot>,
    #[prost(uint64, optional, tag = "8")]
    timestamp: Option<u64>,
    #[prost(uint32, tag = "10")]
    trusted_packet_sequence_id: u32,
    #[prost(message, optional, tag = "11")]
    track_event: Option<TrackEvent>,
    #[prost(uint32, tag = "13")]
    sequence_flags: u32,
    #[prost(message, optional, tag = "60")]
    track_descriptor: Option<TrackDescriptor>,
}

#[derive(Message)]
struct ClockSnapshot {
    #[prost(message, repeated, tag = "1")]
    clocks: Vec<Clock>,
}

#[derive(Message)]
struct Clock {
    #[prost(uint32, tag = "1")]
    clock_id: u32,
    #[prost(uint64, required, tag = "2")]
    timestamp: u64,
}

#[derive(Message)]
struct TrackDescriptor {
    #[prost(uint64, tag = "1")]
    uuid: u64,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(message, optional, tag = "3")]
    process: Option<ProcessDescriptor>,
    #[prost(uint64, tag = "5")]
    parent_uuid: u64,
    #[prost(int32, tag = "11")]
    child_ordering: i32,
    #[prost(int32, tag = "12")]
    sibling_order_rank: i32,
}

#[derive(Message)]
struct ProcessDescriptor {
    #[prost(int32, required, tag = "1")]
    pid: i32,
    #[prost(string, tag = "6")]
    process_name: String,
}

#[derive(Message)]
struct TrackEvent {
    #[prost(message, repeated, tag = "4")]
    debug_annotations: Vec<DebugAnnotation>,
    #[prost(int32, tag = "9")]
    r#type: i32,
    #[prost(uint64, tag = "11")]
    track_uuid: u64,
    #[prost(string, repeated, tag = "22")]
    categories: Vec<String>,
    #[prost(string, tag = "23")]
    name: String,
}

/// It has a value, entries or elements. An element has no name.
#[derive(Message)]
pub struct DebugAnnotation {
    #[prost(oneof = "Scalar", tags = "2, 3, 4, 5, 6, 7")]
    pub value: Option<Scalar>,
    #[prost(string, tag = "10")]
    pub name: String,
    #[prost(message, repeated, tag = "11")]
    pub dict_entries: Vec<DebugAnnotation>,
    #[prost(message, repeated, tag = "12")]
    pub array_values: Vec<DebugAnnotation>,
}

#[derive(Oneof)]
pub enum Scalar {
    #[prost(bool, tag = "2")]
    Bool(bool),
    #[prost(uint64, tag = "3")]
    Uint(u64),
    #[prost(int64, tag = "4")]
    Int(i64),
    #[prost(double, tag = "5")]
    Double(f64),
    #[prost(string, tag = "6")]
    String(String),
    #[prost(uint64, tag = "7")]
    Pointer(u64),
}

/// What a slice or an instant shows.
pub struct Label {
    pub name: String,
    pub category: &'static str,
    pub notes: Vec<DebugAnnotation>,
}

#[derive(Clone, Copy, Debug)]
pub struct Track(u64);

/// Times are in nanoseconds since 1970, and need not come in order.
pub struct Trace {
    file: BufWriter<File>,
    tracks: u64,
    scratch: Vec<u8>,
}

fn frame(packet: TracePacket) -> Frame {
    Frame { packet: TracePacket { trusted_packet_sequence_id: SEQUENCE, ..packet } }
}

/// How every trace starts: it says that its own clock is the time of day.
pub fn opening() -> Vec<u8> {
    let clocks = [CLOCK_REALTIME, CLOCK_BOOTTIME].map(|clock_id| Clock { clock_id, timestamp: 0 }).into();
    let clock_snapshot = Some(ClockSnapshot { clocks });
    frame(TracePacket { clock_snapshot, sequence_flags: SEQ_INCREMENTAL_STATE_CLEARED, ..TracePacket::default() })
        .encode_to_vec()
}

impl Trace {
    pub fn start(file: File) -> io::Result<Trace> {
        let mut file = BufWriter::with_capacity(1 << 16, file);
        file.write_all(&opening())?;
        Ok(Trace { file, tracks: 0, scratch: Vec::new() })
    }

    fn write(&mut self, packet: TracePacket) -> io::Result<()> {
        self.scratch.clear();
        frame(packet).encode(&mut self.scratch)?;
        self.file.write_all(&self.scratch)
    }

    fn describe(&mut self, track: TrackDescriptor) -> io::Result<Track> {
        self.tracks += 1;
        let track_descriptor = Some(TrackDescriptor { uuid: self.tracks, ..track });
        self.write(TracePacket { track_descriptor, ..TracePacket::default() })?;
        Ok(Track(self.tracks))
    }

    pub fn process(&mut self, pid: u32, process_name: String) -> io::Result<Track> {
        let process = Some(ProcessDescriptor { pid: pid as i32, process_name });
        self.describe(TrackDescriptor { process, ..TrackDescriptor::default() })
    }

    /// It stands among its siblings by its `rank`, lowest first.
    pub fn track(&mut self, parent: Track, name: String, rank: i32) -> io::Result<Track> {
        self.describe(TrackDescriptor {
            name,
            parent_uuid: parent.0,
            child_ordering: CHILD_ORDERING_EXPLICIT,
            sibling_order_rank: rank,
            ..TrackDescriptor::default()
        })
    }

    fn event(&mut self, track: Track, time: u64, event: TrackEvent) -> io::Result<()> {
        let track_event = Some(TrackEvent { track_uuid: track.0, ..event });
        self.write(TracePacket { timestamp: Some(time), track_event, ..TracePacket::default() })
    }

    pub fn begin(&mut self, track: Track, time: u64, label: Label) -> io::Result<()> {
        self.event(track, time, label.into_event(TYPE_SLICE_BEGIN))
    }

    pub fn end(&mut self, track: Track, time: u64) -> io::Result<()> {
        self.event(track, time, TrackEvent { r#type: TYPE_SLICE_END, ..TrackEvent::default() })
    }

    pub fn instant(&mut self, track: Track, time: u64, label: Label) -> io::Result<()> {
        self.event(track, time, label.into_event(TYPE_INSTANT))
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Label {
    fn into_event(self, r#type: i32) -> TrackEvent {
        let Label { name, category, notes } = self;
        TrackEvent { debug_annotations: notes, r#type, track_uuid: 0, categories: vec![category.to_owned()], name }
    }
}
