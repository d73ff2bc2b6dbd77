//! Telling which of the driver's exports a result of `cuGetProcAddress` stands for, when the two addresses differ.
//!
//! They differ where `libcuda.so.1` only forwards to another library. A name such as `cuCtxDestroy` stands for the
//! exports `cuCtxDestroy`, `cuCtxDestroy_v2` and so on, whose arguments may differ, and the CUDA version in the request
//! picks one. No table here could know later versions, so the driver is asked: each time that its answer changes
//! between the requested version and its own, the requested export is one older than the newest.

use gpulog_cuda::{self as cuda, Opaque};
use std::ffi::{CStr, CString, c_int};

/// `CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM`.
const PER_THREAD_DEFAULT_STREAM: u64 = 2;
/// CUDA 12.3 is 12,030, and no release has had a minor number above 9.
const VERSION_STEP: c_int = 10;
const LAST_MINOR: c_int = 90;

/// The arguments of a call of `cuGetProcAddress` that has succeeded.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub name: &'a CStr,
    pub version: c_int,
    pub flags: u64,
}

impl Request<'_> {
    /// The address of the export that does the same as `found`, the driver's answer to this request.
    pub fn export_for(self, found: Opaque) -> Option<Opaque> {
        let exports = self.exports();
        let newer = if exports.len() > 1 { self.count_newer(found)? } else { 0 };
        exports.into_iter().rev().nth(newer)
    }

    /// One for each version of the function, oldest first.
    fn exports(self) -> Vec<Opaque> {
        let streams: &[&str] =
            if self.flags & PER_THREAD_DEFAULT_STREAM != 0 { &["_ptsz", "_ptds", ""] } else { &[""] };
        let export = |version: String| {
            let names = streams.iter().map(|stream| [self.name.to_bytes(), version.as_bytes(), stream.as_bytes()]);
            names
                .filter_map(|parts| CString::new(parts.concat()).ok())
                .find_map(|name| cuda::library::find_export(&name))
        };
        let versions = [String::new()].into_iter().chain((2..=9).map(|number| format!("_v{number}")));
        versions.filter_map(export).collect()
    }

    /// How many other functions the driver gives for this name, for later CUDA versions.
    fn count_newer(self, found: Opaque) -> Option<usize> {
        let first = (self.version / VERSION_STEP + 1) * VERSION_STEP;
        let later = (first..=cuda::version()?).step_by(VERSION_STEP as usize);
        let (mut last, mut count) = (found, 0);
        for version in later.filter(|version| version % 1_000 <= LAST_MINOR) {
            if let Some(answer) = cuda::get_proc_address(self.name, version, self.flags)
                && answer != last
            {
                (last, count) = (answer, count + 1);
            }
        }
        Some(count)
    }
}
