//! One function of the writer's, with all that a cubin holds of it.

use crate::attributes::{self, EXTERNS, FRAME_SIZE, REGCOUNT, SHT_CUDA_INFO};
use crate::elf::{Elf, LE, Relocation, SectionHeader, Symbol};
use crate::error::{Error, refuse};
use crate::instruction::{INSTRUCTION_BYTES, Instruction, YIELD};
use crate::trampolines::Trampoline;
use std::collections::BTreeSet;

/// The registers that any caller of the vendor's functions has, even in a warp that has given up the rest.
pub const REGISTERS: u32 = 24;
/// The most bytes of a function's frame.
const MAX_FRAME: u32 = 4_096;
/// The alignment of a function's code, and so of its size.
const CODE_ALIGN: usize = 128;

/// A section of the writer's.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub(crate) header: SectionHeader,
    pub(crate) data: Vec<u8>,
}

#[derive(Clone, Debug)]
pub(crate) struct Function {
    pub(crate) name: String,
    pub(crate) symbol: Symbol,
    pub(crate) code: Part,
    pub(crate) relocations: Vec<Part>,
    pub(crate) attributes: Option<Part>,
    /// The other symbols that its code names.
    pub(crate) names: BTreeSet<u32>,
    pub(crate) frame: u32,
}

/// A compiled call, from which jumps are copied.
#[derive(Clone, Debug)]
pub(crate) struct Jump {
    pub(crate) instruction: Instruction,
    /// A table with only its relocation.
    relocation: Part,
}

impl Function {
    /// A name for the writer's symbol `index` that none of a program's own functions can have.
    pub(crate) fn name_of(index: u32) -> String {
        format!("gpulog_writer_{index}")
    }

    pub(crate) fn read(elf: &Elf, index: u32, symbol: Symbol) -> Result<Function, Error> {
        let numbers = elf.find_section(attributes::SECTION).map_or(Ok(&[][..]), |section| elf.data(section))?;
        let frame = match [REGCOUNT, FRAME_SIZE].map(|kind| attributes::number(numbers, kind, index)) {
            [Ok(Some(..=REGISTERS)), Ok(Some(frame @ ..=MAX_FRAME))] => frame,
            _ => {
                return refuse(format!(
                    "the driver did not keep the writer to {REGISTERS} registers and a small stack"
                ));
            }
        };
        let part =
            |section: usize| Ok::<_, Error>(Part { header: *elf.section(section)?, data: elf.data(section)?.to_vec() });
        let code = symbol.st_shndx.get(LE);
        let its_own = || (0..).zip(&elf.sections).filter(|(_, section)| section.sh_info.get(LE) == code.into());
        let tables = its_own().filter(|(_, section)| Relocation::size_in(section).is_some());
        let mut relocations = tables.map(|(section, _)| part(section)).collect::<Result<Vec<_>, _>>()?;
        let attributes = its_own().find(|(_, section)| section.sh_type.get(LE) == SHT_CUDA_INFO);
        let all = relocations.iter_mut().flat_map(|table| Relocation::all(&table.header, &mut table.data));
        let names = all.map(|relocation| relocation.symbol()).filter(|&named| named != 0 && named != index).collect();
        Ok(Function {
            name: Function::name_of(index),
            symbol,
            code: part(code.into())?,
            relocations,
            attributes: attributes.map(|(section, _)| part(section)).transpose()?,
            names,
            frame,
        })
    }

    /// Its direct call of the symbol `callee`.
    pub(crate) fn call_of(&self, callee: u32) -> Result<Jump, Error> {
        for Part { header, mut data } in self.relocations.iter().cloned() {
            for relocation in Relocation::all(&header, &mut data).filter(|found| found.symbol() == callee) {
                let instruction = Instruction::at(&self.code.data, relocation.offset())?;
                if instruction.is_jump() {
                    return Ok(Jump { instruction, relocation: Part { header, data: relocation.to_vec() } });
                }
            }
        }
        refuse("the driver compiles a call in a way that gpulog does not know")
    }

    /// Makes the instruction at `offset`, which is a copy of `jump`, lead to the symbol `target`.
    fn add_relocation(&mut self, jump: &Jump, offset: usize, target: u32) {
        let mut new = jump.relocation.clone();
        for mut relocation in Relocation::all(&new.header, &mut new.data) {
            relocation.set_offset(offset);
            relocation.set_symbol(target);
        }
        match self.relocations.iter_mut().find(|table| table.header.sh_type == new.header.sh_type) {
            Some(table) => table.data.extend(new.data),
            None => self.relocations.push(new),
        }
        self.names.insert(target);
    }

    /// Has it jump to the symbol `target` wherever it would return. Returns one of the instructions that were replaced.
    pub(crate) fn redirect_returns(&mut self, jump: &Jump, target: u32) -> Result<Instruction, Error> {
        let mut replaced = None;
        for offset in (0..self.code.data.len()).step_by(INSTRUCTION_BYTES) {
            let old = Instruction::at(&self.code.data, offset)?;
            if old.is_return() {
                let new = jump.instruction.in_place_of(old).to_bytes();
                self.code.data[offset..offset + INSTRUCTION_BYTES].copy_from_slice(&new);
                self.add_relocation(jump, offset, target);
                replaced = Some(old);
            }
        }
        replaced.ok_or_else(|| Error::new("the driver compiles a return in a way that gpulog does not know"))
    }

    /// Replaces each `YIELD` by a `NOP`.
    ///
    /// The compiler puts one in a function that has an atomic operation. It lets the lanes outside the call go on
    /// without the lanes that are, which the vendor's functions never do. In `if (lane == 0) printf(...); __trap();`
    /// the trap would then come before the line. The writer's own waits sleep, and that lets other lanes run too.
    pub(crate) fn remove_yields(&mut self) {
        for bytes in self.code.data.as_chunks_mut::<INSTRUCTION_BYTES>().0 {
            let old = Instruction(u128::from_le_bytes(*bytes));
            if old.opcode() == YIELD {
                *bytes = Instruction::NOTHING.in_place_of(old).to_bytes();
            }
        }
    }

    /// A function with the same kinds of sections as this, whose code is `trampoline` and leads to the symbol `target`.
    pub(crate) fn with_trampoline(&self, name: String, trampoline: Trampoline, jump: &Jump, target: u32) -> Function {
        let Trampoline { mut code, jump_offset } = trampoline;
        while !code.len().is_multiple_of(CODE_ALIGN) {
            code.extend(Instruction::NOTHING.to_bytes());
        }
        let mut symbol = self.symbol;
        symbol.st_size.set(LE, code.len() as u64);
        let mut function = Function {
            name,
            symbol,
            code: Part { header: self.code.header, data: code },
            relocations: Vec::new(),
            attributes: self.attributes.as_ref().map(|own| Part { header: own.header, data: Vec::new() }),
            names: BTreeSet::new(),
            frame: 0,
        };
        function.add_relocation(jump, jump_offset, target);
        function
    }

    /// The driver resolves a system call only for a function that declares it.
    pub(crate) fn declare_system_call(&mut self, symbol: u32) -> Result<(), Error> {
        let own = self.attributes.as_mut().ok_or_else(|| Error::new("the writer has no attributes"))?;
        attributes::add(&mut own.data, EXTERNS, &[symbol]);
        Ok(())
    }
}
