//! Telling apart the code objects that have had one address. Without that, a function that was compiled at run time
//! could get the name of an earlier one that has been freed.
//!
//! From 3.12 on Python numbers its code objects. For earlier versions their deallocator is wrapped, to count how often
//! each watched address was freed. Where neither works the names and lines are hashed, which is several times slower.

use crate::interpreter::Interpreter;
use crate::layout::TYPE_DEALLOC;
use crate::memory::Memory;
use crate::objects;
use foldhash::quality::FixedState;
use std::ffi::c_void;
use std::hash::{BuildHasher, Hasher};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};

const SLOT_BITS: u32 = 13;

/// Watches one code object at a time.
struct Slot {
    /// Its address, or zero.
    code: AtomicUsize,
    /// How many code objects were freed while this slot watched them.
    frees: AtomicU32,
}

static SLOTS: [Slot; 1 << SLOT_BITS] =
    [const { Slot { code: AtomicUsize::new(0), frees: AtomicU32::new(0) } }; 1 << SLOT_BITS];

/// It may unwind: it runs the callbacks of weak references, in which Python can end a daemon thread.
type Dealloc = unsafe extern "C-unwind" fn(code: usize);

static PYTHONS_DEALLOC: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

#[inline]
fn slot_of(code: usize) -> &'static Slot {
    &SLOTS[code.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - SLOT_BITS)]
}

unsafe extern "C-unwind" fn count_and_dealloc(code: usize) {
    let slot = slot_of(code);
    if slot.code.load(Acquire) == code {
        slot.frees.fetch_add(1, Relaxed);
        // Pairs with the acquire of whoever takes the slot next, who must see the new count.
        slot.code.store(0, Release);
    }
    // SAFETY: the pointer was the type's deallocator, and was stored before this function took its place.
    unsafe { std::mem::transmute::<*mut c_void, Dealloc>(PYTHONS_DEALLOC.load(Acquire))(code) };
}

/// Whether frees are being counted. The first call starts that, and a profiler may later wrap the deallocator again.
#[inline]
fn are_frees_counted(interpreter: &Interpreter) -> bool {
    static WAS_TRIED: AtomicBool = AtomicBool::new(false);
    let field = std::ptr::with_exposed_provenance_mut(interpreter.code_type + TYPE_DEALLOC);
    // SAFETY: the field is an aligned pointer in a static type, which Python itself only reads.
    let dealloc = unsafe { AtomicPtr::<c_void>::from_ptr(field) };
    let (current, ours) = (dealloc.load(Acquire), count_and_dealloc as Dealloc as *mut c_void);
    if current == ours {
        return true;
    }
    if WAS_TRIED.swap(true, AcqRel) {
        return false;
    }
    PYTHONS_DEALLOC.store(current, Release);
    dealloc.compare_exchange(current, ours, AcqRel, Acquire).is_ok()
}

/// How identities are found, for the time of one walk.
#[derive(Clone, Copy)]
pub enum Identities {
    /// With the offset of `co_version`.
    Numbered(usize),
    Counted,
    Hashed,
}

impl Identities {
    #[inline]
    pub fn of(interpreter: &Interpreter) -> Identities {
        match interpreter.layout.code.version {
            Some(offset) => Identities::Numbered(offset),
            None if are_frees_counted(interpreter) => Identities::Counted,
            None => Identities::Hashed,
        }
    }

    /// A number for a live code object. An earlier one at its address had another, or else the same names and lines.
    #[inline(always)]
    pub fn get(self, interpreter: &Interpreter, memory: &impl Memory, code: usize) -> Option<u32> {
        self.get_quickly(memory, code).or_else(|| hash(interpreter, memory, code))
    }

    /// The same number, unless the names and lines would have to be hashed.
    #[inline(always)]
    pub fn get_quickly(self, memory: &impl Memory, code: usize) -> Option<u32> {
        match self {
            // Python gives zero once it has run out of numbers.
            Identities::Numbered(offset) => Some(memory.int(code, offset)?.cast_unsigned()).filter(|&found| found != 0),
            Identities::Counted => watch(code),
            Identities::Hashed => None,
        }
    }
}

/// The count of this code object's slot, unless that watches another.
#[inline(always)]
fn watch(code: usize) -> Option<u32> {
    let slot = slot_of(code);
    let watched = slot.code.load(Acquire);
    let is_watched = watched == code || watched == 0 && slot.code.compare_exchange(0, code, AcqRel, Acquire).is_ok();
    is_watched.then(|| slot.frees.load(Relaxed))
}

#[cold]
fn hash(interpreter: &Interpreter, memory: &impl Memory, code: usize) -> Option<u32> {
    let (layout, mut hasher) = (&interpreter.layout, FixedState::default().build_hasher());
    hasher.write_i32(memory.int(code, layout.code.first_line)?);
    let characters = |field| Some(objects::characters(memory, layout, memory.word(code, field)?)?.0);
    let line_table = objects::contents(memory, memory.word(code, layout.code.line_table)?)?;
    let mut buffer = [0; 256];
    for addresses in [characters(layout.code.file)?, characters(layout.code.function)?, line_table] {
        hasher.write_usize(addresses.len());
        for start in addresses.clone().step_by(buffer.len()) {
            let length = buffer.len().min(addresses.end - start);
            memory.read(start, 0, &mut buffer[..length])?;
            hasher.write(&buffer[..length]);
        }
    }
    Some(hasher.finish() as u32)
}
