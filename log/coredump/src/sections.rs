//! A core dump's sections. Each table belongs to a row of another, which its header's link and info name.

use crate::errors::{damaged, past_limit};
use object::elf::{ELFCLASS64, ELFDATA2LSB, ELFMAG, ET_CORE, FileHeader64, SHT_LOUSER, SectionHeader64};
use object::{LittleEndian as LE, pod};
use std::collections::HashMap;
use std::io::{self, Read, Seek, SeekFrom};

/// The bytes that [`is_core`] needs.
pub const HEADER_BYTES: usize = size_of::<FileHeader64<LE>>();
const EM_CUDA: u16 = 190;
/// A full H200 has some 800,000, three for each thread.
const MAX_SECTIONS: u64 = 1 << 23;
const MAX_SECTION_BYTES: u64 = 1 << 30;
/// The section headers that are read at once.
const HEADERS_AT_ONCE: u64 = 4_096;

type Header = SectionHeader64<LE>;

/// The sections that are read, by their types above `SHT_LOUSER`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    LocalMemory = 3,
    Registers = 5,
    Image = 7,
    Calls = 8,
    Devices = 9,
    Multiprocessors = 11,
    Grids = 12,
    Blocks = 13,
    Warps = 14,
    Lanes = 15,
}

impl Kind {
    /// Each table, with the bytes that its rows have had since the first driver to write it.
    const TABLES: [(Kind, u64); 9] = [
        (Kind::LocalMemory, 0),
        (Kind::Registers, 0),
        (Kind::Calls, 16),
        (Kind::Devices, 28),
        (Kind::Multiprocessors, 4),
        (Kind::Grids, 32),
        (Kind::Blocks, 20),
        (Kind::Warps, 28),
        (Kind::Lanes, 44),
    ];
}

/// A row of a table: that table's section, and the row's index.
pub(crate) type Parent = (u32, u32);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Section {
    index: u32,
    /// Of memory, its address on the GPU.
    address: u64,
    offset: u64,
    bytes: u64,
    row_bytes: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Table {
    index: u32,
    bytes: Vec<u8>,
    row_bytes: usize,
}

/// A field that is newer than the driver which wrote it reads as zero.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    pub(crate) as_parent: Parent,
    bytes: &'a [u8],
}

impl Row<'_> {
    pub(crate) fn u32(&self, offset: usize) -> u32 {
        self.bytes.get(offset..).and_then(<[u8]>::first_chunk).map_or(0, |bytes| u32::from_le_bytes(*bytes))
    }

    pub(crate) fn u64(&self, offset: usize) -> u64 {
        u64::from(self.u32(offset + 4)) << 32 | u64::from(self.u32(offset))
    }

    pub(crate) fn coordinates(&self, offset: usize) -> [u32; 3] {
        [0, 4, 8].map(|axis| self.u32(offset + axis))
    }
}

impl Table {
    pub(crate) fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        (0..)
            .zip(self.bytes.chunks_exact(self.row_bytes.max(1)))
            .map(|(row, bytes)| Row { as_parent: (self.index, row), bytes })
    }
}

pub(crate) struct Sections<R> {
    file: R,
    length: u64,
    /// The bytes that may still be read. Real sections never overlap, so they fit the file's size.
    room: u64,
    tables: HashMap<(Kind, Parent), Section>,
    /// The modules, with the addresses at which they were loaded.
    pub(crate) images: Vec<Section>,
}

/// Whether a file that starts so is a GPU's core dump.
pub fn is_core(start: &[u8]) -> bool {
    pod::from_bytes::<FileHeader64<LE>>(start).is_ok_and(|(header, _)| {
        let ident = &header.e_ident;
        (ident.magic, ident.class, ident.data) == (ELFMAG, ELFCLASS64, ELFDATA2LSB)
            && (header.e_type.get(LE), header.e_machine.get(LE)) == (ET_CORE, EM_CUDA)
    })
}

impl<R: Read + Seek> Sections<R> {
    pub(crate) fn open(mut file: R) -> io::Result<Sections<R>> {
        let length = file.seek(SeekFrom::End(0))?;
        let mut sections = Sections { file, length, room: length, tables: HashMap::new(), images: Vec::new() };
        let start = sections.bytes_at(0, HEADER_BYTES as u64)?;
        let header = pod::from_bytes::<FileHeader64<LE>>(&start).ok().filter(|_| is_core(&start));
        let (header, _) = header.ok_or_else(|| io::Error::other("this is not a GPU's core dump"))?;
        let (at, size) = (header.e_shoff.get(LE), size_of::<Header>() as u64);
        if at == 0 || u64::from(header.e_shentsize.get(LE)) != size {
            return Err(damaged("it has no table of sections, as when its process was killed while it was written"));
        }
        let count = match header.e_shnum.get(LE) {
            // ELF's way to count past 16 bits.
            0 => sections.headers(at, 1)?[0].sh_size.get(LE),
            count => count.into(),
        };
        if count > MAX_SECTIONS {
            return Err(past_limit("sections", MAX_SECTIONS));
        }
        for first in (0..count).step_by(HEADERS_AT_ONCE as usize) {
            let headers = sections.headers(at.saturating_add(first * size), HEADERS_AT_ONCE.min(count - first))?;
            (first as u32..).zip(&headers).try_for_each(|(index, header)| sections.add(index, header))?;
        }
        Ok(sections)
    }

    fn headers(&mut self, offset: u64, count: u64) -> io::Result<Vec<Header>> {
        let bytes = self.bytes_at(offset, count * size_of::<Header>() as u64)?;
        Ok(pod::slice_from_all_bytes(&bytes).unwrap_or_default().to_vec())
    }

    fn add(&mut self, index: u32, header: &Header) -> io::Result<()> {
        let (offset, bytes, row_bytes) = (header.sh_offset.get(LE), header.sh_size.get(LE), header.sh_entsize.get(LE));
        let (section, number) = (
            Section { index, address: header.sh_addr.get(LE), offset, bytes, row_bytes },
            header.sh_type.get(LE).wrapping_sub(SHT_LOUSER),
        );
        if number == Kind::Image as u32 {
            self.images.push(section);
        } else if let Some(&(kind, least)) = Kind::TABLES.iter().find(|(kind, _)| *kind as u32 == number) {
            if bytes != 0 && row_bytes < least {
                return Err(damaged(format!("section {index} has rows of {row_bytes} bytes, where they need {least}")));
            }
            self.tables.insert((kind, (header.sh_link.get(LE), header.sh_info.get(LE))), section);
        }
        Ok(())
    }

    fn bytes_at(&mut self, offset: u64, count: u64) -> io::Result<Vec<u8>> {
        let (length, end) = (self.length, offset.saturating_add(count));
        if end > length {
            let text = format!("this core dump is cut short: it has {length} bytes, and needs {end} or more");
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, text));
        }
        let mut bytes = vec![0; count as usize];
        self.file.seek(SeekFrom::Start(offset))?;
        self.file.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    pub(crate) fn bytes(&mut self, section: Section) -> io::Result<Vec<u8>> {
        if section.bytes > MAX_SECTION_BYTES {
            return Err(past_limit("bytes in a section", MAX_SECTION_BYTES));
        }
        let bytes = self.bytes_at(section.offset, section.bytes)?;
        self.room = self.room.checked_sub(section.bytes).ok_or_else(|| damaged("its sections overlap"))?;
        Ok(bytes)
    }

    /// Up to `count` bytes from `offset` on, or none if they can't be read.
    pub(crate) fn part(&mut self, section: Section, offset: u64, count: u64) -> Vec<u8> {
        let count = count.min(section.bytes.saturating_sub(offset));
        self.bytes_at(section.offset.saturating_add(offset), count).unwrap_or_default()
    }

    /// The word at an address of a section of memory.
    pub(crate) fn word_at(&mut self, section: Section, address: u64) -> Option<u32> {
        let bytes = self.part(section, address.checked_sub(section.address)?, 4);
        Some(u32::from_le_bytes(*bytes.first_chunk()?))
    }

    pub(crate) fn take(&mut self, kind: Kind, parent: Parent) -> Option<Section> {
        self.tables.remove(&(kind, parent)).filter(|section| section.bytes != 0)
    }

    /// It is empty if there is none.
    pub(crate) fn table(&mut self, kind: Kind, parent: Parent) -> io::Result<Table> {
        let Some(section) = self.take(kind, parent) else {
            return Ok(Table::default());
        };
        Ok(Table { index: section.index, bytes: self.bytes(section)?, row_bytes: section.row_bytes as usize })
    }
}
