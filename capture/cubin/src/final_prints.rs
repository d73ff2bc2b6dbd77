//! Finding the formats that a thread prints only on its way to a trap or a failed assertion.
//!
//! An instruction is *doomed* if the code from there on has no choice: it comes to a trap or a call of `__assertfail`
//! past no conditional branch, loop, barrier or other call than `printf`. A text is *final* if each instruction that
//! loads its address is doomed, and has a `printf` ahead of it. Whatever is not understood here makes a text ordinary.
//!
//! cuTile's assertions are the exception, and are known by their text. Its compiler prints each failed element of a
//! tile, and only then tests the same conditions again, waits on the clock, and traps.

use crate::arch::Arch;
use crate::elf::{Elf, LE, Symbol, is_defined};
use crate::error::Error;
use crate::instruction::{
    BPT, CALL_ABSOLUTE, CALL_REGISTER, Instruction, LDC, MOV_IMMEDIATE, Named, References, SLOT_BYTES,
};
use crate::uses::{ASSERT, PRINTF};
use gpulog_protocol::site::MAX_DESCRIPTOR;
use object::elf::{SHF_ALLOC, SHF_EXECINSTR, STT_OBJECT};
use std::collections::{BTreeMap, BTreeSet, HashSet};

/// What cuTile's compiler puts between the source line and the message of an assertion.
const TILE_ASSERTION: &[u8] = b": tile block: [%d, %d, %d], position: [";

/// A constant text of a cubin that calls `printf`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Literal {
    /// Its bytes, less the closing zero.
    pub text: Vec<u8>,
    /// Whether a thread that prints it as a format goes on to trap, or to fail an assertion.
    pub is_final: bool,
}

/// What an instruction does to the path of its thread.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Next,
    Print,
    Skip(usize),
    Fail,
    Unknown,
}

/// What lies ahead of an instruction.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Open,
    Fails,
    PrintsAndFails,
}

struct Scan<'a> {
    arch: Arch,
    printf: u32,
    assert: Option<u32>,
    address_bank: Named,
    /// By their symbols.
    texts: BTreeMap<u32, &'a [u8]>,
    /// The symbols of the formats of cuTile's assertions.
    tile_assertions: HashSet<u32>,
    /// For each symbol that something names, whether it is final so far.
    is_final: BTreeMap<u32, bool>,
    /// See [`calls`].
    calls: HashSet<(usize, usize)>,
}

impl Scan<'_> {
    fn step(&self, instruction: Instruction, callee: Option<u32>) -> Step {
        match instruction.opcode() {
            _ if !instruction.is_control() => Step::Next,
            _ if !instruction.is_unconditional() => Step::Unknown,
            // Zero would be a debugger's breakpoint.
            BPT if instruction.bits(34, 3) == 1 => Step::Fail,
            CALL_REGISTER | CALL_ABSOLUTE if callee == Some(self.printf) => Step::Print,
            CALL_REGISTER | CALL_ABSOLUTE if callee.is_some() && callee == self.assert => Step::Fail,
            _ => instruction.skipped(self.arch).map_or(Step::Unknown, Step::Skip),
        }
    }

    fn add_code(&mut self, section: usize, code: &[u8], relocated: &Named) {
        let (mut steps, mut uses) = (Vec::new(), Vec::new());
        // The registers that hold a symbol's address since the last branch or call.
        let (mut immediates, mut addresses) = ([0; 256], BTreeMap::new());
        for (index, instruction) in Instruction::all(code).enumerate() {
            let at_instruction = relocated.get(&Instruction::offset_of(index)).copied();
            let in_bank = instruction.slots(&immediates).filter_map(|slot| self.address_bank.get(&(slot * SLOT_BYTES)));
            uses.extend(at_instruction.iter().chain(in_bank.clone()).map(|&symbol| (index, symbol)));
            let callee = match instruction.opcode() {
                CALL_REGISTER => addresses.get(&instruction.source()).copied().flatten(),
                _ => at_instruction,
            };
            steps.push(self.step(instruction, callee));
            match instruction.opcode() {
                MOV_IMMEDIATE => immediates[instruction.destination()] = instruction.immediate(),
                LDC => drop(addresses.insert(instruction.destination(), in_bank.copied().next())),
                _ if instruction.is_control() => addresses.clear(),
                _ => {}
            }
        }
        let fates = fates(&steps);
        let is_doomed = |index: usize| fates[index] == Fate::PrintsAndFails;
        let has_tile_assertion = uses.iter().any(|(_, symbol)| self.tile_assertions.contains(symbol));
        let may_be_final = |&index: &usize| steps[index] == Step::Print && (has_tile_assertion || is_doomed(index));
        self.calls.extend((0..steps.len()).filter(may_be_final).map(|index| (section, index)));
        for (index, symbol) in uses {
            *self.is_final.entry(symbol).or_insert(true) &= is_doomed(index) || self.tile_assertions.contains(&symbol);
        }
    }
}

fn fates(steps: &[Step]) -> Vec<Fate> {
    let mut fates = vec![Fate::Open; steps.len()];
    for (index, &step) in steps.iter().enumerate().rev() {
        let after = |skipped: usize| fates.get(index + 1 + skipped).copied().unwrap_or(Fate::Open);
        fates[index] = match step {
            Step::Next => after(0),
            Step::Skip(skipped) => after(skipped),
            Step::Print if after(0) != Fate::Open => Fate::PrintsAndFails,
            Step::Print | Step::Unknown => Fate::Open,
            Step::Fail => Fate::Fails,
        };
    }
    fates
}

/// `None` unless the symbol is a variable that starts with a text which could be a site's format.
fn text_of<'a>(elf: &'a Elf, symbol: &Symbol) -> Option<&'a [u8]> {
    if symbol.st_type() != STT_OBJECT || !is_defined(symbol) {
        return None;
    }
    let rest = elf.data(symbol.st_shndx.get(LE).into()).ok()?.get(symbol.st_value.get(LE) as usize..)?;
    let bytes = rest.get(..symbol.st_size.get(LE).min(MAX_DESCRIPTOR.into()) as usize)?;
    Some(&bytes[..memchr::memchr(0, bytes)?])
}

/// Takes `bytes` from `room`, which starts as the file's size. Sections or texts that overlap could otherwise make the
/// work grow with the square of that.
fn take(room: &mut usize, bytes: usize) -> Result<(), Error> {
    *room = room.checked_sub(bytes).ok_or_else(|| Error::new("a cubin's code and texts are larger than the cubin"))?;
    Ok(())
}

/// The text of each `named` symbol that has one.
fn texts_of<'a>(elf: &'a Elf, named: BTreeSet<u32>, room: &mut usize) -> Result<BTreeMap<u32, &'a [u8]>, Error> {
    let (symbols, mut texts) = (elf.symbols()?, BTreeMap::new());
    for symbol in named {
        if let Some(text) = symbols.get(symbol as usize).and_then(|symbol| text_of(elf, symbol)) {
            take(room, text.len())?;
            texts.insert(symbol, text);
        }
    }
    Ok(texts)
}

/// `None` unless the cubin calls the vendor's `printf`.
fn scan<'a>(elf: &'a Elf) -> Result<Option<Scan<'a>>, Error> {
    let Some(printf) = elf.find_undefined(PRINTF)? else { return Ok(None) };
    let References { address_bank, mut by_section } = References::of(elf)?;
    let named = by_section.values().chain([&address_bank]).flat_map(Named::values).copied().collect();
    let mut room = elf.size();
    let texts = texts_of(elf, named, &mut room)?;
    let tile_assertions = texts.iter().filter(|(_, text)| memchr::memmem::find(text, TILE_ASSERTION).is_some());
    let mut scan = Scan {
        arch: elf.arch(),
        printf,
        assert: elf.find_undefined(ASSERT)?,
        address_bank,
        tile_assertions: tile_assertions.map(|(&symbol, _)| symbol).collect(),
        texts,
        is_final: BTreeMap::new(),
        calls: HashSet::new(),
    };
    for (index, section) in elf.sections.iter().enumerate() {
        let (flags, named) = (section.sh_flags.get(LE), by_section.remove(&index).unwrap_or_default());
        if flags & u64::from(SHF_EXECINSTR) != 0 {
            take(&mut room, elf.data(index)?.len())?;
            scan.add_code(index, elf.data(index)?, &named);
        } else if flags & u64::from(SHF_ALLOC) != 0 {
            // Any code may read an address that a variable holds.
            scan.is_final.extend(named.into_values().map(|symbol| (symbol, false)));
        }
    }
    Ok(Some(scan))
}

/// The calls of `printf` that may print a final text, each as its section and its index there. Those are the doomed
/// calls, and all calls in a function with one of cuTile's assertions.
pub(crate) fn calls(elf: &Elf) -> Result<HashSet<(usize, usize)>, Error> {
    Ok(scan(elf)?.map(|scan| scan.calls).unwrap_or_default())
}

/// The constant texts that a cubin uses, if it calls the vendor's `printf`.
pub fn literals(cubin: &[u8]) -> Result<Vec<Literal>, Error> {
    let elf = Elf::parse(cubin)?;
    let Some(scan) = scan(&elf)? else { return Ok(Vec::new()) };
    let literal = |(symbol, is_final)| Some(Literal { text: scan.texts.get(&symbol)?.to_vec(), is_final });
    Ok(scan.is_final.into_iter().filter_map(literal).collect())
}
