//! A module's `.debug_frame`: where each function keeps its caller's registers and its return address.
//!
//! It is DWARF's format, but NVIDIA's register numbers need 32 bits, where gimli's reader has 16.

use gimli::{DwCfa, DwOp, EndianSlice, LittleEndian, Reader};
use std::collections::BTreeMap;

/// The number of R0. Predicates and uniform registers lie in other ranges.
const FIRST_REGISTER: u64 = 0x0500_0000;
/// The bytes of an entry that are followed. Real ones have up to some 2,000.
const MAX_ENTRY: usize = 16 << 10;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// Where a register of the caller's is.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Saved {
    InRegister(u8),
    /// At this offset from the caller's stack pointer.
    OnStack(i64),
    Unknown,
}

/// How the caller's registers give the return address.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Return {
    /// This register has its low half, and the next its high half.
    Pair(u8),
    /// A function that lies within its kernel's code returns to an offset from the kernel's start.
    Offset { base: u64, register: u8 },
}

/// How to get from one instruction to the caller of its function.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rules {
    /// The caller's stack pointer is this register plus this offset.
    pub(crate) stack: Option<(u8, u64)>,
    /// A register that is not here still has the caller's value.
    pub(crate) saved: BTreeMap<u8, Saved>,
    /// A kernel has none.
    pub(crate) returns: Option<Return>,
}

/// What DWARF calls a common information entry.
#[derive(Clone, Copy)]
struct Common<'a> {
    code_unit: u64,
    data_unit: i64,
    return_register: u64,
    instructions: Bytes<'a>,
}

/// One function's entry.
#[derive(Clone, Copy)]
struct Entry<'a> {
    bytes: u64,
    common: Common<'a>,
    instructions: Bytes<'a>,
}

/// By the functions' starts.
pub(crate) struct FrameTable<'a>(BTreeMap<u64, Entry<'a>>);

fn general_register(number: u64) -> Option<u8> {
    u8::try_from(number.checked_sub(FIRST_REGISTER)?).ok()
}

fn read_common(mut entry: Bytes<'_>) -> gimli::Result<Option<Common<'_>>> {
    let (version, augmentation) = (entry.read_u8()?, entry.read_null_terminated_slice()?);
    let (code_unit, data_unit, return_register) = (entry.read_uleb128()?, entry.read_sleb128()?, entry.read_uleb128()?);
    let is_known = version == 3 && augmentation.is_empty();
    Ok(is_known.then_some(Common { code_unit, data_unit, return_register, instructions: entry }))
}

/// The one expression that ptxas writes for a return address: an address plus a register.
fn read_return(mut expression: Bytes<'_>) -> Option<Return> {
    let operation = |expression: &mut Bytes<'_>| expression.read_u8().ok().map(DwOp);
    if operation(&mut expression)? != gimli::DW_OP_addr {
        return None;
    }
    let base = expression.read_u64().ok()?;
    if operation(&mut expression)? != gimli::DW_OP_bregx {
        return None;
    }
    let register = general_register(expression.read_uleb128().ok()?)?;
    let base = base.wrapping_add_signed(expression.read_sleb128().ok()?);
    (operation(&mut expression)? == gimli::DW_OP_plus).then_some(Return::Offset { base, register })
}

fn read_block<'a>(bytes: &mut Bytes<'a>) -> Option<Bytes<'a>> {
    let length = bytes.read_uleb128().ok()?;
    bytes.split(length.try_into().ok()?).ok()
}

impl Rules {
    /// Follows instructions until they have passed `offset` bytes of code. `None` if one is unknown.
    fn follow(&mut self, mut bytes: Bytes<'_>, common: &Common<'_>, offset: u64) -> Option<()> {
        let mut units = 0u64;
        while !bytes.is_empty() && units.saturating_mul(common.code_unit) <= offset {
            match DwCfa(bytes.read_u8().ok()?) {
                gimli::DW_CFA_nop => {}
                gimli::DW_CFA_advance_loc4 => units += u64::from(bytes.read_u32().ok()?),
                gimli::DW_CFA_def_cfa => {
                    self.stack = Some((general_register(bytes.read_uleb128().ok()?)?, bytes.read_uleb128().ok()?));
                }
                instruction => self.set_register(instruction, &mut bytes, common)?,
            }
        }
        Some(())
    }

    fn set_register(&mut self, instruction: DwCfa, bytes: &mut Bytes<'_>, common: &Common<'_>) -> Option<()> {
        let number = bytes.read_uleb128().ok()?;
        let saved = match instruction {
            gimli::DW_CFA_same_value | gimli::DW_CFA_restore_extended => None,
            gimli::DW_CFA_undefined => Some(Saved::Unknown),
            gimli::DW_CFA_register => {
                Some(general_register(bytes.read_uleb128().ok()?).map_or(Saved::Unknown, Saved::InRegister))
            }
            gimli::DW_CFA_offset_extended => {
                Some(Saved::OnStack(common.data_unit.checked_mul(bytes.read_uleb128().ok()?.try_into().ok()?)?))
            }
            gimli::DW_CFA_val_expression if number == common.return_register => {
                self.returns = read_return(read_block(bytes)?);
                return Some(());
            }
            gimli::DW_CFA_expression | gimli::DW_CFA_val_expression => {
                read_block(bytes)?;
                Some(Saved::Unknown)
            }
            _ => return None,
        };
        if let Some(register) = general_register(number) {
            match saved {
                Some(saved) => self.saved.insert(register, saved),
                None => self.saved.remove(&register),
            };
        }
        Some(())
    }
}

impl<'a> FrameTable<'a> {
    /// Damage only ends the table early, since a report without callers is still true.
    pub(crate) fn read(section: &'a [u8]) -> FrameTable<'a> {
        let mut table = FrameTable(BTreeMap::new());
        let _ = table.add_entries(Bytes::new(section, LittleEndian));
        table
    }

    /// ptxas puts each function's entry behind a common entry of its own.
    fn add_entries(&mut self, mut section: Bytes<'a>) -> gimli::Result<()> {
        let mut common = None;
        while !section.is_empty() {
            let (length, _) = section.read_initial_length()?;
            let mut entry = section.split(length)?;
            if length > MAX_ENTRY {
                common = None;
            } else if entry.read_u64()? == u64::MAX {
                common = read_common(entry)?;
            } else if let Some(common) = common {
                let (start, bytes) = (entry.read_u64()?, entry.read_u64()?);
                self.0.insert(start, Entry { bytes, common, instructions: entry });
            }
        }
        Ok(())
    }

    pub(crate) fn rules_at(&self, address: u64) -> Option<Rules> {
        let (start, entry) = self.0.range(..=address).next_back()?;
        let offset = Some(address - start).filter(|&offset| offset < entry.bytes)?;
        let returns = general_register(entry.common.return_register).map(Return::Pair);
        let mut rules = Rules { returns, ..Rules::default() };
        rules.follow(entry.common.instructions, &entry.common, offset)?;
        rules.follow(entry.instructions, &entry.common, offset)?;
        Some(rules)
    }
}
