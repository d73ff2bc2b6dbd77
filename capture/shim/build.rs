//! The linker's options for the shim.

fn main() {
    // The facade depends on the shim by this name.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libgpulog-shim.so");
    // The addresses that `cuGetProcAddress` hands out are the shim's own, whatever else is preloaded.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic-functions");
    println!("cargo::rerun-if-changed=build.rs");
}
