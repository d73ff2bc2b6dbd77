//! The command and the Python package carry their device code as PTX, so that they build with no CUDA toolkit. With
//! `GPULOG_BLESS=1`, this writes again what is stale.

use anyhow::Result;
use gpulog_protocol::site;
use xshell::{Shell, cmd};

/// The oldest PTX that has all that the writer uses, and the oldest GPU. nvcc itself writes neither any more.
const PREAMBLE: &str = ".version 6.3\n.target sm_70\n";

/// A file of PTX.
struct Module {
    source: &'static str,
    ptx: &'static str,
    flags: &'static [&'static str],
    /// What it depends on beside the source's folder: headers of `cpp/include/gpulog/device`, and other files.
    headers: &'static [&'static str],
    others: &'static [&'static str],
}

const WRITER: Module = Module {
    source: "capture/writer/writer.cu",
    ptx: "capture/core/device/writer.ptx",
    flags: &["-rdc=true"],
    headers: &["compiler", "protocol", "arguments", "format", "site", "writer", "failure", "nvidia"],
    others: &[],
};

const MODULES: &[Module] = &[
    WRITER,
    Module { source: "capture/writer/trial.cu", ptx: "capture/core/device/trial.ptx", flags: &[], ..WRITER },
    Module {
        source: "python/native/device/tensors.cu",
        ptx: "python/native/device/tensors.ptx",
        flags: &[],
        headers: &["compiler", "protocol", "site", "writer", "symbols", "nvidia"],
        others: &["capture/scan/tensor.hpp"],
    },
    Module {
        source: "capture/scan/scan.cu",
        ptx: "capture/nans/device/scan.ptx",
        flags: &[],
        headers: &[],
        others: &[],
    },
];

/// PTX differs from one release of nvcc to the next, so the sources are compared and not their PTX.
fn stamp(sh: &Shell, module: &Module) -> Result<String> {
    let (folder, _) = module.source.rsplit_once('/').unwrap();
    let own = sh.read_dir(folder)?.into_iter().filter(|path| !path.ends_with(module.ptx));
    let headers = module.headers.iter().map(|name| format!("cpp/include/gpulog/device/{name}.hpp").into());
    let sources = own.chain(headers).chain(module.others.iter().map(Into::into)).map(|path| sh.read_file(path));
    let hash = site::id(sources.collect::<Result<String, _>>()?.as_bytes());
    Ok(format!("// Generated from {folder}, whose sources have the hash {hash:016x}.\n"))
}

fn compile(sh: &Shell, &Module { source, flags, .. }: &Module) -> Result<String> {
    let nvcc = cmd!(sh, "nvcc -std=c++17 -Werror=all-warnings -arch=compute_75 -ptx {flags...} {source} -o -");
    let ptx = nvcc.arg("-Icpp/include").read()?.replace("vendor_vprintf", "vprintf");
    let body = &ptx[ptx.find(".address_size").unwrap()..];
    // An unnamed namespace is named after where its file was.
    let unnamed = body.find("_GLOBAL__N__").map_or("", |at| &body[at - 2..at + 41]);
    let body = if unnamed.is_empty() { body.to_owned() } else { body.replace(unnamed, "5guest") };
    Ok(body
        .lines()
        .filter(|line| !line.trim().is_empty() && !line.trim().starts_with("//"))
        // It is only a hint, and needs PTX 8.3.
        .filter(|line| !line.contains("used_bytes_mask"))
        .flat_map(|line| [line, "\n"])
        .collect())
}

#[test]
fn the_ptx_is_current() -> Result<()> {
    let sh = gpulog_capture_tests::shell()?;
    sh.change_dir("../..");
    for module in MODULES {
        let (path, stamp) = (module.ptx, stamp(&sh, module)?);
        let is_current = || sh.read_file(path).is_ok_and(|ptx| ptx.starts_with(&stamp));
        if std::env::var_os("GPULOG_BLESS").is_some() && !is_current() {
            sh.write_file(path, format!("{stamp}{PREAMBLE}{}", compile(&sh, module)?))?;
        }
        assert!(is_current(), "{path} is stale: run `GPULOG_BLESS=1 cargo test -p gpulog-capture-tests generated`");
    }
    Ok(())
}
