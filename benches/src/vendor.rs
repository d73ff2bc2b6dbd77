//! The vendor's `printf` at its best: a buffer that loses nothing, and text sent to `/dev/null`.

use crate::report::Samples;
use crate::tally::LineCounter;
use anyhow::{Result, ensure};
use gpulog::cudarc::driver::{CudaContext, CudaStream, sys};
use std::ffi::{c_char, c_void};
use std::io::Write;

const BUFFER_BYTES: usize = 1 << 30;

#[repr(C)]
struct CookieFunctions {
    read: usize,
    write: unsafe extern "C" fn(*mut c_void, *const u8, usize) -> isize,
    seek: usize,
    close: usize,
}

unsafe extern "C" {
    static mut stdout: *mut libc::FILE;
    fn fopencookie(cookie: *mut c_void, mode: *const c_char, functions: CookieFunctions) -> *mut libc::FILE;
}

unsafe extern "C" fn write(cookie: *mut c_void, bytes: *const u8, length: usize) -> isize {
    // SAFETY: the cookie is the leaked counter, which only this uses, under the stream's lock. C passes valid bytes.
    let (counter, bytes) = unsafe { (&mut *cookie.cast::<LineCounter>(), std::slice::from_raw_parts(bytes, length)) };
    counter.write(bytes).map_or(0, |written| written as isize)
}

pub struct Vendor {
    lines: LineCounter,
}

/// Messages a second.
#[derive(Clone)]
pub struct Flood {
    pub of_kernel_time: Samples,
    /// From the launch until the last line is written.
    pub to_text: Samples,
}

impl Vendor {
    /// Replaces C's `stdout`, which the driver prints to, with a stream that counts lines on their way out. Rust's
    /// own output does not go through it.
    pub fn capture() -> Result<Vendor> {
        let lines = LineCounter::new()?;
        let cookie = Box::into_raw(Box::new(lines.clone())).cast();
        // SAFETY: no other thread runs yet, and the cookie is never freed.
        unsafe {
            let stream = fopencookie(cookie, c"w".as_ptr(), CookieFunctions { read: 0, write, seek: 0, close: 0 });
            ensure!(!stream.is_null(), "could not replace C's stdout");
            stdout = stream;
        }
        Ok(Vendor { lines })
    }

    pub fn enlarge_buffer(context: &CudaContext) -> Result<()> {
        Ok(context.set_limit(sys::CUlimit::CU_LIMIT_PRINTF_FIFO_SIZE, BUFFER_BYTES)?)
    }

    /// Waits for the kernels, and fails unless exactly this many lines have come since the last call.
    pub fn expect(&self, stream: &CudaStream, lines: u64) -> Result<()> {
        stream.synchronize()?;
        // SAFETY: `stdout` is the open stream from `capture`.
        unsafe { libc::fflush(stdout) };
        self.lines.expect(lines)
    }
}
