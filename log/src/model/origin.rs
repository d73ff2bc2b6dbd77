//! Which process and device a stream of events comes from.

use gpulog_process::rank;
use std::env;

/// The process and the device that an event comes from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// The program's file name.
    pub program: String,
    /// The host name of the machine.
    pub host: String,
    /// The process ID.
    pub pid: u32,
    /// The process's rank in its job, from `RANK` or the environment variables of MPI or Slurm. `None` if no variable
    /// gives a rank.
    pub rank: Option<u32>,
    /// The GPU's ordinal, or `None` on the CPU.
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
