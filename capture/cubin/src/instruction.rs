//! Reading a program's machine code, as far as its calls and branches go.
//!
//! Code names a symbol in one of two ways. Linked code has a relocation at the instruction. Other code reads a slot of
//! constant bank 4, and the relocation is at that slot.

use crate::arch::Arch;
use crate::elf::{Elf, LE, Relocation};
use crate::error::{Error, refuse};
use std::collections::HashMap;

pub(crate) const INSTRUCTION_BYTES: usize = 16;
const ADDRESS_BANK: u64 = 4;
const ADDRESS_BANK_SECTION: &str = ".nv.constant4";
pub(crate) const SLOT_BYTES: u64 = 8;
/// The predicate that is always true.
const TRUE: u64 = 7;

pub(crate) const MOV_IMMEDIATE: u64 = 0x802;
pub(crate) const LDC: u64 = 0xb82;
/// The uniform load of sm_100 and later.
const LDCU: u64 = 0x7ac;
pub(crate) const CALL_REGISTER: u64 = 0x343;
pub(crate) const CALL_ABSOLUTE: u64 = 0x943;
const BRA: u64 = 0x947;
const RET: u64 = 0x950;
pub(crate) const BPT: u64 = 0x95c;
pub(crate) const YIELD: u64 = 0x946;
/// An opcode is an operation in its low nine bits, and above those the form of its operands.
const FORMS_WITH_A_CONSTANT: [u64; 2] = [3, 5];
const CONTROL_OPERATIONS: std::ops::RangeInclusive<u64> = 0x140..=0x15f;
const BAR: u64 = 0x11d;
/// Of those, the ones that go on to the next instruction: BSYNC, BREAK, BSSY, YIELD, WARPSYNC, LEPC and two of BMOV.
const STRAIGHT_OPERATIONS: [u64; 8] = [0x141, 0x142, 0x145, 0x146, 0x148, 0x14e, 0x155, 0x156];

/// The operations BRA and CALL.REL, whose targets are relative.
const RELATIVE_JUMPS: [u64; 2] = [0x147, 0x144];
const CALLS: [u64; 2] = [0x143, 0x144];
/// The opcodes BRA, BRX, EXIT, RET and BPT.
const PATH_ENDS: [u64; 5] = [BRA, 0x949, 0x94d, RET, BPT];
/// Of the control operations, LEPC and one BMOV write a register.
const CONTROL_WITH_A_RESULT: [u64; 2] = [0x14e, 0x155];
/// These write uniform registers and predicates only.
const UNIFORM_OPERATIONS: std::ops::RangeInclusive<u64> = 0x080..=0x0bf;
/// FSETP, ISETP, PLOP3, NOP, BAR, the four stores, RED, LDCU, R2UR and S2UR.
const WITHOUT_A_RESULT: [u64; 13] =
    [0x00b, 0x00c, 0x01c, 0x118, BAR, 0x185, 0x186, 0x187, 0x188, 0x18e, 0x1ac, 0x0c2, 0x1c3];
/// LD, LDG, LDC, LDL and LDS.
const LOADS: std::ops::RangeInclusive<u64> = 0x180..=0x184;
/// It sets a pair of registers, usually to zero.
const CS2R: u64 = 0x005;
/// Values of a load's size.
const EIGHT_BYTES: u64 = 5;
const SIXTEEN_BYTES: u64 = 6;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Instruction(pub(crate) u128);

impl Instruction {
    pub(crate) const ZERO_REGISTER: usize = 0xff;

    pub(crate) fn all(code: &[u8]) -> impl Iterator<Item = Instruction> {
        code.as_chunks::<INSTRUCTION_BYTES>().0.iter().map(|&bytes| Instruction(u128::from_le_bytes(bytes)))
    }

    /// The one at `offset` in a function's code.
    pub(crate) fn at(code: &[u8], offset: usize) -> Result<Instruction, Error> {
        match code.get(offset..).and_then(<[u8]>::first_chunk) {
            Some(&bytes) => Ok(Instruction(u128::from_le_bytes(bytes))),
            None => refuse("a function's code ends early"),
        }
    }

    pub(crate) fn to_bytes(self) -> [u8; INSTRUCTION_BYTES] {
        self.0.to_le_bytes()
    }

    /// In its section, as a relocation has it.
    pub(crate) fn offset_of(index: usize) -> u64 {
        (index * INSTRUCTION_BYTES) as u64
    }

    pub(crate) fn bits(self, from: u32, count: u32) -> u64 {
        (self.0 >> from) as u64 & ((1 << count) - 1)
    }

    pub(crate) fn opcode(self) -> u64 {
        self.bits(0, 12)
    }

    pub(crate) fn destination(self) -> usize {
        self.bits(16, 8) as usize
    }

    /// The register of a call's target, or of a load's index.
    pub(crate) fn source(self) -> usize {
        self.bits(24, 8) as usize
    }

    pub(crate) fn immediate(self) -> u64 {
        self.bits(32, 32)
    }

    fn operation(self) -> u64 {
        self.bits(0, 9)
    }

    pub(crate) fn is_unguarded(self) -> bool {
        self.bits(12, 4) == TRUE
    }

    pub(crate) fn is_call(self) -> bool {
        CALLS.contains(&self.operation())
    }

    pub(crate) fn is_return(self) -> bool {
        self.opcode() == RET
    }

    /// Whether the instruction behind it may be the next to run.
    pub(crate) fn may_go_on(self) -> bool {
        let is_special_branch = self.opcode() == BRA && self.has_modifier();
        !PATH_ENDS.contains(&self.opcode()) || !self.is_unconditional() || is_special_branch
    }

    /// Whether it may put a constant or a loaded value in `register`. Arithmetic counts only for its first register.
    pub(crate) fn may_write(self, register: usize) -> bool {
        let operation = self.operation();
        let registers = match (operation, self.bits(73, 3)) {
            _ if WITHOUT_A_RESULT.contains(&operation) || UNIFORM_OPERATIONS.contains(&operation) => 0,
            _ if CONTROL_OPERATIONS.contains(&operation) => CONTROL_WITH_A_RESULT.contains(&operation).into(),
            (CS2R, _) => 2,
            (_, EIGHT_BYTES) if LOADS.contains(&operation) => 2,
            (_, SIXTEEN_BYTES..) if LOADS.contains(&operation) => 4,
            _ => 1,
        };
        (self.destination()..self.destination() + registers).contains(&register)
    }

    /// A branch or a call may have a second predicate, beside the one that every instruction has.
    pub(crate) fn has_condition(self) -> bool {
        self.bits(87, 4) != TRUE
    }

    pub(crate) fn is_unconditional(self) -> bool {
        self.is_unguarded() && (self.opcode() == BPT || !self.has_condition())
    }

    pub(crate) fn is_control(self) -> bool {
        let operation = self.operation();
        operation == BAR || (CONTROL_OPERATIONS.contains(&operation) && !STRAIGHT_OPERATIONS.contains(&operation))
    }

    fn has_modifier(self) -> bool {
        self.bits(32, 2) != 0
    }

    /// From the next instruction to a jump's target, in instructions.
    fn distance(self, arch: Arch) -> isize {
        let upper = (self.bits(34, 48) << 16).cast_signed() >> 16;
        let words = if arch.0 >= 90 { upper << 8 | self.bits(16, 8).cast_signed() } else { upper };
        (words as isize).div_euclid(INSTRUCTION_BYTES as isize / 4)
    }

    /// How many instructions a plain branch skips. `None` for one that leads back.
    pub(crate) fn skipped(self, arch: Arch) -> Option<usize> {
        self.distance(arch).try_into().ok().filter(|_| self.opcode() == BRA && !self.has_modifier())
    }

    /// The index that any branch or relative call leads to, if it stands at `index` itself.
    pub(crate) fn target(self, index: usize, arch: Arch) -> Option<usize> {
        (index + 1).checked_add_signed(self.distance(arch)).filter(|_| RELATIVE_JUMPS.contains(&self.operation()))
    }

    /// The constant part of the offset at which it reads the address bank, if it does.
    pub(crate) fn address_bank_offset(self) -> Option<u64> {
        let reads_bank = FORMS_WITH_A_CONSTANT.contains(&self.bits(9, 3)) && self.bits(54, 5) == ADDRESS_BANK;
        reads_bank.then(|| if self.opcode() == LDCU { self.bits(37, 17) } else { self.bits(38, 16) })
    }

    /// The slots of the address bank that it reads. `immediates` has what was last moved to each register.
    pub(crate) fn slots(self, immediates: &[u64; 256]) -> std::ops::Range<u64> {
        let Some(base) = self.address_bank_offset() else { return 0..0 };
        let (offset, count) = match self.opcode() {
            LDCU if self.bits(73, 3) == SIXTEEN_BYTES => (base, 2),
            LDC if self.source() != Instruction::ZERO_REGISTER => (base + immediates[self.source()], 1),
            _ => (base, 1),
        };
        offset / SLOT_BYTES..offset / SLOT_BYTES + count
    }
}

/// Symbols, by the offsets of the relocations that name them.
pub(crate) type Named = HashMap<u64, u32>;

/// A cubin's relocations.
pub(crate) struct References {
    pub(crate) address_bank: Named,
    /// All others, by the section that they change.
    pub(crate) by_section: HashMap<usize, Named>,
}

impl References {
    pub(crate) fn of(elf: &Elf) -> Result<References, Error> {
        let mut by_section: HashMap<usize, Named> = HashMap::new();
        for (index, table) in elf.sections.iter().enumerate().filter(|(_, table)| Relocation::size_in(table).is_some())
        {
            let mut data = elf.data(index)?.to_vec();
            let named = Relocation::all(table, &mut data).map(|found| (found.offset() as u64, found.symbol()));
            by_section.entry(table.sh_info.get(LE) as usize).or_default().extend(named);
        }
        let address_bank = elf.find_section(ADDRESS_BANK_SECTION).and_then(|bank| by_section.remove(&bank));
        Ok(References { address_bank: address_bank.unwrap_or_default(), by_section })
    }
}
