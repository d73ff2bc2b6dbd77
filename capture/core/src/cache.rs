//! What one build of gpulog remembers of one driver: the self-test's answers, and compiled PTX.
//!
//! Each process picks its folder once it has loaded its driver, since the processes of a run may load different ones.

use crate::folders::{self, PRIVATE, SEARCHABLE};
use gpulog_process::files;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;
use twox_hash::XxHash3_128;

/// The oldest compiled PTX goes when there is more than this.
const MAX_COMPILED_BYTES: u64 = 1 << 30;

/// A name for a file that depends on all of `parts`.
pub(crate) fn name_for(parts: &[&[u8]]) -> String {
    let hashes: Vec<u8> = parts.iter().flat_map(|part| XxHash3_128::oneshot(part).to_le_bytes()).collect();
    format!("{:032x}", XxHash3_128::oneshot(&hashes))
}

/// Other processes see all of `bytes`, or what was there before.
pub(crate) fn write_atomically(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let mut file = files::sparing_stdio(|| NamedTempFile::new_in(folder))?;
    files::without_sigxfsz(|| file.write_all(bytes))?;
    file.as_file().set_permissions(Permissions::from_mode(mode))?;
    file.as_file().sync_data()?;
    file.persist(path)?;
    Ok(())
}

/// See the module.
#[derive(Clone, Debug)]
pub struct Cache(PathBuf);

impl Cache {
    /// The folder for the caches of the build of gpulog that installed `shim`. The shim itself may have to be
    /// elsewhere.
    pub fn choose_folder(shim: &Path) -> PathBuf {
        let beside_shim = shim.parent().unwrap_or(shim);
        let build = beside_shim.file_name().unwrap_or_default();
        let mut trusted = folders::roots().filter_map(|root| folders::make_trusted(&root.join(build), SEARCHABLE).ok());
        trusted.next().unwrap_or_else(|| beside_shim.to_owned())
    }

    /// The cache for the driver that this process has loaded. It is in `chosen`, unless that folder is another user's.
    ///
    /// # Errors
    /// There is no driver, or no folder that only this user can change.
    pub fn open(chosen: &Path) -> Result<Cache, String> {
        let driver = gpulog_cuda::library::path().ok_or("the driver's file can't be found")?;
        let size = driver.metadata().map_err(|error| format!("{}: {error}", driver.display()))?.size();
        let name = format!("driver-{}", name_for(&[driver.as_os_str().as_bytes(), &size.to_le_bytes()]));
        let build = chosen.file_name().unwrap_or_default();
        let elsewhere = folders::temporary_roots().map(|root| root.join(build));
        let mut refusals = Vec::new();
        for folder in [chosen.to_owned()].into_iter().chain(elsewhere) {
            // This user may install a shim in the outer folder later.
            match folders::make_trusted(&folder, SEARCHABLE)
                .and_then(|outer| folders::make_trusted(&outer.join(&name), PRIVATE))
            {
                Ok(folder) => return Ok(Cache(folder)),
                Err(error) => refusals.push(format!("{}: {error}", folder.display())),
            }
        }
        Err(format!("there is no folder for gpulog's cache ({})", refusals.join("; ")))
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.0
    }

    /// A file's bytes, if it is there.
    pub(crate) fn read(&self, name: &str) -> Option<Vec<u8>> {
        files::read(self.0.join(name)).ok()
    }

    pub(crate) fn write(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        write_atomically(&self.0.join(name), bytes, 0o600)
    }

    /// The bytes that `compile` gives, which it is asked for only the first time.
    pub(crate) fn compiled<E>(
        &self,
        key: &[&[u8]],
        compile: impl FnOnce() -> Result<Vec<u8>, E>,
    ) -> Result<Vec<u8>, E> {
        let name = format!("ptx-{}", name_for(key));
        if let Some(bytes) = self.read(&name) {
            return Ok(bytes);
        }
        let bytes = compile()?;
        // If they can't be kept, the next run compiles again.
        let _ = self.write(&name, &bytes).and_then(|()| self.remove_oldest_compiled());
        Ok(bytes)
    }

    fn remove_oldest_compiled(&self) -> io::Result<()> {
        let entries = files::sparing_stdio(|| fs::read_dir(&self.0))?;
        let entries = entries.flatten().filter(|entry| entry.file_name().as_bytes().starts_with(b"ptx-"));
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
