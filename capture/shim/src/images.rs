//! Reading what a load call is given, which is only an address or a path.

use gpulog_capture::prepare::Why;
use gpulog_cubin::MAX_IMAGE;
use gpulog_cubin::image::{self, Kind, WRAPPER_MAGIC};
use gpulog_process::files;
use std::borrow::Cow;
use std::ffi::{CStr, OsStr, c_char, c_void};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::slice;

/// nvcc's `__fatBinC_Wrapper_t`.
#[repr(C)]
struct Wrapper {
    magic: [u8; 4],
    version: u32,
    fatbin: *const u8,
    /// In the version below: the fatbins that it was linked from, and then a null pointer.
    objects: *const *const u8,
}

const VERSION_WITH_OBJECTS: u32 = 2;

/// Where a load call has its image.
#[derive(Clone, Copy)]
pub enum Source {
    Memory(*const c_void),
    File(*const c_char),
}

/// See `gpulog_capture::prepare::Load`.
pub struct Image<'a> {
    pub bytes: Cow<'a, [u8]>,
    pub objects: Vec<&'a [u8]>,
}

impl Source {
    /// # Safety
    /// The pointer must be null, or lead to a whole image or a path that stays unchanged for `'a`.
    pub unsafe fn read<'a>(self) -> Result<Image<'a>, Why> {
        // SAFETY: the caller vouches for a pointer that is not null.
        unsafe {
            match self {
                Source::Memory(address) if !address.is_null() => in_memory(address.cast()),
                Source::File(path) if !path.is_null() => in_file(OsStr::from_bytes(CStr::from_ptr(path).to_bytes())),
                _ => Err("an image is null".into()),
            }
        }
    }
}

fn in_file<'a>(path: &OsStr) -> Result<Image<'a>, Why> {
    let found = fs::metadata(path)?;
    // Reading a pipe would take its bytes from the driver.
    if !found.is_file() || found.len() > MAX_IMAGE {
        return Err(format!("an image is not a regular file, or is larger than {} MiB", MAX_IMAGE >> 20).into());
    }
    Ok(Image { bytes: files::read(path)?.into(), objects: Vec::new() })
}

/// The first four bytes, or fewer where a text ends. No magic number has a zero in it.
///
/// # Safety
/// `address` must be that of an image.
unsafe fn start_of<'a>(address: *const u8) -> &'a [u8] {
    // SAFETY: an image has four bytes at the least, or is a text, at whose zero `strnlen` stops.
    unsafe { slice::from_raw_parts(address, libc::strnlen(address.cast(), 4)) }
}

/// # Safety
/// `address` must be that of a whole image, or of nvcc's wrapper for one.
unsafe fn in_memory<'a>(address: *const u8) -> Result<Image<'a>, Why> {
    // SAFETY: only a wrapper has that magic number, and a wrapper leads to whole images, in a list that ends with null.
    unsafe {
        if start_of(address) != WRAPPER_MAGIC {
            return Ok(Image { bytes: whole(address)?.into(), objects: Vec::new() });
        }
        let (wrapper, mut objects) = (address.cast::<Wrapper>().read_unaligned(), Vec::new());
        if wrapper.version == VERSION_WITH_OBJECTS && !wrapper.objects.is_null() {
            let addresses = (0..).map(|index| *wrapper.objects.add(index)).take_while(|object| !object.is_null());
            objects = addresses.map(|object| whole(object)).collect::<Result<_, _>>()?;
        }
        Ok(Image { bytes: whole(wrapper.fatbin)?.into(), objects })
    }
}

/// Reads no further than the image's own headers say that it goes.
///
/// # Safety
/// `address` must be null, or that of a whole image.
unsafe fn whole<'a>(address: *const u8) -> Result<&'a [u8], Why> {
    if address.is_null() {
        return Err("a fatbin is null".into());
    }
    // SAFETY: a whole image is a text with a zero at its end, or is at least as long as each of its headers says.
    unsafe {
        let mut bytes = start_of(address);
        if Kind::of(bytes) == Kind::Text {
            return Ok(CStr::from_ptr(address.cast()).to_bytes());
        }
        loop {
            let length = image::least_length(bytes)?;
            if length <= bytes.len() {
                return Ok(bytes);
            }
            bytes = slice::from_raw_parts(address, length);
        }
    }
}
