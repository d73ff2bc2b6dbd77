//! Having the driver write core dumps, with no memory in them, to a folder of the run's own.

use anyhow::{Context, Result, ensure};
use gpulog_capture::journal::{Journal, Topic};
use gpulog_coredump::Group;
use gpulog_coredump::report::{self, Warps};
use gpulog_log::{ErrorExt, Postmortem, postmortem};
use gpulog_settings::Settings;
use std::fs::{self, DirEntry, OpenOptions, Permissions};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt, PermissionsExt};
use std::path::{self, Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

/// Never `skip_abort`: with that the driver swallows a fault, and every later call succeeds.
const FLAGS: &str =
    "skip_nonrelocated_elf_images,skip_global_memory,skip_shared_memory,skip_local_memory,skip_constbank_memory";
/// The first CUDA version whose driver knows all of those flags.
const FIRST_WITH_FLAGS: i32 = 12_060;
const FLAGS_VARIABLE: &str = "CUDA_COREDUMP_GENERATION_FLAGS";
/// Older drivers have these switches instead: one leaves the memory out, and the other aborts after the dump.
const OLDER_SWITCHES: [&str; 2] = ["CUDA_ENABLE_LIGHTWEIGHT_COREDUMP", "CUDA_ENABLE_CPU_COREDUMP_ON_EXCEPTION"];
/// The dumps that a verdict spells out, and the lines of each.
const SHOWN: usize = 4;
const LINES: usize = 10;

/// A new folder within `parent`, or else within the temporary folder.
pub fn make_folder(parent: Option<PathBuf>) -> Result<TempDir> {
    let parent = path::absolute(parent.unwrap_or_else(std::env::temp_dir))?;
    ensure!(
        !parent.as_os_str().as_bytes().contains(&b'%'),
        "the driver can't write core dumps to {}, because the path contains a %",
        parent.display()
    );
    let make = || {
        fs::create_dir_all(&parent)?;
        tempfile::Builder::new().prefix("gpulog-cores-").permissions(Permissions::from_mode(0o700)).tempdir_in(&parent)
    };
    make().with_context(|| format!("there is no room for core dumps in {}", parent.display()))
}

/// The one folder of a run. [`clean_up`](Self::clean_up) removes it, unless it has a dump.
#[derive(Debug)]
pub struct Dumps(PathBuf);

impl Dumps {
    pub fn of(journal: &Journal) -> Option<Dumps> {
        journal.read(Topic::Cores).into_iter().next().map(Dumps)
    }

    /// Makes `folder` the run's, unless the run has one.
    pub fn adopt(folder: TempDir, journal: &Journal) -> Dumps {
        journal.add(Topic::Cores, folder.path());
        Dumps::of(journal).filter(|first| first.0 != folder.path()).unwrap_or_else(|| Dumps(folder.keep()))
    }

    /// Sets the variables that make the driver write dumps here.
    pub fn give_to(&self, program: &mut Command, settings: &Settings) {
        self.after_a_fault(program);
        if settings.hang_after.is_some() {
            self.on_request(program);
        }
    }

    fn after_a_fault(&self, program: &mut Command) {
        program.env("CUDA_ENABLE_COREDUMP_ON_EXCEPTION", "1").env("CUDA_COREDUMP_FILE", self.0.join("%p.core"));
        if gpulog_cuda::version() >= Some(FIRST_WITH_FLAGS) {
            program.env(FLAGS_VARIABLE, FLAGS);
            OLDER_SWITCHES.iter().for_each(|name| _ = program.env_remove(name));
        } else {
            program.env_remove(FLAGS_VARIABLE).envs(OLDER_SWITCHES.map(|name| (name, "1")));
        }
    }

    /// Each process then has a pipe, for [`ask`](Self::ask).
    fn on_request(&self, program: &mut Command) {
        program.env("CUDA_ENABLE_USER_TRIGGERED_COREDUMP", "1").env("CUDA_COREDUMP_PIPE", self.0.join("%p.pipe"));
    }

    /// Has a process write its dump, which ends it. Returns whether its driver was listening.
    pub fn ask(&self, pid: u32) -> bool {
        let pipe =
            OpenOptions::new().write(true).custom_flags(libc::O_NONBLOCK).open(self.0.join(format!("{pid}.pipe")));
        // As much as a pipe takes, in case the driver reads through a buffer.
        pipe.and_then(|mut pipe| pipe.write(&[0; 64 << 10])).is_ok()
    }

    /// The commonest fault in a process's dump, if it has written one after a fault.
    pub fn fault_of(&self, pid: u32) -> Option<Group> {
        gpulog_coredump::open(&self.path_of(pid)).ok()?.faults.first.into_iter().next()
    }

    fn path_of(&self, pid: u32) -> PathBuf {
        self.0.join(format!("{pid}.core"))
    }

    /// Whether a fault has ended this ring's context with core dumps on, and the driver has written none.
    pub fn is_missing(&self, log: &Postmortem) -> bool {
        log.errors().iter().any(|error| error.details().is_sticky)
            && postmortem::trail(log).is_some_and(|trail| trail.dumps_core)
            && !self.path_of(log.origin().pid).exists()
    }

    fn entries(&self) -> impl Iterator<Item = DirEntry> {
        fs::read_dir(&self.0).into_iter().flatten().flatten()
    }

    fn files(&self) -> impl Iterator<Item = DirEntry> {
        self.entries().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()))
    }

    /// Whether any process has written a dump.
    pub fn has_any(&self) -> bool {
        self.files().next().is_some()
    }

    /// Removes the pipes, and the folder unless it has a dump.
    pub fn clean_up(&self) {
        let pipes = self.entries().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_fifo()));
        pipes.for_each(|pipe| drop(fs::remove_file(pipe.path())));
        let _ = fs::remove_dir(&self.0);
    }

    /// Cleans up, and returns the dumps that were written, the earliest first.
    pub fn collect(&self) -> Vec<PathBuf> {
        self.clean_up();
        let dumps: Vec<DirEntry> = self.files().collect();
        // The driver makes them by the umask. The folder has kept them private so far, but a dump may be moved.
        dumps.iter().for_each(|dump| drop(fs::set_permissions(dump.path(), Permissions::from_mode(0o600))));
        // The first to fault is the likeliest cause of the others.
        let mut dumps: Vec<_> =
            dumps.iter().map(|dump| (dump.metadata().and_then(|found| found.modified()).ok(), dump.path())).collect();
        dumps.sort();
        dumps.into_iter().map(|(_, path)| path).collect()
    }
}

/// The lines that report the first of these dumps.
pub fn report(dumps: &[PathBuf]) -> Vec<String> {
    dumps.iter().take(SHOWN).flat_map(|path| report_one(path)).collect()
}

fn report_one(path: &Path) -> Vec<String> {
    match gpulog_coredump::open(path) {
        Ok(core) => {
            let heading = format!("the core dump of process {}:", path.file_stem().unwrap_or_default().display());
            let lines = report::lines(&core, Warps::AtFault, LINES).into_iter().map(|line| format!("  {line}"));
            [heading].into_iter().chain(lines).collect()
        }
        Err(error) => vec![format!("{error:#}")],
    }
}
