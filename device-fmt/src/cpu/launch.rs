//! A launch on the CPU, and the kernel thread that an OS thread is running.

use super::panic;
use super::schedule::{Block, Schedule};
use crate::describe::PANIC_SITE;
use crate::encode::{Encode, Site};
use crate::writer;
use core::cell::Cell;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::boxed::Box;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, OnceLock};

/// What to launch, and where it logs.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    /// The control block's address.
    pub control: u64,
    /// The most verbose level that passes.
    pub level: u32,
    /// The launch's number.
    pub number: u64,
    /// The blocks of the grid, within CUDA's limits.
    pub grid: [u32; 3],
    /// The threads of a block, within CUDA's limits.
    pub block: [u32; 3],
}

impl Launch {
    /// Calls `kernel` once for each thread, and returns whether the launch trapped.
    ///
    /// # Errors
    /// If the system refuses the threads that the launch needs. It then stops, as after a trap.
    ///
    /// # Safety
    /// `control` and all that it leads to must be set up as `gpulog_protocol::control` says, until this returns.
    pub unsafe fn run(self, kernel: &(dyn Fn() + Sync)) -> std::io::Result<bool> {
        panic::install_hook(is_in_launch);
        let blocks = self.grid.iter().map(|&side| u64::from(side)).product();
        let schedule = Schedule::new(blocks, self.block.iter().product());
        let run = Run { launch: self, schedule, kernel: OnceLock::new(), mixed: AtomicBool::new(false) };
        run.schedule.run(&|block, index| Thread { run: &run, block, index, grace: Cell::new(GRACE) }.run(kernel))
    }
}

pub(super) struct Run {
    pub(super) launch: Launch,
    pub(super) schedule: Schedule,
    /// The ID of the first kernel that the closure entered.
    kernel: OnceLock<u64>,
    /// Whether it entered another as well.
    mixed: AtomicBool,
}

pub(super) struct Thread<'a> {
    pub(super) run: &'a Run,
    pub(super) block: Arc<Block>,
    /// Linear, in the block.
    pub(super) index: u32,
    grace: Cell<u32>,
}

/// The prints and barriers that a thread may still pass after a trap, so that it reaches its own assertions.
const GRACE: u32 = 256;

std::thread_local! {
    /// Set only while `Thread::run` is on this thread's stack.
    static CURRENT: Cell<Option<NonNull<()>>> = const { Cell::new(None) };
}

/// Calls `f` with the kernel thread that this OS thread is running, if any.
pub(super) fn with_thread<'any, R>(f: impl FnOnce(&Thread<'any>) -> R) -> Option<R> {
    // SAFETY: `CURRENT` points into a frame below this one, and no caller lets a borrow of the run escape `f`.
    CURRENT.get().map(|thread| f(unsafe { thread.cast().as_ref() }))
}

/// Whether this OS thread is running a thread of a kernel.
pub fn is_in_launch() -> bool {
    with_thread(|_| ()).is_some()
}

/// What a kernel thread unwinds with when it ends early and has said all it has to say.
struct Ended;

pub(super) fn end_thread() -> ! {
    resume_unwind(Box::new(Ended))
}

impl Thread<'_> {
    fn run(&self, kernel: &dyn Fn()) {
        CURRENT.set(Some(NonNull::from(self).cast()));
        let result = catch_unwind(AssertUnwindSafe(kernel));
        CURRENT.set(None);
        if let Err(payload) = result
            && !payload.is::<Ended>()
        {
            panic::report(&*payload, |place, arguments| self.fail(PANIC_SITE, place, arguments));
        }
    }

    pub(super) fn coords(&self) -> [u32; 3] {
        coords(self.index.into(), self.run.launch.block)
    }

    pub(super) fn block_coords(&self) -> [u32; 3] {
        coords(self.block.index, self.run.launch.grid)
    }

    /// An OS thread can't be stopped from outside, so after a trap each ends at a print or a barrier.
    pub(super) fn end_if_trapped(&self) {
        if self.run.schedule.trapped() && !std::thread::panicking() {
            self.grace.set(self.grace.get().checked_sub(1).unwrap_or_else(|| end_thread()));
        }
    }

    pub(super) fn fail<A: Encode>(&self, site: Site, place: u64, args: &A) {
        if writer::failure::finish(self, writer::failure::report(self, site, place, args)) {
            self.run.schedule.trap(&self.block);
        }
    }

    /// A closure may call several kernels. Then none is named, since it could be the wrong one.
    pub(super) fn mark(&self, site: Site) {
        let control = self.run.launch.control;
        let first = *self.run.kernel.get_or_init(|| {
            writer::mark(self, control, Some(site));
            site.id
        });
        if first != site.id && !self.run.mixed.load(Relaxed) {
            writer::mark(self, control, None);
            self.run.mixed.store(true, Relaxed);
        }
    }
}

fn coords(linear: u64, [width, height, _]: [u32; 3]) -> [u32; 3] {
    let row = linear / u64::from(width);
    [(linear % u64::from(width)) as u32, (row % u64::from(height)) as u32, (row / u64::from(height)) as u32]
}
