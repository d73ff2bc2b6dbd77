//! The attributes in a cubin's `.nv.info` sections. Each is a form, a kind and 16 bits, which in the long form are the
//! size of the words that follow. `cuobjdump -elf` shows them as `EIATTR_`.

use crate::error::{Error, refuse};

/// The section with those of all functions. A function's own is named behind this and a dot.
pub(crate) const SECTION: &str = ".nv.info";
/// The type of both.
pub(crate) const SHT_CUDA_INFO: u32 = 0x7000_0000;

const LONG_FORM: u8 = 4;

/// The symbols of the system calls that a function makes. The driver resolves only these for it.
pub(crate) const EXTERNS: u8 = 0x0f;
/// The next three are a function's symbol and a number: the bytes of its own frame,
pub(crate) const FRAME_SIZE: u8 = 0x11;
/// of a kernel's whole stack,
pub(crate) const MIN_STACK_SIZE: u8 = 0x12;
/// and its registers.
pub(crate) const REGCOUNT: u8 = 0x2f;
/// The size of a stack that depends on recursion.
pub(crate) const UNKNOWN_STACK: u32 = u32::MAX;

/// Calls `edit` with the words of each attribute of this kind, and stores them back.
pub(crate) fn edit_each(
    mut section: &mut [u8],
    wanted: u8,
    mut edit: impl FnMut(&mut [u32]) -> Result<(), Error>,
) -> Result<(), Error> {
    while let Some((&mut [form, kind, low, high], rest)) = section.split_first_chunk_mut() {
        let size = if form == LONG_FORM { u16::from_le_bytes([low, high]).into() } else { 0 };
        let Some((value, rest)) = rest.split_at_mut_checked(size) else {
            return refuse("a cubin's attributes end early");
        };
        if kind == wanted {
            let stored = value.as_chunks_mut().0;
            let mut words: Vec<u32> = stored.iter().copied().map(u32::from_le_bytes).collect();
            edit(&mut words)?;
            stored.iter_mut().zip(words).for_each(|(stored, word)| *stored = word.to_le_bytes());
        }
        section = rest;
    }
    Ok(())
}

/// The number of this kind that a function has.
pub(crate) fn number(section: &[u8], kind: u8, function: u32) -> Result<Option<u32>, Error> {
    let mut found = None;
    edit_each(&mut section.to_vec(), kind, |words| {
        if let [symbol, number] = *words
            && symbol == function
        {
            found = Some(number);
        }
        Ok(())
    })?;
    Ok(found)
}

pub(crate) fn add(section: &mut Vec<u8>, kind: u8, words: &[u32]) {
    section.extend([LONG_FORM, kind, size_of_val(words) as u8, 0]);
    section.extend(words.iter().flat_map(|word| word.to_le_bytes()));
}
