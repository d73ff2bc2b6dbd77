//! Following a thread's chain of frames.

use crate::interpreter::Interpreter;
use crate::layout::{FrameKind, OWNED_BY_EVAL_LOOP, OWNED_BY_GENERATOR};
use crate::memory::Memory;

/// A walk ends after this many frames.
pub const MAX_FRAMES: usize = 256;
/// From 3.14 on, these bits of a frame's reference say how it is counted. With both set, it is an integer.
pub const TAG_BITS: usize = 3;

/// A frame as it stands in memory.
#[derive(Clone, Copy)]
pub struct RawFrame {
    pub address: usize,
    /// The address of its code object.
    pub code: usize,
    /// The offset of its instruction in bytes, which is negative before the first.
    pub offset: i32,
    pub is_generator: bool,
}

/// Where a walk has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    Outermost,
    TooDeep,
}

/// The address of a thread's innermost frame, or zero if it has none. `None` if Python is finalizing, or if the memory
/// can't be read.
#[inline(always)]
pub fn innermost(interpreter: &Interpreter, memory: &impl Memory, thread: usize) -> Option<usize> {
    // Finalization frees the state of a daemon thread while that runs, but not its frames. The first check avoids
    // reading a freed state, and the second avoids following what was read from one that was freed meanwhile.
    if interpreter.is_finalizing() {
        return None;
    }
    let pointer = memory.word(thread, interpreter.layout.thread_frame)?;
    std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
    if interpreter.is_finalizing() {
        return None;
    }
    match interpreter.layout.c_frame {
        Some(offset) if pointer != 0 => memory.word(pointer, offset),
        _ => Some(pointer),
    }
}

/// Visits the frames from this one outwards. It gives `None` if `visit` does, or if the memory can't be read.
#[inline(always)]
pub fn walk(
    interpreter: &Interpreter,
    memory: &impl Memory,
    mut frame: usize,
    mut visit: impl FnMut(RawFrame) -> Option<()>,
) -> Option<End> {
    let (layout, mut visited) = (interpreter.layout, 0);
    // Each frame may be followed by an eval loop's. A longer chain is a torn read, which may lead in a circle.
    for _ in 0..4 * MAX_FRAMES + 1 {
        if frame == 0 {
            return Some(End::Outermost);
        }
        let owner = match layout.frame_kind {
            FrameKind::Object => None,
            FrameKind::Interpreter { owner } => Some(memory.byte(frame, owner)?),
        };
        if owner.is_none_or(|owner| owner < OWNED_BY_EVAL_LOOP) {
            if visited == MAX_FRAMES {
                return Some(End::TooDeep);
            }
            visited += 1;
            let code = memory.word(frame, layout.frame_code)? & !TAG_BITS;
            let offset = match layout.frame_kind {
                FrameKind::Object => memory.int(frame, layout.frame_position)?.wrapping_mul(2),
                FrameKind::Interpreter { .. } => {
                    memory.word(frame, layout.frame_position)?.wrapping_sub(code.wrapping_add(layout.code.size)) as i32
                }
            };
            visit(RawFrame { address: frame, code, offset, is_generator: owner == Some(OWNED_BY_GENERATOR) })?;
        }
        frame = memory.word(frame, layout.frame_caller)?;
    }
    None
}

/// A hash of a sequence of frames. It is zero for none.
#[derive(Clone, Copy, Default)]
pub struct Fingerprint(pub u64);

impl Fingerprint {
    /// One multiplication, whose halves are folded so that every bit of both words counts.
    #[inline(always)]
    pub fn mix(&mut self, first: u64, second: u64) {
        let product = u128::from(self.0 ^ first ^ 0x243f_6a88_85a3_08d3) * u128::from(second ^ 0x9e37_79b9_7f4a_7c15);
        self.0 = product as u64 ^ (product >> 64) as u64;
    }

    /// Adds a frame whose code object has this [identity](crate::identity).
    #[inline(always)]
    pub fn add(&mut self, identity: u32, frame: RawFrame) {
        let place = u64::from(identity) << 32 | u64::from(frame.offset.cast_unsigned());
        self.mix(frame.code as u64, place);
    }
}
