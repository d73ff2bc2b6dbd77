//! Builds the facade: an empty library that depends on the shim and then on the driver. The shim's `lookup/facade.rs`
//! says what it is for. The linker needs a file for each dependency, so it gets empty libraries with their sonames.

use std::env;
use std::error::Error;
use std::path::PathBuf;

/// In the order in which `dlsym` searches them. The last one is the facade's own file name, so that the loader also
/// knows the facade by that name.
const DEPENDENCIES: [&str; 3] = ["libgpulog-shim.so", "libcuda.so.1", "libcuda.so"];

fn empty_library(soname: &str, arguments: &[String]) -> Result<String, Box<dyn Error>> {
    let path = PathBuf::from(env::var_os("OUT_DIR").ok_or("cargo has set no OUT_DIR")?).join(soname);
    let mut compiler = cc::Build::new().debug(false).try_get_compiler()?.to_command();
    compiler.args(["-shared", "-nostdlib", &format!("-Wl,-soname,{soname}")]).args(arguments);
    if !compiler.args(["-xc", "/dev/null", "-o"]).arg(&path).status()?.success() {
        return Err(format!("the C compiler could not make {soname}").into());
    }
    Ok(path.to_string_lossy().into_owned())
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = vec![
        // An RPATH comes before LD_LIBRARY_PATH, and leaves the program's own RPATH in force. A RUNPATH does neither.
        "-Wl,--disable-new-dtags,-rpath,$ORIGIN".to_owned(),
        // The shim writes to the dynamic section.
        "-Wl,-z,norelro".to_owned(),
        "-Wl,--no-as-needed".to_owned(),
    ];
    for soname in DEPENDENCIES {
        arguments.push(empty_library(soname, &[])?);
    }
    empty_library("libgpulog-facade.so", &arguments)?;
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}
