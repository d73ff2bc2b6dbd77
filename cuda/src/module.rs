//! Loaded code: modules and their functions, libraries and their kernels.

use crate::api::{self, output};
use crate::arguments::Parameter;
use crate::context::Current;
use crate::error::{Error, Status};
use crate::handles::{DevicePtr, Function, Kernel, Library, Module, Stream};
use std::ffi::{CStr, CString, c_int, c_uint};
use std::ptr::{null, null_mut};

/// Of `CUfunction_attribute`.
#[derive(Clone, Copy, Debug)]
pub enum FunctionAttribute {
    /// The most threads with which a block can be launched.
    MaxThreadsPerBlock = 0,
    /// The shared memory that a block always has.
    StaticSharedBytes = 1,
    /// The registers of a thread.
    Registers = 4,
    /// The most shared memory that a launch may add.
    MaxDynamicSharedBytes = 8,
}

impl<'a> Current<'a> {
    /// Loads a module, which stays until its context ends.
    pub fn load_ptx(&self, ptx: &CStr) -> Result<Module<'a>, Error> {
        // SAFETY: the text ends with a zero.
        unsafe { self.load_image(ptx.to_bytes_with_nul()) }
    }

    /// The same for any kind of image.
    ///
    /// # Safety
    /// The image must be whole: the driver is not told its length, and reads as far as its headers say.
    pub unsafe fn load_image(&self, image: &[u8]) -> Result<Module<'a>, Error> {
        let mut module = Module::NULL;
        // SAFETY: the caller promises a whole image, which the driver copies. A `Module` is a `CUmodule`.
        unsafe { api::cuModuleLoadData((&raw mut module).cast(), image.as_ptr().cast()) }?;
        Ok(module)
    }
}

impl<'a> Module<'a> {
    /// The kernel of this name.
    pub fn function(self, name: &CStr) -> Result<Function<'a>, Error> {
        // SAFETY: the name ends with a zero.
        output(|function| unsafe { api::cuModuleGetFunction(function, self, name.as_ptr()) })
    }

    /// The address of a variable, or `NOT_FOUND`. The module's context must be current.
    pub fn global(self, name: &str) -> Result<DevicePtr, Error> {
        let name = CString::new(name).map_err(|_| Error::NOT_FOUND)?;
        // SAFETY: the name ends with a zero.
        output(|address| unsafe { api::cuModuleGetGlobal_v2(address, &mut 0, self, name.as_ptr()) })
    }
}

impl<'a> Function<'a> {
    /// The module that has the function.
    pub fn module(self) -> Result<Module<'a>, Error> {
        output(|module| api::cuFuncGetModule(module, self))
    }

    /// Its mangled name. Drivers before CUDA 12.3 give none.
    pub fn name(self) -> Result<&'a CStr, Error> {
        let name = output(|name| api::cuFuncGetName(name, self))?;
        // SAFETY: the driver keeps the name for as long as the function is loaded.
        Ok(unsafe { CStr::from_ptr(name) })
    }

    /// The registers that each of its threads uses.
    pub fn registers(self) -> Result<c_int, Error> {
        self.attribute(FunctionAttribute::Registers)
    }

    /// The handle must be no `CUkernel`.
    pub fn attribute(self, attribute: FunctionAttribute) -> Result<c_int, Error> {
        output(|value| api::cuFuncGetAttribute(value, attribute as c_uint, self))
    }

    /// Its parameters, if it has at most `most`. Drivers before CUDA 12.4 don't tell.
    ///
    /// The driver tells their number only by refusing a question, and compute-sanitizer reports every refusal.
    pub fn parameters(self, most: usize) -> Option<Box<[Parameter]>> {
        let mut parameters = Vec::new();
        for index in 0..=most {
            let (mut offset, mut bytes) = (0, 0);
            match api::cuFuncGetParamInfo(self, index, &mut offset, &mut bytes) {
                Ok(()) => parameters.push(Parameter { offset: offset.try_into().ok()?, bytes: bytes.try_into().ok()? }),
                Err(Error::INVALID_VALUE) => return Some(parameters.into()),
                Err(_) => return None,
            }
        }
        None
    }

    /// Launches one block, in the current context.
    ///
    /// # Safety
    /// The kernel must take exactly these arguments, and may touch only memory that is the caller's to change.
    pub unsafe fn launch_block(self, threads: u32, stream: Stream<'_>, arguments: &[&DevicePtr]) -> Status {
        let arguments = if arguments.is_empty() { null() } else { arguments.as_ptr() };
        // SAFETY: the driver reads a pointer for each of the kernel's parameters, which the caller has matched.
        unsafe { api::cuLaunchKernel(self, 1, 1, 1, threads, 1, 1, 0, stream, arguments, null_mut()) }
    }

    /// Launches a kernel that has one parameter, in the current context.
    ///
    /// # Safety
    /// The parameter must have the layout of `T`, and the kernel may touch only memory that is the caller's to use.
    pub unsafe fn launch<T>(self, blocks: u32, threads: u32, stream: Stream<'_>, parameter: &T) -> Status {
        let arguments = (&raw const parameter).cast();
        // SAFETY: the driver reads one pointer, and through it the one parameter, which the caller has matched.
        unsafe { api::cuLaunchKernel(self, blocks, 1, 1, threads, 1, 1, 0, stream, arguments, null_mut()) }
    }
}

impl<'a> Kernel<'a> {
    /// The kernel's function in the current context. The driver may load its module now, and wait for kernels to do so.
    pub fn function(self) -> Result<Function<'a>, Error> {
        output(|function| api::cuKernelGetFunction(function, self))
    }

    /// Its mangled name. Drivers before CUDA 12.3 give none.
    pub fn name(self) -> Result<&'a CStr, Error> {
        let name = output(|name| api::cuKernelGetName(name, self))?;
        // SAFETY: the driver keeps the name for as long as the kernel's library is loaded.
        Ok(unsafe { CStr::from_ptr(name) })
    }
}

impl Library<'_> {
    /// The address of a variable in the current context, or `NOT_FOUND`. The driver may load the library into that
    /// context now, and wait for kernels to do so.
    pub fn global(self, name: &str) -> Result<DevicePtr, Error> {
        let name = CString::new(name).map_err(|_| Error::NOT_FOUND)?;
        // SAFETY: the name ends with a zero.
        output(|address| unsafe { api::cuLibraryGetGlobal(address, &mut 0, self, name.as_ptr()) })
    }

    /// How many kernels it has.
    pub fn kernel_count(self) -> Result<c_uint, Error> {
        output(|count| api::cuLibraryGetKernelCount(count, self))
    }
}
