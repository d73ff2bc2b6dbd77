//! Calls that launch a kernel or a graph.

use super::waits::{report_if_failed, wait};
use crate::follower::Launched;
use crate::state;
use gpulog_cuda::arguments::GivenArguments;
use gpulog_cuda::params::{LaunchConfig, LaunchParams};
use gpulog_cuda::{Function, Opaque, Status, Stream};
use std::ffi::{c_int, c_uint};
use std::ptr::null_mut;

exports! {
    [cuLaunchKernel cuLaunchKernel_ptsz] (
        function: Function, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint, block_y: c_uint,
        block_z: c_uint, shared: c_uint, stream: Stream, arguments: Opaque, extra: Opaque
    ) => (real, default) {
        let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
        let kernel = Launched::Kernel(function, GivenArguments::new(arguments, extra));
        launch(kernel, LaunchConfig::new(grid, block, shared, default.resolve(stream)), real)
    }
    [cuLaunchCooperativeKernel cuLaunchCooperativeKernel_ptsz] (
        function: Function, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint, block_y: c_uint,
        block_z: c_uint, shared: c_uint, stream: Stream, arguments: Opaque
    ) => (real, default) {
        let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
        let kernel = Launched::Kernel(function, GivenArguments::new(arguments, null_mut()));
        launch(kernel, LaunchConfig::new(grid, block, shared, default.resolve(stream)), real)
    }
    [cuLaunchKernelEx cuLaunchKernelEx_ptsz] (
        config: Option<&LaunchConfig>, function: Function, arguments: Opaque, extra: Opaque
    ) => (real, default) {
        let Some(mut config) = config.copied() else { return real() };
        config.stream = default.resolve(config.stream);
        launch(Launched::Kernel(function, GivenArguments::new(arguments, extra)), config, real)
    }
    [cuLaunchCooperativeKernelMultiDevice] (launches: *const LaunchParams, count: c_uint, flags: c_uint) => real {
        let launches = if launches.is_null() { &[] } else { std::slice::from_raw_parts(launches, count as usize) };
        report_if_failed(follow_each(launches, &real))
    }
    [cuLaunch] (function: Function) => (real, default) {
        launch(Launched::Kernel(function, GivenArguments::NONE), LaunchConfig::on(default.0), real)
    }
    [cuLaunchGrid] (function: Function, width: c_int, height: c_int) => (real, default) {
        launch(Launched::Kernel(function, GivenArguments::NONE), LaunchConfig::on(default.0), real)
    }
    [cuLaunchGridAsync] (function: Function, width: c_int, height: c_int, stream: Stream) => (real, default) {
        launch(Launched::Kernel(function, GivenArguments::NONE), LaunchConfig::on(default.resolve(stream)), real)
    }
    [cuGraphLaunch cuGraphLaunch_ptsz] (executable: Opaque, stream: Stream) => (real, default) {
        launch(Launched::Graph(executable), LaunchConfig::on(default.resolve(stream)), real)
    }
}

/// How a call that puts work in a stream has ended.
pub(super) struct Outcome {
    pub status: Status,
    /// Whether launches wait for their kernels in this process, as under `CUDA_LAUNCH_BLOCKING`.
    launches_block: bool,
}

/// Makes a call that puts work in a stream, and notes that in the trail.
///
/// Each caller gets its own copy of several kilobytes, without the branches for the other kinds of launch.
#[inline(always)]
pub(super) fn follow(launched: Launched<'_>, config: LaunchConfig<'_>, real: impl Fn() -> Status) -> Outcome {
    let (mut status, mut launches_block) = (None, false);
    state::with(|state| {
        launches_block = state.follower.launches_block;
        state.follower.around(launched, &config, &mut || *status.insert(real()));
    });
    Outcome { status: status.unwrap_or_else(real), launches_block }
}

/// The same for a kernel or a graph.
#[inline(always)]
fn launch(launched: Launched<'_>, config: LaunchConfig<'_>, real: impl Fn() -> Status) -> Status {
    let Outcome { status, launches_block } = follow(launched, config, real);
    if launches_block { wait(|| status) } else { report_if_failed(status) }
}

/// The same for one call that launches a kernel on each of several GPUs.
fn follow_each(launches: &[LaunchParams<'_>], real: &dyn Fn() -> Status) -> Status {
    let Some((first, rest)) = launches.split_first() else { return real() };
    follow(Launched::Kernel(first.function, first.arguments()), first.config(), || follow_each(rest, real)).status
}
