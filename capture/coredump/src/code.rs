//! What stands at an address: its function, and its source if that was built with `-lineinfo`.

use crate::sections::Sections;
use crate::texts::{Texts, string_at};
use crate::{damaged, lines, past_limit};
use object::elf::{FileHeader64, SHT_SYMTAB, STT_FUNC};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, Sym};
use object::{LittleEndian as LE, SectionIndex};
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Seek};
use std::sync::Arc;

const MAX_ADDRESSES: usize = 1 << 16;
/// In a symbol's `st_other`: it is a kernel.
const STO_CUDA_ENTRY: u8 = 0x10;

/// A place in a function, which may have been inlined.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Frame {
    /// The function's symbol.
    pub function: Option<Arc<str>>,
    /// The source file and line.
    pub line: Option<(Arc<str>, u64)>,
    /// Without those, the bytes from the function's start, or with no function the address.
    pub offset: Option<u64>,
    /// Whether it was inlined in the next frame.
    pub is_inlined: bool,
}

#[derive(Debug)]
pub(crate) struct Found {
    /// The address of its function.
    pub(crate) start: u64,
    /// The kernel within whose code that lies. One that `-rdc` has linked lies in none.
    pub(crate) kernel: Option<Arc<str>>,
    /// The innermost first.
    pub(crate) frames: Vec<Frame>,
}

struct Function {
    start: u64,
    end: u64,
    name: u32,
    is_kernel: bool,
}

/// By address.
#[derive(Debug, Default)]
pub(crate) struct Code(BTreeMap<u64, Found>);

type Image<'a> = SectionTable<'a, FileHeader64<LE>>;

fn section<'a>(image: &Image<'a>, bytes: &'a [u8], name: &str) -> object::Result<&'a [u8]> {
    image.section_by_name(LE, name.as_bytes()).map_or(Ok(&[]), |(_, section)| section.data(LE, bytes))
}

/// By their starts, and of two with one start the outer first; with the table of their names.
fn functions<'a>(image: &Image<'a>, bytes: &'a [u8]) -> object::Result<(Vec<Function>, &'a [u8])> {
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

/// ptxas puts a function that is not inlined within each kernel that calls it, as `$kernel$function`.
fn own_name(symbol: &[u8]) -> &[u8] {
    if symbol.starts_with(b"$") { symbol.rsplit(|&byte| byte == b'$').next().unwrap_or(symbol) } else { symbol }
}

impl Code {
    pub(crate) fn read(sections: &mut Sections<impl Read + Seek>, mut wanted: BTreeSet<u64>) -> io::Result<Code> {
        if wanted.len() > MAX_ADDRESSES {
            return Err(past_limit("different addresses", MAX_ADDRESSES));
        }
        let (mut code, mut texts) = (Code::default(), Texts::default());
        for image in std::mem::take(&mut sections.images) {
            let bytes = if wanted.is_empty() { Vec::new() } else { sections.bytes(image)? };
            // The driver's own modules may be left out, or not be ELF.
            if bytes.starts_with(&object::elf::ELFMAG) {
                code.add_image(&bytes, &mut wanted, &mut texts)?;
            }
        }
        Ok(code)
    }

    /// Takes the addresses that it finds out of `wanted`.
    fn add_image(&mut self, bytes: &[u8], wanted: &mut BTreeSet<u64>, texts: &mut Texts) -> io::Result<()> {
        let bad = |error: object::Error| damaged(format!("a module in it: {error}"));
        let image = FileHeader64::<LE>::parse(bytes).and_then(|header| header.sections(LE, bytes)).map_err(bad)?;
        let ((functions, names), mut found) = (functions(&image, bytes).map_err(bad)?, BTreeMap::new());
        let kernels: Vec<&Function> = functions.iter().filter(|function| function.is_kernel).collect();
        // Inner functions first.
        for function in functions.iter().rev() {
            for address in wanted.extract_if(function.start..function.end, |_| true) {
                let around = kernels[..kernels.partition_point(|kernel| kernel.start <= address)].last();
                let around =
                    around.filter(|kernel| address < kernel.end).map(|kernel| string_at(names, kernel.name.into()));
                let name = texts.keep(own_name(string_at(names, function.name.into())))?;
                let frames = vec![Frame { function: name, offset: Some(address - function.start), ..Frame::default() }];
                found.insert(
                    address,
                    Found { start: function.start, kernel: texts.keep(around.unwrap_or_default())?, frames },
                );
            }
        }
        if !found.is_empty() {
            let [table, strings] = [".debug_line", ".debug_str"].map(|name| section(&image, bytes, name).map_err(bad));
            for (address, mut frames) in lines::find(table?, strings?, found.keys().copied().collect(), texts)? {
                found.entry(address).and_modify(|found| {
                    frames
                        .last_mut()
                        .into_iter()
                        .for_each(|outer| outer.function.clone_from(&found.frames[0].function));
                    found.frames = frames;
                });
            }
        }
        self.0.extend(found);
        Ok(())
    }

    pub(crate) fn at(&self, address: u64) -> Option<&Found> {
        self.0.get(&address)
    }
}
