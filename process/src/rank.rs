//! A process's rank in its job, from the variables that launchers set.
//!
//! MPI and Slurm number *tasks*. A task may start a *worker* for each GPU, and those workers inherit the task's number
//! and differ only in `LOCAL_RANK`.

use std::env;

/// The names of a launcher's variables.
struct Launcher {
    task: &'static str,
    tasks: &'static str,
    /// The task's number on its machine.
    local_task: &'static str,
}

/// In the order that they are tried.
const LAUNCHERS: [Launcher; 3] = [
    Launcher { task: "OMPI_COMM_WORLD_RANK", tasks: "OMPI_COMM_WORLD_SIZE", local_task: "OMPI_COMM_WORLD_LOCAL_RANK" },
    Launcher { task: "PMI_RANK", tasks: "PMI_SIZE", local_task: "MPI_LOCALRANKID" },
    Launcher { task: "SLURM_PROCID", tasks: "SLURM_NTASKS", local_task: "SLURM_LOCALID" },
];

/// What the variables say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    Rank(u32),
    /// The rank is unknown, since nothing says how many workers come before this task's.
    Worker {
        task: Option<u32>,
        local_rank: u32,
    },
    Unknown,
}

fn place(number: impl Fn(&str) -> Option<u32>) -> Place {
    if let Some(rank) = number("RANK") {
        return Place::Rank(rank);
    }
    let found = LAUNCHERS.iter().find_map(|launcher| Some((launcher, number(launcher.task)?)));
    let (launcher, task, local_rank) = match (found, number("LOCAL_RANK")) {
        (None, None) => return Place::Unknown,
        (None, Some(local_rank)) => return Place::Worker { task: None, local_rank },
        (Some((_, task)), None) => return Place::Rank(task),
        (Some((_, 0)), Some(local_rank)) => return Place::Rank(local_rank),
        (Some((launcher, task)), Some(local_rank)) => (launcher, task, local_rank),
    };

    // Many jobs have a task for each GPU, and copy the launcher's local number to `LOCAL_RANK`.
    let (tasks, workers) = (number(launcher.tasks), number("WORLD_SIZE"));
    let shares_machine = local_rank != 0
        || ["OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"].iter().any(|name| number(name) > Some(1))
        || tasks.zip(number("SLURM_NNODES")).is_some_and(|(tasks, machines)| tasks > machines);
    let is_copy = number(launcher.local_task) == Some(local_rank) && shares_machine;
    let workers_per_task = match tasks.zip(workers) {
        Some((tasks, workers)) if tasks == workers => return Place::Rank(task),
        Some((tasks, workers)) if workers.is_multiple_of(tasks) => workers.checked_div(tasks),
        _ if is_copy => return Place::Rank(task),
        _ => number("LOCAL_WORLD_SIZE"),
    };
    match workers_per_task {
        Some(each) if local_rank < each => Place::Rank(task.saturating_mul(each).saturating_add(local_rank)),
        _ => Place::Worker { task: Some(task), local_rank },
    }
}

fn place_of_this_process() -> Place {
    place(|name| env::var(name).ok()?.trim().parse().ok())
}

/// `None` if the variables don't tell.
pub fn of_this_process() -> Option<u32> {
    if let Place::Rank(rank) = place_of_this_process() { Some(rank) } else { None }
}

/// What `%r` stands for. It tells workers apart even if their ranks are unknown.
pub fn for_file_names() -> String {
    match place_of_this_process() {
        Place::Rank(number) | Place::Worker { task: None, local_rank: number } => number.to_string(),
        Place::Worker { task: Some(task), local_rank } => format!("{task}-{local_rank}"),
        Place::Unknown => "0".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place_with(variables: &str) -> Place {
        place(|name| variables.split(' ').find_map(|one| one.strip_prefix(name)?.strip_prefix('=')?.parse().ok()))
    }

    #[test]
    fn workers_of_one_task_get_their_own_ranks() {
        for (variables, rank) in [
            ("RANK=5 SLURM_PROCID=1 LOCAL_RANK=2", 5),
            ("SLURM_PROCID=0 LOCAL_RANK=3", 3),
            ("SLURM_PROCID=0 SLURM_NTASKS=8 SLURM_LOCALID=0 WORLD_SIZE=8 LOCAL_RANK=3", 3),
            ("SLURM_PROCID=1 SLURM_NTASKS=2 SLURM_NNODES=2 SLURM_LOCALID=0 WORLD_SIZE=8 LOCAL_RANK=0", 4),
            ("SLURM_PROCID=2 LOCAL_WORLD_SIZE=4 LOCAL_RANK=1", 9),
            ("OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2 WORLD_SIZE=4 LOCAL_RANK=1", 3),
        ] {
            assert_eq!(place_with(variables), Place::Rank(rank), "{variables}");
        }
    }

    #[test]
    fn a_task_for_each_gpu_keeps_its_number() {
        for variables in [
            "SLURM_PROCID=8",
            "SLURM_PROCID=8 SLURM_NTASKS=16 WORLD_SIZE=16 LOCAL_RANK=0",
            "SLURM_PROCID=8 SLURM_NTASKS=16 SLURM_NNODES=2 SLURM_LOCALID=0 LOCAL_WORLD_SIZE=8 LOCAL_RANK=0",
            "PMI_RANK=8 MPI_LOCALRANKID=2 LOCAL_RANK=2",
        ] {
            assert_eq!(place_with(variables), Place::Rank(8), "{variables}");
        }
    }

    #[test]
    fn a_rank_is_never_guessed() {
        assert_eq!(place_with("SLURM_PROCID=3 LOCAL_RANK=1"), Place::Worker { task: Some(3), local_rank: 1 });
        assert_eq!(place_with("LOCAL_RANK=1"), Place::Worker { task: None, local_rank: 1 });
        assert_eq!(place_with(""), Place::Unknown);
    }
}
