//! Packs what `install` installs, for C and C++ users who have no Rust.

use std::env::consts::ARCH;
use std::path::{Path, PathBuf};

use anyhow::Result;
use gpulog_headers::SONAME;
use xshell::{Shell, cmd};

use crate::platform::{PORTABLE, Platform};
use crate::{install, workspace};

pub fn run(sh: &Shell, _: &[String]) -> Result<()> {
    println!("{}", build(sh, PORTABLE, &workspace::target_dir(sh)?.join("archive"))?.display());
    Ok(())
}

/// Writes the archive to `folder`. The platform must have this machine's processor, since the command writes its own
/// man pages.
pub fn build(sh: &Shell, platform: Platform, folder: &Path) -> Result<PathBuf> {
    let name = format!("gpulog-{}-linux-{ARCH}", env!("CARGO_PKG_VERSION"));
    let scratch = tempfile::tempdir()?;
    let (scratch, prefix) = (scratch.path(), scratch.path().join(&name));
    install::fill(sh, &platform.build(sh)?, &prefix)?;
    cmd!(sh, "strip {prefix}/bin/gpulog {prefix}/lib/{SONAME}").quiet().run()?;
    let archive = sh.create_dir(folder)?.join(format!("{name}.tar.gz"));
    cmd!(sh, "tar -czf {archive} --owner=0 --group=0 --mode=u+w,go=rX -C {scratch} {name}").quiet().run()?;
    Ok(archive)
}

/// Unpacks an archive into `prefix`, in place of what is there.
pub fn unpack(sh: &Shell, archive: &Path, prefix: &Path) -> Result<()> {
    sh.remove_path(prefix)?;
    sh.create_dir(prefix)?;
    Ok(cmd!(sh, "tar -xzf {archive} --strip-components=1 -C {prefix}").quiet().run()?)
}
