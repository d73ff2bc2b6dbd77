//! The command carries the writer and the self-test's kernels as PTX, so that it builds with no CUDA toolkit. With
//! `GPULOG_BLESS=1`, this writes them again.

use anyhow::Result;
use gpulog_protocol::site;
use xshell::{Shell, cmd};

/// The oldest PTX that has all that the writer uses, and the oldest GPU. nvcc itself writes neither any more.
const PREAMBLE: &str = ".version 6.3\n.target sm_70\n";

/// What differs from one release of nvcc to the next, so the sources are compared and not their PTX.
fn stamp(sh: &Shell) -> Result<String> {
    let headers = ["compiler", "protocol", "arguments", "format", "site", "writer", "failure", "nvidia"];
    let headers = headers.map(|name| format!("cpp/include/gpulog/device/{name}.hpp").into());
    let sources = sh.read_dir("capture/writer")?.into_iter().chain(headers).map(|path| sh.read_file(path));
    let hash = site::id(sources.collect::<Result<String, _>>()?.as_bytes());
    Ok(format!("// Generated from capture/writer, whose sources have the hash {hash:016x}.\n"))
}

fn compile(sh: &Shell, name: &str, flags: &[&str]) -> Result<String> {
    let source = format!("capture/writer/{name}.cu");
    let nvcc = cmd!(sh, "nvcc -std=c++17 -Werror=all-warnings -arch=compute_75 -ptx {flags...} {source} -o -");
    let ptx = nvcc.arg("-Icpp/include").read()?.replace("vendor_vprintf", "vprintf");
    let body = &ptx[ptx.find(".address_size").unwrap()..];
    // An unnamed namespace is named after where its file was.
    let unnamed = body.find("_GLOBAL__N__").map_or("", |at| &body[at - 2..at + 41]);
    let body = if unnamed.is_empty() { body.to_owned() } else { body.replace(unnamed, "5guest") };
    Ok(body
        .lines()
        .filter(|line| !line.trim().is_empty() && !line.trim().starts_with("//"))
        .flat_map(|line| [line, "\n"])
        .collect())
}

#[test]
fn the_ptx_is_current() -> Result<()> {
    let sh = gpulog_capture_tests::shell()?;
    sh.change_dir("../..");
    for (name, flags) in [("writer", &["-rdc=true"][..]), ("trial", &[])] {
        let (path, stamp) = (format!("capture/core/device/{name}.ptx"), stamp(&sh)?);
        if std::env::var_os("GPULOG_BLESS").is_some() {
            sh.write_file(&path, format!("{stamp}{PREAMBLE}{}", compile(&sh, name, flags)?))?;
        }
        let is_current = sh.read_file(&path)?.starts_with(&stamp);
        assert!(is_current, "{path} is stale: run `GPULOG_BLESS=1 cargo test -p gpulog-capture-tests generated`");
    }
    Ok(())
}
