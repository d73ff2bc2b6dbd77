//! The directory of the sections that follow the ring. Only the host touches them, and a reader skips any that it does
//! not know. `docs/reference/files.md` has the layout.

use super::region::Region;
use crate::model::skipped::Skipped;
use gpulog_protocol::file::{DIRECTORY, MAX_SECTIONS, SECTION_ALIGN, SECTION_ENTRIES, SECTION_NAME_BYTES};
use gpulog_protocol::{file, trail};

/// An entry is a name, padded with zeros, and then a `u64` size.
const NAME_BYTES: usize = SECTION_NAME_BYTES as usize;
const ENTRY_BYTES: usize = NAME_BYTES + 8;

/// A section that this gpulog knows. Its name, size and layout never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Section {
    name: &'static str,
    /// Its size.
    pub bytes: u64,
}

impl Section {
    /// The latest launches, under `gpulog run`.
    pub const TRAIL: Section = Section { name: "trail", bytes: trail::BYTES };
    /// The last messages of warps that have fallen silent.
    pub const LAST_WORDS: Section = Section { name: "last_words", bytes: file::LAST_WORDS_BYTES };
    /// The stacks of launches, allocations and frees.
    pub const STACKS: Section = Section { name: "stacks", bytes: 2 << 20 };
    /// The stack and the arguments of each launch in the trail.
    pub const CALLS: Section = Section { name: "calls", bytes: 2 << 20 };
    /// The process's allocations, and its latest frees.
    pub const ALLOCATIONS: Section = Section { name: "allocations", bytes: 2 << 20 };
    /// The nodes of executable graphs, and how far their launches have come.
    pub const GRAPHS: Section = Section { name: "graphs", bytes: 4 << 20 };
    /// The driver's entry in the kernel log.
    pub const XID: Section = Section { name: "xid", bytes: 4 << 10 };
    /// What threads have printed on their way to a trap or a failed assertion.
    pub const FINAL_PRINTS: Section = Section { name: "final_prints", bytes: 64 << 10 };
    /// The stacks of all the process's threads, once someone has asked for them.
    pub const THREADS: Section = Section { name: "threads", bytes: 260 << 10 };
    /// The PyTorch operator of each launch in the trail. Only a run with `--operators` has it.
    pub const OPERATORS: Section = Section { name: "operators", bytes: Section::CALLS.bytes };
    /// The findings and the report of `--nans`. Only a run with that flag has it.
    pub const NANS: Section = Section { name: "nans", bytes: 1 << 20 };
    /// Those that say more about the trail's launches, and about the process that makes them.
    pub const DETAILS: [Section; 9] = [
        Section::STACKS,
        Section::CALLS,
        Section::ALLOCATIONS,
        Section::GRAPHS,
        Section::XID,
        Section::FINAL_PRINTS,
        Section::THREADS,
        Section::OPERATORS,
        Section::NANS,
    ];

    fn named(name: &str) -> Option<Section> {
        [Section::TRAIL, Section::LAST_WORDS].into_iter().chain(Section::DETAILS).find(|section| section.name == name)
    }
}

#[derive(Clone, Debug)]
struct Entry {
    name: String,
    bytes: u64,
}

/// A file's sections, in order. Each starts where the one before it ends.
#[derive(Clone, Debug)]
pub struct Directory(Vec<Entry>);

/// The word that opens a directory with these entries: their count, below a CRC-32 of the count and the entries.
fn opening_word(entries: &[u8]) -> u64 {
    let count = (entries.len() / ENTRY_BYTES) as u32;
    let crc = crc32fast::hash(&[&count.to_le_bytes(), entries].concat());
    u64::from(crc) << 32 | u64::from(count)
}

impl Entry {
    fn parse(entry: &[u8; ENTRY_BYTES]) -> Result<Entry, String> {
        let name = String::from_utf8_lossy(&entry[..NAME_BYTES]).trim_end_matches('\0').to_owned();
        let bytes = u64::from_le_bytes(std::array::from_fn(|at| entry[NAME_BYTES + at]));
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(format!("{name:?} is not a section's name"));
        }
        let is_possible = match Section::named(&name) {
            Some(known) => bytes == known.bytes,
            None => bytes.is_multiple_of(SECTION_ALIGN) && bytes <= file::MAX_SECTION_BYTES,
        };
        if !is_possible {
            return Err(format!("section `{name}` can't have {bytes} bytes"));
        }
        Ok(Entry { name, bytes })
    }
}

impl Directory {
    /// The directory of a new file with these sections.
    pub fn of(sections: impl IntoIterator<Item = Section>) -> Directory {
        Directory(sections.into_iter().map(|Section { name, bytes }| Entry { name: name.to_owned(), bytes }).collect())
    }

    /// Reads it from a file's header. An error says how it is damaged.
    pub(crate) fn read(header: &Region) -> Result<Directory, String> {
        let count = u64::from(header.get_u32(DIRECTORY));
        if count > MAX_SECTIONS {
            return Err(format!("it counts {count} sections, and has room for {MAX_SECTIONS}"));
        }
        let bytes = header.copy(SECTION_ENTRIES, count * ENTRY_BYTES as u64);
        if header.get(DIRECTORY) != opening_word(&bytes) {
            return Err("it fails its CRC".to_owned());
        }
        let mut entries: Vec<Entry> = Vec::new();
        for entry in bytes.as_chunks().0 {
            let entry = Entry::parse(entry)?;
            if entries.iter().any(|earlier| earlier.name == entry.name) {
                return Err(format!("it lists section `{}` twice", entry.name));
            }
            entries.push(entry);
        }
        Ok(Directory(entries))
    }

    pub(crate) fn write(&self, header: &Region) {
        let mut entries = Vec::new();
        for Entry { name, bytes } in &self.0 {
            entries.extend(format!("{name:\0<NAME_BYTES$}").bytes());
            entries.extend(bytes.to_le_bytes());
        }
        header.set_bytes(SECTION_ENTRIES, &entries);
        header.set(DIRECTORY, opening_word(&entries));
    }

    /// The same directory without these sections.
    pub fn without(&self, sections: &[Section]) -> Directory {
        let is_kept = |entry: &&Entry| sections.iter().all(|section| section.name != entry.name);
        Directory(self.0.iter().filter(is_kept).cloned().collect())
    }

    /// The size of all its sections.
    pub fn bytes(&self) -> u64 {
        self.0.iter().map(|entry| entry.bytes).sum()
    }

    /// Where a section starts, from the ring's end.
    pub(crate) fn offset_of(&self, section: Section) -> Option<u64> {
        let index = self.0.iter().position(|entry| entry.name == section.name)?;
        Some(self.0[..index].iter().map(|entry| entry.bytes).sum())
    }

    /// The sections that this gpulog does not know.
    pub(crate) fn unknown(&self) -> Skipped {
        let mut skipped = Skipped::default();
        for entry in self.0.iter().filter(|entry| Section::named(&entry.name).is_none()) {
            skipped.add(&format!("section `{}`", entry.name));
        }
        skipped
    }
}
