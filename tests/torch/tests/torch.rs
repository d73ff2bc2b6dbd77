//! Runs the scripts in the Python that `TORCH_PYTHON` names, or else in `python3`.

use std::ffi::OsStr;
use std::fs;
use std::process::{Command, Output};

fn python(arguments: &[&OsStr]) -> Output {
    Command::new("timeout")
        .args(["-s", "KILL", "200"])
        .arg(std::env::var_os("TORCH_PYTHON").unwrap_or_else(|| "python3".into()))
        .arg("-B")
        .args(arguments)
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts"))
        .env("PROBE", std::env::current_exe().unwrap().with_file_name("libgpulog_torch_tests.so"))
        .output()
        .unwrap()
}

/// Returns stdout. The script has to pass, with nothing on stderr.
fn run(arguments: &[&OsStr]) -> String {
    let Output { status, stdout, stderr } = python(arguments);
    assert!(status.success() && stderr.is_empty(), "{status}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

fn run_with_torch(script: &str) {
    let has_torch = "import importlib.util as util; exit(not util.find_spec('torch'))";
    if python(&["-c".as_ref(), has_torch.as_ref()]).status.success() {
        assert_eq!(run(&[script.as_ref()]), "");
    } else {
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        println!("SKIPPED {test}: torch is not installed; set TORCH_PYTHON to a Python that has it");
    }
}

#[test]
fn calls_are_seen_as_they_were_made() {
    run_with_torch("calls.py");
}

#[test]
fn with_no_observer_only_calls_that_a_report_needs_are_kept() {
    run_with_torch("leaves.py");
}

#[test]
fn a_rule_is_broken_where_pytorch_refuses_the_value() {
    run_with_torch("rules.py");
}

#[test]
fn an_unknown_pytorch_is_refused_once_with_its_version_and_what_it_lacks() {
    let package = tempfile::tempdir().unwrap();
    let (source, library) = (package.path().join("torch.cpp"), package.path().join("lib/libtorch_cpu.so"));
    fs::create_dir(package.path().join("lib")).unwrap();
    fs::write(package.path().join("version.py"), "import typing\n__version__ = '1.4.0+cu92'\n").unwrap();
    fs::write(&source, "namespace at { void globalContext() {} }").unwrap();
    assert!(Command::new("c++").args(["-shared", "-o"]).args([&library, &source]).status().unwrap().success());
    assert_eq!(
        run(&["unknown.py".as_ref(), library.as_ref()]),
        "PyTorch 1.4.0+cu92 is not supported: it has no `_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE`. \
         gpulog supports 2.7 to 2.14\n"
    );
}
