//! Whether a stream may be capturing a graph.
//!
//! `cuCtxSynchronize` ruins every capture in its context, and no call says whether there is one without ruining it
//! too. But the driver numbers a process's graphs from one, a capture's as it begins. So while a graph made here gets
//! the next number after the last made here, no capture has ever begun.

use super::api::{Api, SUCCESS};
use gpulog_process::files;
use gpulog_process::fork::PerProcess;
use gpulog_process::sync::Mutex;
use std::ffi::CString;
use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr::null_mut;

#[derive(Default)]
struct Census {
    /// The graphs that were made here.
    own: u64,
    /// Whether there was ever another, or the count could not be had.
    others: bool,
}

/// `false` only if the process has made no graph so far. A context must be current.
pub(super) fn may_exist(api: &Api) -> bool {
    static CENSUS: PerProcess<Mutex<Census>> = PerProcess::new();
    let mut census = CENSUS.get().lock();
    if !census.others {
        census.own += 1;
        // The driver opens and writes the drawing's file too.
        let number = files::sparing_stdio(|| files::without_sigxfsz(|| number_of_a_new_graph(api)));
        census.others = number != Some(census.own);
    }
    census.others
}

/// Only the graph's drawing shows it, as `subgraph cluster_7`.
fn number_of_a_new_graph(api: &Api) -> Option<u64> {
    // SAFETY: the descriptor is new, and so this file's alone.
    let file = unsafe {
        // The wheel's glibc is older than its function for this.
        let descriptor = libc::syscall(libc::SYS_memfd_create, c"gpulog".as_ptr(), libc::MFD_CLOEXEC) as libc::c_int;
        (descriptor >= 0).then(|| File::from_raw_fd(descriptor))?
    };
    let (path, mut graph) = (CString::new(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()?, null_mut());
    // SAFETY: the graph is made, drawn and destroyed here.
    unsafe {
        ((api.cuGraphCreate)(&raw mut graph, 0) == SUCCESS).then_some(())?;
        (api.cuGraphDebugDotPrint)(graph, path.as_ptr(), 0);
        (api.cuGraphDestroy)(graph);
    }
    let drawing = std::io::read_to_string(file).ok()?;
    drawing.split_once("cluster_")?.1.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
}
