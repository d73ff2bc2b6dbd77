//! What was printed survives a trap and an illegal address.

use gpulog::{ErrorKind, LossCause};

use crate::launch::launch;
use crate::rig::Rig;
use crate::seen::{assert_says, sorted};

scenarios! {
    both: print_then_trap, trap_amid_prints, flood_then_throw;
    gpu: illegal_address, assertion_then_illegal_address, core_dump_has_the_rust_line;
}

fn print_then_trap(rig: &Rig) {
    let (result, seen) = rig.observe(rig.builder(), launch!(ring::print_then_trap, 1, 256, 0));
    assert_eq!(sorted(seen.texts()), sorted((0..256).map(|i| format!("last words of {i}"))));
    assert_eq!(seen.lost, []);
    let error = result.unwrap_err();
    assert_eq!((error.kind(), error.kernel()), (ErrorKind::Fault, None));
    assert_eq!(error.last_kernels(), ["print_then_trap"]);
    assert_eq!(error.last_messages().last().unwrap().text(), *seen.texts().last().unwrap());
    assert_says(&error, &[error.driver_error().unwrap(), "last messages:"]);
    assert!(error.kept_file().unwrap().exists());
}

fn trap_amid_prints(rig: &Rig) {
    let (result, seen) = rig.observe(rig.builder(), launch!(ring::trap_amid_prints, 1, 288, 2000));
    assert_eq!(result.unwrap_err().kind(), ErrorKind::Fault);
    let counters = seen.counters(288);
    assert!(rig.board().get(0) >= 50);
    for i in 0..256 {
        let own = counters.get(&i).map_or(&[][..], Vec::as_slice);
        assert!(own.iter().copied().eq(0..own.len() as u32), "thread {i} has a gap");
        let returned = rig.board().get(i) as usize;
        assert!(own.len() >= returned, "thread {i} finished {returned} calls, and {} arrived", own.len());
    }
    assert!(seen.lost.iter().all(|lost| lost.cause == LossCause::Incomplete), "{:?}", seen.lost);
    println!("{} messages arrived; holes: {:?}", seen.messages.len(), seen.lost);
}

fn flood_then_throw(rig: &Rig) {
    let (result, seen) = rig.observe(rig.builder().capacity(64 << 10), launch!(errors::print_then_fail, 1, 64, 5000));
    let error = result.unwrap_err();
    assert_eq!((error.kind(), error.text()), (ErrorKind::Assertion, "n == u32::MAX: after 5000 steps"));
    let failed = error.threads()[0];
    assert!(seen.texts_of(failed.block, failed.thread).into_iter().eq((0..5000).map(|k| format!("step {k}"))));
    assert!(!error.last_messages().is_empty());
}

fn illegal_address(rig: &Rig) {
    let (log, _events) = rig.start(rig.builder());
    rig.gpu().launch(launch!(errors::kernel_a, 1, 1, 1));
    let error = rig.run(&log, launch!("illegal_address", 1, 2, 0x40)).unwrap_err();
    assert_eq!((error.kind(), error.kernel()), (ErrorKind::Fault, None));
    assert_eq!(error.last_kernels(), ["illegal_address", "kernel_a"]);
    assert_eq!(error.last_messages().iter().map(|message| message.text()).collect::<Vec<_>>(), ["storing to 0x40"; 2]);
    assert_says(error.driver_error().unwrap(), &["illegal"]);
    assert_eq!(log.synchronize(&rig.gpu().stream).unwrap_err().kind(), ErrorKind::Fault);
}

fn assertion_then_illegal_address(rig: &Rig) {
    let error = rig.failure(rig.exiting(), launch!("fail_then_fault", 1, 64, 0x40));
    assert_eq!((error.kind(), error.kernel()), (ErrorKind::Assertion, Some("fail_then_fault")));
    assert_eq!(error.others().iter().map(|other| other.kind()).collect::<Vec<_>>(), [ErrorKind::Fault]);
    assert_says(&error, &["gone", "illegal"]);
}

/// The module is loaded as the docs show, with no option for the driver's compiler.
fn core_dump_has_the_rust_line(rig: &Rig) {
    let dump = rig.folder.join("gpu.core");
    let no_memory = "skip_nonrelocated_elf_images,skip_global_memory,skip_shared_memory,skip_local_memory";
    let settings = [
        ("CUDA_ENABLE_COREDUMP_ON_EXCEPTION", "1"),
        ("CUDA_COREDUMP_GENERATION_FLAGS", no_memory),
        ("CUDA_COREDUMP_FILE", dump.to_str().unwrap()),
    ];
    let ended = rig.run_program("illegal_address", &settings);
    assert!(dump.exists(), "{ended:?}");
    let core = gpulog_coredump::Core::read(std::fs::File::open(dump).unwrap()).unwrap();
    let (file, line) = core.faults.first[0].frames[0].line.clone().expect("the driver kept no lines");
    let store =
        include_str!("../../../kernels/src/ring.rs").lines().position(|line| line.contains("write_volatile(1)"));
    assert!(file.ends_with("/kernels/src/ring.rs"), "{file}");
    assert_eq!(line, store.unwrap() as u64 + 1);
}
