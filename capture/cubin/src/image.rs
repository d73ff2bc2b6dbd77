//! What an image is, and where it ends. The driver's load calls take only its address.

use crate::arch::Arch;
use crate::elf::{self, Elf};
use crate::error::Error;
use crate::fatbin;

/// The first bytes of the struct in which nvcc's programs hand a fatbin over. Its address follows at offset 8.
pub const WRAPPER_MAGIC: [u8; 4] = 0x4662_43b1u32.to_le_bytes();

/// The kinds of image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Machine code.
    Cubin,
    /// Several cubins and PTX.
    Fatbin,
    /// Anything else, which ends at a zero byte if it is PTX.
    Text,
}

impl Kind {
    /// By an image's first four bytes.
    pub fn of(image: &[u8]) -> Kind {
        match image.first_chunk() {
            Some(&object::elf::ELFMAG) => Kind::Cubin,
            Some(&fatbin::MAGIC) => Kind::Fatbin,
            _ => Kind::Text,
        }
    }
}

/// How many bytes the cubin or fatbin that starts with `prefix` has at least. Once that is the prefix's own length, it
/// is the image's.
pub fn least_length(prefix: &[u8]) -> Result<usize, Error> {
    match Kind::of(prefix) {
        Kind::Cubin => elf::least_length(prefix),
        Kind::Fatbin => fatbin::least_length(prefix),
        Kind::Text => Ok(prefix.len()),
    }
}

/// The architecture of a cubin.
pub fn arch_of(cubin: &[u8]) -> Result<Arch, Error> {
    Ok(Elf::parse(cubin)?.arch())
}
