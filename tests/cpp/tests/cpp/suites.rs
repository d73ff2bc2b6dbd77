//! Builds each suite, and runs each of its tests in a process of its own.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::Result;
use gpulog_cpp_tests::Folder;
use xshell::cmd;

use crate::folder;

pub fn harness(folder: &Folder) -> &'static Path {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    BUILT.get_or_init(|| folder.harness().unwrap())
}

fn names(folder: &Folder, suite: &Path) -> Result<Vec<String>> {
    let names: Vec<String> = cmd!(folder.sh, "{suite} list").read()?.lines().map(str::to_owned).collect();
    assert!(!names.is_empty(), "{} has no tests", suite.display());
    Ok(names)
}

pub fn run_all(folder: &Folder, suite: &Path) -> Result<()> {
    run(folder, suite, names(folder, suite)?)
}

fn run(folder: &Folder, suite: &Path, tests: Vec<String>) -> Result<()> {
    let mut failures = String::new();
    for name in tests {
        let output = cmd!(folder.sh, "timeout -s KILL 300 {suite} run {name}").ignore_status().output()?;
        if !output.status.success() {
            failures += &format!("---- {name} ----\n{}", String::from_utf8_lossy(&output.stderr));
        }
    }
    assert!(failures.is_empty(), "{failures}");
    Ok(())
}

fn on_the_cpu(test: &str, compiler: &str, flags: &[&str]) -> Result<()> {
    let Some(folder) = folder(test, &[compiler])? else { return Ok(()) };
    run_all(&folder, &folder.host_suite(test, compiler, flags, harness(&folder))?)
}

#[test]
fn scenarios_under_gcc() -> Result<()> {
    on_the_cpu("scenarios_under_gcc", "g++", &["-O2", "-xc++", "suites/scenarios.cu"])
}

#[test]
fn scenarios_under_clang() -> Result<()> {
    on_the_cpu("scenarios_under_clang", "clang++", &["-xc++", "suites/scenarios.cu"])
}

#[test]
fn the_writer_as_a_wave_of_64() -> Result<()> {
    on_the_cpu("the_writer_as_a_wave_of_64", "g++", &["suites/wave.cpp"])
}

#[test]
fn the_writer_of_captured_calls() -> Result<()> {
    on_the_cpu("the_writer_of_captured_calls", "g++", &["suites/captured.cpp"])
}

#[test]
fn whole_processes() -> Result<()> {
    on_the_cpu("whole_processes", "g++", &["-O1", "suites/process.cpp"])
}

/// Spoils the name in a shared object's table of dynamic symbols, which comes before its other texts.
fn hide_symbol(library: &mut [u8], name: &str) {
    let at = library.windows(name.len()).position(|bytes| bytes == name.as_bytes()).expect("it lacks the symbol");
    library[at] = b'_';
}

#[test]
fn inside_thrust_on_the_host() -> Result<()> {
    let Some(folder) = folder("inside_thrust_on_the_host", &["nvcc"])? else { return Ok(()) };
    // Toolkits keep Thrust in one of these.
    let places = ["include", "include/cccl", "targets/x86_64-linux/include/cccl", "targets/sbsa-linux/include/cccl"];
    let toolkit = folder.toolkit()?;
    let includes = places.map(|place| format!("-isystem{}", toolkit.join(place).display()));
    let mut arguments =
        vec!["-DTHRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_OMP", "-fopenmp", "-xc++", "suites/thrust.cu"];
    arguments.extend(includes.iter().map(String::as_str));
    let suite = folder.host_suite("thrust", "g++", &arguments, harness(&folder))?;
    folder.sh.set_var("OMP_NUM_THREADS", "4");
    run_all(&folder, &suite)
}

#[test]
fn inside_kokkos_on_the_host() -> Result<()> {
    const HEADERS: &str = "/usr/include/trilinos";
    if !Path::new(HEADERS).join("Kokkos_Core.hpp").exists() {
        println!("SKIPPED inside_kokkos_on_the_host: Debian's libtrilinos-kokkos-dev is not installed");
        return Ok(());
    }
    let arguments = ["-DGPULOG_LINKED", "-isystem", HEADERS, "suites/kokkos.cpp", "-ltrilinos_kokkoscore"];
    on_the_cpu("inside_kokkos_on_the_host", "g++", &arguments)
}

#[test]
fn over_a_mock_driver() -> Result<()> {
    let Some(folder) = folder("over_a_mock_driver", &[])? else { return Ok(()) };
    let driver = folder.path("mock/libcuda.so.1")?;
    folder.sh.copy_file(std::env::current_exe()?.with_file_name("libgpulog_mock_cuda.so"), &driver)?;
    let mut old_driver = folder.sh.read_binary_file(&driver)?;
    hide_symbol(&mut old_driver, "cuLibraryGetGlobal");
    folder.sh.write_file(folder.path("lib/cuda-11/libcuda.so.1")?, old_driver)?;
    let suite = folder.host_suite("mock", "g++", &["suites/driver.cpp", "suites/mock.cpp"], harness(&folder))?;
    folder.sh.set_var("LD_LIBRARY_PATH", driver.with_file_name(""));
    run_all(&folder, &suite)
}

#[test]
fn the_benchmarks_build_under_nvcc() -> Result<()> {
    let Some(folder) = folder("the_benchmarks_build_under_nvcc", &["nvcc"])? else { return Ok(()) };
    folder.bench("bin")?;
    assert!(folder.path("bin/cpp-bench")?.is_file());
    Ok(())
}

#[test]
fn suites_under_nvcc_and_nvrtc() -> Result<()> {
    let Some(folder) = folder("suites_under_nvcc_and_nvrtc", &["nvcc"])? else { return Ok(()) };
    let has_gpu = cmd!(folder.sh, "nvidia-smi -L").read().is_ok_and(|list| list.contains("GPU 0"));
    for suite in folder.gpu_suites(harness(&folder))? {
        if has_gpu {
            run_all(&folder, &suite)?;
        } else {
            let (runnable, skipped): (Vec<_>, _) =
                names(&folder, &suite)?.into_iter().partition(|test| test.contains(":with_no_gpu_"));
            run(&folder, &suite, runnable)?;
            let (name, count) = (suite.file_name().unwrap_or_default().display(), skipped.len());
            println!("SKIPPED {name}: no GPU, so {count} of its tests were only built");
        }
    }
    assert_registers(&folder, &folder.path("tests/cpp")?, &ONLY_IN_DEVICE_CODE)?;
    assert_registers(&folder, &folder.path("tests/cpp-rdc")?, &["(anonymous namespace)::Private"])
}

#[test]
fn scenarios_link_under_hipcc() -> Result<()> {
    let Some(folder) = folder("scenarios_link_under_hipcc", &["hipcc", "nm"])? else { return Ok(()) };
    let (object, suite) = (folder.objects.join("scenarios.o"), folder.path("tests/hip")?);
    // Waves of 64 and of 32.
    let hipcc = || folder.compiler("hipcc").args(["--offload-arch=gfx90a", "--offload-arch=gfx1030"]);
    hipcc().args(["-O1", "-fPIC", "-xhip", "-c", "suites/scenarios.cu", "-o"]).arg(&object).run()?;
    // hipcc hands its arguments to a shell, which would expand the `$ORIGIN` among the last two.
    hipcc().args([&object, harness(&folder), "-o".as_ref(), &suite]).args(&folder.linking()[..2]).run()?;
    assert_registers(&folder, &suite, &ONLY_IN_DEVICE_CODE)
}

/// Types that scenarios.cu throws only in device code.
const ONLY_IN_DEVICE_CODE: [&str; 2] = ["solver::Diverged", "exchange::Status"];

/// The host must know how to throw these types. With no GPU, only the program's symbols show that.
fn assert_registers(folder: &Folder, program: &Path, types: &[&str]) -> Result<()> {
    let symbols = cmd!(folder.sh, "nm --demangle {program}").read()?;
    for name in types {
        let is_its_entry = |line: &str| line.contains(&format!("Thrown<{name}")) && line.ends_with("::entry");
        assert!(symbols.lines().any(is_its_entry), "{} does not register {name}", program.display());
    }
    Ok(())
}
