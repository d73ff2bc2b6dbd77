//! A launch on the CPU. Its threads run on the Rust back end, so they print and fail exactly as Rust's do.
//!
//! That back end ends a thread by unwinding, which must not reach C. So each call here stops the unwinding and returns
//! false, the kernel returns at once, and the thread has ended.

use crate::boundary::required;
use crate::error::{fallible, gpulog_error};
use crate::logger::gpulog_logger;
use crate::ordering::{LaunchOrder, ThreadOrder};
use gpulog_device::encode::{Encode, Site, Words};
use gpulog_device::{call, thread};
use gpulog_log::{Error, ErrorExt, ErrorKind};
use gpulog_process::sanitizer;
use gpulog_protocol::site::{self, Kind};
use std::cell::Cell;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{null, null_mut};

/// The position of a kernel thread in a launch on the CPU.
#[repr(C)]
pub struct gpulog_cpu_thread {
    thread: [u32; 3],
    block: [u32; 3],
    block_dim: [u32; 3],
    grid_dim: [u32; 3],
    /// Reserved for the kernel's own use. Initially null.
    frame: *mut c_void,
}

/// A function that runs one thread of a kernel on the CPU. It returns true normally, or false to trap.
pub type gpulog_kernel = Option<unsafe extern "C" fn(user: *mut c_void, thread: *mut gpulog_cpu_thread) -> bool>;

thread_local! {
    // Both are set only while a kernel runs on this thread.
    static CURRENT: Cell<*mut gpulog_cpu_thread> = const { Cell::new(null_mut()) };
    static ORDER: Cell<*const ThreadOrder<'static>> = const { Cell::new(null()) };
}

/// Calls `kernel` on the CPU, once for each thread of a grid. Then delivers the messages and returns the kernel's
/// error, as `gpulog_logger_synchronize` does. `grid` and `block` each point to three dimensions: x, y and z.
///
/// # Safety
/// It must be safe to call `kernel` with `user` from many threads at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpulog_logger_run(
    logger: Option<&gpulog_logger>,
    grid: *const u32,
    block: *const u32,
    kernel: gpulog_kernel,
    user: *mut c_void,
) -> *mut gpulog_error {
    fallible(|| {
        let (core, kernel, user) = (required(logger, "logger")?.core(), required(kernel, "kernel")?, user as usize);
        if core.device().is_some() {
            return Err(Error::new(
                ErrorKind::Setting,
                "this Logger is for a GPU: `run` needs one with the option `cpu`",
            ));
        }
        // SAFETY: each is null or leads to three sides, as the interface demands.
        let [grid, block] = [grid, block].map(|sides| unsafe { sides.cast::<[u32; 3]>().as_ref() });
        let launch_order = LaunchOrder::new();
        let result = core.run(*required(grid, "grid")?, *required(block, "block")?, &|| {
            let mut this = gpulog_cpu_thread {
                thread: thread::coords(),
                block: thread::block_coords(),
                block_dim: thread::block_dim(),
                grid_dim: thread::grid_dim(),
                frame: null_mut(),
            };
            let [[x, y, z], [width, height, _]] = [this.block, this.grid_dim].map(|sides| sides.map(u64::from));
            let order = launch_order.thread((z * height + y) * width + x);
            CURRENT.set(&raw mut this);
            ORDER.set((&raw const order).cast());
            // SAFETY: the caller vouches that any thread may call the kernel with `user`, and `this` outlives the call.
            let ended_well = order.in_kernel(|| unsafe { kernel(user as _, CURRENT.get()) });
            CURRENT.set(null_mut());
            ORDER.set(null());
            if !ended_well {
                thread::trap();
            }
        });
        launch_order.ended();
        result
    })
}

/// Internal to gpulog's headers. Returns the kernel thread that the calling CPU thread is running, or null.
///
/// cbindgen:prefix=GPULOG_WEAK
#[unsafe(no_mangle)]
pub extern "C" fn gpulog_cpu_current() -> *mut gpulog_cpu_thread {
    CURRENT.get()
}

fn goes_on(step: impl FnOnce()) -> bool {
    let _ignored = sanitizer::ignore();
    catch_unwind(AssertUnwindSafe(step)).is_ok()
}

/// Internal to gpulog's headers. Sets `*enabled` to whether the filter lets this block print at `level`. Returns false
/// if the kernel thread must end.
///
/// cbindgen:prefix=GPULOG_WEAK
#[unsafe(no_mangle)]
pub extern "C" fn gpulog_cpu_enabled(level: u32, enabled: &mut bool) -> bool {
    goes_on(|| *enabled = site::LEVELS.into_iter().any(|known| known as u32 == level && call::enabled(known)))
}

/// Internal to gpulog's headers. Waits for the other threads of the block. Returns false if the kernel thread must end.
///
/// cbindgen:prefix=GPULOG_WEAK
#[unsafe(no_mangle)]
pub extern "C" fn gpulog_cpu_barrier() -> bool {
    // SAFETY: `ORDER` is null, or points into the frame that has called the kernel on this thread.
    let Some(order) = (unsafe { ORDER.get().as_ref() }) else { return true };
    order.at_barrier(|| goes_on(thread::sync_block))
}

struct Encoded<'a>(&'a [u32]);

impl Encode for Encoded<'_> {
    fn words(&self) -> u32 {
        self.0.len() as u32
    }

    fn encode<W: Words>(&self, out: &mut W) {
        self.0.iter().for_each(|&word| out.put(word));
    }
}

/// Internal to gpulog's headers. Prints a message, reports a failure or records the kernel's name, according to
/// `entry`, which describes the macro call. Returns false if the kernel thread must end.
///
/// # Safety
/// `entry` must point to a complete entry that outlives the launch. `words` must point to `count` words.
///
/// cbindgen:prefix=GPULOG_WEAK
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpulog_cpu_send(entry: *const u32, words: *const u32, count: usize) -> bool {
    // SAFETY: the caller gives a whole entry, which states its own length and outlives the launch, and `count` words.
    let (entry, args) = unsafe {
        let flags = (*entry.add(site::ENTRY_DESCRIPTOR as usize / 4) >> 24) as u8;
        let behind = u32::from(flags & site::FLAG_FIRST != 0);
        let length = site::entry_words(*entry.add(site::ENTRY_LENGTH as usize / 4)) + behind;
        let words = if count == 0 { &[] } else { std::slice::from_raw_parts(words, count) };
        (std::slice::from_raw_parts(entry, length as usize), Encoded(words))
    };
    goes_on(|| {
        let site = Site { id: u64::from(entry[1]) << 32 | u64::from(entry[0]), entry };
        match entry[site::ENTRY_DESCRIPTOR as usize / 4] as u8 {
            kind if kind == Kind::Message as u8 => call::write(site, &args),
            kind if kind == Kind::Kernel as u8 => call::mark(site),
            _ => call::fail(site, &args),
        }
    })
}
