//! `Logger`s and modules, as they come and go.

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr;

use gpulog::cudarc::driver::{result, sys};
use gpulog::{ErrorKind, Event};

use crate::gpu::{Gpu, ptx};
use crate::launch::launch;
use crate::rig::Rig;
use crate::seen::{Seen, assert_says};

scenarios! {
    both: second_logger, no_room_for_the_file;
    gpu: logger_dropped_during_kernel, no_logger, module_without_gpulog, other_wire_version, two_modules, raw_handles,
        library, attach_and_detach, two_contexts, drop_during_a_capture;
}

fn second_logger(rig: &Rig) {
    for _ in 0..3 {
        assert_eq!(rig.printed(launch!(ring::count, 1, 1, 2)).texts(), ["0 0", "0 1"]);
        assert_eq!(rig.folder.read_dir().unwrap().count(), 0);
        if rig.on_gpu {
            // The module has outlived its `Logger`. A write to the freed ring would be an illegal address.
            rig.gpu().launch(launch!(ring::count, 8, 32, 100));
            rig.gpu().stream.synchronize().unwrap();
        }
    }
}

fn logger_dropped_during_kernel(rig: &Rig) {
    let (gpu, board) = (rig.gpu(), rig.board());
    let (log, mut events) = rig.start(rig.builder());
    let file = log.path().unwrap().to_owned();
    gpu.launch(launch!(ring::print_until_told, 1, 1, 0));
    let reader = std::thread::spawn(move || {
        std::iter::from_fn(|| events.recv()).find(|event| matches!(event, Event::Notice(_)))
    });
    drop(log);
    assert_says(format!("{:?}", reader.join().unwrap()), &["while a kernel still runs"]);
    assert!(file.exists());

    // Enough to fill the ring that nobody drains any more.
    let calls = board.get(0);
    while board.get(0) < calls + 300_000 && !board.gave_up() {
        std::thread::yield_now();
    }
    board.set(1, 1);
    gpu.stream.synchronize().unwrap();
    assert_eq!(rig.printed(launch!(ring::count, 1, 1, 2)).texts(), ["0 0", "0 1"]);
}

fn no_logger(rig: &Rig) {
    let gpu = rig.gpu();
    gpu.launch(launch!(ring::count, 8, 32, 100));
    gpu.launch(launch!(errors::bounds, 2, 32, 64));
    gpu.stream.synchronize().unwrap();
    assert_eq!(rig.board().get(63), 64);
    gpu.launch(launch!(errors::bounds, 2, 32, 60));
    assert_eq!(gpu.stream.synchronize().unwrap_err().0, sys::CUresult::CUDA_ERROR_LAUNCH_FAILED);
}

fn module_without_gpulog(rig: &Rig) {
    rig.load(
        ".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry plain(.param .u64 a, .param .u32 n) { ret; }",
    );
    let (result, seen) = rig.observe(rig.builder(), launch!("plain", 1, 1, 0));
    result.unwrap();
    assert_says(seen.notices.join("\n"), &["no gpulog in it"]);
}

fn other_wire_version(rig: &Rig) {
    let (before, after) = ptx!("quiet").split_once("gpulog_link[2] = {").unwrap();
    let (version, after) = after.split_once(',').unwrap();
    rig.load(&format!("{before}gpulog_link[2] = {{999,{after}"));
    let error = rig.try_start(rig.builder()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Module);
    assert_says(error, &["version 999", &format!("version {version}"), "rebuild"]);
}

fn two_modules(rig: &Rig) {
    let (log, mut events) = rig.start(rig.exiting());
    let other = Gpu::new(ptx!("quiet"));
    log.attach(&other.module).unwrap();
    let launch = launch!(switches::print_and_throw, 1, 1, 3);
    other.launch_on(&rig.gpu().stream, launch).unwrap();
    assert_eq!(rig.run(&log, launch).unwrap_err().others().len(), 1);
    assert_eq!(Seen::queued(&mut events).texts(), ["error", "warn", "error", "warn", "info", "n + 1 = 4"]);
}

fn raw_handles(rig: &Rig) {
    let (ptx, name) = (CString::new(ptx!("all")).unwrap(), c"count".to_owned());
    let (mut board, mut n) = (8u64, 2u32);
    let mut arguments = [(&raw mut board).cast(), (&raw mut n).cast()];
    result::init().unwrap();
    // SAFETY: the context and the module are never released, and the kernel does not use its board.
    unsafe {
        let context = result::primary_ctx::retain(result::device::get(0).unwrap()).unwrap();
        result::ctx::set_current(context).unwrap();
        let module = result::module::load_data(ptx.as_ptr().cast()).unwrap();
        let log = rig.builder().cuda_raw(context).unwrap();
        log.attach_raw(module).unwrap();
        let mut events = log.subscribe();
        let function = result::module::get_function(module, name).unwrap();
        result::launch_kernel(function, (1, 1, 1), (1, 1, 1), 0, ptr::null_mut(), &mut arguments).unwrap();
        log.synchronize_raw(ptr::null_mut()).unwrap();
        assert_eq!(Seen::queued(&mut events).texts(), ["0 0", "0 1"]);
    }
}

/// A function of the driver's that cudarc lacks, since the scenarios build it for CUDA 11.
///
/// # Safety
/// `F` must be a pointer to a function of that signature.
unsafe fn driver_function<F>(name: &CStr) -> F {
    // SAFETY: both names end with a zero, and the caller vouches for the signature.
    unsafe {
        let address = libc::dlsym(libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_NOW), name.as_ptr());
        assert!(!address.is_null(), "the driver has no {name:?}");
        std::mem::transmute_copy(&address)
    }
}

fn library(rig: &Rig) {
    type Library = *mut c_void;
    /// Behind the image come two lists of options, each as its names, its values and its length.
    type Load =
        unsafe extern "C" fn(&mut Library, *const c_char, usize, usize, u32, usize, usize, u32) -> sys::CUresult;
    type GetKernel = unsafe extern "C" fn(&mut sys::CUfunction, Library, *const c_char) -> sys::CUresult;
    type Unload = unsafe extern "C" fn(Library) -> sys::CUresult;

    let (gpu, ptx) = (rig.gpu(), CString::new(ptx!("all")).unwrap());
    let log = rig.builder().cuda(&gpu.context).unwrap();
    let mut events = log.subscribe();
    let (mut board, mut n) = (8u64, 2u32);
    let mut arguments = [(&raw mut board).cast(), (&raw mut n).cast()];
    let (mut library, mut kernel) = (ptr::null_mut(), ptr::null_mut());
    gpu.context.bind_to_thread().unwrap();
    // SAFETY: the signatures are those of `cuda.h`, the library is unloaded only once it is detached, and the kernel
    // does not use its board.
    unsafe {
        driver_function::<Load>(c"cuLibraryLoadData")(&mut library, ptx.as_ptr(), 0, 0, 0, 0, 0, 0).result().unwrap();
        // Before anything has made the driver load it into this context.
        log.attach_library(library).unwrap();
        driver_function::<GetKernel>(c"cuLibraryGetKernel")(&mut kernel, library, c"count".as_ptr()).result().unwrap();
        let mut launch = || {
            result::launch_kernel(kernel, (1, 1, 1), (1, 1, 1), 0, ptr::null_mut(), &mut arguments).unwrap();
            log.synchronize_raw(ptr::null_mut()).unwrap();
        };
        launch();
        log.detach_library(library).unwrap();
        launch();
        driver_function::<Unload>(c"cuLibraryUnload")(library).result().unwrap();
    }
    assert_eq!(Seen::queued(&mut events).texts(), ["0 0", "0 1"]);
}

fn attach_and_detach(rig: &Rig) {
    let gpu = rig.gpu();
    let (log, function) = (rig.builder().cuda(&gpu.context).unwrap(), gpu.module.load_function("count").unwrap());
    let mut events = log.subscribe();
    type Change<'a> = &'a (dyn Fn() -> Result<(), gpulog::Error> + Sync);
    let changes: [(Change, usize); 4] = [
        (&|| log.attach(&gpu.module), 2),
        (&|| log.detach(&gpu.module), 0),
        (&|| log.attach_function(&function), 2),
        (&|| log.detach_function(&function), 0),
    ];
    for (change, messages) in changes {
        // On a thread with no current context.
        std::thread::scope(|scope| scope.spawn(change).join().unwrap()).unwrap();
        rig.run(&log, launch!(ring::count, 1, 1, 2)).unwrap();
        assert_eq!(Seen::queued(&mut events).messages.len(), messages);
    }
}

fn two_contexts(rig: &Rig) {
    let (first, mut first_events) = rig.start(rig.builder());
    let context = gpulog::cudarc::driver::CudaContext::new_non_primary(0, 0).unwrap();
    let other = Gpu::in_context(context, ptx!("quiet"));
    let second = rig.exiting().cuda(&other.context).unwrap();
    assert_eq!(first.attach(&other.module).unwrap_err().kind(), ErrorKind::Module);
    second.attach(&other.module).unwrap();
    other.launch(launch!(switches::print_and_throw, 1, 1, 3));
    rig.run(&first, launch!(ring::count, 1, 1, 2)).unwrap();
    let error = second.synchronize(&other.stream).unwrap_err();
    assert_eq!((error.text(), error.device(), second.stats().delivered), ("thrown", Some(0), 2));
    assert_eq!(Seen::queued(&mut first_events).texts(), ["0 0", "0 1"]);
}

fn drop_during_a_capture(rig: &Rig) {
    let (gpu, (log, mut events)) = (rig.gpu(), rig.start(rig.builder()));
    gpu.launch_on(&gpu.context.new_stream().unwrap(), launch!(ring::count, 100, 32, 10)).unwrap();
    let graph = gpu.capture_with(launch!(ring::count, 1, 1, 1), || drop(log));
    assert_eq!(Seen::queued(&mut events).messages.len(), 32_000);
    graph.launch().unwrap();
    gpu.stream.synchronize().unwrap();
    assert_eq!(rig.folder.read_dir().unwrap().count(), 0);
}

fn no_room_for_the_file(rig: &Rig) {
    // The kernels first, since the driver keeps what it compiles in a file.
    assert_eq!(rig.printed(launch!(ring::count, 1, 1, 1)).texts(), ["0 0"]);
    let limit = libc::rlimit { rlim_cur: 8 << 20, rlim_max: 8 << 20 };
    // SAFETY: a system call that reads a local. This process is the scenario's own.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &raw const limit) }, 0);
    let (log, mut events) = rig.start(rig.builder());
    rig.run(&log, launch!(ring::count, 1, 1, 2)).unwrap();
    let seen = Seen::queued(&mut events);
    assert_eq!((seen.texts(), seen.notices.len(), log.path()), (vec!["0 0".into(), "0 1".into()], 1, None));
    assert_says(seen.notices[0].clone(), &["a kill will lose the log"]);
    assert_eq!(rig.folder.read_dir().unwrap().count(), 0);
}
