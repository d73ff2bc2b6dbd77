//! The part of Python's C API that notes and modules' paths need. An object is given by its address, and zero is `NULL`.

use crate::interpreter::Interpreter;
use gpulog_process::libraries::Library;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

pub type Object = usize;

/// `PyGetSetDef`
#[repr(C)]
pub struct Property {
    pub name: *const c_char,
    pub get: unsafe extern "C" fn(owner: Object, closure: *const c_void) -> Object,
    /// A value of zero asks to delete the attribute.
    pub set: unsafe extern "C" fn(owner: Object, value: Object, closure: *const c_void) -> c_int,
    pub doc: *const c_char,
    pub closure: *const c_void,
}

/// `PyDict_WatchCallback`
pub type DictWatcher = extern "C" fn(event: c_int, dict: Object, key: Object, value: Object) -> c_int;

macro_rules! functions {
    ($($field:ident = $($symbol:literal)or+: fn($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        /// The functions may unwind, since Python ends a thread that asks for the GIL while it is finalizing.
        pub struct Api {
            $(pub $field: unsafe extern "C-unwind" fn($($parameter),*) $(-> $result)?,)*
            /// `PyType_GetDict`, which 3.12 added when it moved the dicts of built-in types.
            pub type_dict: Option<unsafe extern "C-unwind" fn(Object) -> Object>,
            /// `PyDict_AddWatcher` and `PyDict_Watch`, which 3.12 added.
            pub add_dict_watcher: Option<unsafe extern "C-unwind" fn(DictWatcher) -> c_int>,
            pub watch_dict: Option<unsafe extern "C-unwind" fn(c_int, Object) -> c_int>,
            /// The variables `PyExc_BaseException`, `PyExc_Exception` and `PyExc_AttributeError`.
            pub base_exception_type: *const Object,
            pub exception_type: *const Object,
            pub attribute_error: *const Object,
            pub string_type: Object,
            pub list_type: Object,
            pub dict_type: Object,
        }

        impl Api {
            fn bind(library: Library) -> Option<Api> {
                let variable = |symbol: &CStr| library.address(symbol).map(std::ptr::with_exposed_provenance);
                // SAFETY: each field has the type that CPython's headers give its function.
                unsafe {
                    Some(Api {
                        $($field: [$($symbol),+].into_iter().find_map(|symbol| library.function(symbol))?,)*
                        type_dict: library.function(c"PyType_GetDict"),
                        add_dict_watcher: library.function(c"PyDict_AddWatcher"),
                        watch_dict: library.function(c"PyDict_Watch"),
                        base_exception_type: variable(c"PyExc_BaseException")?,
                        exception_type: variable(c"PyExc_Exception")?,
                        attribute_error: variable(c"PyExc_AttributeError")?,
                        string_type: library.address(c"PyUnicode_Type")?,
                        list_type: library.address(c"PyList_Type")?,
                        dict_type: library.address(c"PyDict_Type")?,
                    })
                }
            }
        }
    };
}

functions! {
    is_initialized = c"Py_IsInitialized": fn() -> c_int;
    gil_holder = c"PyThreadState_GetUnchecked" or c"_PyThreadState_UncheckedGet": fn() -> usize;
    take_gil = c"PyGILState_Ensure": fn() -> c_int;
    release_gil = c"PyGILState_Release": fn(c_int);
    disable_gc = c"PyGC_Disable": fn() -> c_int;
    enable_gc = c"PyGC_Enable": fn() -> c_int;
    incref = c"Py_IncRef": fn(Object);
    decref = c"Py_DecRef": fn(Object);
    set_error = c"PyErr_SetString": fn(Object, *const c_char);
    clear_error = c"PyErr_Clear": fn();
    fetch_error = c"PyErr_Fetch": fn(*mut Object, *mut Object, *mut Object);
    restore_error = c"PyErr_Restore": fn(Object, Object, Object);
    new_weak_reference = c"PyWeakref_NewRef": fn(Object, Object) -> Object;
    new_property = c"PyDescr_NewGetSet": fn(Object, *const Property) -> Object;
    clear_type_cache = c"PyType_ClearCache": fn() -> c_uint;
    instance_dict = c"PyObject_GenericGetDict": fn(Object, *const c_void) -> Object;
    dict_get = c"PyDict_GetItemString": fn(Object, *const c_char) -> Object;
    dict_set = c"PyDict_SetItemString": fn(Object, *const c_char, Object) -> c_int;
    dict_delete = c"PyDict_DelItemString": fn(Object, *const c_char) -> c_int;
    dict_next = c"PyDict_Next": fn(Object, *mut isize, *mut Object, *mut Object) -> c_int;
    new_string = c"PyUnicode_FromStringAndSize": fn(*const u8, usize) -> Object;
    new_list = c"PyList_New": fn(isize) -> Object;
    list_length = c"PyList_Size": fn(Object) -> isize;
    list_get = c"PyList_GetItem": fn(Object, isize) -> Object;
    list_set = c"PyList_SetItem": fn(Object, isize, Object) -> c_int;
    list_append = c"PyList_Append": fn(Object, Object) -> c_int;
    sys_attribute = c"PySys_GetObject": fn(*const c_char) -> Object;
    cause = c"PyException_GetCause": fn(Object) -> Object;
    context = c"PyException_GetContext": fn(Object) -> Object;
    is_subtype = c"PyType_IsSubtype": fn(Object, Object) -> c_int;
}

impl Api {
    /// That of the process's one Python. It is bound at the first call.
    pub fn of(interpreter: &Interpreter) -> Option<&'static Api> {
        static BOUND: AtomicPtr<Api> = AtomicPtr::new(std::ptr::null_mut());
        if BOUND.load(Acquire).is_null() {
            // Threads that race here leak their equal copies.
            BOUND.store(Box::into_raw(Box::new(Api::bind(interpreter.library)?)), Release);
        }
        // SAFETY: what was stored is never freed.
        unsafe { BOUND.load(Acquire).as_ref() }
    }
}

// SAFETY: the pointers lead to variables of Python's that never change, and are only read.
unsafe impl Sync for Api {}
// SAFETY: nothing in it belongs to one thread.
unsafe impl Send for Api {}
