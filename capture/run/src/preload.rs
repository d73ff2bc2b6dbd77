//! Putting the shim in front of a program's driver.

use anyhow::{Context, Result, anyhow, ensure};
use gpulog_capture::cache::Cache;
use gpulog_capture::install;
use gpulog_capture::journal::Journal;
use gpulog_capture::plan::Plan;
use gpulog_settings::Flags;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempPath;

const SHIM: &[u8] = gpulog_embed::shared_library!(gpulog_shim);

/// The file of the driver that this process finds. A program may find another.
pub fn find_driver() -> Result<PathBuf> {
    gpulog_cuda::library::path().context("there is no libcuda.so.1 here, and `gpulog run` is for NVIDIA's GPUs only")
}

/// Returns the file to preload.
pub fn install_shim() -> Result<PathBuf> {
    ensure!(SHIM.starts_with(b"\x7fELF"), "this gpulog was built without its shim");
    find_driver()?;
    install::install(SHIM).map_err(|why| anyhow!(why))
}

/// The plan of a new run, and its journal's file, which is removed when dropped.
pub(crate) fn make_plan(flags: Flags) -> Result<(Plan, TempPath)> {
    let (shim, command) = (install_shim()?, env::current_exe()?);
    let file = tempfile::Builder::new().prefix("gpulog-journal-").tempfile().context("there is no temporary folder")?;
    Ok((
        Plan {
            command,
            cache: Cache::choose_folder(&shim),
            shim,
            journal: Journal::at(file.path().to_owned()),
            has_parent: true,
            flags,
        },
        file.into_temp_path(),
    ))
}

pub(crate) fn behind_shim<'a>(program: &'a mut Command, plan: &Plan) -> &'a mut Command {
    plan.give_to(program);
    preload(program, &plan.shim)
}

/// Has `program` load the shim before any driver.
pub fn preload<'a>(program: &'a mut Command, shim: &Path) -> &'a mut Command {
    // Last, so that the user's own libraries still come first. That of an outer `gpulog run` makes way.
    let (preloaded, outer) = (env::var_os("LD_PRELOAD").unwrap_or_default(), Plan::given().map(|outer| outer.shim));
    let others = preloaded.as_bytes().split(|byte| b" :".contains(byte)).map(OsStr::from_bytes);
    let others = others.filter(|library| !library.is_empty() && outer.as_ref().is_none_or(|outer| outer != library));
    program.env("LD_PRELOAD", others.chain([shim.as_os_str()]).collect::<Vec<_>>().join(OsStr::new(":")));

    // AddressSanitizer refuses to start behind a preloaded library, though this one passes every call on to it.
    let mut sanitizer = OsString::from("verify_asan_link_order=0:");
    sanitizer.push(env::var_os("ASAN_OPTIONS").unwrap_or_default());
    program.env("ASAN_OPTIONS", sanitizer)
}
