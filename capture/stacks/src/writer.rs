//! Writing a ring file's section `stacks`.

use crate::table::{StackId, Table};
use gpulog_log::model::stack::{Stack, StoredStack};
use gpulog_log::ring::directory::Section;
use gpulog_log::ring::region::Region;
use gpulog_log::ring::trail::sections::TrailSections;
use gpulog_log::ring::trail::stacks::StackReader;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};

/// A stack of this process with its names and lines, for a report that no ring file holds.
pub fn resolve(StackId(number): StackId) -> Option<Stack> {
    let section = Region::anonymous(Section::STACKS.bytes).ok()?;
    Table::of_process().copy_to(&section, 1);
    StackReader::of_section(section).read(StoredStack(number))
}

/// Keeps one file's section as a copy of the process's table, so a stack has the same number in both.
#[derive(Debug)]
pub struct StackWriter {
    section: Option<Region>,
    /// The section has the records with lower numbers.
    copied: AtomicU32,
}

impl StackWriter {
    /// For a section of zeros.
    pub fn new(sections: &TrailSections) -> StackWriter {
        StackWriter { section: sections.get(Section::STACKS), copied: AtomicU32::new(1) }
    }

    /// Makes sure that the file has a stack, and gives its number there.
    #[inline]
    pub fn store(&self, StackId(number): StackId) -> StoredStack {
        let Some(section) = &self.section else { return StoredStack::default() };
        let copied = self.copied.load(Acquire);
        if number >= copied {
            self.copied.fetch_max(Table::of_process().copy_to(section, copied), Release);
        }
        StoredStack(number)
    }
}
