//! Compiling the writer, and compiling a program's PTX as the driver would have.

use gpulog_cubin::{Arch, REGISTERS, Reach};
use gpulog_cuda::compiler::{self, Compiled, Input, MAX_REGISTERS, PtxCompiler};
use gpulog_cuda::{Device, Refused};
use std::ffi::{CString, c_uint};

/// `capture/writer`, compiled.
const WRITER: &str = include_str!("../device/writer.ptx");

/// Of `CUjit_option`.
const INFO_LOG_BUFFER: c_uint = 3;
const INFO_LOG_BUFFER_SIZE: c_uint = 4;
const OPTIMIZATION_LEVEL: c_uint = 7;
const GENERATE_DEBUG_INFO: c_uint = 11;
const LOG_VERBOSE: c_uint = 12;
const GENERATE_LINE_INFO: c_uint = 13;
const CACHE_MODE: c_uint = 14;
/// Those that change no code: the time, the logs, the target, and the choice among a fatbin's entries.
const WITHOUT_EFFECT: [c_uint; 8] = [2, 3, 4, 5, 6, 8, 9, 10];

/// The assembler's options that stand for those of a load call.
///
/// # Errors
/// One has none.
pub fn options_for(load_options: &[(c_uint, usize)]) -> Result<Vec<String>, String> {
    let mut options = Vec::new();
    // Each value is an `int` in the place of a pointer.
    for (option, value) in load_options.iter().map(|&(option, value)| (option, value as u32)) {
        options.push(match (option, value) {
            (GENERATE_DEBUG_INFO | GENERATE_LINE_INFO | CACHE_MODE | MAX_REGISTERS | LOG_VERBOSE, 0) => continue,
            (LOG_VERBOSE, _) => "--verbose".to_owned(),
            (MAX_REGISTERS, _) => format!("--maxrregcount={value}"),
            (OPTIMIZATION_LEVEL, _) => format!("--opt-level={}", value.min(3)),
            (GENERATE_DEBUG_INFO, _) => "--device-debug".to_owned(),
            (GENERATE_LINE_INFO, _) => "--generate-line-info".to_owned(),
            (CACHE_MODE, 1) => "--def-load-cache=cg".to_owned(),
            (CACHE_MODE, 2) => "--def-load-cache=ca".to_owned(),
            _ if WITHOUT_EFFECT.contains(&option) => continue,
            _ => return Err(format!("PTX is loaded with an option that gpulog does not know, CUjit_option {option}")),
        });
    }
    Ok(options)
}

/// What a GPU runs.
pub fn arch_of(gpu: Device) -> Arch {
    Arch(gpu.compute_capability())
}

/// The cubin that the driver would make of `ptx` for this GPU.
pub fn compile(compiler: &PtxCompiler, ptx: &[u8], gpu: Arch, options: &[String]) -> Result<Compiled, String> {
    let reach = Arch::of_ptx(ptx).map_or(Reach::Later, |(_, reach)| reach);
    compiler.compile(ptx, [options, &[format!("--gpu-name={gpu}{}", reach.suffix())]].concat())
}

/// Compiles PTX as relocatable code for the current context, and links it.
pub(crate) fn link_ptx(ptx: &str, max_registers: Option<usize>) -> Result<Vec<u8>, Refused> {
    compiler::link(&[Input::Ptx(&CString::new(ptx).unwrap_or_default())], max_registers)
}

/// The writer's cubin for the current context.
pub fn writer() -> Result<Vec<u8>, Refused> {
    link_ptx(WRITER, Some(REGISTERS as usize))
}

/// As the cache holds it.
pub(crate) fn to_bytes(compiled: Compiled) -> Vec<u8> {
    [&compiled.info_log[..], &[0], &compiled.cubin].concat()
}

pub(crate) fn from_bytes(bytes: &[u8]) -> Compiled {
    let mut parts = bytes.splitn(2, |&byte| byte == 0).map(<[u8]>::to_vec);
    Compiled { info_log: parts.next().unwrap_or_default(), cubin: parts.next().unwrap_or_default() }
}

/// Gives a load call the log that the driver would have written, had it compiled the PTX itself.
///
/// `options` are the call's, as they were before the driver had them. `values` is the program's array of their values,
/// in which the buffer's size becomes the log's.
///
/// # Safety
/// The options must be valid for the driver.
pub unsafe fn write_info_log(info_log: &[u8], options: &[(c_uint, usize)], values: *mut usize) {
    let index_of = |wanted| options.iter().rposition(|&(option, _)| option == wanted);
    let (Some(buffer_at), Some(size_at)) = (index_of(INFO_LOG_BUFFER), index_of(INFO_LOG_BUFFER_SIZE)) else { return };
    let buffer = std::ptr::with_exposed_provenance_mut::<u8>(options[buffer_at].1);
    let room = options[size_at].1 as u32 as usize;
    if info_log.is_empty() || buffer.is_null() || room == 0 {
        return;
    }
    // The driver leaves out the last line end, and gives the buffer's size for a log that it has cut.
    let info_log = info_log.strip_suffix(b"\n").unwrap_or(info_log);
    let length = info_log.len().min(room - 1);
    // SAFETY: the driver would write to the same buffer and the same value.
    unsafe {
        buffer.copy_from_nonoverlapping(info_log.as_ptr(), length);
        buffer.add(length).write(0);
        values.add(size_at).write(info_log.len().min(room));
    }
}
