//! Writes core dumps as `cudacoredump.h` describes them, around a real cubin. No GPU has written these.

use object::elf::{FileHeader64, SHT_LOUSER, SHT_STRTAB, SHT_SYMTAB};
use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, SymbolIndex};
use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::sync::{Mutex, OnceLock};

const R_CUDA_64: u32 = 2;
/// Where each thread's stack starts in the dump.
pub const STACK: u32 = 0xff_fd00;

/// A cubin as the driver has loaded it.
pub struct Module {
    image: Vec<u8>,
    /// The address of each function.
    pub functions: BTreeMap<String, u64>,
    /// Each instruction's address and text, and the lines that `nvdisasm` gives it, the innermost first. It
    /// repeats them only when that one changes, so the instructions in between have only that.
    pub instructions: Vec<(u64, String, Vec<u64>)>,
}

fn put(bytes: &mut [u8], at: u64, value: u64) {
    bytes[at as usize..][..8].copy_from_slice(&value.to_le_bytes());
}

impl Module {
    /// Of `tests/capture/programs/lines.cu`.
    pub fn build(flags: &[&str]) -> &'static Module {
        Module::of_program("lines.cu", flags)
    }

    /// Of another file of that folder. Tests that ask for the same share one build.
    pub fn of_program(name: &str, flags: &[&str]) -> &'static Module {
        static BUILT: Mutex<BTreeMap<String, &OnceLock<Module>>> = Mutex::new(BTreeMap::new());
        let key = format!("{name} {flags:?}");
        let built = *BUILT.lock().unwrap().entry(key).or_insert_with(|| Box::leak(Box::default()));
        built.get_or_init(|| Module::compile(name, flags))
    }

    fn compile(name: &str, flags: &[&str]) -> Module {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/capture/programs").join(name);
        let folder = tempfile::tempdir().unwrap();
        let cubin = folder.path().join("module.cubin");
        let compiled = Command::new("nvcc").arg("-cubin").args(flags).arg(source).arg("-o").arg(&cubin).status();
        assert!(compiled.unwrap().success());
        let mut module = Module::load(&std::fs::read(&cubin).unwrap());
        let listing = Command::new("nvdisasm").args(["-gi", "-c"]).arg(cubin).output().unwrap().stdout;
        module.list(&String::from_utf8(listing).unwrap());
        module
    }

    fn load(cubin: &[u8]) -> Module {
        let header = FileHeader64::<LE>::parse(cubin).unwrap();
        let (sections, mut image) = (header.sections(LE, cubin).unwrap(), cubin.to_vec());
        let (symbols, mut functions) = (sections.symbols(LE, cubin, SHT_SYMTAB).unwrap(), BTreeMap::new());
        let base = |section: usize| 0x7f00_0000_0000 + 0x10_0000 * section as u64;
        let is_code = |section: usize| sections.iter().nth(section).is_some_and(|found| found.sh_flags(LE) & 4 != 0);
        let address = |index: usize| {
            let symbol = symbols.symbol(SymbolIndex(index)).unwrap();
            let section = usize::from(symbol.st_shndx(LE));
            symbol.st_value(LE) + if is_code(section) { base(section) } else { 0 }
        };
        for (index, symbol) in symbols.iter().enumerate().skip(1) {
            put(
                &mut image,
                sections.section(symbols.section()).unwrap().sh_offset(LE) + 24 * index as u64 + 8,
                address(index),
            );
            functions
                .insert(String::from_utf8_lossy(symbols.symbol_name(LE, symbol).unwrap()).into_owned(), address(index));
        }
        for (index, section) in sections.iter().enumerate() {
            if is_code(index) {
                put(&mut image, header.e_shoff(LE) + 64 * index as u64 + 16, base(index));
            }
            let name = sections.section_name(LE, section).unwrap();
            if (name.ends_with(b".debug_line") || name.ends_with(b".debug_frame")) && section.sh_info(LE) != 0 {
                let table = sections.iter().nth(section.sh_info(LE) as usize).unwrap().sh_offset(LE);
                for row in section.data(LE, cubin).unwrap().chunks(section.sh_entsize(LE) as usize) {
                    let word = |at: usize| {
                        row.get(at..at + 8).map_or(0, |bytes| u64::from_le_bytes(bytes.try_into().unwrap()))
                    };
                    if word(8) as u32 == R_CUDA_64 {
                        put(&mut image, table + word(0), address((word(8) >> 32) as usize) + word(16));
                    }
                }
            }
        }
        Module { image, functions, instructions: Vec::new() }
    }

    fn list(&mut self, listing: &str) {
        let (mut start, mut lines, mut is_new_place) = (0, Vec::new(), true);
        for line in listing.lines().map(str::trim) {
            if let Some(function) = line.strip_prefix(".text.").and_then(|rest| rest.strip_suffix(':')) {
                start = self.functions[function];
            } else if let Some((_, rest)) = line.strip_prefix("//## File").and_then(|rest| rest.split_once(", line ")) {
                if std::mem::take(&mut is_new_place) {
                    lines.clear();
                }
                lines.push(rest.split(' ').next().unwrap().parse().unwrap());
            } else if let Some((offset, text)) = line.strip_prefix("/*").and_then(|rest| rest.split_once("*/")) {
                self.instructions.push((
                    start + u64::from_str_radix(offset, 16).unwrap(),
                    text.trim().to_owned(),
                    lines.clone(),
                ));
                lines.truncate(1);
                is_new_place = true;
            }
        }
    }

    /// The first instruction from a function's start on that has this in its text.
    pub fn find(&self, function: &str, text: &str) -> u64 {
        let start =
            self.functions.iter().find(|(name, _)| name.ends_with(function) && !name.starts_with('.')).unwrap().1;
        self.instructions
            .iter()
            .filter(|(address, found, _)| address >= start && found.contains(text))
            .map(|found| found.0)
            .min()
            .unwrap()
    }
}

#[derive(Clone, Default)]
pub struct Warp {
    pub pc: u64,
    /// Another for its first lane.
    pub first_pc: Option<u64>,
    pub returns_to: Option<u64>,
    /// An exception's number and address.
    pub fault: Option<(u32, u64)>,
    pub has_trapped: bool,
    /// Each lane's.
    pub registers: Vec<u32>,
    /// The words from [`STACK`] on.
    pub stack: Vec<u32>,
}

#[derive(Default)]
struct File {
    bytes: Vec<u8>,
    headers: Vec<u8>,
}

/// A row of so many bytes, with numbers at these offsets.
fn row(bytes: usize, fields: &[(u64, u64)]) -> Vec<u8> {
    let mut row = vec![0; bytes + 8];
    fields.iter().for_each(|&(at, value)| put(&mut row, at, value));
    row[..bytes].to_vec()
}

impl File {
    fn section(&mut self, kind: u32, (link, info): (usize, usize), rows: &[Vec<u8>]) -> usize {
        let (data, width) = (rows.concat(), rows.first().map_or(0, Vec::len));
        let fields =
            [(4, kind as usize), (24, self.bytes.len()), (32, data.len()), (40, link), (44, info), (56, width)];
        self.headers.extend(row(64, &fields.map(|(at, value): (u64, usize)| (at, value as u64))));
        self.bytes.extend(data);
        self.bytes.resize(self.bytes.len().next_multiple_of(8), 0);
        self.headers.len() / 64 - 1
    }

    fn table(&mut self, kind: u32, parent: (usize, usize), rows: &[Vec<u8>]) -> usize {
        self.section(SHT_LOUSER + kind, parent, rows)
    }

    fn warp(&mut self, parent: (usize, usize), warp: &Warp) {
        let lane = |lane: u64| {
            let pc = warp.first_pc.filter(|_| lane == 0).unwrap_or(warp.pc);
            let (exception, depth) = (warp.fault.map_or(0, |fault| fault.0), warp.returns_to.is_some());
            row(
                56,
                &[(0, pc), (16, lane), (20, 32 * parent.1 as u64 + lane), (32, exception.into()), (36, depth.into())],
            )
        };
        let lanes = self.table(15, parent, &(0..32).map(lane).collect::<Vec<_>>());
        for lane in 0..32 {
            warp.returns_to.inspect(|&address| _ = self.table(8, (lanes, lane), &[row(24, &[(8, address)])]));
            let words = |words: &[u32]| words.iter().map(|word| word.to_le_bytes().to_vec()).collect::<Vec<_>>();
            if !warp.registers.is_empty() {
                self.table(5, (lanes, lane), &words(&warp.registers));
            }
            if !warp.stack.is_empty() {
                let section = self.table(3, (lanes, lane), &words(&warp.stack));
                put(&mut self.headers, 64 * section as u64 + 16, STACK.into());
            }
        }
    }
}

/// One block on each multiprocessor, of a grid whose kernel is at `entry`. `left` is a fault whose warp has gone.
pub fn write(module: &Module, entry: u64, blocks: &[Vec<Warp>], left: Option<(u32, u64)>) -> Vec<u8> {
    let (mut file, count) = (File { bytes: vec![0; 64], headers: vec![0; 64] }, blocks.len().max(1) as u64);
    file.section(SHT_STRTAB, (0, 0), &[b"\0.strtab\0GH100\0sm_90\0".to_vec()]);
    put(&mut file.headers, 64, u64::from(SHT_STRTAB) << 32 | 1);
    let limits = [(0, 9), (8, 9), (16, 15), (36, count), (40, 64), (44, 32), (48, 255), (52, 8), (56, 9), (64, 16)];
    let devices = file.table(9, (0, 0), &[row(88, &limits)]);
    let contexts = file.table(10, (devices, 0), &[row(40, &[(0, 1)])]);
    let modules = file.table(16, (contexts, 0), &[row(8, &[(0, 2)])]);
    file.table(7, (modules, 0), std::slice::from_ref(&module.image));
    let threads = 32 * blocks.iter().map(Vec::len).max().unwrap_or(0) as u64;
    let sizes = [(64, 2), (72, count), (76, 1), (80, 1), (84, threads), (88, 1), (92, 1)];
    let grid = row(136, &[&[(0, 7), (8, 1), (16, entry), (24, entry), (32, 2)], &sizes[..]].concat());
    file.table(12, (devices, 0), &[grid][..blocks.len().min(1)]);
    let multiprocessor = |index: u64| match left.filter(|_| index == 0) {
        Some((exception, pc)) => row(48, &[(8, exception.into()), (12, 1), (16, pc)]),
        None => row(48, &[(0, index)]),
    };
    let multiprocessors = file.table(11, (devices, 0), &(0..count).map(multiprocessor).collect::<Vec<_>>());
    for (index, warps) in blocks.iter().enumerate() {
        let block = file.table(13, (multiprocessors, index), &[row(56, &[(0, 7), (8, index as u64)])]);
        let warp = |(index, warp): (usize, &Warp)| {
            let (pc, all) = (warp.fault.map_or(0, |fault| fault.1), u32::MAX.into());
            row(
                64,
                &[
                    (0, pc),
                    (8, index as u64),
                    (12, all),
                    (16, all),
                    (20, warp.has_trapped.into()),
                    (24, (pc != 0).into()),
                ],
            )
        };
        let table = file.table(14, (block, 0), &warps.iter().enumerate().map(warp).collect::<Vec<_>>());
        warps.iter().enumerate().for_each(|(index, warp)| file.warp((table, index), warp));
    }
    // The count stands in the first section's header, as it must past 16 bits.
    let (at, sections) = (file.bytes.len() as u64, file.headers.len() as u64 / 64);
    put(&mut file.headers, 32, sections);
    let magic = u64::from_le_bytes(*b"\x7fELF\x02\x01\x01\x33");
    file.bytes.splice(
        ..64,
        row(64, &[(0, magic), (8, 7), (16, 4), (18, 190), (20, 1), (40, at), (52, 64), (58, 64), (62, 1)]),
    );
    [file.bytes, file.headers].concat()
}
