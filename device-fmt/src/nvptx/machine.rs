//! The writer's operations in PTX. Each names the global space, which saves registers over generic addresses.

use crate::writer::Platform;
use core::arch::asm;
use core::sync::atomic::Ordering;
use gpulog_protocol::control::LINK_CONTROL;
use gpulog_protocol::record::{LANES, Warp};

/// One instruction or a few, with no stack.
macro_rules! ptx {
    ($($body:tt)*) => {
        // SAFETY: addresses come from the control block that the host attached, which it keeps mapped while a kernel
        // may run. Lane masks are the active lanes or a vote of them. Nothing else here has a precondition.
        unsafe { asm!($($body)*, options(nostack)) }
    };
}

/// A special register. With `pure` the compiler may share and hoist the read; the writer's own are not, since a
/// hoisted value would hold a register through the user's loops.
macro_rules! special {
    ($name:literal $(, $option:ident)?) => {{
        let value: u32;
        ptx!(concat!("mov.u32 {}, %", $name, ";"), out(reg32) value, options(nomem $(, $option)?));
        value
    }};
}

#[inline(always)]
pub(crate) fn thread() -> [u32; 3] {
    [special!("tid.x", pure), special!("tid.y", pure), special!("tid.z", pure)]
}

#[inline(always)]
pub(crate) fn block() -> [u32; 3] {
    [special!("ctaid.x", pure), special!("ctaid.y", pure), special!("ctaid.z", pure)]
}

#[inline(always)]
pub(crate) fn block_dim() -> [u32; 3] {
    [special!("ntid.x", pure), special!("ntid.y", pure), special!("ntid.z", pure)]
}

#[inline(always)]
pub(crate) fn grid_dim() -> [u32; 3] {
    [special!("nctaid.x", pure), special!("nctaid.y", pure), special!("nctaid.z", pure)]
}

#[inline(always)]
pub(crate) fn lane() -> u32 {
    special!("laneid", pure)
}

/// Zero, though ptxas can't tell: no lane is above lane 31.
#[inline(always)]
fn hidden_zero() -> u32 {
    special!("lanemask_lt") >> 31
}

#[derive(Clone, Copy)]
pub(super) struct Gpu;

impl Platform for Gpu {
    const TRAP_CUTS_SHORT: bool = true;
    const HAS_DEAR_STORES: bool = true;

    #[inline(always)]
    fn control(self) -> u64 {
        let value: u64;
        // Adds a zero for each lane. Given one address for all lanes, it would wrap each atomic in votes and
        // shuffles to combine theirs, though only one lane ever comes.
        let zero = hidden_zero();
        ptx!(
            "ld.global.u64 {0}, [gpulog_link+{2}]; mad.wide.u32 {0}, {1}, 8, {0};",
            out(reg64) value, in(reg32) zero, const LINK_CONTROL
        );
        value
    }

    #[inline(always)]
    fn setting(self, address: u64) -> u32 {
        let value: u32;
        ptx!("ld.global.u32 {}, [{}];", out(reg32) value, in(reg64) address);
        value
    }

    #[inline(always)]
    fn wide_setting(self, address: u64) -> u64 {
        let value: u64;
        ptx!("ld.global.u64 {}, [{}];", out(reg64) value, in(reg64) address);
        value
    }

    #[inline(always)]
    fn cached_pair(self, address: u64) -> (u64, u64) {
        let (a, b): (u64, u64);
        ptx!("ld.global.v2.u64 {{{}, {}}}, [{}];", out(reg64) a, out(reg64) b, in(reg64) address);
        (a, b)
    }

    #[inline(always)]
    fn load(self, address: u64, _: Ordering) -> u64 {
        let value: u64;
        ptx!("ld.volatile.global.u64 {}, [{}];", out(reg64) value, in(reg64) address);
        value
    }

    #[inline(always)]
    fn store(self, address: u64, value: u64, _: Ordering) {
        ptx!("st.volatile.global.u64 [{}], {};", in(reg64) address, in(reg64) value);
    }

    #[inline(always)]
    fn store_word(self, address: u64, value: u32) {
        ptx!("st.volatile.global.u32 [{}], {};", in(reg64) address, in(reg32) value);
    }

    #[inline(always)]
    fn store_cell(self, address: u64, [a, b, c, d]: [u32; 4], _: Ordering) {
        ptx!(
            "st.volatile.global.v4.u32 [{}], {{{}, {}, {}, {}}};",
            in(reg64) address, in(reg32) a, in(reg32) b, in(reg32) c, in(reg32) d
        );
    }

    #[inline(always)]
    fn add(self, address: u64, value: u64, _: Ordering) -> u64 {
        let old: u64;
        ptx!("atom.global.add.u64 {}, [{}], {};", out(reg64) old, in(reg64) address, in(reg64) value);
        old
    }

    #[inline(always)]
    fn raise(self, address: u64, value: u64, _: Ordering) {
        ptx!("red.global.max.u64 [{}], {};", in(reg64) address, in(reg64) value);
    }

    #[inline(always)]
    fn swap_if(self, address: u64, expected: u64, value: u64) -> u64 {
        let old: u64;
        ptx!(
            "atom.global.cas.b64 {}, [{}], {}, {};",
            out(reg64) old, in(reg64) address, in(reg64) expected, in(reg64) value
        );
        old
    }

    #[inline(always)]
    fn fence(self) {
        ptx!("fence.acq_rel.sys;");
    }

    #[inline(always)]
    fn device_fence(self) {
        ptx!("fence.acq_rel.gpu;");
    }

    #[inline(always)]
    fn now(self) -> u64 {
        let value: u64;
        ptx!("mov.u64 {}, %globaltimer;", out(reg64) value);
        value
    }

    #[inline(always)]
    fn pause(self, nanoseconds: u32) {
        ptx!("nanosleep.u32 {};", in(reg32) nanoseconds);
    }

    #[inline(always)]
    fn opaque(self, mut value: u32) -> u32 {
        ptx!(".pragma \"nounroll\"; // {}", inout(reg32) value, options(nomem));
        value
    }

    #[inline(always)]
    fn zero_after(self, value: u32) -> u32 {
        value & hidden_zero()
    }

    #[inline(always)]
    fn opaque_pointer(self, pointer: *const ()) -> *const () {
        // A mere move would not do: ptxas sees through one.
        pointer.wrapping_byte_add((hidden_zero() << 4) as usize).map_addr(|mut address| {
            ptx!("// {}", inout(reg64) address, options(nomem));
            address
        })
    }

    #[inline(always)]
    fn launch(self) -> u64 {
        let value: u64;
        ptx!("mov.u64 {}, %gridid;", out(reg64) value, options(nomem));
        value
    }

    #[inline(always)]
    fn block(self) -> u64 {
        crate::grid::linear(block(), grid_dim())
    }

    #[inline(always)]
    fn warp(self) -> Warp {
        let block_dim = [special!("ntid.x"), special!("ntid.y")];
        let thread = (special!("tid.z") * block_dim[1] + special!("tid.y")) * block_dim[0] + special!("tid.x");
        Warp {
            block: [special!("ctaid.x"), special!("ctaid.y"), special!("ctaid.z")],
            block_dim,
            index: thread / LANES,
        }
    }

    #[inline(always)]
    fn lane(self) -> u32 {
        special!("laneid")
    }

    #[inline(always)]
    fn active(self) -> u32 {
        let lanes: u32;
        ptx!("activemask.b32 {};", out(reg32) lanes);
        lanes
    }

    #[inline(always)]
    fn shuffle(self, lanes: u32, mut value: u32, from: u32) -> u32 {
        ptx!("shfl.sync.idx.b32 {0}, {0}, {1}, 31, {2};", inout(reg32) value, in(reg32) from, in(reg32) lanes);
        value
    }

    #[inline(always)]
    fn rejoin(self, lanes: u32) {
        ptx!("bar.warp.sync {};", in(reg32) lanes);
    }

    #[inline(always)]
    fn ballot(self, lanes: u32, vote: bool) -> u32 {
        let yes: u32;
        ptx!(
            "{{ .reg .pred p; setp.ne.u32 p, {1}, 0; vote.sync.ballot.b32 {0}, p, {2}; }}",
            out(reg32) yes, in(reg32) u32::from(vote), in(reg32) lanes
        );
        yes
    }

    #[inline(always)]
    fn peers(self, lanes: u32, key: u64) -> u32 {
        let same: u32;
        ptx!("match.any.sync.b64 {}, {}, {};", out(reg32) same, in(reg64) key, in(reg32) lanes);
        same
    }

    #[inline(always)]
    fn leader(self, lanes: u32) -> u32 {
        let lowest: u32;
        ptx!("brev.b32 {0}, {1}; bfind.shiftamt.u32 {0}, {0};", out(reg32) lowest, in(reg32) lanes, options(nomem));
        lowest
    }

    #[inline(always)]
    fn rank(self, lanes: u32) -> u32 {
        (lanes & special!("lanemask_lt")).count_ones()
    }
}
