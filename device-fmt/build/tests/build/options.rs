//! Each option reaches the compiler.

use std::fs;

use gpulog_build::{Kernels, MaxLevel, Panics};

use crate::project::{PANIC_HANDLER, Project};

const CONDITIONS: &[(&str, &str)] = &[
    ("usual", "feature = \"usual\""),
    ("extra", "feature = \"extra\""),
    ("checked", "debug_assertions"),
    ("warn", "gpulog_max_level = \"warn\""),
    ("location", "gpulog_panic = \"location\""),
    ("formatted", "gpulog_panic = \"formatted\""),
    ("unmarked", "gpulog_no_marks"),
];

/// The conditions that held in a build, each of which leaves a function behind.
fn conditions(kernels: Kernels) -> Vec<&'static str> {
    let ptx = fs::read_to_string(kernels.build().unwrap()).unwrap();
    CONDITIONS.iter().map(|&(name, _)| name).filter(|name| ptx.contains(&format!("is_{name}"))).collect()
}

#[test]
fn variants_of_one_crate_do_not_mix() {
    let functions = CONDITIONS.iter().enumerate().map(|(number, (name, condition))| {
        format!("#[cfg({condition})] #[unsafe(no_mangle)] extern \"C\" fn is_{name}() -> usize {{ {number} }}\n")
    });
    let source = format!("#![no_std]\n{PANIC_HANDLER}\n{}", functions.collect::<String>());
    let project = Project::kernel_crate("variants", "[features]\ndefault = ['usual']\nusual = []\nextra = []", &source);

    assert_eq!(conditions(project.kernels()), ["usual", "location"]);
    let kernels = project.kernels().features(["extra"]).debug_assertions(true).panics(Panics::Formatted);
    assert_eq!(conditions(kernels), ["usual", "extra", "checked", "formatted"]);
    let kernels = project.kernels().default_features(false).max_level(MaxLevel::Warn).panics(Panics::Off).marks(false);
    assert_eq!(conditions(kernels), ["warn", "unmarked"]);
    assert_eq!(conditions(project.kernels()), ["usual", "location"]);
}

#[test]
fn the_file_takes_its_name_and_architecture() {
    let project = Project::kernel_crate("my-kernels", "", &format!("#![no_std]\n{PANIC_HANDLER}"));
    let hopper = project.kernels().name("hopper").arch(" SM_90 ");
    for (kernels, file, header) in [
        (project.kernels(), "out/my_kernels.ptx", ".version 7.0\n.target sm_70\n"),
        (hopper, "out/hopper.ptx", ".version 7.8\n.target sm_90\n"),
    ] {
        let path = kernels.build().unwrap();
        assert!(path.ends_with(file), "{}", path.display());
        assert!(fs::read_to_string(path).unwrap().contains(header));
    }
}
