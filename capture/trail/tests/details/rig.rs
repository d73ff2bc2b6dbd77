//! A trail with its sections, and no driver.

use gpulog_log::model::arguments::Argument;
use gpulog_log::model::memory::{MemoryKind, Pointee};
use gpulog_log::model::trail::Trail;
use gpulog_log::render::memory::place;
use gpulog_log::ring::region::Region;
use gpulog_log::ring::trail::packed;
use gpulog_log::ring::trail::reader::{Moment, TrailReader};
use gpulog_log::ring::trail::sections::TrailSections;
use gpulog_stacks::StackId;
use gpulog_trail::{
    Allocations, CallSite, Freed, Markers, NewAllocation, Owner, Prints, Queueing, StoredLaunch, TrailWriter,
};
use std::sync::Arc;

pub const MIB: u64 = 1 << 20;
/// Where the tests put device memory. The process has nothing there.
pub const BASE: u64 = 0x1000_0000_0000;
/// `void take(void*)`.
pub const TAKES_A_POINTER: &str = "_Z4takePv";

pub struct Rig {
    pub trail: Arc<TrailWriter>,
    pub allocations: Allocations,
}

pub fn new_trail() -> Arc<TrailWriter> {
    let sections = TrailSections::collect(|section| Region::anonymous(section.bytes).ok()).unwrap();
    Arc::new(TrailWriter::new(sections, Markers::On))
}

impl Rig {
    pub fn new() -> Rig {
        let rig = Rig { trail: new_trail(), allocations: Allocations::default() };
        rig.allocations.mirror_in(&rig.trail, false);
        rig
    }

    pub fn allocate(&self, address: u64, bytes: u64, kind: MemoryKind) {
        self.allocations
            .note_allocated(NewAllocation { address, bytes, kind, owner: Owner::Context(1) }, StackId::default());
    }

    pub fn free(&self, freed: Freed) {
        self.allocations.note_freed(freed, self.allocations.now(), StackId::default());
    }

    fn launch_in(&self, stream: u64, launch: StoredLaunch, values: &[&[u8]], finishes: bool) -> u64 {
        let argument_words = Some(packed::words_for(values.iter().map(|value| value.len())));
        let site = CallSite { tick: self.allocations.now(), argument_words, ..CallSite::default() };
        let ticket =
            self.trail.begin(launch, site, Queueing { stream, may_start_early: false }, Prints::Nothing).unwrap();
        let number = ticket.number();
        ticket.note_arguments(values.iter().copied());
        ticket.launched(|point| {
            if finishes {
                self.trail.note_passed(point);
            }
            true
        });
        number
    }

    /// A launch that stays a candidate. Returns its number.
    pub fn launch(&self, symbol: &str, values: &[&[u8]]) -> u64 {
        self.launch_in(1, StoredLaunch { kernels: self.trail.symbol(symbol), ..StoredLaunch::default() }, values, false)
    }

    /// One in another stream, which finishes at once.
    pub fn launch_and_finish(&self, values: &[&[u8]]) {
        self.launch_in(2, StoredLaunch::default(), values, true);
    }

    pub fn launch_with(&self, address: u64) -> u64 {
        self.launch(TAKES_A_POINTER, &[&address.to_le_bytes()])
    }

    pub fn read(&self) -> Arc<Trail> {
        TrailReader::new(self.trail.sections().clone()).read(Moment::Failure)
    }

    pub fn arguments(&self, number: u64) -> Option<Vec<Argument>> {
        self.read().details[&number].call.arguments.clone()
    }

    /// What the pointer of that launch points into.
    pub fn pointee(&self, number: u64) -> Pointee {
        self.arguments(number).unwrap()[0].pointers[0].pointee.clone()
    }

    /// The same in words, for a launch that is made now.
    pub fn words_for(&self, address: u64) -> String {
        place(address, &self.pointee(self.launch_with(address))).unwrap_or_else(|| "unknown".to_owned())
    }
}
