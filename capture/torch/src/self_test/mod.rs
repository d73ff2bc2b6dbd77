//! Finding the [`Layout`] of the PyTorch that is loaded.
//!
//! `tensors` makes tensors, and `calls` calls two operators that compute nothing. Each then searches PyTorch's objects
//! for the values that it has given, through `memory`.
//!
//! The test needs a thread of its own. The program's dispatch modes, profiler and autograd counter belong to threads,
//! so they see nothing of it. It uses no random numbers and no GPU.

mod calls;
mod memory;
mod tensors;

use crate::layout::Layout;
use crate::libtorch::Libtorch;
use memory::Memory;
use tensors::Sample;

/// Leaves a callback on the calling thread, which should end afterwards.
///
/// # Errors
/// What was not found.
pub fn run(torch: &'static Libtorch) -> Result<Layout, String> {
    let memory = Memory::new()?;
    let tensor = Sample::new(torch)?.layout(&memory)?;
    let found = calls::run(torch, memory)?;
    Ok(Layout { record: found.record()?, tensor, tags: found.tags()?, list_items: found.list_items()? })
}
