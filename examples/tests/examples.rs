//! The examples run, on whichever back end this machine has, and say what they should.

use std::process::Command;

#[track_caller]
fn assert_prints(program: &str, parts: &[&str]) {
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    let output = Command::new(program).env("GPULOG_DIR", folder.path()).env_remove("GPULOG").output().unwrap();
    assert!(output.status.success() && output.stderr.starts_with(b"Running on the "), "{output:?}");
    let stdout = String::from_utf8(output.stdout).unwrap();
    parts.iter().for_each(|part| assert!(stdout.contains(part), "{part:?} is not in:\n{stdout}"));
}

#[test]
fn trap() {
    let parts = ["thread 3: step 2: x[3] = 0.500\n", "thread 0: about to trap\n", "13 of its 13 lines arrived"];
    assert_prints(env!("CARGO_BIN_EXE_trap"), &parts);
}

#[test]
fn arithmetic() {
    assert_prints(env!("CARGO_BIN_EXE_arithmetic"), &["M = 3.00: E = 3.053053", "8 of 8 results satisfy"]);
}

#[test]
fn throw() {
    let parts = ["pressure -2.5 in cell 41", "failed an assertion in 4 threads", "next launch worked, on 64 cells"];
    assert_prints(env!("CARGO_BIN_EXE_throw"), &parts);
}

#[test]
fn postmortem() {
    let parts =
        ["1,024 warps seen", "1 warp at ", "block (5,0,0), warp 2: tile 42: summing", "1,023 warps at ", "killed"];
    assert_prints(env!("CARGO_BIN_EXE_postmortem"), &parts);
}
