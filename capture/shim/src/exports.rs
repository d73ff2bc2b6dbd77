//! The driver's functions that the shim stands in front of. Each makes the program's own call, unless it has loaded
//! another image in its place.
#![allow(non_snake_case, reason = "the names are the driver's")]

use crate::arguments::{Config, KernelNode, Node, NullStream};
use crate::contexts::{Awaited, Ending};
use crate::follower::{Launched, Parts};
use crate::graphs::Change;
use crate::images::Given;
use crate::loads::{Call, Options, Outcome, Target};
use crate::{lookup, state};
use gpulog_capture::call;
use gpulog_capture::cuda::{self, Code, Function, NOT_READY, Object, SUCCESS};
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::{null, null_mut};

/// Defines functions, and lists them in `EXPORTS`. Those in one pair of brackets share a signature and a body, in which
/// the closure that is named behind the arrow calls the driver's function with the same arguments. A second name there
/// is for what that function takes a null stream for.
macro_rules! exports {
    ($([$($name:ident)*] $arguments:tt => $names:tt $body:block)*) => {
        $($(exports!(@one $name $arguments $names $body);)*)*

        static EXPORTS: &[lookup::Export] = &[$($((&$name::REAL, || $name as Object),)*)*];
    };
    (@one $name:ident $arguments:tt $real:ident $body:block) => {
        exports!(@one $name $arguments ($real, _null) $body);
    };
    (@one $name:ident ($($argument:ident: $type:ty),*) ($real:ident, $null:ident) $body:block) => {
        mod $name {
            pub static REAL: super::Function = super::Function::named(concat!(stringify!($name), "\0"));
        }

        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, reason = "only some bodies need it")]
        unsafe extern "C" fn $name($($argument: $type),*) -> Code {
            let $null = const { NullStream::in_function(stringify!($name)) };
            // SAFETY: the signature is that of `cuda.h`, and the arguments are what the program gave the driver.
            let $real = || unsafe { call!($name::REAL, $($argument: $type),*) };
            // SAFETY: as above.
            unsafe { $body }
        }
    };
}

exports! {
    // The runtime asks for every function this way, this one too.
    [cuGetProcAddress] (name: *const c_char, found: *mut Object, version: c_int, flags: u64) => real {
        lookup::substitute(real(), found, EXPORTS)
    }
    [cuGetProcAddress_v2] (name: *const c_char, found: *mut Object, version: c_int, flags: u64, status: Object) => real {
        lookup::substitute(real(), found, EXPORTS)
    }
    [cuInit] (flags: c_uint) => real {
        // So that a failed run's verdict knows that the shim was reached.
        state::with(|_| ());
        real()
    }

    [cuModuleLoad] (handle: *mut Object, path: *const c_char) => real {
        let call = Call { given: Given::File(path), options: Options::NONE, target: Target::Module, handle };
        load(call, |image| cuda::cuModuleLoadData(handle, image), real)
    }
    [cuModuleLoadData cuModuleLoadFatBinary] (handle: *mut Object, image: *const c_void) => real {
        let call = Call { given: Given::Memory(image), options: Options::NONE, target: Target::Module, handle };
        load(call, |image| cuda::cuModuleLoadData(handle, image), real)
    }
    [cuModuleLoadDataEx] (
        handle: *mut Object, image: *const c_void, count: c_uint, names: *const c_uint, values: *const usize
    ) => real {
        let options = Options { count, names, values };
        let call = Call { given: Given::Memory(image), options, target: Target::Module, handle };
        load(call, |image| cuda::cuModuleLoadDataEx(handle, image, count, names, values), real)
    }
    [cuLibraryLoadData] (
        handle: *mut Object, image: *const c_void, names: *const c_uint, values: *const usize, count: c_uint,
        more_names: *const c_uint, more_values: *const usize, more: c_uint
    ) => real {
        let options = Options { count, names, values };
        let call = Call { given: Given::Memory(image), options, target: Target::Library, handle };
        let linked = |image| cuda::cuLibraryLoadData(handle, image, names, values, count, more_names, more_values, more);
        load(call, linked, real)
    }
    [cuLibraryLoadFromFile] (
        handle: *mut Object, path: *const c_char, names: *const c_uint, values: *const usize, count: c_uint,
        more_names: *const c_uint, more_values: *const usize, more: c_uint
    ) => real {
        let options = Options { count, names, values };
        let call = Call { given: Given::File(path), options, target: Target::Library, handle };
        let linked = |image| cuda::cuLibraryLoadData(handle, image, names, values, count, more_names, more_values, more);
        load(call, linked, real)
    }
    [cuModuleUnload] (module: Object) => real {
        unload(real)
    }
    [cuLibraryUnload] (library: Object) => real {
        let image = state::with(|state| state.loads.take_image(library));
        let code = unload(real);
        if code != SUCCESS {
            std::mem::forget(image);
        }
        code
    }

    [cuFuncGetAttribute] (value: *mut u32, attribute: c_uint, function: Object) => real {
        describe(real(), value, attribute, |name| cuda::cuFuncGetName(name, function))
    }
    [cuKernelGetAttribute] (value: *mut u32, attribute: c_uint, kernel: Object, device: c_int) => real {
        describe(real(), value, attribute, |name| cuda::cuKernelGetName(name, kernel))
    }

    [cuLaunchKernel cuLaunchKernel_ptsz] (
        function: Object, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint, block_y: c_uint,
        block_z: c_uint, shared: c_uint, stream: Object, arguments: Object, extra: Object
    ) => (real, null) {
        let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
        launch_kernel(function, Config { grid, block, shared, ..Config::on(null.or(stream)) }, real)
    }
    [cuLaunchCooperativeKernel cuLaunchCooperativeKernel_ptsz] (
        function: Object, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint, block_y: c_uint,
        block_z: c_uint, shared: c_uint, stream: Object, arguments: Object
    ) => (real, null) {
        let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
        launch_kernel(function, Config { grid, block, shared, ..Config::on(null.or(stream)) }, real)
    }
    [cuLaunchKernelEx cuLaunchKernelEx_ptsz] (
        config: *const Config, function: Object, arguments: Object, extra: Object
    ) => (real, null) {
        match config.as_ref() {
            Some(config) => launch_kernel(function, Config { stream: null.or(config.stream), ..*config }, real),
            None => real(),
        }
    }
    [cuLaunch] (function: Object) => (real, null) {
        launch_kernel(function, Config::on(null.or(null_mut())), real)
    }
    [cuLaunchGrid] (function: Object, width: c_int, height: c_int) => (real, null) {
        launch_kernel(function, Config::on(null.or(null_mut())), real)
    }
    [cuLaunchGridAsync] (function: Object, width: c_int, height: c_int, stream: Object) => (real, null) {
        launch_kernel(function, Config::on(null.or(stream)), real)
    }

    [cuGraphAddKernelNode cuGraphAddKernelNode_v2] (
        node: Object, graph: Object, before: Object, count: usize, kernel: *const KernelNode
    ) => real {
        put_in_graph(KernelNode::function(kernel), real)
    }
    [cuGraphKernelNodeSetParams cuGraphKernelNodeSetParams_v2] (node: Object, kernel: *const KernelNode) => real {
        put_in_graph(KernelNode::function(kernel), real)
    }
    [cuGraphAddNode] (node: Object, graph: Object, before: Object, count: usize, any: *const Node) => real {
        put_in_graph(Node::function(any), real)
    }
    [cuGraphAddNode_v2] (
        node: Object, graph: Object, before: Object, edges: Object, count: usize, any: *const Node
    ) => real {
        put_in_graph(Node::function(any), real)
    }
    [cuGraphNodeSetParams] (node: Object, any: *const Node) => real {
        put_in_graph(Node::function(any), real)
    }

    [cuGraphInstantiateWithFlags cuGraphInstantiateWithParams cuGraphInstantiateWithParams_ptsz] (
        ready: *mut Object, graph: Object, more: usize
    ) => real {
        change_graph(real(), || (*ready, Change::Becomes(graph)))
    }
    [cuGraphInstantiate cuGraphInstantiate_v2] (
        ready: *mut Object, graph: Object, node: Object, log: Object, bytes: usize
    ) => real {
        change_graph(real(), || (*ready, Change::Becomes(graph)))
    }
    [cuGraphExecUpdate] (ready: Object, graph: Object, node: Object, result: Object) => real {
        change_graph(real(), || (ready, Change::Becomes(graph)))
    }
    [cuGraphExecUpdate_v2] (ready: Object, graph: Object, result: Object) => real {
        change_graph(real(), || (ready, Change::Becomes(graph)))
    }
    [cuGraphExecKernelNodeSetParams cuGraphExecKernelNodeSetParams_v2] (
        ready: Object, node: Object, kernel: *const KernelNode
    ) => real {
        let function = KernelNode::function(kernel);
        change_graph(put_in_graph(function, real), || (ready, Change::NodeRuns { node, function }))
    }
    [cuGraphExecNodeSetParams] (ready: Object, node: Object, any: *const Node) => real {
        let function = Node::function(any);
        change_graph(put_in_graph(function, real), || match (*any).kind {
            Node::KERNEL => (ready, Change::NodeRuns { node, function }),
            Node::CHILD_GRAPH => (ready, Change::NodeIsUnknown(node)),
            _ => (ready, Change::Nothing),
        })
    }
    [cuGraphExecChildGraphNodeSetParams] (ready: Object, node: Object, graph: Object) => real {
        change_graph(real(), || (ready, Change::NodeIsUnknown(node)))
    }
    [cuGraphExecDestroy] (ready: Object) => real {
        // First, since another thread may get its handle before the driver has returned here.
        change_graph(SUCCESS, || (ready, Change::Ends));
        real()
    }
    [cuGraphLaunch cuGraphLaunch_ptsz] (ready: Object, stream: Object) => (real, null) {
        launch(Launched::Graph(ready), Config::on(null.or(stream)), real)
    }

    [cuCtxSynchronize] () => real {
        wait_for(Awaited::Context(null_mut()), real)
    }
    [cuCtxSynchronize_v2] (context: Object) => real {
        wait_for(Awaited::Context(context), real)
    }
    [cuStreamSynchronize cuStreamSynchronize_ptsz cuStreamQuery cuStreamQuery_ptsz] (stream: Object) => (real, null) {
        wait_for(Awaited::Stream(null.or(stream)), real)
    }
    [cuMemcpyDtoH_v2 cuMemcpyDtoH_v2_ptds] (to: Object, from: u64, bytes: usize) => (real, null) {
        if bytes == 0 { wait(real) } else { wait_for(Awaited::Stream(null.or(null_mut())), real) }
    }

    // The other waits and blocking copies, by their number of arguments. Each of those is an address or a size.
    [
        cuEventSynchronize cuEventQuery cuMemFree_v2 cuMemFreeHost
        cuMemcpy2D_v2 cuMemcpy2D_v2_ptds cuMemcpy2DUnaligned_v2 cuMemcpy2DUnaligned_v2_ptds
        cuMemcpy3D_v2 cuMemcpy3D_v2_ptds cuMemcpy3DPeer cuMemcpy3DPeer_ptds
    ] (first: usize) => real {
        wait(real)
    }
    [
        cuMemcpy cuMemcpy_ptds cuMemcpyHtoD_v2 cuMemcpyHtoD_v2_ptds cuMemcpyDtoD_v2 cuMemcpyDtoD_v2_ptds
    ] (first: usize, second: usize, third: usize) => real {
        wait(real)
    }
    [
        cuMemcpyAtoH_v2 cuMemcpyAtoH_v2_ptds cuMemcpyHtoA_v2 cuMemcpyHtoA_v2_ptds
    ] (first: usize, second: usize, third: usize, fourth: usize) => real {
        wait(real)
    }
    [cuMemcpyPeer cuMemcpyPeer_ptds] (first: usize, second: usize, third: usize, fourth: usize, fifth: usize) => real {
        wait(real)
    }

    [cuCtxDestroy cuCtxDestroy_v2] (context: Object) => real {
        end(Ending::Context(context), real)
    }
    [
        cuDevicePrimaryCtxReset cuDevicePrimaryCtxReset_v2 cuDevicePrimaryCtxRelease cuDevicePrimaryCtxRelease_v2
    ] (device: c_int) => real {
        end(Ending::Primary(device), real)
    }
}

unsafe fn load(call: Call, linked: impl FnOnce(*const c_void) -> Code, real: impl FnOnce() -> Code) -> Code {
    // SAFETY: the caller's promise.
    let why = match state::with(|state| unsafe { state.loads.try_linked(call, linked) }) {
        Some(Outcome::Loaded) => return SUCCESS,
        Some(Outcome::Unchanged(why)) => why,
        None => None,
    };
    let code = real();
    why.and_then(|why| state::with(|state| state.loads.explain(why, code)));
    code
}

fn unload(real: impl FnOnce() -> Code) -> Code {
    // Both, since another thread may get one of its handles before the driver has returned here.
    state::with(|state| state.forget_handles());
    let code = wait(real);
    state::with(|state| state.forget_handles());
    code
}

/// Drivers before CUDA 12.3 give no names, so there a kernel's stack shows the writer's too.
unsafe fn describe(
    code: Code,
    value: *mut u32,
    attribute: c_uint,
    get_name: impl FnOnce(&mut *const c_char) -> Code,
) -> Code {
    const LOCAL_SIZE_BYTES: c_uint = 3;
    let mut name = null();
    if code == SUCCESS && attribute == LOCAL_SIZE_BYTES && get_name(&mut name) == SUCCESS {
        // SAFETY: the driver has just written both.
        state::with(|state| unsafe { *value = state.loads.own_stack(CStr::from_ptr(name).to_bytes(), *value) });
    }
    code
}

/// A call may give the error of an earlier kernel, on which the program will abort.
#[inline]
fn report_if_failed(code: Code) -> Code {
    if code != SUCCESS {
        state::with(|state| state.contexts.after_wait(code));
    }
    code
}

#[inline]
unsafe fn launch_kernel(function: Object, config: Config, real: impl Fn() -> Code) -> Code {
    // SAFETY: the caller's promise.
    unsafe { launch(Launched::Kernel(function), config, real) }
}

#[inline]
unsafe fn launch(launched: Launched, config: Config, real: impl Fn() -> Code) -> Code {
    let mut code = None;
    state::with(|state| {
        let parts = Parts { loads: &state.loads, launches: &state.launches, contexts: &state.contexts };
        // SAFETY: the caller's promise.
        unsafe { state.follower.around(launched, &config, parts, &mut || *code.insert(real())) }
    });
    report_if_failed(code.unwrap_or_else(real))
}

/// Attaches a function's module, since the call may lead to its launch.
unsafe fn put_in_graph(function: Object, real: impl FnOnce() -> Code) -> Code {
    // SAFETY: the caller's promise.
    state::with(|state| unsafe { state.launches.prepare(function, &state.loads, &state.contexts) });
    report_if_failed(real())
}

/// `change` is called only if the call that gave `code` has succeeded.
unsafe fn change_graph(code: Code, change: impl FnOnce() -> (Object, Change)) -> Code {
    state::with(|state| {
        if code == SUCCESS {
            let (follower, (ready, change)) = (&state.follower, change());
            // SAFETY: the driver has just taken the same handles.
            unsafe { follower.graphs.change(ready, change, &follower.kernels, &state.loads) };
        }
    });
    code
}

fn wait(real: impl FnOnce() -> Code) -> Code {
    let code = real();
    if code != NOT_READY {
        state::with(|state| state.contexts.after_wait(code));
    }
    code
}

/// A wait whose success shows which launches have finished.
unsafe fn wait_for(awaited: Awaited, real: impl FnOnce() -> Code) -> Code {
    // SAFETY: the caller's promise.
    let launches = state::with(|state| unsafe { state.contexts.unfinished(awaited) }).unwrap_or_default();
    wait(|| {
        let code = real();
        if code == SUCCESS {
            launches.into_iter().for_each(|(trail, point)| trail.note_passed(point));
        }
        code
    })
}

fn end(ending: Ending, real: impl Fn() -> Code) -> Code {
    let mut code = None;
    state::with(|state| {
        state.contexts.around(ending, || *code.insert(real()));
        state.forget_handles();
    });
    code.unwrap_or_else(real)
}
