//! The compiler and the linker that come with the driver.
//!
//! `cuLink` compiles PTX as relocatable code, in which a kernel can take twice the registers that it has when the
//! driver loads the same PTX. So a program's PTX goes to the library that the driver itself uses then. That exports the
//! interface of the toolkit's `nvPTXCompiler.h`, and needs no context.

use crate::cuda::{self, Object, Refused, check};
use gpulog_cubin::{Arch, REGISTERS, Reach};
use libloading::Library;
use std::ffi::{CStr, CString, c_char, c_int, c_uint};
use std::ptr::{null, null_mut};

const LIBRARY: &str = "libnvidia-ptxjitcompiler.so.1";

/// `capture/writer`, compiled.
const WRITER: &str = concat!(include_str!("../device/writer.ptx"), "\0");

/// Of `CUjit_option`.
const MAX_REGISTERS: c_uint = 0;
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

/// What the compiler makes of PTX.
#[derive(Debug)]
pub struct Compiled {
    /// The machine code.
    pub cubin: Vec<u8>,
    /// Its warnings, and with `--verbose` each kernel's registers. It has no zero byte.
    pub info_log: Vec<u8>,
}

impl Compiled {
    /// As the cache holds it.
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        [&self.info_log[..], &[0], &self.cubin].concat()
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Compiled {
        let mut parts = bytes.splitn(2, |&byte| byte == 0).map(<[u8]>::to_vec);
        Compiled { info_log: parts.next().unwrap_or_default(), cubin: parts.next().unwrap_or_default() }
    }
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

/// The driver's compiler for whole programs.
#[derive(Debug)]
pub struct Compiler {
    create: unsafe extern "C" fn(*mut Object, usize, *const c_char) -> c_uint,
    compile: unsafe extern "C" fn(Object, c_int, *const *const c_char) -> c_uint,
    size: unsafe extern "C" fn(Object, *mut usize) -> c_uint,
    program: unsafe extern "C" fn(Object, *mut u8) -> c_uint,
    log_size: unsafe extern "C" fn(Object, *mut usize) -> c_uint,
    log: unsafe extern "C" fn(Object, *mut u8) -> c_uint,
    destroy: unsafe extern "C" fn(*mut Object) -> c_uint,
}

impl Compiler {
    /// Finds it, or says why not.
    pub fn load() -> Result<Compiler, String> {
        // The search path may lead to another driver's, if this driver was found through an RPATH.
        let beside_driver = cuda::path().map(|driver| driver.with_file_name(LIBRARY)).filter(|path| path.exists());
        let path = beside_driver.unwrap_or_else(|| LIBRARY.into());
        // SAFETY: NVIDIA's library, which stays loaded, and the signatures of `nvPTXCompiler.h`.
        let load = || unsafe {
            let library = std::mem::ManuallyDrop::new(Library::new(&path)?);
            Ok(Compiler {
                create: *library.get("nvPTXCompilerCreate")?,
                compile: *library.get("nvPTXCompilerCompile")?,
                size: *library.get("nvPTXCompilerGetCompiledProgramSize")?,
                program: *library.get("nvPTXCompilerGetCompiledProgram")?,
                log_size: *library.get("nvPTXCompilerGetInfoLogSize")?,
                log: *library.get("nvPTXCompilerGetInfoLog")?,
                destroy: *library.get("nvPTXCompilerDestroy")?,
            })
        };
        load().map_err(|_: libloading::Error| format!("the driver's {LIBRARY} is missing, or too old to compile PTX"))
    }

    /// The cubin that the driver would make of `ptx` for this GPU.
    pub fn compile(&self, ptx: &[u8], gpu: Arch, options: &[String]) -> Result<Compiled, String> {
        let reach = Arch::of_ptx(ptx).map_or(Reach::Later, |(_, reach)| reach);
        let options = options.iter().cloned().chain([format!("--gpu-name={gpu}{}", reach.suffix())]);
        let options = options.map(CString::new).collect::<Result<Vec<_>, _>>().map_err(|error| error.to_string())?;
        let pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let (text, mut handle, mut size) = ([ptx, &[0]].concat(), null_mut(), 0);
        let checked =
            |code| if code == 0 { Ok(()) } else { Err(format!("the driver's compiler refuses PTX ({code})")) };
        // SAFETY: the handle is made and destroyed here, and the buffer has the size that it gave.
        unsafe {
            checked((self.create)(&raw mut handle, ptx.len(), text.as_ptr().cast()))?;
            let cubin = checked((self.compile)(handle, pointers.len() as c_int, pointers.as_ptr())).and_then(|()| {
                checked((self.size)(handle, &raw mut size))?;
                let mut cubin = vec![0; size];
                checked((self.program)(handle, cubin.as_mut_ptr())).map(|()| cubin)
            });
            let info_log = self.info_log(handle);
            (self.destroy)(&raw mut handle);
            Ok(Compiled { cubin: cubin?, info_log })
        }
    }

    /// # Safety
    /// The handle must be one of this compiler's.
    unsafe fn info_log(&self, handle: Object) -> Vec<u8> {
        let mut size = 0;
        // SAFETY: the caller's promise. The size leaves out the zero at the log's end.
        unsafe {
            if (self.log_size)(handle, &raw mut size) != 0 || size == 0 {
                return Vec::new();
            }
            let mut log = vec![0; size + 1];
            (self.log)(handle, log.as_mut_ptr());
            CStr::from_bytes_until_nul(&log).unwrap_or_default().to_bytes().to_vec()
        }
    }
}

/// Of `CUjitInputType`.
#[derive(Clone, Copy, Debug)]
pub enum Input {
    /// With a zero behind it.
    Ptx = 1,
    /// With relocatable code.
    Fatbin = 2,
}

/// Compiles relocatable code for the current context, and links it.
pub fn link(kind: Input, inputs: &[&[u8]]) -> Result<Vec<u8>, Refused> {
    link_with(kind, inputs, &[], &[])
}

/// The writer's cubin for the current context.
pub fn writer() -> Result<Vec<u8>, Refused> {
    link_with(Input::Ptx, &[WRITER.as_bytes()], &[MAX_REGISTERS], &[REGISTERS as usize])
}

fn link_with(kind: Input, inputs: &[&[u8]], options: &[c_uint], values: &[usize]) -> Result<Vec<u8>, Refused> {
    let (count, options, values) = (options.len() as c_uint, options.as_ptr(), values.as_ptr());
    let (mut link, mut cubin, mut size) = (null_mut(), null(), 0);
    // SAFETY: the link is made and destroyed here, and its cubin is copied before that.
    unsafe {
        check("start its linker", cuda::cuLinkCreate_v2(count, options, values, &raw mut link))?;
        let add = |input: &&[u8]| {
            let (data, size, name) = (input.as_ptr(), input.len(), c"gpulog".as_ptr());
            check("compile PTX", cuda::cuLinkAddData_v2(link, kind as c_uint, data, size, name, count, options, values))
        };
        let linked = inputs.iter().try_for_each(add).and_then(|()| {
            check("link", cuda::cuLinkComplete(link, &raw mut cubin, &raw mut size))?;
            Ok(std::slice::from_raw_parts(cubin, size).to_vec())
        });
        cuda::cuLinkDestroy(link);
        linked
    }
}
