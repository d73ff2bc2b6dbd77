//! Writing the shim and its facade to a folder from which programs can load them.
//!
//! The folder outlasts a run, since a process that the run has started may start others long after.

use crate::cache::{name_for, write_atomically};
use crate::folders::{self, SEARCHABLE};
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The shim's file name, which is also its soname.
const SHIM_NAME: &str = "libgpulog-shim.so";
/// The facade's file name, beside the shim. Some programs ask the loader for the driver by this name.
pub const FACADE_NAME: &str = "libcuda.so";
const FACADE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libgpulog-facade.so"));

/// Installs `shim` in the first folder that will do, and returns the file to preload.
///
/// # Errors
/// Each folder, and why it would not do.
pub fn install(shim: &[u8]) -> Result<PathBuf, String> {
    let mut roots: Vec<PathBuf> = folders::roots().collect();
    if folders::may_change_user() {
        // The loader complains in every child that can't open a preloaded file.
        roots.sort_by_cached_key(|root| !folders::is_searchable_by_all(root));
    }
    let mut refusals = Vec::new();
    for root in roots {
        match install_in(&root.join(name_for(&[shim, FACADE])), shim) {
            Ok(path) => return Ok(path),
            Err(error) => refusals.push(format!("{}: {error}", root.display())),
        }
    }
    refusals.dedup();
    Err(format!("there is no folder for the shim ({})", refusals.join("; ")))
}

fn install_in(folder: &Path, shim: &[u8]) -> io::Result<PathBuf> {
    check_preloadable(folder)?;
    let folder = folders::make_trusted(folder, SEARCHABLE)?;
    check_preloadable(&folder)?;
    for (name, bytes) in [(SHIM_NAME, shim), (FACADE_NAME, FACADE)] {
        let path = folder.join(name);
        if fs::read(&path).ok().as_deref() != Some(bytes) {
            write_atomically(&path, bytes, 0o644)?;
        }
    }
    let path = folder.join(SHIM_NAME);
    check_executable(&path)?;
    Ok(path)
}

fn check_preloadable(folder: &Path) -> io::Result<()> {
    if !folder.is_absolute() || folder.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte)) {
        return Err(io::Error::other("LD_PRELOAD can't name a path that is relative, or has a space, : or $"));
    }
    Ok(())
}

/// Fails on a file system that is mounted `noexec`.
fn check_executable(path: &Path) -> io::Result<()> {
    let file = File::open(path)?;
    // SAFETY: a new mapping, which is never touched.
    unsafe {
        let page = libc::mmap(std::ptr::null_mut(), 1, libc::PROT_EXEC, libc::MAP_PRIVATE, file.as_raw_fd(), 0);
        if page == libc::MAP_FAILED {
            return Err(io::Error::other("its file system does not allow executable code"));
        }
        libc::munmap(page, 1);
    }
    Ok(())
}
