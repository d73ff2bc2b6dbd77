//! Stacks that are taken through the C++ of `calls.cpp`, stored in a section, and read back.

use gpulog_log::model::stack::{Frame, Stack};
use gpulog_log::ring::region::Region;
use gpulog_log::ring::trail::sections::TrailSections;
use gpulog_log::ring::trail::stacks::StackReader;
use gpulog_stacks::{StackId, StackWriter, capture};
use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_int, c_long, c_void};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, mpsc};
use std::time::Duration;
use tempfile::TempDir;

thread_local! {
    static TAKEN: Cell<StackId> = Cell::default();
}

extern "C" fn take() {
    TAKEN.set(capture());
}

/// Stands in front of glibc's. With this variable set it is that of a glibc before 2.35.
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void {
    type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;
    let version = if cfg!(target_arch = "x86_64") { c"GLIBC_2.2.5" } else { c"GLIBC_2.17" };
    // SAFETY: each text ends with a zero, and glibc's function has this type.
    unsafe {
        if CStr::from_ptr(name) == c"_dl_find_object" && !libc::getenv(c"OLD_GLIBC".as_ptr()).is_null() {
            return std::ptr::null_mut();
        }
        let real = libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), version.as_ptr());
        std::mem::transmute::<*mut c_void, Dlsym>(real)(library, name)
    }
}

fn run(command: &mut Command) {
    assert!(command.status().unwrap().success(), "{command:?}");
}

/// A library that is built from a copy of `calls.cpp`.
struct Built(TempDir);

impl Built {
    fn new(flags: &str) -> Built {
        let built = Built(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        fs::write(built.source(), include_str!("calls.cpp")).unwrap();
        built.build(flags);
        built
    }

    fn source(&self) -> PathBuf {
        self.0.path().join("calls.cpp")
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("libcalls.so")
    }

    fn build(&self, flags: &str) {
        let mut compiler = Command::new("g++");
        compiler.args(["-shared", "-fPIC", "-O2", "-Wl,--build-id"]).args(flags.split_whitespace());
        run(compiler.arg(self.source()).arg("-o").arg(self.path()));
    }

    fn load(&self) -> Loaded {
        let path = CString::new(self.path().to_str().unwrap()).unwrap();
        // SAFETY: the library has no constructors.
        let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW) };
        assert!(!handle.is_null());
        Loaded(handle)
    }
}

struct Loaded(*mut c_void);

impl Loaded {
    fn address_of(&self, function: &str) -> *mut c_void {
        // SAFETY: the library is loaded.
        unsafe { libc::dlsym(self.0, CString::new(function).unwrap().as_ptr()) }
    }

    fn call(&self, function: &str, argument: c_long) -> StackId {
        type Entry = extern "C" fn(extern "C" fn(), c_long);
        // SAFETY: all of the library's C functions have this type.
        let entry = unsafe { std::mem::transmute::<*mut c_void, Option<Entry>>(self.address_of(function)) };
        entry.unwrap()(take, argument);
        TAKEN.take()
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // SAFETY: none of its code runs.
        unsafe { libc::dlclose(self.0) };
    }
}

/// For the tests that need no flags of their own.
fn usual() -> Loaded {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("libcalls.so");
        fs::rename(Built::new("").path(), &path).unwrap();
        path
    });
    // SAFETY: the library has no constructors.
    Loaded(unsafe { libc::dlopen(CString::new(BUILT.to_str().unwrap()).unwrap().as_ptr(), libc::RTLD_NOW) })
}

/// A file's section, with its writer and its reader.
struct File(StackWriter, StackReader);

impl File {
    fn new() -> File {
        let sections = TrailSections::collect(|section| Region::anonymous(section.bytes).ok()).unwrap();
        File(StackWriter::new(&sections), StackReader::new(&sections))
    }

    fn read(&self, stack: StackId) -> Stack {
        self.1.read(self.0.store(stack)).unwrap()
    }
}

fn in_library(stack: &Stack) -> Vec<&Frame> {
    stack.frames.iter().filter(|frame| frame.library.as_ref().unwrap().ends_with("/libcalls.so")).collect()
}

fn names(stack: &Stack) -> Vec<&str> {
    in_library(stack).iter().map(|frame| frame.function.as_deref().unwrap_or("?")).collect()
}

#[track_caller]
fn assert_is_whole(stack: &Stack) {
    assert_eq!(stack.missing, None);
    let is_caller = |frame: &Frame| frame.function.as_deref() == Some("unwinding::Loaded::call");
    assert!(stack.frames.iter().any(is_caller), "{stack:#?}");
}

#[track_caller]
fn assert_misses(stack: &Stack, why: &str) {
    assert!(stack.missing.as_ref().is_some_and(|missing| missing.contains(why)), "{stack:#?}");
}

const STEP: &str = "solver::step<float>";
const LEFT: &str = "solver::left";

#[test]
fn optimized_code_is_unwound_with_and_without_frame_pointers() {
    let file = File::new();
    for flags in ["-fomit-frame-pointer", "-fno-omit-frame-pointer -Wl,--build-id=none", "-s"] {
        let built = Built::new(flags);
        let library = built.load();
        // The first of each kind is unwound, and the others are recognized.
        let stacks = [0, 1, 0, 1, 1, 0].map(|is_right| (is_right, library.call("plain", is_right)));
        for (is_right, id) in stacks {
            let stack = file.read(id);
            assert_eq!(id, stacks[is_right as usize].1);
            assert_eq!(names(&stack), [STEP, [LEFT, "solver::right"][is_right as usize], "plain"], "{flags}");
            assert!(in_library(&stack).iter().all(|frame| frame.line.is_none()));
            assert_is_whole(&stack);
        }
    }
}

#[test]
fn a_function_with_no_symbol_gets_no_neighbours_name() {
    let built = Built::new("-s -Wl,--version-script=tests/exports.map");
    let stack = File::new().read(built.load().call("plain", 0));
    assert_eq!(names(&stack), ["?", "?", "plain"]);
    assert_is_whole(&stack);
}

#[test]
fn debug_information_gives_lines_and_inlined_calls() {
    for (flags, is_separate) in [("-g", false), ("-g -gdwarf-4 -gz", false), ("-g", true)] {
        let built = Built::new(flags);
        if is_separate {
            let objcopy = |arguments: &[&str]| run(Command::new("objcopy").args(arguments).current_dir(&built.0));
            objcopy(&["--only-keep-debug", "libcalls.so", "calls.debug"]);
            objcopy(&["--strip-all", "--add-gnu-debuglink=calls.debug", "libcalls.so"]);
        }
        let id = built.load().call("plain", 0);
        let stack = File::new().read(id);
        assert_eq!(names(&stack), ["solver::inlined", STEP, LEFT, "plain"], "{flags}");
        for (frame, name) in in_library(&stack).into_iter().zip(["inlined", "step", "left", "plain"]) {
            let text = include_str!("calls.cpp").lines().nth(frame.line.unwrap() as usize - 1).unwrap().trim();
            assert!(text.ends_with(&format!("// in {name}")), "{frame:?}");
            assert_eq!((frame.file.as_deref(), frame.source.as_deref()), (built.source().to_str(), Some(text)));
        }

        let later = fs::metadata(built.path()).unwrap().modified().unwrap() + Duration::from_secs(1);
        fs::File::open(built.source()).unwrap().set_modified(later).unwrap();
        let stack = File::new().read(id);
        assert!(in_library(&stack).iter().all(|frame| frame.line.is_some() && frame.source.is_none()));
    }
}

#[test]
fn words_that_earlier_calls_left_on_the_stack_mislead_nothing() {
    let (library, file) = (usual(), File::new());
    for bytes in (16..512).step_by(16).cycle().take(64) {
        for (entry, bytes) in [("padded", bytes), ("deep_buffer", 16), ("realigned", bytes)] {
            let stack = file.read(library.call(entry, bytes));
            let through: &[&str] = if entry == "realigned" { &[] } else { &["solver::with_buffer"] };
            assert_eq!(names(&stack), [&[STEP, LEFT], through, &[entry]].concat());
            assert_is_whole(&stack);
        }
    }
}

#[test]
fn another_stack_of_the_same_depth_is_not_taken_for_the_expected_one() {
    let (library, file) = (usual(), File::new());
    for is_right in [0, 0, 0, 1, 1, 1, 0, 1, 0, 0, 1] {
        let side = if is_right == 1 { "solver::right" } else { LEFT };
        assert_eq!(names(&file.read(library.call("plain", is_right))), [STEP, side, "plain"]);
    }
}

#[test]
fn a_library_in_the_place_of_an_unloaded_one_has_its_own_names() {
    for flags in ["", "-Wl,--build-id=none"] {
        let builds = ["first", "other"].map(|entry| (entry, Built::new(&format!("{flags} -DENTRY={entry}"))));
        let (file, mut addresses) = (File::new(), Vec::new());
        for (entry, built) in builds.iter().cycle().take(20) {
            let library = built.load();
            addresses.push(library.address_of(entry));
            // After these, the thread expects this stack from the next library too.
            let stacks = Vec::from_iter((0..3).map(|_| library.call(entry, 0)));
            drop(library);
            stacks.into_iter().for_each(|stack| assert_eq!(names(&file.read(stack)), [STEP, LEFT, entry]));
        }
        assert!(addresses.windows(2).any(|pair| pair[0] == pair[1]), "no address was used again");
    }
}

#[test]
fn a_library_that_was_rebuilt_or_removed_gives_no_names() {
    for flags in ["", "-Wl,--build-id=none"] {
        let built = Built::new(flags);
        let id = built.load().call("plain", 0);
        built.build(&format!("{flags} -g -DENTRY=other"));
        let stack = File::new().read(id);
        assert_eq!(names(&stack), ["?"; 3]);
        assert_misses(&stack, "libcalls.so has changed since it was loaded");

        fs::remove_file(built.path()).unwrap();
        run(Command::new("mkfifo").arg(built.path()));
        assert_misses(&File::new().read(id), "libcalls.so can't be read");
    }
}

#[test]
fn the_stack_ends_at_code_with_no_tables() {
    let built = Built::new("-fno-asynchronous-unwind-tables -fno-exceptions");
    let (bare, library, file) = (built.load(), usual(), File::new());
    for _ in 0..2 {
        let stacks = [bare.call("plain", 0), library.call("generated", 0)].map(|stack| file.read(stack));
        assert_eq!(stacks.each_ref().map(names), [vec![STEP], vec![STEP, LEFT]]);
        stacks.iter().for_each(|stack| assert_misses(stack, "can't unwind"));
    }
}

#[test]
fn only_the_threads_own_stack_is_read() {
    let (library, file) = (usual(), File::new());
    for stack in [library.call("on_fiber", 0), library.call("in_signal", 1)].map(|stack| file.read(stack)) {
        assert_eq!(stack.frames, []);
        assert_misses(&stack, "a fiber's or a signal's stack");
    }
    let stack = file.read(library.call("in_signal", 0));
    assert_eq!(names(&stack)[..2], [STEP, LEFT]);
    assert_misses(&stack, "can't unwind");
}

#[test]
fn a_deep_stack_keeps_its_innermost_frames() {
    let (library, file) = (usual(), File::new());
    let [shallow, deep] = [50, 5_000].map(|depth| file.read(library.call("recursive", depth)));
    assert_eq!(names(&shallow), ["recursive"; 51]);
    assert!(names(&deep).len() > 120);
    assert_misses(&deep, "innermost 128");
}

#[test]
fn a_nearly_full_stack_does_not_overflow() {
    let take_all = || {
        let library = usual();
        Vec::from_iter((0..108).map(|kibibytes| library.call("padded", kibibytes << 10)))
    };
    // The library is built on this thread's larger stack.
    let _library = usual();
    let stacks = std::thread::Builder::new().stack_size(128 << 10).spawn(take_all).unwrap().join().unwrap();
    let file = File::new();
    assert_is_whole(&file.read(stacks[0]));
    assert_misses(&file.read(stacks[107]), "too little stack");
}

#[test]
fn a_forked_child_starts_a_table_of_its_own() {
    // Another test's thread could hold a lock of the loader's at the fork, so this one runs alone.
    if std::env::var_os("IS_ALONE").is_none() {
        let mut alone = Command::new(std::env::current_exe().unwrap());
        let output = alone.args(["--exact", "a_forked_child_starts_a_table_of_its_own"]).env("IS_ALONE", "1").output();
        let text = String::from_utf8(output.unwrap().stdout).unwrap();
        return assert!(text.contains("ok. 1 passed"), "{text}");
    }
    let library = usual();
    let mut is_child = false;
    // Both rounds take the same stack, which the child's thread remembers from its parent.
    for _ in 0..2 {
        let stack = File::new().read(library.call("plain", 0));
        let is_right = names(&stack) == [STEP, LEFT, "plain"];
        // SAFETY: glibc's allocator works in a child, and the child leaves by `_exit`.
        unsafe {
            if is_child {
                libc::_exit((!is_right).into());
            }
            let (child, mut status) = (libc::fork(), 0);
            is_child = child == 0;
            if !is_child {
                assert_eq!((is_right, libc::waitpid(child, &raw mut status, 0), status), (true, child, 0));
                return;
            }
        }
    }
}

/// threadpoolctl's callback is Python code, so it may wait there for a thread that launches with the GIL.
#[test]
fn a_stack_is_taken_while_another_thread_holds_the_loaders_lock() {
    unsafe extern "C" fn call(_: *mut libc::dl_phdr_info, _: usize, work: *mut c_void) -> c_int {
        // SAFETY: this is the closure below.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() };
        1
    }
    let library = usual();
    // SAFETY: all of the library's C functions have this type.
    let entry = unsafe {
        std::mem::transmute::<*mut c_void, extern "C" fn(extern "C" fn(), c_long)>(library.address_of("plain"))
    };
    let ((start, started), (send, taken)) = (mpsc::channel(), mpsc::channel());
    std::thread::spawn(move || {
        for is_right in started {
            entry(take, is_right);
            send.send(TAKEN.take()).unwrap();
        }
    });
    // The first stack finds out that there is no Python. Then come a known stack, and a new one.
    let mut stacks = Vec::new();
    let mut ask = |is_right: c_long| stacks.push((start.send(is_right), taken.recv_timeout(Duration::from_secs(30))).1);
    ask(0);
    let mut work: &mut dyn FnMut() = &mut || [0, 1].into_iter().for_each(&mut ask);
    // SAFETY: `call` takes this very type, which outlives the iteration.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut work).cast()) };
    let file = File::new();
    for (stack, side) in stacks.into_iter().zip([LEFT, LEFT, "solver::right"]) {
        assert_eq!(names(&file.read(stack.unwrap())), [STEP, side, "plain"]);
    }
}

#[test]
fn an_old_glibc_gives_the_same_stacks() {
    let tests = ["optimized_code", "a_library_in_the_place", "the_stack_ends", "a_nearly_full", "a_stack_is_taken"];
    let mut again = Command::new(std::env::current_exe().unwrap());
    let output = again.args(tests).arg("--test-threads=1").env("OLD_GLIBC", "1").output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(text.contains("ok. 5 passed"), "{text}");
}

#[test]
fn the_stubs_that_nvcc_generates_are_folded() {
    if Command::new("nvcc").arg("--version").output().is_err() {
        return println!("SKIPPED the_stubs_that_nvcc_generates_are_folded: nvcc is not on the PATH");
    }
    let built = Built(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
    let runtime = built.0.path().join("runtime.o");
    run(Command::new("g++").args(["-c", "-fPIC", "tests/runtime.cpp", "-o"]).arg(&runtime));
    for flags in [&["-O2", "-g"][..], &["-O2"], &["-g"]] {
        let mut nvcc = Command::new("nvcc");
        nvcc.args(["-shared", "-Xcompiler=-fPIC", "-cudart=none", "-cudadevrt=none", "-arch=compute_75"]).args(flags);
        run(nvcc.arg("tests/launch.cu").arg(&runtime).arg("-o").arg(built.path()));
        let (library, file) = (built.load(), File::new());
        let launches = [("_Z7scatterIfEvPT_", "advance"), ("_Z5relaxi", "advance"), ("_Z3addi", "add")];
        for (index, (kernel, function)) in (0..).zip(launches) {
            let stack = file.1.read_launch(file.0.store(library.call("advance", index)), kernel).unwrap();
            let stack = Stack { frames: in_library(&stack).into_iter().cloned().collect(), missing: None };
            let lines = gpulog_log::render::stack::lines(&stack, 8);
            assert!(lines[0].contains(&format!("`{function}`")), "{flags:?}: {stack:#?}");
            assert_eq!(lines.len(), if function == "add" { 2 } else { 1 }, "{flags:?}: {stack:#?}");
            assert_eq!(lines[0].contains("<<<1, 1>>>"), flags.contains(&"-g"), "{flags:?}: {lines:?}");
        }
    }
}
