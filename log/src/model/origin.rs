//! Which process and device a stream of events comes from.

use gpulog_process::rank;
use std::env;

/// The process and device that a `Logger` served.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// The program's file name.
    pub program: String,
    /// The machine's name.
    pub host: String,
    /// The process ID.
    pub pid: u32,
    /// The process's rank in its job, from `RANK` or the variables of MPI or Slurm; `None` if they don't tell.
    pub rank: Option<u32>,
    /// The GPU's ordinal; `None` on the CPU.
    pub device: Option<u32>,
    /// The GPU's name, or `CPU`.
    pub device_name: String,
}

/// The origin of a `Logger` that this process makes for a device.
pub fn of_this_process(device: Option<u32>, device_name: String) -> Origin {
    let program = env::current_exe().ok().and_then(|path| Some(path.file_name()?.to_string_lossy().into_owned()));
    Origin {
        program: program.unwrap_or_default(),
        host: gethostname::gethostname().to_string_lossy().into_owned(),
        pid: std::process::id(),
        rank: rank::of_this_process(),
        device,
        device_name,
    }
}
