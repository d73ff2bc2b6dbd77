//! Functions that no real driver has, through which a test in the same process steers the mock and inspects it.

use crate::boundary::{functions, text, words};
use crate::modules::Module;
use crate::state::*;
use crate::streams::enqueue;
use gpulog_protocol::control::LINK_CONTROL;
use std::ffi::c_char;
use std::sync::atomic::Ordering::SeqCst;

/// Makes the next `times` calls of the function `name` fail with `code`, in any context.
#[unsafe(no_mangle)]
extern "C" fn mock_fail(name: *const c_char, code: Code, times: u32) {
    lock().failures.insert((None, text(name).to_string_lossy().into_owned()), (code, times));
}

#[unsafe(no_mangle)]
extern "C" fn mock_ring_is_registered() -> bool {
    !lock().registered.is_empty()
}

/// Runs a launch of a test's own kernel, and returns its fault or zero.
type Runner = extern "C" fn(data: usize, control: u64, level: u32, number: u64) -> Code;

// These concern the current context, so that tests which run at once leave each other alone.
functions! {
    fn mock_fail_in_context(name: *const c_char, code: Code, times: u32) {
        lock().failures.insert((Some(current()?), text(name).to_string_lossy().into_owned()), (code, times));
    }
    // Every call gives this code from now on. Kernels that run are not stopped.
    fn mock_end_context(code: Code) { in_context(|context| context.fault = Some(code))? }
    // The module's link and gate are read at once, so a later change does not reach this launch.
    fn mock_launch(module: &Module, stream: usize, runner: Runner, data: usize) {
        let (control, level) = module.control_and_level();
        enqueue(stream, Box::new(move |number| match runner(data, control, level, number) {
            0 => Ok(()),
            fault => Err(fault),
        }))?
    }
    fn mock_count_frees(all: &mut u32, too_soon: &mut u32) {
        let (handle, state) = (current()?, lock());
        (*all, *too_soon) = (state.contexts[&handle].frees, state.contexts[&handle].frees_too_soon)
    }
}

/// Counts a call of `cuMemFree`. It is too soon if the context lives, and a kernel runs or a link leads to that memory.
pub fn count_free(address: u64) -> Result<(), Code> {
    let (handle, mut state) = (current()?, lock());
    let mut links = state.modules.iter().filter(|&(_, &context)| context == handle).map(|(&link, _)| link as u64);
    let is_linked = links.any(|link| words(link + LINK_CONTROL, 8)[0].load(SeqCst) == address);
    let context = state.contexts.get_mut(&handle).ok_or(INVALID_CONTEXT)?;
    context.frees += 1;
    context.frees_too_soon += u32::from(context.fault.is_none() && (is_linked || !context.running.is_empty()));
    Ok(())
}
