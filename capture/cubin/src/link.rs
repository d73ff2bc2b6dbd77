//! Adding the writer to a finished cubin.
//!
//! `vprintf` and `__assertfail` are undefined symbols, which relocations name: of a slot in a constant bank, or of the
//! call itself. Those relocations are pointed at the writer, so no instruction of the program's changes.

use crate::attributes::{self, EXTERNS, FRAME_SIZE, MIN_STACK_SIZE, REGCOUNT, UNKNOWN_STACK};
use crate::call_graph::{self, CallGraph};
use crate::elf::{Elf, LE, Relocation, is_kernel};
use crate::error::{Error, refuse, within_limit};
use crate::function::{Function, REGISTERS};
use crate::uses::{PRINTF, STAND_INS};
use crate::writer::{StandIn, Writer};
use gpulog_protocol::capture;
use object::elf::{SHT_NOBITS, SHT_REL};
use std::collections::{BTreeMap, HashSet};

/// In the `sh_info` of a section of code: its symbol. Before sm_90, the registers stand above that.
const CODE_SYMBOL: u32 = 0x00ff_ffff;
/// The alignment of the writer's variables.
const VARIABLES_ALIGN: u64 = 16;

/// A cubin with the writer in it.
#[derive(Debug)]
pub struct Linked {
    /// Its bytes.
    pub cubin: Vec<u8>,
    /// The kernels whose stacks have grown.
    pub grown: Vec<Growth>,
    /// The kernels that may call the writer.
    pub callers: Vec<Caller>,
}

/// A kernel that may call the writer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller {
    /// Its name, cut at [`MAX_NAME`](crate::MAX_NAME).
    pub kernel: Vec<u8>,
    /// Whether it may call `printf`. If not, it has an `assert`.
    pub prints: bool,
}

/// A kernel's stack, in bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Growth {
    /// The kernel's name, cut at [`MAX_NAME`](crate::MAX_NAME).
    pub kernel: Vec<u8>,
    /// What it was.
    pub before: u32,
    /// What it is with the writer's.
    pub after: u32,
}

/// Returns a cubin whose calls of the vendor's functions go to `writer`, which must suit the same GPU.
pub fn link(cubin: &[u8], writer: &Writer) -> Result<Linked, Error> {
    let elf = Elf::parse(cubin)?;
    if !elf.is_executable() {
        return refuse("a cubin has not been linked yet");
    }
    if elf.find_symbol(capture::SYMBOL)?.is_some() {
        return refuse("a cubin has the writer already");
    }
    let mut linker = Linker { elf, writer, symbols: BTreeMap::from([(0, 0)]), calls: Vec::new() };
    let their_sections = linker.elf.sections.len();
    linker.add_variables()?;
    let redirects = linker.add_functions()?;
    linker.redirect(their_sections, &redirects)?;
    let graph = linker.extend_call_graph(&redirects)?;
    let callers = linker.may_reach(graph.as_ref(), redirects.values().copied())?;
    let printf = linker.elf.find_symbol(PRINTF)?.and_then(|(symbol, _)| redirects.get(&symbol).copied());
    let printers = linker.may_reach(graph.as_ref(), printf.into_iter())?;
    let kernels =
        (0..).zip(linker.elf.symbols()?).filter(|(index, symbol)| is_kernel(symbol) && callers.contains(index));
    let caller =
        |(index, symbol)| Caller { kernel: linker.elf.symbol_name(symbol).to_vec(), prints: printers.contains(&index) };
    let named = kernels.map(caller).collect();
    let grown = linker.grow_stacks(callers)?;
    Ok(Linked { cubin: linker.elf.into_bytes()?, grown, callers: named })
}

/// For each of the vendor's functions that the cubin calls, the one that it is to call instead.
type Redirects = BTreeMap<u32, u32>;

struct Linker<'a> {
    elf: Elf<'a>,
    writer: &'a Writer,
    /// The cubin's symbol for each of the writer's.
    symbols: BTreeMap<u32, u32>,
    /// The calls that the added functions make, by the cubin's symbols.
    calls: Vec<(u32, u32)>,
}

impl Linker<'_> {
    fn symbol(&self, writers: u32) -> Result<u32, Error> {
        self.symbols
            .get(&writers)
            .copied()
            .ok_or_else(|| Error::new("the writer uses a symbol that it does not define"))
    }

    fn numbers(&mut self) -> Result<&mut Vec<u8>, Error> {
        let section =
            self.elf.find_section(attributes::SECTION).ok_or_else(|| Error::new("a cubin has no attributes"))?;
        self.elf.data_mut(section)
    }

    fn add_variables(&mut self) -> Result<(), Error> {
        let index = match self.elf.find_section(".nv.global") {
            Some(index) => index as u16,
            None => self.elf.add_section(".nv.global", &self.writer.globals, 0, Vec::new())?,
        };
        let section = &mut self.elf.sections[usize::from(index)];
        // Arrays of gigabytes are usual here, and take no room in the file.
        let start = section.sh_size.get(LE).checked_next_multiple_of(VARIABLES_ALIGN).filter(|&start| start >> 48 == 0);
        let Some(start) = start.filter(|_| section.sh_type.get(LE) == SHT_NOBITS) else {
            return refuse("a cubin's variables are of a kind that gpulog does not know");
        };
        section.sh_size.set(LE, start + self.writer.globals.sh_size.get(LE));
        section.sh_addralign.set(LE, section.sh_addralign.get(LE).max(VARIABLES_ALIGN));
        for (&own, variable) in &self.writer.variables {
            let name = if own == self.writer.link { capture::SYMBOL.to_owned() } else { format!("gpulog_zeros_{own}") };
            let offset = within_limit("the writer", variable.st_value.get(LE))? as u64;
            self.symbols.insert(own, self.elf.add_symbol(&name, variable, index, start + offset)?);
        }
        Ok(())
    }

    /// Adds only what stands in for the functions that the cubin calls.
    fn add_functions(&mut self) -> Result<Redirects, Error> {
        let mut used = Vec::new();
        for (&(name, _), &StandIn { vendors, entry, .. }) in STAND_INS.iter().zip(&self.writer.stand_ins) {
            if let Some(theirs) = self.elf.find_undefined(name)? {
                self.symbols.insert(vendors, theirs);
                used.push((theirs, entry));
            }
        }
        // All the code comes first, since a function's relocations name the others.
        let (mut unvisited, mut added): (Vec<u32>, _) = (used.iter().map(|&(_, ours)| ours).collect(), Vec::new());
        while let Some(own) = unvisited.pop() {
            if let Some(function) = self.writer.functions.get(&own).filter(|_| !self.symbols.contains_key(&own)) {
                added.push((own, function, self.add_code(own, function)?));
                unvisited.extend(&function.names);
            }
        }
        for (own, function, code) in added {
            self.describe(self.symbol(own)?, function, code)?;
        }
        used.into_iter().map(|(theirs, ours)| Ok((theirs, self.symbol(ours)?))).collect()
    }

    /// Returns its section.
    fn add_code(&mut self, own: u32, function: &Function) -> Result<u16, Error> {
        let (Function { name, code, .. }, symbol) = (function, self.elf.symbols()?.len() as u32);
        if symbol > CODE_SYMBOL {
            return refuse(format!("a cubin would have more than {CODE_SYMBOL} symbols"));
        }
        let info = code.header.sh_info.get(LE) & !CODE_SYMBOL | symbol;
        let section = self.elf.add_section(&format!(".text.{name}"), &code.header, info, code.data.clone())?;
        self.symbols.insert(own, self.elf.add_symbol(name, &function.symbol, section, 0)?);
        Ok(section)
    }

    /// Adds a function's relocations, attributes and calls.
    fn describe(&mut self, symbol: u32, function: &Function, code: u16) -> Result<(), Error> {
        for table in &function.relocations {
            let mut data = table.data.clone();
            for mut relocation in Relocation::all(&table.header, &mut data) {
                relocation.set_symbol(self.symbol(relocation.symbol())?);
            }
            let kind = if table.header.sh_type.get(LE) == SHT_REL { "rel" } else { "rela" };
            self.elf.add_section(&format!(".{kind}.text.{}", function.name), &table.header, code.into(), data)?;
        }
        if let Some(own) = function.attributes.as_ref().filter(|own| !own.data.is_empty()) {
            let mut data = own.data.clone();
            attributes::edit_each(&mut data, EXTERNS, |symbols| {
                symbols.iter_mut().try_for_each(|symbol| self.symbol(*symbol).map(|theirs| *symbol = theirs))
            })?;
            self.elf.add_section(
                &format!("{}.{}", attributes::SECTION, function.name),
                &own.header,
                code.into(),
                data,
            )?;
        }
        attributes::add(self.numbers()?, REGCOUNT, &[symbol, REGISTERS]);
        attributes::add(self.numbers()?, FRAME_SIZE, &[symbol, function.frame]);
        for &callee in function.names.iter().filter(|named| !self.writer.variables.contains_key(named)) {
            self.calls.push((symbol, self.symbol(callee)?));
        }
        Ok(())
    }

    /// Changes the relocations in the first `sections`, which are the cubin's own.
    fn redirect(&mut self, sections: usize, redirects: &Redirects) -> Result<(), Error> {
        for index in 0..sections {
            let header = self.elf.sections[index];
            if Relocation::size_in(&header).is_none() {
                continue;
            }
            let (mut data, mut has_changed) = (self.elf.data(index)?.to_vec(), false);
            for mut relocation in Relocation::all(&header, &mut data) {
                if let Some(&ours) = redirects.get(&relocation.symbol()) {
                    relocation.set_symbol(ours);
                    has_changed = true;
                }
            }
            if has_changed {
                *self.elf.data_mut(index)? = data;
            }
        }
        Ok(())
    }

    /// Returns the graph. Cubins from before lazy loading have none.
    fn extend_call_graph(&mut self, redirects: &Redirects) -> Result<Option<CallGraph>, Error> {
        let Some(section) = self.elf.find_section(call_graph::SECTION) else { return Ok(None) };
        let (mut graph, mut calls) = (CallGraph::parse(self.elf.data(section)?), std::mem::take(&mut self.calls));
        for (&theirs, &ours) in redirects {
            calls.extend(graph.callers_of(theirs).map(|caller| (caller, ours)));
        }
        graph.add_calls(calls);
        *self.elf.data_mut(section)? = graph.to_bytes();
        Ok(Some(graph))
    }

    /// The functions that may come to call one of these: with no graph, all kernels.
    fn may_reach(
        &self,
        graph: Option<&CallGraph>,
        functions: impl Iterator<Item = u32>,
    ) -> Result<HashSet<u32>, Error> {
        let kernels = (0..).zip(self.elf.symbols()?).filter(|(_, symbol)| is_kernel(symbol)).map(|(index, _)| index);
        Ok(graph.map_or_else(|| kernels.collect(), |graph| graph.may_reach(functions)))
    }

    /// For a writer that runs on its caller's stack. A kernel whose own stack is larger than the context's default would
    /// otherwise overrun it.
    fn grow_stacks(&mut self, mut callers: HashSet<u32>) -> Result<Vec<Growth>, Error> {
        let (more, mut grown) = (self.writer.callers_stack(), Vec::new());
        if more == 0 {
            return Ok(Vec::new());
        }
        attributes::edit_each(self.numbers()?, MIN_STACK_SIZE, |words| {
            if let [kernel, bytes] = words
                && *bytes != UNKNOWN_STACK
                && callers.remove(kernel)
            {
                grown.push((*kernel, std::mem::replace(bytes, bytes.saturating_add(more))));
            }
            Ok(())
        })?;
        let symbols = self.elf.symbols()?;
        let named = |(kernel, before): (u32, u32)| {
            let kernel = self.elf.symbol_name(symbols.get(kernel as usize)?).to_vec();
            Some(Growth { kernel, before, after: before.saturating_add(more) })
        };
        Ok(grown.into_iter().filter_map(named).collect())
    }
}
