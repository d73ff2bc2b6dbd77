//! What glibc's dynamic loader says of the libraries in this process.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::ptr::{NonNull, null, null_mut};

const RTLD_DL_LINKMAP: c_int = 2;

/// `ElfW(Dyn)`.
#[repr(C)]
pub struct DynamicEntry {
    pub tag: isize,
    pub value: usize,
}

/// The start of `struct link_map`, as `link.h` has it.
#[repr(C)]
struct LinkMap {
    base: usize,
    path: *const c_char,
    dynamic: *mut DynamicEntry,
}

/// `Dl_serpath`.
#[derive(Clone, Copy)]
#[repr(C)]
struct SearchFolder {
    path: *const c_char,
    flags: c_uint,
}

/// The start of `Dl_serinfo`. The folders follow it, and then their texts.
#[repr(C)]
struct SearchList {
    bytes: usize,
    count: c_uint,
}

/// A library that stays loaded while this is used, or the executable.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Library(NonNull<LinkMap>);

impl Library {
    /// Calls `dlopen`. A failure leaves nothing for the program's next `dlerror` to find.
    pub fn open(name: &CStr, flags: c_int) -> Option<Library> {
        // SAFETY: the shim opens only its facade and the driver, and never closes either.
        unsafe { Library::of_handle(libc::dlopen(name.as_ptr(), flags)) }
    }

    pub fn executable() -> Option<Library> {
        // SAFETY: a null name stands for the executable, which is loaded already.
        unsafe { Library::of_handle(libc::dlopen(null(), libc::RTLD_LAZY)) }
    }

    /// The library that Nsight Compute puts in front of the driver.
    pub fn nsight_compute() -> Option<Library> {
        // SAFETY: the loader has just given that handle.
        unsafe { Library::of_handle(gpulog_cuda::library::nsight_compute()?.as_raw()) }
    }

    /// # Safety
    /// `handle` must be what `dlopen` has just returned.
    unsafe fn of_handle(handle: *mut c_void) -> Option<Library> {
        let mut map: *mut LinkMap = null_mut();
        // SAFETY: a handle that is not null is the loader's, and this request writes one pointer.
        unsafe {
            if handle.is_null() || libc::dlinfo(handle, libc::RTLD_DI_LINKMAP, (&raw mut map).cast()) != 0 {
                libc::dlerror();
            }
        }
        NonNull::new(map).map(Library)
    }

    /// The library that has code at `address`.
    pub fn containing(address: *const c_void) -> Option<Library> {
        let mut map = null_mut();
        // SAFETY: `dladdr1` takes any address, and writes to two locals. Zeros are a valid `Dl_info`.
        unsafe { libc::dladdr1(address, &mut std::mem::zeroed(), &raw mut map, RTLD_DL_LINKMAP) };
        NonNull::new(map.cast()).map(Library)
    }

    pub fn shim() -> Option<Library> {
        Library::containing(Library::shim as *const c_void)
    }

    /// The loader's own copy of the path from which it loaded the library.
    pub fn path(self) -> &'static CStr {
        // SAFETY: the library stays loaded, and every link map has a name.
        unsafe { CStr::from_ptr(self.0.as_ref().path) }
    }

    /// What to add to an address in the library's file to get the address in memory.
    pub fn base(self) -> usize {
        // SAFETY: the library stays loaded, and so does its link map.
        unsafe { self.0.as_ref().base }
    }

    /// The entries of its dynamic section that have this tag.
    pub fn dynamic_entries(self, tag: isize) -> impl Iterator<Item = *mut DynamicEntry> {
        // SAFETY: the library stays loaded, and its dynamic section ends with a tag of zero.
        unsafe {
            let first = self.0.as_ref().dynamic;
            let all = (0..).map(move |index| first.add(index)).take_while(|&entry| (*entry).tag != 0);
            all.filter(move |&entry| (*entry).tag == tag)
        }
    }

    /// The first file called `name` in the folders that the loader searches for this library: RPATHs,
    /// `LD_LIBRARY_PATH`, its RUNPATH and the system's folders. `ld.so.cache` is left out.
    pub fn search(self, name: &CStr) -> Option<CString> {
        // To glibc, a link map is a handle.
        let (handle, mut sizes) = (self.0.as_ptr().cast(), SearchList { bytes: 0, count: 0 });
        // SAFETY: these are the steps that dlinfo(3) gives. The buffer has the size that the first call asks for.
        unsafe {
            if libc::dlinfo(handle, libc::RTLD_DI_SERINFOSIZE, (&raw mut sizes).cast()) != 0 {
                return None;
            }
            let mut buffer = vec![0usize; sizes.bytes.max(size_of::<SearchList>()).div_ceil(size_of::<usize>())];
            let (list, count) = (buffer.as_mut_ptr().cast::<SearchList>(), sizes.count as usize);
            list.write(sizes);
            if libc::dlinfo(handle, libc::RTLD_DI_SERINFO, list.cast()) != 0 {
                return None;
            }
            let folders = std::slice::from_raw_parts(list.add(1).cast::<SearchFolder>(), count);
            let in_folder = |folder: &SearchFolder| {
                CString::new([CStr::from_ptr(folder.path).to_bytes(), b"/", name.to_bytes()].concat()).ok()
            };
            folders.iter().filter_map(in_folder).find(|path| libc::access(path.as_ptr(), libc::R_OK) == 0)
        }
    }
}
