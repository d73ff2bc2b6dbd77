//! gpulog from end to end. One set of scenarios serves the CPU and the GPU.
//!
//! `scenarios` holds them. Each gets a `rig`, which launches on either back end (`gpu` is the part that knows CUDA),
//! and checks what was `seen`. Those that watch a whole process from outside start one of the `programs`.
//!
//! A process runs one scenario, since a trap ends its use of the GPU.

mod gpu;
mod programs;
mod rig;
mod scenarios;
mod seen;

use std::env;
use std::process::ExitCode;

use rig::Rig;

const USAGE: &str = "\
Usage: gpulog-scenarios list cpu|gpu       Name the scenarios of a back end
       gpulog-scenarios run NAME cpu|gpu   Run one, and exit with 0 if it passes
       gpulog-scenarios gpu                Name the GPU, or fail if there is none";

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["list", back_end @ ("cpu" | "gpu")] => {
            scenarios::all(back_end == "gpu").for_each(|(name, _)| println!("{name}"))
        }
        ["run", name, back_end @ ("cpu" | "gpu")] => {
            let Some((_, scenario)) = scenarios::all(back_end == "gpu").find(|(known, _)| *known == name) else {
                eprintln!("there is no scenario `{name}` for the {back_end}");
                return ExitCode::from(2);
            };
            forget_settings();
            let folder = tempfile::Builder::new().prefix("gpulog-test-").tempdir_in("/dev/shm").unwrap();
            let rig = Rig::new(back_end == "gpu", folder.path());
            scenario(&rig);
            rig.finish();
        }
        ["program", name, back_end] => return programs::run(name, back_end == "gpu"),
        ["gpu"] => match gpulog::cuda_context(0) {
            Ok(context) => println!("GPU: {}", context.name().unwrap_or_default()),
            Err(error) => {
                eprintln!("no GPU: {error}");
                return ExitCode::FAILURE;
            }
        },
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    }
    ExitCode::SUCCESS
}

/// Scenarios count on the defaults, whatever the caller's shell has set.
fn forget_settings() {
    for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"GPULOG")) {
        // SAFETY: no other thread has started.
        unsafe { env::remove_var(name) };
    }
}
