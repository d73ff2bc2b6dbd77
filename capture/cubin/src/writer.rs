//! The writer, as the driver has compiled and linked it, taken apart into functions that can be added to any cubin.

use crate::arch::Arch;
use crate::elf::{Elf, LE, SectionHeader, Symbol, is_defined};
use crate::error::{Error, refuse};
use crate::function::Function;
use crate::instruction::Instruction;
use crate::trampolines::{Samples, Trampoline};
use crate::uses::{PRINTF, STAND_INS};
use gpulog_protocol::control::LINK_SYMBOL;
use object::elf::{SHT_NOBITS, STT_FUNC};
use std::collections::BTreeMap;

/// The most functions of a writer. It has about twenty.
const MAX_FUNCTIONS: usize = 256;
/// The most bytes of its variables.
const MAX_VARIABLES: u64 = 4_096;
/// The writer's kernel, which is never launched. It has the instructions that trampolines copy.
const SAMPLE_KERNEL: &str = "gpulog_keep";
/// The function that takes the usual `printf`, in front of the one that takes any.
const SHORT_PRINTF: &str = "gpulog_vprintf_short";
const STACK_ALIGN: u32 = 16;

/// The bytes that the driver reserves above each thread's stack, once a context has code that calls these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SyscallStack {
    /// For `printf`.
    pub printf: u32,
    /// For `assert`.
    pub assert: u32,
}

/// What takes the place of one of the vendor's functions.
#[derive(Debug)]
pub(crate) struct StandIn {
    /// The symbol of the vendor's function.
    pub(crate) vendors: u32,
    /// The symbol that calls are to go to.
    pub(crate) entry: u32,
    /// The bytes that it takes of its caller's stack: none, unless the vendor's stack is too small for it.
    pub(crate) callers_stack: u32,
}

/// The writer for one architecture. All symbols are numbered as in its own cubin, and trampolines behind those.
#[derive(Debug)]
pub struct Writer {
    arch: Arch,
    pub(crate) functions: BTreeMap<u32, Function>,
    /// One for each of [`STAND_INS`].
    pub(crate) stand_ins: Vec<StandIn>,
    /// The section of its variables, which are all zero at first; those that are used; and which is the link.
    pub(crate) globals: SectionHeader,
    pub(crate) variables: BTreeMap<u32, Symbol>,
    pub(crate) link: u32,
}

fn symbol_named(elf: &Elf, name: &str) -> Result<(u32, Symbol), Error> {
    elf.find_symbol(name)?.ok_or_else(|| Error::new(format!("the writer has no `{name}`")))
}

impl Writer {
    /// Checks that a linked cubin of `capture/writer` can live in other people's modules. Each stand-in runs on the
    /// vendor's `stack` if it fits there, and otherwise on its caller's.
    pub fn parse(cubin: &[u8], stack: SyscallStack) -> Result<Writer, Error> {
        let elf = Elf::parse(cubin)?;
        // Bank 0 holds a kernel's parameters. A guest has no other.
        let is_bank = |name: &[u8]| name.starts_with(b".nv.constant") && !name.starts_with(b".nv.constant0");
        if elf.sections.iter().any(|section| is_bank(elf.section_name(section)) && section.sh_size.get(LE) != 0) {
            return refuse("the driver gave the writer a constant bank of its own");
        }
        let (link, link_symbol) = symbol_named(&elf, LINK_SYMBOL)?;
        let globals = *elf.section(link_symbol.st_shndx.get(LE).into())?;
        if globals.sh_type.get(LE) != SHT_NOBITS || globals.sh_size.get(LE) > MAX_VARIABLES {
            return refuse("the writer's variables are too large, or are not all zero");
        }
        let (functions, variables) = (BTreeMap::new(), BTreeMap::from([(link, link_symbol)]));
        let mut writer = Writer { arch: elf.arch(), functions, stand_ins: Vec::new(), globals, variables, link };
        for ((vendors, ours), reserved) in STAND_INS.into_iter().zip([stack.printf, stack.assert]) {
            writer.add_stand_in(&elf, vendors, ours, reserved)?;
        }
        Ok(writer)
    }

    /// Adds the function `start`, and all that it names.
    fn add_reachable(&mut self, elf: &Elf, start: u32) -> Result<(), Error> {
        let (mut unvisited, globals) = (vec![start], self.variables[&self.link].st_shndx);
        while let Some(index) = unvisited.pop() {
            if self.functions.contains_key(&index) {
                continue;
            }
            let symbol = *elf.symbols()?.get(index as usize).ok_or_else(|| Error::new("the writer is damaged"))?;
            if symbol.st_shndx == globals {
                self.variables.insert(index, symbol);
            } else if symbol.st_type() == STT_FUNC && is_defined(&symbol) && self.functions.len() < MAX_FUNCTIONS {
                let mut function = Function::read(elf, index, symbol)?;
                function.remove_yields();
                unvisited.extend(&function.names);
                self.functions.insert(index, function);
            } else {
                return refuse(format!("the writer needs `{}`", elf.symbol_name(&symbol).escape_ascii()));
            }
        }
        Ok(())
    }

    /// Chains the compiled functions that stand in for one of the vendor's. Each goes between two trampolines, and its
    /// exit passes a call on to the next one, or at last to the vendor's. The first entry takes the name `name`.
    fn add_stand_in(&mut self, elf: &Elf, vendors_name: &str, name: &str, reserved: u32) -> Result<(), Error> {
        let vendors = symbol_named(elf, vendors_name)?.0;
        let mut bodies = Vec::new();
        for body in (vendors_name == PRINTF).then_some(SHORT_PRINTF).into_iter().chain([name]) {
            let index = symbol_named(elf, body)?.0;
            self.add_reachable(elf, index)?;
            bodies.push(index);
        }
        let needed = bodies.iter().map(|&body| self.stack_of(body)).max().unwrap_or(0).next_multiple_of(STACK_ALIGN);
        let own_stack = (needed <= reserved).then_some(needed);

        let (kernel_index, kernel) = symbol_named(elf, SAMPLE_KERNEL)?;
        let kernel = Function::read(elf, kernel_index, kernel)?;
        let (jump, load_stack_top) = (kernel.call_of(vendors)?, Instruction::at(&kernel.code.data, 0)?);
        if !load_stack_top.loads_stack_top() {
            return refuse("the driver starts a kernel in a way that gpulog does not know");
        }

        let mut next = vendors;
        for &body_index in bodies.iter().rev() {
            let after_last = self.functions.last_key_value().map_or(0, |(index, _)| index + 1);
            let entry_index = after_last.max(elf.symbols()?.len() as u32);
            let exit_index = entry_index + 1;
            let entry_name = if body_index == bodies[0] { name.to_owned() } else { Function::name_of(entry_index) };
            let exit_name = if next == vendors { format!("{name}_exit") } else { Function::name_of(exit_index) };

            let body = self.functions.get_mut(&body_index).ok_or_else(|| Error::new("the writer is damaged"))?;
            let samples =
                Samples { load_stack_top, jump: jump.instruction, ret: body.redirect_returns(&jump, exit_index)? };
            let entry = body.with_trampoline(entry_name, Trampoline::entry(samples, own_stack), &jump, body_index);
            let exit = Trampoline::exit(samples, name == "gpulog_assertfail");
            let mut exit = body.with_trampoline(exit_name, exit, &jump, next);
            if next == vendors {
                exit.declare_system_call(vendors)?;
            }
            self.functions.extend([(entry_index, entry), (exit_index, exit)]);
            next = entry_index;
        }
        let callers_stack = if own_stack.is_some() { 0 } else { needed };
        self.stand_ins.push(StandIn { vendors, entry: next, callers_stack });
        Ok(())
    }

    /// What it was compiled for.
    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// The most bytes that a call of it takes of its caller's stack.
    pub fn callers_stack(&self) -> u32 {
        self.stand_ins.iter().map(|stand_in| stand_in.callers_stack).max().unwrap_or(0)
    }

    /// The most bytes of stack that a call of one function takes.
    fn stack_of(&self, start: u32) -> u32 {
        let mut depths: BTreeMap<u32, u32> = BTreeMap::new();
        // It has no recursion, so no chain of calls is longer than this.
        for _ in 0..self.functions.len() {
            for (&index, function) in &self.functions {
                let below = function.names.iter().filter_map(|callee| depths.get(callee)).max();
                depths.insert(index, function.frame + below.unwrap_or(&0));
            }
        }
        depths.get(&start).copied().unwrap_or(0)
    }
}
