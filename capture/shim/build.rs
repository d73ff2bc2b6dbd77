//! Gives the shim the driver's soname, and makes it depend on two links that `gpulog run` puts beside it: one to the
//! driver, in which `dlsym` then finds all that the shim does not define, and one to the shim under the driver's other
//! name. The linker needs files of those names, so it gets empty libraries.

use std::env;
use std::error::Error;
use std::path::PathBuf;

fn main() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(env::var_os("OUT_DIR").ok_or("cargo has set no OUT_DIR")?);
    let link = |argument: &str| println!("cargo::rustc-cdylib-link-arg={argument}");
    link("-Wl,-soname,libcuda.so.1");
    // An RPATH comes before LD_LIBRARY_PATH, where a RUNPATH would not.
    link("-Wl,--disable-new-dtags,-rpath,$ORIGIN");
    // The addresses that `cuGetProcAddress` hands out are these functions', whatever else is preloaded.
    link("-Wl,-Bsymbolic-functions,--no-as-needed");
    for name in ["libcuda.so.real", "libcuda.so"] {
        let (path, mut compiler) = (folder.join(name), cc::Build::new().try_get_compiler()?.to_command());
        compiler.args(["-shared", "-nostdlib", "-xc", "/dev/null", &format!("-Wl,-soname,{name}"), "-o"]).arg(&path);
        if !compiler.status()?.success() {
            return Err(format!("the C compiler could not make an empty {name}").into());
        }
        link(&path.to_string_lossy());
    }
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}
