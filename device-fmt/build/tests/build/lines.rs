//! The PTX points at the user's lines. `cargo xtask ptxas` checks that this leaves the machine code as it is.

use std::fs;

use crate::project::{Project, checkout};

const KERNELS: &str = r#"#![no_std]
mod helpers;
#[gpulog::kernel]
pub unsafe fn scatter(to: *mut f32, from: *const f64, count: *mut u16) {
    let value = unsafe { from.read_volatile() };
    gpulog::dassert!(value > 0.0);
    unsafe { helpers::store(to, value as f32) };
    unsafe { count.write_volatile(7) };
}"#;

const HELPERS: &str = "pub unsafe fn store(to: *mut f32, value: f32) {
    unsafe { to.write_volatile(value) }
}";

/// The file and line of the first instruction of the kernel that holds `part`.
fn place_of(ptx: &str, part: &str) -> String {
    let (_, kernel) = ptx.split_once(".entry scatter").unwrap();
    let (before, _) = kernel.split_once(part).expect(kernel);
    let mut numbers = before.rsplit_once(".loc\t").unwrap().1.split(' ');
    let (_, file) = ptx.split_once(&format!(".file\t{} \"", numbers.next().unwrap())).unwrap();
    format!("{}:{}", file.split_once('"').unwrap().0, numbers.next().unwrap())
}

#[test]
fn what_is_inlined_from_core_and_gpulog_counts_as_the_users_line() {
    let manifest = format!("[dependencies]\ngpulog.path = {:?}", checkout());
    let project = Project::kernel_crate("lined", &manifest, KERNELS).lock_as_the_workspace();
    project.write("src/helpers.rs", HELPERS);
    let ptx = fs::read_to_string(project.kernels().build().unwrap()).unwrap();
    let folder = project.0.canonicalize().unwrap().join("src");
    for (instruction, place) in [
        ("ld.volatile.global.b64", "lib.rs:5"),
        ("failure5begin", "lib.rs:6"),
        ("st.volatile.global.b32", "helpers.rs:2"),
        ("st.volatile.global.b16", "lib.rs:8"),
    ] {
        assert_eq!(place_of(&ptx, instruction), folder.join(place).to_str().unwrap(), "{instruction}");
    }
    // Nothing here needs a newer driver than the code does, or turns ptxas's optimizer off.
    assert!(ptx.contains(".version 7.0\n.target sm_70\n") && !ptx.contains("inlined_at") && !ptx.contains(".section"));
    // ptxas would give a function with no line the last line of the one before it.
    let bodies = ptx.split("\n{\n").skip(1).map(|rest| rest.split_once("\n}\n").unwrap().0);
    bodies.for_each(|body| assert!(body.contains(".loc\t"), "{body}"));

    let ptx = fs::read_to_string(project.kernels().line_info(false).build().unwrap()).unwrap();
    assert!(ptx.contains(".entry scatter") && !ptx.contains(".loc\t") && !ptx.contains(".file"));
}
