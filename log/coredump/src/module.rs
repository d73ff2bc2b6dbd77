//! A module's image in a core dump, with the addresses at which the driver has loaded it.

use crate::errors::damaged;
use crate::texts::string_at;
use object::elf::{FileHeader64, SHF_EXECINSTR, SHT_SYMTAB, STT_FUNC};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym};
use object::{LittleEndian as LE, SectionIndex};
use std::collections::BTreeMap;
use std::io;

/// In a symbol's `st_other`: it is a kernel.
const STO_CUDA_ENTRY: u8 = 0x10;

pub(crate) struct Function {
    pub(crate) start: u64,
    pub(crate) end: u64,
    name: u32,
    pub(crate) is_kernel: bool,
}

type Sections<'a> = SectionTable<'a, FileHeader64<LE>>;

pub(crate) struct Module<'a> {
    bytes: &'a [u8],
    sections: Sections<'a>,
    /// By their starts, and of two with one start the outer first.
    pub(crate) functions: Vec<Function>,
    /// The table of their names.
    names: &'a [u8],
    /// The sections of instructions, by their addresses.
    code: BTreeMap<u64, &'a [u8]>,
}

fn bad(error: object::Error) -> io::Error {
    damaged(format!("a module in it: {error}"))
}

fn functions<'a>(image: &Sections<'a>, bytes: &'a [u8]) -> object::Result<(Vec<Function>, &'a [u8])> {
    let (symbols, mut functions) = (image.symbols(LE, bytes, SHT_SYMTAB)?, Vec::new());
    for symbol in symbols.iter().filter(|symbol| symbol.st_type() == STT_FUNC && !symbol.is_undefined(LE)) {
        let base = image.section(SectionIndex(symbol.st_shndx(LE).into())).map_or(0, |section| section.sh_addr(LE));
        let start =
            Some(symbol.st_value(LE)).filter(|&value| value >= base).unwrap_or(base.wrapping_add(symbol.st_value(LE)));
        let (end, is_kernel) = (start.saturating_add(symbol.st_size(LE)), symbol.st_other() & STO_CUDA_ENTRY != 0);
        functions.push(Function { start, end, name: symbol.st_name(LE), is_kernel });
    }
    functions.sort_by_key(|function| (function.start, u64::MAX - function.end));
    let names = if functions.is_empty() { &[] } else { image.section(symbols.string_section())?.data(LE, bytes)? };
    Ok((functions, names))
}

impl<'a> Module<'a> {
    pub(crate) fn parse(bytes: &'a [u8]) -> io::Result<Module<'a>> {
        let sections = FileHeader64::<LE>::parse(bytes).and_then(|header| header.sections(LE, bytes)).map_err(bad)?;
        let (functions, names) = functions(&sections, bytes).map_err(bad)?;
        let code = sections.iter().filter(|section| section.sh_flags(LE) & u64::from(SHF_EXECINSTR) != 0);
        let code = code.map(|section| (section.sh_addr(LE), section.data(LE, bytes).unwrap_or_default())).collect();
        Ok(Module { bytes, sections, functions, names, code })
    }

    /// It is empty if there is none.
    pub(crate) fn section(&self, name: &str) -> io::Result<&'a [u8]> {
        let Some((_, section)) = self.sections.section_by_name(LE, name.as_bytes()) else { return Ok(&[]) };
        section.data(LE, self.bytes).map_err(bad)
    }

    pub(crate) fn symbol(&self, function: &Function) -> &'a [u8] {
        string_at(self.names, function.name.into())
    }

    /// That of the last function to start at or before `address`, if it reaches that far.
    pub(crate) fn symbol_at(&self, address: u64) -> Option<&'a [u8]> {
        let before = &self.functions[..self.functions.partition_point(|function| function.start <= address)];
        before.last().filter(|function| address < function.end).map(|function| self.symbol(function))
    }

    /// The instructions from `address` to the end of their section.
    pub(crate) fn code_at(&self, address: u64) -> Option<&'a [u8]> {
        let (start, code) = self.code.range(..=address).next_back()?;
        code.get(usize::try_from(address - start).ok()?..)
    }
}
