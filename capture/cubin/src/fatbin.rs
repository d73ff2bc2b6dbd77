//! A fatbin: a header, then entries that are each a cubin or PTX for one architecture, and may be packed.
//! `nvcc -concat` packs several into one entry, whose header then has a table of their headers.
//!
//! NVIDIA does not publish the format. The offsets here were read off what CUDA 12 and 13 write.

use crate::arch::{Arch, Reach};
use crate::error::{Error, refuse, within_limit};
use std::borrow::Cow;

pub(crate) const MAGIC: [u8; 4] = 0xba55_ed50u32.to_le_bytes();
/// The most entries of a fatbin.
pub const MAX_ENTRIES: usize = 4_096;

/// A little-endian number in a header: its offset and its size.
type Field = (usize, usize);

const HEADER_BYTES: usize = 16;
const VERSION: Field = (4, 2);
const HEADER_SIZE: Field = (6, 2);
const ENTRIES_SIZE: Field = (8, 8);

const ENTRY_BYTES: usize = 64;
const KIND: Field = (0, 2);
const ENTRY_VERSION: Field = (2, 2);
const ENTRY_HEADER_SIZE: Field = (4, 4);
const PAYLOAD_SIZE: Field = (8, 8);
const PACKED_SIZE: Field = (16, 4);
/// The offset in the entry's header of two words, which are the offset and the size of the assembler's options.
const OPTIONS: Field = (20, 4);
const CODE_VERSION: Field = (24, 4);
const ARCH: Field = (28, 4);
/// Where the offset and the size of the source file's name are.
const SOURCE_NAME_AT: usize = 32;
const FLAGS: Field = (40, 8);
const UNPACKED_SIZE: Field = (56, 8);

/// In a concatenated entry, the offset of its table: a count, the table's size, and a header for each member.
const TABLE: Field = OPTIONS;
const TABLE_HEADER_BYTES: usize = 8;
/// In a member's header, where its code starts once the whole entry is unpacked.
const MEMBER_OFFSET: Field = ENTRY_HEADER_SIZE;

/// The offset of a cubin's ABI version, which its entry repeats.
const ABI_VERSION_AT: usize = 8;

const KIND_PTX: u64 = 1;
const KIND_CUBIN: u64 = 2;
/// The compiler's own form for link-time optimisation. The driver never takes it in place of a cubin or PTX.
const KIND_LTO: u64 = 8;
const KIND_CONCATENATED: u64 = 0x100;

/// 64-bit code, for Linux.
const FLAGS_USUAL: u64 = 0x11;
const FLAG_OLD_PACKING: u64 = 0x1000;
const FLAG_LZ4: u64 = 0x2000;
const FLAG_ZSTD: u64 = 0x8000;
const FLAGS_OF_PACKING: u64 = FLAG_OLD_PACKING | FLAG_LZ4 | FLAG_ZSTD;
const FLAG_EXACT: u64 = 0x10_0000;
const FLAG_FAMILY: u64 = 0x20_0000;

fn get(bytes: &[u8], (at, size): Field) -> Result<u64, Error> {
    let Some(field) = bytes.get(at..at + size) else { return refuse("a fatbin ends within a header") };
    Ok(field.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}

fn set(bytes: &mut [u8], (at, size): Field, number: u64) {
    bytes[at..at + size].copy_from_slice(&number.to_le_bytes()[..size]);
}

fn take<'a>(bytes: &mut &'a [u8], count: u64) -> Result<&'a [u8], Error> {
    bytes.split_off(..count as usize).ok_or_else(|| Error::new("a fatbin ends within an entry"))
}

pub(crate) fn least_length(prefix: &[u8]) -> Result<usize, Error> {
    if prefix.len() < HEADER_BYTES {
        return Ok(HEADER_BYTES);
    }
    let length = get(prefix, HEADER_SIZE)?.saturating_add(get(prefix, ENTRIES_SIZE)?);
    Ok(within_limit("a fatbin", length)?.max(HEADER_BYTES))
}

/// What an entry holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    /// Machine code.
    Cubin,
    /// Text that the driver compiles.
    Ptx,
    /// The compiler's own form for link-time optimisation.
    Other,
}

/// An entry, still packed.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    /// What it holds.
    pub code: Code,
    /// What that was made for.
    pub arch: Arch,
    /// Which other GPUs it suits.
    pub reach: Reach,
    header: &'a [u8],
    payload: &'a [u8],
    /// Its own header, if it is a member of the concatenated entry that those two belong to.
    member: Option<&'a [u8]>,
}

/// Lists a fatbin's entries, and unpacks none.
///
/// # Errors
/// Also for one entry of an unknown kind, since the driver might choose that one.
pub fn entries(fatbin: &[u8]) -> Result<Vec<Entry<'_>>, Error> {
    if !fatbin.starts_with(&MAGIC) || get(fatbin, VERSION)? != 1 {
        return refuse("a fatbin has a version that gpulog does not know");
    }
    let (mut rest, mut entries) = (fatbin, Vec::new());
    take(&mut rest, get(fatbin, HEADER_SIZE)?)?;
    let mut rest = take(&mut rest, within_limit("a fatbin", get(fatbin, ENTRIES_SIZE)?)? as u64)?;
    while !rest.is_empty() {
        let size = get(rest, ENTRY_HEADER_SIZE)?;
        let header = take(&mut rest, size)?;
        let payload = take(&mut rest, get(header, PAYLOAD_SIZE)?)?;
        if get(header, KIND)? == KIND_CONCATENATED {
            for member in members(header)? {
                entries.push(Entry::new(header, payload, Some(member))?);
            }
        } else {
            entries.push(Entry::new(header, payload, None)?);
        }
        if entries.len() > MAX_ENTRIES {
            return refuse(format!("a fatbin has more than {MAX_ENTRIES} entries"));
        }
    }
    Ok(entries)
}

/// The headers in a concatenated entry's table.
fn members(header: &[u8]) -> Result<Vec<&[u8]>, Error> {
    let unknown = || refuse("a fatbin's entries are concatenated in a way that gpulog does not know");
    let at = get(header, TABLE)? as usize;
    let (count, size) = (get(header, (at, 4))? as usize, get(header, (at + 4, 4))? as usize);
    let Some(mut table) = header.get(at + TABLE_HEADER_BYTES..at + size) else { return unknown() };
    let mut members = Vec::new();
    while !table.is_empty() && members.len() <= MAX_ENTRIES {
        let length = member_header_length(table)?;
        members.push(take(&mut table, length)?);
    }
    if get(header, CODE_VERSION)? != 1 || members.len() != count {
        return unknown();
    }
    Ok(members)
}

/// A member's header does not state its length. It ends behind its last text, with a zero and padding.
fn member_header_length(header: &[u8]) -> Result<u64, Error> {
    let text_end = |at: usize| Ok::<_, Error>(get(header, (at, 4))? + get(header, (at + 4, 4))?);
    let options_at = get(header, OPTIONS)? as usize;
    let options_end = if options_at == 0 { 0 } else { text_end(options_at)? };
    let last_end = options_end.max(text_end(SOURCE_NAME_AT)?);
    Ok((last_end + 1).next_multiple_of(8).max(ENTRY_BYTES as u64))
}

/// The entry that the driver would take for a device: machine code before all else, and then the closest fit.
pub fn best_for<'a>(entries: impl IntoIterator<Item = Entry<'a>>, device: Arch) -> Option<Entry<'a>> {
    let suitable = entries.into_iter().filter(|entry| entry.arch.suits(entry.reach, device));
    suitable.max_by_key(|entry| (entry.code == Code::Cubin, entry.code == Code::Ptx, entry.arch, entry.reach))
}

impl<'a> Entry<'a> {
    fn new(header: &'a [u8], payload: &'a [u8], member: Option<&'a [u8]>) -> Result<Entry<'a>, Error> {
        let own_header = member.unwrap_or(header);
        let code = match get(own_header, KIND)? {
            KIND_CUBIN => Code::Cubin,
            KIND_PTX => Code::Ptx,
            KIND_LTO => Code::Other,
            kind => return refuse(format!("a fatbin has an entry of kind {kind:#x}, which gpulog does not know")),
        };
        let flags = get(own_header, FLAGS)?;
        let reach = match code {
            _ if flags & FLAG_EXACT != 0 => Reach::Exact,
            _ if flags & FLAG_FAMILY != 0 => Reach::Family,
            Code::Cubin => Reach::Family,
            Code::Ptx | Code::Other => Reach::Later,
        };
        Ok(Entry { code, arch: Arch(get(own_header, ARCH)? as u32), reach, header, payload, member })
    }

    /// Whether `nvcc -concat` has packed it together with others.
    pub fn is_concatenated(&self) -> bool {
        self.member.is_some()
    }

    /// Its cubin or its text.
    pub fn unpack(&self) -> Result<Cow<'a, [u8]>, Error> {
        let whole = self.unpack_payload()?;
        let Some(member) = self.member else { return Ok(whole) };
        if get(member, FLAGS)? & FLAGS_OF_PACKING != 0 {
            return refuse("a fatbin is packed in a way that gpulog does not know");
        }
        let mut rest = &whole[..];
        take(&mut rest, get(member, MEMBER_OFFSET)?)?;
        Ok(take(&mut rest, get(member, PAYLOAD_SIZE)?)?.to_vec().into())
    }

    /// The size that the header states is checked first, and bounds what is unpacked.
    fn unpack_payload(&self) -> Result<Cow<'a, [u8]>, Error> {
        let packing = get(self.header, FLAGS)? & FLAGS_OF_PACKING;
        if packing == 0 {
            return Ok(self.payload.into());
        }
        let size = within_limit("an entry of a fatbin", get(self.header, UNPACKED_SIZE)?)?;
        let packed = take(&mut { self.payload }, get(self.header, PACKED_SIZE)?)?;
        let unpacked = match packing {
            FLAG_ZSTD => zstd::bulk::decompress(packed, size).map_err(|error| error.to_string()),
            FLAG_LZ4 => lz4_flex::block::decompress(packed, size).map_err(|error| error.to_string()),
            _ => return refuse("a fatbin is packed in a way that gpulog does not know"),
        };
        unpacked.map(Cow::Owned).map_err(|why| Error::new(format!("a fatbin can't be unpacked: {why}")))
    }

    /// The options with which its PTX is to be assembled.
    pub fn options(&self) -> Result<Vec<&'a str>, Error> {
        let header = self.member.unwrap_or(self.header);
        let at = get(header, OPTIONS)? as usize;
        if at == 0 {
            return Ok(Vec::new());
        }
        let (start, size) = (get(header, (at, 4))? as usize, get(header, (at + 4, 4))? as usize);
        let text = header.get(start..start + size).and_then(|text| str::from_utf8(text).ok());
        let text = text.ok_or_else(|| Error::new("a fatbin's options are damaged"))?;
        Ok(text.trim_end_matches('\0').split_ascii_whitespace().collect())
    }
}

/// Makes a fatbin of cubins, each for GPUs of one architecture.
pub fn of_cubins<'a>(cubins: impl IntoIterator<Item = (Arch, &'a [u8])>) -> Vec<u8> {
    let mut fatbin = vec![0; HEADER_BYTES];
    for (arch, cubin) in cubins {
        let (mut header, size) = ([0; ENTRY_BYTES], cubin.len().next_multiple_of(8));
        for (field, value) in [
            (KIND, KIND_CUBIN),
            (ENTRY_VERSION, 0x101),
            (ENTRY_HEADER_SIZE, ENTRY_BYTES as u64),
            (PAYLOAD_SIZE, size as u64),
            (CODE_VERSION, 0x1_0000 | u64::from(cubin.get(ABI_VERSION_AT).copied().unwrap_or(0))),
            (ARCH, arch.0.into()),
            (FLAGS, FLAGS_USUAL),
        ] {
            set(&mut header, field, value);
        }
        fatbin.extend([&header, cubin, &[0; 8][..size - cubin.len()]].concat());
    }
    let size = fatbin.len() - HEADER_BYTES;
    fatbin[..4].copy_from_slice(&MAGIC);
    for (field, value) in [(VERSION, 1), (HEADER_SIZE, HEADER_BYTES), (ENTRIES_SIZE, size)] {
        set(&mut fatbin, field, value as u64);
    }
    fatbin
}
