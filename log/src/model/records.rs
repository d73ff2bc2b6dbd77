//! Records that have left the ring: what every reader makes, and every output and subscriber shares.

use super::origin::Origin;
use gpulog_decode::Site;
use gpulog_process::fork::PerProcess;
use gpulog_process::sync::Mutex;
use gpulog_protocol::record::{Header, LANES};
use std::mem;
use std::sync::Arc;

/// The cells that the drain reads into one `Records`, about: enough to spread the cost of handing it on, and few
/// enough to stay in a core's cache.
pub const BATCH_CELLS: u64 = 16 << 10;

/// Large buffers to use again. Fresh ones would cost a page fault for every few hundred messages.
static SPARE: PerProcess<Mutex<Vec<Buffers>>> = PerProcess::new();
const MAX_SPARE: usize = 32;

#[derive(Default)]
struct Buffers {
    heads: Vec<Head>,
    cells: Vec<[u32; 3]>,
}

impl Buffers {
    /// Keeps them to use again, if they have a batch's size.
    fn recycle(mut self) {
        if (BATCH_CELLS / 2..=BATCH_CELLS * 2).contains(&(self.cells.capacity() as u64)) {
            self.heads.clear();
            self.cells.clear();
            let mut spare = SPARE.get_quickly().lock();
            if spare.len() < MAX_SPARE {
                spare.push(self);
            }
        }
    }
}

/// What a run of records is about.
#[derive(Clone, Debug, Default)]
pub struct Context {
    /// `None` if the table does not explain the record's number.
    pub site: Option<Arc<Site>>,
    /// The kernel's site, whose format is its name; `None` if unknown.
    pub kernel: Option<Arc<Site>>,
}

/// One record.
#[derive(Clone, Copy, Debug)]
pub struct Head {
    /// As written.
    pub header: Header,
    /// The position in the ring just past it.
    pub end: u64,
    /// Its index in `contexts`.
    pub context: u32,
    /// The index in `cells` of its first message. Each has `header.lane_cells`, and all of them are there.
    pub cells_at: u32,
}

impl Head {
    /// Its position in the ring.
    #[inline]
    pub fn start(&self) -> u64 {
        self.end.saturating_sub(self.header.cells().into())
    }
}

/// How a device's clock reads as the host's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Calibration {
    /// Added to the device's clock, wrapping, it gives nanoseconds since 1970.
    pub offset: u64,
    /// No time is earlier than this. It keeps times in order when the offset has been lowered.
    pub earliest: u64,
}

impl Calibration {
    /// Nanoseconds since 1970.
    #[inline]
    pub fn to_host(self, device_time: u64) -> u64 {
        device_time.wrapping_add(self.offset).max(self.earliest)
    }
}

/// Consecutive records of one ring.
#[derive(Debug)]
pub struct Records {
    /// Whose they are.
    pub origin: Arc<Origin>,
    /// How their times read.
    pub clock: Calibration,
    /// What they are about.
    pub contexts: Vec<Context>,
    /// The records, in order.
    pub heads: Vec<Head>,
    /// The data of their messages' cells.
    pub cells: Vec<[u32; 3]>,
    /// The messages of all of them.
    pub messages: u64,
}

impl Records {
    /// None yet.
    pub fn new(origin: Arc<Origin>) -> Records {
        let clock = Calibration::default();
        Records { origin, clock, contexts: Vec::new(), heads: Vec::new(), cells: Vec::new(), messages: 0 }
    }

    /// The same, in buffers that have held a whole batch before, if any are spare.
    pub fn with_buffers(origin: Arc<Origin>) -> Records {
        let (mut records, spare) = (Records::new(origin), SPARE.get_quickly().lock().pop());
        records.replace_buffers(spare.unwrap_or_default());
        records
    }

    /// Adds a record whose cells are in `cells`, behind those of the record before it.
    #[inline]
    pub fn push(&mut self, header: Header, context: usize, end: u64) {
        let behind = |last: &Head| last.cells_at + last.header.lanes.count_ones() * last.header.lane_cells;
        let cells_at = self.heads.last().map_or(0, behind);
        self.heads.push(Head { header, end, context: context as u32, cells_at });
        self.messages += u64::from(header.lanes.count_ones());
    }

    /// A copy of those whose context is `wanted`.
    pub fn selected(&self, wanted: impl FnMut(&Context) -> bool) -> Records {
        let is_wanted: Vec<bool> = self.contexts.iter().map(wanted).collect();
        self.with_lanes(|_, head| if is_wanted[head.context as usize] { head.header.lanes } else { 0 })
    }

    /// A copy of the messages in the lanes that `wanted` gives for each record and its index.
    pub fn with_lanes(&self, wanted: impl Fn(usize, &Head) -> u32) -> Records {
        let mut kept = Records::new(Arc::clone(&self.origin));
        (kept.clock, kept.contexts) = (self.clock, self.contexts.clone());
        for (index, head) in self.heads.iter().enumerate() {
            let lanes = head.header.lanes & wanted(index, head);
            if lanes == 0 {
                continue;
            }
            let present = (0..LANES).filter(|lane| head.header.lanes >> lane & 1 != 0);
            for (rank, _) in (0..).zip(present).filter(|(_, lane)| lanes >> lane & 1 != 0) {
                kept.cells.extend_from_slice(self.words(head, rank).as_chunks().0);
            }
            kept.push(Header { lanes, ..head.header }, head.context as usize, head.end);
        }
        kept
    }

    /// Gives a few records buffers of their own size, since a subscriber that keeps one message keeps them all.
    pub fn fit(&mut self) {
        if (self.cells.len() as u64) < BATCH_CELLS / 2 {
            let fitted = Buffers { heads: self.heads.clone(), cells: self.cells.clone() };
            self.replace_buffers(fitted).recycle();
        }
    }

    fn replace_buffers(&mut self, Buffers { heads, cells }: Buffers) -> Buffers {
        Buffers { heads: mem::replace(&mut self.heads, heads), cells: mem::replace(&mut self.cells, cells) }
    }

    /// The words of the `rank`-th message of a record.
    #[inline]
    pub fn words(&self, head: &Head, rank: u32) -> &[u32] {
        self.cells_from(head, rank)[..head.header.lane_cells as usize].as_flattened()
    }

    /// The words of that message and of all that follow it.
    #[inline]
    pub fn words_from(&self, head: &Head, rank: u32) -> &[u32] {
        self.cells_from(head, rank).as_flattened()
    }

    #[inline]
    fn cells_from(&self, head: &Head, rank: u32) -> &[[u32; 3]] {
        &self.cells[head.cells_at as usize + rank as usize * head.header.lane_cells as usize..]
    }

    /// The memory that they take, in bytes.
    pub fn weight(&self) -> usize {
        size_of::<Records>()
            + self.contexts.capacity() * size_of::<Context>()
            + self.heads.capacity() * size_of::<Head>()
            + self.cells.capacity() * size_of::<[u32; 3]>()
    }
}

impl Drop for Records {
    fn drop(&mut self) {
        self.replace_buffers(Buffers::default()).recycle();
    }
}
