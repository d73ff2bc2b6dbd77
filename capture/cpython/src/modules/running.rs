//! The PyTorch modules that the calling thread is within, read from its frames with no GIL.

use crate::api::Object;
use crate::interpreter::Interpreter;
use crate::layout::{CELL_CONTENTS, OBJECT_LENGTH, OBJECT_TYPE, TYPE_MRO, TYPE_NAME};
use crate::memory::Memory;
use crate::objects;
use crate::walk::{self, End, RawFrame, TAG_BITS};
use smallvec::SmallVec;
use std::ffi::CStr;
use std::ptr::with_exposed_provenance;

/// Few models are so deep that these need the heap.
pub type Owners = SmallVec<[Object; 16]>;

/// What `Module.__call__` is. Its own callee, `_call_impl`, says no more.
const CALL: &[u8; 18] = b"_wrapped_call_impl";
/// A program may call this directly, past `__call__`.
const FORWARD: &[u8; 7] = b"forward";
/// The modules outside this call have only started a backward pass, and their forward pass is not what runs.
const BACKWARD: &[u8; 20] = b"_engine_run_backward";

/// Whether a function's name, or the last part of its qualified name, is `name`.
#[inline(always)]
fn is_named<const N: usize>(memory: &impl Memory, text: &std::ops::Range<usize>, name: &[u8; N]) -> bool {
    text.len() >= N
        && memory.array(text.end - N, 0).as_ref() == Some(name)
        && (text.len() == N || memory.byte(text.end - N - 1, 0) == Some(b'.'))
}

/// 3.10 moves an argument that an inner function uses to a cell behind the local variables.
fn moved_first_argument(interpreter: &Interpreter, memory: &impl Memory, frame: RawFrame) -> Option<Object> {
    let (layout, word) = (&interpreter.layout, size_of::<usize>());
    let cells = layout.code.cells?;
    let arguments = Some(memory.word(frame.code, cells.arguments)?).filter(|&table| table != 0)?;
    let count = memory.word(memory.word(frame.code, cells.names)?, OBJECT_LENGTH)?;
    let cell = (0..count).find(|cell| memory.word(arguments, cell * word) == Some(0))?;
    let locals = usize::try_from(memory.int(frame.code, cells.locals)?).ok()?;
    memory.word(frame.address, layout.frame_locals + (locals + cell) * word).filter(|&cell| cell != 0)
}

/// The `self` of a method's frame.
fn owner(interpreter: &Interpreter, memory: &impl Memory, frame: RawFrame) -> Option<Object> {
    let layout = &interpreter.layout;
    if memory.int(frame.code, layout.code.argument_count)? == 0 {
        return None;
    }
    let first = match memory.word(frame.address, layout.frame_locals)? {
        integer if integer & TAG_BITS == TAG_BITS => return None,
        0 => moved_first_argument(interpreter, memory, frame)?,
        reference => Some(reference & !TAG_BITS).filter(|&object| object != 0)?,
    };
    if memory.word(first, OBJECT_TYPE)? != interpreter.cell_type {
        return Some(first);
    }
    memory.word(first, CELL_CONTENTS).filter(|&object| object != 0)
}

/// The objects whose call or `forward` a thread is within, outermost first, and whether its outermost frames were read.
/// Not all are modules.
pub fn owners(interpreter: &Interpreter, memory: &impl Memory, thread: usize) -> Option<(Owners, End)> {
    let (layout, mut owners, mut is_outside) = (&interpreter.layout, Owners::new(), false);
    let end = walk::walk(interpreter, memory, walk::innermost(interpreter, memory, thread)?, |frame| {
        let (name, width) = objects::characters(memory, layout, memory.word(frame.code, layout.code.function)?)?;
        is_outside |= width == 1 && is_named(memory, &name, BACKWARD);
        if !is_outside && width == 1 && (is_named(memory, &name, CALL) || is_named(memory, &name, FORWARD)) {
            let owner = owner(interpreter, memory, frame).filter(|owner| owners.last() != Some(owner));
            owners.extend(owner);
        }
        Some(())
    })?;
    owners.reverse();
    Some((owners, end))
}

/// # Safety
/// The class must stay alive for `'a`.
unsafe fn name_of<'a>(memory: &impl Memory, class: Object) -> Option<&'a CStr> {
    // SAFETY: a class's name ends with a zero, and lasts as long as the class.
    Some(unsafe { CStr::from_ptr(with_exposed_provenance(memory.word(class, TYPE_NAME)?)) })
}

/// The name of an object's class, if that derives from a class `Module`.
///
/// # Safety
/// The object must stay alive for `'a`.
pub unsafe fn module_class<'a>(interpreter: &Interpreter, memory: &impl Memory, object: Object) -> Option<&'a CStr> {
    let class = memory.word(object, OBJECT_TYPE)?;
    let bases = Some(memory.word(class, TYPE_MRO)?).filter(|&bases| bases != 0)?;
    let base = |index: usize| memory.word(bases, interpreter.layout.tuple_items + index * size_of::<usize>());
    let mut bases = (0..memory.word(bases, OBJECT_LENGTH)?).rev().filter_map(base);
    // SAFETY: the object keeps its class alive, and that its bases.
    unsafe { bases.any(|base| name_of(memory, base) == Some(c"Module")).then(|| name_of(memory, class))? }
}
