//! Calls that launch a kernel or a graph.

use super::waits::{report_if_failed, wait};
use crate::arguments::{Config, DeviceLaunch};
use crate::follower::{Launched, Parts};
use crate::state;
use gpulog_capture::cuda::{Code, Object};
use std::ffi::{c_int, c_uint};
use std::ptr::null_mut;

exports! {
    [cuLaunchKernel cuLaunchKernel_ptsz] (
        function: Object, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint, block_y: c_uint,
        block_z: c_uint, shared: c_uint, stream: Object, arguments: Object, extra: Object
    ) => (real, null) {
        let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
        launch(Launched::Kernel(function), Config { grid, block, shared, ..Config::on(null.or(stream)) }, real)
    }
    [cuLaunchCooperativeKernel cuLaunchCooperativeKernel_ptsz] (
        function: Object, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint, block_y: c_uint,
        block_z: c_uint, shared: c_uint, stream: Object, arguments: Object
    ) => (real, null) {
        let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
        launch(Launched::Kernel(function), Config { grid, block, shared, ..Config::on(null.or(stream)) }, real)
    }
    [cuLaunchKernelEx cuLaunchKernelEx_ptsz] (
        config: *const Config, function: Object, arguments: Object, extra: Object
    ) => (real, null) {
        match config.as_ref() {
            Some(config) => launch(Launched::Kernel(function), Config { stream: null.or(config.stream), ..*config }, real),
            None => real(),
        }
    }
    [cuLaunchCooperativeKernelMultiDevice] (launches: *const DeviceLaunch, count: c_uint, flags: c_uint) => real {
        let launches = if launches.is_null() { &[] } else { std::slice::from_raw_parts(launches, count as usize) };
        report_if_failed(follow_each(launches, &real))
    }
    [cuLaunch] (function: Object) => (real, null) {
        launch(Launched::Kernel(function), Config::on(null.or(null_mut())), real)
    }
    [cuLaunchGrid] (function: Object, width: c_int, height: c_int) => (real, null) {
        launch(Launched::Kernel(function), Config::on(null.or(null_mut())), real)
    }
    [cuLaunchGridAsync] (function: Object, width: c_int, height: c_int, stream: Object) => (real, null) {
        launch(Launched::Kernel(function), Config::on(null.or(stream)), real)
    }
    [cuGraphLaunch cuGraphLaunch_ptsz] (ready: Object, stream: Object) => (real, null) {
        launch(Launched::Graph(ready), Config::on(null.or(stream)), real)
    }
}

/// Makes a call that puts work in a stream, and notes that in the trail.
///
/// # Safety
/// The handles must be those that the call gives the driver.
#[inline]
pub(super) unsafe fn follow(launched: Launched, config: Config, real: impl Fn() -> Code) -> Code {
    let mut code = None;
    state::with(|state| {
        let parts = Parts { loads: &state.loads, launches: &state.launches, contexts: &state.contexts };
        // SAFETY: the caller's promise.
        unsafe { state.follower.around(launched, &config, parts, &mut || *code.insert(real())) }
    });
    code.unwrap_or_else(real)
}

/// The same for a kernel or a graph.
#[inline]
unsafe fn launch(launched: Launched, config: Config, real: impl Fn() -> Code) -> Code {
    // SAFETY: the caller's promise.
    let code = unsafe { follow(launched, config, real) };
    if state::with(|state| state.follower.launches_block) == Some(true) {
        wait(|| code)
    } else {
        report_if_failed(code)
    }
}

/// The same for one call that launches a kernel on each of several GPUs.
unsafe fn follow_each(launches: &[DeviceLaunch], real: &dyn Fn() -> Code) -> Code {
    let Some((&DeviceLaunch { function, grid, block, stream, .. }, rest)) = launches.split_first() else {
        return real();
    };
    // SAFETY: the caller's promise.
    unsafe {
        follow(Launched::Kernel(function), Config { grid, block, ..Config::on(stream) }, || follow_each(rest, real))
    }
}
