//! Builds the Python package's wheel, with the command, the library and the headers in it.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use gpulog_headers::SONAME;
use xshell::{Shell, cmd};

use crate::platform::{PORTABLE, Platform};
use crate::{install, python, workspace};

/// What maturin adds to the wheel as it stands: `pyproject.toml` names it too.
const STAGED: &str = "python/staged";

pub fn run(sh: &Shell, arguments: &[String]) -> Result<()> {
    let wheel = match arguments {
        [] => portable(sh)?,
        // pip has put maturin on the PATH.
        [flag, interpreter, folder] if flag == "--for-pip" => {
            build(sh, Platform::ThisMachine, Path::new("maturin"), Some(Path::new(interpreter)), Path::new(folder))?
        }
        _ => bail!("usage: cargo xtask wheel"),
    };
    println!("{}", wheel.display());
    Ok(())
}

/// Starts `cargo xtask wheel` at the lowest priority.
pub fn start_in_the_background() -> Result<Child> {
    Ok(Command::new("nice").arg("-n19").arg(env::current_exe()?).arg("wheel").stdout(Stdio::piped()).spawn()?)
}

/// The wheel of that build, which names it in its last line.
pub fn wait_for(build: Child) -> Result<PathBuf> {
    let output = build.wait_with_output()?;
    ensure!(output.status.success(), "the wheel does not build");
    Ok(String::from_utf8(output.stdout)?.lines().last().context("the build named no wheel")?.into())
}

/// Writes the wheel for this machine's processor to `target/wheels`, in place of any earlier one.
pub fn portable(sh: &Shell) -> Result<PathBuf> {
    let folder = workspace::target_dir(sh)?.join("wheels");
    sh.remove_path(&folder)?;
    build(sh, PORTABLE, &python::tool(sh, "maturin")?, None, &folder)
}

/// Writes a wheel to `folder`. It is for every Python with the stable ABI, unless `interpreter` is a free-threaded
/// build.
pub fn build(
    sh: &Shell,
    platform: Platform,
    maturin: &Path,
    interpreter: Option<&Path>,
    folder: &Path,
) -> Result<PathBuf> {
    stage(sh, platform)?;
    let (for_platform, tag, scratch) = (platform.shell(sh)?, platform.wheel_tag(), tempfile::tempdir()?);
    cmd!(for_platform, "{maturin} build --locked --profile release --compatibility {tag} --out")
        .arg(scratch.path())
        .args(interpreter.iter().flat_map(|python| [Path::new("--interpreter"), python]))
        .run()?;
    let built = sh.read_dir(scratch.path())?.pop().context("maturin wrote no wheel")?;
    let wheel = sh.create_dir(folder)?.join(built.file_name().context("the wheel has no name")?);
    sh.copy_file(built, &wheel)?;
    Ok(wheel)
}

fn stage(sh: &Shell, platform: Platform) -> Result<()> {
    let command = platform.build(sh)?;
    let staged = sh.current_dir().join(STAGED);
    sh.remove_path(&staged)?;
    let binaries =
        [sh.create_dir(staged.join("scripts"))?.join("gpulog"), staged.join("platlib/gpulog/lib").join(SONAME)];
    sh.copy_file(&command, &binaries[0])?;
    install::add_library_and_headers(sh, &command, &staged.join("platlib/gpulog"))?;
    let strip = platform.tool("strip");
    Ok(cmd!(sh, "{strip}").args(&binaries).quiet().run()?)
}
