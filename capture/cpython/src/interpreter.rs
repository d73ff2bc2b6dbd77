//! Finding the process's Python, and deciding whether its structs are known.

use crate::layout::{Layout, TYPE_BASIC_SIZE};
use crate::memory::{Direct, Memory};
use gpulog_process::libraries::{self, Library};
use std::ffi::{CStr, c_char, c_int};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};

const THIS_THREAD: &CStr = c"PyGILState_GetThisThreadState";

/// A Python of any version.
pub struct Python {
    this_thread: extern "C" fn() -> usize,
    /// The error names the version or the build, as in "Python 3.15.0".
    pub interpreter: Result<Interpreter, String>,
}

/// A Python whose structs are known. Its functions here need no GIL, and may be called at any stage of its life.
#[derive(Clone, Copy)]
pub struct Interpreter {
    pub library: Library,
    pub layout: Layout,
    /// The address of `PyCode_Type`.
    pub code_type: usize,
    /// The address of `PyCell_Type`.
    pub cell_type: usize,
    /// The address of `_PyRuntime`.
    pub runtime: usize,
    is_finalizing: extern "C" fn() -> c_int,
    main: extern "C" fn() -> usize,
    first_thread: unsafe extern "C" fn(interpreter: usize) -> usize,
}

/// Set once and never freed. It is no `OnceLock`, which a fork could catch in the middle.
static FOUND: AtomicPtr<Python> = AtomicPtr::new(null_mut());
/// What [`libraries::loads`] gave before the last search, or zero.
static LOADS_AT_SEARCH: AtomicU64 = AtomicU64::new(0);

/// Looks for a Python again, if none was found and a library has been loaded since. Call it whenever a thread may have
/// come from code that has not been seen before.
pub fn look_for_python() {
    if !FOUND.load(Acquire).is_null() {
        return;
    }
    // The usual Python is found before libraries are counted, since that reads a file.
    if LOADS_AT_SEARCH.load(Acquire) == 0 && Python::search_and_keep() {
        return;
    }
    let loads = libraries::loads();
    if LOADS_AT_SEARCH.load(Acquire) != loads {
        Python::search_and_keep();
        LOADS_AT_SEARCH.store(loads, Release);
    }
}

impl Python {
    #[inline]
    pub fn get() -> Option<&'static Python> {
        if FOUND.load(Acquire).is_null() && LOADS_AT_SEARCH.load(Acquire) == 0 {
            look_for_python();
        }
        // SAFETY: what was stored is never freed.
        unsafe { FOUND.load(Acquire).as_ref() }
    }

    /// Returns whether there is one.
    fn search_and_keep() -> bool {
        let Some(python) = Python::search() else { return false };
        // A thread that loses this race leaks its copy.
        let _ = FOUND.compare_exchange(null_mut(), Box::into_raw(Box::new(python)), AcqRel, Acquire);
        true
    }

    fn search() -> Option<Python> {
        let library = Library::with_symbol(THIS_THREAD, "libpython")?;
        // SAFETY: every Python has these two with these types. Both work before it is initialized, and the version is a
        // static text that ends with a zero.
        let (this_thread, version) = unsafe {
            let version = library.function::<extern "C" fn() -> *const c_char>(c"Py_GetVersion")?;
            (library.function(THIS_THREAD)?, CStr::from_ptr(version()).to_string_lossy())
        };
        let version = version.split(' ').next().unwrap_or_default();
        Some(Python { this_thread, interpreter: Interpreter::recognize(library, version) })
    }

    /// The address of the calling thread's `PyThreadState`, if it has one. Finalization may have freed it.
    #[inline]
    pub fn this_thread(&self) -> Option<usize> {
        Some((self.this_thread)()).filter(|&thread| thread != 0)
    }
}

impl Interpreter {
    fn recognize(library: Library, version: &str) -> Result<Interpreter, String> {
        let layout = Layout::of(version).ok_or_else(|| format!("Python {version}"))?;
        // Only such builds export these.
        if library.address(c"_Py_DecRefShared").is_some() {
            return Err(format!("a free-threaded build of Python {version}"));
        }
        if library.address(c"_Py_NegativeRefcount").is_some() {
            return Err(format!("a debug build of Python {version}"));
        }
        let interpreter = Interpreter::bind(library, layout).filter(|found| found.has_its_layout() == Some(true));
        interpreter.ok_or_else(|| format!("this build of Python {version}"))
    }

    fn bind(library: Library, layout: Layout) -> Option<Interpreter> {
        // SAFETY: the fields have the types that CPython's headers give these functions.
        unsafe {
            Some(Interpreter {
                library,
                layout,
                code_type: library.address(c"PyCode_Type")?,
                cell_type: library.address(c"PyCell_Type")?,
                runtime: library.address(c"_PyRuntime")?,
                is_finalizing: library
                    .function(c"Py_IsFinalizing")
                    .or_else(|| library.function(c"_Py_IsFinalizing"))?,
                main: library.function(c"PyInterpreterState_Main")?,
                first_thread: library.function(c"PyInterpreterState_ThreadHead")?,
            })
        }
    }

    /// Compares the layout with what the interpreter says of itself, which a fork of CPython may have changed.
    fn has_its_layout(&self) -> Option<bool> {
        // SAFETY: it reads only the start of `PyCode_Type` and of `_PyRuntime`, which are large statics.
        let memory = unsafe { Direct::new() };
        if memory.word(self.code_type, TYPE_BASIC_SIZE)? != self.layout.code.size {
            return Some(false);
        }
        let Some(places) = self.layout.debug_offsets else { return Some(true) };
        let published = places.map(|place| memory.word(self.runtime, place));
        Some(memory.array(self.runtime, 0)? == *b"xdebugpy" && published == self.layout.published().map(Some))
    }

    /// From the moment that this is true, Python may free the state of any thread.
    #[inline]
    pub fn is_finalizing(&self) -> bool {
        (self.is_finalizing)() != 0
    }

    /// The addresses of the main `PyInterpreterState` and of the first thread in its list.
    pub fn thread_list(&self) -> Option<(usize, usize)> {
        let main = Some((self.main)()).filter(|&main| main != 0 && !self.is_finalizing())?;
        // SAFETY: it reads one field of the main interpreter, which lasts until the end of finalization.
        Some((main, unsafe { (self.first_thread)(main) }))
    }
}
