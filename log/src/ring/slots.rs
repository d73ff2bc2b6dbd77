//! Reading error slots.

use super::header::FileHeader;
use super::region::{Memory, Region};
use super::site_table::{BadEntry, SiteTable, read_entry};
use crate::model::error::{Error, ErrorExt, ErrorKind, Thread};
use crate::model::message::{Message, MessageExt};
use crate::model::records::{Context, Records};
use crate::model::settings::OnThrow;
use crate::model::trail::Text;
use gpulog_decode::Site;
use gpulog_protocol::descriptor::Descriptor;
use gpulog_protocol::record::{CELL_BYTES, Header, LANES, LAUNCH_MASK, Warp};
use gpulog_protocol::site::Syntax;
use gpulog_protocol::{file, site, slot};
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;

/// The slot that a sequence number has, or will have.
#[derive(Clone, Copy, Debug)]
pub struct Slot<'a> {
    region: &'a Region,
    file: &'a FileHeader,
    sequence: u64,
}

/// A captured assertion's site with the text that its thread has given, as a length and bytes. `None` if it gave none.
fn with_own_text(site: &Site, words: &[u32]) -> Option<Arc<Site>> {
    let (&length, words) = words.split_first()?;
    let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).take(length as usize).collect();
    let descriptor = Descriptor {
        kind: site.kind(),
        level: site.level(),
        syntax: site.syntax(),
        line: site.line(),
        file: site.file(),
        module: site.function().unwrap_or_default(),
        condition: &String::from_utf8_lossy(&bytes),
        ..Descriptor::new("", &[])
    };
    Site::parse(&descriptor.to_bytes()).ok().map(Arc::new)
}

impl<'a> Slot<'a> {
    /// `region` is the whole file that `file` describes.
    pub fn new(region: &'a Region, file: &'a FileHeader, sequence: u64) -> Slot<'a> {
        Slot { region, file, sequence }
    }

    fn at(&self) -> u64 {
        self.file.geometry.slots_at() + self.sequence % self.file.geometry.slots * slot::SLOT_BYTES
    }

    /// Whether it holds this sequence number's failure.
    pub fn is_whole(&self) -> bool {
        // Acquires the writer's release, behind which the rest of the slot stands.
        self.region.load(self.at() + slot::WHOLE, Acquire) == self.sequence.wrapping_add(1)
    }

    /// A lower bound of the threads that failed.
    pub fn count(&self) -> u64 {
        self.region.get(self.at() + slot::COUNT)
    }

    /// When the first of them failed, on the device's clock.
    pub fn time(&self) -> u64 {
        self.region.get(self.at() + slot::TIME)
    }

    /// Whether a whole slot has an `assert` of the vendor's.
    pub fn is_captured(&self) -> bool {
        self.site().is_ok_and(|site| site.syntax() == Syntax::Vendor)
    }

    /// Whether the failure in a whole slot leads to a trap.
    pub fn ends_context(&self) -> bool {
        if self.is_captured() {
            return self.sequence >= self.region.get(file::ASSERTIONS_EXIT_BELOW);
        }
        self.file.on_throw == OnThrow::Trap
    }

    /// What tells this failure's [`slot::EXIT`] from that of an earlier one in the same place.
    fn exit_tag(&self) -> u64 {
        self.sequence.wrapping_add(1) << 33
    }

    /// For a captured assertion whose threads exit: keeps what the trail will not show once its launch has ended.
    pub fn write_exit(&self, kernel: Text, exact_count: Option<u64>) {
        exact_count.inspect(|&count| self.region.set(self.at() + slot::COUNT, count));
        let word = self.exit_tag() | u64::from(exact_count.is_some()) << 32 | u64::from(kernel.0);
        self.region.set(self.at() + slot::EXIT, word);
    }

    fn add_exit(&self, error: &mut Error, sites: &mut SiteTable) {
        let word = self.region.get(self.at() + slot::EXIT);
        if word >> 33 << 33 == self.exit_tag() {
            let details = error.details_mut();
            details.exact = word >> 32 & 1 != 0;
            details.kernel = sites.site_for_symbol(word as u32).map(|site| site.format().to_owned());
        }
    }

    fn site(&self) -> Result<Arc<Site>, BadEntry> {
        read_entry(self.region, self.at() + slot::ENTRY, slot::SLOT_BYTES - slot::ENTRY)
    }

    fn warp_cell(&self, offset: u64) -> Option<(Warp, u32)> {
        let [a, b, c, last] = self.region.cell(self.at() + offset)?;
        Some((Warp::unpack([a, b, c])?, last))
    }

    /// The failure in a whole slot. Its count is a lower bound, unless it says otherwise.
    pub fn read(&self, sites: &mut SiteTable) -> Error {
        let mut error = self.read_without_trail(sites);
        if error.message().is_some() && self.ends_context() {
            error.set_trail(sites.read_trail_at_failure());
        }
        error
    }

    /// The same with none of the launches, whose stacks take long to read.
    pub fn read_without_trail(&self, sites: &mut SiteTable) -> Error {
        let Some(message) = self.message(sites) else { return self.unreadable(sites) };
        let groups =
            (0..slot::MAX_GROUPS).filter_map(|group| self.warp_cell(slot::GROUPS + u64::from(group) * CELL_BYTES));
        let mut threads: Vec<Thread> = groups
            .flat_map(|(warp, lanes)| {
                let failed = (0..LANES).filter(move |lane| lanes >> lane & 1 != 0);
                failed.map(move |lane| Thread { block: warp.block, thread: warp.thread(lane) })
            })
            .chain([Thread { block: message.block(), thread: message.thread() }])
            .collect();
        threads.sort_by_key(|Thread { block: [a, b, c], thread: [x, y, z] }| [*c, *b, *a, *z, *y, *x]);
        // The first stands there twice in any case. No other thread fails twice in one launch.
        let listed = threads.len() - 1;
        threads.dedup();
        let has_repeats = threads.len() < listed;
        let count = self.count().max(threads.len() as u64);
        let given = self.region.get_u32(self.at() + slot::WORDS) as usize;
        // The site table has no other texts for an assertion that brings its own.
        let captured = message.site().filter(|site| site.syntax() == Syntax::Vendor && given == 0);
        let other_texts = captured.map(|site| sites.other_conditions(site)).unwrap_or_default();
        let mut error = Error::failure(message, threads, count);
        error.details_mut().other_texts = other_texts;
        if self.ends_context() {
            error.details_mut().is_sticky = self.file.origin.device.is_some();
        } else if error.is_captured() {
            error.details_mut().may_span_replays = has_repeats;
            self.add_exit(&mut error, sites);
        } else {
            error.details_mut().may_span_replays = has_repeats || self.region.get(file::MAY_HAVE_GRAPHS) != 0;
        }
        let is_cut = |message: &Message| !error.is_captured() && message.words().len() < given;
        if let Some(message) = error.details().message.clone().filter(is_cut) {
            let format = message.site().map_or("", |site| site.format());
            error.details_mut().text = format!("{format} <its arguments did not fit an error slot>");
        }
        // After an exit, the file's final prints may be of a graph's next replay. Only the drain can tell.
        let failed = error.message().filter(|_| !error.has_exited());
        error.set_printed(failed.map(|message| sites.final_prints().of_thread(message)).unwrap_or_default());
        error
    }

    /// The error of a slot that gives no message.
    fn unreadable(&self, sites: &mut SiteTable) -> Error {
        let text = if matches!(self.site(), Err(BadEntry::Unknown)) {
            sites.has_met_unknown = true;
            "a kernel failed, and this gpulog can't read its report"
        } else {
            "a kernel failed, and its report was then overwritten"
        };
        let mut error = Error::new(ErrorKind::Throw, text).of(&self.file.origin);
        error.details_mut().count = 1;
        error
    }

    fn message(&self, sites: &mut SiteTable) -> Option<Message> {
        let at = self.at();
        let mut site = self.site().ok()?;
        let (warp, lane) = self.warp_cell(slot::THREAD)?;
        let start = slot::ENTRY + u64::from(site::entry_words(site.descriptor().len() as u32)) * 4;
        let count = u64::from(self.region.get_u32(at + slot::WORDS)).min((slot::SLOT_BYTES - start) / 4);
        let mut words: Vec<u32> = (0..count).map(|word| self.region.get_u32(at + start + word * 4)).collect();
        if site.syntax() == Syntax::Vendor {
            site = with_own_text(&site, &std::mem::take(&mut words)).unwrap_or(site);
        }
        let launch = self.region.get(at + slot::LAUNCH) & LAUNCH_MASK;
        let time = self.time();
        let header = Header { site: 0, lanes: 1 << (lane % LANES), launch, time, warp, ..Header::default() };
        let context = Context { site: Some(site), kernel: sites.failed_kernel(launch) };
        let mut records = Records::new(Arc::clone(&self.file.origin));
        records.clock = self.file.clock();
        Some(records.into_single(context, header, &words))
    }
}
