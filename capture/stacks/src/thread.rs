//! What each thread remembers of its stacks, so that one like an earlier one costs no unwinding, lock or allocation.

use crate::files::stamp_of_script;
use crate::last_launches::LastLaunch;
use crate::machine::Registers;
use crate::memory::{LiveStack, bounds_of_stack};
use crate::replay::{WalkTree, repeats};
use crate::startup::startup;
use crate::table::{PythonFrame, StackId, Table};
use crate::unwind::{Extent, NativeStack, Read, unwind};
use foldhash::HashMap;
use std::ops::Range;
use std::rc::Rc;

/// A recursion can make stacks without end, so past any of these a thread forgets all that it knows.
const MAX_WORDS: usize = 64 << 10;
const MAX_FRAMES: usize = 128 << 10;
const MAX_STACKS: usize = 16 << 10;
/// Unwinding takes less of the thread's stack than this, even in a build that is not optimized.
const ROOM_TO_UNWIND: usize = 32 << 10;

/// What is known of a call's native frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Native {
    /// With the index of its walk.
    Unwound(u32),
    OnForeignStack,
    NoRoom,
}

/// A native stack, and the words that it was unwound from.
struct Walk {
    stack: NativeStack,
    reads: Rc<[Read]>,
}

/// The stack that a thread had when it last called from some [`Position`].
struct Expected {
    reads: Rc<[Read]>,
    /// The index of its walk, if that has libraries to confirm.
    to_confirm: Option<u32>,
    stack: StackId,
}

/// The stack pointer and the fingerprint of Python's frames. Most positions have only one native stack.
type Position = (usize, u64);

#[derive(Default)]
struct Known {
    whole: WalkTree,
    up_to_python: WalkTree,
    walks: Vec<Walk>,
    /// In all those walks.
    frames: usize,
    /// By the native frames and the fingerprint of Python's.
    stacks: HashMap<(Native, u64), StackId>,
    /// To check one walk is quicker than to search the tree.
    expected: HashMap<Position, Expected>,
}

pub struct ThreadStacks {
    bounds: Range<usize>,
    /// The table that the known stacks are in.
    table: &'static Table,
    known: Known,
    pub last_launch: LastLaunch,
}

impl Default for ThreadStacks {
    fn default() -> ThreadStacks {
        ThreadStacks {
            bounds: bounds_of_stack(),
            table: Table::of_process(),
            known: Known::default(),
            last_launch: LastLaunch::of_this_thread(),
        }
    }
}

fn extent_for(fingerprint: u64) -> Extent {
    if fingerprint == 0 { Extent::Whole } else { Extent::UpToPython }
}

impl Known {
    #[inline]
    fn tree(&mut self, extent: Extent) -> &mut WalkTree {
        match extent {
            Extent::Whole => &mut self.whole,
            Extent::UpToPython => &mut self.up_to_python,
        }
    }

    fn is_full(&self) -> bool {
        self.whole.size() + self.up_to_python.size() >= MAX_WORDS
            || self.frames >= MAX_FRAMES
            || self.stacks.len().max(self.walks.len()) >= MAX_STACKS
    }

    /// # Safety
    /// This thread's stack must repeat the reads of the walk with this index.
    #[inline(never)]
    unsafe fn has_same_libraries(&self, index: usize) -> bool {
        let loader = startup().loader;
        // SAFETY: the innermost witness's address is a return address of this thread, so its code stays loaded. Once that
        // library is confirmed its tables still hold, and the same goes for the next address.
        self.walks[index].stack.witnesses.iter().all(|witness| unsafe { loader.confirms(witness) })
    }

    /// The stack that is expected at this position, if it is the one that the thread has.
    #[inline]
    fn check_expected(&self, memory: LiveStack, fingerprint: u64) -> Option<StackId> {
        let expected = self.expected.get(&(memory.stack_pointer, fingerprint))?;
        if !repeats(memory, &expected.reads) {
            return None;
        }
        // SAFETY: the stack has just been found to repeat those reads.
        let is_same = expected.to_confirm.is_none_or(|index| unsafe { self.has_same_libraries(index as usize) });
        is_same.then_some(expected.stack)
    }

    fn expect(&mut self, position: Position, index: u32, stack: StackId) {
        if self.expected.len() >= MAX_STACKS {
            self.expected.clear();
        }
        let walk = &self.walks[index as usize];
        let to_confirm = (!walk.stack.witnesses.is_empty()).then_some(index);
        self.expected.insert(position, Expected { reads: Rc::clone(&walk.reads), to_confirm, stack });
    }

    #[inline]
    fn recognize(&mut self, memory: LiveStack, extent: Extent) -> Option<Native> {
        let index = self.tree(extent).find(memory)?;
        // SAFETY: the tree has found that the stack repeats that walk's reads.
        if unsafe { self.has_same_libraries(index) } {
            return Some(Native::Unwound(index as u32));
        }
        self.forget();
        None
    }

    #[cold]
    fn forget(&mut self) {
        *self = Known::default();
    }

    fn unwind(&mut self, registers: &Registers, memory: LiveStack, extent: Extent) -> Native {
        let (walk, reads) = unwind(registers, memory, extent);
        let index = self.walks.len();
        self.tree(extent).insert(&reads, index);
        self.frames += walk.frames.len();
        self.walks.push(Walk { stack: walk, reads: reads.into() });
        Native::Unwound(index as u32)
    }
}

impl ThreadStacks {
    /// # Safety
    /// The registers must be those of a function on this thread that has not returned, and lie in its frame.
    #[inline(always)]
    pub unsafe fn capture(&mut self, registers: &Registers) -> StackId {
        let table = Table::of_process();
        if !std::ptr::eq(table, self.table) {
            // This is a forked child.
            self.start_anew(table);
        }
        // SAFETY: these are this thread's bounds, and the caller promises the rest.
        let memory = unsafe { LiveStack::new(registers.stack_pointer, &self.bounds) };
        let fingerprint = gpulog_cpython::fingerprint();
        match memory.and_then(|memory| self.known.check_expected(memory, fingerprint)) {
            Some(expected) if table.will_last(expected) => expected,
            _ => self.search(registers, memory, fingerprint),
        }
    }

    /// For a stack that was not expected, but may be known.
    #[inline(never)]
    fn search(&mut self, registers: &Registers, memory: Option<LiveStack>, fingerprint: u64) -> StackId {
        let native = match memory {
            Some(memory) => self.known.recognize(memory, extent_for(fingerprint)),
            None => Some(Native::OnForeignStack),
        };
        let known = native.and_then(|native| self.known.stacks.get(&(native, fingerprint)).copied());
        let Some(stack) = known.filter(|&known| self.table.will_last(known)) else {
            return self.capture_new(registers, memory);
        };
        if let Some(Native::Unwound(index)) = native {
            self.known.expect((registers.stack_pointer, fingerprint), index, stack);
        }
        stack
    }

    #[cold]
    fn start_anew(&mut self, table: &'static Table) {
        self.table = table;
        self.known.forget();
        self.last_launch = LastLaunch::of_this_thread();
    }

    #[cold]
    #[inline(never)]
    fn capture_new(&mut self, registers: &Registers, memory: Option<LiveStack>) -> StackId {
        if self.known.is_full() {
            self.known.forget();
        }
        gpulog_cpython::look_for_python();
        let fingerprint = gpulog_cpython::fingerprint();
        let extent = extent_for(fingerprint);
        let native = match memory {
            None => Native::OnForeignStack,
            Some(memory) => match self.known.recognize(memory, extent) {
                Some(known) => known,
                None if memory.stack_pointer - self.bounds.start < ROOM_TO_UNWIND => Native::NoRoom,
                None => self.known.unwind(registers, memory, extent),
            },
        };
        let known = self.known.stacks.get(&(native, fingerprint)).copied().filter(|&known| self.table.will_last(known));
        let stack = known.unwrap_or_else(|| self.intern(native, fingerprint));
        self.known.stacks.insert((native, fingerprint), stack);
        stack
    }

    fn intern(&self, native: Native, fingerprint: u64) -> StackId {
        let without_frames = |why| NativeStack { missing: Some(why), ..NativeStack::default() };
        let native = match native {
            Native::Unwound(index) => &self.known.walks[index as usize].stack,
            Native::OnForeignStack => &without_frames("native frames are not read on a fiber's or a signal's stack"),
            Native::NoRoom => &without_frames("the thread had too little stack left to read its native frames"),
        };
        let python = (fingerprint != 0).then(gpulog_cpython::stack);
        let frames = python.iter().flat_map(|python| python.frames.iter().chain(&python.backward_call));
        let frames = frames.map(|frame| PythonFrame {
            function: &frame.function,
            file: &frame.file,
            stamp: stamp_of_script(&frame.file),
            line: frame.line,
        });
        let reasons = [python.as_ref().and_then(|python| python.missing.as_deref()), native.missing];
        let missing = Vec::from_iter(reasons.into_iter().flatten()).join("; ");
        self.table.intern(native, &Vec::from_iter(frames), &missing)
    }
}
