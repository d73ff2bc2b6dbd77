//! The writer, as the driver has compiled and linked it, taken apart into functions that can be added to any cubin.

use crate::arch::Arch;
use crate::attributes::{self, FRAME_SIZE, REGCOUNT, SHT_CUDA_INFO};
use crate::elf::{Elf, LE, Relocation, SectionHeader, Symbol, is_defined};
use crate::error::{Error, refuse};
use crate::uses::STAND_INS;
use gpulog_protocol::control::LINK_SYMBOL;
use object::elf::{SHT_NOBITS, STT_FUNC};
use std::collections::{BTreeMap, BTreeSet};

/// The registers that any caller of the vendor's functions has, even in a warp that has given up the rest.
pub const REGISTERS: u32 = 24;
/// The most functions of a writer. It has about twenty.
const MAX_FUNCTIONS: usize = 256;
/// The most bytes of its variables, and of a function's frame.
const MAX_BYTES: u64 = 4_096;

/// A section of the writer's.
#[derive(Debug)]
pub(crate) struct Part {
    pub(crate) header: SectionHeader,
    pub(crate) data: Vec<u8>,
}

#[derive(Debug)]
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

/// The writer for one architecture. All symbols are numbered as in its own cubin.
#[derive(Debug)]
pub struct Writer {
    arch: Arch,
    pub(crate) functions: BTreeMap<u32, Function>,
    /// For each of [`STAND_INS`], the symbols of the vendor's function and of the writer's.
    pub(crate) stand_ins: Vec<(u32, u32)>,
    /// The section of its variables, which are all zero at first; those that are used; and which is the link.
    pub(crate) globals: SectionHeader,
    pub(crate) variables: BTreeMap<u32, Symbol>,
    pub(crate) link: u32,
}

fn symbol_named(elf: &Elf, name: &str) -> Result<(u32, Symbol), Error> {
    elf.find_symbol(name)?.ok_or_else(|| Error::new(format!("the writer has no `{name}`")))
}

impl Writer {
    /// Checks that a linked cubin of `capture/writer` can live in other people's modules.
    pub fn parse(cubin: &[u8]) -> Result<Writer, Error> {
        let elf = Elf::parse(cubin)?;
        // Bank 0 holds a kernel's parameters. A guest has no other.
        let is_bank = |name: &[u8]| name.starts_with(b".nv.constant") && !name.starts_with(b".nv.constant0");
        if elf.sections.iter().any(|section| is_bank(elf.section_name(section)) && section.sh_size.get(LE) != 0) {
            return refuse("the driver gave the writer a constant bank of its own");
        }
        let (link, link_symbol) = symbol_named(&elf, LINK_SYMBOL)?;
        let globals = *elf.section(link_symbol.st_shndx.get(LE).into())?;
        if globals.sh_type.get(LE) != SHT_NOBITS || globals.sh_size.get(LE) > MAX_BYTES {
            return refuse("the writer's variables are not a few zeros");
        }
        let pair = |&(vendors, ours)| Ok((symbol_named(&elf, vendors)?.0, symbol_named(&elf, ours)?.0));
        let stand_ins = STAND_INS.iter().map(pair).collect::<Result<Vec<_>, Error>>()?;

        let (mut functions, mut variables) = (BTreeMap::new(), BTreeMap::from([(link, link_symbol)]));
        let mut unvisited: Vec<u32> = stand_ins.iter().map(|&(_, ours)| ours).collect();
        while let Some(index) = unvisited.pop() {
            let symbol = *elf.symbols()?.get(index as usize).ok_or_else(|| Error::new("the writer is damaged"))?;
            if functions.contains_key(&index) || stand_ins.iter().any(|&(vendors, _)| vendors == index) {
                continue;
            } else if symbol.st_shndx == link_symbol.st_shndx {
                variables.insert(index, symbol);
            } else if symbol.st_type() == STT_FUNC && is_defined(&symbol) && functions.len() < MAX_FUNCTIONS {
                let function = Function::read(&elf, index, symbol)?;
                unvisited.extend(&function.names);
                functions.insert(index, function);
            } else {
                return refuse(format!("the writer needs `{}`", elf.symbol_name(&symbol).escape_ascii()));
            }
        }
        Ok(Writer { arch: elf.arch(), functions, stand_ins, globals, variables, link })
    }

    /// What it was compiled for.
    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// The most bytes of stack that a call of it takes.
    pub fn stack(&self) -> u32 {
        let mut depths: BTreeMap<u32, u32> = BTreeMap::new();
        // It has no recursion, so no chain of calls is longer than this.
        for _ in 0..self.functions.len() {
            for (&index, function) in &self.functions {
                let below = function.names.iter().filter_map(|callee| depths.get(callee)).max();
                depths.insert(index, function.frame + below.unwrap_or(&0));
            }
        }
        depths.into_values().max().unwrap_or(0)
    }
}

impl Function {
    fn read(elf: &Elf, index: u32, symbol: Symbol) -> Result<Function, Error> {
        let numbers = elf.find_section(attributes::SECTION).map_or(Ok(&[][..]), |section| elf.data(section))?;
        let frame = match [REGCOUNT, FRAME_SIZE].map(|kind| attributes::number(numbers, kind, index)) {
            [Ok(Some(..=REGISTERS)), Ok(Some(frame))] if u64::from(frame) <= MAX_BYTES => frame,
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
        // A program's own functions can't have these names.
        let known = STAND_INS.iter().find(|(_, ours)| ours.as_bytes() == elf.symbol_name(&symbol));
        Ok(Function {
            name: known.map_or_else(|| format!("gpulog_writer_{index}"), |(_, ours)| (*ours).to_owned()),
            symbol,
            code: part(code.into())?,
            relocations,
            attributes: attributes.map(|(section, _)| part(section)).transpose()?,
            names,
            frame,
        })
    }
}
