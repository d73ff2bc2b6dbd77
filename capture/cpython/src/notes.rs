//! Putting a failed kernel's report in the `__notes__` of the exceptions with which frameworks tell of the failure.
//!
//! The shim can't reach such an exception: the framework makes it after the driver's call has returned. So once a
//! kernel has failed, and never before, the class `Exception` gets a property `__notes__`. It acts like the plain
//! attribute, except that a CUDA error with no notes gets the report when they are first read, as by a traceback.

use crate::api::{Api, Object, Property};
use crate::frame::Frame;
use crate::interpreter::{Interpreter, Python, look_for_python};
use crate::layout::{EXCEPTION_ARGS, OBJECT_TYPE, TYPE_NAME};
use crate::memory::{Direct, Memory};
use crate::{gil, objects, stack};
use gpulog_process::fork::PerProcess;
use gpulog_process::sync::Mutex;
use std::ffi::{CStr, c_int, c_void};
use std::ptr::{null, null_mut, with_exposed_provenance};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::time::{Duration, Instant};

const NOTES: &CStr = c"__notes__";
/// What each line of a note starts with.
const PREFIX: &str = "gpulog: ";
/// An exception tells of a failed call of CUDA's if its class's name or its message has one of these, in any case.
const CUDA_ERRORS: [&str; 15] = [
    "cuda error",
    "cuda_error",
    "cudaerror",
    "cudaapierror",
    "cuda driver error",
    "cuda runtime error",
    "cuda failure",
    "error [cuda]",
    "cublas_status",
    "cudnn_status",
    "cudnn error",
    "cufft_",
    "cusolver_status",
    "cusparse_status",
    "nccl error",
];
/// Those that tell of `CUDA_ERROR_ASSERT` have one of these too.
const ASSERT_ERRORS: [&str; 4] = ["device-side assert", "error_assert", "errorassert", "error 710"];
/// A chain of exceptions is followed this far.
const MAX_CHAIN: usize = 32;
/// How long a failed call waits for the GIL on behalf of the note. Its holder may be waiting for that call.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// What is said of a failure.
#[derive(Clone, Debug)]
pub struct Note {
    /// The whole report.
    pub report: String,
    /// Its first lines. An exception that nobody catches gets only these, since the report is on the console already.
    pub summary: String,
    /// Whether the failure has ended its context. If not, only an exception that tells of an assertion gets the note.
    pub is_sticky: bool,
}

/// A forked child has none of its parent's failure.
#[derive(Default)]
struct Failure {
    note: Mutex<Option<Note>>,
    /// Set by whoever starts the thread that adds the property.
    wait_until: OnceLock<Instant>,
}

static FAILURE: PerProcess<Failure> = PerProcess::new();
/// Set before the property is added, and never freed.
static NOTER: AtomicPtr<Noter> = AtomicPtr::new(null_mut());
/// Changed only with the GIL held.
static HAS_PROPERTY: AtomicBool = AtomicBool::new(false);

/// From now on CUDA exceptions get this note, if the process has a Python that is known. It may be called with or
/// without the GIL, and runs no Python code. Calls wait for the GIL for one second at most, all together.
pub fn note_exceptions(note: impl FnOnce() -> Note) {
    look_for_python();
    let Some((python, noter)) = Python::get().and_then(|python| Some((python, Noter::get(python)?))) else { return };
    // SAFETY: this function may be called at any time, with no GIL.
    if unsafe { (noter.api.is_initialized)() } == 0 || noter.interpreter.is_finalizing() {
        return;
    }
    let (failure, note) = (FAILURE.get(), note());
    *failure.note.lock() = Some(note);
    if gil::is_held(python, noter.api) {
        // SAFETY: this thread holds the GIL.
        return unsafe { noter.add_property() };
    }
    // SAFETY: the other thread does this work with the GIL held.
    let start_adding = || gil::start_with(noter.interpreter, noter.api, || unsafe { noter.add_property() });
    let wait_until = || Instant::now() + if start_adding() { LONGEST_WAIT } else { Duration::ZERO };
    let is_pending = || !HAS_PROPERTY.load(Acquire) && !noter.interpreter.is_finalizing();
    while is_pending() && *failure.wait_until.get_or_init(wait_until) > Instant::now() {
        std::thread::sleep(Duration::from_micros(200));
    }
}

/// The work that needs the GIL. Its unsafe methods must be called with that held, and with live objects.
struct Noter {
    interpreter: &'static Interpreter,
    api: &'static Api,
}

impl Noter {
    fn bound() -> Option<&'static Noter> {
        // SAFETY: what was stored is never freed.
        unsafe { NOTER.load(Acquire).as_ref() }
    }

    fn get(python: &'static Python) -> Option<&'static Noter> {
        if Noter::bound().is_none() {
            let interpreter = python.interpreter.as_ref().ok()?;
            // Threads that race here leak their equal copies.
            NOTER.store(Box::into_raw(Box::new(Noter { interpreter, api: Api::of(interpreter)? })), Release);
        }
        Noter::bound()
    }

    unsafe fn add_property(&self) {
        if HAS_PROPERTY.load(Relaxed) {
            return;
        }
        let api = self.api;
        let definition =
            Property { name: NOTES.as_ptr(), get: get_notes, set: set_notes, doc: null(), closure: null() };
        // SAFETY: the caller holds the GIL, each object is checked before its use, and the definition is never freed.
        unsafe {
            // A collection would run finalizers, which may call the framework whose call is failing.
            let was_collecting = (api.disable_gc)() != 0;
            let class = *api.exception_type;
            let dict = api.type_dict.map_or_else(|| (api.instance_dict)(class, null()), |type_dict| type_dict(class));
            let property = (api.new_property)(class, Box::into_raw(Box::new(definition)));
            if dict == 0 || property == 0 || (api.dict_set)(dict, NOTES.as_ptr(), property) != 0 {
                (api.clear_error)();
            }
            (api.decref)(property);
            (api.decref)(dict);
            // The cache may remember that a class has no such attribute.
            (api.clear_type_cache)();
            if was_collecting {
                (api.enable_gc)();
            }
        }
        HAS_PROPERTY.store(true, Release);
    }

    /// The text of an object that is a `str`.
    unsafe fn text(&self, object: Object) -> Option<String> {
        // SAFETY: the caller keeps the object alive, and it is read as a string only if it is one.
        unsafe {
            let memory = Direct::new();
            if (self.api.is_subtype)(memory.word(object, OBJECT_TYPE)?, self.api.string_type) == 0 {
                return None;
            }
            objects::text(&memory, &self.interpreter.layout, object)
        }
    }

    /// It reads the exception's fields, so that none of the program's code runs.
    unsafe fn is_cuda_error(&self, exception: Object, note: &Note) -> Option<bool> {
        // SAFETY: the exception keeps its class and its arguments alive. A class's name ends with a zero.
        let (class, arguments) = unsafe {
            let memory = Direct::new();
            let name = memory.word(memory.word(exception, OBJECT_TYPE)?, TYPE_NAME)?;
            let tuple = Some(memory.word(exception, EXCEPTION_ARGS)?).filter(|&tuple| tuple != 0)?;
            let arguments = objects::items(&memory, &self.interpreter.layout, tuple)?;
            let texts: Vec<_> = arguments.into_iter().filter_map(|argument| self.text(argument)).collect();
            (CStr::from_ptr(with_exposed_provenance(name)).to_string_lossy(), texts.join("\n"))
        };
        // The package's own exception is the report, and another may quote a traceback that has it.
        if class == "KernelError" || arguments.contains(PREFIX) {
            return Some(false);
        }
        let words = format!("{class} {arguments}").to_lowercase();
        let is_this_failure = note.is_sticky || ASSERT_ERRORS.iter().any(|error| words.contains(error));
        Some(is_this_failure && CUDA_ERRORS.iter().any(|error| words.contains(error)))
    }

    /// Whether Python is showing this exception because nobody has caught it, or one that it has led to.
    unsafe fn is_uncaught(&self, exception: Object) -> bool {
        let api = self.api;
        // SAFETY: the GIL is held and no Python code runs, so `sys` keeps the whole chain alive. Each link is checked
        // to be an exception.
        unsafe {
            // The interpreter, IPython and pytest set this before they show a traceback.
            let mut link = (api.sys_attribute)(c"last_value".as_ptr());
            for _ in 0..MAX_CHAIN {
                let is_exception = |class| (api.is_subtype)(class, *api.base_exception_type) != 0;
                if link == 0 || !Direct::new().word(link, OBJECT_TYPE).is_some_and(is_exception) {
                    break;
                }
                if link == exception {
                    return true;
                }
                link = Some((api.cause)(link)).filter(|&cause| cause != 0).unwrap_or_else(|| (api.context)(link));
                (api.decref)(link);
            }
        }
        let is_thread_hook =
            |frame: &Frame| frame.function.ends_with("invoke_excepthook") && frame.file.ends_with("threading.py");
        stack::stack().frames.iter().any(is_thread_hook)
    }

    /// A new `str`, or zero with an error set.
    unsafe fn new_note(&self, text: &str) -> Object {
        let note = text.lines().map(|line| format!("{PREFIX}{line}")).collect::<Vec<_>>().join("\n");
        // SAFETY: the caller holds the GIL, and Python copies the bytes.
        unsafe { (self.api.new_string)(note.as_ptr(), note.len()) }
    }

    /// Gives a CUDA error with no notes its note. `dict` is the exception's own.
    unsafe fn add_note(&self, exception: Object, dict: Object, note: &Note) {
        let api = self.api;
        // SAFETY: the caller holds the GIL and both objects. Each new object is checked before its use.
        unsafe {
            if self.is_cuda_error(exception, note) != Some(true) {
                return;
            }
            let text = self.new_note(if self.is_uncaught(exception) { &note.summary } else { &note.report });
            let list = (api.new_list)(0);
            let is_added = text != 0
                && list != 0
                && (api.list_append)(list, text) == 0
                && (api.dict_set)(dict, NOTES.as_ptr(), list) == 0;
            if !is_added {
                (api.clear_error)();
            }
            (api.decref)(text);
            (api.decref)(list);
        }
    }

    /// For an exception that was logged with the report, and then raised again to the top.
    unsafe fn shorten_if_uncaught(&self, exception: Object, notes: Object, note: &Note) {
        let api = self.api;
        // SAFETY: the caller holds the GIL and both objects, and `notes` is used as a list only if it is one.
        unsafe {
            let has_report = Direct::new().word(notes, OBJECT_TYPE) == Some(api.list_type)
                && (api.list_length)(notes) > 0
                && self.text((api.list_get)(notes, 0)).is_some_and(|first| first.starts_with(PREFIX));
            if has_report && self.is_uncaught(exception) {
                let summary = self.new_note(&note.summary);
                if summary == 0 || (api.list_set)(notes, 0, summary) != 0 {
                    (api.clear_error)();
                }
            }
        }
    }

    unsafe fn raise_missing(&self) {
        // SAFETY: the caller holds the GIL, and the text ends with a zero.
        unsafe {
            (self.api.set_error)(*self.api.attribute_error, c"the exception has no attribute '__notes__'".as_ptr())
        };
    }
}

unsafe extern "C" fn get_notes(exception: Object, _: *const c_void) -> Object {
    let noter = Noter::bound().expect("the property is added by a bound noter");
    let (api, note) = (noter.api, FAILURE.get().note.lock().clone());
    // SAFETY: Python calls this with the GIL and a live exception, whose dict is held here and holds the notes.
    unsafe {
        let dict = (api.instance_dict)(exception, null());
        if dict == 0 {
            return 0;
        }
        match (note, (api.dict_get)(dict, NOTES.as_ptr())) {
            (None, _) => {}
            (Some(note), 0) => noter.add_note(exception, dict, &note),
            (Some(note), notes) => noter.shorten_if_uncaught(exception, notes, &note),
        }
        let notes = (api.dict_get)(dict, NOTES.as_ptr());
        (api.incref)(notes);
        (api.decref)(dict);
        if notes == 0 {
            noter.raise_missing();
        }
        notes
    }
}

unsafe extern "C" fn set_notes(exception: Object, notes: Object, _: *const c_void) -> c_int {
    let noter = Noter::bound().expect("the property is added by a bound noter");
    let api = noter.api;
    // SAFETY: Python calls this with the GIL and live objects, and the dict is held here.
    unsafe {
        let dict = (api.instance_dict)(exception, null());
        let status = if dict == 0 {
            -1
        } else if notes != 0 {
            (api.dict_set)(dict, NOTES.as_ptr(), notes)
        } else if (api.dict_get)(dict, NOTES.as_ptr()) != 0 {
            (api.dict_delete)(dict, NOTES.as_ptr())
        } else {
            noter.raise_missing();
            -1
        };
        (api.decref)(dict);
        status
    }
}
