//! Walking a native stack by its unwind tables, and noting each word that the result depends on.
//!
//! Where a function has no table the walk stops. To go on by frame pointers or by searching could give a wrong caller.

use crate::files::Library;
use crate::loader::{Mapping, Witness};
use crate::machine::{MACHINE, Registers};
use crate::memory::{LiveStack, Slot};
use crate::rules::{Context, FrameAddress, FramePointer, Rule, rule_at};
use crate::startup::startup;
use std::sync::Arc;

pub const MAX_FRAMES: usize = 128;
pub const TOO_DEEP: &str = "only the innermost 128 native frames are kept";
pub const NO_TABLES: &str = "the native frames end at code that gpulog can't unwind";

/// How far a walk goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Whole,
    /// Python's own frames stand for the rest.
    UpToPython,
}

#[derive(Debug)]
pub struct Frame {
    pub library: Arc<Library>,
    /// Within the call instruction, as the library's file counts addresses.
    pub address: u64,
}

#[derive(Debug, Default)]
pub struct NativeStack {
    /// Innermost first.
    pub frames: Vec<Frame>,
    pub missing: Option<&'static str>,
    /// For each of its libraries that can be replaced, innermost first.
    pub witnesses: Vec<Witness>,
}

/// A word that a walk has read. Where it reads next depends only on the words that it has read so far.
#[derive(Clone, Copy, Debug)]
pub struct Read {
    pub slot: Slot,
    pub value: usize,
}

/// A saved frame pointer is read only once a rule needs it. In most code the register holds any value, which must not
/// make two walks differ.
#[derive(Clone, Copy)]
enum LazyFramePointer {
    SavedAt(usize),
    Known(usize),
}

struct Walk<'a> {
    memory: LiveStack,
    return_address: usize,
    stack_pointer: usize,
    frame_pointer: LazyFramePointer,
    libraries: Vec<(Mapping<'a>, Arc<Library>)>,
    reads: Vec<Read>,
    stack: NativeStack,
}

impl<'a> Walk<'a> {
    fn read(&mut self, address: usize, is_pointer: bool) -> Option<usize> {
        let slot = self.memory.slot_at(address, is_pointer)?;
        let value = self.memory.read(slot)?;
        self.reads.push(Read { slot, value });
        Some(if is_pointer { value.wrapping_add(self.memory.stack_pointer) } else { value })
    }

    fn offset_from_frame_pointer(&mut self, offset: isize) -> Option<usize> {
        let value = match self.frame_pointer {
            LazyFramePointer::SavedAt(address) => self.read(address, true)?,
            LazyFramePointer::Known(value) => value,
        };
        self.frame_pointer = LazyFramePointer::Known(value);
        value.checked_add_signed(offset)
    }

    fn library_at(&mut self, address: usize) -> Option<(Mapping<'a>, Arc<Library>)> {
        if let Some(known) = self.libraries.iter().find(|(mapping, _)| mapping.contains(address)) {
            return Some(known.clone());
        }
        let loader = startup().loader;
        // SAFETY: this thread will return to that address, so a correct program does not unload the code there.
        let mapping = unsafe { loader.mapping_at(address) }?;
        let library = Library::of(&mapping, address);
        if library.can_be_replaced {
            self.stack.witnesses.push(loader.witness(&mapping, address));
        }
        self.libraries.push((mapping, Arc::clone(&library)));
        Some((mapping, library))
    }

    fn go_to_caller(&mut self, frame: FrameAddress, return_address: isize, frame_pointer: FramePointer) -> Option<()> {
        let frame = match frame {
            FrameAddress::AboveStackPointer(offset) => self.stack_pointer.checked_add_signed(offset)?,
            FrameAddress::AboveFramePointer(offset) => self.offset_from_frame_pointer(offset)?,
            FrameAddress::SavedInFrame(offset) => {
                let saved_at = self.offset_from_frame_pointer(offset)?;
                self.read(saved_at, true)?
            }
        };
        // So every walk ends.
        if frame <= self.stack_pointer {
            return None;
        }
        self.frame_pointer = match frame_pointer {
            FramePointer::Unchanged => self.frame_pointer,
            FramePointer::SavedAtFrameAddress(offset) => LazyFramePointer::SavedAt(frame.checked_add_signed(offset)?),
            FramePointer::SavedInFrame(offset) => LazyFramePointer::SavedAt(self.offset_from_frame_pointer(offset)?),
        };
        self.return_address = self.read(frame.checked_add_signed(return_address)?, false)? & MACHINE.address_mask;
        self.stack_pointer = frame;
        Some(())
    }

    /// An error says why the outer frames are missing.
    fn run(&mut self, extent: Extent) -> Result<(), &'static str> {
        let mut context = Context::new_in();
        while self.return_address != 0 {
            // The instruction after a call that never returns may belong to another function.
            let address = self.return_address - 1;
            let (mapping, library) = self.library_at(address).ok_or(NO_TABLES)?;
            if library.is_python && extent == Extent::UpToPython {
                break;
            }
            if self.stack.frames.len() == MAX_FRAMES {
                return Err(TOO_DEEP);
            }
            if !library.is_shim {
                self.stack.frames.push(Frame { library, address: address.wrapping_sub(mapping.bias) as u64 });
            }
            match rule_at(&mapping, address, &mut context).ok_or(NO_TABLES)? {
                Rule::Outermost => break,
                Rule::Called { frame_address, return_address, frame_pointer } => {
                    self.go_to_caller(frame_address, return_address, frame_pointer).ok_or(NO_TABLES)?;
                }
            }
        }
        Ok(())
    }
}

/// Unwinds from a function that has not returned, and that keeps these registers of its own in its frame.
pub fn unwind(registers: &Registers, memory: LiveStack, extent: Extent) -> (NativeStack, Vec<Read>) {
    let mut walk = Walk {
        memory,
        return_address: registers.return_address,
        stack_pointer: registers.stack_pointer,
        frame_pointer: LazyFramePointer::SavedAt((&raw const registers.frame_pointer).expose_provenance()),
        libraries: Vec::new(),
        reads: Vec::new(),
        stack: NativeStack::default(),
    };
    walk.stack.missing = walk.run(extent).err();
    (walk.stack, walk.reads)
}
