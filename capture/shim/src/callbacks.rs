//! Writing kernels' lines out in front of a stream's callback, as the vendor's `printf` does.
//!
//! The driver gets a trampoline in place of each of the program's functions, and the program's own data. So nothing has
//! to be kept or freed for a call, which a graph may make any number of times.

use crate::state;
use gpulog_cuda::params::{HostNodeParams, NodeParams};
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

/// A `CUstreamCallback`. A `CUhostFn` takes only the first argument, and C's calling convention lets it be given more.
pub type Callback = *mut c_void;
type Signature = unsafe extern "C" fn(usize, usize, usize);

/// The different functions that can have a trampoline. Any further one is called directly.
const SLOTS: usize = 256;

static FUNCTIONS: [AtomicPtr<c_void>; SLOTS] = [const { AtomicPtr::new(null_mut()) }; SLOTS];

macro_rules! trampolines {
    ($($row:literal)*) => { [$(trampolines!(@row $row: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)),*] };
    (@row $row:literal: $($column:literal)*) => { [$(trampoline::<$row, $column> as Signature),*] };
}

static TRAMPOLINES: [[Signature; 16]; SLOTS / 16] = trampolines!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);

unsafe extern "C" fn trampoline<const ROW: usize, const COLUMN: usize>(first: usize, second: usize, third: usize) {
    // SAFETY: the driver calls only a trampoline that `wrap` has handed out, with the arguments of its function.
    unsafe { catch_up_and_call(ROW * 16 + COLUMN, [first, second, third]) }
}

/// # Safety
/// The slot must hold a function, which takes these arguments.
#[inline(never)]
unsafe fn catch_up_and_call(slot: usize, [first, second, third]: [usize; 3]) {
    state::if_started(|state| state.contexts.before_callback());
    // SAFETY: the slot holds a function of the program's, and these are the arguments that the driver has for it.
    unsafe { std::mem::transmute::<Callback, Signature>(FUNCTIONS[slot].load(Acquire))(first, second, third) }
}

/// What the driver is to call in place of `function`.
pub fn wrap(function: Callback) -> Callback {
    if function.is_null() {
        return function;
    }
    let takes = |slot: &AtomicPtr<c_void>| match slot.compare_exchange(null_mut(), function, AcqRel, Acquire) {
        Ok(_) => true,
        Err(other) => other == function,
    };
    FUNCTIONS.iter().position(takes).map_or(function, |slot| TRAMPOLINES.as_flattened()[slot] as Callback)
}

/// The reverse, for a program that asks the driver which function a node calls.
pub fn unwrap(function: Callback) -> Callback {
    let slot = TRAMPOLINES.as_flattened().iter().position(|&trampoline| trampoline as Callback == function);
    slot.map_or(function, |slot| FUNCTIONS[slot].load(Acquire))
}

/// Calls `call` with a copy of a host node's parameters, in which the function is wrapped.
pub fn with_wrapped_host_node<R>(
    params: Option<&HostNodeParams>,
    call: impl FnOnce(Option<&HostNodeParams>) -> R,
) -> R {
    let mut copy = params.copied();
    if let Some(host) = &mut copy {
        host.function = wrap(host.function);
    }
    call(copy.as_ref())
}

/// The same for a node of any kind. Other kinds are passed on themselves, since the driver may write to them.
///
/// # Safety
/// `params` must be valid, or null.
pub unsafe fn with_wrapped_node<'a, R>(params: *mut NodeParams<'a>, call: impl FnOnce(*mut NodeParams<'a>) -> R) -> R {
    // SAFETY: the caller vouches for the pointer, and the borrow ends with the copy.
    let Some(mut copy) = unsafe { params.as_ref() }.copied() else { return call(params) };
    let Some(host) = copy.host_mut() else { return call(params) };
    host.function = wrap(host.function);
    call(&raw mut copy)
}
