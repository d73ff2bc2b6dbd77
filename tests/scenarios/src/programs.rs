//! Small programs that set nothing, for scenarios to run with settings in the environment and watch from outside.

use std::env;
use std::io::stdout;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

use gpulog::{Error, Logger, OnThrow, WhenFull};

use crate::launch::launch;
use crate::rig::Rig;

/// Runs in the child.
pub fn run(name: &str, on_gpu: bool) -> ExitCode {
    let rig = Rig::new(on_gpu, Path::new(&env::var_os("GPULOG_DIR").unwrap_or_default()));
    let result = program(name, &rig);
    rig.finish();
    result.map_or_else(
        |error| {
            eprintln!("returned {:?}: {}", error.kind(), error.text());
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn program(name: &str, rig: &Rig) -> Result<(), Error> {
    let with_defaults = |launch| rig.run(&rig.try_start(Logger::builder())?, launch);
    match name {
        "levels" => with_defaults(launch!(values::levels, 1, 1, 3)),
        "bounds" => with_defaults(launch!(errors::bounds, 2, 32, 60)),
        "flood" => with_defaults(launch!(ring::count, 125, 80, 100)),
        "locked_stdout" => {
            let _lock = stdout().lock();
            with_defaults(launch!(ring::count, 200, 32, 10))
        }
        "no_synchronize" if rig.on_gpu => {
            let _log = rig.try_start(Logger::builder())?;
            rig.gpu().launch(launch!(ring::count, 200, 32, 1));
            Ok(())
        }
        "no_synchronize" => with_defaults(launch!(ring::count, 200, 32, 1)),
        "own_settings" => {
            let builder = Logger::builder().filter("error").format(gpulog::LineFormat::Plain).capacity(1 << 16);
            let builder = builder.when_full(WhenFull::Wait).on_throw(OnThrow::Exit);
            rig.run(&rig.try_start(builder)?, launch!(values::levels, 1, 1, 3))
        }
        "error_on_console" => {
            let log = rig.try_start(Logger::builder().on_throw(OnThrow::Exit))?;
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    std::io::stdin().lines().next();
                    rig.board().release();
                });
                rig.run(&log, launch!(errors::fail_and_wait, 1, 64, 0))
            })
        }
        "outside_a_launch" => {
            kernels::values::literals(&Default::default(), 3);
            Ok(())
        }
        "illegal_address" => {
            let log = rig.try_start(Logger::builder())?;
            rig.run(&log, launch!("illegal_address", 1, 2, 0x40))?;
            // With core dumps on, that wait may succeed. The driver holds the next kernel until it has written the dump.
            rig.run(&log, launch!(errors::kernel_a, 1, 1, 1))
        }
        "open_gpu" => gpulog::cuda_context(0).map(drop),
        _ => panic!("there is no program `{name}`"),
    }
}

/// How a program ended, and what it wrote.
#[derive(Debug)]
pub struct Ended {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Rig {
    /// A program on this back end, with pipes for its standard streams.
    pub fn program(&self, name: &str) -> Command {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["program", name, if self.on_gpu { "gpu" } else { "cpu" }]).env("GPULOG_DIR", &self.folder);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run_program(&self, name: &str, settings: &[(&str, &str)]) -> Ended {
        self.program(name).envs(settings.iter().copied()).output().unwrap().into()
    }
}

impl From<std::process::Output> for Ended {
    fn from(output: std::process::Output) -> Ended {
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ended { code: output.status.code(), stdout, stderr }
    }
}
