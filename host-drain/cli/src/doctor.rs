//! `gpulog doctor`, and the self-test that it and the shim start.

use crate::files::ring_folder;
use anyhow::{Context, Result, anyhow, ensure};
use gpulog_capture::cache::Cache;
use gpulog_capture::compiler::arch_of;
use gpulog_capture::trial::{self, Answer, Scope};
use gpulog_capture::{interface, trust};
use gpulog_cuda::compiler::PtxCompiler;
use gpulog_cuda::{self as cuda, Device, OrRefused};
use gpulog_log::render::wording::escaped;
use gpulog_run::preload::{find_driver, install_shim, preload};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// The command's hidden verb for [`try_lookup`].
pub const LOOKUP_VERB: &str = "try-lookup";
/// Some of the functions that the shim has to stand in front of, with the CUDA version that brought each.
const LOOKED_UP: [(&CStr, c_int); 6] = [
    (c"cuGetProcAddress", 11_030),
    (c"cuModuleLoadData", 2_000),
    (c"cuLibraryLoadData", 12_000),
    (c"cuLaunchKernel", 4_000),
    (c"cuCtxSynchronize", 2_000),
    (c"cuMemcpyDtoH", 3_020),
];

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
        let installed = install();
        findings.add(
            "shim",
            installed.as_ref().map(|(_, shim)| shim.display().to_string()).map_err(|why| anyhow!("{why}")),
        )?;
        if let Ok((_, shim)) = &installed {
            findings.add("lookup", lookup(shim))?;
        }
        let compiler = PtxCompiler::load().map_err(|why| anyhow!("{why}, so modules that come as PTX run unchanged"));
        findings.add("PTX", compiler.map(|_| "the driver's PTX compiler is available".to_owned()))?;
        findings.add("rings", rings())?;
        if let Ok((cache, _)) = &installed {
            for gpu in Device::all().or_refused("count the GPUs")? {
                findings.add(&format!("GPU {}", gpu.0), try_on(gpu, cache))?;
            }
        }
    }
    Ok(findings.all_work)
}

fn install() -> Result<(Cache, PathBuf)> {
    let shim = install_shim()?;
    let cache = Cache::open(&Cache::choose_folder(&shim)).map_err(|why| anyhow!(why))?;
    Ok((cache, shim))
}

fn driver() -> Result<String> {
    let path = find_driver()?;
    cuda::init().or_refused("start")?;
    let version = cuda::version().context("the driver did not report its version")?;
    Ok(format!("{}, for CUDA {}.{}", path.display(), version / 1_000, version % 1_000 / 10))
}

/// Runs [`try_lookup`] behind the shim.
fn lookup(shim: &Path) -> Result<String> {
    let output = preload(Command::new(env::current_exe()?).arg(LOOKUP_VERB), shim).output()?;
    let why = String::from_utf8_lossy(&output.stderr);
    let why = if why.is_empty() { output.status.to_string() } else { why.trim().trim_start_matches("gpulog: ").into() };
    ensure!(output.status.success(), "programs that use the CUDA runtime run unchanged: {why}");
    Ok("cuGetProcAddress returns gpulog's functions".to_owned())
}

/// Finds the driver's functions as the CUDA runtime does, and fails unless they are the shim's.
pub fn try_lookup() -> Result<bool> {
    type GetProcAddress = unsafe extern "C" fn(*const c_char, *mut *mut c_void, c_int, u64) -> cuda::Status;
    let version = cuda::version().context("the driver did not report its version")?;
    // SAFETY: the signature is that of `cuda.h`, and each call writes only to a local.
    unsafe {
        let driver = libc::dlopen(cuda::library::SONAME.as_ptr(), libc::RTLD_LAZY);
        let shim = library_of(libc::dlsym(driver, interface::SYMBOL.as_ptr())).context("dlopen bypasses gpulog")?;
        let get_address: Option<GetProcAddress> =
            std::mem::transmute(libc::dlsym(driver, c"cuGetProcAddress".as_ptr()));
        let get_address = get_address.context("the driver has no cuGetProcAddress")?;
        for (name, _) in LOOKED_UP.into_iter().filter(|&(_, since)| since <= version) {
            let mut found = std::ptr::null_mut();
            get_address(name.as_ptr(), &raw mut found, version, 0).or_refused("look a function up")?;
            ensure!(library_of(found) == Some(shim), "cuGetProcAddress bypasses gpulog for {}", name.to_string_lossy());
        }
    }
    Ok(true)
}

/// Where the library starts that has this address.
fn library_of(address: *mut c_void) -> Option<*mut c_void> {
    // SAFETY: `dladdr` takes any address, and zeros are a valid `Dl_info`.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &raw mut found) != 0).then_some(found.dli_fbase)
    }
}

fn rings() -> Result<String> {
    let folder = ring_folder(None);
    let lacks = |why: String| anyhow!("{}: {why}, so a kill will lose the log: set GPULOG_DIR", folder.display());
    tempfile::tempfile_in(&folder).map_err(|error| lacks(error.to_string()))?;
    let (real, mounts) = (folder.canonicalize()?, fs::read_to_string("/proc/mounts")?);
    let places = mounts.lines().filter_map(|line| line.split(' ').skip(1).take(2).collect::<Vec<_>>().try_into().ok());
    let own = places.filter(|[place, _]: &[&str; 2]| real.starts_with(place)).max_by_key(|[place, _]| place.len());
    ensure!(
        own.is_some_and(|[_, kind]| kind == "tmpfs"),
        lacks("the driver can only map files that are in a tmpfs".to_owned())
    );
    Ok(format!("{} is a tmpfs", folder.display()))
}

fn try_on(gpu: Device, cache: &Cache) -> Result<String> {
    let name = format!("{}, {}", gpu.name(), arch_of(gpu));
    match trust::try_now(gpu, Scope::WithTrap, &env::current_exe()?, cache) {
        Answer::Works { .. } if gpu.may_share_faults() => {
            Ok(format!("{name}: printf is captured; assert was not tried, since a fault may reach other processes"))
        }
        Answer::Works { .. } => Ok(format!("{name}: printf and assert are captured")),
        Answer::Fails(why) => Err(anyhow!("{name}: programs run unchanged, since the self-test failed: {why}")),
        Answer::Busy(why) => Err(anyhow!("{name}: the self-test could not run: {why}")),
    }
}

pub fn self_test(driver: &Path, gpu: u128, answer: &Path, trap: bool) -> Result<bool> {
    // SAFETY: no handler is installed, so no code runs on the signal. Under `ulimit -f` a write then fails, and is not
    // taken for a crash.
    unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
    trial::run(driver, gpu, if trap { Scope::WithTrap } else { Scope::Harmless }, answer)?;
    // SAFETY: nothing is left to write out. The hooks of `exit` would wait for a GPU that may have hung.
    unsafe { libc::_exit(0) }
}
