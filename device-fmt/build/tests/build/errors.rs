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
    let project = Project::kernel_crate("broken", "[oops", "");
    fails_with(project.kernels(), &["cargo cannot read", "[oops", "--> /", "broken/Cargo.toml:5:6"]);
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
    let file = project.0.canonicalize().unwrap().join("src/lib.rs");
    fails_with(project.kernels(), &[&format!("\nerror[E0308]: mismatched types\n --> {}:3:16\n", file.display())]);
}

#[test]
fn a_crash_of_the_compiler_is_shown_in_its_own_words() {
    let cast = "#[unsafe(no_mangle)] extern \"C\" fn cast(wide: &u128) -> f32 { *wide as f32 }";
    let project = Project::kernel_crate("wide", "", &format!("#![no_std]\n{PANIC_HANDLER}\n{cast}"));
    fails_with(project.kernels(), &["LLVM ERROR: unsupported library call operation", "go through `u64`"]);
    let text = project.kernels().build().unwrap_err().to_string();
    assert!(!text.contains("profile package spec") && !text.contains("--crate-name"), "{text}");
}

#[test]
fn a_compiler_that_is_killed_is_shown_with_its_signal() {
    let source = format!("#![no_std]\n{PANIC_HANDLER}\nfatal::abort!();");
    let project = Project::kernel_crate("killed", "[dependencies]\nfatal.path = 'fatal'", &source);
    project.package("fatal", "fatal", "[lib]\nproc-macro = true");
    let abort = r#"use proc_macro::TokenStream;
        #[proc_macro] pub fn abort(_: TokenStream) -> TokenStream { eprintln!("last words"); std::process::abort() }"#;
    project.write("fatal/src/lib.rs", abort);
    fails_with(project.kernels(), &["last words", "rustc (signal: 6, SIGABRT"]);
}

#[test]
fn undefined_symbols_are_named_with_their_lines() {
    let source = format!(
        r#"#![no_std]
        {PANIC_HANDLER}
        unsafe extern "C" {{ safe fn __nv_expf(x: f32) -> f32; safe static SCALE: f32; safe fn malloc(n: usize) -> usize; }}
        #[unsafe(no_mangle)] extern "C" fn grow(x: f32) -> f32 {{ __nv_expf(x) }}
        #[unsafe(no_mangle)] extern "C" fn scale() -> f32 {{ SCALE }}
        #[unsafe(no_mangle)] extern "C" fn same(a: &&str, b: &&str) -> bool {{ a == b }}
        #[unsafe(no_mangle)] extern "C" fn advised(a: &&[u8], b: &&[u8]) -> bool {{ a.iter().eq(*b) }}
        #[unsafe(no_mangle)] extern "C" fn allocate() -> usize {{ malloc(1) }}"#
    );
    let project = Project::kernel_crate("undefined", "", &source);
    let file = project.0.canonicalize().unwrap().join("src/lib.rs");
    for (name, line, help) in [("__nv_expf", 4, "`libm::expf`"), ("SCALE", 5, "in Rust"), ("memcmp", 6, "elements")] {
        let named = format!("`{name}`, used at {}:{line}\n", file.display());
        fails_with(project.kernels(), &[&named, help, "allow_undefined"]);
    }
    project.kernels().allow_undefined(["__nv_expf", "SCALE", "memcmp"]).build().unwrap();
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

/// `cargo check` misses these, since only a constant knows what the types send.
#[test]
fn a_placeholder_that_does_not_suit_a_type_parameter_or_a_conversion() {
    let manifest = format!("[dependencies]\ngpulog.path = {:?}", checkout());
    let source = r#"#![no_std]
        #[derive(gpulog::Format)] struct Point(u8);
        fn show<T: gpulog::Format>(value: T) { gpulog::dprint!("{value}") }
        struct Metres(f32);
        impl gpulog::Format for Metres { fn format_as(&self) -> impl gpulog::Format { self.0 } }
        #[gpulog::kernel] pub fn kernel() { show(Point(1)); gpulog::dprint!("{:x}", Metres(1.0)) }"#;
    let project = Project::kernel_crate("unsuited", &manifest, source).lock_as_the_workspace();
    let plain = ["this type with `{}`: write `{:?}`", "::<Point, ", "unsuited/src/lib.rs:3:"];
    let radix = ["this type with `{:x}`: write `{:x?}`", "::<Metres, ", "unsuited/src/lib.rs:6:"];
    fails_with(project.kernels(), &[plain, radix].concat());
}

#[test]
fn two_panic_handlers() {
    let manifest = format!("[dependencies]\ngpulog.path = {:?}", checkout());
    let source = format!("#![no_std]\nuse gpulog as _;\n{PANIC_HANDLER}");
    let project = Project::kernel_crate("handled", &manifest, &source).lock_as_the_workspace();
    fails_with(project.kernels(), &["duplicate lang item", "Turn gpulog's off with `.panics(Panics::Off)`"]);
    project.kernels().panics(Panics::Off).build().unwrap();
}
