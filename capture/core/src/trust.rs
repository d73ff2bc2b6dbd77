//! Whether linking works on a GPU with this driver. The first process to ask runs the trial for all, and its answer is
//! remembered unless the GPU was only busy.

use crate::cache::{self, Cache};
use crate::compiler::arch_of;
use crate::hidden_child::{self, Ending};
use crate::journal::Topic;
use crate::plan::Plan;
use crate::tools;
use crate::trial::{Answer, Scope};
use gpulog_cubin::{SyscallStack, Writer};
use gpulog_cuda::{Device, library};
use gpulog_process::files;
use gpulog_process::turn::Turn;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::Duration;
use std::{env, io};
use tempfile::NamedTempFile;

/// The command's hidden verb. It takes the driver's file, a GPU's UUID, the file for the answer, and perhaps `--trap`.
pub const VERB: &str = "self-test";
/// A trial takes about a second on an idle machine.
const TRIAL_TIMEOUT_SECONDS: u32 = 60;
/// How long a process waits for the trial that another one runs.
const TURN_TIMEOUT: Duration = Duration::from_secs(2 * TRIAL_TIMEOUT_SECONDS as u64);

/// The starts of the variables that a trial is not to see: they would change its `Logger`, put a tool in its way, or
/// leave a core dump of its assertion.
const WITHHELD: [&str; 6] =
    ["GPULOG", "LD_PRELOAD", "NV_SANITIZER", "CUDA_INJECTION", "CUDA_ENABLE_", "CUDA_DEVICE_WAITS_ON_EXCEPTION"];

fn answer_name(gpu: Device) -> String {
    format!("{}-{}", arch_of(gpu), cache::name_for(&[gpu.name().as_bytes()]))
}

/// The writer for a GPU, or why it is not to be used there.
pub(crate) fn writer_for(gpu: Device, plan: &Plan, cache: &Cache) -> Result<Writer, String> {
    let name = answer_name(gpu);
    let remembered = || cache.read(&name).and_then(|bytes| Answer::from_bytes(&bytes));
    let answer = remembered().unwrap_or_else(|| {
        let file = files::open_with(|| File::create(cache.folder().join(format!("{name}.lock"))));
        let _turn = file.ok().and_then(|file| files::sparing_stdio(|| Turn::within(&file, TURN_TIMEOUT)));
        remembered().unwrap_or_else(|| try_once_a_run(gpu, plan, cache))
    });
    match answer {
        Answer::Works { cubin, stack } => {
            // The code that a tool adds would overrun the vendor's stack, into the kernel's own.
            let stack = if tools::is_instrumenter_loaded() { SyscallStack::default() } else { stack };
            Writer::parse(&cubin, stack).map_err(|why| why.to_string())
        }
        Answer::Fails(why) => Err(format!("the self-test failed on the {}: {why}", gpu.name())),
        Answer::Busy(why) => Err(format!("the self-test could not run on the {}: {why}", gpu.name())),
    }
}

fn try_once_a_run(gpu: Device, plan: &Plan, cache: &Cache) -> Answer {
    let name = cache.folder().join(answer_name(gpu)).display().to_string();
    let earlier = plan.journal.read(Topic::Busy);
    if let Some(why) = earlier.iter().find_map(|entry| entry.to_str()?.strip_prefix(&name)) {
        return Answer::Busy(why.to_owned());
    }
    let answer = if gpu.is_exclusive() {
        // The program has that GPU already, or would be refused it meanwhile.
        Answer::Busy("it accepts only one process at a time, so run `gpulog doctor` once while it is free".to_owned())
    } else {
        try_now(gpu, Scope::Harmless, &plan.command, cache)
    };
    if let Answer::Busy(why) = &answer {
        plan.journal.add(Topic::Busy, format!("{name}{why}"));
    }
    answer
}

/// Runs the trial with the `gpulog` command, whatever is remembered, and remembers its answer.
pub fn try_now(gpu: Device, scope: Scope, command: &Path, cache: &Cache) -> Answer {
    let answer = in_another_process(gpu, scope, command, cache)
        .unwrap_or_else(|error| Answer::Busy(format!("{} could not be started: {error}", command.display())));
    if !matches!(answer, Answer::Busy(_)) {
        // If it can't be kept, the next run tries again.
        let _ = cache.write(&answer_name(gpu), &answer.to_bytes());
    }
    answer
}

/// The answer comes in a file. A pipe could leak into a child that the program forks meanwhile, and never end.
fn in_another_process(gpu: Device, scope: Scope, command: &Path, cache: &Cache) -> io::Result<Answer> {
    let driver = library::path().ok_or_else(|| io::Error::other("the driver's file can't be found"))?;
    let answer = files::sparing_stdio(|| NamedTempFile::new_in(cache.folder()))?.into_temp_path();
    let mut arguments: Vec<OsString> =
        vec![command.into(), VERB.into(), (&driver).into(), gpu.uuid().to_string().into(), (&answer).into()];
    if scope == Scope::WithTrap {
        arguments.push("--trap".into());
    }
    let ending = hidden_child::run(arguments, environment(&driver), TRIAL_TIMEOUT_SECONDS)?;
    // Someone else has ended it, as a scheduler does that cancels a job.
    let was_stopped = matches!(
        ending,
        Ending::Status(status) if matches!(status.signal(), Some(libc::SIGKILL | libc::SIGTERM | libc::SIGINT))
    );
    let answer = Answer::from_bytes(&files::read(&answer)?).filter(|_| !was_stopped);
    Ok(answer.unwrap_or_else(|| Answer::Busy("its process ended early".to_owned())))
}

/// The trial's variables, each as `NAME=value`.
fn environment(driver: &Path) -> Vec<OsString> {
    const SEARCH_PATH: &str = "LD_LIBRARY_PATH";
    // The driver loads its compiler by name. This process may have found both through an RPATH, which the trial lacks.
    let folders = [driver.parent().map(OsString::from), env::var_os(SEARCH_PATH).filter(|folders| !folders.is_empty())];
    let search_path = folders.into_iter().flatten().collect::<Vec<_>>().join(OsStr::new(":"));
    let is_withheld = |name: &OsStr| WITHHELD.iter().any(|start| name.as_bytes().starts_with(start.as_bytes()));
    let kept = env::vars_os().filter(|(name, _)| name != SEARCH_PATH && !is_withheld(name));
    kept.chain([(SEARCH_PATH.into(), search_path)]).map(|(name, value)| [name, value].join(OsStr::new("="))).collect()
}
