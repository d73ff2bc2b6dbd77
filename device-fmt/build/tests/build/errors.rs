//! Each failure says what happened and what to do.

use gpulog_build::{Kernels, Panics};

use crate::project::{PANIC_HANDLER, Project, checkout};

#[track_caller]
fn fails_with(kernels: Kernels, parts: &[&str]) {
    let error = kernels.build().unwrap_err();
    assert_eq!(format!("{error:?}"), error.to_string());
    for part in parts {
        assert!(error.to_string().contains(part), "{part:?} is not in:\n{error}");
    }
}

#[test]
fn no_crate() {
    fails_with(Project::new("absent").kernels(), &["no kernel crate at", "absent/Cargo.toml"]);
}

#[test]
fn no_library() {
    let project = Project::new("program");
    project.package(".", "program", "[workspace]");
    project.write("src/main.rs", "fn main() {}");
    fails_with(project.kernels(), &["has no library"]);
}

#[test]
fn a_broken_manifest() {
    fails_with(Project::kernel_crate("broken", "[oops", "").kernels(), &["cargo cannot read", "[oops"]);
}

#[test]
fn an_unknown_feature() {
    fails_with(Project::kernel_crate("plain", "", "").kernels().features(["fancy"]), &["feature: fancy"]);
}

#[test]
fn no_output_folder() {
    fails_with(Kernels::new(&Project::kernel_crate("homeless", "", "").0), &["call `out_dir`"]);
}

#[test]
fn the_compilers_error_is_shown_as_rustc_lays_it_out() {
    let project = Project::kernel_crate("typo", "", &format!("#![no_std]\n{PANIC_HANDLER}\nconst N: u32 = \"one\";"));
    fails_with(project.kernels(), &["\nerror[E0308]: mismatched types\n --> src/lib.rs:3:16\n"]);
}

#[test]
fn a_crate_that_wants_std() {
    fails_with(Project::kernel_crate("hosted", "", "").kernels(), &["help: the GPU has no `std`"]);
}

#[test]
fn no_panic_handler() {
    let project = Project::kernel_crate("unhandled", "", "#![no_std]");
    fails_with(project.kernels(), &["`#[panic_handler]` function required", "use gpulog as _;"]);
    fails_with(project.kernels().panics(Panics::Off), &["Remove that call"]);
}

#[test]
fn two_panic_handlers() {
    let manifest = format!("[dependencies]\ngpulog.path = {:?}", checkout());
    let source = format!("#![no_std]\nuse gpulog as _;\n{PANIC_HANDLER}");
    let project = Project::kernel_crate("handled", &manifest, &source).lock_as_the_workspace();
    fails_with(project.kernels(), &["duplicate lang item", "Turn gpulog's off with `.panics(Panics::Off)`"]);
    project.kernels().panics(Panics::Off).build().unwrap();
}
