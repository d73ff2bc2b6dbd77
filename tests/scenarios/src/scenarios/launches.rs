//! A refused launch is explained, with the numbers and what would fit.

use gpulog::cudarc::driver::{DriverError, LaunchConfig, PushKernelArg, sys};
use gpulog::{Error, ErrorKind, check_launch, explain_launch};

use crate::launch::launch;
use crate::rig::Rig;
use crate::seen::assert_says;

scenarios! {
    both: too_large_a_block;
    gpu: refused_launches;
}

fn too_large_a_block(rig: &Rig) {
    let error = if rig.on_gpu {
        let function = rig.gpu().module.load_function("count").unwrap();
        check_launch(&function, config([1; 3], 2048, 0)).unwrap_err()
    } else {
        rig.failure(rig.builder(), launch!(ring::count, 1, 2048, 1))
    };
    assert_eq!(error.kind(), ErrorKind::Launch);
    assert_says(error, &["too large a block: 2,048 threads", "at most 1,024"]);
}

fn config(grid: [u32; 3], threads: u32, shared_mem_bytes: u32) -> LaunchConfig {
    LaunchConfig { grid_dim: grid.into(), block_dim: (threads, 1, 1), shared_mem_bytes }
}

/// A kernel that holds 200 words at once and may have 168 registers, so that it takes exactly those.
fn greedy_ptx() -> String {
    let loads = (0..200).map(|i| format!("ld.volatile.u32 %r{i}, [%board+{}];\n", 8 + 4 * i));
    let stores = (0..200).map(|i| format!("st.volatile.u32 [%board+{}], %r{i};\n", 8 + 4 * i));
    format!(
        ".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry greedy(.param .u64 board) .maxnreg 168 {{\n\
         .reg .u32 %r<200>;\n.reg .u64 %board;\nld.param.u64 %board, [board];\n{}ret;\n}}",
        loads.chain(stores).collect::<String>()
    )
}

fn refused_launches(rig: &Rig) {
    let gpu = rig.load(&greedy_ptx());
    let function = gpu.module.load_function("greedy").unwrap();
    assert_eq!(function.num_regs().unwrap(), 168);
    let board = std::ptr::from_ref(gpu.board) as u64;
    // SAFETY: the kernel takes a board, and stays within it.
    let launch = |config| unsafe { gpu.stream.launch_builder(&function).arg(&board).launch(config) };
    let refusal = |config| -> Error {
        let error = explain_launch(launch(config).unwrap_err(), &function, config);
        assert_eq!(
            (error.kind(), error.text()),
            (ErrorKind::Launch, check_launch(&function, config).unwrap_err().text())
        );
        error
    };

    let registers = refusal(config([1; 3], 512, 0));
    assert_says(registers, &["out of registers", "168", "needs 86,016", "65,536", "at most 384 threads fit"]);
    assert_says(refusal(config([1; 3], 2048, 0)), &["too large a block: 2,048 threads", "at most 1,024"]);
    assert_says(refusal(config([1, 70_000, 1], 32, 0)), &["too large a grid: 70,000 in y", "at most 65,535"]);
    assert_says(refusal(config([1; 3], 32, 1 << 20)), &["shared memory", "1,048,576"]);

    let fits = config([1; 3], 384, 0);
    check_launch(&function, fits).unwrap();
    launch(fits).unwrap();
    gpu.stream.synchronize().unwrap();
    let unknown = explain_launch(DriverError(sys::CUresult::CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES), &function, fits);
    assert_says(&unknown, &["too many resources requested for launch"]);
    assert!(!unknown.text().contains("out of registers"), "{unknown}");
}
