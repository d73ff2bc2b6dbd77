//! The machine code that takes a call into the writer and out again, without touching the caller's stack.
//!
//! The vendor's `printf` and `assert` are system calls. They run on a stack of their own, which the driver reserves
//! just above each thread's, so a kernel needs no room for them. The writer runs there too. PTX can't say that: a
//! compiled function saves registers before its first statement. So each stand-in has three parts:
//!
//! ```text
//! entry:  R14 = R1                    the caller's stack pointer
//!         R1 = top of the thread's stack + the writer's bytes
//!         jump body
//! body:   compiled code, which hands R14 back, and jumps to the exit where it would return
//! exit:   R1 = R14
//!         if R15 != 0: jump to the vendor's function, which returns to the caller
//!         return, or trap for `assert`
//! ```
//!
//! `MOV`, `IADD3`, `ISETP` and `BPT` have one encoding from sm_70 to sm_120. The others are copies of compiled ones.

use crate::instruction::{CALL_ABSOLUTE, INSTRUCTION_BYTES, Instruction, LDC};

const STACK_POINTER: u128 = 1;
/// As `Frame` in `capture/writer/writer.cu` has them.
const SAVED_STACK_POINTER: u128 = 14;
const PASSES_ON: u128 = 15;
/// Where a function returns its result.
const RESULT: u128 = 4;
const ZERO_REGISTER: u128 = Instruction::ZERO_REGISTER as u128;

const MOV_FROM_CONSTANT: u64 = 0xa02;
const IMAD_FROM_CONSTANT: u64 = 0x624;

/// The predicate under which an instruction runs, and two values of that field.
const GUARD: u128 = 0xf << 12;
const ALWAYS: u128 = 7 << 12;
const IF_P0: u128 = 0;

/// The bits from here on schedule an instruction. The hardware checks no dependency itself.
const SCHEDULE_SHIFT: u32 = 105;
const SCHEDULE: u128 = u128::MAX << SCHEDULE_SHIFT;
const NO_SCOREBOARD: u128 = 7;
/// The cycles until an integer result can be used, and until a predicate can.
const INTEGER_LATENCY: u128 = 6;
const PREDICATE_LATENCY: u128 = 13;

/// Making instructions.
impl Instruction {
    /// `NOP`
    pub(crate) const NOTHING: Instruction = Instruction(0x918 | ALWAYS | 0x000f_c000 << 96);

    /// `BPT.TRAP 0x1`
    const TRAP: Instruction = Instruction(0x95c | ALWAYS | 0x4 << 32 | 0x000f_ea00_0030_0000 << 64);

    /// A call stores no return address, so by itself it is a jump.
    pub(crate) fn is_jump(self) -> bool {
        self.opcode() == CALL_ABSOLUTE
    }

    /// Whether it is what a kernel starts with: the stack pointer is loaded from a constant of the driver's.
    pub(crate) fn loads_stack_top(self) -> bool {
        matches!(self.opcode(), MOV_FROM_CONSTANT | IMAD_FROM_CONSTANT | LDC)
            && self.destination() as u128 == STACK_POINTER
    }

    /// This one in the place of `other`: under its predicate, and waiting for the same results.
    pub(crate) fn in_place_of(self, other: Instruction) -> Instruction {
        Instruction(self.0 & !(GUARD | SCHEDULE) | other.0 & (GUARD | SCHEDULE))
    }

    /// What takes the place of this call if it is not to be made, and is to give 0. `None` if one instruction can't.
    pub(crate) fn as_skipped_call(self) -> Option<Instruction> {
        // The code behind a call expects all that was begun before it to have ended.
        let zero = Instruction::copy(RESULT, ZERO_REGISTER).then_stall(PREDICATE_LATENCY);
        (!self.has_condition()).then(|| zero.guarded(self.0 & GUARD))
    }

    fn guarded(self, guard: u128) -> Instruction {
        Instruction(self.0 & !GUARD | guard)
    }

    /// It waits for every load in front of it, and the next instruction waits `cycles` for it.
    fn then_stall(self, cycles: u128) -> Instruction {
        const EVERY_SCOREBOARD: u128 = 0x3f;
        let signals = if self.opcode() == LDC { 0 } else { NO_SCOREBOARD };
        let schedule = cycles | signals << 5 | NO_SCOREBOARD << 8 | EVERY_SCOREBOARD << 11;
        Instruction(self.0 & !SCHEDULE | schedule << SCHEDULE_SHIFT)
    }

    /// `MOV to, from`
    fn copy(to: u128, from: u128) -> Instruction {
        Instruction(0x202 | ALWAYS | to << 16 | from << 32 | 0xf00 << 64).then_stall(INTEGER_LATENCY)
    }

    /// `IADD3 register, register, value, RZ`
    fn add(register: u128, value: u32) -> Instruction {
        let operands = register << 16 | register << 24 | u128::from(value) << 32;
        Instruction(0x810 | ALWAYS | operands | 0x07ff_e0ff << 64).then_stall(INTEGER_LATENCY)
    }

    /// `ISETP.NE.AND P0, PT, register, RZ, PT`
    fn set_p0_unless_zero(register: u128) -> Instruction {
        let operands = register << 24 | ZERO_REGISTER << 32;
        Instruction(0x20c | ALWAYS | operands | 0x03f0_5270 << 64).then_stall(PREDICATE_LATENCY)
    }
}

/// Compiled instructions, whose encodings depend on the architecture.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Samples {
    pub(crate) load_stack_top: Instruction,
    pub(crate) jump: Instruction,
    pub(crate) ret: Instruction,
}

/// A function with one jump, which needs a relocation.
#[derive(Debug)]
pub(crate) struct Trampoline {
    pub(crate) code: Vec<u8>,
    pub(crate) jump_offset: usize,
}

impl Trampoline {
    fn of(instructions: &[Instruction]) -> Trampoline {
        let jump = instructions.iter().position(|instruction| instruction.is_jump()).unwrap_or(0);
        let code = instructions.iter().flat_map(|instruction| instruction.to_bytes()).collect();
        Trampoline { code, jump_offset: jump * INSTRUCTION_BYTES }
    }

    /// The entry. The body gets `own_stack` bytes of the vendor's stack or, with `None`, runs on the caller's.
    pub(crate) fn entry(samples: Samples, own_stack: Option<u32>) -> Trampoline {
        let mut instructions = vec![Instruction::copy(SAVED_STACK_POINTER, STACK_POINTER)];
        if let Some(bytes) = own_stack {
            instructions.push(samples.load_stack_top.then_stall(INTEGER_LATENCY));
            instructions.push(Instruction::add(STACK_POINTER, bytes));
        }
        instructions.push(samples.jump.guarded(ALWAYS));
        Trampoline::of(&instructions)
    }

    pub(crate) fn exit(samples: Samples, traps: bool) -> Trampoline {
        let mut instructions = vec![
            Instruction::copy(STACK_POINTER, SAVED_STACK_POINTER),
            Instruction::set_p0_unless_zero(PASSES_ON),
            samples.jump.guarded(IF_P0),
        ];
        instructions.extend(traps.then_some(Instruction::TRAP));
        instructions.push(samples.ret.guarded(ALWAYS));
        Trampoline::of(&instructions)
    }
}
