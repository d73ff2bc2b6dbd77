//! Installs gpulog, and builds the C++ example outside the checkout as a new user would.

use anyhow::Result;
use xshell::{Shell, cmd};

const XTASK: &str = env!("CARGO_BIN_EXE_xtask");

const HOST_ONLY_PROJECT: &str = "cmake_minimum_required(VERSION 3.18)
project(host_only CXX)
find_package(gpulog REQUIRED)
add_executable(by_cmake main.cpp)
target_link_libraries(by_cmake PRIVATE gpulog::gpulog)
";

#[test]
fn the_example_builds_against_an_installation() -> Result<()> {
    let sh = Shell::new()?;
    let tools = ["cmake", "make", "g++", "pkg-config", "nvcc"];
    if let Some(tool) = tools.iter().find(|tool| cmd!(sh, "{tool} --version").read().is_err()) {
        println!("SKIPPED the_example_builds_against_an_installation: {tool} is not on the PATH");
        return Ok(());
    }
    let outside = tempfile::tempdir()?;
    let (prefix, project) = (outside.path().join("prefix"), outside.path().join("project"));
    // Twice, as an upgrade does.
    for _ in 0..2 {
        cmd!(sh, "{XTASK} install --debug --prefix {prefix}").run()?;
    }
    cmd!(sh, "cp -R ../examples/cpp {project}").run()?;
    sh.change_dir(&project);
    sh.set_var("GPULOG_DIR", sh.create_dir("rings")?);
    // Cargo points this at its own folders.
    sh.set_var("LD_LIBRARY_PATH", "");

    cmd!(sh, "cmake -B cpu -DCMAKE_PREFIX_PATH={prefix} -DCMAKE_CUDA_COMPILER=NOTFOUND").read()?;
    cmd!(sh, "cmake --build cpu").read()?;
    let output = cmd!(sh, "cpu/density").read()?;
    for line in ["from the host: pressure -1 in cell 0", "cell 1 has density 10.80", "kernel: pressure -0.5 in cell 3"]
    {
        assert!(output.contains(line), "{line:?} is not in:\n{output}");
    }
    let dump = cmd!(sh, "{prefix}/bin/gpulog dump rings").read()?;
    for line in ["kernel `step` threw std::domain_error", "density.cu:5", "cell 1 has density 10.80"] {
        assert!(dump.contains(line), "{line:?} is not in:\n{dump}");
    }

    cmd!(sh, "cmake -B gpu -DCMAKE_PREFIX_PATH={prefix} -DCMAKE_CUDA_ARCHITECTURES=90-real").read()?;
    cmd!(sh, "cmake --build gpu").read()?;
    assert!(sh.read_file("gpu/CMakeFiles/density.dir/flags.make")?.contains("CUDA_FLAGS"));

    // A library that only holds kernels must bring gpulog with it, even where linkers drop what seems unneeded.
    sh.set_var("PKG_CONFIG_PATH", prefix.join("lib/pkgconfig"));
    let flags = cmd!(sh, "pkg-config --cflags --libs gpulog").read()?;
    let flags: &Vec<&str> = &flags.split_whitespace().collect();
    sh.write_file("kernels.cu", "#include <gpulog/gpulog.hpp>\n__global__ void k() { GPULOG_PRINTF(\"k\"); }")?;
    cmd!(sh, "nvcc -std=c++17 -shared -Xcompiler=-fPIC -Xlinker=--as-needed kernels.cu -o kernels.so {flags...}")
        .run()?;
    assert!(cmd!(sh, "ldd kernels.so").read()?.contains(&*prefix.to_string_lossy()));

    // So must a program with no kernel and no `Logger`, whose braces the library fills in.
    sh.change_dir(sh.create_dir("host_only")?);
    sh.write_file("main.cpp", "#include <gpulog/kernels.hpp>\nint main() { GPULOG_PRINT(\"{}\", -2.5); }")?;
    sh.write_file("CMakeLists.txt", HOST_ONLY_PROJECT)?;
    cmd!(sh, "g++ -std=c++17 -Wl,--as-needed main.cpp -o by_pkg_config {flags...}").run()?;
    cmd!(sh, "cmake -B . -DCMAKE_PREFIX_PATH={prefix} -DCMAKE_EXE_LINKER_FLAGS=-Wl,--as-needed").read()?;
    cmd!(sh, "cmake --build .").read()?;
    for program in ["./by_pkg_config", "./by_cmake"] {
        assert_eq!(cmd!(sh, "{program}").read()?, "-2.5");
    }
    assert_eq!(sh.read_file(prefix.join("include/gpulog/device.hpp"))?, gpulog_headers::DEVICE_HEADER);
    Ok(())
}
