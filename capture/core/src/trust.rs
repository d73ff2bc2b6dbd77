//! Whether linking works on a GPU with this driver. The first process to ask runs the trial for all, and its answer is
//! remembered unless the GPU was only busy.

use crate::cache::{self, Cache};
use crate::gpu::Gpu;
use crate::journal::Topic;
use crate::plan::Plan;
use crate::trial::Answer;
use gpulog_cubin::Writer;
use gpulog_host::process::turn::Turn;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, io, thread};

/// The command's hidden verb. It takes a GPU's UUID and the file for the answer.
pub const VERB: &str = "self-test";
/// A trial takes about a second on an idle machine.
const TRIAL_TIMEOUT: Duration = Duration::from_secs(60);

/// The starts of the variables that a trial is not to see: they would change its `Logger`, put a tool in its way, or
/// leave a core dump of its assertion.
const WITHHELD: [&str; 6] =
    ["GPULOG", "LD_PRELOAD", "NV_SANITIZER", "CUDA_INJECTION", "CUDA_ENABLE_", "CUDA_DEVICE_WAITS_ON_EXCEPTION"];

fn answer_name(gpu: Gpu) -> String {
    format!("{}-{}", gpu.arch(), cache::name_for(&[gpu.name().as_bytes()]))
}

/// The writer for a GPU, or why it is not to be used there.
pub fn writer_for(gpu: Gpu, plan: &Plan) -> Result<Writer, String> {
    let name = answer_name(gpu);
    let remembered = || plan.cache.read(&name).and_then(|bytes| Answer::from_bytes(&bytes));
    let answer = remembered().unwrap_or_else(|| {
        let file = File::create(plan.cache.folder().join(format!("{name}.lock")));
        let _turn = file.ok().and_then(|file| Turn::within(&file, 2 * TRIAL_TIMEOUT));
        remembered().unwrap_or_else(|| try_once_a_run(gpu, &name, plan))
    });
    match answer {
        Answer::Works(cubin) => Writer::parse(&cubin).map_err(|why| why.to_string()),
        Answer::Fails(why) => Err(format!("the self-test failed on the {}: {why}", gpu.name())),
        Answer::Busy(why) => Err(format!("the self-test could not run on the {}: {why}", gpu.name())),
    }
}

fn try_once_a_run(gpu: Gpu, name: &str, plan: &Plan) -> Answer {
    let earlier = plan.journal.read(Topic::Busy);
    if let Some(why) = earlier.iter().find_map(|entry| entry.to_str()?.strip_prefix(name)) {
        return Answer::Busy(why.to_owned());
    }
    let answer = if gpu.is_exclusive() {
        // The program has that GPU already, or would be refused it meanwhile.
        Answer::Busy("it takes one process at a time, so run `gpulog doctor` once while it is free".to_owned())
    } else {
        try_now(gpu, &plan.command, &plan.cache)
    };
    if let Answer::Busy(why) = &answer {
        plan.journal.add(Topic::Busy, format!("{name}{why}"));
    }
    answer
}

/// Runs the trial with the `gpulog` command, whatever is remembered, and remembers its answer.
pub fn try_now(gpu: Gpu, command: &Path, cache: &Cache) -> Answer {
    let answer = in_another_process(gpu, command, cache)
        .unwrap_or_else(|error| Answer::Busy(format!("{} could not be started: {error}", command.display())));
    if !matches!(answer, Answer::Busy(_)) {
        // If it can't be kept, the next run tries again.
        let _ = cache.write(&answer_name(gpu), &answer.to_bytes());
    }
    answer
}

/// The answer comes in a file. A pipe could leak into a child that the program forks meanwhile, and never end.
fn in_another_process(gpu: Gpu, command: &Path, cache: &Cache) -> io::Result<Answer> {
    let (answer, mut trial) = (tempfile::NamedTempFile::new_in(cache.folder())?, Command::new(command));
    trial.args([VERB, &gpu.uuid().to_string()]).arg(answer.path());
    let is_withheld = |name: &[u8]| WITHHELD.iter().any(|start| name.starts_with(start.as_bytes()));
    for (name, _) in env::vars_os().filter(|(name, _)| is_withheld(name.as_bytes())) {
        trial.env_remove(name);
    }
    // In a group of its own, so that Ctrl-C does not look like a crash.
    trial.process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let was_stopped = wait_within(trial.spawn()?, TRIAL_TIMEOUT);
    let answer = Answer::from_bytes(&fs::read(answer.path())?).filter(|_| !was_stopped);
    Ok(answer.unwrap_or_else(|| Answer::Busy("its process ended early".to_owned())))
}

/// Returns whether someone else has ended it, as a scheduler does that cancels a job.
fn wait_within(mut trial: Child, limit: Duration) -> bool {
    let began = Instant::now();
    while began.elapsed() < limit {
        match trial.try_wait() {
            Ok(None) => thread::sleep(Duration::from_millis(5)),
            Ok(Some(status)) => return matches!(status.signal(), Some(libc::SIGKILL | libc::SIGTERM | libc::SIGINT)),
            // The program has reaped it, or ignores its children.
            Err(_) => return false,
        }
    }
    let _ = trial.kill();
    false
}
