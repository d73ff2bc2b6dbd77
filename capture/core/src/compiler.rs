//! The compiler and the linker that come with the driver.
//!
//! `cuLink` compiles PTX as relocatable code, in which a kernel can take twice the registers that it has when the
//! driver loads the same PTX. So a program's PTX goes to the library that the driver itself uses then. That exports the
//! interface of the toolkit's `nvPTXCompiler.h`, and needs no context.

use crate::cuda::{self, Object, Refused, check};
use gpulog_cubin::{Arch, REGISTERS, Reach};
use libloading::Library;
use std::ffi::{CString, c_char, c_int, c_uint};
use std::ptr::{null, null_mut};

const LIBRARY: &str = "libnvidia-ptxjitcompiler.so.1";

/// `capture/writer`, compiled.
const WRITER: &str = concat!(include_str!("../device/writer.ptx"), "\0");

/// Of `CUjit_option`.
const MAX_REGISTERS: c_uint = 0;
const OPTIMIZATION_LEVEL: c_uint = 7;
const GENERATE_DEBUG_INFO: c_uint = 11;
const GENERATE_LINE_INFO: c_uint = 13;
const CACHE_MODE: c_uint = 14;
/// Those that change no code: the time, the logs, the target, and the choice among a fatbin's entries.
const WITHOUT_EFFECT: [c_uint; 9] = [2, 3, 4, 5, 6, 8, 9, 10, 12];

/// The assembler's options that stand for those of a load call.
///
/// # Errors
/// One has none.
pub fn options_for(load_options: &[(c_uint, usize)]) -> Result<Vec<String>, String> {
    let mut options = Vec::new();
    // Each value is an `int` in the place of a pointer.
    for (option, value) in load_options.iter().map(|&(option, value)| (option, value as u32)) {
        options.push(match (option, value) {
            (GENERATE_DEBUG_INFO | GENERATE_LINE_INFO | CACHE_MODE | MAX_REGISTERS, 0) => continue,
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

/// The driver's compiler for whole programs.
#[derive(Debug)]
pub struct Compiler {
    create: unsafe extern "C" fn(*mut Object, usize, *const c_char) -> c_uint,
    compile: unsafe extern "C" fn(Object, c_int, *const *const c_char) -> c_uint,
    size: unsafe extern "C" fn(Object, *mut usize) -> c_uint,
    program: unsafe extern "C" fn(Object, *mut u8) -> c_uint,
    destroy: unsafe extern "C" fn(*mut Object) -> c_uint,
}

impl Compiler {
    /// Finds it, or says why not.
    pub fn load() -> Result<Compiler, String> {
        // SAFETY: NVIDIA's library, which stays loaded, and the signatures of `nvPTXCompiler.h`.
        let load = || unsafe {
            let library = std::mem::ManuallyDrop::new(Library::new(LIBRARY)?);
            Ok(Compiler {
                create: *library.get("nvPTXCompilerCreate")?,
                compile: *library.get("nvPTXCompilerCompile")?,
                size: *library.get("nvPTXCompilerGetCompiledProgramSize")?,
                program: *library.get("nvPTXCompilerGetCompiledProgram")?,
                destroy: *library.get("nvPTXCompilerDestroy")?,
            })
        };
        load().map_err(|_: libloading::Error| format!("the driver's {LIBRARY} is missing, or too old to compile PTX"))
    }

    /// The cubin that the driver would make of `ptx` for this GPU.
    pub fn compile(&self, ptx: &[u8], gpu: Arch, options: &[String]) -> Result<Vec<u8>, String> {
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
            (self.destroy)(&raw mut handle);
            cubin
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
