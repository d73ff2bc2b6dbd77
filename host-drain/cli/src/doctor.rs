//! `gpulog doctor`, and the self-test that it and the shim start.

use crate::files::ring_folder;
use crate::run::{find_driver, install_shim};
use anyhow::{Result, anyhow, ensure};
use gpulog_capture::cache::Cache;
use gpulog_capture::compiler::Compiler;
use gpulog_capture::cuda::{self, Refused, check};
use gpulog_capture::gpu::Gpu;
use gpulog_capture::trial::{self, Answer};
use gpulog_capture::trust;
use gpulog_host::render::wording::escaped;
use std::io::{self, Write};
use std::path::Path;
use std::{env, fs};

/// Writes each finding as it comes, and remembers whether all were good.
struct Findings {
    all_work: bool,
}

impl Findings {
    fn add(&mut self, name: &str, finding: Result<String>) -> io::Result<()> {
        self.all_work &= finding.is_ok();
        let (mark, text) = finding.map_or_else(|why| ("NO", format!("{why:#}")), |text| ("ok", text));
        writeln!(io::stdout(), "{mark}  {name:<8}{}", escaped(&text))
    }
}

pub fn run() -> Result<bool> {
    let mut findings = Findings { all_work: true };
    findings.add("driver", driver())?;
    if findings.all_work {
        let cache = install_shim();
        findings.add(
            "shim",
            cache.as_ref().map(|cache| cache.shim().display().to_string()).map_err(|why| anyhow!("{why}")),
        )?;
        let compiler = Compiler::load().map_err(|why| anyhow!("{why}, so modules that come as PTX run unchanged"));
        findings.add("PTX", compiler.map(|_| "the driver's compiler is there".to_owned()))?;
        findings.add("rings", rings())?;
        if let Ok(cache) = &cache {
            for gpu in Gpu::all().map_err(words)? {
                findings.add(&format!("GPU {}", gpu.0), try_on(gpu, cache))?;
            }
        }
    }
    Ok(findings.all_work)
}

fn words(refused: Refused) -> anyhow::Error {
    anyhow!(refused.text)
}

fn driver() -> Result<String> {
    let (path, mut version) = (find_driver()?, 0);
    // SAFETY: the second writes to a local.
    unsafe {
        check("start", cuda::cuInit(0)).map_err(words)?;
        check("give its version", cuda::cuDriverGetVersion(&raw mut version)).map_err(words)?;
    }
    Ok(format!("{}, for CUDA {}.{}", path.display(), version / 1_000, version % 1_000 / 10))
}

fn rings() -> Result<String> {
    let folder = ring_folder(None);
    let lacks = |why: String| anyhow!("{}: {why}, so a kill will lose the log: set GPULOG_DIR", folder.display());
    tempfile::tempfile_in(&folder).map_err(|error| lacks(error.to_string()))?;
    let (real, mounts) = (folder.canonicalize()?, fs::read_to_string("/proc/mounts")?);
    let places = mounts.lines().filter_map(|line| line.split(' ').skip(1).take(2).collect::<Vec<_>>().try_into().ok());
    let own = places.filter(|[place, _]: &[&str; 2]| real.starts_with(place)).max_by_key(|[place, _]| place.len());
    ensure!(own.is_some_and(|[_, kind]| kind == "tmpfs"), lacks("the driver takes only files in a tmpfs".to_owned()));
    Ok(format!("{} is a tmpfs", folder.display()))
}

fn try_on(gpu: Gpu, cache: &Cache) -> Result<String> {
    let name = format!("{}, {}", gpu.name(), gpu.arch());
    match trust::try_now(gpu, &env::current_exe()?, cache) {
        Answer::Works(_) if gpu.may_share_faults() => {
            Ok(format!("{name}: printf is captured; assert was not tried, since a fault may reach other processes"))
        }
        Answer::Works(_) => Ok(format!("{name}: printf and assert are captured")),
        Answer::Fails(why) => Err(anyhow!("{name}: programs run unchanged, since the self-test failed: {why}")),
        Answer::Busy(why) => Err(anyhow!("{name}: the self-test could not run: {why}")),
    }
}

pub fn self_test(gpu: u128, answer: &Path) -> Result<bool> {
    trial::run(gpu, answer)?;
    // SAFETY: it has no precondition. The hooks of `exit` would wait for a GPU that may have hung.
    unsafe { libc::_exit(0) }
}
