//! The drain: it reads the ring in order, hands events on, and frees space. Its own thread steps it, and so does a
//! flush; neither blocks inside it.

mod failures;
pub mod losses;
pub(crate) mod pace;
mod read_ahead;
pub mod recent;

use crate::event::{Event, LossCause};
use crate::output::fanout::{Allowance, Fanout};
use crate::records::{Context, Records, recycle};
use crate::ring::header::FileHeader;
use crate::ring::reader::{Found, Reader};
use crate::ring::region::Region;
use crate::ring::site_table::SiteTable;
use crate::settings::WhenFull;
pub(crate) use failures::Ending;
use failures::Failures;
use gpulog_decode::Site;
use gpulog_protocol::file;
use gpulog_protocol::record::Header;
use losses::Losses;
pub use losses::Stats;
use read_ahead::ReadAhead;
use recent::Recent;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long a launch's first record waits for its mark, which another warp may still be writing.
const MARK_WAIT: Duration = Duration::from_micros(100);
/// The latest contexts of a batch that are searched before a new one is made.
const CONTEXTS_SEARCHED: usize = 8;

#[derive(Debug)]
pub(crate) struct Drain {
    file: FileHeader,
    region: Region,
    reader: Reader<Region>,
    ahead: ReadAhead,
    sites: SiteTable,
    pub(crate) fanout: Fanout,
    /// Of the next record. The file's copies are for post-mortems, and never read back.
    position: u64,
    freed_below: u64,
    batch: Records,
    /// The site number and launch of each of the batch's contexts.
    context_keys: Vec<(u32, u64)>,
    /// The newest launch whose mark was looked for.
    newest_launch: Option<u64>,
    caught_up: bool,
    /// Whether the last thing passed was damage, so that a run of it counts once.
    in_damage: bool,
    /// Whether all that a dead context left has been read.
    exhausted: bool,
    recent: Recent,
    losses: Losses,
    failures: Failures,
}

/// What a step did.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    /// It read, passed or freed something.
    pub(crate) moved: bool,
    /// It did not read, since a consumer is full.
    pub(crate) blocked: bool,
}

impl Drain {
    pub(crate) fn new(file: FileHeader, region: Region, path: Option<PathBuf>) -> Drain {
        Drain {
            reader: Reader::new(region.clone(), file.geometry),
            ahead: ReadAhead::new(Reader::new(region.clone(), file.geometry)),
            sites: SiteTable::new(region.clone(), file.geometry),
            fanout: Fanout::new(Arc::clone(&file.origin)),
            position: file.start,
            freed_below: file.start,
            batch: Records::new(Arc::clone(&file.origin)),
            context_keys: Vec::new(),
            newest_launch: None,
            caught_up: true,
            in_damage: false,
            exhausted: false,
            recent: Recent::default(),
            losses: Losses::new(),
            failures: Failures::new(path),
            file,
            region,
        }
    }

    pub(crate) fn position(&self) -> u64 {
        self.position
    }

    fn overwrites(&self) -> bool {
        self.file.when_full == WhenFull::Overwrite
    }

    pub(crate) fn notice(&mut self, notice: String) {
        self.fanout.send(Event::Notice(notice));
    }

    /// Reads one batch. Holes below `dead_below` are stepped over: their writers are known to be dead. `u64::MAX`
    /// says that all are, and that the head is unknown.
    pub(crate) fn step(&mut self, dead_below: u64) -> Step {
        let before = (self.position, self.freed_below);
        let blocked = !self.free().may_read;
        if !blocked {
            self.read_batch(dead_below);
        }
        self.caught_up = !blocked && self.position == before.0;
        self.watch_losses();
        self.watch_failures();
        Step { moved: before != (self.position, self.freed_below), blocked }
    }

    /// Frees what every output is done with.
    pub(crate) fn free(&mut self) -> Allowance {
        let allowance = self.fanout.allowance(self.position, self.reader.cells());
        // Before the space goes, or a kill in between would lose those messages uncounted.
        self.region.set(file::UNWRITTEN, allowance.unwritten);
        if allowance.free_below != self.freed_below {
            self.freed_below = allowance.free_below;
            self.reader.free(self.freed_below);
        }
        allowance
    }

    fn read_batch(&mut self, dead_below: u64) {
        let (from, start) = (self.position, self.losses.delivered);
        let end = match self.ahead.take(from) {
            Ok(stretch) => {
                recycle(std::mem::replace(&mut self.batch.cells, stretch.cells));
                stretch.headers.into_iter().for_each(|header| self.add(header));
                self.position
            }
            Err(end) => end,
        };
        while self.position < end {
            match self.reader.read(self.position, &mut self.batch.cells) {
                Found::Record(header) => self.add(header),
                // Look again once the batch is on its way: the record may be whole by then.
                _ if self.batch.messages != 0 => break,
                found if self.pass(found, dead_below) => {}
                _ => break,
            }
        }
        if self.batch.messages != 0 {
            let records = self.batch.take();
            self.context_keys.clear();
            self.losses.delivered = start + records.messages;
            self.recent.push(Arc::clone(&records));
            self.fanout.send_records(records, from);
            self.region.set(file::DELIVERED, self.losses.delivered);
        }
        if self.position != from {
            self.region.set(file::POSITION, self.position);
        }
    }

    #[inline]
    fn add(&mut self, header: Header) {
        let key = (header.site, header.launch);
        let known = self.context_keys.iter().rev().take(CONTEXTS_SEARCHED).position(|&other| other == key);
        if known.is_none() {
            let context = Context { site: self.sites.site(header.site), kernel: self.kernel(header.launch) };
            self.batch.contexts.push(context);
            self.context_keys.push(key);
        }
        let context = self.context_keys.len() - 1 - known.unwrap_or(0);
        self.position += u64::from(header.cells());
        self.in_damage = false;
        self.batch.push(
            Header { time: header.time.wrapping_add(self.file.clock_offset), ..header },
            context,
            self.position,
        );
    }

    fn kernel(&mut self, launch: u64) -> Option<Arc<Site>> {
        let is_new = self.newest_launch < Some(launch);
        self.newest_launch = self.newest_launch.max(Some(launch));
        // A drain that is behind reads records whose marks have long arrived.
        let deadline = (is_new && std::mem::take(&mut self.caught_up)).then(|| Instant::now() + MARK_WAIT);
        loop {
            let kernel = self.sites.kernel(launch);
            if kernel.is_some() || deadline.is_none_or(|deadline| Instant::now() >= deadline) {
                return kernel;
            }
        }
    }

    /// Moves past what is not a whole record and never will be. Returns `false` where one may still come.
    fn pass(&mut self, found: Found, dead_below: u64) -> bool {
        let (next, messages) = match found {
            Found::Lapped(ahead) if self.overwrites() => {
                let oldest = ahead - self.reader.cells() + 1;
                (self.reader.next_first(oldest, ahead).unwrap_or(ahead), 1)
            }
            Found::Damage => (self.position + 1, u64::from(!std::mem::replace(&mut self.in_damage, true))),
            _ if self.position >= dead_below || self.exhausted => return false,
            Found::Partial(Some(header)) => {
                (self.position + u64::from(header.cells()), header.lanes.count_ones().into())
            }
            _ => match self.reader.next_first(self.position + 1, dead_below) {
                Some(next) => (next, 1),
                None if dead_below != u64::MAX => (dead_below, 1),
                None => {
                    self.exhausted = true;
                    (self.position, self.reader.any_written(self.position, u64::MAX).into())
                }
            },
        };
        match found {
            // The count of what was sent gives the rest at the next flush.
            Found::Lapped(_) if self.overwrites() => self.losses.note(LossCause::Overwritten, messages),
            _ if self.overwrites() && dead_below != u64::MAX => {}
            _ => self.losses.note(LossCause::Incomplete, messages),
        }
        self.position = next;
        !self.exhausted
    }

    /// Goes back to the writers' head. Only stray bytes that looked like cells can have led past it.
    pub(crate) fn rewind(&mut self, head: u64) {
        self.position = head;
        self.losses.note(LossCause::Incomplete, 1);
    }
}
