//! Keeping the `printf`s of unwanted kernels out of the ring, for the filter's `kernel=` and `rank=`.
//!
//! A call is taken out only if no wanted kernel can come to it, and no trap or failed assertion is sure to follow it.

use crate::call_graph::{self, CallGraph};
use crate::callees::Callees;
use crate::elf::{Elf, LE, Relocation, is_defined, is_kernel};
use crate::error::{Error, refuse};
use crate::final_prints;
use crate::instruction::{INSTRUCTION_BYTES, Instruction, Named, References};
use crate::uses::PRINTF;
use object::elf::{SHF_EXECINSTR, STT_FUNC};
use std::collections::{BTreeSet, HashMap, HashSet};

/// Whose messages are wanted.
#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    /// No kernel's, in any module.
    Nothing,
    /// Those of the kernels whose symbols this accepts.
    Kernels(&'a dyn Fn(&[u8]) -> bool),
}

/// How a cubin keeps to that.
#[derive(Debug, PartialEq, Eq)]
pub enum Silenced {
    /// None of its `printf`s is needed. Its code stays as it is, and its gate is to stay closed.
    ByGate,
    /// This cubin has only the calls that may be needed. Each of the others gives 0, and does nothing.
    InCode(Vec<u8>),
}

/// The functions that may run for a wanted kernel, among them all that may print for one.
fn needed_functions(elf: &Elf, graph: Option<&CallGraph>, printf: u32, wanted: Wanted) -> Result<HashSet<u32>, Error> {
    let Wanted::Kernels(is_wanted) = wanted else { return Ok(HashSet::new()) };
    let printers = graph.map(|graph| graph.may_reach([printf].into_iter()));
    let (mut roots, mut room) = (Vec::new(), elf.size());
    for (index, symbol) in (0..).zip(elf.symbols()?) {
        if !is_kernel(symbol) {
            // With no graph, any kernel may call it.
            roots.extend((graph.is_none() && symbol.st_type() == STT_FUNC && is_defined(symbol)).then_some(index));
        } else if printers.as_ref().is_none_or(|printers| printers.contains(&index)) {
            let name = elf.whole_symbol_name(symbol);
            // Names that overlap could make the work grow with the square of the file's size.
            let Some(rest) = room.checked_sub(name.len()) else {
                return refuse("a cubin's names are larger than the cubin");
            };
            room = rest;
            roots.extend(is_wanted(name).then_some(index));
        }
    }
    let Some(graph) = graph else { return Ok(roots.into_iter().collect()) };
    // Even a kernel of another module may be handed such an address.
    let is_function = |&index: &u32| elf.symbols().is_ok_and(|all| !all.get(index as usize).is_some_and(is_kernel));
    roots.extend(graph.with_address_taken().filter(is_function));
    Ok(graph.reached_from(roots))
}

/// The offsets of the calls that were taken out, by their section.
type Replaced = HashMap<usize, BTreeSet<u64>>;

/// In linked code each of those calls has a relocation, with which the driver would damage the new instruction.
fn without_relocations(cubin: Vec<u8>, replaced: &Replaced) -> Result<Vec<u8>, Error> {
    let (mut elf, mut has_changed) = (Elf::parse(&cubin)?, false);
    for index in 0..elf.sections.len() {
        let table = elf.sections[index];
        let of_table = Relocation::size_in(&table).and(replaced.get(&(table.sh_info.get(LE) as usize)));
        let Some(offsets) = of_table else { continue };
        let mut data = elf.data(index)?.to_vec();
        let kept = Relocation::all(&table, &mut data).filter(|found| !offsets.contains(&(found.offset() as u64)));
        let kept: Vec<u8> = kept.flat_map(|relocation| relocation.to_vec()).collect();
        if kept.len() != data.len() {
            *elf.data_mut(index)? = kept;
            has_changed = true;
        }
    }
    if has_changed { elf.into_bytes() } else { Ok(cubin) }
}

/// For a cubin that has yet to get the writer.
pub fn silence(cubin: &[u8], wanted: Wanted) -> Result<Silenced, Error> {
    let elf = Elf::parse(cubin)?;
    let Some(printf) = elf.find_undefined(PRINTF)? else { return Ok(Silenced::ByGate) };
    let graph = elf.find_section(call_graph::SECTION).map(|section| elf.data(section).map(CallGraph::parse));
    let graph = graph.transpose()?;
    let needed = needed_functions(&elf, graph.as_ref(), printf, wanted)?;
    let final_calls = final_prints::calls(&elf)?;
    let may_print = if graph.is_some() { needed.contains(&printf) } else { !needed.is_empty() };
    if !may_print && final_calls.is_empty() {
        return Ok(Silenced::ByGate);
    }

    // A kernel's section may also hold its own copies of the functions that it calls.
    let symbols = elf.symbols()?;
    let needed_sections: HashSet<usize> =
        needed.iter().filter_map(|&index| Some(symbols.get(index as usize)?.st_shndx.get(LE).into())).collect();
    let (references, none) = (References::of(&elf)?, Named::new());
    let (mut changed, mut replaced) = (cubin.to_vec(), Replaced::new());
    for section in (0..elf.sections.len()).filter(|section| !needed_sections.contains(section)) {
        if elf.sections[section].sh_flags.get(LE) & u64::from(SHF_EXECINSTR) == 0 {
            continue;
        }
        let relocated = references.by_section.get(&section).unwrap_or(&none);
        let calls = Callees::new(elf.data(section)?, elf.arch(), relocated, &references.address_bank).calls_of(printf);
        for call in calls.into_iter().filter(|&call| !final_calls.contains(&(section, call))) {
            // The code stays where it is in the file, since the program headers describe it too.
            let offset = elf.sections[section].sh_offset.get(LE) as usize + call * INSTRUCTION_BYTES;
            if let Some(instead) = Instruction::at(cubin, offset)?.as_skipped_call() {
                changed[offset..][..INSTRUCTION_BYTES].copy_from_slice(&instead.to_bytes());
                replaced.entry(section).or_default().insert(Instruction::offset_of(call));
            }
        }
    }
    Ok(Silenced::InCode(without_relocations(changed, &replaced)?))
}
