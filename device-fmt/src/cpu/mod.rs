//! The back end that runs kernels on the CPU's threads, each a warp of one lane.

mod direct;
mod launch;
mod machine;
mod panic;
mod schedule;

use crate::encode::{Encode, Site};
use crate::writer;
use gpulog_protocol::site::Level;
pub use launch::{Launch, is_in_launch};
use launch::{Thread, with_thread};

pub(crate) fn thread() -> [u32; 3] {
    with_thread(Thread::coords).unwrap_or([0; 3])
}

pub(crate) fn block() -> [u32; 3] {
    with_thread(Thread::block_coords).unwrap_or([0; 3])
}

pub(crate) fn block_dim() -> [u32; 3] {
    with_thread(|thread| thread.run.launch.block).unwrap_or([1; 3])
}

pub(crate) fn grid_dim() -> [u32; 3] {
    with_thread(|thread| thread.run.launch.grid).unwrap_or([1; 3])
}

pub(crate) fn lane() -> u32 {
    with_thread(|thread| writer::Platform::lane(thread)).unwrap_or(0)
}

pub(crate) fn enabled(level: Level) -> bool {
    with_thread(|thread| {
        thread.end_if_trapped();
        level as u32 <= thread.run.launch.level && writer::filter::block_passes(thread, thread.run.launch.control)
    })
    .unwrap_or_else(|| direct::enabled(level))
}

pub(crate) fn write<A: Encode>(site: Site, args: &A) {
    with_thread(|thread| {
        thread.run.schedule.note_print();
        writer::write(thread, site, args);
    })
    .unwrap_or_else(|| direct::print(site, args));
}

#[track_caller]
pub(crate) fn fail<A: Encode>(site: Site, place: u64, args: &A) -> ! {
    match with_thread(|thread| thread.fail(site, place, args)) {
        Some(()) => launch::end_thread(),
        None => panic!("{}", direct::text(site, args)),
    }
}

pub(crate) fn mark(site: Site) {
    with_thread(|thread| thread.mark(site));
}

pub(crate) fn trap() -> ! {
    match with_thread(|thread| thread.run.schedule.trap(&thread.block)) {
        Some(()) => launch::end_thread(),
        None => panic!("gpulog::thread::trap() was called outside a launch"),
    }
}

pub(crate) fn sync_block() {
    with_thread(|thread| {
        if !thread.run.schedule.barrier(&thread.block) {
            launch::end_thread();
        }
        thread.end_if_trapped();
    });
}
