//! Runs the scripts in each Python that `cargo xtask setup pythons` has installed.

use gpulog_cpython_tests::{FREE_THREADED, SUPPORTED, pythons};
use std::ffi::{CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

/// The folders of those of these Pythons that are installed, each with its version.
fn installed<'a>(versions: &[&'a str]) -> Vec<(&'a str, PathBuf)> {
    let folders = versions.iter().map(|&version| (version, pythons().unwrap().join(version)));
    let (found, missing): (Vec<_>, Vec<_>) = folders.partition(|(_, folder)| folder.join("bin/python").exists());
    for (version, _) in missing {
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        println!("SKIPPED {test}: no Python {version}; run `cargo xtask setup pythons`");
    }
    found
}

/// Returns what Python has written to stdout and stderr.
fn run(python: &Path, arguments: &[&str], status: i32) -> (String, String) {
    // Under this name the library is also found as PyTorch's.
    let folder = tempfile::tempdir().unwrap();
    let probe = folder.path().join("libtorch_cpu.so");
    let built = std::env::current_exe().unwrap().with_file_name("libgpulog_cpython_tests.so");
    std::os::unix::fs::symlink(built, &probe).unwrap();
    let output = Command::new("timeout")
        .args(["-s", "KILL", "100"])
        .arg(python.join("bin/python"))
        .args(["-B", "-E"])
        .args(arguments)
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts"))
        .env("PROBE", probe)
        .output()
        .unwrap();
    let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert_eq!(output.status.code(), Some(status), "{}: {out}{errors}", python.display());
    (out, errors)
}

#[test]
fn frames_are_those_of_a_traceback() {
    for (_, python) in installed(&SUPPORTED) {
        run(&python, &["frames.py"], 0);
    }
}

#[test]
fn an_autograd_thread_gets_the_right_backward_call_or_none() {
    for (_, python) in installed(&SUPPORTED) {
        run(&python, &["backward.py"], 0);
    }
}

#[test]
fn a_running_module_has_its_own_path_or_that_of_one_around_it() {
    // Some of its tests wait for a second, so the Pythons run side by side.
    std::thread::scope(|scope| {
        for (_, python) in installed(&SUPPORTED) {
            scope.spawn(move || run(&python, &["modules.py"], 0));
        }
    });
}

#[test]
fn no_frame_is_read_while_python_shuts_down() {
    for (version, python) in installed(&SUPPORTED) {
        let (out, _) = run(&python, &["exiting.py"], 0);
        assert!(out.contains(r#""frames":[],"missing":"Python was shutting down""#), "{version}: {out}");
    }
}

#[test]
fn a_logged_exception_has_the_report_and_an_uncaught_one_its_summary() {
    for (version, python) in installed(&SUPPORTED) {
        for failing_thread in ["with the GIL", "without the GIL"] {
            let (logged, console) = run(&python, &["notes.py", failing_thread], 1);
            assert!(console.ends_with("SystemError: uncaught\n"), "{version}: {console}");
            // Tracebacks show notes from 3.11 on.
            if version != "3.10" {
                assert!(logged.ends_with("encountered\ngpulog: kernel `k` faulted\ngpulog:   on GPU 0\n"), "{logged}");
                assert_eq!(console.matches("gpulog: kernel `k` faulted\n").count(), 2, "{version}: {console}");
                assert!(!console.contains("on GPU 0"), "{version}: {console}");
            }
        }
    }
}

#[test]
fn a_note_never_deadlocks_with_the_holder_of_the_gil() {
    // Up to 3.11 the holder is known from a global, and then from a thread-local.
    for (_, python) in installed(&["3.11", "3.14"]) {
        assert!(run(&python, &["notes.py", "awaited by the GIL's holder"], 1).1.ends_with("SystemError: uncaught\n"));
    }
}

#[test]
fn python_exits_as_usual_while_the_notes_thread_waits_for_the_gil() {
    let script = "import probe, sys; sys.setswitchinterval(100)\n\
                  probe.with_gil.fail_a_kernel_on_a_native_thread(); sys.exit(3)";
    // The first ends that thread, and the second blocks it for good.
    for (_, python) in installed(&["3.12", "3.14"]) {
        assert_eq!(run(&python, &["-c", script], 3), Default::default());
    }
}

#[test]
fn an_unknown_build_is_left_alone_and_says_so() {
    let script = "import probe; probe.library.fail_a_kernel(); print(probe.read(), '__notes__' in vars(Exception))";
    for (_, python) in installed(&[FREE_THREADED]) {
        let (out, _) = run(&python, &["-c", script], 0);
        assert!(out.contains("'frames': []") && out.ends_with("False\n"), "{out}");
        assert!(out.contains("gpulog can't read the frames of a free-threaded build of Python 3.14."), "{out}");
    }
}

/// The variable that tells the test below to be a program that loads this library.
const EMBEDDED: &str = "GPULOG_TEST_LIBPYTHON";

#[test]
fn a_python_that_is_loaded_late_and_locally_is_found() {
    if let Ok(library) = std::env::var(EMBEDDED) {
        return embed(&library);
    }
    for (version, python) in installed(&SUPPORTED) {
        let mut program = Command::new(std::env::current_exe().unwrap());
        program.args(["--exact", "a_python_that_is_loaded_late_and_locally_is_found"]).env("PYTHONHOME", &python);
        let output = program.env(EMBEDDED, python.join(format!("lib/libpython{version}.so"))).output().unwrap();
        let out = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success() && out.contains("1 passed"), "{version}: {out}");
    }
}

fn embed(path: &str) {
    type Object = *mut c_void;
    /// `PyMethodDef`
    #[repr(C)]
    struct Method(*const c_char, extern "C" fn(Object, Object) -> Object, c_int, *const c_char);
    const TAKES_ONE_ARGUMENT: c_int = 8;
    static SEEN: Mutex<Vec<gpulog_cpython::Frame>> = Mutex::new(Vec::new());

    extern "C" fn launch(_: Object, argument: Object) -> Object {
        *SEEN.lock().unwrap() = gpulog_cpython::stack().frames;
        // SAFETY: an object starts with its count of references, and the caller takes one.
        unsafe { *argument.cast::<isize>() += 1 };
        argument
    }
    let assert_nothing_is_read = || {
        gpulog_cpython::look_for_python();
        assert_eq!((gpulog_cpython::fingerprint(), gpulog_cpython::stack()), Default::default());
    };

    assert_nothing_is_read();
    let (path, method) =
        (CString::new(path).unwrap(), Method(c"launch".as_ptr(), launch, TAKES_ONE_ARGUMENT, c"".as_ptr()));
    // SAFETY: each function is called with the types that Python's headers give it, and `method` outlives Python.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL);
        assert!(!library.is_null());
        macro_rules! call {
            ($name:literal($($argument:expr => $kind:ty),*) -> $result:ty) => {{
                let function = libc::dlsym(library, $name.as_ptr());
                std::mem::transmute::<Object, extern "C" fn($($kind),*) -> $result>(function)($($argument),*)
            }};
        }
        assert_nothing_is_read();
        call!(c"Py_Initialize"() -> ());
        assert_nothing_is_read();
        let function = call!(c"PyCFunction_NewEx"(&method => &Method, 0 => usize, 0 => usize) -> Object);
        call!(c"PySys_SetObject"(c"launch".as_ptr() => *const c_char, function => Object) -> c_int);
        let script = c"import sys\ndef step():\n sys.launch([])\nstep()";
        assert_eq!(call!(c"PyRun_SimpleString"(script.as_ptr() => *const c_char) -> c_int), 0);
        call!(c"Py_Finalize"() -> ());
    }
    let seen: Vec<_> = SEEN.lock().unwrap().iter().map(|frame| (frame.function.clone(), frame.line)).collect();
    assert_eq!(seen, [("step".to_owned(), Some(3)), ("<module>".to_owned(), Some(4))]);
    assert!(gpulog_cpython::stack().frames.is_empty());
}
