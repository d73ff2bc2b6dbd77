//! What the scripts in `scripts/` call, in place of a launch. It also stands in for PyTorch's library.

use gpulog_cpython::{Frame, Note, Stack, Start};
use serde_json::{Value, json};
use std::cell::{Cell, RefCell};
use std::ffi::{CStr, CString, c_char, c_int};
use std::path::PathBuf;
use std::sync::Barrier;
use std::time::Instant;

/// The Pythons whose frames are read. Each has a folder of this name in [`pythons`].
pub const SUPPORTED: [&str; 5] = ["3.10", "3.11", "3.12", "3.13", "3.14"];
/// A Python that gpulog must leave alone.
pub const FREE_THREADED: &str = "3.14t";

/// Where `cargo xtask setup pythons` installs them.
pub fn pythons() -> Option<PathBuf> {
    let cache = std::env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    Some(cache.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("gpulog/pythons"))
}

thread_local! {
    static ANSWER: RefCell<CString> = RefCell::default();
    static PASS: Cell<c_int> = const { Cell::new(-1) };
}

/// The stack as JSON, which lasts until this thread's next answer.
fn answer(fingerprint: u64, stack: &Stack) -> *const c_char {
    let list = |frames: &[Frame]| -> Value { frames.iter().map(|at| json!([at.file, at.line, at.function])).collect() };
    let answer = json!({
        "fingerprint": fingerprint,
        "frames": list(&stack.frames),
        "backward_call": list(&stack.backward_call),
        "missing": stack.missing,
    });
    ANSWER.set(CString::new(answer.to_string()).expect("JSON has no zero byte"));
    ANSWER.with_borrow(|answer| answer.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn own_stack() -> *const c_char {
    answer(gpulog_cpython::fingerprint(), &gpulog_cpython::stack())
}

#[unsafe(no_mangle)]
extern "C" fn stack_of(thread_state: usize) -> *const c_char {
    answer(0, &gpulog_cpython::stack_of(thread_state))
}

/// The stack of a new thread that Python has never seen.
#[unsafe(no_mangle)]
extern "C" fn native_thread_stack() -> *const c_char {
    let thread = std::thread::spawn(|| (gpulog_cpython::fingerprint(), gpulog_cpython::stack()));
    let (fingerprint, stack) = thread.join().expect("the thread has no panic");
    answer(fingerprint, &stack)
}

/// Reads the caller's stack until the process ends.
#[unsafe(no_mangle)]
extern "C" fn read_forever() {
    loop {
        std::hint::black_box((gpulog_cpython::fingerprint(), gpulog_cpython::stack()));
    }
}

/// It is empty outside any module, and lasts until this thread's next answer.
#[unsafe(no_mangle)]
extern "C" fn module_path(is_recomputed: bool) -> *const c_char {
    let path = gpulog_cpython::module_path(if is_recomputed { Start::Holder } else { Start::Running });
    ANSWER.set(CString::new(path.as_deref().unwrap_or_default()).expect("the scripts' names have no zero byte"));
    ANSWER.with_borrow(|answer| answer.as_ptr())
}

static IS_GIL_TAKEN: Barrier = Barrier::new(2);

/// The same once another thread is in [`await_module_path`].
#[unsafe(no_mangle)]
extern "C" fn awaited_module_path() -> *const c_char {
    IS_GIL_TAKEN.wait();
    let path = module_path(false);
    IS_GIL_TAKEN.wait();
    path
}

/// Call it with the GIL, which it keeps until that thread has its answer.
#[unsafe(no_mangle)]
extern "C" fn await_module_path() {
    IS_GIL_TAKEN.wait();
    IS_GIL_TAKEN.wait();
}

fn nanoseconds_per_call<R>(count: u32, call: impl Fn() -> R) -> f64 {
    let began = Instant::now();
    (0..count).for_each(|_| _ = std::hint::black_box(call()));
    began.elapsed().as_secs_f64() * 1e9 / f64::from(count)
}

/// For `scripts/cost.py`.
#[unsafe(no_mangle)]
extern "C" fn nanoseconds_per_fingerprint(count: u32) -> f64 {
    nanoseconds_per_call(count, gpulog_cpython::fingerprint)
}

/// For `scripts/cost.py`.
#[unsafe(no_mangle)]
extern "C" fn nanoseconds_per_module_path(count: u32) -> f64 {
    nanoseconds_per_call(count, || gpulog_cpython::module_path(Start::Running))
}

#[unsafe(no_mangle)]
extern "C" fn fail_a_kernel() {
    let summary = "kernel `k` faulted".to_owned();
    gpulog_cpython::note_exceptions(|| Note { report: format!("{summary}\n  on GPU 0"), summary, is_sticky: true });
}

/// The same on another thread, for which the caller waits.
#[unsafe(no_mangle)]
extern "C" fn fail_a_kernel_on_a_native_thread() {
    std::thread::spawn(|| fail_a_kernel()).join().expect("the thread has no panic");
}

/// Makes the calling thread look like one of PyTorch's within a backward pass.
#[unsafe(no_mangle)]
unsafe extern "C" fn enter_pass(thread_name: *const c_char, pass: c_int) {
    // SAFETY: the script passes a text that ends with a zero, which is all that the kernel reads.
    unsafe { libc::prctl(libc::PR_SET_NAME, CStr::from_ptr(thread_name).as_ptr()) };
    PASS.set(pass);
}

#[unsafe(export_name = "_ZN5torch8autograd25get_current_graph_task_idEv")]
extern "C" fn current_pass() -> c_int {
    PASS.get()
}
