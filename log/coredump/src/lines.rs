//! A module's table of source lines. It is DWARF's, with two instructions of NVIDIA's for code that was inlined.

use crate::errors::damaged;
use crate::frame::Frame;
use crate::texts::{MAX_NAME, Texts, string_at};
use gimli::{AttributeValue, DebugLine, DebugLineOffset, DwLne, EndianSlice, IncompleteLineProgram};
use gimli::{LineInstruction, LineProgramHeader, LineRow, LittleEndian, Reader};
use std::collections::BTreeSet;
use std::io;

/// Gives the row of the call that the next rows are inlined in, counted from one in their sequence, and their
/// function's name.
const INLINED_CALL: DwLne = DwLne(0x90);
/// Gives only that name.
const SET_FUNCTION_NAME: DwLne = DwLne(0x91);
/// The functions within each other that are followed.
const MAX_INLINED: usize = 32;
/// The rows of one function.
const MAX_ROWS: usize = 1 << 22;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

#[derive(Clone, Copy, Default)]
struct Row {
    address: u64,
    file: u64,
    line: u64,
    /// Zero if it is not inlined.
    caller: u64,
    name: u64,
}

/// One module's table, or after `-rdc` one object's.
struct Unit<'a, 'b> {
    program: IncompleteLineProgram<Bytes<'a>>,
    /// The names of its inlined functions.
    names: &'a [u8],
    texts: &'b mut Texts,
}

fn bad(error: gimli::Error) -> io::Error {
    damaged(format!("a table of source lines in it: {error}"))
}

fn path(header: &LineProgramHeader<Bytes<'_>>, file: u64) -> Option<Vec<u8>> {
    let text = |value| if let AttributeValue::String(text) = value { Some(Bytes::slice(&text)) } else { None };
    let file = header.file(file)?;
    let (folder, name) = (file.directory(header).and_then(text), text(file.path_name())?);
    let parts = match folder.filter(|folder| !folder.is_empty() && !name.starts_with(b"/")) {
        Some(folder) => [folder, b"/", name],
        None => [name, b"", b""],
    };
    Some(parts.into_iter().flatten().copied().take(MAX_NAME).collect())
}

impl Unit<'_, '_> {
    fn frames(&mut self, rows: &[Row], innermost: Row) -> io::Result<Vec<Frame>> {
        let caller = |row: &Row| rows.get(row.caller.checked_sub(1)? as usize).copied();
        let frame = |row: Row| {
            let file = self.texts.keep(&path(self.program.header(), row.file).unwrap_or_default())?;
            let function = self.texts.keep(if row.caller == 0 { &[] } else { string_at(self.names, row.name) })?;
            Ok(Frame { function, line: file.map(|file| (file, row.line)), offset: None, is_inlined: row.caller != 0 })
        };
        std::iter::successors(Some(innermost), caller).take(MAX_INLINED).map(frame).collect()
    }

    /// Runs its program, and looks at each sequence of rows as that ends.
    fn find(&mut self, wanted: &mut BTreeSet<u64>, found: &mut Vec<(u64, Vec<Frame>)>) -> io::Result<()> {
        let header = self.program.header().clone();
        let (mut instructions, mut state) = (header.instructions(), LineRow::new(&header));
        let (mut rows, mut next) = (Vec::new(), Row::default());
        while let Some(instruction) = instructions.next_instruction(&header).map_err(bad)? {
            match instruction {
                LineInstruction::UnknownExtended(INLINED_CALL, mut operands) => {
                    (next.caller, next.name) =
                        (operands.read_uleb128().map_err(bad)?, operands.read_uleb128().map_err(bad)?);
                }
                LineInstruction::UnknownExtended(SET_FUNCTION_NAME, mut operand) => {
                    next.name = operand.read_uleb128().map_err(bad)?
                }
                _ if state.execute(instruction, &mut self.program).map_err(bad)? => {
                    let line = state.line().map_or(0, u64::from);
                    rows.push(Row { address: state.address(), file: state.file_index(), line, ..next });
                    if state.end_sequence() {
                        self.look_at(&std::mem::take(&mut rows), wanted, found)?;
                        next = Row::default();
                    }
                    state.reset(&header);
                }
                _ => {}
            }
            if rows.len() > MAX_ROWS {
                return Err(crate::errors::past_limit("source lines in a function", MAX_ROWS));
            }
        }
        Ok(())
    }

    /// Of several rows at one address the last is the innermost.
    fn look_at(
        &mut self,
        rows: &[Row],
        wanted: &mut BTreeSet<u64>,
        found: &mut Vec<(u64, Vec<Frame>)>,
    ) -> io::Result<()> {
        for pair in rows.windows(2).filter(|pair| pair[0].address < pair[1].address && pair[0].line != 0) {
            for address in wanted.extract_if(pair[0].address..pair[1].address, |_| true) {
                found.push((address, self.frames(rows, pair[0])?));
            }
        }
        Ok(())
    }
}

/// The frames of those addresses that have a line, the innermost first. The outermost has no function's name.
pub(crate) fn find(
    table: &[u8],
    strings: &[u8],
    mut wanted: BTreeSet<u64>,
    texts: &mut Texts,
) -> io::Result<Vec<(u64, Vec<Frame>)>> {
    let (units, mut offset, mut found) = (DebugLine::new(table, LittleEndian), 0, Vec::new());
    while offset < table.len() && !wanted.is_empty() {
        let program = units.program(DebugLineOffset(offset), 8, None, None).map_err(bad)?;
        let header = program.header();
        offset += usize::from(header.format().initial_length_size()) + header.unit_length();
        // NVIDIA's header ends with where its names start.
        let start =
            table[..offset - header.raw_program_buf().len()].last_chunk().map_or(0, |word| u32::from_le_bytes(*word));
        Unit { names: strings.get(start as usize..).unwrap_or_default(), program, texts }
            .find(&mut wanted, &mut found)?;
    }
    Ok(found)
}
