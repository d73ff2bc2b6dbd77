//! The linker and the PTX compiler that come with the driver.
//!
//! The linker compiles PTX as relocatable code, in which a kernel can take twice the registers that it has when the
//! driver loads the same PTX. [`PtxCompiler`] is the library that the driver itself uses for such a load. It exports
//! the interface of the toolkit's `nvPTXCompiler.h`, and needs no context.

use crate::api::{self, output};
use crate::handles::Opaque;
use crate::library;
use crate::messages::{OrRefused, Refused};
use std::ffi::{CStr, CString, c_char, c_int, c_uint};
use std::mem::ManuallyDrop;
use std::ptr::{null, null_mut};

const PTX_COMPILER: &str = "libnvidia-ptxjitcompiler.so.1";
/// `CU_JIT_MAX_REGISTERS`.
pub const MAX_REGISTERS: c_uint = 0;

/// What the linker is given.
#[derive(Clone, Copy, Debug)]
pub enum Input<'a> {
    /// The text of a module.
    Ptx(&'a CStr),
    /// A fatbin with relocatable code.
    Fatbin(&'a [u8]),
}

/// Compiles relocatable code for the current context, and links it into a cubin.
pub fn link(inputs: &[Input<'_>], max_registers: Option<usize>) -> Result<Vec<u8>, Refused> {
    let (options, values) = ([MAX_REGISTERS], [max_registers.unwrap_or(0)]);
    let (count, options, values) = (max_registers.is_some().into(), options.as_ptr(), values.as_ptr());
    // SAFETY: both arrays have at least `count` entries, and outlive the link.
    let link = output(|link| unsafe { api::cuLinkCreate_v2(count, options, values, link) });
    let link = Link(link.or_refused("start its linker")?);
    for input in inputs {
        // The numbers are those of `CUjitInputType`.
        let (kind, data) = match *input {
            Input::Ptx(text) => (1, text.to_bytes_with_nul()),
            Input::Fatbin(bytes) => (2, bytes),
        };
        let name = c"gpulog".as_ptr();
        // SAFETY: the link is open, and the data and both arrays have the lengths that the driver is told.
        unsafe { api::cuLinkAddData_v2(link.0, kind, data.as_ptr(), data.len(), name, count, options, values) }
            .or_refused("compile PTX")?;
    }
    let (mut cubin, mut size) = (null(), 0);
    // SAFETY: the link is open, and keeps the cubin until it is dropped, which is after the copy.
    unsafe {
        api::cuLinkComplete(link.0, &mut cubin, &mut size).or_refused("link")?;
        Ok(std::slice::from_raw_parts(cubin, size).to_vec())
    }
}

/// A `CUlinkState`.
struct Link(Opaque);

impl Drop for Link {
    fn drop(&mut self) {
        // SAFETY: `link` made the handle, and has no use for it after this.
        let _ = unsafe { api::cuLinkDestroy(self.0) };
    }
}

/// What the compiler makes of PTX.
#[derive(Debug)]
pub struct Compiled {
    /// The machine code.
    pub cubin: Vec<u8>,
    /// The compiler's warnings, and with `--verbose` each kernel's registers. It has no zero byte.
    pub info_log: Vec<u8>,
}

/// The driver's compiler for whole programs.
#[derive(Debug)]
pub struct PtxCompiler {
    create: unsafe extern "C" fn(*mut Opaque, usize, *const c_char) -> c_uint,
    compile: unsafe extern "C" fn(Opaque, c_int, *const *const c_char) -> c_uint,
    size: unsafe extern "C" fn(Opaque, *mut usize) -> c_uint,
    program: unsafe extern "C" fn(Opaque, *mut u8) -> c_uint,
    log_size: unsafe extern "C" fn(Opaque, *mut usize) -> c_uint,
    log: unsafe extern "C" fn(Opaque, *mut u8) -> c_uint,
    destroy: unsafe extern "C" fn(*mut Opaque) -> c_uint,
}

impl PtxCompiler {
    /// Finds the compiler, or says why not.
    pub fn load() -> Result<PtxCompiler, String> {
        // The search path may lead to another driver's compiler, if this driver was found through an RPATH.
        let beside_driver = library::path().map(|driver| driver.with_file_name(PTX_COMPILER));
        let path = beside_driver.filter(|path| path.exists()).unwrap_or_else(|| PTX_COMPILER.into());
        // SAFETY: this is NVIDIA's library, which stays loaded, and the signatures are those of `nvPTXCompiler.h`.
        let load = || unsafe {
            let library = ManuallyDrop::new(libloading::Library::new(&path)?);
            Ok(PtxCompiler {
                create: *library.get("nvPTXCompilerCreate")?,
                compile: *library.get("nvPTXCompilerCompile")?,
                size: *library.get("nvPTXCompilerGetCompiledProgramSize")?,
                program: *library.get("nvPTXCompilerGetCompiledProgram")?,
                log_size: *library.get("nvPTXCompilerGetInfoLogSize")?,
                log: *library.get("nvPTXCompilerGetInfoLog")?,
                destroy: *library.get("nvPTXCompilerDestroy")?,
            })
        };
        load().map_err(|_: libloading::Error| {
            format!("the driver's {PTX_COMPILER} is missing, or too old to compile PTX")
        })
    }

    /// `options` are those of `ptxas`.
    pub fn compile(&self, ptx: &[u8], options: Vec<String>) -> Result<Compiled, String> {
        let options: Result<Vec<CString>, _> = options.into_iter().map(CString::new).collect();
        let options = options.map_err(|error| error.to_string())?;
        let pointers: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let (text, mut handle, mut size) = ([ptx, &[0]].concat(), null_mut(), 0);
        let checked =
            |code| if code == 0 { Ok(()) } else { Err(format!("the driver's compiler refuses PTX ({code})")) };
        // SAFETY: the handle is made and destroyed here, and the buffer has the size that the compiler gave.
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
    /// The handle must be one that `create` has made, and that is not destroyed yet.
    unsafe fn info_log(&self, handle: Opaque) -> Vec<u8> {
        let mut size = 0;
        // SAFETY: the caller vouches for the handle. The buffer has room for the zero that the size leaves out.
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
