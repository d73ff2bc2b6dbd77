//! Which process and device a stream of events comes from.

use std::env;

/// The variables in which launchers put a process's rank, in the order that they are tried.
const RANK_VARIABLES: [&str; 4] = ["RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"];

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
    /// The process's rank in its job, from `RANK`, `OMPI_COMM_WORLD_RANK`, `PMI_RANK` or `SLURM_PROCID`.
    pub rank: Option<u32>,
    /// The GPU's ordinal; `None` on the CPU.
    pub device: Option<u32>,
    /// The GPU's name, or `CPU`.
    pub device_name: String,
}

impl Origin {
    pub(crate) fn here(device: Option<u32>, device_name: String) -> Origin {
        let program = env::current_exe().ok().and_then(|path| Some(path.file_name()?.to_string_lossy().into_owned()));
        Origin {
            program: program.unwrap_or_default(),
            host: gethostname::gethostname().to_string_lossy().into_owned(),
            pid: std::process::id(),
            rank: RANK_VARIABLES.iter().find_map(|name| env::var(name).ok()?.trim().parse().ok()),
            device,
            device_name,
        }
    }
}
