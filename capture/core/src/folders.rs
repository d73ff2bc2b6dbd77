//! Choosing a folder for gpulog's code that no other user can change, or swap for another.

use std::env;
use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// The mode of a folder that only its owner can enter.
pub(crate) const PRIVATE: u32 = 0o700;
/// The mode of a folder in which others can open a file whose name they know.
pub(crate) const SEARCHABLE: u32 = 0o711;

pub(crate) fn user() -> u32 {
    // SAFETY: `geteuid` has no precondition.
    unsafe { libc::geteuid() }
}

/// The user's cache folder, and then folders among the temporary files.
pub(crate) fn roots() -> impl Iterator<Item = PathBuf> {
    let given = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let own = given.or_else(|| Some(env::home_dir()?.join(".cache"))).map(|folder| folder.join("gpulog/run"));
    own.into_iter().chain(temporary_roots())
}

pub(crate) fn temporary_roots() -> impl Iterator<Item = PathBuf> {
    let folders = [env::temp_dir(), "/tmp".into(), "/var/tmp".into()];
    folders.into_iter().map(|folder| folder.join(format!("gpulog-run-{}", user())))
}

/// Fails if another user could rename what we put in `folder`.
fn check_ancestor(folder: &Path) -> io::Result<()> {
    let found = fs::symlink_metadata(folder)?;
    // In a user namespace, root's files show under another ID.
    let trusted_owners = [user(), 0, fs::metadata("/")?.uid()];
    if !found.is_dir() || !trusted_owners.contains(&found.uid()) {
        return Err(io::Error::other(format!("{} is not a folder of yours or of root's", folder.display())));
    }
    if found.mode() & 0o022 != 0 && found.mode() & libc::S_ISVTX == 0 {
        return Err(io::Error::other(format!("other users can write to {}", folder.display())));
    }
    Ok(())
}

/// Splits `folder` into the part that exists, with its links resolved, and the rest.
fn split_at_existing(folder: &Path) -> io::Result<(PathBuf, &Path)> {
    let existing = folder.ancestors().find(|ancestor| ancestor.exists()).ok_or(io::ErrorKind::NotFound)?;
    Ok((existing.canonicalize()?, folder.strip_prefix(existing).map_err(io::Error::other)?))
}

/// Makes `folder` with `mode`, unless it exists. Returns its path with no links in it, since a link could be swapped.
///
/// # Errors
/// Another user could change the folder, or one of its ancestors. Nothing is made below such an ancestor.
pub(crate) fn make_trusted(folder: &Path, mode: u32) -> io::Result<PathBuf> {
    let (mut path, missing) = split_at_existing(folder)?;
    path.ancestors().try_for_each(check_ancestor)?;
    for name in missing {
        path.push(name);
        match DirBuilder::new().mode(mode).create(&path) {
            // The umask may have taken bits away.
            Ok(()) => fs::set_permissions(&path, Permissions::from_mode(mode))?,
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error),
        }
        check_ancestor(&path)?;
    }
    let found = fs::symlink_metadata(&path)?;
    if found.uid() != user() || found.mode() & 0o022 != 0 {
        return Err(io::Error::other(format!("other users can write to {}", path.display())));
    }
    Ok(path)
}

/// Whether every user can pass through the part of `folder` that exists.
pub(crate) fn is_searchable_by_all(folder: &Path) -> bool {
    let is_searchable = |ancestor: &Path| fs::metadata(ancestor).is_ok_and(|found| found.mode() & 0o011 == 0o011);
    split_at_existing(folder).is_ok_and(|(existing, _)| existing.ancestors().all(is_searchable))
}

/// Whether a child of this process could take another user's ID and keep its environment. A setuid program drops
/// `LD_PRELOAD`, so that takes `CAP_SETUID`.
pub(crate) fn may_change_user() -> bool {
    const CAP_SETUID: u32 = 7;
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let permitted = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("CapPrm:")?.trim(), 16).ok());
    permitted.map_or(user() == 0, |capabilities| capabilities & 1 << CAP_SETUID != 0)
}
