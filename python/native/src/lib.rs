//! `gpulog._native`, the compiled part of the Python package. `_native.pyi` declares its types.
//!
//! The modules, in the order that data flows:
//! - `shim` calls the process's shim through its C interface, and listens to the shim's events. `bounded_wait` waits
//!   for the kernels of a test. `settings` checks the arguments of `enable`.
//! - `files` reads the same events from a ring file or a recording.
//! - `events` defines batches and messages. `lines`, `columns` and `tensors` convert many messages to text, to Arrow
//!   columns and to arrays. `triton` parses the formats of Triton's `device_print`, and `doubts` detects when the
//!   printed numbers may be wrong.
//! - `logged` has the kernels and the messages of `log_tensor` and `assert_finite`.

mod bounded_wait;
mod columns;
mod doubts;
mod events;
mod files;
mod lines;
mod logged;
mod settings;
mod shim;
mod tensors;
mod triton;

// Importing the package must not turn the GIL back on in a free-threaded Python.
#[pyo3::pymodule(gil_used = false)]
mod _native {
    #[pymodule_export]
    use crate::bounded_wait::wait_at_most;
    #[pymodule_export]
    use crate::columns::columns;
    #[pymodule_export]
    use crate::events::{Batch, Message};
    #[pymodule_export]
    use crate::files::File;
    #[pymodule_export]
    use crate::lines::Lines;
    #[pymodule_export]
    use crate::logged::cpu::CpuScan;
    #[pymodule_export]
    use crate::logged::gpu::{assert_finite_on_gpu, log_on_gpu, preload_tensor_kernels};
    #[pymodule_export]
    use crate::logged::tensor::NamedTensor;
    #[pymodule_export]
    use crate::settings::{check_settings, setting_kinds};
    #[pymodule_export]
    use crate::shim::{Listener, Shim, is_any_shim_loaded, is_driver_loaded};
    #[pymodule_export]
    use crate::tensors::Tensors;

    #[pymodule_export]
    const DEVICE_HEADER: &str = gpulog_headers::DEVICE_HEADER;
    #[pymodule_export]
    const SCRATCH_BYTES: usize = crate::logged::gpu::SCRATCH_BYTES;
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
