//! The folder of one build of gpulog and one driver: the shim, the self-test's answers, and compiled PTX.
//!
//! It outlasts a run, since a process that the run has started may start others long after. It may be removed whenever
//! no such process lives.

use crate::cuda::REAL_DRIVER;
use std::env;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};
use twox_hash::XxHash3_128;

/// The shim's name, which is also its soname: whoever asks the loader for the driver gets it.
const SHIM: &str = "libcuda.so.1";
/// Some programs ask for this name instead. The shim depends on it, so the loader learns that both are one file.
const SHIM_ALIAS: &str = "libcuda.so";
/// The oldest compiled PTX goes when there is more than this.
const MAX_COMPILED_BYTES: u64 = 1 << 30;

/// A name for a file that depends on all of `parts`.
pub fn name_for(parts: &[&[u8]]) -> String {
    let hashes: Vec<u8> = parts.iter().flat_map(|part| XxHash3_128::oneshot(part).to_le_bytes()).collect();
    format!("{:032x}", XxHash3_128::oneshot(&hashes))
}

/// See the module.
#[derive(Clone, Debug)]
pub struct Cache(PathBuf);

/// The user's cache folder, and then one among the temporary files.
fn roots() -> impl Iterator<Item = PathBuf> {
    let given = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let own = given.or_else(|| Some(env::home_dir()?.join(".cache"))).map(|folder| folder.join("gpulog/run"));
    let temporary = [env::temp_dir(), "/tmp".into()].map(|folder| folder.join(format!("gpulog-run-{}", user())));
    own.into_iter().chain(temporary)
}

fn user() -> u32 {
    // SAFETY: it has no precondition.
    unsafe { libc::geteuid() }
}

/// Code is loaded from here, so nobody else may write to it.
fn make_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let found = fs::symlink_metadata(folder)?;
    if found.uid() != user() || found.mode() & 0o022 != 0 {
        return Err(io::Error::other("it is a link, or others can write to it"));
    }
    Ok(())
}

impl Cache {
    /// The one in this folder, which [`install`](Self::install) has filled.
    pub fn at(folder: PathBuf) -> Cache {
        Cache(folder)
    }

    /// Puts `shim` in front of the library `driver`, in the first folder from which it can be loaded.
    ///
    /// # Errors
    /// Each folder, and why it would not do.
    pub fn install(shim: &[u8], driver: &Path) -> Result<Cache, String> {
        let found = driver.metadata().map_err(|error| format!("{}: {error}", driver.display()))?;
        let name = name_for(&[shim, driver.as_os_str().as_bytes(), &found.size().to_le_bytes()]);
        let mut refusals = Vec::new();
        for root in roots() {
            let cache = Cache(root.join(&name));
            match make_private(&root).and_then(|()| cache.fill(shim, driver)) {
                Ok(()) => return Ok(cache),
                Err(error) => refusals.push(format!("{}: {error}", root.display())),
            }
        }
        Err(format!("there is no folder for the shim ({})", refusals.join("; ")))
    }

    fn fill(&self, shim: &[u8], driver: &Path) -> io::Result<()> {
        if !self.0.is_absolute() || self.0.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte)) {
            return Err(io::Error::other("LD_PRELOAD can't name a path that is relative, or has a space, : or $"));
        }
        make_private(&self.0)?;
        for (target, name) in [(driver, REAL_DRIVER), (Path::new(SHIM), SHIM_ALIAS)] {
            match symlink(target, self.0.join(name)) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
                _ => {}
            }
        }
        if fs::read(self.shim()).ok().as_deref() != Some(shim) {
            self.write(SHIM, shim)?;
        }
        can_map_code(&self.shim())
    }

    /// Where it is.
    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// The file to preload.
    pub fn shim(&self) -> PathBuf {
        self.0.join(SHIM)
    }

    /// A file's bytes, if it is there.
    pub fn read(&self, name: &str) -> Option<Vec<u8>> {
        fs::read(self.0.join(name)).ok()
    }

    /// Other processes see all of it, or what was there before.
    pub fn write(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
        file.write_all(bytes)?;
        file.as_file().sync_data()?;
        Ok(file.persist(self.0.join(name)).map(drop)?)
    }

    /// The cubin that `compile` gives, which it is asked for only the first time.
    pub fn compiled<E>(&self, key: &[&[u8]], compile: impl FnOnce() -> Result<Vec<u8>, E>) -> Result<Vec<u8>, E> {
        let name = format!("ptx-{}", name_for(key));
        if let Some(cubin) = self.read(&name) {
            return Ok(cubin);
        }
        let cubin = compile()?;
        // If it can't be kept, the next run compiles it again.
        let _ = self.write(&name, &cubin).and_then(|()| self.remove_oldest_compiled());
        Ok(cubin)
    }

    fn remove_oldest_compiled(&self) -> io::Result<()> {
        let entries =
            fs::read_dir(&self.0)?.flatten().filter(|entry| entry.file_name().as_bytes().starts_with(b"ptx-"));
        let mut files: Vec<_> = entries.filter_map(|entry| Some((entry.metadata().ok()?, entry.path()))).collect();
        files.sort_by_key(|(found, _)| std::cmp::Reverse(found.mtime()));
        let mut bytes = 0;
        for (found, path) in files {
            bytes += found.size();
            if bytes > MAX_COMPILED_BYTES {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}

/// It can't on a file system that is mounted `noexec`.
fn can_map_code(path: &Path) -> io::Result<()> {
    let file = File::open(path)?;
    // SAFETY: a new mapping, which is never touched.
    unsafe {
        let page = libc::mmap(std::ptr::null_mut(), 1, libc::PROT_EXEC, libc::MAP_PRIVATE, file.as_raw_fd(), 0);
        if page == libc::MAP_FAILED {
            return Err(io::Error::other("no code can be loaded from there"));
        }
        libc::munmap(page, 1);
    }
    Ok(())
}
