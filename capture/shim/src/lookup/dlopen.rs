//! The shim's `dlopen`, which gives the facade to a program that opens the driver.
//!
//! The C library searches the RPATH of whoever calls `dlopen`, and tells the caller by the return address. So this
//! function only picks the name, and then jumps to the real one with the program's return address still in place.

use super::facade;
use super::loader::Library;
use crate::state;
use gpulog_cuda::library::{self, SONAME};
use std::arch::naked_asm;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// The call that the shim's `dlopen` turns into. It comes back in two registers.
#[repr(C)]
struct Redirected {
    name: *const c_char,
    next_dlopen: *mut c_void,
}

#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void {
    naked_asm!(
        ".cfi_startproc",
        "mov rdx, [rsp]",
        "push rsi",
        ".cfi_adjust_cfa_offset 8",
        "call {redirect}",
        "pop rsi",
        ".cfi_adjust_cfa_offset -8",
        "mov rdi, rax",
        "jmp rdx",
        ".cfi_endproc",
        redirect = sym redirect,
    )
}

#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void {
    naked_asm!(
        ".cfi_startproc",
        "mov x2, x30",
        "stp x1, x30, [sp, #-16]!",
        ".cfi_adjust_cfa_offset 16",
        ".cfi_rel_offset x30, 8",
        "bl {redirect}",
        "mov x16, x1",
        "ldp x1, x30, [sp], #16",
        ".cfi_adjust_cfa_offset -16",
        ".cfi_restore x30",
        "br x16",
        ".cfi_endproc",
        redirect = sym redirect,
    )
}

fn next_dlopen() -> *mut c_void {
    static NEXT: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
    if NEXT.load(Relaxed).is_null() {
        // SAFETY: the name ends with a zero, and the handle is one of the loader's constants.
        NEXT.store(unsafe { libc::dlsym(libc::RTLD_NEXT, c"dlopen".as_ptr()) }, Relaxed);
    }
    NEXT.load(Relaxed)
}

/// An allocator may call `dlopen` as it starts, so this must not allocate for an ordinary library.
unsafe extern "C" fn redirect(name: *const c_char, flags: c_int, return_address: *const c_void) -> Redirected {
    let unchanged = Redirected { name, next_dlopen: next_dlopen() };
    if name.is_null() {
        return unchanged;
    }
    // SAFETY: `dlopen` requires a name that is not null to end with a zero.
    let name = unsafe { CStr::from_ptr(name) };
    let file_name = name.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    if file_name.starts_with(b"libcuda.so") {
        let caller = Library::containing(return_address).or_else(Library::executable);
        let profiler = Library::nsight_compute();
        // With the facade, the profiler and the shim would call each other.
        if profiler.is_some() && caller == profiler {
            return unchanged;
        }
        let facade =
            caller.filter(|&caller| Some(caller) != Library::shim()).and_then(|by| facade_for(name, flags, by));
        return Redirected {
            name: facade.map_or(name, Library::path).as_ptr(),
            next_dlopen: if profiler.is_some() { open_past_the_profiler as *mut c_void } else { unchanged.next_dlopen },
        };
    } else if flags & libc::RTLD_DEEPBIND != 0 {
        // That library will bind to the C library's `dlopen`, and to the driver's own functions.
        load_usual_driver();
        if facade::is_bypassed() {
            state::note_unseen_calls();
        }
    }
    unchanged
}

/// For the driver, Nsight Compute's `dlopen` returns the first library that has a `dlopen`. It means its own, but here
/// that is the shim.
unsafe extern "C" fn open_past_the_profiler(name: *const c_char, flags: c_int) -> *mut c_void {
    // SAFETY: this opens what the program's own call of `dlopen` asks for, in the same namespace.
    unsafe { libc::dlmopen(libc::LM_ID_BASE, name, flags) }
}

/// Opens what `caller` would get for `name`. Returns the facade if that is the process's driver.
fn facade_for(name: &CStr, flags: c_int, caller: Library) -> Option<Library> {
    let find_loaded = |name: &CStr| Library::open(name, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
    let opened = match find_loaded(name) {
        Some(loaded) => loaded,
        None if flags & libc::RTLD_NOLOAD != 0 => return None,
        None => open_for(name, flags & !libc::RTLD_GLOBAL, caller)?,
    };
    // Otherwise what was opened is no driver, and the facade would load one.
    facade::loaded_driver()?;
    let (facade, driver) = (facade::load()?, find_loaded(&library::loaded_path()?)?);
    // The shim stands in front of one driver only. A second one, opened by its path, is left alone.
    (opened == facade || opened == driver).then_some(facade)
}

fn open_for(name: &CStr, flags: c_int, caller: Library) -> Option<Library> {
    if let Some(library) = own_choice(caller, name).and_then(|path| Library::open(&path, flags)) {
        return Some(library);
    }
    // `$ORIGIN` would stand for the shim's folder here.
    if name.to_bytes().contains(&b'$') {
        return None;
    }
    if name == SONAME {
        facade::load_with_driver();
    }
    Library::open(name, flags)
}

/// The file that `caller`'s RPATH or RUNPATH picks for `name`, if the shim's own search would not find the same.
fn own_choice(caller: Library, name: &CStr) -> Option<CString> {
    if name.to_bytes().contains(&b'/') {
        return None;
    }
    let chosen = caller.search(name)?;
    (Library::shim()?.search(name).as_ref() != Some(&chosen)).then_some(chosen)
}

/// Loads the driver behind the facade now, for code whose calls of `dlopen` will not come here.
fn load_usual_driver() {
    let has_own_choice = || Library::executable().and_then(|program| own_choice(program, SONAME)).is_some();
    if facade::loaded_driver().is_none() && !has_own_choice() {
        facade::load_with_driver();
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = at_start;

/// Programs don't call the shim's `dlopen` if the shim was loaded late, as Python's `enable` loads it. They may not if
/// a tool has put its own `dlopen` in front.
extern "C" fn at_start() {
    // SAFETY: the name ends with a zero, and the handle is one of the loader's constants.
    let first_dlopen = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"dlopen".as_ptr()) };
    if Library::containing(first_dlopen) != Library::shim() {
        load_usual_driver();
    }
}
